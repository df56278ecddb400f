"""PLINK's text files: ped and tped, with two alleles a call, and raw, with counts."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import marker_table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import counts, letters, maps, plink_lists, writing
from genomerit.formats.genotypes.grid import Grid, Spelling
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.tabular import layout

_LEAD = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
_TPED_LEAD = ["chromosome", "marker", "cM", "position"]
_NO_ALLELE = ("0", "N", ".")
_RAW_NAME = re.compile(r"(.*)_([^_(]+)(?:\(/(.*)\))?")


def _ids(grid: Grid) -> list[str]:
    return plink_lists.individual_ids(list(grid.leads[1][:, 0]), list(grid.leads[1][:, 1]), grid.path)


def companion_of(path: Path, suffix: str) -> Path:
    return (path.with_suffix("") if path.suffix == ".gz" else path).with_suffix(suffix)


def read_ped(path: Path, hints: Hints) -> Genotypes:
    if not (listing := hints.map or companion_of(path, ".map")).exists():
        raise InputError(f"{path} needs its map, but there is no {listing}. Name it with --map.")
    markers = maps.read_map(listing)
    file = files.TextFile(path)
    with file.open() as stream:
        first = next((line.split() for line in stream if line.strip() and line[0] != "#"), [])[len(_LEAD) :]
    compound = len(first) == len(markers) and all(len(own) == 2 for own in first)
    if not compound and len(first) != 2 * len(markers):
        raise InputError(
            f"{path} has {len(first):,} alleles on its first line, but the {len(markers):,} markers of {listing} "
            f"need {2 * len(markers):,}. Give the map that was written with it."
        )
    cells, alleles = 1 if compound else 2, letters.Alleles(len(markers), hints.missing_calls, _NO_ALLELE)

    def meaning(cell: str) -> float:
        if not compound:
            return alleles.allele(cell)
        return float(letters.paired(*map(alleles.allele, cell))) if len(cell) == 2 else np.inf

    grid = Grid(file, layout.BLANKS, 0, [*_LEAD, *np.repeat(np.asarray(markers["marker"]), cells)], len(_LEAD))
    return letters.read_letters(grid, _ids(grid), markers, alleles, Spelling(meaning, "an allele"), cells)


def write_ped(genotypes: Genotypes, path: Path) -> None:
    writing.write_calls(
        path, None, plink_lists.fam_lines(genotypes), genotypes, *letters.spellings(genotypes, " {} {}", "0", r"\S+")
    )
    plink_lists.write_bim(genotypes.markers, companion_of(path, ".map"), alleles=False)


def read_tped(path: Path, hints: Hints) -> Genotypes:
    ids = plink_lists.read_fam(companion_of(path, ".tfam"))
    headings = [*_TPED_LEAD, *ids.repeat(2)]
    grid = Grid(files.TextFile(path), layout.BLANKS, 0, headings, len(_TPED_LEAD), by_marker=True)
    markers = maps.markers_of(grid.lead_table(), maps.roles_of(_TPED_LEAD))
    alleles = letters.Alleles(len(markers), hints.missing_calls, _NO_ALLELE)
    return letters.read_letters(grid, ids, markers, alleles, Spelling(alleles.allele, "an allele"), cells=2)


def read_raw(path: Path, hints: Hints) -> Genotypes:
    """Each heading ends with the counted allele. Dominance columns are left out."""
    grid = replace(Grid.open(path), lead=len(_LEAD))
    if [own.lstrip("#") for own in grid.headings[: len(_LEAD)]] != _LEAD:
        raise InputError(f"{path} is not a PLINK raw file, whose header starts with {' '.join(_LEAD)}.")
    matches = [_RAW_NAME.fullmatch(name) for name in grid.names]
    parts = [own.groups("") for own in matches if own and re.fullmatch(r"[A-Z]+|[0-4.*+-]|<.*>", own[2])]
    if len(parts) < len(matches):  # the suffixes were taken off
        parts = [(name, "", "") for name in grid.names]
    frame = pd.DataFrame(parts, columns=["marker", "allele", "other_allele"])
    kept = np.flatnonzero(frame["allele"] != "HET")
    genotypes = counts.read_counts(grid, np.array(_ids(grid), object), frame, hints, counts.as_written)
    genotypes = genotypes if len(kept) == len(frame) else genotypes.take_markers(kept)
    return replace(genotypes, markers=marker_table(genotypes.markers))


def write_raw(genotypes: Genotypes, path: Path) -> None:
    names = genotypes.markers["marker"] + "_" + genotypes.markers["allele"].replace("", "0")
    writing.write_dosages(
        path, " ".join([*_LEAD, *names.tolist()]), plink_lists.fam_lines(genotypes), genotypes, b" ", b"NA"
    )
    maps.write_map(genotypes.markers, maps.beside(path))
