"""Calls that spell their two alleles. Of a marker's two, the later in the alphabet is counted."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.compute.compiling.jit import helper, kernel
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
_SECOND = (1 << _BITS) - 1
_RUN = 128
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


@helper
def _number(allele: Any, known: Any) -> np.uint8:
    """0 for the first of a marker's pair of known alleles, 1 for the second, and THIRD for any other."""
    other = np.uint8(1) if np.int32(allele) == np.int32(known & _SECOND) else np.uint8(THIRD)
    named = np.uint8(0) if np.int32(allele) == np.int32(known >> _BITS) else other
    return named if np.int32(allele) else np.uint8(MISSING)


@kernel
def _number_alleles(pairs: Array, markers: Array, seen: Array, known: Array, out: Array) -> None:
    """A run of calls is numbered in vectors, by the alleles seen so far. Only one that has a new allele is redone."""
    for row in range(len(pairs)):
        for start in range(0, pairs.shape[1], len(known)):
            run, own = pairs[row, start : start + len(known)], markers[row, start:]
            firsts, seconds, every = out[0, row, start:], out[1, row, start:], np.uint8(0)
            for k in range(len(run)):
                known[k] = seen[np.uint64(own[k])]
            for k in range(len(run)):
                pair = np.int32(run[k])
                first, second = _number(pair >> _BITS, known[k]), _number(pair & _SECOND, known[k])
                firsts[k], seconds[k], every = first, second, np.uint8(every | first | second)
            for k in range(len(run) if every & THIRD else 0):
                for copy, allele in enumerate((np.int32(run[k]) >> _BITS, np.int32(run[k]) & _SECOND)):
                    if out[copy, row, start + k] == THIRD:
                        so_far = seen[own[k]]
                        if not so_far & _SECOND and allele != so_far >> _BITS:
                            seen[own[k]] |= allele if so_far else allele << _BITS
                        out[copy, row, start + k] = _number(allele, seen[own[k]])


class Alleles:
    """Numbers a file's alleles, with 0 for none, and learns which two each marker has."""

    def __init__(self, markers: int, missing: Collection[str], blank: Collection[str] = (*_NO_ALLELE, "-")) -> None:
        self._missing, self._numbers = missing, dict.fromkeys(("", *blank, *missing), 0)
        self.names, self._seen = [""], np.zeros(markers, np.int32)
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
        markers = np.broadcast_to(markers, pairs.shape)
        _number_alleles(np.ascontiguousarray(pairs), markers, self._seen, np.empty(_RUN, np.int32), out)
        return np.moveaxis(out, 0, -1)

    def third(self, marker: int, pair: float) -> str:
        known = " and ".join(self.names[own] for own in divmod(self._seen[marker], 1 << _BITS))
        spelt = "/".join(self.names[own] or "-" for own in divmod(int(pair), 1 << _BITS))
        return f"the call {spelt} adds a third allele to {known}. Correct it, or use VCF, which can hold several."

    def named(self, genotypes: Genotypes, listed: pd.DataFrame | None = None) -> Genotypes:
        """With the alleles in the marker table. Where `listed` has the same alleles, its choice is counted."""
        other, counted = np.array(self.names, object).take(divmod(self._seen, 1 << _BITS))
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


@kernel
def _pair_neighbours(alleles: Array, pairs: Array) -> None:
    for k in range(len(pairs)):
        pairs[k] = alleles[2 * k] * np.float32(1 << _BITS) + alleles[2 * k + 1]


def paired_columns(alleles: Array) -> Array:
    """From a table with two columns a marker."""
    pairs = np.empty((len(alleles), alleles.shape[1] // 2), np.float32)
    _pair_neighbours(alleles.ravel(), pairs.ravel())
    return pairs


def names_of_pairs(headings: list[str]) -> list[str] | None:
    """The markers, if each has two headings such as rs1_1 and rs1_2, or rs1 and rs1.1."""
    for first, second in _COPY_SUFFIXES:
        names = [own.removesuffix(first) for own in headings[::2]]
        if [name + suffix for name in names for suffix in (first, second)] == headings:
            return names
    return None


def holding(pairs: Array, allele: float) -> Mask:
    whole = pairs.astype(np.int32)
    return np.asarray((whole >> _BITS == allele) | (whole & _SECOND == allele))


def calls_of(copies: Array) -> Array:
    return np.asarray(np.minimum(copies[..., 0] + copies[..., 1], MISSING))


def read_letters(
    grid: Grid, ids: Sequence[str] | Array, markers: pd.DataFrame, alleles: Alleles, spelling: Spelling, cells: int = 1
) -> Genotypes:
    """`cells` is 2 where each allele has a cell of its own."""
    collector = Collector(len(ids), len(markers), str(grid.path))
    for start, block in grid.blocks(spelling):
        pairs = block if cells == 1 else paired_columns(block)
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
