"""Sparse Cholesky with a selected inverse.

Pedigrees and crossed factors have no small separators: elimination is cheap until a core is left that fills in
completely. So the factor is a sparse head and one dense tail. LAPACK takes the tail and the head's blocks, which are
runs of long columns with the same rows, such as the levels of one herd. The head's other columns are thin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from genomerit.compute.arrays import Array, Floats, Indexes, Mask, offsets_of
from genomerit.compute.linear import dense, elimination
from genomerit.compute.linear.ordering import least_fill

_THIN_STEP, _BLOCK_STEP, _BLOCK_CALLS = 40, 4, 1e7
"""In floating-point operations of the tail. A column of c entries takes c² steps, and a block c² thin ones besides."""
_CACHED_ENTRIES = 2**17
"""The tail's rows cross so many of the head's entries at a time."""

_NONE = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Analysis:
    """Where the factors of all matrices within one symmetric pattern have their entries."""

    pattern: sparse.csr_array
    order: Indexes
    counts: Indexes
    """The entries of each head column."""
    parents: Indexes
    blocks: Indexes
    """Each one's first column and the column after its last."""
    operations: float
    """Of a factor and its selected inverse."""

    @classmethod
    def of(cls, pattern: sparse.csr_array, last: Indexes = _NONE, blocked: bool = True) -> Self:
        """The columns `last` end the tail, in that order, so any entries may be added among them."""
        pattern = sparse.csr_array((np.ones(pattern.nnz, np.bool_), pattern.indices, pattern.indptr), pattern.shape)
        pattern = sparse.csr_array(pattern + pattern.T)  # a product may cancel to zero on one side alone
        order, counts, parents = least_fill(pattern, last)
        follows = (parents[:-1] == np.arange(1, len(counts))) & (counts[:-1] == counts[1:] + 1)
        edges = np.flatnonzero(np.concatenate([[True], ~follows, [True]])[: len(counts) + 1])
        steps = np.diff(offsets_of(counts**2)[edges])
        as_thin = _THIN_STEP * steps
        as_block = _BLOCK_STEP * steps + _THIN_STEP * counts[edges[:-1]] ** 2 + _BLOCK_CALLS
        wide = blocked & (as_block < as_thin)
        # The tail starts where the work is least.
        costs = np.append(0, np.cumsum(np.where(wide, as_block, as_thin))) + (float(len(order)) - edges) ** 3
        runs = costs.argmin()
        blocks = np.column_stack([edges[:runs], edges[1 : runs + 1]])[wide[:runs]]
        return cls(pattern, order, counts[: edges[runs]], parents[: edges[runs]], blocks, float(costs[runs]))

    @property
    def head(self) -> int:
        return len(self.counts)

    @property
    def tail(self) -> int:
        return len(self.order) - self.head

    @property
    def entries(self) -> int:
        return int(self.counts.sum()) + self.tail**2

    @property
    def memory(self) -> int:
        """Bytes, of a factor and its selected inverse."""
        front = int(self.counts[self.blocks[:, 0]].max(initial=0))
        return 16 * (self.entries + self.pattern.nnz + front**2) + 12 * int(self.counts.sum())

    @cached_property
    def structure(self) -> tuple[Indexes, Array, Indexes, Indexes]:
        """The head's `starts`, `rows`, `firsts` and `crossing`."""
        starts, firsts = offsets_of(self.counts), np.zeros(len(self.order) + 1, np.intp)
        thin = np.searchsorted(self.blocks.ravel(), np.arange(self.head), "right") % 2 == 0
        rows, crossing = np.empty(starts[-1], np.int32), np.empty(np.sum(self.counts[thin] - 1), np.intp)
        ordered = self.pattern[self.order]
        matrix, seen = (ordered.indptr.astype(np.intp), self.places[ordered.indices]), np.full(self.head, -1)
        elimination.list_rows(*matrix, self.parents, thin, seen, starts[:-1].copy(), rows, firsts, crossing)
        late = crossing[firsts[self.head] :]
        late[:] = late[np.argsort(late // _CACHED_ENTRIES, kind="stable")]
        return starts, rows, firsts, crossing

    @property
    def stages(self) -> list[tuple[int, int, int]]:
        """Thin columns from the first number to the second, and then a block to the third. The last is the tail."""
        edges = [0, *self.blocks.ravel().tolist(), self.head, len(self.order)]
        return list(zip(edges[:-1:2], edges[1::2], edges[2::2], strict=True))

    def panel(self, first: int, stop: int) -> tuple[slice, Mask, Array]:
        """A block's entries, where they lie in an array with a row for each of its columns, and its later rows."""
        starts, rows = self.columns
        upper = ~np.tri(stop - first, self.counts[first], -1, np.bool_)
        return slice(starts[first], starts[stop]), upper, rows[starts[stop - 1] + 1 : starts[stop]]

    @property
    def columns(self) -> tuple[Indexes, Array]:
        return self.structure[:2]

    @cached_property
    def places(self) -> Indexes:
        return np.argsort(self.order)

    def locate(self, rows: Array, columns: Array) -> Indexes:
        found = np.empty(len(rows), np.intp)
        elimination.locate(*self.columns, self.tail, self.places[rows], self.places[columns], found)
        if found.min(initial=0) < 0:
            raise ValueError("An entry lies outside the pattern that was analysed.")
        return found

    @cached_property
    def located(self) -> Indexes:
        """Each of the pattern's entries, in its order."""
        return self.locate(*self.pattern.tocoo().coords)

    def split(self, entries: Floats) -> tuple[Floats, Floats]:
        """Views of the head and the tail."""
        count = len(entries) - self.tail**2
        return entries[:count], entries[count:].reshape(self.tail, self.tail)

    def laid_out(self, matrix: sparse.csr_array) -> Floats:
        lower, entries = sparse.tril(matrix, 0, "coo"), np.zeros(self.entries)
        np.add.at(entries, self.locate(*lower.coords), lower.data)
        return entries


@dataclass(frozen=True, eq=False)
class SparseFactor:
    analysis: Analysis
    values: Floats
    tail: Floats

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, analysis: Analysis | None = None, blocks: Sequence[Floats] = ()
    ) -> Self | None:
        """None if the matrix is not positive definite. `blocks` are added along the end of the tail's diagonal."""
        analysis = analysis or Analysis.of(matrix)
        values, tail = analysis.split(analysis.laid_out(matrix))
        start = len(tail) - sum(map(len, blocks))
        for block in blocks:
            tail[start : start + len(block), start : start + len(block)] += block
            start += len(block)
        factor, work = cls(analysis, values, tail), np.empty(len(analysis.order))
        for first, middle, stop in analysis.stages:
            elimination.eliminate(*analysis.structure, values, tail, work, 0.0, first, middle, stop)
            if middle < analysis.head and not factor._factor_block(middle, stop):
                return None
        sound = values[analysis.columns[0][:-1]].all() and (not len(tail) or dense.factor_in_place(tail))
        return factor if sound else None

    def _block(self, first: int, stop: int) -> tuple[Floats, Floats]:
        """Its square and what lies below, in C order."""
        own, upper, _ = self.analysis.panel(first, stop)
        panel = np.zeros(upper.shape, order="F")
        panel[upper] = self.values[own]
        return panel.T[: stop - first], panel.T[stop - first :]

    def _factor_block(self, first: int, stop: int) -> bool:
        (own, upper, later), (square, below) = self.analysis.panel(first, stop), self._block(first, stop)
        with dense.threads_for(len(later)):
            if not dense.factor_in_place(square):
                return False
            beside, front = dense.solve_factor(square, below.T, overwrite=True), np.zeros((len(later), len(later)))
            dense.subtract_outer_in_place(front, beside.T)
        self.values[own] = np.hstack([square.T, beside])[upper]
        elimination.exchange(*self.analysis.columns, self.values, self.tail, later, front, True)
        return True

    def _invert_block(self, first: int, stop: int, head: Floats, tail: Floats) -> None:
        """With B = L₁₁⁻ᵀL₂₁ᵀ, S₁₂ = −BS₂₂ and S₁₁ = (L₁₁L₁₁ᵀ)⁻¹ − S₁₂Bᵀ."""
        (own, upper, later), (square, below) = self.analysis.panel(first, stop), self._block(first, stop)
        elimination.exchange(*self.analysis.columns, head, tail, later, front := np.empty((len(later),) * 2), False)
        with dense.threads_for(len(later)):
            slopes = dense.solve_factor(square, below.T, transposed=True, overwrite=True)
            beside = blas.dsymm(-1, front.T, slopes, side=1) if len(later) else slopes
            dense.invert_in_place(square)
            head[own] = np.hstack([square.T - dense.multiply(beside, slopes.T), beside])[upper]

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.values[self.analysis.columns[0][:-1]]).sum()) + dense.log_determinant(self.tail)

    def solve(self, vectors: Floats) -> Floats:
        analysis = self.analysis
        solved = np.ascontiguousarray(vectors[analysis.order], np.float64).reshape(len(vectors), -1)
        elimination.solve_forward(*analysis.columns, self.values, solved)
        if analysis.tail:
            half = dense.solve_factor(self.tail, solved[analysis.head :])
            solved[analysis.head :] = dense.solve_factor(self.tail, half, transposed=True)
        elimination.solve_backward(*analysis.columns, self.values, solved)
        return solved[analysis.places].reshape(vectors.shape)

    def inverse_at(self, rows: Array, columns: Array) -> Floats:
        """Entries of the inverse, which must lie in the pattern that was analysed."""
        return self._inverse[self.analysis.locate(rows, columns)]

    def inverse_dot(self, matrix: sparse.csr_array, rows: Indexes) -> float:
        """The sum of matrix ∘ inverse[rows]. Its entries must lie in those rows of the pattern."""
        own, pattern = ((np.asarray(m.indptr, np.intp), m.indices) for m in (matrix, self.analysis.pattern))
        work = np.full(len(self.analysis.order), np.nan)
        total = elimination.dot_rows(*own, matrix.data, rows, *pattern, self._selected, work)
        if np.isnan(total):
            raise ValueError("An entry lies outside the pattern that was analysed.")
        return total

    @cached_property
    def _selected(self) -> Floats:
        return self._inverse[self.analysis.located]

    @cached_property
    def _inverse(self) -> Floats:
        entries = np.zeros(self.analysis.entries)
        head, tail = self.analysis.split(entries)
        if len(tail):
            tail[:] = self.tail
            dense.invert_in_place(tail)
        work = np.empty(len(self.analysis.order))
        for first, middle, stop in reversed(self.analysis.stages):
            if middle < self.analysis.head:
                self._invert_block(middle, stop, head, tail)
            elimination.invert(*self.analysis.structure, self.values, head, tail, work, first, middle, stop)
        return entries


def some_basis(gram: sparse.csr_array, tolerance: float) -> Mask:
    """A largest set of independent columns, whichever is cheapest to find. `gram` has ones or zeros on its diagonal."""
    analysis = Analysis.of(gram, blocked=False)  # LAPACK would stop at a block's first dependent column
    values, tail = analysis.split(analysis.laid_out(gram))
    elimination.eliminate(*analysis.structure, values, tail, np.empty(gram.shape[0]), tolerance, *analysis.stages[0])
    chosen = np.append(values[analysis.columns[0][:-1]] > 0, np.zeros(len(tail), np.bool_))
    chosen[analysis.head + dense.pivoted_factor(tail, tolerance)[1]] = True
    return chosen[analysis.places]
