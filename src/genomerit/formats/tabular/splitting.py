"""Finding the cells of tidy delimited text, without a Python string for each."""

import numpy as np

from genomerit.compute.arrays import Array, Indexes
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.formats.tabular.delimited import Cells

_SPACE, _TAB, _QUOTE, _APOSTROPHE, _NEWLINE, _DELETE = b" \t\"'\n\x7f"


@inline
def _past_padding(text: Array, at: int, delimiter: int) -> int:
    while text[np.uint64(at)] == _SPACE or (text[np.uint64(at)] == _TAB and delimiter == _SPACE):
        at += 1
    return at


@inline
def _up_to(text: Array, at: int, mark: int) -> int:
    """Or up to any control character."""
    while ((text[np.uint64(at)] != mark) & (text[np.uint64(at)] >= _SPACE)) & (text[np.uint64(at)] != _DELETE):
        at += 1
    return at


@kernel
def _split(text: Array, delimiter: int, starts: Indexes, lengths: Indexes, ends: Indexes) -> bool:
    """Whether all was tidy. A space as the delimiter stands for any run of spaces and tabs."""
    at = cell = line = 0
    while line < len(ends):
        start = _past_padding(text, at, delimiter)
        if text[start] == _QUOTE:
            stop = _up_to(text, start + 1, _QUOTE)
            if text[stop] != _QUOTE:
                return False
            start, at = start + 1, stop + 1
        else:
            at = stop = _up_to(text, start, delimiter)
        while start < stop and text[start] == _SPACE:
            start += 1
        while start < stop and text[stop - 1] == _SPACE:
            stop -= 1
        following = _past_padding(text, at, delimiter) if delimiter == _SPACE else at
        if following > at:
            at = following - (text[following] != _NEWLINE)
        elif text[at] != delimiter and text[at] != _NEWLINE:
            return False
        if text[start] == _APOSTROPHE:
            return False
        starts[cell], lengths[cell], cell = start, stop - start, cell + 1
        if text[at] == _NEWLINE:
            ends[line], line = cell, line + 1
        at += 1
    return True


def tidy_cells(text: str, delimiter: str) -> tuple[Cells, Indexes] | None:
    """The cells without padding or quotes, and how many there are by the end of each line.

    None if there is anything that cannot be seen, a quote within quotes, or an apostrophe that may protect a formula.
    """
    if not (text.isascii() or text.replace("\n", "").replace("\t", "").isprintable()):
        return None
    data = np.frombuffer(bytearray(text if text.endswith("\n") else f"{text}\n", "utf-8"), np.uint8)
    lines, *marks = (np.count_nonzero(data == own) for own in (_NEWLINE, _TAB, ord(delimiter)))
    (starts, lengths), ends = np.empty((2, lines + sum(marks)), np.intp), np.empty(lines, np.intp)
    if not _split(data, ord(delimiter), starts, lengths, ends):
        return None
    return Cells(data, starts[: ends[-1]], lengths[: ends[-1]]), ends
