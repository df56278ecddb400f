"""Files of regions for haplotype blocks: BED, GFF or GTF, `chr:begin-end` lines, or a table with named columns."""

import re
from itertools import chain
from pathlib import Path

import pandas as pd

from genomerit.data.blocks import ByRegions
from genomerit.errors import InputError
from genomerit.formats import files, genes
from genomerit.formats.tabular.spreadsheet_text import restore
from genomerit.formats.tabular.tables import read_table

_RANGE = re.compile(r"(?P<chromosome>\S+?):(?P<start>\d[\d,]{0,30})\D(?P<end>\d[\d,]{0,30})(?:\s+(?P<name>\S.*))?")
_BED = re.compile(
    r"(?P<chromosome>\S+)\s+(?P<start>\d{1,30})\s+(?P<end>\d{1,30})(?:\s+(?P<name>[^\t]*?)(?:\t.*| +[-\d.].*)?)?"
)
_NOT_DATA = re.compile(r"$|#|track\b|browser\b")
_HEADINGS = {
    "chromosome": ("chromosome", "chrom", "chr"),
    "start": ("start", "begin"),
    "end": ("end", "stop"),
    "name": ("block", "name", "gene"),
}


def read_regions(path: Path) -> ByRegions:
    """Each gets a unique name. Positions count from 1 and both ends are included."""
    synonyms: dict[str, str] = {}
    with files.open_text(path) as stream:
        lines = ((number, text) for number, line in enumerate(stream, 1) if not _NOT_DATA.match(text := line.strip()))
        if (first := next(lines, None)) is None:
            raise InputError(f"{path} holds no regions.")
        if genes.FEATURE.fullmatch(first[1]):
            regions, synonyms = genes.read_genes(chain([first], lines), path)
        elif _RANGE.fullmatch(first[1]) or _BED.fullmatch(first[1]):
            regions = pd.DataFrame([_region(line, number, path) for number, line in chain([first], lines)])
        else:
            regions = _named_columns(path)
    if (backwards := regions[regions["end"] < regions["start"] - 1]).size:
        raise InputError(f"{path}, line {backwards['line'].iloc[0]}: the region ends before it starts.")
    places = regions["chromosome"] + ":" + regions["start"].astype(str) + "-" + regions["end"].astype(str)
    names = regions["name"].mask(regions["name"].isin(("", ".")), places)
    names = names.mask(names.duplicated(keep=False) & (names != places), names + ":" + places)
    return ByRegions(regions.assign(name=names).drop_duplicates("name").drop(columns="line"), synonyms)


def _region(line: str, number: int, path: Path) -> dict[str, object]:
    bed = _BED.fullmatch(line)
    if not (match := bed or _RANGE.fullmatch(line)):
        raise InputError(
            f"{path}, line {number}: {line[:60]!r} is not a region. "
            "Write 'chromosome:begin-end', or BED's chromosome, start and end."
        )
    start, end = (min(int(match[name].replace(",", "")), 2**62) for name in ("start", "end"))
    start += bool(bed)  # BED counts from 0 and leaves out its end
    name = restore(match["name"] or "")
    return {"chromosome": match["chromosome"], "start": start, "end": end, "name": name, "line": number}


def _named_columns(path: Path) -> pd.DataFrame:
    table = read_table(path)
    by_lower_case = {name.lower(): name for name in table.names}
    found = {
        role: next((by_lower_case[own] for own in names if own in by_lower_case), "")
        for role, names in _HEADINGS.items()
    }
    if not (found["chromosome"] and found["start"] and found["end"]):
        raise InputError(
            f"{path} is not a file of regions. Give BED, GFF, lines of 'chromosome:begin-end', "
            "or a table with the columns chromosome, start and end."
        )
    regions = pd.DataFrame({"chromosome": table.text(found["chromosome"]), "line": table.lines})
    for role in ("start", "end"):
        positions = table.numbers(found[role])
        table.refuse(found[role], ~(positions % 1 == 0) | (abs(positions) > 2**62), "is not a position in bases.")
        regions[role] = positions.astype("int64")
    return regions.assign(name=table.text(found["name"]) if found["name"] else "")
