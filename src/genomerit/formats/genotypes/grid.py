"""Delimited genotype text: on each line a few lead cells, then many calls.

The lead cells are read first, so that the size is known, and checked against memory, before any call is read.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Mask
from genomerit.data.collector import block_rows
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes.cell_scanner import UNREAD, prepared, scan_lines
from genomerit.formats.tabular import layout

_SLOTS = 1 << 16


@dataclass(frozen=True)
class Spelling:
    """How a file spells its calls."""

    meaning: Callable[[str], float]
    """NaN for a missing call, and UNREAD for what is no call."""
    expected: str
    numeric: bool = False
    """Numbers stand for themselves, and `meaning` is asked only about other cells."""
    ends_at: str = "\n"
    """What follows this character in a cell is not part of the call."""
    precision: type[np.floating[Any]] = np.float32


@dataclass(frozen=True, eq=False)
class Grid:
    file: files.TextFile
    delimiter: str
    header_line: int
    """0 if there is no header."""
    headings: list[str]
    lead: int = 1
    sample: list[list[str]] = field(default_factory=list)
    """The cells of the first few lines under the header."""
    by_marker: bool = False
    """A line holds a marker's calls, not an individual's."""

    @classmethod
    def open(cls, source: Path | files.TextFile, after_line: int = 0) -> Self:
        """Find the delimiter, and the header under any titles and comments."""
        file = source if isinstance(source, files.TextFile) else files.TextFile(source)
        path = file.path
        with file.open() as stream:
            delimiter, sample, _ = layout.sniff(islice(stream, after_line, None))
        for number, line in enumerate(sample, after_line + 1):
            if re.fullmatch(r"\d{40}", line.rstrip()[-40:]):
                raise InputError(
                    f"{path}, line {number}: the calls are unbroken digits, whose meaning differs between programs. "
                    "Add --format with blupf90, fimpute, findhap or gvchap-phased."
                )
        rows = list(layout.split_rows(sample, delimiter, path, after_line + 1))
        header = layout.find_header(rows) if rows else 0
        body = [row for row in rows[header + 1 :] if not layout.is_comment(row[1], len(rows[header][1]))]
        if not body or len(body[0][1]) < 2:
            raise InputError(f"{path} is not a genotype table: it needs a header, then a name and calls on each line.")
        headings = layout.headings_over(rows[header][1], body)
        headings = list(dropwhile(lambda own: not own, reversed(headings)))[::-1]
        return cls(file, delimiter, rows[header][0], layout.tidied(headings).tolist(), 1, [own for _, own in body])

    @property
    def path(self) -> Path:
        return self.file.path

    @cached_property
    def names(self) -> list[str]:
        """The headings over the calls."""
        return self.headings[self.lead :]

    @cached_property
    def _outline(self) -> tuple[Array, list[str]]:
        """For each line of calls its number, and where under the header its calls start and it ends; and the leads.

        The start is in bytes of UTF-8, and the end in both bytes and characters.
        """
        mark, blanks, lead = re.escape(self.delimiter), self.delimiter == layout.BLANKS, self.lead
        quoted = re.compile(rf' *(?:"((?:[^"]|"")*)" *|([^{mark}\n]*))(?:{mark}|$)' * lead)
        anything = re.compile(rf'[^{mark}\s"]')
        places, leads, size, characters = list[int](), list[str](), 0, 0
        with self.file.open() as stream:
            for number, line in enumerate(islice(stream, self.header_line, None), self.header_line + 1):
                plain, characters = line.isascii(), characters + len(line)
                size += len(line) if plain else len(line.encode())
                if not anything.search(line) or (line.startswith(("#", '"#')) and self._is_comment(line, number)):
                    continue
                if '"' in line and (match := quoted.match(line.replace("\t", " ") if blanks else line)):
                    parts, calls = match.groups(""), line[match.end() :]
                    leads += [own.replace('""', '"') or bare for own, bare in zip(parts[::2], parts[1::2], strict=True)]
                else:
                    cells = line.split(None if blanks else self.delimiter, lead)
                    calls = cells.pop() if len(cells) > lead else ""
                    leads += cells + [""] * (lead - len(cells))
                start = size - (len(calls) if plain else len(calls.encode())) - (not calls and line[-1] == "\n")
                places += number, start, size, characters
        if not places:
            raise InputError(f"{self.path} holds no calls.")
        return np.array(places).reshape(-1, 4), leads

    def _is_comment(self, line: str, number: int) -> bool:
        _, cells = next(layout.split_rows([line], self.delimiter, self.path, number))
        return layout.is_comment(cells, len(self.headings))

    @cached_property
    def leads(self) -> tuple[Array, Array]:
        """The line numbers, and the lead cells as (lines, lead)."""
        places, cells = self._outline
        return places[:, 0], layout.tidied(cells).reshape(-1, self.lead)

    def lead_table(self) -> Table:
        """Headings that are empty or repeated get their column's number."""
        (lines, cells), headings = self.leads, layout.distinct(self.headings[: self.lead])
        return Table(pd.DataFrame(cells, columns=headings, dtype=object), lines, str(self.path))

    def place(self, row: int, column: int) -> str:
        kind = "individual" if self.by_marker else "marker"
        return f"{self.path}, line {self.leads[0][row]}, {kind} {self.names[column]!r}"

    def refuse(self, first_row: int, wrong: Mask, complaint: Callable[[int, int], str]) -> None:
        """Stop at a block's first wrong cell, if there is one."""
        if wrong.any():
            row, column = divmod(int(wrong.argmax()), wrong.shape[1])
            raise InputError(f"{self.place(first_row + row, column)}: {complaint(row, column)}")

    def blocks(self, spelling: Spelling) -> Iterator[tuple[int, Array]]:
        """The meanings of a few lines' calls at a time, with the number of the first of those rows."""
        places, scanner, size, characters = self._outline[0], _Scanner(self, spelling), 0, 0
        with self.file.open() as stream, progress.bar(f"Reading {self.path.name}", len(places)) as advance:
            for _ in range(self.header_line):
                stream.readline()
            for rows in executor.spans(len(places), block_rows(len(self.names))):
                starts, (_, _, next_size, next_characters) = places[rows, 1] - size, places[rows.stop - 1]
                text = stream.read(next_characters - characters).encode()
                if len(text) != next_size - size:
                    raise InputError(f"{self.path} changed while it was read. Run the command again.")
                size, characters = next_size, next_characters
                yield rows.start, scanner.scan(text, starts, rows.start)
                advance(len(starts))


class _Scanner:
    """Learns the meaning of each spelling when it is first met."""

    def __init__(self, grid: Grid, spelling: Spelling) -> None:
        self._grid, self._spelling, self._width, self._learnt = grid, spelling, len(grid.names), 0
        self._short, self._keys = np.full(1 << 16, UNREAD, spelling.precision), np.zeros(_SLOTS, np.uint64)
        self._meanings = np.empty(_SLOTS, np.float32)

    def scan(self, text: bytes, starts: Array, first_row: int) -> Array:
        grid, spelling, meanings = self._grid, self._spelling, self._meanings
        data = prepared(text, grid.delimiter == layout.BLANKS)
        out, state = np.empty((len(starts), self._width), spelling.precision), np.array([0, 0, starts[0]])
        rules = ord(grid.delimiter), ord(spelling.ends_at), spelling.numeric, self._short, self._keys, meanings
        while True:
            end, slot = scan_lines(data, starts, state, *rules, out)
            row, cell, at = state.tolist()
            if slot < 0:
                break
            own = data[at:end].tobytes().decode().partition(spelling.ends_at)[0].strip().strip('" ')
            meanings[slot], self._learnt = spelling.meaning(layout.cleaned(own)), self._learnt + 1
            if meanings[slot] == UNREAD or self._learnt > _SLOTS // 2:
                raise InputError(
                    f"{grid.place(first_row + row, cell)}: the call {own[:20]!r} is not {spelling.expected}. "
                    "Correct it, or declare it with --missing-call if it means no call."
                )
        if row < len(out):
            raise InputError(
                f"{grid.path}, line {grid.leads[0][first_row + row]}: there are {cell:,} cells of calls, where "
                f"{self._width:,} are expected. Is the file cut short, or a cell left out or added?"
            )
        return out
