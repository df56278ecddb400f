"""What imputation costs in reliability, from the trials on training individuals.

The error u − û of a BLUP is uncorrelated with any function of the data, so a value û* from imputed genotypes has
PEV* = PEV + E(û* − û)². Its reliability, 1 − PEV* / var(u), is lower by that mean square over var(u).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Floats, ratio
from genomerit.data.cohort import Cohort
from genomerit.data.genotypes import Genotypes
from genomerit.model.fitted import FittedModel, mean_diagonals
from genomerit.results.individuals import genetic_values, inherited_parts
from genomerit.tasks.candidates.imputation import Trial
from genomerit.tasks.candidates.scoring import marker_values


def imputation_errors(model: FittedModel, trials: list[Trial]) -> dict[str, pd.DataFrame]:
    """For each trait, a row for each chip and each kind of value."""
    rows: dict[str, list[dict[str, object]]] = {name: [] for name in model.traits}
    for number, trial in enumerate(trials, 1):
        (true, variances), (found, _) = _values(model, trial.truth), _values(model, trial.imputed)
        chip = {"chip": number, "candidates": len(trial.rows), "calls": trial.calls, "tried_on": trial.truth.shape[0]}
        for trait, kinds in variances.items():
            for kind, variance in kinds.items():
                full, imputed = true[trait][kind], found[trait][kind]
                covariances = np.cov(full, imputed)
                spread = np.sqrt(covariances[0, 0] * covariances[1, 1])
                measures = {
                    "genotypes_recovered": trial.recovered,
                    "value": kind,
                    "correlation": covariances[0, 1] / spread if spread else np.nan,
                    "slope": covariances[0, 1] / covariances[1, 1] if spread else np.nan,
                    "reliability_loss": float(ratio(float(np.mean((imputed - full) ** 2)), variance)),
                }
                rows[trait].append({**chip, **measures})
    return {trait: pd.DataFrame(own) for trait, own in rows.items() if own}


def lowered(reliabilities: dict[str, Floats], errors: pd.DataFrame, trials: list[Trial]) -> dict[str, Floats]:
    """One trait's reliabilities, less each candidate's loss."""
    result = {kind: own.copy() for kind, own in reliabilities.items()}
    for chip, kind, loss in zip(errors["chip"], errors["value"], errors["reliability_loss"], strict=True):
        if kind in result:
            rows = trials[chip - 1].rows
            result[kind][rows] = np.maximum(result[kind][rows] - loss, 0)
    return result


def _values(
    model: FittedModel, genotypes: Genotypes
) -> tuple[dict[str, dict[str, Floats]], dict[str, dict[str, float]]]:
    """By trait and kind: the individuals' predicted values, and the mean variance of their true ones."""
    with progress.journal(quiet=True):  # unseen haplotypes are counted for real candidates only
        by_marker, terms = marker_values(model, genotypes)
    values, variances, diagonals = {}, {}, model.diagonals | mean_diagonals(terms)
    for name, trait in model.traits.items():
        outline, zeros = model.outline(name), np.zeros(genotypes.shape[0])  # imputation leaves a pedigree as it is
        by_effect = {own.name: by_marker[name].get(own.name, zeros) for own in outline.effects}
        inherited = inherited_parts(model, replace(trait, group_effects=np.empty(0)), Cohort.of(genotypes))
        values[name] = genetic_values(outline, by_effect, inherited)
        sizes = {
            own.name: trait.variances[own.variance_name] * diagonals.get(own.term.name, 1) for own in outline.effects
        }
        variances[name] = {kind: float(sum(sizes[own] for own in members)) for kind, members in outline.sums.items()}
    return values, variances
