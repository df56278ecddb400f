"""Takes every model through the folds of every trait."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.resources import spare_memory
from genomerit.errors import InputError
from genomerit.tasks.folds.fitting import FoldFitter, TraitData
from genomerit.tasks.folds.model_grid import DOMINANCE, Model
from genomerit.tasks.folds.settings import Divider
from genomerit.tasks.folds.store import FoldStore
from genomerit.tasks.modelling.genetics import Genetics
from genomerit.tasks.modelling.specification import Specification
from genomerit.tasks.reading.true_values import TrueValues
from genomerit.tasks.solving.plan import choose
from genomerit.tasks.solving.solvers import Job
from genomerit.terms.term import GenomicTerm
from genomerit.validation.scores import Prediction, Target
from genomerit.validation.trial import Trial

Group = tuple[TraitData, ...]
"""One trait, or those of a joint model."""


def trait_data(spec: Specification, traits: tuple[str, ...], divide: Divider, estimating: bool) -> Group:
    """The folds divide the rows that hold a record of any of the traits."""
    usable = {trait: spec.usable(trait) for trait in traits}
    records, anywhere = spec.each_traits_records(usable, estimating), np.any(list(usable.values()), axis=0)
    folds = divide(spec.rows, anywhere, ", ".join(traits))
    data = []
    for trait, rows in usable.items():
        own = [fold.among(rows[anywhere]) for fold in folds]
        times_trained = np.sum([fold.training for fold in own], axis=0)
        data.append(TraitData(rows, records[trait], own, spec.mean_group_shares(rows, times_trained)))
    return tuple(data)


class Search:
    """Holds the terms, so that each matrix is built once for all the models, traits and folds."""

    def __init__(self, genetics: Genetics, spec: Specification, store: FoldStore) -> None:
        self._genetics, self._spec, self._store = genetics, spec, store
        self._begun: dict[tuple[Model, Group], FoldFitter] = {}

    def _fitter(self, model: Model, group: Group) -> FoldFitter:
        terms = self._genetics.terms(model.options, model.settings, keep=True)[1]
        if model.sampler:  # or its last digits would depend on whether another model had built the matrices
            terms = [replace(term, matrix=None) if isinstance(term, GenomicTerm) else term for term in terms]
        return FoldFitter(model, terms, self._spec, group, self._store, self._genetics.cohort)

    def possible(self, models: list[Model]) -> list[Model]:
        """Without the models of `all` that have dominance, if these genotypes cannot show it."""
        dominant = [model for model in models if DOMINANCE in model.options.terms]
        try:
            if dominant:
                self._genetics.terms(replace(dominant[0].options, terms=(DOMINANCE,)), dominant[0].settings, keep=True)
        except InputError as error:
            if any(model.named for model in dominant):
                raise
            progress.warn(f"--terms all skips the models with dominance. {str(error).rpartition('. ')[0]}.")
            return [model for model in models if model not in dominant]
        return models

    def check(self, models: list[Model], groups: list[Group]) -> None:
        """Known variances must suit every model, and that is better found out before the first is fitted."""
        for model in models:
            if (known := model.estimation.known) and not model.added:
                for group in groups:
                    terms = self._fitter(model, group).terms
                    known.of([own.records.problem(terms) for own in group])

    def targets(self, baseline: Model, otherwise: Model, group: Group, truth: TrueValues | None) -> list[Target]:
        """One adjustment serves every model, or their accuracies would not be of the same thing."""
        fitter, traits = self._fitter(baseline, group), [own.records for own in group]
        if otherwise.sampler and choose(Job([[traits[0].problem(fitter.terms)]], True)).memory > spare_memory():
            progress.warn(
                f"{traits[0].trait}: GBLUP does not fit in memory, so {otherwise.name} adjusts the phenotypes."
            )
            fitter = self._fitter(otherwise, group)
        self._begun[fitter.model, group], targets = fitter, []
        for data, records, whole in zip(group, traits, fitter.whole(), strict=True):
            ids = self._spec.rows.ids[data.usable]
            true = truth.of(records.trait, ids) if truth else {}
            targets.append(Target(ids, records.layout.individuals, records.y, records.y - whole.fixed, true))
        return targets

    def trials(self, models: list[Model], groups: list[Group], targets: list[list[Target]]) -> dict[Model, list[Trial]]:
        """Each model's, by trait. Workers that one model's folds would leave idle start on the next."""
        pairs = [(model, k) for model in models for k in range(len(groups))]
        together = min(math.ceil(2 * executor.capacity() / len(groups[0][0].folds)), len(pairs))
        found = executor.overlap((self._begin(model, groups[k]) for model, k in pairs), together)
        trials: dict[Model, list[Trial]] = {model: [] for model in models}
        with progress.stage("sampling" if models[-1].sampler else "variances"):
            for (model, k), fits in zip(pairs, found, strict=True):
                trials[model] += map(partial(_trial, model), groups[k], targets[k], fits)
        return trials

    def _begin(self, model: Model, group: Group) -> Callable[[], list[list[Prediction]]]:
        traits = ", ".join(own.records.trait for own in group)
        progress.say(f"{traits}: {model.name}, on {len(group[0].folds):,} folds.")
        return (self._begun.pop((model, group), None) or self._fitter(model, group)).begin()


def _trial(model: Model, data: TraitData, target: Target, fits: list[Prediction]) -> Trial:
    tested = [fold.test.any() for fold in data.folds]  # in a joint model, a fold may test other traits only
    if not any(tested):
        raise InputError(f"No fold has a record of {data.records.trait!r} to test. Choose other folds.")
    return Trial(model.name, [*compress(data.folds, tested)], target, fits[0], [*compress(fits[1:], tested)])
