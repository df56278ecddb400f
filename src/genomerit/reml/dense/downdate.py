"""A fold's P and traces at the whole data's variances, without factoring its V.

Leaving out the records t is the same as giving each a fixed effect of its own, so with S = Pₜₜ

    P↓ = P − P·ₜ S⁻¹ Pₜ·   and   tr(P↓Vₖ) = tr(PVₖ) − tr(S⁻¹ (PVₖP)ₜₜ),

where P and the PVₖP are computed once for all the folds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.linear import dense
from genomerit.compute.linear.covariance import InPlace
from genomerit.reml.dense.cholesky import CholeskyBackend, parts_of
from genomerit.reml.system import System

_IMPLIED_RESIDUAL = 0.1
_REDUNDANT = 1e-11  # of a record's sum of squares


def _symmetric(lower: Array) -> Array:
    return np.where(np.tri(len(lower), dtype=np.bool_), lower, lower.T)


@dataclass(frozen=True, eq=False)
class WholeInverse:
    system: System
    variances: Floats
    projector: Array
    """P, in float32 like the sandwiches."""
    traces: Floats
    sandwiches: dict[int, Array]
    """PVₖP for all parameters but one, whose trace follows from Σ θₖ tr(PVₖ) = the number of contrasts."""

    @staticmethod
    def bytes_needed(system: System) -> int:
        return 4 * len(system.y) ** 2 * (len(system.parameters) + 4)

    @classmethod
    def of(cls, system: System, variances: Floats) -> Self | None:
        """None if float32 cannot factor V."""
        held = InPlace(parts_of(system), rough=True)
        backend = CholeskyBackend(system, True, lambda *_: held)
        if backend.move_to(variances) is None:
            return None
        traces, residual = backend.traces(), len(variances) - 1
        projector, sandwiches, levels = _symmetric(held.buffer), {}, system.basis.levels

        def over_records(matrix: Array) -> Array:
            return levels.spread(levels.spread(matrix).T) if levels.count else matrix

        # The implied trace is divided by its variance, so that must be large. The residual's sandwich is the cheapest.
        implied = np.append(variances[:-1], _IMPLIED_RESIDUAL * variances[-1]).argmax()
        for k in [k for k in range(len(variances)) if k != implied]:
            image = projector
            if k != residual:
                held.assemble(np.eye(len(variances))[k])
                image = dense.multiply(_symmetric(held.buffer), projector)
            sandwiches[k] = over_records(dense.multiply(projector, image).T)
        return cls(system, variances, over_records(projector), traces, sandwiches)


@dataclass(frozen=True, eq=False)
class Downdate:
    """In the units of the fold's own system, whose rows are the whole system's `kept` ones."""

    whole: WholeInverse
    kept: Indexes
    held: Indexes
    """The others, but for those that the fixed effects fit exactly once these are left out."""
    factor: Array
    """Of S."""
    held_rows: Array
    """Pₜ·."""
    gains: Floats
    """The fold's θ over the whole system's, for the same variances."""
    contrasts: int

    @classmethod
    def of(cls, whole: WholeInverse, fold: System, training: Mask) -> Self | None:
        held = np.flatnonzero(~training)
        if fold.fixed.columns < whole.system.fixed.columns:  # some fixed effects have only held-out records
            basis = whole.system.basis
            levels = basis.levels.basis[held]
            left = np.eye(len(held)) - (levels @ levels.T).toarray(order="C")
            dense.subtract_outer_in_place(left, basis.matrix[held])
            independent = dense.pivoted_factor(left, _REDUNDANT)[1][: whole.system.contrasts - fold.contrasts]
            if not 0 < len(independent) == whole.system.contrasts - fold.contrasts:
                return None
            held = held[np.sort(independent)]
        rows = whole.projector[held]
        factor = np.ascontiguousarray(rows[:, held], np.float64)
        if not dense.factor_in_place(factor):
            return None
        gains = whole.system.variance_units / fold.variance_units
        return cls(whole, np.flatnonzero(training), held, factor, rows, gains, fold.contrasts)

    def project(self, vectors: Floats) -> Floats:
        padded = np.zeros((len(self.whole.projector), vectors.shape[1]), np.float32)
        padded[self.kept] = vectors
        return self.downdated(dense.multiply(self.whole.projector, padded))

    def downdated(self, projected: Array) -> Floats:
        """P↓z from the whole system's Pz. What z has in the rows that are left out makes no difference."""
        half = dense.solve_factor(self.factor, projected[self.held])
        solved = dense.solve_factor(self.factor, half, transposed=True).astype(np.float32)
        projected = projected - dense.multiply(self.held_rows.T, solved)
        return np.asarray(projected[self.kept] / self.gains[-1], np.float64)

    def traces(self) -> Floats:
        inverse, variances = self.factor.copy(), self.whole.variances
        dense.invert_in_place(inverse)
        inverse, traces = _symmetric(inverse), np.zeros(len(variances))
        for k, sandwich in self.whole.sandwiches.items():
            traces[k] = self.whole.traces[k] - np.sum(inverse * sandwich[self.held][:, self.held])
        (implied,) = set(range(len(variances))) - set(self.whole.sandwiches)
        traces[implied] = (self.contrasts - variances @ traces) / variances[implied]
        return traces / self.gains
