"""Sparse Cholesky with a selected inverse.

Pedigrees and crossed factors have no small separators: elimination is cheap until a core is left that fills in
completely. So the factor is a sparse head and one dense tail, which LAPACK takes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Floats, Indexes, Mask, offsets_of
from genomerit.compute.linear import dense, elimination
from genomerit.compute.linear.ordering import LONGEST_SPARSE_COLUMN, minimum_degree

HEAD_OPERATION = 60
"""What a step of the head costs, in floating-point operations of the tail."""

_NONE = np.empty(0, np.intp)


def _tree(pattern: sparse.csr_array, order: Indexes) -> tuple[Indexes, Indexes, Indexes]:
    lower = sparse.tril(pattern[order][:, order], -1, "csr")
    starts, columns = lower.indptr.astype(np.intp), lower.indices.astype(np.intp)
    parents, roots = np.full((2, len(order)), -1)
    elimination.find_tree(starts, columns, parents, roots)
    return starts, columns, parents


@dataclass(frozen=True, eq=False)
class Analysis:
    """Where the factors of all matrices within one symmetric pattern have their entries."""

    pattern: sparse.csr_array
    order: Indexes
    counts: Indexes
    """The entries of each head column."""

    @classmethod
    def of(cls, pattern: sparse.csr_array, last: Indexes = _NONE) -> Self:
        """The columns `last` end the tail, in that order, so any entries may be added among them."""
        order = minimum_degree(pattern, last)
        size, tree = len(order), _tree(pattern, order)
        counts = np.where(np.arange(size) < size - len(last), 1, LONGEST_SPARSE_COLUMN)
        elimination.count_columns(*tree, LONGEST_SPARSE_COLUMN, np.full(size, -1), counts)
        longest = counts.copy()
        elimination.carry_largest(tree[2], longest)
        # The head holds whole subtrees, and as many as make the work least.
        ranked = np.argsort(longest, kind="stable")[: np.sum(longest < LONGEST_SPARSE_COLUMN)]
        costs = HEAD_OPERATION * offsets_of(counts[ranked] ** 2) + (size - np.arange(len(ranked) + 1.0)) ** 3
        head = np.isin(np.arange(size), ranked[: costs.argmin()])
        return cls(pattern, np.concatenate([order[head], order[~head]]), counts[head])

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
    def operations(self) -> float:
        """Of a factor and its selected inverse."""
        return HEAD_OPERATION * float(np.sum(self.counts**2)) + float(self.tail) ** 3

    @cached_property
    def columns(self) -> tuple[Indexes, Array]:
        """The head's starts and rows."""
        starts = offsets_of(self.counts)
        rows = np.empty(starts[-1], np.int32)
        elimination.list_rows(*_tree(self.pattern, self.order), np.full(self.head, -1), starts[:-1].copy(), rows)
        return starts, rows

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
        elimination.eliminate(*analysis.columns, values, tail, 0.0)
        sound = values[analysis.columns[0][:-1]].all() and (not len(tail) or dense.factor_in_place(tail))
        return cls(analysis, values, tail) if sound else None

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.values[self.analysis.columns[0][:-1]]).sum()) + dense.log_determinant(self.tail)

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
        elimination.invert_head(*self.analysis.columns, self.values, tail, head)
        return entries


def some_basis(gram: sparse.csr_array, analysis: Analysis, tolerance: float) -> Mask:
    """A largest set of independent columns, whichever is cheapest to find. `gram` has ones or zeros on its diagonal."""
    values, tail = analysis.split(analysis.laid_out(gram))
    elimination.eliminate(*analysis.columns, values, tail, tolerance)
    chosen = np.append(values[analysis.columns[0][:-1]] > 0, np.zeros(len(tail), np.bool_))
    chosen[analysis.head + dense.pivoted_factor(tail, tolerance)[1]] = True
    return chosen[analysis.places]
