"""A factor with many levels, absorbed. The restricted likelihood sees only the contrasts within its levels.

A Householder reflection turns a level's rows into their weighted mean and orthonormal contrasts. That costs a few
operations an entry, and leaves a covariance matrix one row smaller for each level.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, offsets_of, sums_at
from genomerit.compute.compiling.jit import kernel

FEWEST_LEVELS = 64
"""Fewer cost less as dense columns."""
LARGEST_SHARE = 1 / 32
"""Of the rows. A level's rows of a matrix are held at once, so the few that are larger stay dense columns."""


def absorbable(design: sparse.csr_array) -> Indexes:
    """The indicator columns of the largest factor, then those of any large factors that it is nested in.

    Such a coarser column stands for the one fine level within it that has no column of its own.
    """
    (rows, columns), chosen = design.shape, np.empty(0, np.intp)
    if columns < FEWEST_LEVELS:
        return chosen
    suited = np.bincount(design.indices, design.data != 1, columns) == 0
    left = design
    while len(run := _longest_run(left, suited, LARGEST_SHARE * rows)) >= FEWEST_LEVELS:
        chosen = np.append(chosen, run)
        levels = Levels.of(design, chosen, np.ones(rows))
        shares = sparse.coo_array(levels.shares(design))
        suited[shares.col[abs(shares.data - 1) > 0.5 / rows]] = False
        left = design[levels.codes < 0]
    return chosen


def _longest_run(design: sparse.csr_array, suited: Mask, largest: float) -> Indexes:
    """The most suited columns, none empty or too large, in any run of columns that share no row."""
    design, columns = design.sorted_indices(), design.shape[1]
    sizes, follows = np.bincount(design.indices, minlength=columns), np.ones(design.nnz + 1, np.bool_)
    follows[design.indptr] = False
    entries, earliest = np.flatnonzero(follows), np.zeros(columns, np.intp)
    np.maximum.at(earliest, design.indices[entries], design.indices[entries - 1] + 1)
    earliest = np.maximum.accumulate(earliest)  # where the longest run that ends at each column starts
    suited = suited & (sizes > 0) & (sizes <= largest)
    before = offsets_of(suited)
    last = int(np.argmax(before[1:] - before[earliest]))
    return np.asarray(earliest[last] + np.flatnonzero(suited[earliest[last] : last + 1]))


@kernel
def _reflect_rows(starts: Indexes, stops: Indexes, normals: Floats, top: int, sums: Array, array: Array) -> None:
    """The array's first row is the row `top` of the order."""
    for level in range(len(starts)):
        for column in range(len(sums)):
            sums[column] = 0
        for row in range(starts[level], stops[level]):
            own, normal = array[row - top], normals[row]
            for column in range(len(own)):
                sums[column] += normal * own[column]
        for row in range(starts[level], stops[level]):
            own, normal = array[row - top], normals[row]
            for column in range(len(own)):
                own[column] -= normal * sums[column]


@kernel
def _reflect_columns(starts: Indexes, stops: Indexes, normals: Floats, array: Array) -> None:
    for row in range(len(array)):
        own = array[row]
        for level in range(len(starts)):
            total, start, stop = 0.0, np.uintp(starts[level]), np.uintp(stops[level])
            for column in range(start, stop):
                total += normals[column] * own[column]
            for column in range(start, stop):
                own[column] -= normals[column] * total


@dataclass(frozen=True, eq=False)
class Levels:
    codes: Indexes
    """Each row's level, from 0 on without gaps, or −1."""
    roots: Floats
    """Of the rows' weights."""

    @classmethod
    def none(cls, rows: int) -> Self:
        return cls(np.full(rows, -1), np.ones(rows))

    @classmethod
    def of(cls, design: sparse.csr_array, indicators: Indexes, roots: Floats) -> Self:
        """A row's level is the first of these columns that it is in."""
        count = len(indicators)
        codes, of_column = np.full(len(roots), count), np.full(design.shape[1], count)
        of_column[indicators] = np.arange(count)
        np.minimum.at(codes, np.repeat(np.arange(len(roots)), np.diff(design.indptr)), of_column[design.indices])
        return cls(np.where(codes < count, codes, -1), roots)

    @cached_property
    def norms(self) -> Floats:
        """Of the weighted indicators."""
        return np.sqrt(sums_at(self.codes + 1, self.roots**2)[1:])

    @property
    def count(self) -> int:
        return len(self.norms)

    @cached_property
    def basis(self) -> sparse.csr_array:
        """(rows, levels): the weighted indicators, made orthonormal."""
        rows = np.flatnonzero(self.codes >= 0)
        entries = self.roots[rows] / self.norms[self.codes[rows]]
        return sparse.csr_array((entries, (rows, self.codes[rows])), shape=(len(self.codes), self.count))

    def shares(self, columns: sparse.csr_array) -> sparse.csr_array:
        """(levels, columns): the plain means within each level."""
        members = self.basis.T.sign()
        sums = sparse.csr_array(members @ columns)
        sums.data /= np.repeat(members.sum(axis=1), np.diff(sums.indptr))
        return sums

    @cached_property
    def order(self) -> Indexes:
        """The rows, with each level's gathered where its first one was.

        The heaviest comes first and gives way to the mean, so that a light row's contrast stays light.
        """
        rows, first = np.arange(len(self.codes)), np.full(self.count + 1, len(self.codes))
        np.minimum.at(first, self.codes, rows)
        return np.lexsort((-self.roots, np.where(self.codes >= 0, first[self.codes], rows)))

    @cached_property
    def _reflections(self) -> tuple[Indexes, Indexes, Floats]:
        """Where each level starts and stops in the order, and the u of its I − uuᵀ."""
        codes, normals = self.codes[self.order], self.basis.sum(axis=1)[self.order]
        starts = np.flatnonzero((codes >= 0) & (np.diff(codes, prepend=-1) != 0))
        stops = starts + np.bincount(codes + 1)[codes[starts] + 1]
        normals[starts] += 1
        normals[codes >= 0] /= np.repeat(np.sqrt(normals[starts]), stops - starts)
        return starts, stops, normals

    @cached_property
    def _kept(self) -> Indexes:
        """The places in the order that become contrasts."""
        return np.delete(np.arange(len(self.codes)), self._reflections[0])

    def pieces(self, size: int) -> list[slice]:
        """Of the order, each with whole levels and about so many rows."""
        if not self.count:
            return executor.spans(len(self.codes), size)
        starts, stops, _ = self._reflections
        cuts = np.arange(0, len(self.codes), size)
        within = np.searchsorted(starts, cuts) - 1
        cuts = np.maximum(cuts, np.append(stops, 0)[within])
        return [slice(*ends) for ends in pairwise(np.unique([*cuts, len(self.codes)]).tolist())]

    def contrasts(self, vectors: Array) -> Array:
        """Cᵀ @ vectors, where C's orthonormal columns span what is orthogonal to the levels."""
        return self._to_rows(np.ascontiguousarray(vectors[self.order]), 0) if self.count else vectors

    def spread(self, contrasts: Array) -> Array:
        """C @ contrasts."""
        if not self.count:
            return contrasts
        ordered = self._from_rows(contrasts, slice(0, len(self.codes)))
        vectors = np.empty_like(ordered)
        vectors[self.order] = ordered
        return vectors

    def contrast_columns(self, ordered: Array) -> Array:
        """ordered @ C, for columns that are the order's first ones, in whole levels. Spoils `ordered`."""
        if not self.count:
            return ordered
        rows = slice(0, ordered.shape[1])
        _reflect_columns(*self._among(rows), ordered)
        return ordered.take(self._kept[self._contrasts_of(rows)], axis=1)

    def store(self, strip: Array, rows: slice, matrix: Array) -> None:
        """Puts a piece of a symmetric V into CᵀVC. The strip is its lower triangle in the order, and is spoilt."""
        strip[:, rows] += np.tril(strip[:, rows], -1).T
        own = self._contrasts_of(rows)
        matrix[own, : own.stop] = self.contrast_columns(self._to_rows(strip, rows.start))

    def fetch(self, matrix: Array, rows: slice) -> Array:
        """A piece of CPCᵀ in the order, as far as its diagonal, from the lower triangle of a symmetric P."""
        own = self._contrasts_of(rows)
        strip, corner = np.zeros((own.stop - own.start, rows.stop), matrix.dtype), np.tril(matrix[own, own])
        strip[:, self._kept[: own.start]] = matrix[own, : own.start]
        strip[:, self._kept[own]] = corner + np.tril(corner, -1).T
        _reflect_columns(*self._among(slice(0, rows.stop)), strip)
        return self._from_rows(strip, rows)

    def _among(self, rows: slice) -> tuple[Indexes, Indexes, Floats]:
        starts, stops, normals = self._reflections
        own = slice(*np.searchsorted(starts, [rows.start, rows.stop]))
        return starts[own], stops[own], normals

    def _contrasts_of(self, rows: slice) -> slice:
        return slice(*np.searchsorted(self._kept, [rows.start, rows.stop]).tolist())

    def _to_rows(self, ordered: Array, top: int) -> Array:
        rows = slice(top, top + len(ordered))
        _reflect_rows(*self._among(rows), top, np.empty(ordered.shape[1]), ordered)
        return np.asarray(ordered[self._kept[self._contrasts_of(rows)] - top])

    def _from_rows(self, contrasts: Array, rows: slice) -> Array:
        ordered = np.zeros((rows.stop - rows.start, contrasts.shape[1]), contrasts.dtype)
        ordered[self._kept[self._contrasts_of(rows)] - rows.start] = contrasts
        _reflect_rows(*self._among(rows), rows.start, np.empty(ordered.shape[1]), ordered)
        return ordered
