"""One model's record over all the folds of a trait, and the standard errors of its accuracy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats, sums_at
from genomerit.model.problem import BREEDING_VALUE, TOTAL
from genomerit.validation import scores
from genomerit.validation.folds import Fold
from genomerit.validation.scores import Prediction, Target


@dataclass(frozen=True)
class Mean:
    value: float
    se: float
    freedom: int


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    folds: list[Fold]
    target: Target
    whole: Prediction
    """The model on all the records."""
    predictions: list[Prediction]

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        pairs = zip(self.folds, self.predictions, strict=True)
        return pd.DataFrame([scores.fold_row(fold, own, self.whole, self.target) for fold, own in pairs])

    @cached_property
    def by_record(self) -> pd.DataFrame:
        pairs = zip(self.folds, self.predictions, strict=True)
        parts = [scores.prediction_columns(fold, own, self.target) for fold, own in pairs]
        return pd.DataFrame({name: np.concatenate([own[name] for own in parts]) for name in parts[0]})

    @property
    def fits(self) -> list[Prediction]:
        return [self.whole, *self.predictions]

    def accuracy(self, of: str = TOTAL, less: Self | None = None) -> Mean:
        """The mean over folds, or the mean paired difference from another model's.

        Folds share training records, so the variance of their mean is s²(1/J + test/training) and not s²/J
        (Nadeau and Bengio 2003): more repeats cannot take it to zero.
        """
        column = f"{scores.prefix_of(of)}accuracy"
        each = (self.by_fold[column] - (less.by_fold[column] if less else 0)).dropna()
        if len(each) == 1:  # the error must come from the individuals within it
            fold = int(each.index[0])
            influences = self._influences(fold, of) - (less._influences(fold, of) if less else 0)
            return Mean(each.iloc[0], float(np.sqrt(np.sum(influences**2))), len(influences) - 2)
        if each.empty:
            return Mean(np.nan, np.nan, 0)
        sizes = self.by_fold.loc[each.index]
        overlap = sizes["test_records"].sum() / sizes["training_records"].sum()
        return Mean(float(each.mean()), float(each.std() * np.sqrt(1 / len(each) + overlap)), len(each) - 1)

    def _influences(self, fold: int, of: str) -> Floats:
        """What each individual adds to a correlation's error: the sum of (xy − r(x² + y²)/2) / n over its records."""
        test = self.folds[fold].test
        x, y = scores.standardised(self.predictions[fold].values[of]), scores.standardised(self.target.adjusted[test])
        individuals = np.unique(self.target.individuals[test], return_inverse=True)[1]
        by_individual = sums_at(individuals, x * y - np.mean(x * y) * (x**2 + y**2) / 2) / len(x)
        return np.asarray(by_individual * np.sqrt(len(by_individual) / (len(by_individual) - 2)))

    def accuracies(self, of: str = TOTAL) -> dict[str, float]:
        """Equations 23, 25 and 26 of Prakapenka et al. (2020), for a term or the total."""
        accuracy, root = self.accuracy(of), np.sqrt(scores.heritability_of(of, self.whole))
        expected = ("expected_accuracy", "expected_phenotype_accuracy")
        return {
            "accuracy": accuracy.value,
            "accuracy_se": accuracy.se,
            "relative_accuracy": accuracy.value / root if root else np.nan,
            **{name: float(self.by_fold[scores.prefix_of(of) + name].mean()) for name in expected},
        }

    def by_term(self) -> pd.DataFrame:
        names = sorted((name for name in self.whole.values if name != BREEDING_VALUE), key=TOTAL.__eq__)
        return pd.DataFrame(
            [
                {"term": name, **self.accuracies(name), "heritability": scores.heritability_of(name, self.whole)}
                for name in names
            ]
        )

    def row(self, baseline: Self | None) -> dict[str, Any]:
        folds, difference = self.by_fold, self.accuracy(less=baseline) if baseline else Mean(np.nan, np.nan, 0)
        # One regression within folds: a fold whose predictions barely vary has a wild slope of its own.
        weights = (folds["test_records"] * folds["predicted_sd"] ** 2)[folds["slope"].notna()]
        pooled = [
            scores.correlation(own["predicted"].to_numpy(), own["observed"].to_numpy())
            for _, own in self.by_record.groupby("repeat")
        ]
        return {
            **self.accuracies(),
            "slope": (folds["slope"] * weights).sum() / weights.sum() if len(weights) else np.nan,
            "bias": folds["bias"].mean(),
            "difference": difference.value,
            "difference_se": difference.se,
            **{name: folds[name].mean() for name in scores.TRUE_ACCURACIES.values() if name in folds},
            "pooled_accuracy": np.mean(pooled),
            "converged": int(all(own.converged for own in self.fits)),
        }
