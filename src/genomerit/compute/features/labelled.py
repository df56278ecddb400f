"""A feature matrix over class labels: each row holds two labels in each group, and a column counts one label."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.features import centring, lookup, products
from genomerit.progress import Advance

UNKNOWN = 0
"""A row that is unknown in a group has this label twice, and zeros in all the group's columns."""
REFERENCE = 1
"""The label that the others are compared with. Its column is zero, as is UNKNOWN's."""

_GROUPS_A_PIECE = 1024


@kernel
def _gather(labels: Array, offsets: Indexes, table: Floats, both: Floats, out: Floats) -> None:
    for group in range(len(labels)):
        own, own_both = table[offsets[group] :], both[offsets[group] :]
        for row in range(len(out)):
            first, second = labels[group, row, 0], labels[group, row, 1]
            out[row] += own[first] + own[second] + own_both[first] * (first == second)


@kernel
def _scatter(labels: Array, offsets: Indexes, values: Floats, sums: Floats) -> None:
    for group in range(len(labels)):
        own = sums[offsets[group] :]
        for row in range(len(values)):
            own[labels[group, row, 0]] += values[row]
            own[labels[group, row, 1]] += values[row]


def sum_by_label(labels: Array, offsets: Indexes, values: Floats) -> Floats:
    """For each group's each label, the sum of `values` over its copies."""
    sums, values = np.zeros(offsets[-1]), np.ascontiguousarray(values, np.float64)
    pieces = executor.spans(len(labels), _GROUPS_A_PIECE)
    executor.run(lambda piece: _scatter(labels[piece], offsets[piece], values, sums), pieces)
    return sums


@dataclass(frozen=True, eq=False)
class LabelMatrix:
    """W[i, offsets[g] + h] = copies of h in labels[g, i] − means[offsets[g] + h], for h above REFERENCE."""

    labels: Array
    offsets: Indexes
    means: Floats
    """0 in the columns of UNKNOWN and REFERENCE."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.labels.shape[1], int(self.offsets[-1])

    def _counted(self, values: Floats) -> Floats:
        """Values by column, with 0 for the labels that have no column."""
        values = values.copy()
        values[self.offsets[:-1] + UNKNOWN] = values[self.offsets[:-1] + REFERENCE] = 0
        return values

    def _by_column(self, by_group: Floats) -> Floats:
        return np.repeat(by_group, np.diff(self.offsets), axis=0)

    def _group_sums(self, values: Floats) -> Floats:
        """The sum over each column's group."""
        return self._by_column(np.add.reduceat(values, self.offsets[:-1]))

    def _known(self, table: Floats) -> Floats:
        table[self.offsets[:-1] + UNKNOWN] = 0
        return table

    def _sum_rows(self, table: Floats, both: Floats | None = None) -> Floats:
        """For each row, Σ table[label] over its labels, plus both[label] where a group's two are the same."""
        doubled = np.zeros_like(table) if both is None else both

        def work(piece: slice) -> Floats:
            out = np.zeros(self.shape[0])
            _gather(self.labels[piece], self.offsets[piece], table, doubled, out)
            return out

        return sum(executor.stream(work, executor.spans(len(self.labels), _GROUPS_A_PIECE)), np.zeros(self.shape[0]))

    def _label_values(self, effects: Array) -> Array:
        """What each copy of a label adds to its row of W @ effects."""
        means = self.means.astype(effects.dtype)[:, None]
        return self._known(self._counted(effects) - self._group_sums(means * effects) / 2)

    def _centred_sums(self, sums: Array) -> Array:
        """Wᵀ @ vectors, from the vectors' sums over each label's copies."""
        means, sums = self.means.astype(sums.dtype)[:, None], self._known(sums)
        return self._counted(sums - means * self._group_sums(sums) / 2)

    def multiply(self, effects: Floats) -> Floats:
        return self._sum_rows(self._label_values(np.asarray(effects, np.float64)[:, None]).ravel())

    def multiply_transposed(self, values: Floats) -> Floats:
        return self._centred_sums(sum_by_label(self.labels, self.offsets, values)[:, None]).ravel()

    def multiply_many(self, effects: Array) -> Array:
        return products.multiply_labels(self.labels, self.offsets, self._label_values(effects))

    def multiply_many_transposed(self, vectors: Array) -> Array:
        return self._centred_sums(products.multiply_labels_transposed(self.labels, self.offsets, vectors))

    @property
    def chunks(self) -> list["LabelMatrix"]:
        pieces = executor.spans(len(self.labels), _GROUPS_A_PIECE)
        return [self.around(slice(self.offsets[own.start], self.offsets[own.stop]))[0] for own in pieces]

    def around(self, columns: slice) -> tuple["LabelMatrix", slice]:
        first, last = np.searchsorted(self.offsets, [columns.start + 1, columns.stop]) - [1, 0]
        offsets = self.offsets[first : last + 1]
        held = slice(int(offsets[0]), int(offsets[-1]))
        return LabelMatrix(self.labels[first:last], offsets - held.start, self.means[held]), held

    def row_squares(self) -> Floats:
        ones = self._counted(np.ones(self.shape[1]))
        return self._sum_rows(self._known(ones - 2 * self.means + self._group_sums(self.means**2) / 2), 2 * ones)

    def take_rows(self, rows: Indexes) -> Self:
        return replace(self, labels=self.labels.take(rows, axis=1))

    def gram(self, divisor: float, advance: Advance, precision: type | None = None, width: int | None = None) -> Floats:
        out = np.zeros((self.shape[0], width or self.shape[0]))
        if self.labels.min() == UNKNOWN:
            self._add_gaps(out)
        lookup.add_label_gram(self.labels, np.diff(self.offsets), out, advance)
        centring.finish_symmetric(out, self._sum_rows(self.means) - np.sum(self.means**2) / 2, divisor)
        return out

    def _add_gaps(self, out: Floats) -> None:
        squares = self._group_sums(self.means**2)
        scores = self.means - squares / 2  # for each of a row's two labels
        scores[self.offsets[:-1] + UNKNOWN] /= 2

        def fill(piece: slice, rows: slice, into: Floats) -> None:
            pairs = scores[self.offsets[piece, None, None] + self.labels[piece, rows]]
            np.add(pairs[..., 0], pairs[..., 1], out=into[:, : pairs.shape[1]])

        for piece in executor.spans(len(self.labels), 2 * _GROUPS_A_PIECE):
            centring.add_gap_rows(self.labels[piece, :, 0] == UNKNOWN, partial(fill, piece), out)
        centring.fold_into_lower(out)

    def contents(self) -> tuple[memoryview, ...]:
        return self.labels.data, self.offsets.data, self.means.data
