"""A dense V = Σ θₖVₖ and its Cholesky factor L: what is asked of whoever holds them, and the processor's way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from genomerit.compute import dense, executor
from genomerit.compute.arrays import Array, Floats, Indexes, sums_at
from genomerit.compute.jit import kernel, summing_kernel
from genomerit.compute.resources import require_memory

_IDENTITY = np.empty((0, 0))
_ROWS_A_PIECE = 512

Side = tuple[int, Array, Floats]
"""A Z with one entry in each of a run of rows: the first row, then each row's column (unsigned) and loading."""

Columns = tuple[Floats, Side, Indexes]
"""(K, Z, chosen) stands for Z K[chosen]ᵀ."""


class Pair(NamedTuple):
    """left @ matrix @ rightᵀ is a part of one Vₖ. The matrix is symmetric, or None for the identity."""

    parameter: int
    matrix: Floats | None
    left: Side
    right: Side


class Parts(NamedTuple):
    """All of V, in both triangles."""

    rows: int
    pairs: Sequence[Pair]
    ones: tuple[Indexes, Indexes, Indexes]
    """The rows, columns and parameters of the Vₖ that have at most one entry a row, of 1."""


class Covariance(Protocol):
    """Takes and gives NumPy arrays of a few columns. The square ones stay with it."""

    def related(self, matrix: Floats, vectors: Floats) -> Floats:
        """matrix @ vectors, for the matrix of one of the pairs."""

    def factor(self, variances: Floats) -> float | None:
        """log|V|, or None if V is not positive definite."""

    def whiten(self, vectors: Array, transposed: bool, overwrite: bool) -> Array:
        """L⁻¹ @ vectors, or L⁻ᵀ @ vectors."""

    def traces(self, lost: Array) -> Floats:
        """tr((V⁻¹ − lost @ lostᵀ)Vₖ) for each k up to the last that has a part. It may spoil L."""

    def inner_products(self, columns: Sequence[Columns], basis: Array) -> Floats:
        """[i, a, b] is the product of the columns i of Bₐ and B_b, where B = (I − basis @ basisᵀ)L⁻¹ @ columns."""

    def sharpen(self) -> bool:
        """Use float64 from the next factor on. False if it already does."""


Holder = Callable[[Parts, bool], Covariance]
"""The flag says whether float32 will do at first."""


@kernel
def _add_pair(matrix: Floats, left: Side, right: Side, variance: float, top: int, bottom: int, out: Array) -> None:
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
def _trace(matrix: Floats, left: Side, right: Side, top: int, bottom: int, lower: Array) -> float:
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
def _gather_columns(matrix: Floats, side: Side, chosen: Indexes, place: int, out: Array) -> None:
    first, levels, loadings = side
    for k in range(len(out)):
        source, target = matrix[chosen[k]], out[k, place, first : first + len(levels)]
        for row in range(len(target)):
            target[row] = loadings[row] * source[levels[row]]


def _by_rows(matrix: Floats | None) -> Floats:
    return _IDENTITY if matrix is None else matrix if matrix.flags.c_contiguous else matrix.T


class InPlace:
    """On the processor, in one array."""

    def __init__(self, parts: Parts, rough: bool) -> None:
        self._rows, self._ones = parts.rows, parts.ones
        self._pairs = [(own.parameter, (_by_rows(own.matrix), own.left, own.right)) for own in parts.pairs]
        self._pieces = executor.spans(self._rows, _ROWS_A_PIECE)[::-1]
        self.buffer: Array = np.zeros((self._rows, self._rows), np.float32 if rough else np.float64)
        """Its lower triangle holds V after `assemble`, L after `factor`, and V⁻¹ − lost @ lostᵀ after `traces`."""

    def related(self, matrix: Floats, vectors: Floats) -> Floats:
        return dense.multiply(matrix.T, vectors)

    def assemble(self, variances: Floats) -> None:
        def work(rows: slice) -> None:
            self.buffer[rows, : rows.stop] = 0
            for parameter, arrays in self._pairs:
                if variances[parameter]:
                    _add_pair(*arrays, variances[parameter], rows.start, rows.stop, self.buffer)

        executor.run(work, self._pieces)
        rows, columns, parameters = self._ones
        self.buffer[rows, columns] += variances[parameters] * (rows >= columns)

    def factor(self, variances: Floats) -> float | None:
        self.assemble(variances)
        return dense.log_determinant(self.buffer) if dense.factor_in_place(self.buffer) else None

    def whiten(self, vectors: Array, transposed: bool, overwrite: bool) -> Array:
        return dense.solve_factor(self.buffer, vectors, transposed=transposed, overwrite=overwrite)

    def traces(self, lost: Array) -> Floats:
        dense.invert_in_place(self.buffer)
        dense.subtract_outer_in_place(self.buffer, lost)

        def work(rows: slice) -> list[float]:
            return [_trace(*arrays, rows.start, rows.stop, self.buffer) for _, arrays in self._pairs]

        rows, columns, parameters = self._ones
        of_pairs = np.sum(executor.run(work, self._pieces), axis=0)
        of_ones = self.buffer[np.maximum(rows, columns), np.minimum(rows, columns)]
        return sums_at(np.append([own for own, _ in self._pairs], parameters), np.append(of_pairs, of_ones))

    def inner_products(self, columns: Sequence[Columns], basis: Array) -> Floats:
        gathered = np.zeros((len(columns[0][2]), len(columns), self._rows), self.buffer.dtype)
        for a, own in enumerate(columns):
            _gather_columns(*own, a, gathered)
        solved = dense.solve_factor(self.buffer, gathered.reshape(-1, self._rows).T, overwrite=True)
        lost = dense.multiply(basis.T, solved)
        for piece in executor.spans(solved.shape[1], _ROWS_A_PIECE):
            solved[:, piece] -= dense.multiply(basis, lost[:, piece])
        halves, products = solved.T.reshape(gathered.shape), np.empty((len(gathered), len(columns), len(columns)))
        for product, half in zip(products, halves, strict=True):
            exact = half.astype(np.float64, copy=False)
            product[:] = dense.multiply(exact, exact.T)
        return products

    def sharpen(self) -> bool:
        if self.buffer.dtype == np.float64:
            return False
        self.buffer = np.empty(0)  # let it go before its successor is made
        work = f"Solving {self._rows:,} ill-conditioned records in double precision"
        require_memory(8 * self._rows**2, work, "Fit fewer records or terms.")
        self.buffer = np.zeros((self._rows, self._rows))
        return True
