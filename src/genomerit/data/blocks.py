"""Haplotype blocks: runs of markers cut by count, distance, linkage disequilibrium, regions or indexes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Indexes, offsets_of
from genomerit.data import markers as marker_map
from genomerit.data.genotypes import Genotypes
from genomerit.data.linkage import linked_runs
from genomerit.errors import InputError, some

LD_THRESHOLD = 0.2
LD_LONGEST = 32

_BASES = {"bp": 1, "kb": 1_000, "mb": 1_000_000}
_SPAN = r"(\d{1,12}(?:\.\d+)?)\s*(?:(snp|bp|kb|mb)s?)"


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block b holds the markers members[offsets[b] : offsets[b + 1]], in map order. Blocks may overlap."""

    names: list[str]
    members: Indexes
    offsets: Indexes

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sizes(self) -> Indexes:
        return np.diff(self.offsets)

    def table(self, markers: pd.DataFrame) -> pd.DataFrame:
        first, last = markers.iloc[self.members[self.offsets[:-1]]], markers.iloc[self.members[self.offsets[1:] - 1]]
        return pd.DataFrame(
            {
                "block": self.names,
                "chromosome": first["chromosome"].to_numpy(),
                "start": first["position"].to_numpy(),
                "end": last["position"].to_numpy(),
                "markers": self.sizes,
            }
        )


Run = tuple[Indexes, str]
"""A block's markers and its name ('' to have it numbered)."""


class Rule(Protocol):
    def runs(self, genotypes: Genotypes, chromosome: str, markers: Indexes) -> Iterator[Run]:
        """The blocks among one chromosome's markers, which come sorted by position."""


@dataclass(frozen=True)
class Span:
    """A number of markers, or of bases."""

    size: int
    in_bases: bool

    def stops(self, positions: Indexes) -> list[int]:
        """For each marker, the first one that lies this far on or further."""
        along = positions if self.in_bases else np.arange(len(positions))
        return list(np.searchsorted(along, along + self.size).tolist())


@dataclass(frozen=True)
class ByWindows:
    """A block opens at a marker and takes those less than `length` further on. The next opens `step` further on.

    A window that adds nothing to the one before it forms no block, nor does a lone marker in a window of bases.
    """

    length: Span
    step: Span

    def runs(self, genotypes: Genotypes, chromosome: str, markers: Indexes) -> Iterator[Run]:
        positions = genotypes.markers["position"].to_numpy()[markers]
        stops, nexts = self.length.stops(positions), self.step.stops(positions)
        first, covered, fewest = 0, 0, 2 if self.length.in_bases else 1
        while first < len(markers):
            if stops[first] > covered and stops[first] - first >= fewest:
                yield markers[first : stops[first]], ""
            first, covered = nexts[first], stops[first]


@dataclass(frozen=True)
class ByLinkage:
    """Runs whose pairs of markers have a mean r² above the threshold. A marker that joins none is a block alone."""

    threshold: float

    def runs(self, genotypes: Genotypes, chromosome: str, markers: Indexes) -> Iterator[Run]:
        for members in linked_runs(genotypes.calls, markers, self.threshold, LD_LONGEST):
            yield members, ""


class ByRegions:
    """The markers within each region (chromosome, start, end, name; both ends included), if there are two or more.

    `synonyms` gives other names of the regions' chromosomes.
    """

    def __init__(self, regions: pd.DataFrame, synonyms: Mapping[str, str]) -> None:
        key = marker_map.chromosome_key
        named = {str(own): rows for own, rows in regions.groupby(regions["chromosome"].map(key)).indices.items()}
        self.regions, self._columns = regions, [np.asarray(regions[own]) for own in ("start", "end", "name")]
        self._by_chromosome = {key(other): named.get(key(own)) for own, other in synonyms.items()} | named

    def runs(self, genotypes: Genotypes, chromosome: str, markers: Indexes) -> Iterator[Run]:
        if (rows := self._by_chromosome.get(marker_map.chromosome_key(chromosome))) is None:
            return
        positions = genotypes.markers["position"].to_numpy()[markers]
        starts, ends, names = (own[rows] for own in self._columns)
        firsts, stops = np.searchsorted(positions, starts), np.searchsorted(positions, ends, side="right")
        for first, stop, name in sorted(zip(firsts.tolist(), stops.tolist(), names, strict=True)):
            if stop - first > 1:
                yield markers[first:stop], name


class ByIndexes:
    """Runs (chromosome, name, first, last, place) that count a chromosome's markers from 0, both ends included."""

    def __init__(self, listed: pd.DataFrame) -> None:
        self._by_chromosome = dict(list(listed.groupby(listed["chromosome"].map(marker_map.chromosome_key))))
        self._rows: tuple[pd.DataFrame | None, Mapping[Any, Any]] = None, {}  # of each chromosome of the last markers

    def runs(self, genotypes: Genotypes, chromosome: str, markers: Indexes) -> Iterator[Run]:
        if (listed := self._by_chromosome.get(marker_map.chromosome_key(chromosome))) is None:
            return
        if self._rows[0] is not genotypes.markers:
            self._rows = genotypes.markers, genotypes.markers.groupby("chromosome").indices
        counted = self._rows[1][chromosome]
        usable = np.isin(counted, markers)
        if np.any(np.diff(genotypes.markers["position"].to_numpy()[counted[usable]]) < 0):
            raise InputError(
                f"The markers of chromosome {chromosome} in {genotypes.source} are not in order of position, so it is "
                f"unclear which ones {listed['place'].iloc[0]} counts. Sort them, or give the blocks as regions."
            )
        for name, first, last, place in listed[["name", "first", "last", "place"]].itertuples(index=False):
            if first >= len(counted) or last > len(counted):  # GVCHAP's tools end a last block one past the end
                raise InputError(
                    f"{place}: the block runs to marker {last:,}, but chromosome {chromosome} of {genotypes.source} "
                    f"has {len(counted):,}. Use the genotypes that the blocks were cut from."
                )
            if len(members := counted[first : last + 1][usable[first : last + 1]]):
                yield members, name


def parse_rule(text: str) -> Rule | None:
    """The rule that text such as '4snp', '500kb/10snp' or 'ld:0.5' names, or None if it names none."""
    plain = text.strip().lower()
    if match := re.fullmatch(r"ld(?::(.*))?", plain):
        threshold = LD_THRESHOLD if match[1] is None else pd.to_numeric(match[1], errors="coerce")
        if not 0 < threshold < 1:
            raise InputError(f"--blocks {text} needs a threshold of r² above 0 and below 1. Try ld or ld:0.5.")
        return ByLinkage(float(threshold))
    if not (match := re.fullmatch(rf"{_SPAN}(?:\s*/\s*{_SPAN}?)?", plain)):
        return None
    length = _span(match[1], match[2], text)
    return ByWindows(length, _span(match[3], match[4] or "snp", text) if match[3] else length)


def _span(number: str, unit: str, text: str) -> Span:
    size = float(number) * _BASES.get(unit, 1)
    if size < 1 or (unit == "snp" and not size.is_integer()):
        raise InputError(f"--blocks {text} is not a usable size. Try 4snp, 500kb, 4snp/2 or 500kb/10snp.")
    return Span(round(size), unit in _BASES)


def cut_blocks(genotypes: Genotypes, rule: Rule) -> Blocks:
    table = genotypes.markers
    placed = marker_map.is_placed(table)
    if not placed.any():
        raise InputError(f"Blocks need each marker's chromosome and position, and {genotypes.source} gives none.")
    chromosomes = marker_map.by_chromosome(table, placed & ~np.isnan(genotypes.frequencies()))
    names, members = [], []
    for chromosome, markers in chromosomes.items():
        for number, (own, name) in enumerate(rule.runs(genotypes, chromosome, markers), 1):
            names.append(name or f"{chromosome}_{number}")
            members.append(own)
    if isinstance(rule, ByRegions):
        progress.drop("regions", "fewer than two markers", rule.regions["name"][~rule.regions["name"].isin(names)])
    if not names:
        raise InputError(
            f"No block holds two markers of {genotypes.source}, whose chromosomes are {some(chromosomes)}. "
            "Use larger blocks, or check that the regions use the same chromosome names and assembly."
        )
    blocks = Blocks(names, np.concatenate(members), offsets_of(np.array([len(own) for own in members])))
    outside = np.bincount(blocks.members, minlength=len(table)) == 0
    progress.drop("markers from the haplotype term", "no map position", table["marker"][~placed])
    progress.drop("markers from the haplotype term", "in no block", table["marker"][placed & outside])
    return blocks
