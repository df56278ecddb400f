"""Columns as the bytes of delimited lines, without a Python string for each cell."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, offsets_of
from genomerit.compute.compiling.jit import kernel

_DIGITS = 10
_WIDEST = len("-1.234567891e-100")
_UNSURE = -1
_POWERS = np.array([float(f"1e{power}") for power in range(-120, 121)])
_TEN = np.uint64(10)  # unsigned division is the quicker
_PIECE_ROWS = 1 << 14
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"


class Cells(NamedTuple):
    """Cell k is text[starts[k] : starts[k] + lengths[k]]."""

    text: Array
    starts: Indexes
    lengths: Indexes


Column = Floats | tuple[Cells, Indexes]
"""Numbers, or distinct texts and each row's code."""


class Marks(NamedTuple):
    """What stands around each cell of a column, and what stands for an empty one."""

    before: str
    after: str
    instead: str = ""


@kernel
def _spell(values: Floats, bits: Array, powers: Floats, out: Array, lengths: Indexes) -> None:
    """As '%.10g' does, but for values so extreme or so near a tie that one multiplication cannot round them."""
    for k in range(len(values)):
        size, text = abs(values[k]), out[k]
        if not 1e-98 < size < 1e98:
            text[0], lengths[k] = _ZERO, 1 if size == 0 else _UNSURE if size > 0 else 0
            continue
        power = ((bits[k] >> 52 & 0x7FF) - 1023) * 315_653 >> 20  # the binary exponent × log₁₀ 2
        power += size >= powers[len(powers) // 2 + power + 1]
        scaled = size * powers[len(powers) // 2 + _DIGITS - 1 - power]
        whole = int(scaled + 0.5)
        if abs(abs(scaled - whole) - 0.5) < 1e-5 or not 10 ** (_DIGITS - 1) <= whole < 10**_DIGITS:
            lengths[k] = _UNSURE
            continue
        plain = -4 <= power < _DIGITS
        decimals = _DIGITS - 1 - power * plain
        digits = max(_DIGITS, decimals + 1)
        left = np.uint64(whole)
        while decimals and left % _TEN == 0:
            left, decimals, digits = left // _TEN, decimals - 1, digits - 1
        text[0] = _MINUS
        at = end = (values[k] < 0) + digits + (decimals > 0)
        for place in range(digits):
            if place and place == decimals:
                at -= 1
                text[at] = _POINT
            at -= 1
            text[at], left = np.uint64(_ZERO) + left % _TEN, left // _TEN
        if not plain:
            text[end], text[end + 1] = _E, _MINUS if power < 0 else _PLUS
            text[end + 2], text[end + 3] = _ZERO + abs(power) // 10, _ZERO + abs(power) % 10
        lengths[k] = end if plain else end + 4


@kernel
def _append(
    cells: tuple[Array, Indexes, Indexes], marks: tuple[Array, Array, Array], ends: Indexes, out: Array
) -> None:
    (text, starts, lengths), (before, after, instead) = cells, marks

    def put(source: Array, length: int, at: int) -> int:
        target = out[at:]
        for k in range(length):
            target[k] = source[k]
        return at + length

    for row in range(len(starts)):
        if lengths[row]:
            at = put(text[starts[row] :], lengths[row], put(before, len(before), ends[row]))
            ends[row] = put(after, len(after), at)
        else:
            ends[row] = put(instead, len(instead), ends[row])


def number_cells(values: Array) -> Cells:
    """Ten significant digits, and nothing for NaN."""
    values = np.array(values, np.float64)
    text, lengths = np.empty((len(values), _WIDEST), np.uint8), np.empty(len(values), np.intp)
    _spell(values, values.view(np.int64), _POWERS, text, lengths)
    unsure = np.flatnonzero(lengths == _UNSURE)
    spelt = np.array([b"%.10g" % own for own in values[unsure].tolist()], f"S{_WIDEST}")
    text[unsure], lengths[unsure] = spelt.view(np.uint8).reshape(-1, _WIDEST), np.strings.str_len(spelt)
    return Cells(text.reshape(-1), np.arange(len(values)) * _WIDEST, lengths)


def text_cells(texts: Sequence[str]) -> Cells:
    """With an empty cell after them, for a code of −1."""
    encoded = [*map(str.encode, texts), b""]
    lengths = np.fromiter(map(len, encoded), np.intp, len(encoded))
    return Cells(np.frombuffer(bytearray().join(encoded), np.uint8), offsets_of(lengths)[:-1], lengths)


def plain_cells(texts: list[str], delimiter: str) -> Cells | None:
    """Several times as fast as `text_cells`. None if a text needs quotes."""
    data = bytearray("\n".join([*texts, ""]), "utf-8")
    text = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(text == ord("\n"))
    if len(ends) != len(texts) or any(mark.encode() in data for mark in (delimiter, '"', "\r")):
        return None
    lengths = np.diff(ends, prepend=-1) - 1
    return Cells(text, ends - lengths, lengths)


def cells_at(column: Column, rows: slice) -> Cells:
    if not isinstance(column, tuple):
        return number_cells(column[rows])
    (text, starts, lengths), codes = column
    return Cells(text, starts[codes[rows]], lengths[codes[rows]])


def marked(columns: Sequence[tuple[Cells, Marks]]) -> Array:
    """Row after row."""
    sizes = sum(
        np.where(cells.lengths, cells.lengths + len(marks.before + marks.after), len(marks.instead))
        for cells, marks in columns
    )
    offsets = offsets_of(np.asarray(sizes))
    out = np.empty(offsets[-1], np.uint8)
    for cells, marks in columns:
        before, after, instead = (np.frombuffer(own.encode("ascii"), np.uint8) for own in marks)
        _append((*cells,), (before, after, instead), offsets, out)
    return out


def lines(columns: Sequence[Cells], delimiter: str) -> Array:
    ends = [*delimiter * (len(columns) - 1), "\n"]
    return marked([(cells, Marks("", end, end)) for cells, end in zip(columns, ends, strict=True)])


def pieces(columns: Sequence[Column], count: int, delimiter: str) -> Iterator[Array]:
    """The lines of so many rows, some thousands at a time."""
    spans = executor.spans(count, _PIECE_ROWS)
    return executor.stream(lambda rows: lines([cells_at(own, rows) for own in columns], delimiter), spans)
