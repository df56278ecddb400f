"""`validate`: predict held-out individuals with each model, and rank the models."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.resources import spare_memory
from genomerit.errors import InputError
from genomerit.model.problem import GENETIC
from genomerit.tasks.folds.fitting import FoldFitter, TraitData
from genomerit.tasks.folds.model_grid import DOMINANCE, Model, baseline_from, models_from
from genomerit.tasks.folds.settings import Divider, divider_from
from genomerit.tasks.folds.store import FoldStore
from genomerit.tasks.modelling import columns as model_columns
from genomerit.tasks.modelling.genetics import Genetics, Sources
from genomerit.tasks.modelling.specification import Specification
from genomerit.tasks.options.validating import ValidateOptions
from genomerit.tasks.outcome import Results, stack_traits
from genomerit.tasks.reading import inputs
from genomerit.tasks.reading.true_values import TrueValues
from genomerit.tasks.run import running
from genomerit.tasks.solving.plan import choose
from genomerit.tasks.solving.solvers import Job
from genomerit.terms.term import GenomicTerm
from genomerit.validation.scores import FEWEST_TESTED, Prediction, Target
from genomerit.validation.trial import Trial
from genomerit.validation.verdict import ranked, verdict


@ValidateOptions.documents
def validate(genotypes: inputs.GenotypeSource | None, phenotypes: inputs.TableSource, **options: Any) -> Results:
    """Cross-validate one model or several on the same folds. To compare terms, give a list of lists."""
    parsed = ValidateOptions.parse(options)
    if not parsed.trait:
        raise InputError("Name the trait's column with --trait.")
    with running("validate", parsed, genotypes=genotypes, phenotypes=phenotypes) as summary:
        sources, store = Sources.of(genotypes, parsed), FoldStore(parsed.out)
        models = models_from(parsed, sources)
        if parsed.resume:
            store.check_resumable()
        table = inputs.table_from(phenotypes, parsed.trait)
        model_columns.check_columns(table, parsed, {name for own in models for name in own.options.terms})
        divide = divider_from(parsed, table)
        truth = None if parsed.truth is None else TrueValues.read(parsed.truth, parsed.trait)
        genetics = Genetics.read(sources, table, [own.options for own in models])
        spec = genetics.specification(table, parsed)
        together = [parsed.trait] if parsed.joint else [(trait,) for trait in parsed.trait]
        groups = [_trait_data(spec, traits, divide, estimating=parsed.variances is None) for traits in together]

        search = _Search(genetics, spec, store)
        models = search.possible(models)
        baseline = baseline_from(parsed, sources, models)
        if len(models) > 1 and baseline not in models:
            progress.say(f"Added {baseline.name}, with which the other models are compared.")
            models.insert(0, baseline)
        search.check(models, groups)
        targets = [search.targets(baseline, models[0], own, truth) for own in groups]
        trials = search.trials(models, groups, targets)
        store.report()

        frames = {}
        for k, trait in enumerate(parsed.trait):
            by_model = {model: own[k] for model, own in trials.items()}
            frames[trait], summary["traits"][trait] = _results(trait, by_model, by_model.get(baseline))
        tables = stack_traits(frames)
        tables["predictions"].insert(0, "id", tables["predictions"].pop("id"))
        results = Results(tables, summary).saved_to(parsed.out)
        store.finish()
        return results


Group = tuple[TraitData, ...]
"""One trait, or those of a joint model."""


def _trait_data(spec: Specification, traits: tuple[str, ...], divide: Divider, estimating: bool) -> Group:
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


class _Search:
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


def _results(
    trait: str, trials: dict[Model, Trial], baseline: Trial | None
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The trait's tables and its entry in the summary."""
    order, labels = ranked(list(trials.values())), {trial: model.labels for model, trial in trials.items()}

    def stacked(frames: list[pd.DataFrame], labelled: bool = True) -> pd.DataFrame:
        leads = [{"model": trial.name} | (labels[trial] if labelled else {}) for trial in order]
        parts = [own.assign(**lead)[[*lead, *own.columns]] for lead, own in zip(leads, frames, strict=True)]
        return pd.concat(parts, ignore_index=True)

    tables = {
        "accuracy": pd.DataFrame([labels[trial] | trial.row(baseline) | {"model": trial.name} for trial in order]),
        "term_accuracy": stacked([trial.by_term() for trial in order]),
        "folds": stacked([trial.by_fold for trial in order]),
        "predictions": stacked([trial.by_record for trial in order], labelled=False),
    }
    _warn(trait, order)
    sentence, fits = verdict(order, baseline), [own for trial in order for own in trial.fits]
    progress.say(f"{trait}: {sentence}")
    return tables, {
        "verdict": sentence,
        "best": order[0].name,
        "converged": all(own.converged for own in fits),
        "reached_limit": any(own.reached_limit for own in fits),
        "iterations": max(own.iterations for own in fits),
        "records": len(order[0].target.ids),
        "folds": len(order[0].folds),
        "models": len(order),
    }


def _warn(trait: str, trials: list[Trial]) -> None:
    count = len(trials[0].folds)
    if unscored := int(trials[0].by_fold["accuracy"].isna().sum()):
        progress.warn(
            f"{trait}: {unscored:,} of {count:,} folds have no accuracy, which takes {FEWEST_TESTED} individuals "
            "whose records differ. Use fewer, larger folds."
        )
    for trial in trials:
        if flat := int((trial.by_fold[f"{GENETIC}_variance"] == 0).sum()):
            progress.warn(
                f"{trait}: {trial.name} found no genetic variance in {flat:,} of {count:,} folds. "
                "Where all predictions are equal, the accuracy counts as 0."
            )
        if unsettled := sum(not own.converged for own in trial.fits):
            progress.warn(
                f"{trait}: {trial.name} did not converge in {unsettled:,} of its {count + 1:,} fits; folds.csv marks "
                "them. Raise --max-iterations or --samples."
            )
