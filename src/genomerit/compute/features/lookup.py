"""Gram matrices by table lookup instead of multiplication.

Rows are taken a tile at a time, one row a vector lane. For a group of columns, a table holds the tile's products
with every pattern that the group shows in the data. Any other row's share of the Gram matrix is then one load
and one add, indexed by that row's own pattern: a byte of four packed codes, or a class label. That does four
columns' work in one instruction, on 64 lanes when the products are small integers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from genomerit.compute import executor
from genomerit.compute.arrays import VECTOR_BYTES, Array, Floats, Indexes, aligned_zeros
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.compiling.simd import accumulate, decode, lanes_of, load, splat, store
from genomerit.compute.packed import PER_WORD
from genomerit.progress import Advance

# A pass sums 16 lookups in registers: 4 words of 4 bytes, or 8 label pairs. Its tables stay near the L1 cache,
# and an int8 sum cannot overflow: at most 64 products of -1, 0 or 1, or 16 counts of at most 2.
_PASS_WORDS = 4
_PASS_PAIRS = 8
_TABLE_ROWS = 256 + 37  # the padding spreads the common patterns of a pass's tables over the cache's sets
_TABLE_STARTS = tuple(4 * _TABLE_ROWS * word for word in range(_PASS_WORDS))
_SCRATCH_START = 4 * _PASS_WORDS * _TABLE_ROWS

# Passes between flushes to float64: int16 sums must not overflow, and float32 sums should not drift.
_INTEGER_PASSES = 256
_FLOAT_PASSES = 64
_ROWS_A_PIECE = 256

FIRST_COUNTED = 2
"""Labels below this add nothing to the Gram matrix."""


@inline
def _add_lookups(table: Array, starts: Any, step: int, keys: Array, width: int, top: int, sums: Array) -> None:
    """From `top` on, sums[row] += Σ table[starts[s] + k × step + keys[s, row, k]] over a pass's s and k."""
    lanes = lanes_of(table)
    for row in range(np.uintp(top), np.uintp(keys.shape[1])):
        total = load(table, (starts[0] + keys[0, row, 0]) * lanes)
        for lookup in range(1, len(starts) * width):
            s, k = lookup // width, lookup % width
            total = total + load(table, (starts[s] + k * step + keys[s, row, k]) * lanes)
        accumulate(sums, (np.intp(row) - top) * lanes, total)


@inline
def _flush(sums: Array, lanes: int, top: int, out: Floats) -> None:
    width = min(lanes, out.shape[1] - top)
    for row in range(top, len(out)):
        source, target = sums[(row - top) * lanes :], out[row, top:]
        for lane in range(width):
            target[lane] += source[lane]
        for lane in range(lanes):
            source[lane] = 0


@kernel
def _list_patterns(keys: Array, patterns: Array, counts: Array) -> None:
    """The distinct bytes of each group of four columns. Linked markers show few of the 256."""
    for word in range(len(keys)):
        for row in range(keys.shape[1]):
            for k in range(4):
                patterns[word, k, keys[word, row, k]] = 1
        for k in range(4):
            own, count = patterns[word, k], 0
            for pattern in range(256):
                seen = own[pattern]
                own[count] = pattern
                count += seen
            counts[word, k] = count


@inline
def _fill_table(words: Array, at: int, shift: int, values: Array, patterns: Array, table: Array, start: int) -> None:
    """The table for the four columns that lie `shift` bits up in the tile's words."""
    lanes = lanes_of(table)
    products = table[_SCRATCH_START * lanes :]
    for k in range(4):
        column = decode(words, at, shift + 2 * k, (values[k, 0], values[k, 1], values[k, 2], values[k, 3]))
        for code in range(4):
            store(products, (4 * k + code) * lanes, column * splat(values[k, code]))
    for pattern in patterns:
        low = load(products, (pattern & 3) * lanes) + load(products, (4 + (pattern >> 2 & 3)) * lanes)
        high = load(products, (8 + (pattern >> 4 & 3)) * lanes) + load(products, (12 + (pattern >> 6)) * lanes)
        store(table, (start + pattern) * lanes, low + high)


@kernel
def _add_code_tile(
    words: Array, keys: Array, values: Array, patterns: Array, counts: Array, top: int, table: Array, sums: Array,
    out: Floats,
) -> None:  # fmt: skip
    rows = len(out)
    for first in range(0, len(keys), _PASS_WORDS):
        for group in range(4 * _PASS_WORDS):
            word, k = first + group // 4, group % 4
            present, own = patterns[word, k, : counts[word, k]], values[word * PER_WORD + 4 * k :]
            _fill_table(words, word * rows + top, 8 * k, own, present, table, group * _TABLE_ROWS)
        _add_lookups(table, _TABLE_STARTS, _TABLE_ROWS, keys[first:], 4, top, sums)
    _flush(sums, lanes_of(table), top, out)


@inline
def _count_labels(labels: Array, starts: Array, top: int, change: int, table: Array) -> None:
    for pair in range(_PASS_PAIRS):
        for lane in range(min(VECTOR_BYTES, labels.shape[1] - top)):
            for k in range(2):
                label = labels[pair, top + lane, k]
                table[(starts[pair] + label) * VECTOR_BYTES + lane] += change * (label >= FIRST_COUNTED)


@kernel
def _add_label_tile(labels: Array, starts: Array, top: int, table: Array, sums: Array, out: Floats) -> None:
    for first in range(0, len(labels), _PASS_PAIRS):
        pairs, own = labels[first : first + _PASS_PAIRS], starts[first // _PASS_PAIRS]
        _count_labels(pairs, own, top, 1, table)
        _add_lookups(table, to_fixed_tuple(own, _PASS_PAIRS), 0, pairs, 2, top, sums)
        _count_labels(pairs, own, top, -1, table)  # cheaper than clearing a table of many rare labels
    _flush(sums, VECTOR_BYTES, top, out)


def _padded(array: Array, length: int) -> Array:
    if len(array) == length:
        return np.ascontiguousarray(array)
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def _each_tile(
    add_tile: Callable[..., None], given: tuple[Array, ...], table_rows: int, kind: Any, out: Floats
) -> None:
    lanes = VECTOR_BYTES // np.dtype(kind).itemsize

    def work(rows: slice) -> None:
        table = aligned_zeros(table_rows * lanes, kind)
        sums = aligned_zeros((len(out) - rows.start) * lanes, np.int16 if kind == np.int8 else kind)
        for top in range(rows.start, rows.stop, lanes):
            add_tile(*given, top, table, sums, out)

    executor.run(work, executor.spans(out.shape[1], _ROWS_A_PIECE))


def add_code_gram(words: Array, values: Array, out: Floats, advance: Advance) -> None:
    """Add WWᵀ to the lower triangle of `out`, where W[i, j] = values[j, code of row i in column j].

    int8 values must lie in {-1, 0, 1} and give an exact result; floating-point values may be anything.
    Entries just above the diagonal are spoiled. `out` may hold the first columns alone.
    """
    passes = _INTEGER_PASSES if values.dtype == np.int8 else _FLOAT_PASSES
    for chunk in executor.spans(len(words), passes * _PASS_WORDS):
        size = chunk.stop - chunk.start
        length = size + -size % _PASS_WORDS
        flat = _padded(words[chunk].reshape(-1), length * len(out) + VECTOR_BYTES)  # the last tile reads past the end
        keys = flat[:-VECTOR_BYTES].view(np.uint8).reshape(length, -1, 4)
        own = _padded(values[chunk.start * PER_WORD : chunk.stop * PER_WORD], length * PER_WORD)
        patterns, counts = np.zeros((length, 4, 256), np.uint8), np.zeros((length, 4), np.intp)
        _list_patterns(keys, patterns, counts)
        _each_tile(_add_code_tile, (flat, keys, own, patterns, counts), _SCRATCH_START + 16, values.dtype, out)
        advance(size / len(words))


def add_label_gram(labels: Array, sizes: Indexes, out: Floats, advance: Advance) -> None:
    """Add CCᵀ exactly to the lower triangle of `out`, where C counts each row's labels.

    `labels` is (groups, rows, 2), and group g's labels are below sizes[g]. Entries just above the diagonal are spoiled.
    """
    for chunk in executor.spans(len(labels), _INTEGER_PASSES * _PASS_PAIRS):
        size = chunk.stop - chunk.start
        length = size + -size % _PASS_PAIRS
        rows = _padded(sizes[chunk], length).reshape(-1, _PASS_PAIRS).clip(1)
        starts = rows.cumsum(axis=1) - rows
        given = (_padded(labels[chunk], length), starts)
        _each_tile(_add_label_tile, given, int(rows.sum(axis=1).max()), np.int8, out)
        advance(size / len(labels))
