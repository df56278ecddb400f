"""How well one model predicted one fold (Prakapenka et al. 2020, equations 22, 24 and 26)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.model.problem import BREEDING_VALUE, GENETIC, TOTAL
from genomerit.validation.folds import Fold

FEWEST_TESTED = 3
"""Two points always lie on a line."""

TRUE_ACCURACIES = {BREEDING_VALUE: "true_accuracy", TOTAL: "true_total_accuracy"}


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model learnt from some records, and what it says of the test records. It is plain enough to save."""

    values: dict[str, Floats]
    reliabilities: dict[str, Floats]
    """For each genetic term and their sums. There are no reliabilities if none were asked for."""
    fixed: Floats
    """Xb without the fixed markers, which count in the sums. NaN where the training records cannot estimate it."""
    variances: dict[str, float]
    heritabilities: dict[str, float]
    converged: bool
    reached_limit: bool
    iterations: int


@dataclass(frozen=True, eq=False)
class Target:
    """What every model of a trait is judged against, by record."""

    ids: Array
    individuals: Indexes
    phenotypes: Floats
    adjusted: Floats
    """The phenotypes less the fixed effects of all the data."""
    truth: dict[str, Floats]


def standardised(values: Floats) -> Floats:
    """Mean 0 and variance 1, or all zeros for values that differ by rounding at most."""
    centred = values - values.mean()
    spread = centred.std()
    return centred / spread if spread > 1e-12 * abs(values).max() else np.zeros(len(values))


def correlation(predicted: Floats, observed: Floats) -> float:
    """Equal predictions rank nobody, so they score 0: leaving such folds out would flatter the model."""
    if len(observed) < FEWEST_TESTED or not standardised(observed).any():
        return np.nan
    return float(np.mean(standardised(predicted) * standardised(observed)))


def prefix_of(name: str) -> str:
    """The total's columns are `accuracy` and so on; a term's are `additive_accuracy`."""
    return "" if name == TOTAL else f"{name}_"


def heritability_of(name: str, whole: Prediction) -> float:
    return whole.heritabilities[GENETIC if name == TOTAL else name]


def fold_row(fold: Fold, prediction: Prediction, whole: Prediction, target: Target) -> dict[str, Any]:
    """`whole` is the same model on all the records."""
    observed, total = target.adjusted[fold.test], prediction.values[TOTAL]
    each = np.unique(target.individuals[fold.test], return_index=True)[1]
    row: dict[str, Any] = {
        "repeat": fold.repeat,
        "fold": fold.name,
        "training_records": int(fold.training.sum()),
        "test_records": len(observed),
        "test_individuals": len(each),
    }
    for name in [name for name in prediction.values if name != BREEDING_VALUE]:
        reliabilities, prefix = prediction.reliabilities.get(name), prefix_of(name)
        expected = np.nan if reliabilities is None else float(np.sqrt(reliabilities[each]).mean())
        enough = len(each) >= FEWEST_TESTED
        row[f"{prefix}accuracy"] = correlation(prediction.values[name], observed) if enough else np.nan
        row[f"{prefix}expected_accuracy"] = expected
        row[f"{prefix}expected_phenotype_accuracy"] = expected * np.sqrt(heritability_of(name, whole))
    varied = standardised(total).any()
    row["slope"] = row["accuracy"] * observed.std() / total.std() if varied else np.nan
    row["bias"] = float(np.mean(total - observed))
    row["predicted_sd"] = float(total.std()) if varied else 0.0
    for name, true in target.truth.items():
        known: Mask = ~np.isnan(true[fold.test][each])
        row[TRUE_ACCURACIES[name]] = correlation(prediction.values[name][each][known], true[fold.test][each][known])
    row |= {f"{name}_variance": variance for name, variance in prediction.variances.items()}
    return row | {"converged": int(prediction.converged), "iterations": prediction.iterations}


def prediction_columns(fold: Fold, prediction: Prediction, target: Target) -> dict[str, Array]:
    total = prediction.values[TOTAL]
    return {
        "id": target.ids[fold.test],
        "repeat": np.full(len(total), fold.repeat),
        "fold": np.full(len(total), fold.name, object if isinstance(fold.name, str) else None),
        "observed": target.adjusted[fold.test],
        "predicted": total,
        BREEDING_VALUE: prediction.values[BREEDING_VALUE],
        "phenotype": target.phenotypes[fold.test],
        "forecast": prediction.fixed + total,
    }
