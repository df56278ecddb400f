"""Where a delimited text file's table starts, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.errors import InputError
from genomerit.formats.tabular.spreadsheet_text import restore

BLANKS = " "
"""As a delimiter: any run of spaces and tabs."""

ID_HEADINGS = frozenset(
    {"id", "iid", "animal", "animalid", "individual", "line", "sample", "sampleid", "taxa", "accession", "gid"}
)
"""Headings of a column of individuals, squeezed."""

_DELIMITERS = ("\t", ";", ",", "|", BLANKS)
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_UNSEEN = str.maketrans("\u00a0\u202f\u2009", "   ", "\0\u200b\ufeff")
_SAMPLE_LINES, _LONG_LINE = 200, 500

Row = tuple[int, list[str]]
"""A line number and that line's cells."""


def cleaned(cell: str) -> str:
    """Without what cannot be seen: spaces around it, padding, and the difference between kinds of space."""
    return (cell if cell.isprintable() else cell.translate(_UNSEEN)).strip()


def tidied(cells: list[str]) -> Array:
    """Each cell cleaned and restored. One look at the whole shows that most tables need neither."""
    text = "".join(cells)
    if not (printable := text.isprintable()) or " " in text:
        cells = list(map(str.strip if printable else cleaned, cells))
    return np.fromiter(map(restore, cells) if "'" in text else cells, object, len(cells))


def squeezed(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def distinct(headings: list[str]) -> list[str]:
    repeats = Counter(headings)
    return [own if own and repeats[own] == 1 else f"{own} {k + 1}".strip() for k, own in enumerate(headings)]


def is_comment(cells: list[str], width: int) -> bool:
    """An ID may start with '#' too, but then its row is full."""
    return cells[0].startswith("#") and (len(cells) < width or not any(cells[1:]))


def headings_over(header: list[str], body: Iterable[Row]) -> list[str]:
    """R leaves the column of row names without a heading."""
    shifted = False
    for _, cells in body:
        if len(cells) != len(header) + 1:
            return header
        shifted = shifted or bool(cells[-1])
    return ["", *header] if shifted else header


def sniff(lines: Iterator[str]) -> tuple[str, list[str], Iterator[str]]:
    """The delimiter, the first lines, and all the lines again."""
    sample: list[str] = []
    surplus = 0
    for line in lines:
        sample.append(line)
        # Long lines are costly to split, and are the table's once they outnumber any titles.
        surplus += 0 if line.startswith("#") else 1 if len(line) > _LONG_LINE else -1
        if len(sample) == _SAMPLE_LINES or surplus > 5:
            break
    return _delimiter(sample), sample, chain(sample, lines)


def _delimiter(sample: list[str]) -> str:
    """The first delimiter that cuts most of the lines into the same number of cells."""
    lines = [_QUOTED.sub("x", line) for line in sample if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines

    def regularity(delimiter: str) -> float:
        widths = [len(line.split()) if delimiter == BLANKS else line.count(delimiter) + 1 for line in lines]
        common = Counter(width for width in widths if width > 1).most_common(1)
        if not common:
            return 0
        # A header that lacks the delimiter counts against it: those commas are decimal marks.
        return (common[0][1] + (common[0][0] - 1 in widths[:1] and common[0][0] > 2)) / len(lines)

    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS}
    best = max(_DELIMITERS, key=lambda delimiter: scores[delimiter])
    marks = [mark for mark in ("\t", ";") if scores[mark] > 0.5 and best != BLANKS]
    return marks[0] if marks else best


def _records(lines: Iterable[str], delimiter: str, path: Path, first_line: int) -> Iterator[Row]:
    if delimiter == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = first_line
    try:
        for cells in reader:
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: the cells cannot be told apart ({error}). Check its quotes."
        ) from None


def split_rows(lines: Iterable[str], delimiter: str, path: Path, first_line: int = 1) -> Iterator[Row]:
    """The rows that hold anything, with their cells stripped."""
    for number, cells in _records(lines, delimiter, path, first_line):
        if any(stripped := list(map(str.strip if "".join(cells).isprintable() else cleaned, cells))):
            yield number, stripped


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of any widths, as runs of one array of tidied cells. A list for each row would cost several times more."""

    cells: Array
    lines: Indexes
    starts: Indexes
    widths: Indexes
    reaches: Indexes
    """The widths without the empty cells at the end."""

    @classmethod
    def read(cls, lines: Iterable[str], delimiter: str, path: Path) -> Self:
        """Those that hold anything."""
        texts, numbers, ends = list[str](), [], [0]
        for number, own in _records(lines, delimiter, path, 1):
            texts += own
            numbers.append(number)
            ends.append(len(texts))
        cells, bounds = tidied(texts), np.array(ends)
        last_filled = np.maximum.accumulate(np.append(False, cells.astype(bool)) * np.arange(len(cells) + 1))
        reaches = last_filled[bounds[1:]] - bounds[:-1]
        return cls(cells, np.array(numbers, np.intp), bounds[:-1], np.diff(bounds), reaches)[reaches > 0]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, chosen: slice | Mask) -> Self:
        return type(self)(self.cells, *(own[chosen] for own in (self.lines, self.starts, self.widths, self.reaches)))

    def __iter__(self) -> Iterator[Row]:
        for line, start, width in zip(self.lines, self.starts, self.widths, strict=True):
            yield int(line), self.cells[start : start + width].tolist()

    def column(self, place: int) -> Array:
        """Every row must be wide enough."""
        return np.asarray(self.cells[self.starts + place])

    def without_comments(self, width: int) -> Self:
        """As `is_comment` tells them."""
        comments = (self.widths < width) | (self.reaches == 1)
        comments[comments] = [own.startswith("#") for own in self[comments].column(0)]
        return self[~comments]


def find_header(rows: Sequence[Row], expected: Collection[str] = ()) -> int:
    """Which row names the columns: the first full one, unless another has an `expected` name and is not data."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    widths = Counter(len(cells) for _, cells in rows if not cells[0].startswith("#")) or Counter([len(rows[0][1])])
    width = max(widths, key=lambda own: (widths[own], own))
    fits = [k for k, (_, cells) in enumerate(rows) if len(cells) >= width - 1 and filled[k] >= min(2, width)]
    first, wanted = _first_full(rows, fits, filled, width), set(map(str.casefold, expected))
    table = [cells for _, cells in rows[first:]]

    def has_wanted_heading(k: int) -> bool:
        places = [place for place, cell in enumerate(rows[k][1]) if cell.casefold() in wanted]
        return bool(places) and (k <= first or not _is_data(table, k - first, places[0]))

    return max(filter(has_wanted_heading, fits if wanted else ()), key=filled.__getitem__, default=first)


def _is_data(rows: list[list[str]], row: int, place: int) -> bool:
    """Whether numbers have begun by this row, or its cell is a value that other rows have too."""
    own = rows[row]
    recurs = any(cells != own and cells[place : place + 1] == [own[place]] for cells in rows[row:])
    return recurs or any(_NUMBER.fullmatch(cell) for cells in rows[1 : row + 1] for cell in cells)


def _first_full(rows: Sequence[Row], fits: list[int], filled: list[int], width: int) -> int:
    """Titles and comments fill fewer cells than the table does."""
    fullest = max((filled[k] for k in fits if not rows[k][1][0].startswith("#")), default=0)
    for k in fits:
        # A header may start with '#' too, but then the row under it holds numbers.
        above_numbers = any(_NUMBER.fullmatch(cell) for _, cells in rows[k + 1 : k + 2] for cell in cells)
        commented = rows[k][1][0].startswith("#") and not (len(rows[k][1]) == width and above_numbers)
        if filled[k] >= fullest - max(1, fullest // 10) and not commented:
            return k
    return fits[0] if fits else 0
