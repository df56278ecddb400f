"""A dense V = Σ θₖVₖ and its Cholesky factor L: what is asked of whoever holds them, and the processor's way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, by_rows, sums_at
from genomerit.compute.compiling.jit import kernel, summing_kernel
from genomerit.compute.linear import dense
from genomerit.compute.linear.absorption import Levels
from genomerit.compute.resources import require_memory

_IDENTITY = np.empty((0, 0))
_ROWS_A_PIECE, _ROWS_A_STRIP = 512, 64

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
    levels: Levels | None = None
    """If any are given, V, L and the vectors that L solves for are those of the contrasts within them."""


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
    """Adds to some rows of the lower triangle, which are all that `out` has."""
    first_row, row_levels, row_loadings = left
    first_column, levels, loadings = right
    for row in range(max(top, first_row, first_column), min(bottom, first_row + len(row_levels))):
        target = out[row - top, first_column : min(row + 1, first_column + len(levels))]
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
        other = lower[row - top, first_column : min(row, first_column + len(levels))]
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
            part += lower[row - top, row] * loadings[len(other)] * entry / 2
        total += 2 * row_loadings[row - first_row] * part
    return total


@kernel
def _gather_columns(matrix: Floats, side: Side, chosen: Indexes, place: int, out: Array) -> None:
    first, levels, loadings = side
    for k in range(len(out)):
        source, target = matrix[chosen[k]], out[k, place, first : first + len(levels)]
        for row in range(len(target)):
            target[row] = loadings[row] * source[levels[row]]


class InPlace:
    """On the processor, in one array. Rows are taken in the levels' order, and become contrasts a strip at a time."""

    def __init__(self, parts: Parts, rough: bool) -> None:
        self._levels = parts.levels or Levels.none(parts.rows)
        self._places = np.argsort(self._levels.order)
        matrices = [_IDENTITY if own.matrix is None else by_rows(own.matrix) for own in parts.pairs]
        self._pairs = [
            (own.parameter, (matrix, self._ordered(own.left), self._ordered(own.right)))
            for own, matrix in zip(parts.pairs, matrices, strict=True)
        ]
        ones = np.array([self._places[parts.ones[0]], self._places[parts.ones[1]], parts.ones[2]])
        ones = ones[:, ones[0] >= ones[1]]
        self._ones = ones[:, np.argsort(ones[0], kind="stable")]
        self._pieces = self._levels.pieces(_ROWS_A_STRIP if self._levels.count else _ROWS_A_PIECE)[::-1]
        self._rows = parts.rows - self._levels.count
        self.buffer: Array = np.zeros((self._rows, self._rows), np.float32 if rough else np.float64)
        """Its lower triangle holds V after `assemble`, L after `factor`, and V⁻¹ − lost @ lostᵀ after `traces`."""

    def _ordered(self, side: Side) -> Side:
        first, levels, loadings = side
        if not (self._levels.count and len(levels)):
            return side
        places = self._places[first : first + len(levels)]
        first, size = int(places.min()), int(np.ptp(places)) + 1
        moved_levels, moved_loadings = np.zeros(size, levels.dtype), np.zeros(size)
        moved_levels[places - first], moved_loadings[places - first] = levels, loadings
        return first, moved_levels, moved_loadings

    def _ones_in(self, rows: slice) -> Indexes:
        return self._ones[:, slice(*np.searchsorted(self._ones[0], [rows.start, rows.stop]))]

    def related(self, matrix: Floats, vectors: Floats) -> Floats:
        return dense.multiply(matrix.T, vectors)

    def assemble(self, variances: Floats) -> None:
        def work(rows: slice) -> None:
            shape = rows.stop - rows.start, rows.stop
            strip = np.empty(shape, self.buffer.dtype) if self._levels.count else self.buffer[rows]
            strip[:, : rows.stop] = 0
            for parameter, arrays in self._pairs:
                if variances[parameter]:
                    _add_pair(*arrays, variances[parameter], rows.start, rows.stop, strip)
            own, columns, parameters = self._ones_in(rows)
            strip[own - rows.start, columns] += variances[parameters]
            if self._levels.count:
                self._levels.store(strip, rows, self.buffer)

        executor.run(work, self._pieces)

    def factor(self, variances: Floats) -> float | None:
        self.assemble(variances)
        return dense.log_determinant(self.buffer) if dense.factor_in_place(self.buffer) else None

    def whiten(self, vectors: Array, transposed: bool, overwrite: bool) -> Array:
        return dense.solve_factor(self.buffer, vectors, transposed=transposed, overwrite=overwrite)

    def traces(self, lost: Array) -> Floats:
        dense.invert_in_place(self.buffer)
        dense.subtract_outer_in_place(self.buffer, lost)

        def work(rows: slice) -> Floats:
            strip = self._levels.fetch(self.buffer, rows) if self._levels.count else self.buffer[rows]
            own, columns, parameters = self._ones_in(rows)
            traces = sums_at(parameters, strip[own - rows.start, columns] * (1 + (own > columns)), count)
            for parameter, arrays in self._pairs:
                traces[parameter] += _trace(*arrays, rows.start, rows.stop, strip)
            return traces

        count = max([int(self._ones[2].max()), *(own for own, _ in self._pairs)]) + 1
        return np.asarray(np.sum(executor.run(work, self._pieces), axis=0))

    def inner_products(self, columns: Sequence[Columns], basis: Array) -> Floats:
        shape = len(columns[0][2]), len(columns)
        gathered = np.zeros((*shape, len(self._places)), self.buffer.dtype)
        for a, (matrix, side, chosen) in enumerate(columns):
            _gather_columns(matrix, self._ordered(side), chosen, a, gathered)
        gathered = self._levels.contrast_columns(gathered.reshape(-1, len(self._places)))
        solved = dense.solve_factor(self.buffer, gathered.T, overwrite=True)
        lost = dense.multiply(basis.T, solved)
        for piece in executor.spans(solved.shape[1], _ROWS_A_PIECE):
            solved[:, piece] -= dense.multiply(basis, lost[:, piece])
        halves, products = solved.T.reshape(*shape, -1), np.empty((*shape, len(columns)))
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
