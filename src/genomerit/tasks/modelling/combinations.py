"""Which terms, structures and methods go together. What does not is refused by name, before any long work."""

from collections.abc import Collection

from genomerit import progress
from genomerit.errors import InputError, some
from genomerit.model.fitted import PEDIGREE
from genomerit.tasks.options.base import flag_of
from genomerit.tasks.options.fitting import FitOptions
from genomerit.terms.genomic import GENOMIC_TERMS
from genomerit.terms.snp import AdditiveCoding

GBLUP = "gblup"
NORMAL_PRIORS = (GBLUP, "bayes-ridge")
_REML_ONLY = ("joint", "environment", "maternal")


def check_model(options: FitOptions, genotyped: bool, heritable: bool) -> None:
    """`heritable` says whether any of its terms is."""
    for name in _REML_ONLY:
        if getattr(options, name) and (options.ordinal or options.method != GBLUP):
            other = "--ordinal" if options.ordinal else f"--method {options.method}"
            raise InputError(
                f"{flag_of(name)} is not supported with {other}. It needs --method gblup and measurements."
            )
    if options.ordinal and options.method == GBLUP:
        raise InputError("--ordinal is not supported with --method gblup. Use bayes-ridge, which is the same model.")
    if options.ordinal and not options.reliabilities:
        raise InputError("--ordinal is not supported with --no-reliabilities, since class probabilities rest on them.")
    if options.joint and options.environment:
        raise InputError("--joint is not supported with --environment. Fit the traits one by one.")
    if options.joint and len(options.trait) < 2:
        raise InputError("--joint needs two or more traits, as in --trait milk,fat.")
    if options.maternal and not heritable:
        raise InputError("--maternal needs a term that is inherited: additive, haplotype, pedigree or a --matrix.")
    if options.pedigree is None:
        wanting = {"--terms pedigree": PEDIGREE in options.terms, "--maternal pedigree": options.maternal == PEDIGREE}
        wanting |= {flag_of(name): bool(getattr(options, name)) for name in ("parent_groups", "pedigree_columns")}
        for flag in filter(wanting.__getitem__, wanting):
            raise InputError(f"{flag} needs a pedigree. Give it with --pedigree.")
    if not genotyped:
        for name in (name for name in options.terms if name in GENOMIC_TERMS):
            raise InputError(f"The {name} term needs genotypes. With `none`, give --pedigree or --matrix instead.")
        if options.fixed_marker:
            raise InputError("--fixed-marker needs genotypes, and they are given as `none`.")
    if options.method not in NORMAL_PRIORS and not set(options.terms) & set(GENOMIC_TERMS):
        raise InputError(f"--method {options.method} is a prior for markers, and no term has any. Use bayes-ridge.")


def obstacle_to_relatives(options: FitOptions) -> str | None:
    """What keeps a model to the genotyped individuals, if anything does."""
    if others := [name for name in options.terms if name not in (AdditiveCoding.name, PEDIGREE)]:
        return f"the {others[0]} term"
    if options.fixed_marker:
        return "--fixed-marker"
    return None if options.method in NORMAL_PRIORS else f"--method {options.method}"


def takes_relatives(models: Collection[FitOptions], genotyped: bool) -> bool:
    """Whether the pedigree's ungenotyped individuals are in these models, which share their individuals."""
    first = next(iter(models))
    if first.pedigree is None:
        relatives = False
    elif not genotyped or not (obstacles := list(filter(None, map(obstacle_to_relatives, models)))):
        relatives = True
    elif any(PEDIGREE in own.terms for own in models):
        relatives = False
        if len(obstacles) < len(models):
            progress.warn(
                f"The models share their records, and {obstacles[0]} keeps them to the genotyped individuals, so none "
                "is single-step. To validate single-step, leave out the models that have it."
            )
    else:
        raise InputError(
            f"Single-step (--pedigree) is not supported with {obstacles[0]}, which needs every individual's genotypes. "
            "Leave out one of them, or add pedigree to --terms to fit the genotyped individuals with both."
        )
    tuned = relatives and any(AdditiveCoding.name in own.terms and PEDIGREE not in own.terms for own in models)
    given = [flag_of(name) for name in ("blend", "tuning") if getattr(first, name) != getattr(FitOptions, name)]
    if given and not tuned:
        raise InputError(f"{some(given)} is for single-step: --pedigree with the additive term, and no other.")
    return relatives
