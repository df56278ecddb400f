"""The compiled part of the text readers: cells to numbers, or to hashes of their spellings."""

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.compute.compiling.jit import inline, kernel

UNREAD = np.inf
_SPACE, _TAB, _QUOTE, _NEWLINE, _ZERO, _POINT, _COMMA, _PLUS, _MINUS, _E, _COLON = b' \t"\n0.,+-e:'


@inline
def _number(text: Array, at: int, stop: int) -> float:
    """A decimal number with a point or a comma, or else UNREAD."""
    sign = -1.0 if at < stop and text[at] == _MINUS else 1.0
    at += at < stop and (text[at] == _MINUS or text[at] == _PLUS)
    value, scale, digits, marked = 0.0, 1.0, 0, False
    while at < stop:
        if _ZERO <= text[at] <= _ZERO + 9:
            value, scale, digits = 10 * value + (text[at] - _ZERO), scale * (10 if marked else 1), digits + 1
        elif (text[at] == _POINT or text[at] == _COMMA) and not marked:
            marked = True
        else:
            break
        at += 1
    if at + 1 < stop and text[at] | 0x20 == _E:
        negative, power = text[at + 1] == _MINUS, 0
        at += 2 if at + 2 < stop and (negative or text[at + 1] == _PLUS) else 1
        while at < stop and _ZERO <= text[at] <= _ZERO + 9 and power < 30:
            power, at = 10 * power + text[at] - _ZERO, at + 1
        scale *= 10.0 ** (power if negative else -power)
    return sign * value / scale if 0 < digits < 100 and at == stop and value < 1e30 * scale else UNREAD


@inline
def _is_padding(byte: int) -> bool:
    return (byte <= _SPACE) | (byte == _QUOTE)


@inline
def _cell(text: Array, at: int, delimiter: int) -> tuple[int, int, int]:
    """Where the cell's contents start and stop, inside any spaces and quotes, and where its delimiter is."""
    start, quoted = at, False
    while True:
        byte = text[np.uint64(at)]
        if (byte == _NEWLINE) | (byte == delimiter) | (byte == _QUOTE):
            if byte == _NEWLINE or (byte == delimiter and not quoted):
                break
            quoted = quoted != (byte == _QUOTE)
        at += 1
    stop = at
    while start < stop and _is_padding(text[np.uint64(start)]):
        start += 1
    while start < stop and _is_padding(text[np.uint64(stop - 1)]):
        stop -= 1
    return start, stop, at


@inline
def _hash(text: Array, start: int, stop: int) -> np.uint64:
    """FNV-1a, never 0."""
    key = np.uint64(0xCBF29CE484222325)
    for at in range(start, stop):
        key = (key ^ np.uint64(text[np.uint64(at)])) * np.uint64(0x100000001B3)
    return key | np.uint64(1 << 63)


@inline
def _short_cells(text: Array, at: int, cell: int, delimiter: int, short: Array, out: Array) -> tuple[int, int]:
    """Read cells of one or two bytes while their meanings are known. Unsigned indexes need no test for wrapping."""
    byte, k, one, two = np.uint64(at), np.uint64(cell), np.uint64(1), np.uint64(2)
    while k < np.uint64(len(out)):
        second = text[byte + one]
        value = short[np.uint64(text[byte]) | np.uint64(second) << np.uint64(8)]
        if value == UNREAD:
            break
        if second == delimiter:
            out[k], k, byte = value, k + one, byte + two
        elif text[byte + two] == delimiter:
            out[k], k, byte = value, k + one, byte + two + one
        else:
            break
    return np.int64(byte), np.int64(k)  # type: ignore[return-value]


@kernel
def _blank_tabs(text: Array, blanks: bool, out: Array) -> None:
    for k in range(len(text)):
        out[k] = _SPACE if (text[k] == _TAB) & blanks else text[k]


def prepared(text: bytes, blanks: bool) -> Array:
    """As `scan_lines` takes it. Where any `blanks` separate the cells, tabs become spaces."""
    out = np.empty(len(text) + 2, np.uint8)
    _blank_tabs(np.frombuffer(text, np.uint8), blanks, out)
    out[-2:] = _NEWLINE
    return out


@kernel
def scan_lines(
    text: Array, starts: Array, state: Array, delimiter: int, remark: int, numeric: bool,
    short: Array, keys: Array, meanings: Array, out: Array,
) -> tuple[int, int]:  # fmt: skip
    """Fill a row of `out` with the cells from each of `starts` to the line's end. `text` ends with two newlines.

    `state` holds the row, cell and byte to go on from. It is left past the last row, or at the end of a row with
    too few or too many cells, or at a new spelling. For that, its end and the slot that awaits its meaning are
    returned (else -1). `short` gives the meaning of a short cell by its first two bytes, and `keys` and `meanings`
    are a hash table of all spellings.
    """
    row, cell, at = state[0], state[1], state[2]
    while row < len(out):
        line = out[row]
        at, cell = _short_cells(text, at, cell, delimiter, short, line)
        start, stop, end = _cell(text, at, delimiter)
        if cell >= len(line):
            cell += start < stop  # empty cells may trail
        elif end > at or delimiter != _SPACE:
            if remark != _NEWLINE:
                stop = start
                while stop < end and text[stop] != remark:
                    stop += 1
            value = _number(text, start, stop) if numeric else UNREAD
            if value == UNREAD:
                key = _hash(text, start, stop)
                slot = int(key % np.uint64(1 << 32)) & (len(keys) - 1)
                while keys[slot] != key and keys[slot] != 0:
                    slot = (slot + 1) & (len(keys) - 1)
                if keys[slot] == 0:
                    keys[slot], state[0], state[1], state[2] = key, row, cell, at
                    return end, slot
                value = meanings[slot]
            if 0 < end - at <= 2 and text[end] == delimiter:
                short[text[at] | text[at + 1] << 8] = value
            line[cell] = value
            cell += 1
        at = end + 1
        if text[end] == _NEWLINE:
            if cell != len(line):
                break
            row, cell, at = row + 1, 0, starts[min(row + 1, len(starts) - 1)]
    state[0], state[1] = row, cell
    return 0, -1


@kernel
def scan_columns(text: Array, delimiter: int, slots: Array, keys: Array, spans: Array, widths: Array) -> None:
    """For each line, how many cells it fills, and the hash and span of each column whose slot is not -1."""
    at = 0
    for line in range(len(widths)):
        column = 0
        while True:
            start, stop, end = _cell(text, at, delimiter)
            if column < len(slots) and slots[column] >= 0:
                keys[slots[column], line] = _hash(text, start, stop)
                spans[slots[column], line, 0], spans[slots[column], line, 1] = start, stop
            column, at = column + 1, end + 1
            if start < stop or (widths[line] and column <= len(slots)):
                widths[line] = column
            if text[end] == _NEWLINE:
                break


@kernel
def scan_field(text: Array, field: int, item: int, out: Array) -> int:
    """One item of one field of each of a VCF record's cells; NaN if it is left out. Returns the number of cells."""
    at, end = 0, len(text)
    for cell in range(len(out)):
        if at > end:
            return cell
        colons = commas = 0
        start = stop = -1
        while at < end and text[at] != _TAB:
            if text[at] == _COLON:
                colons += 1
            elif colons == field and text[at] == _COMMA:
                commas += 1
            elif colons == field and commas == item:
                start, stop = at if start < 0 else start, at + 1
            at += 1
        absent = start < 0 or (stop == start + 1 and text[start] == _POINT)
        out[cell], at = np.nan if absent else _number(text, start, stop), at + 1
    return len(out) + (at <= end)
