"""`hap_geno_<chromosome>`: a header, then an ID and two labels for each block on each line.

Labels are positive whole numbers that mean something only within their block. Columns pair by position.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.compute.features.labelled import UNKNOWN
from genomerit.data.table import MISSING_WORDS
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.gvchap.entries import whole_number
from genomerit.formats.tabular.spreadsheet_text import protect, restore

PREFIX = "hap_geno_"
_CELLS_A_PIECE = 1 << 20


@dataclass(frozen=True, eq=False)
class HaplotypeFile:
    source: Path
    ids: Array
    names: list[str]
    """The heading of each block's first column."""
    labels: Array
    """(individuals, blocks, 2) as written, with UNKNOWN for a missing copy."""

    @property
    def chromosomes(self) -> list[str]:
        """Of each block: from a heading such as hap_7_12, or else from the file's name."""
        return [
            match[1] if (match := re.fullmatch(r"hap_(.+)_\d+", name)) else chromosome_of(self.source)
            for name in self.names
        ]


def chromosome_of(path: Path) -> str:
    """The last number in a file's name, or ''."""
    return "".join(re.findall(r"\d+", path.name)[-1:])


def read(path: Path, missing: str) -> HaplotypeFile:
    with files.open_text(path) as stream:
        rows = _rows(stream)
        line, corner, heading = next(rows, (1, "", ""))
        headings, ids, parts = heading.split(), [], []
        if len(headings) % 2:  # R gives the column of IDs no heading
            headings.insert(0, corner)
        if None not in map(whole_number, headings) and headings[::2] != headings[1::2]:
            raise InputError(f"{path}, line {line}: these are haplotypes, not block names. Add a header above them.")
        while piece := list(islice(rows, _CELLS_A_PIECE // (len(headings) + 1) + 1)):
            ids += [restore(identifier) for _, identifier, _ in piece]
            parts.append(_labels(piece, len(headings), missing, path))
    if not ids or not headings:
        raise InputError(
            f"{path} needs a header, then an ID and two haplotypes for each block a line, split by blanks."
        )
    if len(repeated := pd.Index(ids)[pd.Index(ids).duplicated()].unique()):
        raise InputError(f"{path} has more than one line for {some(repeated)}. Remove the repeats.")
    return HaplotypeFile(path, np.array(ids, object), headings[::2], np.concatenate(parts).reshape(len(ids), -1, 2))


def _rows(lines: Iterator[str]) -> Iterator[tuple[int, str, str]]:
    """Each line's number, first cell and other cells."""
    for number, line in enumerate(lines, 1):
        if cells := line.replace('"', "").split(maxsplit=1):
            yield number, cells[0], "".join(cells[1:])


def _labels(rows: list[tuple[int, str, str]], width: int, missing: str, path: Path) -> Array:
    labels = _plain_labels([text for _, _, text in rows], missing)
    if labels is None or labels.shape[1] != width:
        labels = np.array([_checked(text.split(), width, missing, f"{path}, line {line}") for line, _, text in rows])
    return np.asarray(labels.astype(np.min_scalar_type(int(labels.max(initial=0)))))


def _plain_labels(texts: list[str], missing: str) -> Array | None:
    """The quick way, which gives up on anything unusual."""
    try:
        labels = np.loadtxt(texts, np.int64, comments=None, ndmin=2) if all(texts) else None
        if labels is not None:
            labels[labels == int(missing)] = UNKNOWN
    except ValueError:
        return None
    return labels if labels is not None and labels.min() >= 0 else None


def _checked(cells: list[str], width: int, missing: str, place: str) -> list[int]:
    if len(cells) != width:
        raise InputError(
            f"{place}: there are {len(cells):,} haplotypes, but the header has {width:,} columns for them, two a "
            "block. Is the file cut short, or a cell left out?"
        )
    labels = []
    for column, cell in enumerate(cells, 2):
        label = whole_number(cell)
        if cell == missing or cell.lower() in MISSING_WORDS or (label is not None and label == whole_number(missing)):
            label = UNKNOWN
        if label is None or label < 0:
            raise InputError(
                f"{place}, column {column}: {cell[:20]!r} is not a haplotype's label. "
                "Labels are positive whole numbers; declare a missing one with missing_hap_val."
            )
        labels.append(label)
    return labels


def write(ids: Array, chromosome: str, labels: Array, missing: str, path: Path) -> None:
    """From (blocks, individuals, 2) labels."""
    spellings = np.array([missing, *map(str, range(1, labels.max() + 1))], object)
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write("ID" + "".join(f"\thap_{chromosome}_{k + 1}" * 2 for k in range(len(labels))) + "\n")
        for identifier, pairs in zip(ids, labels.swapaxes(0, 1), strict=True):
            stream.write("\t".join([protect(identifier), *spellings[pairs].ravel().tolist()]) + "\n")
