"""One Gibbs pass over the columns of a regression, each drawn once, in turn, from its full conditional.

Columns come 16 at a time. One pass over the residual gives their 16 products with it; their own Gram matrix keeps
those current as each is drawn, so the draws are those of a one-column-at-a-time sampler; a second pass applies
the changes, if there are any. The residual is held times its row's weight, and columns are centred on their
weighted means. Each way of storing columns is a named tuple with a `_products` and a `_subtract`.
They share this file with the pass because they are compiled into it, and its cache would miss a change in another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import extending

from genomerit.compute.arrays import Array, aligned_zeros
from genomerit.compute.compiling.byte_tables import add_every_pair, look_up, store_table
from genomerit.compute.compiling.elementary import HALF, ONE, f32
from genomerit.compute.compiling.jit import HELPER_OPTIONS, fused_kernel, helper, inline, kernel, summing_kernel
from genomerit.compute.compiling.simd import (
    accumulate,
    keep_largest,
    largest_lane,
    load,
    multiply_pairs,
    narrow,
    prefetch,
    splat,
    store,
    to_float,
    to_whole,
    total,
    widen,
)

GROUP = 16
ROW_MULTIPLE = 64
ROW_OF_BYTE = np.arange(ROW_MULTIPLE).reshape(2, 2, 4, 4).transpose(2, 0, 3, 1).ravel()
"""The order of each 64 rows in the packed columns: the one from which table lookups come out in the rows' own."""
PLANES = ((0, 1, 2, 3), (0, 0, 0, 1), (0, 1, 0, 1))
"""Any values of the four codes are a constant plus a combination of these: the code, 'is 3' and 'is odd'."""
GAPS = 1

_LARGEST = 32766
_ROUNDING = f32(3 << 22)  # added to a float32, it leaves the nearest integer in the low bits
_BIAS = 32768  # makes a sum of table entries unsigned, which is quicker to widen
_ROWS_A_SUM = 4096  # int32 sums of products cannot overflow within this many


class PackedColumns(NamedTuple):
    """2-bit codes. Products are taken in 16-bit integers, which needs under half the instructions that floats do, and
    changes are applied through tables of two columns' codes, so that a missing call costs them nothing.

    For that the residual and the tables are rounded to 15 bits of their largest.
    """

    words: Array
    """(groups, 4, rows / 2) int16: four columns a byte."""
    values: Array
    """(groups, 64): each column's four values, less their midpoint."""
    extents: Array
    """(groups, 2, 16): the largest size of a column's `values`, and their weighted mean."""
    coefficients: Array
    """(groups, planes, 16)."""
    means: Array
    """(groups, planes, 16), of each plane."""
    used: Array
    """(groups, planes): whether to pass over the plane."""
    gap_starts: Array
    gaps: Array
    """Where a group has few codes of 3, they are listed by column in place of their plane.

    Each is 16 × its place in the rounded residual + its column.
    """


class ListedColumns(NamedTuple):
    """Column j is the number of times that a row is in its list, plus fills[j] in the rows of its gaps."""

    starts: Array
    rows: Array
    gap_bounds: Array
    gap_rows: Array
    fills: Array
    means: Array


class FloatColumns(NamedTuple):
    values: Array
    """(columns, rows), already centred."""


Columns = PackedColumns | ListedColumns | FloatColumns


class Workspace(NamedTuple):
    residual: Array
    weights: Array
    rounded: Array
    tables: Array
    scaled: Array
    products: Array
    changes: Array
    sums: Array
    totals: Array

    @classmethod
    def of(cls, weights: Array) -> "Workspace":
        """`weights` is float32, padded with zeros to a multiple of ROW_MULTIPLE."""
        rows = len(weights)
        rounded, tables, scaled = aligned_zeros(rows, np.int16), aligned_zeros(256, np.uint8), aligned_zeros(64, f32)
        products, changes, totals = aligned_zeros(GROUP, f32), aligned_zeros(GROUP, f32), np.zeros(6)
        totals[_WEIGHT] = weights.sum(dtype=np.float64)
        sums = aligned_zeros(GROUP, np.int32)
        return cls(aligned_zeros(rows, f32), weights, rounded, tables, scaled, products, changes, sums, totals)


# Workspace.totals: the value of one step of `rounded` (0 while that is stale), the sum of the residual as the
# products see it, a constant still to be added to every row, the largest residual (-1 if not known),
# the direction of the sweep (for prefetching), and the sum of the weights.
_STEP, _SUM, _OFFSET, _LARGEST_ROW, _HEADING, _WEIGHT = range(6)


@helper
def _round_residual(residual: Array, rounded: Array, totals: Array) -> None:
    if totals[_LARGEST_ROW] < 0:
        largest = splat(f32(0))
        for row in range(0, len(residual), 16):
            largest = keep_largest(largest, load(residual, row))
        totals[_LARGEST_ROW] = largest_lane(largest)
    totals[_STEP] = max(totals[_LARGEST_ROW], 1e-30) / _LARGEST
    scale, rounding, summed = splat(f32(1 / totals[_STEP])), splat(_ROUNDING), 0
    for top in range(0, len(residual), _ROWS_A_SUM):
        part = splat(np.int32(0))
        for block in range(top, min(top + _ROWS_A_SUM, len(residual)), ROW_MULTIPLE):
            for byte in range(2):  # the rows of the words' low bytes, then of their high ones
                row = block + 16 * byte
                both = narrow(load(residual, row) * scale + rounding, load(residual, row + 32) * scale + rounding)
                store(rounded, block + 32 * byte, both)
                part = part + multiply_pairs(both, splat(np.int16(1)))
        summed += total(part)
    totals[_SUM] = summed


@inline
def _add_plane_products(columns: PackedColumns, group: int, plane: int, is_code: bool, work: Workspace) -> None:
    coefficients, means = columns.coefficients[group, plane], columns.means[group, plane]
    rounded, totals, out = work.rounded, work.totals, work.products
    # Masking without shifting leaves a factor of 4, 16 or 64, which comes off the sums instead.
    mask, gap_shift = 3 if is_code else 1, splat(np.int16(plane == GAPS))
    m0, m1 = splat(np.int16(mask)), splat(np.int16(4 * mask))
    m2, m3 = splat(np.int16(16 * mask)), splat(np.int16(64 * mask))
    next_group = int(totals[_HEADING]) * 2 * len(rounded)
    for quarter in range(4):
        source = columns.words[group, quarter]
        t0 = t1 = t2 = t3 = 0
        for top in range(0, len(rounded), _ROWS_A_SUM):
            a0 = a1 = a2 = a3 = splat(np.int32(0))
            for word in range(top // 2, min(top + _ROWS_A_SUM, len(rounded)) // 2, ROW_MULTIPLE // 2):
                codes = load(source, word)
                if is_code:
                    prefetch(source, word + next_group)
                else:
                    codes = codes & codes >> gap_shift
                for byte in range(2):
                    values = load(rounded, 2 * word + 32 * byte)
                    a0, a1 = a0 + multiply_pairs(codes & m0, values), a1 + multiply_pairs(codes & m1, values)
                    a2, a3 = a2 + multiply_pairs(codes & m2, values), a3 + multiply_pairs(codes & m3, values)
                    codes = codes >> splat(np.int16(8))
            t0, t1 = t0 + total(a0), t1 + total(a1 >> splat(np.int32(2)))
            t2, t3 = t2 + total(a2 >> splat(np.int32(4))), t3 + total(a3 >> splat(np.int32(6)))
        for k, whole in enumerate((t0, t1, t2, t3)):
            column = np.uintp(4 * quarter + k)
            out[column] += coefficients[column] * totals[_STEP] * (whole - means[column] * totals[_SUM])


@helper
def _look_up_half(words: Array, half: int, word: int, tables: Array) -> Any:
    """The sum of eight columns' changes in 64 rows, as four int32 vectors."""
    nibbles = splat(np.int16(0x0F0F))
    first = second = splat(np.int16(0))
    for pair in range(4):
        codes = load(words[2 * half + pair // 2], word) >> splat(np.int16(4 * (pair % 2)))
        x, y = look_up(tables, 4 * half + pair, codes & nibbles)
        first, second = first + x, second + y
    return widen(first) + widen(second)


@inline
def _subtract_tables(words: Array, half: int, both: bool, step: Any, centre: Any, work: Workspace) -> None:
    residual, weights, tables = work.residual, work.weights, work.tables
    down, offset, largest = splat(-step), splat(centre + step * f32(_BIAS * (1 + both))), splat(f32(0))
    for block in range(0, len(residual), ROW_MULTIPLE):
        sums = _look_up_half(words, half, block // 2, tables)
        if both:
            more = _look_up_half(words, 1, block // 2, tables)
            sums = sums[0] + more[0], sums[1] + more[1], sums[2] + more[2], sums[3] + more[3]
        for k in range(4):
            row = block + 16 * k
            updated = load(residual, row) + (to_float(sums[k]) * down + offset) * load(weights, row)
            store(residual, row, updated)
            largest = keep_largest(largest, updated)
    work.totals[_STEP], work.totals[_LARGEST_ROW] = 0, largest_lane(largest)


@helper
def _sum_gaps(gaps: Array, rounded: Array, sums: Array) -> None:
    """Each column keeps the running total at its last gap, so that no step waits for a store or a branch."""
    none, running, before = np.int32(-(2**31)), 0, 0
    store(sums, 0, splat(none))
    for gap in gaps:
        running += rounded[gap >> np.uint32(4)]
        sums[gap & np.uint32(15)] = running
    for k in range(GROUP):
        after = before if sums[k] == none else sums[k]
        sums[k], before = after - before, after


def _packed_products(columns: PackedColumns, group: int, work: Workspace) -> None:
    rounded, totals, sums = work.rounded, work.totals, work.sums
    if not totals[_STEP]:
        _round_residual(work.residual, rounded, totals)
    if columns.used[group, 0]:
        _add_plane_products(columns, group, 0, True, work)
    for plane in range(1, columns.used.shape[1]):
        if columns.used[group, plane]:
            _add_plane_products(columns, group, plane, False, work)
    gaps = columns.gaps[columns.gap_starts[group] : columns.gap_starts[group + 1]]
    if len(gaps):
        for ahead in range(0, len(gaps), 16):
            prefetch(gaps, ahead + int(totals[_HEADING]) * len(gaps))
        _sum_gaps(gaps, rounded, sums)
        centred = to_float(load(sums, 0)) + load(columns.means[group, GAPS], 0) * splat(f32(-totals[_SUM]))
        accumulate(work.products, 0, centred * load(columns.coefficients[group, GAPS], 0) * splat(f32(totals[_STEP])))


def _packed_subtract(columns: PackedColumns, group: int, work: Workspace) -> None:
    changes, scaled, values, extents = work.changes, work.scaled, columns.values[group], columns.extents[group]
    low = high = f32(0)
    for k in range(8):
        low, high = low + abs(changes[k]) * extents[0, k], high + abs(changes[k + 8]) * extents[0, k + 8]
    if not (low or high):
        return
    step = max(low, high, f32(1e-25)) / f32(_LARGEST - 2)  # room for four entries' rounding
    for k in range(4 * GROUP):
        scaled[k] = values[k] * changes[k // 4]
    for pair in range(GROUP // 2):
        entries = to_whole(add_every_pair(scaled, 8 * pair) * splat(ONE / step))
        store_table(work.tables, pair, entries + splat(np.int32(0 if pair % 4 else _BIAS)))
    centre = total(load(changes, 0) * load(extents, GROUP))
    if low and high:
        _subtract_tables(columns.words[group], 0, True, step, centre, work)
    else:
        _subtract_tables(columns.words[group], 0 if low else 1, False, step, centre, work)


@helper
def _sum_listed(residual: Array, rows: Array) -> float:
    even = odd = 0.0
    for k in range(len(rows) // 2):
        even, odd = even + residual[rows[2 * k]], odd + residual[rows[2 * k + 1]]
    return even + odd + (residual[rows[len(rows) - 1]] if len(rows) % 2 else 0.0)


def _listed_products(columns: ListedColumns, group: int, work: Workspace) -> None:
    for j in range(group * GROUP, min((group + 1) * GROUP, len(columns.means))):
        own = _sum_listed(work.residual, columns.rows[columns.starts[j] : columns.starts[j + 1]])
        gaps = _sum_listed(work.residual, columns.gap_rows[columns.gap_bounds[j, 0] : columns.gap_bounds[j, 1]])
        work.products[j % GROUP] = own + columns.fills[j] * gaps - columns.means[j] * work.totals[_SUM]


def _listed_subtract(columns: ListedColumns, group: int, work: Workspace) -> None:
    """Centring would touch every row, so it waits in _OFFSET: a centred column's products do not see a constant."""
    residual, weights, totals = work.residual, work.weights, work.totals
    for j in range(group * GROUP, min((group + 1) * GROUP, len(columns.means))):
        change = work.changes[j % GROUP]
        if change:
            for row in columns.rows[columns.starts[j] : columns.starts[j + 1]]:
                residual[row] -= change * weights[row]
            for row in columns.gap_rows[columns.gap_bounds[j, 0] : columns.gap_bounds[j, 1]]:
                residual[row] -= change * columns.fills[j] * weights[row]
            totals[_SUM] -= change * columns.means[j] * totals[_WEIGHT]
            totals[_OFFSET] += change * columns.means[j]


@summing_kernel
def _dot(x: Array, y: Array) -> Any:
    product = f32(0)
    for row in range(len(x)):
        product += x[row] * y[row]
    return product


def _float_products(columns: FloatColumns, group: int, work: Workspace) -> None:
    for j in range(group * GROUP, min((group + 1) * GROUP, len(columns.values))):
        work.products[j % GROUP] = _dot(columns.values[j], work.residual)


def _float_subtract(columns: FloatColumns, group: int, work: Workspace) -> None:
    residual, weights = work.residual, work.weights
    for j in range(group * GROUP, min((group + 1) * GROUP, len(columns.values))):
        change = work.changes[j % GROUP]
        if change:
            values = columns.values[j]
            for row in range(len(values)):
                residual[row] -= change * values[row] * weights[row]


def _by_storage(implementations: dict[type, Callable[..., None]]) -> Callable[[Any, int, Workspace], None]:
    """One name for an operation, which the compiler resolves by the type of the columns."""

    def operation(columns: Any, group: int, work: Workspace) -> None:
        raise NotImplementedError("only kernels call this")

    extending.overload(operation, jit_options=HELPER_OPTIONS, strict=False)(
        lambda columns, group, work: implementations[columns.instance_class]
    )
    return operation


_products = _by_storage(
    {PackedColumns: _packed_products, ListedColumns: _listed_products, FloatColumns: _float_products}
)
_subtract = _by_storage(
    {PackedColumns: _packed_subtract, ListedColumns: _listed_subtract, FloatColumns: _float_subtract}
)


@helper
def _begin(work: Workspace) -> None:
    work.totals[_STEP] = work.totals[_OFFSET] = summed = 0.0
    for value in work.residual:
        summed += value
    work.totals[_SUM], work.totals[_LARGEST_ROW] = summed, -1


@helper
def _end(work: Workspace) -> None:
    offset = f32(work.totals[_OFFSET])
    for row in range(len(work.residual)):
        work.residual[row] += offset * work.weights[row]


@helper
def _clear(array: Array) -> None:
    for k in range(len(array)):
        array[k] = 0


@kernel
def fill_grams(columns: Columns, first: int, work: Workspace, grams: Array) -> None:
    """grams[g, k] = the weighted products of column k of group first + g with that group's columns."""
    for group in range(len(grams)):
        for k in range(GROUP):
            for array in (work.residual, work.changes):
                _clear(array)
            _clear(work.totals[:_WEIGHT])
            work.changes[k] = -1
            _subtract(columns, first + group, work)
            _clear(work.products)
            _products(columns, first + group, work)
            for other in range(GROUP):
                grams[group, k, other] = work.products[other]


@kernel
def subtract_effects(columns: Columns, effects: Array, work: Workspace) -> None:
    """residual −= weights × (columns @ effects)."""
    _begin(work)
    for group in range(-(-len(effects) // GROUP)):
        for k in range(GROUP):
            work.changes[k] = effects[group * GROUP + k] if group * GROUP + k < len(effects) else 0
        _subtract(columns, group, work)
    _end(work)


class Draws(NamedTuple):
    """A sweep's inputs and outputs, by column. Row c of `spreads` and `biases` is the mixture's class c + 1.

    With s a column's score, the class is the one with the largest bias + s² spread / 2, or 0, the null class, if
    none is positive; without biases it is class 1. The effect is then s × spread + √spread × normal.
    """

    spreads: Array
    biases: Array
    normals: Array
    scores: Array
    classes: Array
    effects: Array


@fused_kernel
def sweep(
    columns: Columns,
    grams: Array,
    span: tuple[int, int],
    precision: float,
    backward: bool,
    draws: Draws,
    work: Workspace,
) -> None:
    """Draw the effects in `span`, keeping the residual current. `precision` is that of a residual of weight 1."""
    spreads, biases, normals, scores, classes, effects = draws
    products, changes = work.products, work.changes
    _begin(work)
    work.totals[_HEADING] = heading = -1 if backward else 1
    for step in range(len(grams)):
        group = len(grams) - 1 - step if backward else step
        first, gram, changed = span[0] + group * GROUP, grams[group], False
        size = min(GROUP, span[1] - first)
        for k in range(GROUP):
            products[k] = changes[k] = 0
            prefetch(gram, (heading * GROUP + k) * GROUP)
        for by_column in (spreads[0], normals, scores, effects):
            prefetch(by_column, first + 2 * heading * GROUP)
        _products(columns, group, work)
        for turn in range(size):
            # The mask shows the compiler that k is not negative.
            k = (size - 1 - turn if backward else turn) & GROUP - 1
            j = np.uintp(first + k)
            old, product, chosen = effects[j], products[k], 1
            scores[j] = score = (product + gram[k, k] * old) * f32(precision)
            if len(biases):
                best, chosen = f32(0), 0
                for c in range(len(biases)):
                    merit = biases[c, j] + HALF * score * score * spreads[c, j]
                    best, chosen = (merit, c + 1) if merit > best else (best, chosen)
            classes[j], change = chosen, -old
            if chosen:
                # Arranged so that one multiply-add stands between this product and the next column's.
                spread = spreads[np.uintp(chosen - 1) if len(spreads) > 1 else np.uintp(0), j]
                slope = spread * f32(precision)
                change = product * slope + (np.sqrt(spread) * normals[j] + (gram[k, k] * slope - ONE) * old)
            elif not old:
                continue
            changes[k], effects[j], changed = change, old + change, True
            accumulate(products, 0, load(gram, k * GROUP) * splat(-change))
        if changed:
            _subtract(columns, group, work)
    _end(work)
