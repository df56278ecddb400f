"""`predict`: score candidates with a saved fit's frozen codings, effects and variances."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Mask
from genomerit.data import gaps
from genomerit.data.alignment import Alignment
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.data.records import Rows
from genomerit.errors import InputError, some
from genomerit.formats.model_checks import read_checked_model
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import MATERNAL
from genomerit.results import individuals, parameters
from genomerit.results.forecasts import forecasts
from genomerit.tasks.candidates import rescoring
from genomerit.tasks.candidates.imputation import Candidates, completed
from genomerit.tasks.candidates.imputation_errors import imputation_errors, lowered
from genomerit.tasks.candidates.scoring import ByTrait, Certainty, candidate_certainty, candidate_values
from genomerit.tasks.modelling.columns import group_covariates, read_dams, read_predictors
from genomerit.tasks.modelling.genetics import is_none
from genomerit.tasks.options.base import path
from genomerit.tasks.options.preparation import PredictOptions
from genomerit.tasks.outcome import PathLike, Results, stack_traits
from genomerit.tasks.reading import inputs
from genomerit.tasks.run import running


@PredictOptions.documents
def predict(fit: Results | FittedModel | PathLike, genotypes: inputs.GenotypeSource | None, **options: Any) -> Results:
    """Score candidates from a fit or its folder. Their markers are matched to the model's by name and allele.

    The genotypes are None, or "none", for candidates that are known only by a pedigree or a matrix.
    """
    parsed = PredictOptions.parse(options)
    with running("predict", parsed, fit=fit, genotypes=genotypes) as summary:
        with progress.stage("read"):
            model = read_checked_model(path(fit)) if isinstance(fit, str | os.PathLike) else getattr(fit, "model", fit)
        if not isinstance(model, FittedModel):
            raise InputError("The first argument of predict must be a fit, or the folder of one.")
        summary.update(model.summary())
        rescoring.check_options(model, parsed)
        table = None if parsed.phenotypes is None else inputs.table_from(parsed.phenotypes, model.traits)
        relatives = rescoring.Relatives.read(model, parsed) if model.through_relatives else None
        given = _genotypes(genotypes, model, parsed)
        if relatives:
            cohort = relatives.candidates(given)
        elif given:
            cohort = Cohort.of(given)
        else:
            raise InputError("This model scores candidates from their genotypes, so they cannot be `none`.")
        rows = None if table is None else Rows.join(table, cohort, parsed.id_column, parsed.missing)
        candidates = completed(given, model, parsed) if given else None
        with progress.stage("predictions"):
            frames = _tables(model, relatives, cohort, candidates, rows, parsed.reliabilities)
        if given and candidates:
            frames["candidates"] = _account(given, candidates)
        return Results(frames | parameters.saved_parameters(model), summary).saved_to(parsed.out)


def _genotypes(source: inputs.GenotypeSource | None, model: FittedModel, options: PredictOptions) -> Genotypes | None:
    if source is None or is_none(source):
        return None
    if not len(model.markers):
        raise InputError("The model was fitted without genotypes. Give `none`, and the candidates' pedigree or matrix.")
    return aligned(inputs.genotypes_from(source, options, known_markers=model.markers["marker"]), model)


def aligned(candidates: Genotypes, model: FittedModel) -> Genotypes:
    """On the model's markers and counted alleles."""
    alignment = Alignment.of(candidates.markers, model.markers)
    if not alignment.usable.any():
        raise InputError(
            f"{candidates.source} has none of the model's markers with their alleles. Its markers are named like "
            f"{some(candidates.markers['marker'][:2])}, and the model's like {some(model.markers['marker'][:2])}."
        )
    alignment = alignment.checked(candidates, model.frequencies)
    alignment.report()
    return alignment.apply(candidates)


def _scores(
    model: FittedModel, relatives: rescoring.Relatives | None, cohort: Cohort, scored: Mask, reliable: bool
) -> tuple[FittedModel, ByTrait, Certainty]:
    """Of the scored candidates. The model comes back with the fixed effects that go with the values."""
    herd, chosen = cohort.genotypes, np.flatnonzero(scored)
    if not len(chosen):
        assert herd
        return model, {name: dict.fromkeys(model.outline(name).sums, np.empty(0)) for name in model.traits}, Certainty()
    if herd and len(chosen) < len(cohort):
        cohort = Cohort.of(herd := herd.take_individuals(chosen), cohort.pedigree)
    if relatives:
        traits, values, certainty = relatives.score(cohort, reliable)
        return replace(model, traits=traits), values, certainty
    assert herd
    return model, candidate_values(model, herd), candidate_certainty(model, herd) if reliable else Certainty()


def _tables(
    model: FittedModel,
    relatives: rescoring.Relatives | None,
    cohort: Cohort,
    candidates: Candidates | None,
    rows: Rows | None,
    reliable: bool,
) -> dict[str, pd.DataFrame]:
    scored, trials = (candidates.scored, candidates.trials) if candidates else (np.ones(len(cohort), np.bool_), [])
    cohort = replace(cohort, genotypes=candidates.genotypes) if candidates else cohort
    needed = rows is not None and any(trait.scores for trait in model.traits.values())  # for class probabilities
    errors = imputation_errors(model, trials)
    model, values, certainty = _scores(model, relatives, cohort, scored, reliable or needed)
    none, by_trait, from_pedigree = np.zeros(len(cohort), np.intp), {}, individuals.pedigree_columns(cohort)
    if relatives and from_pedigree:
        from_pedigree["genotyped"] |= relatives.were_genotyped(cohort.ids)
    for name, trait in model.traits.items():
        own, sure = (
            {kind: _spread(x, scored) for kind, x in of.get(name, {}).items()}
            for of in (values, certainty.reliabilities)
        )
        sure = lowered(sure, errors[name], trials) if errors else sure
        shown = sure if reliable else {}
        counts, counts_within = none, dict.fromkeys(trait.environments, none)
        if relatives:
            counts, counts_within = relatives.record_counts(name, cohort.ids)
        table = individuals.breeding_values(cohort.ids, name, counts, own, shown)
        imputed = candidates.imputed.astype(np.intp) if candidates else none
        by_trait[name] = {
            "breeding_values": table.assign(imputed=imputed, **from_pedigree),
            "environments": individuals.by_environment(cohort.ids, name, counts_within, own, shown),
            "imputation": errors.get(name),
            "forecasts": None if rows is None else _forecasts(model, name, cohort, rows, own, sure),
        }
    frames = stack_traits(by_trait)
    if certainty.covariances is not None:
        mistakes, priors = _spread(certainty.covariances, scored).swapaxes(0, 1)
        if candidates:
            mistakes[candidates.imputed] = np.nan  # they would leave out the errors of imputation
        frames["error_covariances"] = individuals.error_covariances(cohort.ids, [*model.traits], mistakes, priors)
    return frames


def _forecasts(
    model: FittedModel, name: str, cohort: Cohort, rows: Rows, values: individuals.Values, sure: individuals.Values
) -> pd.DataFrame:
    coding, markers = model.traits[name].fixed_coding, model.markers["marker"].iloc[model.fixed_markers.indexes]
    inherited = group_covariates(cohort, model.parent_groups)
    inherited |= dict(zip(markers, model.fixed_markers.covariates(cohort).T, strict=True))
    predictors = read_predictors(
        rows, coding.levels, [own for own in coding.centres if own not in inherited], inherited
    )
    observed = rows.measurements(name) if name in rows.table.names else np.full(len(rows.ids), np.nan)
    maternal = None
    if model.maternal:
        maternal = _of_dams(model, name, cohort, rows, read_dams(rows, cohort, model.maternal), values[MATERNAL])
    return forecasts(model, name, rows, predictors, observed, maternal, values, sure)


def _of_dams(model: FittedModel, name: str, cohort: Cohort, rows: Rows, dams: Array, own: Floats) -> Floats:
    """Each row's maternal value: the dam's as a scored candidate, or else as the fit left it."""
    values = np.append(own, np.nan)[cohort.find(dams)]
    if np.isnan(values).any() and (training := model.training()):
        values = np.where(
            np.isnan(values), np.append(training.maternal[name], np.nan)[training.cohort.find(dams)], values
        )
    if len(lacking := rows.ids[rows.joined & np.isnan(values)]):
        progress.warn(
            f"{name}: the dams of {len(lacking):,} rows are neither scored candidates nor in the model, so their "
            f"forecasts have no maternal part: {some(lacking, 3)}."
        )
    return np.asarray(np.nan_to_num(values))


def _account(given: Genotypes, candidates: Candidates) -> pd.DataFrame:
    """What became of each candidate."""
    calls, chips = gaps.calls_made(given), np.full(given.shape[0], np.nan)
    final = calls if candidates.genotypes is given else gaps.calls_made(candidates.genotypes)
    for number, trial in enumerate(candidates.trials, 1):
        chips[trial.rows] = number
    filled = np.maximum(final - calls, 0)
    progress.count("candidates_imputed", candidates.imputed.sum())
    progress.count("candidates_unscored", (~candidates.scored).sum())
    progress.count("calls_imputed", filled.sum())
    if len(imputed := given.ids[candidates.imputed]):
        progress.warn(
            f"Candidates imputed from the training haplotypes: {len(imputed):,}, {some(imputed, 3)}. "
            "Their reliabilities allow for the errors that imputation.csv reports."
        )
    columns = {"id": given.ids, "calls": calls, "imputed_calls": filled, "chip": pd.array(chips, "Int64")}
    return pd.DataFrame({**columns, "scored": candidates.scored, "reason": candidates.reasons})


def _spread(numbers: Floats, scored: Mask) -> Floats:
    """Over all the candidates, with NaN for the unscored."""
    full = np.full((len(scored), *numbers.shape[1:]), np.nan)
    full[scored] = numbers
    return full
