"""Genotype tables: a row an individual or a row a marker, of numbers or of letter calls."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import marker_table
from genomerit.data.table import MISSING_WORDS
from genomerit.errors import InputError
from genomerit.formats.genotypes import counts, letters, maps, writing
from genomerit.formats.genotypes.grid import Grid, Spelling
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.tabular import tables
from genomerit.formats.tabular.layout import ID_HEADINGS, squeezed

_ABOUT_INDIVIDUALS = {*ID_HEADINGS, "fid", "family", "pat", "mat", "sire", "dam", "sex", "breed", "population"}
_ABOUT_MARKERS = {"alleles", "strand", "cm", "distance"}


def read_genotype_table(path: Path, hints: Hints, dialect: counts.Dialect | None = None) -> Genotypes:
    grid = Grid.open(path)
    grid = _with_lead(grid, _rows_are_markers(grid, hints))
    if dialect is None and _holds_letters(grid):
        return _read_letters(grid, hints)
    counts.refuse_headless(grid, re.compile(r"-?[012]([.,]\d*)?|[59]").fullmatch)
    return counts.read_counts(grid, *labels_of(grid), hints, dialect)


def read_centred_table(path: Path, hints: Hints) -> Genotypes:
    return read_genotype_table(path, hints, counts.centred)


def _read_letters(grid: Grid, hints: Hints) -> Genotypes:
    single = all(len(cell) < 2 or cell == "NA" for row in grid.sample for cell in row[grid.lead :])
    if single and not grid.by_marker and (names := letters.names_of_pairs(grid.names)):
        ids, markers = labels_of(replace(grid, headings=grid.headings[: grid.lead] + names))
        alleles = letters.Alleles(len(markers), hints.missing_calls, ("NA", "N", "0", ".", "-"))
        return letters.read_letters(grid, ids, markers, alleles, Spelling(alleles.allele, "an allele"), cells=2)
    repeats = Counter(grid.names)
    counts.refuse_headless(grid, lambda name: letters.pair_in(name) and repeats[name] > 1)
    ids, markers = labels_of(grid)
    alleles = letters.Alleles(len(markers), hints.missing_calls)
    return letters.read_letters(grid, ids, markers, alleles, alleles.calls)


def _holds_letters(grid: Grid) -> bool:
    cells = Counter(chain.from_iterable(row[grid.lead :] for row in grid.sample))
    calls = {cell: count for cell, count in cells.items() if cell.lower() not in MISSING_WORDS}
    spelt = sum(count for cell, count in calls.items() if cell.upper().isupper() and letters.pair_in(cell))
    return 2 * spelt > sum(calls.values())


def _rows_are_markers(grid: Grid, hints: Hints) -> bool:
    if hints.rows:
        return hints.rows == "markers"
    if {"chromosome", "position"} & maps.roles_of(grid.headings[: _with_lead(grid, True).lead]).keys():
        return True
    known_markers = (
        hints.known_markers if len(hints.known_markers) or not hints.map else maps.read_map(hints.map)["marker"]
    )
    on_both = False
    for known, are_markers in ((hints.known_ids, False), (known_markers, True)):
        if len(known):
            down, across = _shares(grid.leads[1][:, 0], known), _shares(grid.names, known)
            if down != across:
                return down == are_markers
            on_both |= down
    heading = squeezed(grid.headings[0])
    if heading in ID_HEADINGS or maps.roles_of([heading]):
        return heading not in ID_HEADINGS
    if on_both:
        raise InputError(
            f"The rows and the columns of {grid.path} have the same kind of names, so either may be the individuals. "
            "Add --rows individuals or --rows markers."
        )
    if len(grid.leads[0]) > len(grid.names):
        progress.warn(f"The rows of {grid.path} are read as individuals. If they are markers, add --rows markers.")
    return False


def _has_numbers(grid: Grid) -> bool:
    return any(row[-1][-1:].isdecimal() for row in grid.sample)


def _has_fractions(cells: Array) -> bool:
    return any(re.fullmatch(r"\d*[.,]\d*[1-9]\d*", own) for own in cells if not own.isdecimal())


def _shares(names: Collection[str], known: Collection[str]) -> bool:
    return not set(names).isdisjoint(known)


def _with_lead(grid: Grid, by_marker: bool) -> Grid:
    """Columns after the first that describe the row, such as a marker's position or an animal's sex, hold no calls."""

    def describes(heading: str) -> bool:
        if by_marker:
            return squeezed(heading) in _ABOUT_MARKERS or bool(maps.roles_of([heading]))
        return squeezed(heading) in _ABOUT_INDIVIDUALS

    lead = list(takewhile(describes, grid.headings[1:]))
    for k, heading in enumerate(lead):
        cells = [cell for row in grid.sample for cell in row[k + 1 : k + 2]]
        if squeezed(heading) in ("a1", "a2") and not (all(map(str.isalpha, cells)) and _has_numbers(grid)):
            lead = lead[:k]  # A1 and A2 are individuals unless they hold letters beside numbers
    return grid if not lead and not by_marker else replace(grid, lead=1 + len(lead), by_marker=by_marker)


def labels_of(grid: Grid) -> tuple[Array, pd.DataFrame]:
    """The IDs and the marker table."""
    if "" in grid.names or not grid.names:
        column = grid.lead + [*grid.names, ""].index("") + 1
        raise InputError(f"{grid.path}, line {grid.header_line}: column {column:,} has no heading. Give it one.")
    if not grid.headings[0] and squeezed(grid.names[0]) in ID_HEADINGS:
        raise InputError(f"{grid.path}, line {grid.header_line}: the header is a name short of the lines under it.")
    cells, headings = grid.leads[1], grid.headings[: grid.lead]
    if len(cells) > 1 and all(re.fullmatch(r"[012][.,]\d+", own) for own in cells[:, 0]):
        raise InputError(f"The first column of {grid.path} holds dosages, not names. Add a column of IDs before it.")
    if not grid.by_marker:
        plain = [squeezed(own) for own in headings]
        named = [k for k, own in enumerate(plain) if own in ID_HEADINGS]
        return cells[:, named[0] if named and plain[0] in {"", *_ABOUT_INDIVIDUALS} else 0], marker_table(grid.names)
    roles = maps.roles_of(headings)
    if 0 not in roles.values():
        roles = {"marker": 0} | roles
    if "position" in roles and _has_fractions(cells[:, roles["position"]]):
        progress.warn(f"The positions in {grid.path} are not whole base pairs, so they are not used.")
        del roles["position"]
    return np.array(grid.names, object), maps.markers_of(grid.lead_table(), roles)


def write_genotype_table(genotypes: Genotypes, path: Path) -> None:
    """A row an individual, with commas if the name has .csv and else tabs, and the map beside it."""
    mark = "," if ".csv" in path.name.lower() else "\t"
    header = tables.joined(["id", *genotypes.markers["marker"].tolist()], mark)
    leads = [tables.joined([own], mark) for own in genotypes.ids]
    writing.write_dosages(path, header, leads, genotypes, mark.encode(), b"NA")
    maps.write_map(genotypes.markers, maps.beside(path))
