"""PLINK's lists of individuals (fam) and markers (bim): six cells a line, with blanks between them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.repeats import with_examples
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import marker_table, rows_of
from genomerit.errors import InputError
from genomerit.formats import files

_WIDTH, _NAME, _POSITION = 6, 1, 3
_NEWLINE, _SPACE, _ZERO = b"\n 0"
_BLANKED = bytes(max(byte, _SPACE) for byte in range(256))


@kernel
def _scan(text: Array, starts: Indexes, keys: Array, names: Array) -> tuple[int, int, int]:
    """Note where each row starts and each cell's hash, and copy the second cells to `names`, a line each.

    The key of a fourth cell is the whole number that it spells, or -1. `text` ends with a newline.
    Returns the rows read, the bytes copied, and the number of cells on the next line if that is wrong (else 0).
    """
    at, one, row, used = np.uint64(0), np.uint64(1), 0, 0
    while at < np.uint64(len(text)):
        starts[row], cells = at, 0
        while text[at] != _NEWLINE:
            if text[at] <= _SPACE:
                at += one
                continue
            key, number = np.uint64(0xCBF29CE484222325), 0
            while text[at] > _SPACE:
                byte, at = text[at], at + one
                key = (key ^ np.uint64(byte)) * np.uint64(0x100000001B3)
                if cells == _NAME:
                    names[used], used = byte, used + 1
                elif cells == _POSITION:
                    number = 10 * number + byte - _ZERO if 0 <= number < 10**17 and 0 <= byte - _ZERO <= 9 else -1
            keys[min(cells, _WIDTH - 1), row] = number if cells == _POSITION else np.int64(key)
            cells += 1
        if cells:
            if cells != _WIDTH:
                return row, used, cells
            names[used], used, row = _NEWLINE, used + 1, row + 1
        at += one
    starts[row] = at
    return row, used, 0


@dataclass(frozen=True, eq=False)
class Listing:
    """A list as its text, of which only the cells that are asked for become strings."""

    path: Path
    text: bytes
    starts: Indexes
    keys: Array
    _names: Array

    @classmethod
    def read(cls, path: Path) -> Self:
        with files.open_text(path) as stream:
            text = stream.read().encode().rstrip() + b"\n"
        starts, names = np.empty(most := text.count(b"\n") + 1, np.intp), np.empty(len(text), np.uint8)
        keys = np.empty((_WIDTH, most), np.int64)
        rows, used, cells = _scan(np.frombuffer(text, np.uint8), starts, keys, names)
        listing = cls(path, text, starts[: rows + 1], keys[:, :rows], names[:used])
        if cells:
            raise InputError(f"{listing.place(rows)}: there are {cells} columns, not {_WIDTH}. Is it cut short?")
        if not rows:
            raise InputError(f"{path} is empty or damaged. Copy it again.")
        return listing

    def place(self, row: int) -> str:
        line = self.text.count(b"\n", 0, self.starts[row]) + 1
        return f"{self.path}, line {line}"

    def names(self) -> list[str]:
        return str(self._names[:-1].data, "utf-8").split("\n")

    def cells(self, column: int, rows: Indexes) -> list[str]:
        bounds = zip(self.starts[rows].tolist(), self.starts[rows + 1].tolist(), strict=True)
        return [self.text[start:stop].translate(_BLANKED).split()[column].decode() for start, stop in bounds]

    def labels(self, column: int) -> "pd.Categorical[str]":
        which, examples = with_examples(self.keys[column])
        return pd.Categorical.from_codes(which, pd.Index(self.cells(column, examples)))

    def write(self, path: Path, chosen: Mask) -> None:
        """The chosen rows as they were."""
        runs = self.starts[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].reshape(-1, 2)
        path.write_bytes(b"".join([self.text[start:stop] for start, stop in runs.tolist()]))


def individual_ids(families: list[str], ids: list[str], path: Path) -> list[str]:
    if len(set(ids)) < len(ids) == len(set(zip(families, ids, strict=True))):
        progress.warn(f"IDs repeat across the families of {path}, so each is called family_individual.")
        return [f"{family}_{own}" for family, own in zip(families, ids, strict=True)]
    return ids


def read_fam(path: Path) -> Array:
    ids = (listing := Listing.read(path)).names()
    if len(set(ids)) < len(ids):
        ids = individual_ids(listing.cells(0, np.arange(len(ids))), ids, path)
    return np.array(ids, object)


def read_bim(path: Path) -> pd.DataFrame:
    positions = (listing := Listing.read(path)).keys[_POSITION].copy()
    if len(odd := np.flatnonzero(positions < 0)):  # negative, or as R writes 100000
        cells = listing.cells(_POSITION, odd)
        numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(np.float64)
        for k in np.flatnonzero(~(abs(numbers) < 2**62)):
            raise InputError(f"{listing.place(odd[k])}: the position {cells[k]!r} is not a number. Correct it.")
        positions[odd] = numbers
    labels = {name: listing.labels(k) for name, k in (("chromosome", 0), ("allele", 4), ("other_allele", 5))}
    return marker_table(
        pd.DataFrame({"marker": pd.Series(listing.names(), dtype=str), "position": positions, **labels})
    )


def write_bim(markers: pd.DataFrame, path: Path, alleles: bool = True) -> None:
    """Without the alleles it is a PLINK map."""
    lines = (
        f"{chromosome or 0}\t{name}\t0\t{position}" + (f"\t{allele or 0}\t{other or 0}\n" if alleles else "\n")
        for name, chromosome, position, allele, other in rows_of(markers)
    )
    path.write_bytes("".join(lines).encode())


def fam_lines(genotypes: Genotypes) -> list[str]:
    return [f"{own} {own} 0 0 0 -9" for own in genotypes.ids]
