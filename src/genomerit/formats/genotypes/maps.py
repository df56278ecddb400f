"""Marker maps: names, places and perhaps alleles, for genotype files that do not hold their own."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import COLUMNS, completed_alleles, is_numbered, marker_table
from genomerit.data.table import Table
from genomerit.errors import InputError, some
from genomerit.formats.tabular import tables
from genomerit.formats.tabular.layout import distinct, squeezed

_HEADINGS = {
    "marker": "marker|markers|markername|markerid|snp|snps|snpid|snpname|rs|rsid|name|locus|variant|id",
    "chromosome": "chromosome|chrom|chr|chrid|lg|linkagegroup",
    "position": "position|positionbp|pos|posbp|bp|bppos|bpposition|mapinfo|location|physicalposition",
    "allele": "allele|alt|a1|counted|countedallele",
    "other_allele": "otherallele|ref|a2",
}
_PLINK = {
    4: ["chromosome", "marker", "cM", "position"],
    6: ["chromosome", "marker", "cM", "position", "allele", "other_allele"],
}
IN_FOLDER = "markers.map"
_HEADER = ["SNP_ID", "CHR", "POS", "allele", "other_allele"]  # the first three as BLUPF90 wants them


def roles_of(headings: Sequence[str]) -> dict[str, int]:
    """Which of the headings names each column of the marker table. The likelier spelling wins."""
    plain = [squeezed(heading) for heading in headings]
    roles = {
        role: plain.index(found[0])
        for role, spellings in _HEADINGS.items()
        if (found := [own for own in spellings.split("|") if own in plain])
    }
    if "counted" in plain and "alt" in plain:  # in PLINK's traw, ALT is the allele that is not counted
        roles |= {"allele": plain.index("counted"), "other_allele": plain.index("alt")}
    return roles


def read_map(path: Path, names: Collection[str] = ()) -> pd.DataFrame:
    """A marker table in the file's order. `names` shows which column is which where the headings do not."""

    def is_data(cells: list[str]) -> bool:
        return bool(re.fullmatch(r"-?[\d.]+(e\+?\d+)?", cells[-1])) or path.suffix == ".bim"

    table = tables.read_table(path, _HEADINGS["chromosome"].split("|"), headless=is_data)
    roles, width = roles_of(table.names), len(table.names)
    if not any(table.names) and width in _PLINK and not _names_come_first(table):
        roles = roles_of(_PLINK[width])
    table = replace(table, cells=table.cells.set_axis(distinct(table.names), axis=1))
    if "marker" not in roles:
        columns = [k for k in range(min(width, 2)) if k not in roles.values()]
        texts = {k: pd.Index(table.text(table.names[k])) for k in columns}
        if columns:
            roles["marker"] = max(columns, key=lambda k: (texts[k].isin(list(names)).sum(), texts[k].nunique()))
    rest = [k for k in range(width) if k not in roles.values()]
    if width == 3 and not any(squeezed(table.names[k]) == "cm" for k in rest):
        roles |= dict(zip([role for role in COLUMNS[1:3] if role not in roles], rest, strict=False))
    if not {"marker", "chromosome", "position"} <= roles.keys():
        raise InputError(
            f"{path} is not a map that can be read: its columns are {some(table.names, 8)}. "
            "Head three of them marker, chromosome and position (in base pairs)."
        )
    return markers_of(table, roles)


def _names_come_first(table: Table) -> bool:
    """Unlike in PLINK's maps, which start with the chromosome and may leave every name as a dot."""
    first, second = (table.cells.iloc[:, k] for k in range(2))
    return first.nunique() > second.nunique() and not second.eq(".").any()


def markers_of(table: Table, roles: dict[str, int]) -> pd.DataFrame:
    """The marker table in these columns of a user's table."""
    names = {role: table.names[k] for role, k in roles.items()}
    columns = {role: (table.levels if role == "chromosome" else table.text)(name) for role, name in names.items()}
    if "chromosome" in names:  # a spreadsheet may have taken the labels for numbers
        which, labels = pd.factorize(columns["chromosome"])
        columns["chromosome"] = np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", own) for own in labels], object)[which]
    if "position" in names:
        positions = columns["position"] = table.numbers(names["position"])
        wrong = (positions % 1 > 0) | (abs(positions) > 2**53)
        table.refuse(names["position"], wrong, "is not a position in base pairs. Give whole numbers.")
    return marker_table(pd.DataFrame(columns))


def with_map(genotypes: Genotypes, path: Path) -> Genotypes:
    """Places come from the map, and alleles too where the genotypes name none. Only nameless markers go by order."""
    own = genotypes.markers
    mapped = read_map(path, own["marker"])
    if is_numbered(own):
        if len(mapped) != len(own):
            raise InputError(
                f"{genotypes.source} has {len(own):,} markers without names, and {path} lists {len(mapped):,}. "
                "Give the map that lists just those markers, in their order."
            )
        rows = np.arange(len(own))
        own = own.assign(marker=mapped["marker"])
    else:
        rows = pd.Index(mapped["marker"]).get_indexer(pd.Index(own["marker"]))
    if not (found := rows >= 0).any():
        raise InputError(
            f"{path} has none of the markers of {genotypes.source}. Its markers are named like "
            f"{some(mapped['marker'][:2])}, and the genotypes' like {some(own['marker'][:2])}."
        )
    if not found.all():
        progress.warn(f"{path} lacks {(~found).sum():,} of the markers: {some(own['marker'][~found], 3)}.")
    mapped = mapped.iloc[rows].reset_index(drop=True)
    mapped.loc[~found, ["allele", "other_allele"]] = ""
    places = {name: own[name].mask(found, mapped[name]) for name in ("chromosome", "position")}
    return replace(genotypes, markers=completed_alleles(own.assign(**places), mapped))


def beside(path: Path) -> Path:
    """The map that is written with a genotype file, and read with it: herd.csv.map for herd.csv."""
    return path.with_name(f"{path.name}.map")


def write_map(markers: pd.DataFrame, path: Path, headings: Sequence[str] = _HEADER) -> None:
    filled = markers.replace({name: {"": "0"} for name in ("chromosome", "allele", "other_allele")})
    tables.write_table(filled.iloc[:, : len(headings)].set_axis(list(headings), axis=1), path, "\t")
