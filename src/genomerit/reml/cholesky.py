"""The dense backend: V is assembled and factored as LLᵀ."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import linalg

from genomerit import progress
from genomerit.compute import dense, executor
from genomerit.compute.arrays import Array, Floats, Indexes, sums_at
from genomerit.compute.jit import kernel, summing_kernel
from genomerit.compute.resources import require_memory
from genomerit.model.problem import Problem
from genomerit.reml.recorded import build_matrices, recorded_only, relationships_of
from genomerit.reml.standardise import standardised
from genomerit.reml.structure import Slot
from genomerit.reml.system import System
from genomerit.reml.whitened import EXACT_TOLERANCE, WhitenedBackend
from genomerit.terms.term import Term

LARGE_ROWS = 2500
"""Above this V is factored in float32, until its solves prove too coarse."""

_LARGE_TOLERANCE = 1e-3
_IDENTITY = np.empty((0, 0))
_ROWS_A_PIECE = 512
_INDIVIDUALS_A_PIECE, _COLUMNS_A_PIECE = 1024, 4096

_Side = tuple[int, Array, Floats]
"""A slot's first row, levels and loadings."""


def buffer_bytes(rows: int) -> int:
    return rows**2 * (4 if rows > LARGE_ROWS else 8)


@kernel
def _add_pair(matrix: Floats, left: _Side, right: _Side, variance: float, top: int, bottom: int, out: Array) -> None:
    """Adds to some rows of the lower triangle."""
    first_row, row_levels, row_loadings = left
    first_column, levels, loadings = right
    for row in range(max(top, first_row, first_column), min(bottom, first_row + len(row_levels))):
        target = out[row, first_column : min(row + 1, first_column + len(levels))]
        level, own = row_levels[row - first_row], variance * row_loadings[row - first_row]
        if len(matrix):
            source = matrix[level]
            for column in range(len(target)):
                target[column] += own * loadings[column] * source[levels[column]]
        else:
            for column in range(len(target)):
                target[column] += own * loadings[column] * (levels[column] == level)


@summing_kernel
def _trace(matrix: Floats, left: _Side, right: _Side, top: int, bottom: int, lower: Array) -> float:
    """Entries below the diagonal count twice, for the mirror images that the opposite pair of slots has."""
    first_row, row_levels, row_loadings = left
    first_column, levels, loadings = right
    total = 0.0
    for row in range(max(top, first_row, first_column), min(bottom, first_row + len(row_levels))):
        other = lower[row, first_column : min(row, first_column + len(levels))]
        level, part = row_levels[row - first_row], 0.0
        if len(matrix):
            source = matrix[level]
            for column in range(len(other)):
                part += other[column] * loadings[column] * source[levels[column]]
        else:
            for column in range(len(other)):
                part += other[column] * loadings[column] * (levels[column] == level)
        if len(other) < len(levels):
            last = levels[len(other)]
            entry = matrix[level, last] if len(matrix) else 1.0 * (level == last)
            part += lower[row, row] * loadings[len(other)] * entry / 2
        total += 2 * row_loadings[row - first_row] * part
    return total


@kernel
def _gather_columns(matrix: Floats, side: _Side, chosen: Indexes, out: Array) -> None:
    first, levels, loadings = side
    for k in range(len(out)):
        source, target = matrix[chosen[k]], out[k, first : first + len(levels)]
        for row in range(len(target)):
            target[row] = loadings[row] * source[levels[row]]


def _matrix(term: Term) -> Floats:
    matrix = term.dense()
    return _IDENTITY if matrix is None else matrix if matrix.flags.c_contiguous else matrix.T


def _side(slot: Slot) -> _Side:
    return slot.rows.start, slot.levels.view(np.uintp), slot.loadings


class CholeskyBackend(WhitenedBackend):
    intact = False

    def __init__(self, system: System, large: bool | None = None) -> None:
        super().__init__(recorded_only(system))
        self._rows = len(system.y)
        self.large = self._rows > LARGE_ROWS if large is None else large
        self.tolerance = _LARGE_TOLERANCE if self.large else EXACT_TOLERANCE
        self.buffer: Array = np.zeros((self._rows, self._rows), np.float32 if self.large else np.float64)
        """Its lower triangle holds V after `assemble`, L after `move_to`, and P after `traces`."""
        self._pieces = executor.spans(self._rows, _ROWS_A_PIECE)[::-1]
        self._pairs = [
            (parameter, (matrix, _side(own.slots[a]), _side(own.slots[b])))
            for own, matrix in ((own, _matrix(own.term)) for own in self.system.random)
            for a, b, parameter in own.pairs
        ]

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Self:
        build_matrices(problems)
        return cls(standardised(problems))

    def assemble(self, variances: Floats) -> None:
        def work(rows: slice) -> None:
            self.buffer[rows, : rows.stop] = 0
            for parameter, arrays in self._pairs:
                if variances[parameter]:
                    _add_pair(*arrays, variances[parameter], rows.start, rows.stop, self.buffer)

        executor.run(work, self._pieces)
        rows, columns, parameters = self.system.residual_entries
        self.buffer[rows, columns] += variances[parameters] * (rows >= columns)

    def _factor(self, variances: Floats) -> float | None:
        self.assemble(variances)
        return dense.log_determinant(self.buffer) if dense.factor_in_place(self.buffer) else None

    def _whiten(self, vectors: Array, *, transposed: bool = False, overwrite: bool = False) -> Array:
        return dense.solve_factor(self.buffer, vectors, transposed=transposed, overwrite=overwrite)

    def traces(self) -> Floats:
        fixed_part = self._fixed_part()
        dense.invert_in_place(self.buffer)
        dense.subtract_outer_in_place(self.buffer, fixed_part)

        def work(rows: slice) -> list[float]:
            return [_trace(*arrays, rows.start, rows.stop, self.buffer) for _, arrays in self._pairs]

        count, (rows, columns, parameters) = len(self.variances), self.system.residual_entries
        random = np.sum(executor.run(work, self._pieces), axis=0)
        residual = self.buffer[np.maximum(rows, columns), np.minimum(rows, columns)]
        return (
            sums_at(np.array([parameter for parameter, _ in self._pairs]), random, count)
            + sums_at(parameters, residual, count)
            + self.system.spare_traces(self.variances)
        )

    def sharpen(self) -> bool:
        if self.buffer.dtype == np.float64:
            return False
        self.buffer = np.empty(0)  # let it go before its successor is made
        work = f"Solving {self._rows:,} ill-conditioned records in double precision"
        require_memory(8 * self._rows**2, work, "Fit fewer records or terms.")
        self.buffer = np.zeros((self._rows, self._rows))
        return True

    def explained(self, individuals: Indexes) -> Floats:
        """C BᵀB C, where a slot's B is (I − QQᵀ)L⁻¹ZK."""
        covariance = linalg.block_diag(*(own.covariance(self.variances) for own in self.system.genetic))
        products = np.zeros((len(individuals), *covariance.shape))
        width = min(_INDIVIDUALS_A_PIECE, max(_COLUMNS_A_PIECE // len(covariance), 64))
        with progress.bar("Computing reliabilities", len(individuals)) as advance:
            for piece in executor.spans(len(individuals), width):
                halves = self._halves(individuals[piece], covariance.diagonal())
                for a, first in halves.items():
                    for b in (b for b in halves if b <= a):
                        product = np.einsum("ri,ri->i", first, halves[b], dtype=np.float64)
                        products[piece, a, b] = products[piece, b, a] = product
                advance(piece.stop - piece.start)
        return np.asarray(covariance @ products @ covariance)

    def _halves(self, individuals: Indexes, variances: Floats) -> dict[int, Array]:
        halves, start = {}, 0
        for own in self.system.genetic:
            if active := np.flatnonzero(variances[start : start + len(own.slots)]).tolist():
                matrix, chosen = relationships_of(own.term, individuals)
                for a in active:
                    columns = np.zeros((len(individuals), self._rows), self.buffer.dtype)
                    _gather_columns(matrix, _side(own.slots[a]), chosen, columns)
                    halves[start + a] = self._half_project(columns.T, overwrite=True)
            start += len(own.slots)
        return halves
