"""Illumina's FinalReport: under [Data], either a line for each call, or a matrix with a line for each marker."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Indexes
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import MISSING, PER_WORD, Packed
from genomerit.data.collector import Collector
from genomerit.data.genotypes import Genotypes
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import letters, maps, table, writing
from genomerit.formats.genotypes.cell_scanner import scan_columns
from genomerit.formats.genotypes.grid import Grid
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.tabular.layout import squeezed

CODINGS = ("top", "forward", "plus", "ab", "design")  # Top is first because it is the same on every chip and assembly
_CHUNK_CHARACTERS = 1 << 20
_HEADER_LINES = 100


@kernel
def _scatter(markers: Indexes, individuals: Indexes, codes: Array, words: Array, filled: Array) -> int:
    """Returns the first call whose place is already filled, or -1."""
    for k in range(len(codes)):
        word, shift = markers[k] // PER_WORD, np.uint32(2 * (markers[k] % PER_WORD))
        if filled[word, individuals[k]] >> shift & 1:
            return k
        filled[word, individuals[k]] |= np.uint32(MISSING) << shift
        words[word, individuals[k]] |= np.uint32(codes[k]) << shift
    return -1


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Some lines' chosen columns: their hashes, and where their texts are."""

    text: bytes
    lines: Indexes
    keys: Array
    spans: Array

    def cell(self, column: int, row: int) -> str:
        return self.text[slice(*self.spans[column, row].tolist())].decode()


@dataclass
class _Names:
    """The distinct texts of a column, numbered in order of appearance."""

    texts: list[str] = field(default_factory=list)
    keys: "pd.Index[Any]" = field(default_factory=lambda: pd.Index(np.empty(0, np.uint64)))

    def numbers(self, chunk: _Chunk, column: int) -> tuple[Indexes, Indexes]:
        """Each row's number, and the rows where a new text first stands."""
        keys = pd.Index(chunk.keys[column])
        new = np.flatnonzero((found := self.keys.get_indexer(keys)) < 0)
        if len(new := new[~keys[new].duplicated()]):
            self.texts += [chunk.cell(column, row) for row in new]
            self.keys = self.keys.append(keys[new])
            found = self.keys.get_indexer(keys)
        return found, new


def read_final_report(path: Path, hints: Hints) -> Genotypes:
    file = files.TextFile(path)
    with file.open() as stream:
        head = [own[:200] for own in islice(stream, _HEADER_LINES)]
    data_line = next((k for k, own in enumerate(head, 1) if own.lstrip('" ').startswith("[Data]")), 0)
    grid = Grid.open(file, data_line)
    plain = [squeezed(own) for own in grid.headings]
    is_long = "snpname" in plain and any(own.startswith(("allele", "sampleid")) for own in plain)
    genotypes = (_read_long if is_long else _read_matrix)(grid, hints)
    header = "".join(head[:data_line])
    for kind, found in zip(("Samples", "SNPs"), genotypes.shape, strict=True):
        told = re.search(rf"^Num {kind}\W+(\d+)", header, re.MULTILINE)
        if told and int(told[1]) > found and not re.search(r"^File\W+\d+ of", header, re.MULTILINE):
            progress.warn(f"{path} announces {told[1]} {kind}, but holds {found}. Is it cut short?")
    return genotypes


def _read_matrix(grid: Grid, hints: Hints) -> Genotypes:
    grid = replace(grid, by_marker=True)
    ids, markers = table.labels_of(grid)
    alleles = letters.Alleles(len(markers), hints.missing_calls)
    return letters.read_letters(grid, ids, markers, alleles, replace(alleles.calls, ends_at="|"))  # a score may follow


def _columns(grid: Grid, hints: Hints) -> list[int]:
    """Those of the marker, the sample and the two alleles."""
    plain = [squeezed(own) for own in grid.headings]
    present = [own for own in (*CODINGS, "") if {f"allele1{own}", f"allele2{own}"} <= set(plain)]
    samples = [own for own in ("sampleid", "samplename") if own in plain]
    if not present or not samples:
        raise InputError(f"{grid.path}, line {grid.header_line}: there must be a Sample ID and two Allele columns.")
    if (coding := hints.allele_coding or present[0]) not in present:
        raise InputError(f"{grid.path} has no {coding} alleles. --allele-coding can be {', '.join(present)}.")
    columns = [plain.index(own) for own in ("snpname", samples[0], f"allele1{coding}", f"allele2{coding}")]
    progress.say(f"The alleles of {grid.path} are those under {grid.headings[columns[2]]!r}.")
    return columns


def _texts(grid: Grid) -> Iterator[tuple[bytes, Indexes]]:
    """Whole lines under the header, and their numbers."""
    line = grid.header_line + 1
    with grid.file.open() as stream, progress.bar(f"Reading {grid.path.name}, line") as advance:
        for _ in range(grid.header_line):
            stream.readline()
        while text := (stream.read(_CHUNK_CHARACTERS) + stream.readline()).encode():
            text += b"" if text.endswith(b"\n") else b"\n"
            count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            yield text, np.arange(line, line := line + count)
            advance(count)


def _chunks(grid: Grid, columns: list[int]) -> Iterator[_Chunk]:
    slots = np.full(len(grid.headings), -1)
    slots[columns] = np.arange(len(columns))

    def scanned(piece: tuple[bytes, Indexes]) -> _Chunk:
        text, lines = piece
        widths, keys = np.zeros_like(lines), np.empty((len(columns), len(lines)), np.uint64)
        spans = np.empty((*keys.shape, 2), np.uint32)
        scan_columns(np.frombuffer(text, np.uint8), ord(grid.delimiter), slots, keys, spans, widths)
        for row in np.flatnonzero((widths != 0) & (widths != len(slots))):
            raise InputError(
                f"{grid.path}, line {lines[row]}: there are {widths[row]} cells, but line "
                f"{grid.header_line} names {len(slots)} columns. Is the file cut short?"
            )
        rows = slice(None) if widths.all() else widths > 0
        return _Chunk(text, lines[rows], keys[:, rows], spans[:, rows])

    return executor.stream(scanned, _texts(grid))


def _labels(grid: Grid, columns: list[int], names: _Names, ids: _Names) -> pd.DataFrame:
    """Learn the names. Returns the marker table, with places if the report has them."""
    roles = {role: k for role, k in maps.roles_of(grid.headings).items() if role in ("chromosome", "position")}
    lines, rows = [], []
    for chunk in _chunks(grid, [*columns[:2], *roles.values()]):
        ids.numbers(chunk, 1)
        _, new = names.numbers(chunk, 0)
        lines += chunk.lines[new].tolist()
        rows += [[chunk.cell(k, row) for k in (0, *range(2, 2 + len(roles)))] for row in new]
    cells = pd.DataFrame(rows, columns=["marker", *roles], dtype=object)
    return maps.markers_of(
        Table(cells, np.array(lines), str(grid.path)), {own: k for k, own in enumerate(["marker", *roles])}
    )


def _read_long(grid: Grid, hints: Hints) -> Genotypes:
    columns, names, ids, spelt = _columns(grid, hints), _Names(), _Names(), _Names()
    markers = _labels(grid, columns, names, ids)
    collector = Collector(len(ids.texts), len(markers), str(grid.path))
    alleles, filled = letters.Alleles(len(markers), hints.missing_calls), Packed.zeros(*collector.shape)
    for chunk in _chunks(grid, columns):
        marker, individual = names.numbers(chunk, 0)[0], ids.numbers(chunk, 1)[0]
        first, second = spelt.numbers(chunk, 2)[0], spelt.numbers(chunk, 3)[0]
        numbers = np.array([alleles.allele(own) if len(own) < 2 else np.inf for own in spelt.texts], np.float32)
        pairs = np.asarray(letters.paired(numbers[first], numbers[second]))
        if np.isinf(pairs).any():
            row = int(pairs.argmax())
            call = f"{chunk.cell(2, row)}/{chunk.cell(3, row)}"
            raise InputError(f"{grid.path}, line {chunk.lines[row]}: {call!r} is not two one-letter alleles.")
        copies = alleles.copies(pairs[None], marker[None])[0]
        if copies.max(initial=0) == letters.THIRD:
            row = int(copies.argmax()) // 2
            place = f"{grid.path}, line {chunk.lines[row]}, marker {chunk.cell(0, row)!r}"
            raise InputError(f"{place}: {alleles.third(marker[row], pairs[row])}")
        if (row := _scatter(marker, individual, letters.calls_of(copies), collector.calls.words, filled.words)) >= 0:
            raise InputError(
                f"{grid.path}, line {chunk.lines[row]}: {chunk.cell(1, row)!r} has a second call at "
                f"{chunk.cell(0, row)!r}. Give each run its own ID, or its own file for `genomerit convert` to merge."
            )
    calls = filled.row_counts(MISSING)
    if len(calls) > 1 and calls[-1] < len(markers) == calls[:-1].min():
        raise InputError(
            f"{grid.path} ends after {calls[-1]:,} of the {len(markers):,} calls of {ids.texts[-1]!r}. Copy it again."
        )
    every = filled.low_bits_of() * np.uint32(MISSING)
    np.bitwise_or(collector.calls.words, np.bitwise_xor(filled.words, every, filled.words), collector.calls.words)
    return alleles.named(Genotypes.collected(ids.texts, markers, collector))


def write_final_report(genotypes: Genotypes, path: Path) -> None:
    """A line for each call. For simulated genotypes, whose names are plain and whose alleles are single letters."""
    (calls, firsts), count = letters.spellings(genotypes, "\t{}\t{}\n", "-", "."), genotypes.shape[1]
    names = writing.Texts.of([f"{own}\t".encode() for own in genotypes.markers["marker"].tolist()])

    def lines_of(row: slice) -> memoryview:
        spellings = names + writing.Texts.of([genotypes.ids[row.start].encode()]) + calls
        cells = np.arange(count), np.full(count, count), count + 1 + firsts + genotypes.calls.row_codes(row)[0]
        return writing.lines([b""], writing.Cells(spellings, np.column_stack(cells).reshape(1, -1)), end=b"")

    head = f"[Header]\nNum SNPs\t{count}\nNum Samples\t{genotypes.shape[0]}\n[Data]\n"
    head += "SNP Name\tSample ID\tAllele1 - Top\tAllele2 - Top\n"
    writing.write_pieces(path, head.encode(), lines_of, executor.spans(genotypes.shape[0], 1))
