"""`predict`: score candidates with a saved fit's frozen codings, effects and variances."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats
from genomerit.data import gaps
from genomerit.data.alignment import Alignment
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.data.records import Rows
from genomerit.errors import InputError, some
from genomerit.formats.saved.model_checks import read_checked_model
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import BREEDING_VALUE, TOTAL
from genomerit.results import individuals, parameters
from genomerit.tasks.candidates import rescoring
from genomerit.tasks.candidates.forecasting import candidate_forecasts
from genomerit.tasks.candidates.imputation import Candidates, completed
from genomerit.tasks.candidates.imputation_errors import imputation_errors, lowered
from genomerit.tasks.candidates.scoring import ByTrait, Certainty, candidate_certainty, candidate_values
from genomerit.tasks.modelling.genetics import is_none
from genomerit.tasks.options.base import path
from genomerit.tasks.options.predicting import PredictOptions
from genomerit.tasks.outcome import PathLike, Results, stack_traits
from genomerit.tasks.reading import inputs
from genomerit.tasks.run import running

_SHOWN = 10


class Prediction(Results):
    """The table `breeding_values`, and what else the model and the options call for."""

    def headlines(self) -> list[pd.DataFrame]:
        """The first trait's highest values."""
        values = self.breeding_values
        first = values[values["trait"] == values["trait"].iloc[0]]
        column = BREEDING_VALUE if first[BREEDING_VALUE].nunique() > 1 else TOTAL
        reliability = "reliability" if column == BREEDING_VALUE else f"{column}_reliability"
        best = first.dropna(subset=column).nlargest(_SHOWN, column)[["id", "trait", column, reliability]]
        return [best.dropna(axis=1, how="all")] if len(best) else []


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
            classes = rows is not None and any(own.scores for own in model.traits.values())  # need reliabilities too
            scores = _Scores.of(model, relatives, cohort, candidates, parsed.reliabilities or classes)
            frames = scores.tables(rows, parsed.reliabilities)
        if given and candidates:
            frames["candidates"] = _account(given, candidates)
        progress.say(
            f"Scored {candidates.scored.sum() if candidates else len(cohort):,} of {len(cohort):,} candidates."
        )
        return Prediction(frames | parameters.saved_parameters(model), summary).saved_to(parsed.out)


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


@dataclass(frozen=True, eq=False)
class _Scores:
    """The values and their certainty are those of the scored candidates."""

    model: FittedModel
    """With the fixed effects that go with the values."""
    relatives: rescoring.Relatives | None
    cohort: Cohort
    candidates: Candidates | None
    values: ByTrait
    certainty: Certainty
    errors: dict[str, pd.DataFrame]
    """Those of imputation."""

    @classmethod
    def of(
        cls,
        model: FittedModel,
        relatives: rescoring.Relatives | None,
        cohort: Cohort,
        candidates: Candidates | None,
        reliable: bool,
    ) -> Self:
        errors, scored = imputation_errors(model, candidates.trials if candidates else []), cohort
        if candidates:
            scored = cohort = replace(cohort, genotypes=candidates.genotypes)
            if not candidates.scored.any():
                nothing = {name: dict.fromkeys(model.outline(name).sums, np.empty(0)) for name in model.traits}
                return cls(model, relatives, cohort, candidates, nothing, Certainty(), errors)
            if not candidates.scored.all():
                scored = Cohort.of(
                    candidates.genotypes.take_individuals(np.flatnonzero(candidates.scored)), cohort.pedigree
                )
        if relatives:
            traits, values, certainty = relatives.score(scored, reliable)
            return cls(replace(model, traits=traits), relatives, cohort, candidates, values, certainty, errors)
        assert scored.genotypes
        values = candidate_values(model, scored.genotypes)
        certainty = candidate_certainty(model, scored.genotypes) if reliable else Certainty()
        return cls(model, relatives, cohort, candidates, values, certainty, errors)

    def tables(self, rows: Rows | None, reliable: bool) -> dict[str, pd.DataFrame]:
        imputed = self.candidates.imputed if self.candidates else np.zeros(len(self.cohort), np.bool_)
        columns = {"imputed": imputed.astype(np.intp)} | individuals.pedigree_columns(self.cohort)
        if self.relatives and "genotyped" in columns:
            columns["genotyped"] |= self.relatives.were_genotyped(self.cohort.ids)
        frames = stack_traits({name: self._of_trait(name, columns, rows, reliable) for name in self.model.traits})
        if self.certainty.covariances is not None:
            errors, priors = self._spread(self.certainty.covariances).swapaxes(0, 1)
            errors[imputed] = np.nan  # they would leave out the errors of imputation
            traits = list(self.model.traits)
            frames["error_covariances"] = individuals.error_covariances(self.cohort.ids, traits, errors, priors)
        return frames

    def _of_trait(
        self, name: str, columns: dict[str, Array], rows: Rows | None, reliable: bool
    ) -> dict[str, pd.DataFrame | None]:
        ids, none = self.cohort.ids, np.zeros(len(self.cohort), np.intp)
        values, sure = (
            {kind: self._spread(own) for kind, own in by_trait.get(name, {}).items()}
            for by_trait in (self.values, self.certainty.reliabilities)
        )
        if self.errors and self.candidates:
            sure = lowered(sure, self.errors[name], self.candidates.trials)
        shown, counts, within = (
            sure if reliable else {},
            none,
            dict.fromkeys(self.model.traits[name].environments, none),
        )
        if self.relatives:
            counts, within = self.relatives.record_counts(name, ids)
        return {
            "breeding_values": individuals.breeding_values(ids, name, counts, values, shown).assign(**columns),
            "environments": individuals.by_environment(ids, name, within, values, shown),
            "imputation": self.errors.get(name),
            "forecasts": None
            if rows is None
            else candidate_forecasts(self.model, name, self.cohort, rows, values, sure),
        }

    def _spread(self, numbers: Floats) -> Floats:
        """Over all the candidates, with NaN for the unscored."""
        full = np.full((len(self.cohort), *numbers.shape[1:]), np.nan)
        full[self.candidates.scored if self.candidates else slice(None)] = numbers
        return full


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
