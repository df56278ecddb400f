"""Products of packed codes, or of class labels, with a vector register's worth of vectors at once.

A vector lane is one of the vectors: 16 in float32. For W @ B a table holds, for each byte of four codes, those columns'
share of a row of the product, so a row costs one load and one add a byte. For Wᵀ @ B each row of B is added to the
table entry of its byte, and the table is then folded into sums by column and code. Labels index their tables directly.
"""

from collections.abc import Callable

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import VECTOR_BYTES, Array, Indexes, aligned_zeros
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.compiling.simd import accumulate, lanes_of, load, splat, store
from genomerit.compute.packed import PER_WORD

# A pass takes this many words, or groups of labels, through a tile of rows. Its tables stay near the L1 cache.
_PASS_WORDS = 4
_PASS_GROUPS = 4
_TILE_ROWS = 1 << 15  # no more, so that float32 sums over rows do not drift
_TABLE_ROWS = 256 + 37  # the padding spreads the tables' common bytes over the cache's sets


@inline
def _fill_table(values: Array, effects: Array, column: int, table: Array, start: int) -> None:
    lanes = lanes_of(table)
    halves = table[(start + 256) * lanes :]
    for half in range(2):
        first = column + 2 * half
        x, y = load(effects, first * lanes), load(effects, (first + 1) * lanes)
        for pair in range(16):
            both = x * splat(values[first, pair & 3]) + y * splat(values[first + 1, pair >> 2])
            store(halves, (16 * half + pair) * lanes, both)
    for high in range(16):
        upper = load(halves, (16 + high) * lanes)
        for low in range(16):
            store(table, (start + 16 * high + low) * lanes, upper + load(halves, low * lanes))


@kernel
def _gather_codes(keys: Array, values: Array, effects: Array, top: int, bottom: int, table: Array, out: Array) -> None:
    lanes = lanes_of(table)
    for first in range(0, len(keys), _PASS_WORDS):
        for k in range(4 * _PASS_WORDS):
            _fill_table(values, effects, first * PER_WORD + 4 * k, table, k * _TABLE_ROWS)
        own = keys[first:]
        for row in range(np.uintp(top), np.uintp(bottom)):
            total = load(table, np.intp(own[0, row, 0]) * lanes)
            for k in range(1, 4 * _PASS_WORDS):
                total = total + load(table, (k * _TABLE_ROWS + own[k // 4, row, k % 4]) * lanes)
            accumulate(out, np.intp(row) * lanes, total)


@inline
def _fold_table(table: Array, start: int, values: Array, column: int, out: Array) -> None:
    """Add the four columns' products to `out`, and leave the table zero."""
    lanes, zero = lanes_of(table), splat(table.dtype.type(0))
    halves = table[(start + 256) * lanes :]
    for high in range(16):
        upper = zero
        for low in range(16):
            entry = load(table, (start + 16 * high + low) * lanes)
            store(table, (start + 16 * high + low) * lanes, zero)
            accumulate(halves, low * lanes, entry)
            upper = upper + entry
        store(halves, (16 + high) * lanes, upper)
    for half in range(2):
        first, x, y = column + 2 * half, zero, zero
        for pair in range(16):
            entry = load(halves, (16 * half + pair) * lanes)
            store(halves, (16 * half + pair) * lanes, zero)
            x, y = x + entry * splat(values[first, pair & 3]), y + entry * splat(values[first + 1, pair >> 2])
        accumulate(out, first * lanes, x)
        accumulate(out, (first + 1) * lanes, y)


@kernel
def _scatter_codes(keys: Array, values: Array, vectors: Array, top: int, bottom: int, table: Array, out: Array) -> None:
    lanes = lanes_of(table)
    for first in range(0, len(keys), _PASS_WORDS):
        own = keys[first:]
        for row in range(np.uintp(top), np.uintp(bottom)):
            vector = load(vectors, np.intp(row) * lanes)
            for k in range(4 * _PASS_WORDS):
                accumulate(table, (k * _TABLE_ROWS + own[k // 4, row, k % 4]) * lanes, vector)
        for k in range(4 * _PASS_WORDS):
            _fold_table(table, k * _TABLE_ROWS, values, first * PER_WORD + 4 * k, out)


@kernel
def _gather_labels(labels: Array, offsets: Indexes, table: Array, top: int, bottom: int, out: Array) -> None:
    lanes, whole = lanes_of(table), len(labels) - len(labels) % _PASS_GROUPS
    for first in range(0, whole, _PASS_GROUPS):
        own = labels[first:]
        starts = offsets[first], offsets[first + 1], offsets[first + 2], offsets[first + 3]
        for row in range(np.uintp(top), np.uintp(bottom)):
            total = load(table, (starts[0] + own[0, row, 0]) * lanes)
            for k in range(1, 2 * _PASS_GROUPS):
                total = total + load(table, (starts[k // 2] + own[k // 2, row, k % 2]) * lanes)
            accumulate(out, np.intp(row) * lanes, total)
    for group in range(whole, len(labels)):
        for row in range(top, bottom):
            for k in range(2):
                accumulate(out, row * lanes, load(table, (offsets[group] + labels[group, row, k]) * lanes))


@kernel
def _scatter_labels(labels: Array, offsets: Indexes, vectors: Array, top: int, bottom: int, out: Array) -> None:
    lanes, whole = lanes_of(out), len(labels) - len(labels) % _PASS_GROUPS
    for first in range(0, whole, _PASS_GROUPS):
        own = labels[first:]
        starts = offsets[first], offsets[first + 1], offsets[first + 2], offsets[first + 3]
        for row in range(np.uintp(top), np.uintp(bottom)):
            vector = load(vectors, np.intp(row) * lanes)
            for k in range(2 * _PASS_GROUPS):
                accumulate(out, (starts[k // 2] + own[k // 2, row, k % 2]) * lanes, vector)
    for group in range(whole, len(labels)):
        for row in range(top, bottom):
            for k in range(2):
                accumulate(out, (offsets[group] + labels[group, row, k]) * lanes, load(vectors, row * lanes))


def _by_register(
    add: Callable[[Array, int, int, Array], None], given: Array, padding: int, rows: int, size: int
) -> Array:
    """The (size, k) product that add(vectors, top, bottom, out) builds, a register of vectors and a tile at a time."""
    lanes, product = VECTOR_BYTES // given.itemsize, np.empty((size, given.shape[1]), given.dtype)
    for some in executor.spans(given.shape[1], lanes):
        vectors, out = (aligned_zeros((own + padding) * lanes, given.dtype) for own in (len(given), size))
        vectors.reshape(-1, lanes)[: len(given), : some.stop - some.start] = given[:, some]
        for tile in executor.spans(rows, -(-rows // -(-rows // _TILE_ROWS))):
            add(vectors, tile.start, tile.stop, out)
        product[:, some] = out.reshape(-1, lanes)[:size, : some.stop - some.start]
    return product


def _code_product(add: Callable[..., None], words: Array, values: Array, given: Array, size: int) -> Array:
    if spare := -len(words) % _PASS_WORDS:
        words = np.pad(words, ((0, spare), (0, 0)))
    keys, padding = words.view(np.uint8).reshape(len(words), -1, 4), len(words) * PER_WORD - len(values)
    values = np.pad(values.astype(given.dtype), ((0, padding), (0, 0)))
    table = aligned_zeros(4 * _PASS_WORDS * _TABLE_ROWS * VECTOR_BYTES // given.itemsize, given.dtype)

    def add_tile(vectors: Array, top: int, bottom: int, out: Array) -> None:
        add(keys, values, vectors, top, bottom, table, out)

    return _by_register(add_tile, given, padding, words.shape[1], size)


def multiply_codes(words: Array, values: Array, effects: Array) -> Array:
    """W @ effects in the precision of the effects, where W[i, j] = values[j, code of row i in column j]."""
    return _code_product(_gather_codes, words, values, effects, words.shape[1])


def multiply_codes_transposed(words: Array, values: Array, vectors: Array) -> Array:
    return _code_product(_scatter_codes, words, values, vectors, len(values))


def multiply_labels(labels: Array, offsets: Indexes, effects: Array) -> Array:
    """C @ effects, where C[i, offsets[g] + h] counts h in labels[g, i]."""
    rows = labels.shape[1]
    return _by_register(lambda *given: _gather_labels(labels, offsets, *given), effects, 0, rows, rows)


def multiply_labels_transposed(labels: Array, offsets: Indexes, vectors: Array) -> Array:
    return _by_register(lambda *given: _scatter_labels(labels, offsets, *given), vectors, 0, len(vectors), offsets[-1])
