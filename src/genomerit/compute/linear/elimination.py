"""Kernels for the Cholesky factor L of a matrix whose first columns, the head, are sparse and whose tail is dense.

Head column j lies at starts[j]:starts[j + 1] of `rows` and `values`, by rising row from its diagonal.
The tail is a C-ordered lower triangle. `crossing` lists the places of the thin columns' entries below the diagonal by
row: head row i's at firsts[i]:firsts[i + 1], and then the tail's in any order. Work goes a row at a time, so what it
reaches at random stays in the cache.
A walk along a column needs no bound: each column starts with its diagonal, whose row is too low to be mistaken.
"""

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.compiling import simd
from genomerit.compute.compiling.jit import helper, kernel

_AHEAD = 8  # places in `crossing`


@kernel
def list_rows(
    starts: Array,
    columns: Array,
    parents: Indexes,
    thin: Mask,
    seen: Indexes,
    ends: Indexes,
    rows: Array,
    firsts: Indexes,
    crossing: Indexes,
) -> None:
    """From the matrix's rows and its elimination tree. `ends` comes as each head column's start."""
    head, count = len(ends), 0
    for row in range(len(starts) - 1):
        if row < head:
            rows[ends[row]] = row
            ends[row] += 1
        for place in range(starts[row], starts[row + 1]):
            node = columns[place] + 0
            while node < min(row, head) and seen[node] != row:
                seen[node], rows[ends[node]] = row, row
                if thin[node]:
                    crossing[count] = ends[node]
                    count += 1
                ends[node] += 1
                node = parents[node]
        firsts[row + 1] = count


@helper
def _seek(rows: Array, place: int, stop: int, row: int) -> int:
    """The first place from here whose row is not less, or `stop`. It is usually near."""
    step = 1
    while place < stop and rows[place] < row:
        while place + 2 * step < stop and rows[place + 2 * step] <= row:
            step *= 2
        while step > 1 and (place + step >= stop or rows[place + step] > row):
            step //= 2
        place += step
    return place


@kernel
def locate(starts: Indexes, rows: Array, tail: int, left: Indexes, right: Indexes, out: Indexes) -> None:
    """Each entry's place in the head's values followed by the tail's, or −1 if it has none."""
    head = len(starts) - 1
    for k in range(len(out)):
        row, column = max(left[k], right[k]), min(left[k], right[k])
        if column >= head:
            out[k] = starts[head] + (row - head) * tail + column - head
        else:
            place = _seek(rows, starts[column], starts[column + 1], row)
            out[k] = place if place < starts[column + 1] and rows[place] == row else -1


@helper
def _crossed(crossing: Indexes, k: int, rows: Array, values: Floats) -> int:
    ahead = crossing[min(k + _AHEAD, len(crossing) - 1)]
    simd.prefetch(rows, ahead)
    simd.prefetch(values, ahead)
    return int(crossing[k])


@helper
def _subtract(target: Floats, offset: int, rows: Array, values: Floats, own: int, step: int, least: int) -> None:
    """target −= values[own] × its column, from there on while the rows are `least` or more."""
    share, other = values[own], np.uintp(own)
    target[np.uintp(rows[other] - offset)] -= share * share
    other += np.uintp(step)
    while rows[other] >= least:
        target[np.uintp(rows[other] - offset)] -= share * values[other]
        other += np.uintp(step)


@kernel
def eliminate(
    starts: Indexes,
    rows: Array,
    firsts: Indexes,
    crossing: Indexes,
    values: Floats,
    tail: Floats,
    work: Floats,
    least: float,
    first: int,
    middle: int,
    stop: int,
) -> None:
    """Take what the thin columns explain from those in first:stop, and factor those before `middle`, which are thin.

    A pivot up to `least` zeroes its column.
    """
    head = len(starts) - 1
    for row in range(first, min(stop, head)):
        for place in range(starts[row], starts[row + 1]):
            work[rows[place]] = values[place]
        for k in range(firsts[row], firsts[row + 1]):
            _subtract(work, 0, rows, values, _crossed(crossing, k, rows, values), 1, row + 1)
        scale = 1.0 if row >= middle else 1 / np.sqrt(work[row]) if work[row] > least else 0.0
        for place in range(starts[row], starts[row + 1]):
            values[place] = scale * work[rows[place]]
    for k in range(firsts[head], firsts[stop]):
        own = _crossed(crossing, k, rows, values)
        _subtract(tail[rows[own] - head], head, rows, values, own, -1, head)


@kernel
def exchange(
    starts: Indexes, rows: Array, values: Floats, tail: Floats, members: Array, front: Floats, adding: bool
) -> None:
    """Add a lower triangle to the entries among `members`, or else read them into it."""
    head = len(starts) - 1
    middle = _seek(members, 0, len(members), head)
    for a in range(middle):
        place = starts[members[a]]
        for b in range(a, len(members)):
            place = _seek(rows, place, starts[members[a] + 1], members[b])
            if adding:
                values[place] += front[b, a]
            else:
                front[b, a] = values[place]
            place += 1
    for b in range(middle, len(members)):
        line, own = tail[members[b] - head], front[b]
        for a in range(np.uintp(middle), np.uintp(b + 1)):
            if adding:
                line[np.uintp(members[a] - head)] += own[a]
            else:
                own[a] = line[np.uintp(members[a] - head)]


@helper
def _multiply(
    source: Floats, offset: int, rows: Array, values: Floats, own: int, step: int, least: int, out: Floats
) -> None:
    """out += S @ the column of `own`, for one row of S's triangle and its mirror image. The walk is `_subtract`'s."""
    share, other = values[own], np.uintp(own)
    total = share * source[np.uintp(rows[other] - offset)]
    other += np.uintp(step)
    while rows[other] >= least:
        entry = source[np.uintp(rows[other] - offset)]
        total += values[other] * entry
        out[other] += share * entry
        other += np.uintp(step)
    out[own] += total


@kernel
def invert(
    starts: Indexes,
    rows: Array,
    firsts: Indexes,
    crossing: Indexes,
    values: Floats,
    out: Floats,
    tail: Floats,
    work: Floats,
    first: int,
    middle: int,
    stop: int,
) -> None:
    """The inverse S where L has entries (Takahashi, Fagan and Chen 1973), for the thin columns in first:middle.

    Those from `middle` on are known. Until its turn, a thin column of `out` gathers S @ its column of L, from zero.
    """
    head = len(starts) - 1
    for k in range(firsts[head], firsts[stop]):
        own = _crossed(crossing, k, rows, values)
        _crossed(crossing, k, rows, out)
        _multiply(tail[rows[own] - head], head, rows, values, own, -1, head, out)
    for row in range(min(stop, head) - 1, first - 1, -1):
        if row < middle:
            scale, total = 1 / values[starts[row]], 1.0
            for place in range(starts[row] + 1, starts[row + 1]):
                total += values[place] * out[place]
                out[place] *= -scale
            out[starts[row]] = scale * scale * total
        for place in range(starts[row], starts[row + 1]):
            work[rows[place]] = out[place]
        for k in range(firsts[row], firsts[row + 1]):
            _multiply(work, 0, rows, values, crossing[k], 1, row + 1, out)


@kernel
def dot_rows(
    starts: Indexes,
    columns: Array,
    values: Floats,
    rows: Indexes,
    other_starts: Indexes,
    other_columns: Array,
    other_values: Floats,
    work: Floats,
) -> float:
    """The sum of one CSR matrix ∘ some `rows` of another. `work` is NaN, and so is the sum if those lack an entry."""
    total = 0.0
    for k, row in enumerate(rows):
        if starts[k] < starts[k + 1]:
            for place in range(other_starts[row], other_starts[row + 1]):
                work[other_columns[place]] = other_values[place]
            own = 0.0
            for place in range(starts[k], starts[k + 1]):
                own += values[place] * work[columns[place]]
            total += own
            for place in range(other_starts[row], other_starts[row + 1]):
                work[other_columns[place]] = np.nan
    return total


@kernel
def solve_forward(starts: Indexes, rows: Array, values: Floats, vectors: Floats) -> None:
    """vectors ← L⁻¹ @ vectors, for the head's columns."""
    for column in range(len(starts) - 1):
        source, scale = vectors[column], 1 / values[starts[column]]
        for k in range(len(source)):
            source[k] *= scale
        for place in range(starts[column] + 1, starts[column + 1]):
            target, value = vectors[rows[place]], values[place]
            for k in range(len(source)):
                target[k] -= value * source[k]


@kernel
def solve_backward(starts: Indexes, rows: Array, values: Floats, vectors: Floats) -> None:
    """vectors ← L⁻ᵀ @ vectors, for the head's columns."""
    for column in range(len(starts) - 2, -1, -1):
        target, scale = vectors[column], 1 / values[starts[column]]
        for place in range(starts[column] + 1, starts[column + 1]):
            source, value = vectors[rows[place]], values[place]
            for k in range(len(target)):
                target[k] -= value * source[k]
        for k in range(len(target)):
            target[k] *= scale
