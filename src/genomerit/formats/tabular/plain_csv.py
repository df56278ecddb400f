"""Reading CSV that has no quotes, full rows and short decimal numbers, as nearly all of `write_table`'s files have.

It gives pandas' frame in a fraction of the time, and a text that recurs becomes one object.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import IO

import numpy as np
import pandas as pd

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, offsets_of
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.formats.tabular import delimited

_BLOCK_BYTES = 1 << 21
_POWERS = np.array([float(f"1e{power}") for power in range(300)])
_EXACT_DIGITS = 15
_UNUSUAL = b"\"'\r\0"  # an apostrophe may protect a formula
_SKIPPED, _NUMBER, _TEXT = range(3)
_COMMA, _NEWLINE, _MINUS, _PLUS, _POINT, _ZERO, _E = b",\n-+.0e"


class NotPlainError(Exception):
    """A general reader must take the file."""


@inline
def _digits(text: Array, at: int, value: int) -> tuple[int, int]:
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        at, value = at + 1, 10 * value + (text[np.uint64(at)] - _ZERO)
    return at, value


@inline
def _number(text: Array, start: int, powers: Floats) -> tuple[int, float, bool]:
    """Where it ends, its value, and whether it is spelt as an integer. If there is none, it ends where it starts."""
    first = start + (text[start] == _MINUS)
    point, mantissa = _digits(text, first, 0)
    at, power = point, 0
    if text[at] == _POINT:
        at, mantissa = _digits(text, at + 1, mantissa)
        power = point + 1 - at
    digits = point - first - power
    if text[at] == _E and (text[at + 1] == _MINUS or text[at + 1] == _PLUS):
        end, exponent = _digits(text, at + 2, 0)
        if at + 2 < end <= at + 5:
            at, power = end, power + (exponent if text[at + 1] == _PLUS else -exponent)
    if not 0 < digits <= _EXACT_DIGITS or abs(power) >= len(powers):
        return start, np.nan, False
    size = mantissa / powers[-power] if power < 0 else mantissa * powers[power]
    return at, -size if first > start else size, at == point


@kernel
def _scan(text: Array, kinds: Indexes, slots: Indexes, powers: Floats, out: tuple[Floats, Mask, Indexes]) -> bool:
    """Whether each line was a full row. A text gets its start, its length and its FNV-1a hash."""
    (numbers, whole, texts), at = out, 0
    for row in range(numbers.shape[1]):
        for column in range(len(kinds)):
            start, slot, key = at, slots[column], 0
            if kinds[column] == _NUMBER:
                at, numbers[slot, row], integer = _number(text, start, powers)
                whole[slot] &= integer
            else:
                while text[np.uint64(at)] != _COMMA and text[np.uint64(at)] != _NEWLINE:
                    at += 1
            if kinds[column] == _TEXT:
                for k in range(start, at):
                    key = (key ^ text[np.uint64(k)]) * 0x100000001B3
                texts[slot, 0, row], texts[slot, 1, row], texts[slot, 2, row] = start, at - start, key
            if text[np.uint64(at)] != (_COMMA if column + 1 < len(kinds) else _NEWLINE):
                return False
            at += 1
    return True


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(_BLOCK_BYTES):
        yield block + stream.readline()


def read(stream: IO[bytes], names: Sequence[str], wanted: Collection[str], text: Collection[str]) -> pd.DataFrame:
    """The `wanted` columns of those under the header `names`. Those not in `text` hold numbers."""
    kinds = np.array([_SKIPPED if own not in wanted else _TEXT if own in text else _NUMBER for own in names], np.intp)
    slots = np.where(kinds == _TEXT, np.cumsum(kinds == _TEXT), np.cumsum(kinds == _NUMBER)) - 1
    _, numeric, textual = np.bincount(kinds, minlength=3)

    def scanned(block: bytes) -> tuple[Floats, Mask, list[tuple[Array, ...]]]:
        data = np.frombuffer(block, np.uint8)
        rows = np.count_nonzero(data == _NEWLINE)
        out = np.empty((numeric, rows)), np.ones(numeric, np.bool_), np.empty((textual, 3, rows), np.intp)
        if data[-1] != _NEWLINE or any(own in block for own in _UNUSUAL) or not _scan(data, kinds, slots, _POWERS, out):
            raise NotPlainError
        texts = [(delimited.lines([delimited.Cells(data, *own[:2])], ","), *own[1:].copy()) for own in out[2]]
        return out[0], out[1], texts

    # Under a lone heading, a blank line would pass for a row.
    headed = len(names) > 1 and stream.readline() == f"{','.join(names)}\n".encode()
    if not (headed and (parts := executor.run(scanned, _blocks(stream)))):
        raise NotPlainError

    def column(kind: int, slot: int) -> "Array | pd.Series[str]":
        if kind == _TEXT:
            return _texts(*map(np.concatenate, zip(*(own[2][slot] for own in parts), strict=True)))
        values = np.concatenate([own[0][slot] for own in parts])
        return values.astype(np.int64) if all(own[1][slot] for own in parts) else values

    found = {name: column(kind, slot) for name, kind, slot in zip(names, kinds, slots, strict=True) if kind != _SKIPPED}
    return pd.DataFrame(found, copy=False)


def _texts(lines: Array, lengths: Indexes, keys: Indexes) -> "pd.Series[str]":
    codes, distinct = pd.factorize(keys, size_hint=1024)
    places = np.empty(len(distinct), np.intp)
    places[codes] = np.arange(len(codes))
    cells = delimited.Cells(lines, offsets_of(lengths + 1)[places], lengths[places])
    spelt = np.concatenate([*delimited.pieces([(cells, codes)], len(codes), ",")])
    if not np.array_equal(spelt, lines):  # two texts share a hash
        raise NotPlainError
    texts = pd.Series(cells.strings(), dtype=str)
    return pd.Series(texts.array.take(codes))
