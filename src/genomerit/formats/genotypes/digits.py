"""Files with a line an individual: a few lead fields, then one unbroken digit a marker."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Indexes
from genomerit.compute.packed import MISSING
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import by_chromosome, chromosome_key, is_placed, marker_table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import maps, writing
from genomerit.formats.tabular import layout

INVALID = 255


@dataclass(frozen=True)
class Line:
    place: str
    lead: list[str]
    digits: str

    def decoded(self, meanings: Array, dialect: str) -> Array:
        codes = np.frombuffer(self.digits.encode("ascii", "replace").translate(meanings.tobytes()), np.uint8)
        if codes.max() == INVALID:
            at = int(codes.argmax())
            raise InputError(
                f"{self.place}, digit {at + 1:,}: {self.digits[at]!r} is not a {dialect} call. "
                "Correct it, or check --format and --missing-call."
            )
        return codes


Lines = Iterator[Line]


def meanings(of_digit: Mapping[int, int], missing: Iterable[str] = ()) -> Array:
    table = np.full(256, INVALID, np.uint8)
    table[[ord(str(digit)) for digit in of_digit]] = list(of_digit.values())
    table[[ord(own) for own in missing if len(own) == 1 and own.isascii()]] = MISSING
    return table


def lines_of(file: files.TextFile, lead: int, is_header: Callable[[list[str]], bool] = lambda _: False) -> Lines:
    first, path = True, file.path
    with file.open() as stream, progress.bar(f"Reading {path.name}, line") as advance:
        for number, line in enumerate(stream, 1):
            fields = line.split(None, lead)
            if not fields or (first and is_header(fields)):
                continue
            if len(fields) <= lead:
                raise InputError(f"{path}, line {number}: the line ends before its calls. Is the file cut short?")
            first = False
            yield Line(f"{path}, line {number}", fields[:lead], fields[lead].rstrip())
            advance(1)
    if first:
        raise InputError(f"{path} holds no individuals.")


@dataclass(frozen=True, eq=False)
class Chips:
    """The markers of several chips. An individual's line holds those of one."""

    markers: pd.DataFrame
    columns: dict[str, Indexes | range]
    """For each chip's number, the marker of each of its digits. A range is all the markers in order."""

    @classmethod
    def read(cls, path: Path, name: int, chromosome: int, position: int, first_chip: int) -> Self:
        """From a header, then a marker a line. The other arguments say which field holds what.

        An ordinary map will do where every line holds all its markers.
        """
        with files.open_text(path) as stream:
            rows = layout.Rows.read(stream, layout.BLANKS, path)
        top = [cells for _, cells in rows[:2]]
        if len(top) < 2 or len(top[1]) <= first_chip or not top[1][-1].isdecimal() or top[0][-1].isdecimal():
            return cls(maps.read_map(path), {})
        rows, width = rows[1:], len(top[1])
        sound = rows.widths == width
        for k in (position, *range(first_chip, width)):
            sound[sound] = [own.isdecimal() and len(own) < 19 for own in rows[sound].column(k)]
        for line, _ in rows[~sound]:
            raise InputError(f"{path}, line {line}: this is not a marker with its position and chip indexes.")
        table = np.column_stack([rows.column(k) for k in range(width)])
        columns: dict[str, Indexes | range] = {}
        for chip, indexes in enumerate(table[:, first_chip:].T.astype(np.intp), 1):
            columns[str(chip)] = own = np.argsort(indexes)[np.count_nonzero(indexes == 0) :]
            if not np.array_equal(indexes[own], np.arange(1, len(own) + 1)):
                raise InputError(f"{path}: the indexes of chip {chip} skip or repeat a number. Write the file again.")
            if np.array_equal(own, np.arange(len(table))):
                columns[str(chip)] = range(len(table))
        frame = pd.DataFrame({"marker": table[:, name], "chromosome": table[:, chromosome]})
        return cls(marker_table(frame.assign(position=table[:, position].astype(np.int64))), columns)

    def spread(self, line: Line, chip: str, codes: Array, absent: int) -> Array:
        """A line's codes at their markers. An imputed line holds every marker, whatever its chip."""
        columns = self.columns.get(chip.lstrip("0"), ())
        if len(codes) != len(columns) or isinstance(columns, range):
            return of_length(
                line, codes, len(self.markers), f"the map gives chip {chip} {len(columns) or len(self.markers):,}"
            )
        spread = np.full(len(self.markers), absent, np.uint8)
        spread[np.asarray(columns)] = codes
        return spread


def of_length(line: Line, codes: Array, length: int, reason: str | None = None) -> Array:
    if len(codes) != length:
        raise InputError(
            f"{line.place}: there are {len(codes):,} calls, but {reason or f'the first line has {length:,}'}. "
            "Is the file cut short, or from another chip?"
        )
    return codes


def survey(lines: Lines) -> tuple[list[str], int]:
    """The IDs, and how many digits the first line has."""
    first = next(lines)
    return [first.lead[0], *(line.lead[0] for line in lines)], len(first.digits)


def padded(ids: Array) -> list[str]:
    """So that every line's digits start in the same column."""
    sizes = [len(own.encode()) for own in ids]
    width = max(sizes) + 1
    return [own + " " * (width - size) for own, size in zip(ids, sizes, strict=True)]


def write(path: Path, header: str | None, leads: list[str], genotypes: Genotypes) -> None:
    writing.write_calls(path, header, leads, genotypes, writing.Texts.of([b"0", b"1", b"2", b"5"]))


def in_map_order(genotypes: Genotypes, program: str) -> tuple[Genotypes, Indexes]:
    """The placed markers by position with X last, and a number for the chromosome of each."""
    placed = is_placed(genotypes.markers)
    if not placed.any():
        raise InputError(f"{program} needs the markers' places, and {genotypes.source} has none. Give them with --map.")
    progress.drop(f"markers from {program}'s files", "no position", genotypes.markers["marker"][~placed])
    groups = by_chromosome(genotypes.markers, placed)
    ordered = [groups[label] for label in sorted(groups, key=lambda label: chromosome_key(label) == "X")]
    numbers = np.repeat(np.arange(1, len(ordered) + 1), [len(own) for own in ordered])
    return genotypes.take_markers(np.concatenate(ordered)), numbers
