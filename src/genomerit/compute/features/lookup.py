"""Gram matrices by table lookup instead of multiplication.

Rows are taken a tile at a time, one row a vector lane. For a group of columns, a table holds the tile's products
with every pattern that the group shows in the data. Any other row's share of the Gram matrix is then one load
and one add, indexed by the label of that row's own pattern or class. That does the work of 4 to 16 columns
in one instruction, on 64 lanes when the products are small integers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from genomerit.compute import executor
from genomerit.compute.arrays import VECTOR_BYTES, Array, Floats, Indexes, aligned_zeros
from genomerit.compute.compiling.jit import helper, inline, kernel
from genomerit.compute.compiling.simd import accumulate, decode, lanes_of, load, splat, store
from genomerit.compute.features.patterns import BLOCK_WORDS, MOST_PATTERNS, Patterns
from genomerit.compute.packed import PER_WORD
from genomerit.progress import Advance

# A pass sums 16 lookups in registers: 4 keys of 4 labels, or 8 label pairs. Its tables stay near the L1 cache,
# and an int8 sum cannot overflow: at most 64 products of -1, 0 or 1, or 16 counts of at most 2.
_PASS_KEYS = 4
_PASS_PAIRS = 8
_TABLE_ROWS = MOST_PATTERNS + 37  # the padding spreads the first rows of a pass's tables over the cache's sets
_TABLE_STARTS = tuple(4 * _TABLE_ROWS * key for key in range(_PASS_KEYS))
_SCRATCH_START, _SCRATCH_ROWS = 4 * _PASS_KEYS * _TABLE_ROWS, 8 * PER_WORD

# Work between flushes to float64: int16 sums must not overflow, and float32 sums should not drift.
_INTEGER_WORDS, _FLOAT_WORDS, _INTEGER_PAIRS = 1024, 256, 2048
_ROWS_A_PIECE = 256

FIRST_COUNTED = 2
"""Labels below this add nothing to the Gram matrix."""


@helper
def _entry(table: Array, starts: Any, step: int, keys: Array, row: int, lookup: int) -> Any:
    s, k = divmod(lookup, 16 // len(starts))
    return load(table, (starts[s] + k * step + keys[s, np.uintp(row), k]) * lanes_of(table))


@helper
def _four_entries(table: Array, starts: Any, step: int, keys: Array, row: int, first: int) -> Any:
    low = _entry(table, starts, step, keys, row, first) + _entry(table, starts, step, keys, row, first + 1)
    return low + (_entry(table, starts, step, keys, row, first + 2) + _entry(table, starts, step, keys, row, first + 3))


@inline
def _add_lookups(table: Array, starts: Any, step: int, keys: Array, span: int, top: int, sums: Array) -> None:
    """From `top` on, sums[row] += Σ table[starts[s] + k × step + keys[s, row, k]] over a pass's s and k.

    Each 64 columns are summed as one balanced tree, whether a lookup spans 1, 2 or 4 bytes of them. So rounding does
    not depend on the spans, which depend on the other rows.
    """
    for row in range(top, keys.shape[1]):
        at = (row - top) * lanes_of(table)
        a, b = _four_entries(table, starts, step, keys, row, 0), _four_entries(table, starts, step, keys, row, 4)
        c, d = _four_entries(table, starts, step, keys, row, 8), _four_entries(table, starts, step, keys, row, 12)
        if span == 1:
            accumulate(sums, at, (a + b) + (c + d))
        elif span == 2:
            accumulate(sums, at, a + b)
            accumulate(sums, at, c + d)
        else:
            for part in (a, b, c, d):
                accumulate(sums, at, part)


@inline
def _flush(sums: Array, lanes: int, top: int, out: Floats) -> None:
    width = min(lanes, out.shape[1] - top)
    for row in range(top, len(out)):
        source, target = sums[(row - top) * lanes :], out[row, top:]
        for lane in range(width):
            target[lane] += source[lane]
        for lane in range(lanes):
            source[lane] = 0


@helper
def _byte_entry(pairs: Array, pattern: int, byte: int) -> Any:
    lanes, codes = lanes_of(pairs), pattern >> 8 * byte
    return load(pairs, (32 * byte + (codes & 15)) * lanes) + load(pairs, (32 * byte + 16 + (codes >> 4 & 15)) * lanes)


@helper
def _fill_pairs(words: Array, at: int, shift: int, values: Array, pairs: Array) -> None:
    """The tile's products with the 16 pairs of codes of the two columns that lie `shift` bits up in its words."""
    first = decode(words, at, shift, (values[0, 0], values[0, 1], values[0, 2], values[0, 3]))
    second = decode(words, at, shift + 2, (values[1, 0], values[1, 1], values[1, 2], values[1, 3]))
    lanes, v = lanes_of(pairs), values[0]
    lows = first * splat(v[0]), first * splat(v[1]), first * splat(v[2]), first * splat(v[3])
    for high in range(4):
        upper = second * splat(values[1, high])
        for low in range(4):
            store(pairs, (4 * high + low) * lanes, lows[low] + upper)


@helper
def _fill_table(pairs: Array, patterns: Array, span: int, table: Array) -> None:
    for label, pattern in enumerate(patterns):
        entry = _byte_entry(pairs, pattern, 0)
        if span > 1:
            entry = entry + _byte_entry(pairs, pattern, 1)
        if span > 2:
            entry = entry + (_byte_entry(pairs, pattern, 2) + _byte_entry(pairs, pattern, 3))
        store(table, label * lanes_of(table), entry)


@kernel
def _add_code_tile(
    words: Array, values: Array, found: Patterns, top: int, table: Array, sums: Array, out: Floats
) -> None:
    """`words` are the tile's own, in rows as wide as a vector."""
    lanes = lanes_of(table)
    pairs = table[_SCRATCH_START * lanes :]
    for block, span in enumerate(found.spans):
        for first in range(0, BLOCK_WORDS // span, _PASS_KEYS):
            for lookup in range(4 * _PASS_KEYS):
                group = 4 * first + lookup
                for pair in range(2 * span):
                    column = block * BLOCK_WORDS * PER_WORD + 4 * span * group + 2 * pair
                    at, shift = column // PER_WORD * lanes, 2 * (column % PER_WORD)
                    _fill_pairs(words, at, shift, values[column:], pairs[16 * pair * lanes :])
                present = found.codes[block, group, : found.counts[block, group]]
                _fill_table(pairs, present, span, table[lookup * _TABLE_ROWS * lanes :])
            _add_lookups(table, _TABLE_STARTS, _TABLE_ROWS, found.labels[block, first:], span, top, sums)
    _flush(sums, lanes, top, out)


def _cut_code_tile(
    words: Array, values: Array, found: Patterns, top: int, table: Array, sums: Array, out: Floats
) -> None:
    tile = np.zeros((len(words), VECTOR_BYTES // table.itemsize), words.dtype)
    tile[:, : len(out) - top] = words[:, top : top + tile.shape[1]]
    _add_code_tile(tile, values, found, top, table, sums, out)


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
        _add_lookups(table, to_fixed_tuple(own, _PASS_PAIRS), 0, pairs, 1, top, sums)
        _count_labels(pairs, own, top, -1, table)  # cheaper than clearing a table of many rare labels
    _flush(sums, VECTOR_BYTES, top, out)


def _padded(array: Array, length: int) -> Array:
    if len(array) == length:
        return np.ascontiguousarray(array)
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def _each_tile(add_tile: Callable[..., None], given: tuple[Any, ...], table_rows: int, kind: Any, out: Floats) -> None:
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
    for chunk in executor.spans(len(words), _INTEGER_WORDS if values.dtype == np.int8 else _FLOAT_WORDS):
        size = chunk.stop - chunk.start
        length = size + -size % BLOCK_WORDS
        codes = _padded(words[chunk], length)
        own = _padded(values[chunk.start * PER_WORD : chunk.stop * PER_WORD], length * PER_WORD)
        _each_tile(_cut_code_tile, (codes, own, Patterns.of(codes)), _SCRATCH_START + _SCRATCH_ROWS, values.dtype, out)
        advance(size / len(words))


def add_label_gram(labels: Array, sizes: Indexes, out: Floats, advance: Advance) -> None:
    """Add CCᵀ exactly to the lower triangle of `out`, where C counts each row's labels.

    `labels` is (groups, rows, 2), and group g's labels are below sizes[g]. Entries just above the diagonal are spoiled.
    """
    for chunk in executor.spans(len(labels), _INTEGER_PAIRS):
        size = chunk.stop - chunk.start
        length = size + -size % _PASS_PAIRS
        rows = _padded(sizes[chunk], length).reshape(-1, _PASS_PAIRS).clip(1)
        starts = rows.cumsum(axis=1) - rows
        given = (_padded(labels[chunk], length), starts)
        _each_tile(_add_label_tile, given, int(rows.sum(axis=1).max()), np.int8, out)
        advance(size / len(labels))
