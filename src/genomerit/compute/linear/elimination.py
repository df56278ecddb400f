"""Kernels for LDLᵀ of a symmetric matrix whose first columns, the head, are sparse and whose tail is dense.

Head column j lies at starts[j]:starts[j + 1] of `rows` and `values`: D's entry first, then L's by rising row.
The tail is a C-ordered lower triangle.
"""

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.jit import helper, kernel


@kernel
def find_tree(starts: Array, columns: Array, parents: Indexes, roots: Indexes) -> None:
    """The elimination tree of a lower triangle, given by rows (Liu 1986). `parents` and `roots` start as −1."""
    for row in range(len(parents)):
        for place in range(starts[row], starts[row + 1]):
            node = columns[place] + 0
            while 0 <= node < row:
                above, roots[node] = roots[node], row
                if above < 0:
                    parents[node] = row
                node = above


@kernel
def count_columns(starts: Array, columns: Array, parents: Indexes, most: int, seen: Indexes, counts: Indexes) -> None:
    """Add the entries of L below each diagonal. A column that reaches `most` stops there, as do its ancestors."""
    for row in range(len(parents)):
        for place in range(starts[row], starts[row + 1]):
            node = columns[place] + 0
            while node < row and seen[node] != row and counts[node] < most:
                seen[node] = row
                counts[node] += 1
                above = parents[node]
                while counts[node] == most and above >= 0 and counts[above] < most:
                    counts[above] = most
                    above = parents[above]
                node = parents[node]


@kernel
def carry_largest(parents: Indexes, sizes: Indexes) -> None:
    """Each node gets the largest size among itself and its descendants."""
    for node in range(len(parents)):
        if parents[node] >= 0:
            sizes[parents[node]] = max(sizes[parents[node]], sizes[node])


@kernel
def list_rows(starts: Array, columns: Array, parents: Indexes, seen: Indexes, ends: Indexes, rows: Array) -> None:
    """`ends` comes as each head column's start."""
    head = len(ends)
    for row in range(len(parents)):
        if row < head:
            rows[ends[row]] = row
            ends[row] += 1
        for place in range(starts[row], starts[row + 1]):
            node = columns[place] + 0
            while node < min(row, head) and seen[node] != row:
                seen[node], rows[ends[node]] = row, row
                ends[node] += 1
                node = parents[node]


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


@kernel
def eliminate(starts: Indexes, rows: Array, values: Floats, tail: Floats, least: float) -> None:
    """Factor the head, and leave its Schur complement in the tail. A pivot up to `least` zeroes its column."""
    head = len(starts) - 1
    for column in range(head):
        first, stop = starts[column], starts[column + 1]
        pivot = values[first]
        if not pivot > least:
            values[first:stop] = 0
            continue
        middle = _seek(rows, first, stop, head)
        for own in range(first + 1, middle):
            share, place, end = values[own] / pivot, starts[rows[own]], starts[rows[own] + 1]
            for other in range(own, stop):
                place = _seek(rows, place, end, rows[other])
                values[place] -= share * values[other]
                place += 1
        for own in range(middle, stop):
            share, target = values[own] / pivot, tail[rows[own] - head]
            for other in range(middle, own + 1):
                target[rows[other] - head] -= share * values[other]
        for own in range(first + 1, stop):
            values[own] /= pivot


@kernel
def invert_head(starts: Indexes, rows: Array, values: Floats, tail: Floats, out: Floats) -> None:
    """The inverse where L has entries (Takahashi, Fagan and Chen 1973), given its tail. `out` starts as zeros."""
    head = len(starts) - 1
    for column in range(head - 1, -1, -1):
        first, stop = starts[column], starts[column + 1]
        middle = _seek(rows, first, stop, head)
        for own in range(first + 1, middle):
            place, end = starts[rows[own]], starts[rows[own] + 1]
            total = values[own] * out[place]
            for other in range(own + 1, stop):
                place = _seek(rows, place + 1, end, rows[other])
                total += values[other] * out[place]
                out[other] -= values[own] * out[place]
            out[own] -= total
        for own in range(middle, stop):
            source = tail[rows[own] - head]
            total = values[own] * source[rows[own] - head]
            for other in range(middle, own):
                entry = source[rows[other] - head]
                total += values[other] * entry
                out[other] -= values[own] * entry
            out[own] -= total
        out[first] = 1 / values[first]
        for own in range(first + 1, stop):
            out[first] -= values[own] * out[own]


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
    """vectors ← D⁻¹L⁻¹ @ vectors, for the head's columns."""
    for column in range(len(starts) - 1):
        source = vectors[column]
        for place in range(starts[column] + 1, starts[column + 1]):
            target, value = vectors[rows[place]], values[place]
            for k in range(len(source)):
                target[k] -= value * source[k]
        for k in range(len(source)):
            source[k] /= values[starts[column]]


@kernel
def solve_backward(starts: Indexes, rows: Array, values: Floats, vectors: Floats) -> None:
    """vectors ← L⁻ᵀ @ vectors, for the head's columns."""
    for column in range(len(starts) - 2, -1, -1):
        target = vectors[column]
        for place in range(starts[column] + 1, starts[column + 1]):
            source, value = vectors[rows[place]], values[place]
            for k in range(len(target)):
                target[k] -= value * source[k]
