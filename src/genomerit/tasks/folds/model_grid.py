"""The models that `validate` compares: each combination of the methods, terms and blockings that were given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations, product
from typing import Any, Self

from genomerit import progress
from genomerit.bayes.estimator import Sampler
from genomerit.bayes.priors import METHODS as SAMPLED
from genomerit.errors import InputError
from genomerit.tasks.modelling.combinations import GBLUP
from genomerit.tasks.modelling.genetics import Sources
from genomerit.tasks.options.base import Options, Repeated, names
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.options.sampling import ChainOptions, PriorOptions
from genomerit.tasks.options.validating import ValidateOptions
from genomerit.tasks.solving.estimation import Estimation
from genomerit.terms.coding import CodingSettings
from genomerit.terms.kernel import GAUSSIAN

ALL = "all"
ADDITIVE, DOMINANCE, HAPLOTYPE = "additive", "dominance", "haplotype"


@dataclass(frozen=True, eq=False)
class Model:
    options: FitOptions
    """Those with which `fit` would fit this model."""
    settings: CodingSettings
    estimation: Estimation
    named: bool
    """False if it is here only as one of `all`."""
    added: bool = False
    """Whether it is a baseline that nobody asked for."""

    @classmethod
    def of(cls, options: FitOptions, sources: Sources, named: bool) -> Self:
        return cls(options, sources.settings(options), Estimation.parse(options), named)

    @property
    def sampler(self) -> Sampler | None:
        return self.estimation.sampler

    @property
    def labels(self) -> dict[str, str]:
        options = self.options
        return {"method": options.method, "terms": ",".join(options.terms), "blocks": str(options.blocks or "")}

    @property
    def name(self) -> str:
        return " ".join(filter(None, self.labels.values())).replace(",", "+")


def models_from(options: ValidateOptions, sources: Sources) -> list[Model]:
    """Those with the same blocks are neighbours, so that one haplotype matrix is held at a time."""
    methods = [FitOptions.parse({"method": name}).method for name in names(",".join(map(str, options.method)))]
    term_sets = _term_sets(options)
    if not methods or not term_sets:
        raise InputError("There is no model to validate. Give at least one --method and one set of --terms.")
    if options.blocks and not any(HAPLOTYPE in terms for terms in term_sets):
        raise InputError("--blocks is for the haplotype term. Add haplotype to --terms, or leave out --blocks.")
    if options.bandwidth and not any(GAUSSIAN in terms for terms in term_sets):
        raise InputError("--bandwidth is for the gaussian term. Add gaussian to --terms, or leave out --bandwidth.")
    mentioned = {name for terms in term_sets for name in terms}
    return [
        Model.of(sources.completed(_options_of(options, method, terms, blocks, methods), mentioned), sources, named)
        for blocks, (terms, named), method in product(
            [None, *dict.fromkeys(options.blocks)], term_sets.items(), methods
        )
        if (blocks is not None) == (HAPLOTYPE in terms and bool(options.blocks))
    ]


def baseline_from(options: ValidateOptions, sources: Sources, models: Sequence[Model]) -> Model:
    """Additive GBLUP, or BLUP of the first term if there are no genotypes. It takes scores as measurements.

    If it was not asked for, the limit on iterations was not meant for it.
    """
    terms = (ADDITIVE,) if sources.genotypes is not None else models[0].options.terms[:1]
    for model in models:
        if (model.options.method, model.options.terms) == (GBLUP, terms):
            return model
    shared = replace(_options_of(options, GBLUP, terms, None, [GBLUP, *SAMPLED]), max_iterations=None, ordinal=False)
    if options.ordinal:
        shared = replace(shared, variances=None)
    return replace(Model.of(shared, sources, named=False), added=True)


def _term_sets(options: ValidateOptions) -> dict[tuple[str, ...], bool]:
    given = [names(own) for own in options.terms]
    if not isinstance(options.terms, Repeated) and all(
        isinstance(own, str) and own != ALL and "," not in own for own in options.terms
    ):
        given = [names(options.terms)] if options.terms else []  # a plain list of terms is one model, as it is in `fit`
    sets = {frozenset(terms): (terms, True) for terms in given if terms != (ALL,)}
    if (ALL,) in given:
        if not options.blocks:
            progress.warn("--terms all skips the models with haplotypes, which need --blocks.")
        available = (ADDITIVE, DOMINANCE, HAPLOTYPE) if options.blocks else (ADDITIVE, DOMINANCE)
        for terms in (own for size in (1, 2, 3) for own in combinations(available, size)):
            sets.setdefault(frozenset(terms), (terms, False))
    return dict(sets.values())


def _foreign_to(method: str) -> set[str]:
    """The options that this method has no use for."""
    if method not in SAMPLED:
        sampling = {own.name for group in (ChainOptions, PriorOptions) for own in fields(group)}
        return sampling - {own.name for own in fields(Options)}
    particular = {name for own in SAMPLED.values() for name in own.options}
    return {"relationships", "solver", *particular} - set(SAMPLED[method].options)


def _options_of(
    options: ValidateOptions, method: str, terms: tuple[str, ...], blocks: Any, methods: Collection[str]
) -> FitOptions:
    """An option is kept from a method only if it is meant for another. One that suits none is left to be refused."""
    withheld = {"resume"} | _foreign_to(method) - set.intersection(*map(_foreign_to, methods))
    shared = {own.name: getattr(options, own.name) for own in fields(FitOptions) if own.name not in withheld}
    bandwidth = options.bandwidth if GAUSSIAN in terms else None
    return replace(FitOptions(**shared), method=method, terms=terms, blocks=blocks, bandwidth=bandwidth)
