"""Calls that spell their two alleles. Of a marker's two, the later in the alphabet is counted."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import MISSING
from genomerit.data.collector import Collector
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import completed_alleles
from genomerit.data.table import MISSING_WORDS
from genomerit.errors import InputError, some
from genomerit.formats.genotypes.cell_scanner import UNREAD
from genomerit.formats.genotypes.grid import Grid, Spelling
from genomerit.formats.genotypes.writing import Texts

THIRD = 4
LETTERS = "ACGTBDI+-"
_BITS = 12  # two alleles' numbers then fit a float32 exactly
_NO_ALLELE = ("0", "N", "X", ".", "?")
_NO_CALL = ("nc", "nocall", "no call", "---", "u")
_ONE_LETTER = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "H": "AB"}
_ONE, _MANY = r"[ACGTBDI+\-0NX.?]", r"[ACGT]{2,}"
_PAIR = re.compile(rf"({_ONE})({_ONE})|({_ONE}|{_MANY})[/|:_ ]({_ONE}|{_MANY})")
_COPY_SUFFIXES = [("", ""), ("", ".1"), *((mark + a, mark + b) for mark in "_." for a, b in ("12", "AB", "ab"))]
_CODINGS = ({"A", "B"}, {"1", "2"}, {"0", "1"})


def pair_in(cell: str) -> tuple[str, str] | None:
    """The alleles of a call such as AG, A/G, R or H."""
    cell = cell.upper()
    match = _PAIR.fullmatch(_ONE_LETTER.get(cell, cell * 2) if len(cell) == 1 else cell)
    return match and (match[1] or match[3], match[2] or match[4])


@kernel
def _number_alleles(pairs: Array, markers: Array, seen: Array, out: Array) -> None:
    """0 for the first allele met at a marker, 1 for the second, and THIRD for any other."""
    for row in range(len(pairs)):
        for column in range(pairs.shape[1]):
            marker, pair = np.uint64(markers[row, column]), np.int64(pairs[row, column])
            first, second = seen[marker, 0], seen[marker, 1]
            for copy in range(2):
                allele = pair & (1 << _BITS) - 1 if copy else pair >> _BITS
                if (allele - first) * (allele - second) * allele:  # one branch, which is rarely taken
                    if second:
                        out[copy, row, column] = THIRD
                        continue
                    seen[marker, int(first != 0)] = allele
                    first, second = seen[marker, 0], seen[marker, 1]
                out[copy, row, column] = np.int64(allele == second) | MISSING * np.int64(allele == 0)


class Alleles:
    """Numbers a file's alleles, with 0 for none, and learns which two each marker has."""

    def __init__(self, markers: int, missing: Collection[str], blank: Collection[str] = (*_NO_ALLELE, "-")) -> None:
        self._missing, self._numbers = missing, dict.fromkeys(("", *blank, *missing), 0)
        self.names, self._seen = [""], np.zeros((markers, 2), np.int64)
        self.calls = Spelling(self.call, "a pair of alleles such as AG, A/G or H")

    @classmethod
    def with_gaps(cls, markers: int, missing: Collection[str]) -> "Alleles":
        """Where '-' can be an allele."""
        return cls(markers, missing, _NO_ALLELE)

    def allele(self, name: str) -> float:
        if name not in self._numbers:
            if len(self.names) == 1 << _BITS:
                return UNREAD
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]

    def call(self, cell: str) -> float:
        if cell in self._missing or (cell != "-" and (cell.lower() in MISSING_WORDS or cell.lower() in _NO_CALL)):
            return 0
        pair = pair_in(cell)
        return UNREAD if pair is None else float(paired(self.allele(pair[0]), self.allele(pair[1])))

    def copies(self, pairs: Array, markers: Array) -> Array:
        """For a table of pairs and their markers, whether each copy is the marker's second allele: (..., 2)."""
        out = np.empty((2, *pairs.shape), np.uint8)
        _number_alleles(pairs, np.broadcast_to(markers, pairs.shape), self._seen, out)
        return np.moveaxis(out, 0, -1)

    def third(self, marker: int, pair: float) -> str:
        known = " and ".join(self.names[own] for own in self._seen[marker])
        spelt = "/".join(self.names[own] or "-" for own in divmod(int(pair), 1 << _BITS))
        return f"the call {spelt} adds a third allele to {known}. Correct it, or use VCF, which can hold several."

    def named(self, genotypes: Genotypes, listed: pd.DataFrame | None = None) -> Genotypes:
        """With the alleles in the marker table. Where `listed` has the same alleles, its choice is counted."""
        other, counted = np.array(self.names, object)[self._seen].T
        markers = genotypes.markers.assign(allele=counted, other_allele=other)
        if listed is None and set(self.names[1:]) in _CODINGS:
            listed = markers.assign(allele=max(self.names[1:]), other_allele=min(self.names[1:]))
        swapped = (counted < other) & (counted != "")
        if listed is not None:
            markers = completed_alleles(markers, listed)
            counted, other = markers["allele"].to_numpy(), markers["other_allele"].to_numpy()
            first, second = listed["allele"].to_numpy(), listed["other_allele"].to_numpy()
            swapped &= (counted != first) | (other != second)
            swapped |= (counted == second) & (other == first) & (counted != "") & (other != "")
        one, two = markers["allele"], markers["other_allele"]
        markers = markers.assign(allele=one.mask(swapped, two), other_allele=two.mask(swapped, one))
        markers = markers.astype({"allele": str, "other_allele": str})
        return replace(genotypes.recoded(swapped, np.zeros_like(swapped), in_place=True), markers=markers)


def paired(first: Array | float, second: Array | float) -> Array | float:
    return first * (1 << _BITS) + second


def names_of_pairs(headings: list[str]) -> list[str] | None:
    """The markers, if each has two headings such as rs1_1 and rs1_2, or rs1 and rs1.1."""
    for first, second in _COPY_SUFFIXES:
        names = [own.removesuffix(first) for own in headings[::2]]
        if [name + suffix for name in names for suffix in (first, second)] == headings:
            return names
    return None


def holding(pairs: Array, allele: float) -> Mask:
    whole = pairs.astype(np.int32)
    return np.asarray((whole >> _BITS == allele) | (whole & (1 << _BITS) - 1 == allele))


def calls_of(copies: Array) -> Array:
    return np.asarray(np.minimum(copies[..., 0] + copies[..., 1], MISSING))


def read_letters(
    grid: Grid, ids: Sequence[str] | Array, markers: pd.DataFrame, alleles: Alleles, spelling: Spelling, cells: int = 1
) -> Genotypes:
    """`cells` is 2 where each allele has a cell of its own."""
    collector = Collector(len(ids), len(markers), str(grid.path))
    for start, block in grid.blocks(spelling):
        pairs = np.asarray(block if cells == 1 else paired(block[:, 0::2], block[:, 1::2]))
        columns = np.arange(start, start + len(pairs))[:, None] if grid.by_marker else np.arange(len(markers))
        copies = alleles.copies(pairs, columns)
        if copies.max() == THIRD:
            row, column, _ = np.argwhere(copies == THIRD)[0]
            complaint = alleles.third(start + row if grid.by_marker else column, pairs[row, column])
            raise InputError(f"{grid.place(start + row, cells * column)}: {complaint}")
        calls = calls_of(copies)
        collector.put_codes(*((start, 0, calls.T) if grid.by_marker else (0, start, calls)))
    listed = markers if (markers["allele"] != "").any() else None
    return alleles.named(Genotypes.collected(ids, markers, collector), listed)


def spellings(genotypes: Genotypes, template: str, missing: str, allowed: str) -> tuple[Texts, Indexes]:
    """Four for each pair of alleles, from a template with two places, and where each marker's four start.

    Unnamed alleles become A and B.
    """
    markers, counts = genotypes.markers, genotypes.calls.counts
    (other, others), (counted, counteds) = (pd.factorize(markers[name]) for name in ("other_allele", "allele"))
    which, kinds = pd.factorize(other * len(counteds) + counted)
    pairs = [(others[own // len(counteds)], counteds[own % len(counteds)]) for own in kinds]
    pairs = [pair if any(pair) else ("A", "B") for pair in pairs]
    unspelt = np.array([[not re.fullmatch(allowed, own) for own in pair] for pair in pairs])[which]
    if (unfit := (unspelt & (counts[:, :2] + counts[:, 1:MISSING] > 0)).any(axis=1)).any():
        raise InputError(
            f"This format spells out both alleles, and cannot spell those of {some(markers['marker'][unfit])}. "
            "Name them with --map, or write VCF or bed."
        )
    calls = [template.format(*own).encode() for a, b in pairs for own in ((a, a), (a, b), (b, b), (missing, missing))]
    return Texts.of(calls), 4 * which
