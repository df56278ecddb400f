"""What an estimator returns for one trait. Every estimator returns this, so there is one writer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, ratio


@dataclass(frozen=True)
class Variance:
    """A term's variance and its share of the sum of all of them. The errors are NaN if the variances were given."""

    variance: float
    se: float
    heritability: float
    heritability_se: float


@dataclass(frozen=True)
class Correlation:
    term: str
    trait: str
    other_trait: str
    covariance: float
    correlation: float
    se: float
    """Of the correlation."""


@dataclass(frozen=True, eq=False)
class Joint:
    """What the traits of a joint model share. Axes of traits are in the order of the problems."""

    covariances: dict[str, Floats]
    """For each variance name, (traits, traits)."""
    errors: Floats | None
    """(individuals, traits, traits): the covariance of the errors of each individual's breeding values."""
    priors: Floats | None
    """(individuals, traits, traits): the covariance of its breeding values, before any record."""


@dataclass(frozen=True, eq=False)
class EffectDraws:
    """Some posterior draws of a term's effects, from which new candidates get their reliabilities.

    An effect is held as the signed root of its size, in a byte: fine steps for small effects, room for large ones.
    """

    scales: Floats
    codes: Sequence[Array]
    """For each draw, an int8 a feature column."""
    variance: float
    """What the term's values would vary by without records, on the scale of its relationship matrix."""

    @staticmethod
    def squeeze(effects: Array) -> tuple[float, Array]:
        """One draw's scale and codes."""
        scale = float(abs(effects).max()) / 127**2 or 1.0
        return scale, np.rint(np.copysign(np.sqrt(abs(effects) / scale), effects)).astype(np.int8)

    def effects(self, draw: int) -> Floats:
        roots = self.codes[draw].astype(np.float64)
        return np.asarray(self.scales[draw] * roots * abs(roots))


@dataclass(frozen=True, eq=False)
class Posterior:
    """What sampling adds to an estimate."""

    value_sds: dict[str, Floats]
    """For each of the problem's sums, by individual."""
    effect_sds: dict[str, Floats]
    inclusions: dict[str, Floats]
    """For each genomic term: each column's probability of an effect that is not zero."""
    trace: pd.DataFrame
    priors: pd.DataFrame
    """Quantiles of each variance's prior, indexed by term."""
    draws: dict[str, EffectDraws]


@dataclass(frozen=True, eq=False)
class Estimate:
    variances: dict[str, Variance]
    """For each of the problem's variance names, GENETIC and RESIDUAL (over environments, the records' mean)."""
    fixed: Floats
    fixed_se: Floats
    """Of the problem's reported combinations."""
    effects: dict[str, Floats]
    """For each random effect, by name: what its term's `values` turns into the levels' values."""
    shares: dict[str, Floats]
    """For each genomic term: how its variance is shared among its feature columns."""
    reliabilities: dict[str, Floats]
    """For each of the problem's sums, by individual."""
    diagnostics: dict[str, Any]
    """The trait's entry in the summary. It has at least `converged` and `iterations`."""
    posterior: Posterior | None = None
    correlations: tuple[Correlation, ...] = ()
    """With the traits after this one in a joint model, and between direct and maternal effects."""
    joint: Joint | None = None
    thresholds: Floats | None = None
    """For an ordinal trait: the liabilities at which one class gives way to the next."""

    def column_heritabilities(self, term: str) -> Floats:
        """A genomic term's heritability, shared out among its feature columns."""
        return self.variances[term].heritability * self.shares[term]


def squared_shares(effects: Floats) -> Floats:
    """A term's variance, shared among its columns by their squared effects."""
    return ratio(effects**2, np.sum(effects**2))
