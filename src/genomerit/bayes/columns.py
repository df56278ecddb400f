"""A term's features for some of its rows, laid out for the sweep. All chains share one copy."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np

from genomerit.bayes.passes import dot
from genomerit.compute import executor, sweep
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, aligned_zeros, offsets_of, sums_at
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.features.base import Features
from genomerit.compute.features.coded import CodedMatrix
from genomerit.compute.features.floating import FloatMatrix
from genomerit.compute.features.labelled import UNKNOWN, LabelMatrix, sum_by_label
from genomerit.compute.packed import MISSING, Packed
from genomerit.compute.sweep import GROUP, Columns, Draws, FloatColumns, ListedColumns, PackedColumns, Workspace

_FEW_GAPS = 0.025  # the share of missing calls below which a list of them is quicker than a pass over their plane
_MOST_LISTED_GAPS = 1 << 16  # so that their int32 sums cannot overflow
_COMMON = 0.03  # mean copies of a label above which packed codes are quicker than a list of its rows


@dataclass(frozen=True, eq=False)
class Part:
    columns: Columns
    features: Indexes
    """Which of the term's feature columns these are."""
    means: Floats
    """Their weighted means, which the sweep takes off."""


@dataclass(frozen=True, eq=False)
class Regressors:
    """Effects are in the order of the parts, end to end."""

    parts: list[Part]
    weights: Floats
    _scratch: threading.local = field(default_factory=threading.local)

    @classmethod
    def of(cls, features: Features, rows: Indexes, weights: Floats) -> Self:
        if isinstance(features, CodedMatrix):
            parts = [_packed(features, np.arange(features.shape[1]), rows, weights)]
        elif isinstance(features, LabelMatrix):
            parts = _labelled(features, rows, weights)
        else:
            assert isinstance(features, FloatMatrix)
            parts = [_floats(features, rows, weights)]
        return cls([part for part in parts if len(part.features)], weights)

    @classmethod
    def of_levels(cls, rows: Indexes, size: int, weights: Floats) -> Self:
        """Indicators of `size` levels, of which `rows` are wanted."""
        means = sums_at(rows, weights, size) / weights.sum()
        none = np.zeros((size, 2), np.intp), np.empty(0, np.uint32), np.zeros(size, np.float32)
        starts = offsets_of(np.bincount(rows, minlength=size))
        columns = ListedColumns(starts, np.argsort(rows).astype(np.uint32), *none, means)
        return cls([Part(columns, np.arange(size), means)], weights)

    @classmethod
    def of_floats(cls, values: Array, weights: Floats) -> Self:
        """From float32 (columns, rows), which are centred in place."""
        return cls([_centred(values, weights)], weights)

    def __reduce__(self) -> tuple[Any, ...]:
        """Each process has its own scratch space."""
        return type(self), (self.parts, self.weights), {k: own for k, own in vars(self).items() if k != "_scratch"}

    @cached_property
    def features(self) -> Indexes:
        return np.concatenate([part.features for part in self.parts])

    @cached_property
    def means(self) -> Floats:
        return np.concatenate([part.means for part in self.parts])

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        ends = offsets_of(np.array([len(part.features) for part in self.parts])).tolist()
        return list(pairwise(ends))

    @cached_property
    def _padded_weights(self) -> Array:
        padded = aligned_zeros(_padded_rows(self.weights), np.float32)
        padded[: len(self.weights)] = self.weights
        return padded

    def workspace(self) -> Workspace:
        """The calling thread's own. Its contents last only until that thread next uses these regressors."""
        if not hasattr(self._scratch, "work"):
            self._scratch.work = Workspace.of(self._padded_weights)
        return cast(Workspace, self._scratch.work)

    @cached_property
    def _grams(self) -> list[Array]:
        def of(part: Part) -> Array:
            groups = -(-len(part.features) // GROUP)
            grams = aligned_zeros(groups * GROUP**2, np.float32).reshape(groups, GROUP, GROUP)
            pieces = executor.spans(groups, 256)
            executor.run(lambda own: sweep.fill_grams(part.columns, own.start, self.workspace(), grams[own]), pieces)
            return grams

        return [of(part) for part in self.parts]

    @cached_property
    def squares(self) -> Array:
        """Each column's weighted sum of squares about its mean."""
        diagonals = [np.einsum("gkk->gk", grams).ravel() for grams in self._grams]
        own = [diagonal[: len(part.features)] for diagonal, part in zip(diagonals, self.parts, strict=True)]
        return np.concatenate(own).clip(0)

    @cached_property
    def _sweeps(self) -> list[tuple[Columns, Array, tuple[int, int]]]:
        return list(zip((part.columns for part in self.parts), self._grams, self._spans, strict=True))

    def sweep(self, precision: float, backward: bool, draws: Draws, work: Workspace) -> None:
        for columns, grams, span in reversed(self._sweeps) if backward else self._sweeps:
            sweep.sweep(columns, grams, span, precision, backward, draws, work)

    def values(self, effects: Array) -> Floats:
        """The rows of W @ effects, not centred, to about four digits."""
        work, effects = self.workspace(), effects.astype(np.float32, copy=False)
        work.residual[:] = 0
        for part, (start, stop) in zip(self.parts, self._spans, strict=True):
            sweep.subtract_effects(part.columns, effects[start:stop], work)
        return self.shift(effects) - work.residual[: len(self.weights)] / self.weights

    def shift(self, effects: Array) -> float:
        """What centring takes off every row's value."""
        return dot(self.means, effects)


def _padded_rows(rows: Array) -> int:
    return len(rows) + -len(rows) % sweep.ROW_MULTIPLE


@kernel
def _list_gaps(words: Array, listed: Mask, cursors: Indexes, gaps: Array) -> None:
    for group in range(len(words)):
        for quarter in range(4 if listed[group] else 0):
            for place, word in enumerate(words[group, quarter]):
                found = word & word >> 1 & 0x5555
                for k in range(8 if found else 0):
                    if found >> 2 * k & 1:
                        column, rounded = 4 * quarter + k % 4, place + 32 * (place // 32 + k // 4)
                        gaps[cursors[group * GROUP + column]] = GROUP * rounded + column
                        cursors[group * GROUP + column] += 1


@kernel
def _lay_out(source: Array, rows: Indexes, out: Array) -> None:
    """From 16 columns a word to four a byte. A row of −1 is padding."""
    for group in range(len(source)):
        words, target = source[group], out[group]
        for place, row in enumerate(rows):
            word = words[np.uintp(row)] if row >= 0 else np.uint32(0)
            for quarter in range(4):
                target[quarter, place] = word >> np.uint32(8 * quarter)


def _words(packed: Packed, rows: Indexes) -> Array:
    padded = np.pad(rows, (0, _padded_rows(rows) - len(rows)), constant_values=-1)
    order = padded.reshape(-1, sweep.ROW_MULTIPLE).take(sweep.ROW_OF_BYTE, axis=1).ravel()
    out = aligned_zeros(len(packed.words) * 4 * len(order), np.uint8).reshape(-1, 4, len(order))
    pieces = executor.spans(len(out), (1 << 18) // len(rows) + 1)
    executor.run(lambda piece: _lay_out(packed.words[piece], order, out[piece]), pieces)
    return out.view(np.int16)


def _tabulated(values: Floats, shares: Floats) -> tuple[Array, Array]:
    """The `values` and `extents` of packed columns. A code that no row has gets 0."""
    present = shares > 0
    low, high = values.min(axis=1, where=present, initial=np.inf), values.max(axis=1, where=present, initial=-np.inf)
    centred = (values - (low + high)[:, None] / 2) * present
    numbers = np.column_stack([centred, (high - low) / 2, np.einsum("jc,jc->j", shares, centred)])
    groups = np.pad(numbers, ((0, -len(numbers) % GROUP), (0, 0))).astype(np.float32).reshape(-1, GROUP, 6)
    return groups[:, :, :4].reshape(len(groups), -1), np.ascontiguousarray(groups[:, :, 4:].transpose(0, 2, 1))


def _packed(features: CodedMatrix, numbers: Indexes, rows: Indexes, weights: Floats) -> Part:
    packed, values, words = features.packed, features.values, _words(features.packed, rows)
    shares = features.sums_by_code(sums_at(rows, weights, packed.rows)) / weights.sum()
    slope = (values[:, 2] - values[:, 0]) / 2
    odd = values[:, 1] - values[:, 0] - slope
    gap = np.where(shares[:, MISSING] > 0, values[:, MISSING] - values[:, 0] - 3 * slope - odd, 0)
    varies = np.count_nonzero(shares, axis=1) > 1
    coefficients = np.column_stack([slope, gap, np.where(abs(odd) > 1e-12, odd, 0)]) * varies[:, None]
    planes = np.flatnonzero(coefficients.any(axis=0)).max(initial=0) + 1

    def by_group(array: Floats) -> Array:
        padded = np.pad(array[:, :planes], ((0, -len(array) % GROUP), (0, 0)))
        return np.ascontiguousarray(padded.reshape(-1, GROUP, planes).transpose(0, 2, 1))

    grouped, plane_means = by_group(coefficients), by_group(np.einsum("jc,pc->jp", shares, np.array(sweep.PLANES)))
    used = np.asarray(grouped.any(axis=2))
    gap_starts, gaps = np.zeros(len(words) + 1, np.intp), np.empty(0, np.uint32)
    if planes > sweep.GAPS:
        counts = np.pad(
            features.sums_by_code(sums_at(rows, np.ones(len(rows)), packed.rows))[:, MISSING], (0, -len(values) % GROUP)
        )
        counts = counts.reshape(-1, GROUP).astype(np.intp)
        listed = used[:, sweep.GAPS] & (counts.sum(axis=1) <= min(_FEW_GAPS * GROUP * len(rows), _MOST_LISTED_GAPS))
        cursors = offsets_of((counts * listed[:, None]).ravel())
        gap_starts, gaps = cursors[::GROUP].copy(), np.empty(cursors[-1], np.uint32)
        _list_gaps(words, listed, cursors, gaps)
        used[listed, sweep.GAPS] = False
    by_plane = grouped.astype(np.float32), plane_means.astype(np.float32), used
    columns = PackedColumns(words, *_tabulated(values, shares), *by_plane, gap_starts, gaps)
    return Part(columns, numbers, np.einsum("jc,jc->j", shares, values))


def _labelled(features: LabelMatrix, rows: Indexes, weights: Floats) -> list[Part]:
    """Common labels become packed counts, and rare ones lists of their rows."""
    offsets, means = features.offsets, features.means
    group_of = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    common, rare = np.flatnonzero(means > _COMMON), np.flatnonzero((means > 0) & (means <= _COMMON))

    def count(piece: slice) -> Packed:
        own = common[piece]
        labels, wanted = features.labels[group_of[own]][:, rows], (own - offsets[group_of[own]])[:, None]
        first, second = labels[..., 0], labels[..., 1]
        return Packed.from_codes(
            (first == wanted).astype(np.uint8) + (second == wanted) + np.uint8(MISSING) * (first == UNKNOWN)
        )

    parts = []
    if len(common):
        values = np.column_stack([np.arange(MISSING) - means[common, None], np.zeros(len(common))])
        counts = Packed.join_columns(executor.run(count, executor.spans(len(common), 512)))
        parts.append(_packed(CodedMatrix(counts, values), common, np.arange(len(rows)), weights))
    return [*parts, _listed(features, rare, group_of[rare], rows, weights)] if len(rare) else parts


def _listed(features: LabelMatrix, rare: Indexes, groups: Indexes, rows: Indexes, weights: Floats) -> Part:
    offsets, is_rare = features.offsets, np.zeros(features.shape[1], np.bool_)
    is_rare[rare] = True

    def lists(piece: slice) -> tuple[Array, Array]:
        labels = features.labels[piece][:, rows]
        columns = (offsets[piece, None, None] + labels).ravel()
        chosen = np.flatnonzero(is_rare[columns])
        listed = chosen[np.argsort(columns[chosen], kind="stable")] // 2 % len(rows)
        return listed.astype(np.uint32), np.nonzero(labels[..., 0] == UNKNOWN)[1].astype(np.uint32)

    listed, gaps = zip(*executor.run(lists, executor.spans(len(features.labels), 128)), strict=True)
    copies, shares = (
        sum_by_label(features.labels, offsets, sums_at(rows, own, features.shape[0]))
        for own in (np.ones(len(rows)), weights / weights.sum())
    )
    gap_starts = offsets_of(copies[offsets[:-1] + UNKNOWN] / 2)
    fills = features.means[rare]  # a gap's column value is 0, which is its mean more than a non-carrier's
    means = shares[rare] + fills * shares[offsets[groups] + UNKNOWN] / 2
    bounds = np.column_stack([gap_starts[groups], gap_starts[groups + 1]])
    columns = ListedColumns(
        offsets_of(copies[rare]), np.concatenate(listed), bounds, np.concatenate(gaps), fills.astype(np.float32), means
    )
    return Part(columns, rare, means - fills)


def _floats(features: FloatMatrix, rows: Indexes, weights: Floats) -> Part:
    values = np.empty((features.shape[1], len(rows)), np.float32)
    for piece in executor.spans(len(values), 1024):
        values[piece] = features.columns(piece)[:, rows]
    return _centred(values, weights)


def _centred(values: Array, weights: Floats) -> Part:
    means = np.einsum("ji,i", values, weights) / weights.sum()
    values -= means[:, None]
    return Part(FloatColumns(values), np.arange(len(values)), means)
