"""Ordered scores as the chains see them: classes cut by thresholds from a liability whose residual variance is 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy import sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, offsets_of
from genomerit.model.least_squares import LeastSquares

FIXED_SD = 3.0
"""The prior SD of a fixed-effect level, in SDs of the whole liability."""

_PROBES = 512


@dataclass(frozen=True, eq=False)
class Scores:
    classes: Indexes
    counts: Indexes
    """Of the records in each class."""
    pulls: Floats
    """The prior precision of each record's fixed part about their common mean, where the liability's variance is 1.

    A flat prior would let a level whose records all lie in an extreme class drift to infinity. Sharing the precision
    out by leverage gives each level of a factor one part of it, whichever level is the baseline.
    """
    diagonals: list[float]
    """What a variance of 1 in each term adds to the variance of a record's liability."""

    @classmethod
    def of(cls, y: Floats, design: sparse.csr_array, diagonals: list[float]) -> Self:
        classes = y.astype(np.intp)
        return cls(classes, np.bincount(classes), leverages(design) / FIXED_SD**2, diagonals)

    def total_variance(self, variances: list[float]) -> float:
        return 1 + sum(variance * diagonal for variance, diagonal in zip(variances, self.diagonals, strict=True))

    def starting_thresholds(self, variances: list[float]) -> Floats:
        """Those that give a liability of mean 0 the classes' shares."""
        shares = offsets_of(self.counts)[1:-1] / len(self.classes)
        return np.asarray(scipy.special.ndtri(shares) * np.sqrt(self.total_variance(variances)))


def leverages(design: sparse.csr_array) -> Floats:
    """The diagonal of H = X(XᵀX)⁻¹Xᵀ. With over 512 columns it is the mean of (Hz)² over random signs z, good to 6%."""
    rows, columns = design.shape
    if columns <= _PROBES:
        inverse = np.linalg.inv((design.T @ design).toarray())
        pieces = [design[piece] for piece in executor.spans(rows, 4096)]
        return np.concatenate([own.multiply(own @ inverse).sum(axis=1) for own in pieces]).clip(0, 1)
    fit, rng = LeastSquares(design, np.ones(rows)), np.random.default_rng(0)
    squares = sum((design @ fit.solve(rng.choice([-1.0, 1.0], rows))) ** 2 for _ in range(_PROBES))
    return np.asarray(squares / _PROBES).clip(0, 1)
