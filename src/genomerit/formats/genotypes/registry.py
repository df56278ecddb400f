"""The genotype formats by name. A new one is a module beside this and a line in FORMATS."""

import glob
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.data.collector import MOST_PLOIDY
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import is_numbered, map_order, marker_table, natural_key, numbered_markers
from genomerit.errors import InputError, did_you_mean, some
from genomerit.formats import files
from genomerit.formats.genotypes import (
    bcf,
    bed,
    blupf90,
    fimpute,
    final_report,
    findhap,
    gvchap,
    hapmap,
    maps,
    pgen,
    plink_text,
    table,
    vcf,
)
from genomerit.formats.genotypes.hints import NO_HINTS, Hints
from genomerit.formats.tabular import tables

_PLOIDIES = range(1, MOST_PLOIDY + 1)
_BLANKS, _BREAKS = r"\s", r"[\t\r\n]"


@dataclass(frozen=True)
class Format:
    read: Callable[[Path, Hints], Genotypes]
    write: Callable[[Genotypes, Path], None] | None = None
    suffixes: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    """The suffixes of the files that belong with it."""
    signature: bytes | None = None
    """A pattern for how its files begin, if that proves the format."""
    reads_map: bool = False
    """Its map has a layout of its own, which the reader deals with."""
    in_folder: str | None = None
    """The pattern of its files, if a folder may stand for them."""
    dosages: tuple[int, ...] | range = ()
    """The ploidies whose dosages it holds."""
    phase: bool = False
    sorted: bool = False
    """Other programs need its markers in map order."""
    not_in_ids: str = _BLANKS
    not_in_markers: str = _BLANKS


FORMATS = {
    "bed": Format(bed.read_bed, bed.write_bed, (".bed",), (".bim", ".fam"), sorted=True),
    "ped": Format(plink_text.read_ped, plink_text.write_ped, (".ped", ".ped.gz"), reads_map=True, sorted=True),
    "tped": Format(plink_text.read_tped, suffixes=(".tped", ".tped.gz")),
    "raw": Format(
        plink_text.read_raw, plink_text.write_raw, (".raw", ".raw.gz"), signature=rb"#?FID\sIID\sPAT\s", dosages=(2,)
    ),
    "pgen": Format(
        pgen.read_pgen, pgen.write_pgen, (".pgen",), (".pvar", ".psam"), dosages=(2,), phase=True, sorted=True
    ),
    "vcf": (
        _VCF := Format(
            vcf.read_vcf,
            vcf.write_vcf,
            (".vcf", ".vcf.gz", ".vcf.bgz"),
            signature=b"##fileformat=VCF",
            dosages=_PLOIDIES,
            phase=True,
            sorted=True,
            not_in_ids=_BREAKS,
        )
    ),
    "bcf": replace(_VCF, read=bcf.read_bcf, write=bcf.write_bcf, suffixes=(".bcf",), signature=b"BCF\x02"),
    "hapmap": Format(
        hapmap.read_hapmap,
        hapmap.write_hapmap,
        (".hmp", ".hmp.txt", ".hmp.gz", ".hmp.txt.gz", ".hapmap"),
        signature=rb'(?i)(#.*\n)*"?rs[#.]?"?\W"?alleles"?\W"?chrom"?\W"?pos"?\W"?strand"?\W"?assembly',
    ),
    "finalreport": Format(
        final_report.read_final_report, signature=rb'\s*"?\[(Header|Data)\]|(?=.*SNP Name)(?=.*Allele1)'
    ),
    "blupf90": Format(blupf90.read_blupf90, blupf90.write_blupf90),
    "fimpute": Format(
        fimpute.read_fimpute,
        fimpute.write_fimpute,
        signature=rb"(?i)\w+[ \t]+Chip[ \t]+\S+\s+\S+[ \t]+\d+[ \t]+\d",
        reads_map=True,
    ),
    "findhap": Format(findhap.read_findhap, findhap.write_findhap, reads_map=True, not_in_ids=_BREAKS),
    "gvchap": Format(gvchap.read_gvchap, gvchap.write_gvchap, in_folder="geno_*"),
    "gvchap-phased": Format(gvchap.read_phased),
    "centred": Format(table.read_centred_table),
    "table": Format(
        table.read_genotype_table,
        table.write_genotype_table,
        (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"),
        dosages=_PLOIDIES,
        not_in_ids=_BREAKS,
        not_in_markers=_BREAKS,
    ),
}
_LISTINGS = {".ped": ".map", ".tped": ".tfam"}
_NOT_GENOTYPES = (
    ".tbi",
    ".csi",
    ".log",
    ".map",
    ".bim",
    ".fam",
    ".tfam",
    ".pvar",
    ".psam",
    ".snp_info",
    ".concordance.csv",
)


def _named(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"There is no genotype format {name!r}. {did_you_mean(name, FORMATS)}")
    return FORMATS[name]


def read_genotype_files(pattern: str | Path, format_name: str | None = None, hints: Hints = NO_HINTS) -> Genotypes:
    """One file, a PLINK prefix, or a glob of files that hold the same individuals' different markers."""
    declared = None if format_name is None else _named(format_name)
    if declared and declared.in_folder and (folder := Path(pattern).expanduser()).is_dir():
        listings = [own for own in (folder / maps.IN_FOLDER, folder / gvchap.MAP) if own.exists()]
        pattern = Path(glob.escape(str(folder)), declared.in_folder)
        hints = replace(hints, map=hints.map or next(iter(listings), None))
    parts, unmapped = [], hints
    for path in _paths(str(pattern)):
        own = declared or _detect(path)
        parts.append(own.read(path, hints))
        if own.reads_map:
            unmapped = replace(hints, map=None)
        elif maps.beside(path).is_file():
            parts[-1] = maps.with_map(parts[-1], maps.beside(path))
    return adjusted(parts[0] if len(parts) == 1 else _join(parts, str(pattern)), unmapped)


def adjusted(genotypes: Genotypes, hints: Hints) -> Genotypes:
    """After the options that apply to genotypes from any source."""
    if hints.ploidy not in (None, genotypes.ploidy):
        raise InputError(f"{genotypes.source} has ploidy {genotypes.ploidy}, so --ploidy {hints.ploidy} cannot apply.")
    genotypes = genotypes if hints.map is None else maps.with_map(genotypes, hints.map)
    return genotypes.with_hard_calls() if hints.hard_calls else genotypes


def _paths(pattern: str) -> list[Path]:
    for suffix in ("", ".bed", ".pgen", ".ped"):
        if (path := Path(pattern + suffix).expanduser()).exists():
            return [path]
    matches = glob.glob(str(Path(pattern).expanduser()))  # noqa: PTH207 (the pattern may be absolute)
    wanted = [name for name in matches if len(matches) == 1 or not name.endswith(_NOT_GENOTYPES)]
    if not wanted:
        raise InputError(f"There is no file {pattern}. Check its name and folder.")
    return [Path(name) for name in sorted(wanted, key=natural_key)]


def files_of(pattern: str | Path) -> list[Path]:
    """Every file that reading the pattern may open."""
    found = []
    for path in _paths(str(pattern)):
        own = _by_suffix(path)
        found += [path, maps.beside(path)]
        found += (
            [plink_text.companion_of(path, _LISTINGS[own.suffixes[0]])] if own and own.suffixes[0] in _LISTINGS else []
        )
        found += [*(path.iterdir() if path.is_dir() else ())]
        found += [path.with_suffix(suffix) for suffix in (own.suffixes[0], *own.companions)] if own else []
    return found


def is_named_by_suffix(path: Path) -> bool:
    return _by_suffix(path) not in (None, FORMATS["table"])


def _by_suffix(path: Path) -> Format | None:
    return next((own for own in FORMATS.values() if path.name.lower().endswith(own.suffixes + own.companions)), None)


def _detect(path: Path) -> Format:
    if path.is_dir():
        held = [own.name for own in sorted(path.iterdir()) if is_named_by_suffix(own)]
        remedy = f"Give a genotype file in it: {some(held)}" if held else "Give a genotype file, or add --format"
        raise InputError(f"{path} is a folder. {remedy}.")
    if (known := _by_suffix(path)) and known is not FORMATS["table"]:
        return known
    with files.open_bytes(path) as stream:
        head = stream.read(4096).removeprefix(b"\xef\xbb\xbf")
    return next((own for own in FORMATS.values() if own.signature and re.match(own.signature, head)), FORMATS["table"])


def _join(parts: list[Genotypes], pattern: str) -> Genotypes:
    first = parts[0]
    for k, part in enumerate(parts):
        rows = first.rows_among(part.ids, part.source, "To merge batches, list them for `genomerit convert`.")
        if (part.ids != first.ids).any():
            parts[k] = part.take_individuals(rows)
    markers = pd.concat([part.markers for part in parts], ignore_index=True)
    if all(is_numbered(part.markers) for part in parts):
        markers["marker"] = numbered_markers(len(markers))["marker"]
    if (repeated := markers["marker"][markers.duplicated(["marker", "chromosome", "position"])]).size:
        raise InputError(f"More than one of the files {pattern} holds {some(repeated)}. Narrow the pattern.")
    return Genotypes.side_by_side(parts, marker_table(markers), pattern)


def format_to_write(path: Path, format_name: str | None) -> str:
    writable = {name: own for name, own in FORMATS.items() if own.write}
    if format_name is None:
        format_name = next((name for name, own in writable.items() if path.name.lower().endswith(own.suffixes)), None)
    if format_name is None:
        raise InputError(f"The name {path} does not say what to write. Add --to, with one of {', '.join(writable)}.")
    if format_name not in writable:
        raise InputError(f"Genotypes cannot be written as {format_name!r}. {did_you_mean(format_name, writable)}")
    if is_named_by_suffix(path) and _by_suffix(path) is not FORMATS[format_name]:
        raise InputError(f"The name {path} is that of another format than {format_name}. Change it, or --to.")
    return format_name


def check_names(genotypes: Genotypes, name: str, as_given: bool = False) -> None:
    """Refuse IDs, markers and chromosomes whose names this format cannot hold."""
    own = FORMATS[name]
    in_markers = own.not_in_ids if as_given and name == "vcf" else own.not_in_markers
    texts = {"ID": (genotypes.ids, own.not_in_ids)}
    texts |= {kind: (np.asarray(genotypes.markers[kind]), in_markers) for kind in ("marker", "chromosome")}
    for kind, (listed, pattern) in texts.items():
        if re.search(pattern, "".join(listed.tolist())):
            unfit = some([text for text in dict.fromkeys(listed) if re.search(pattern, text)])
            cause = "tab or line break" if pattern == _BREAKS else "blanks"
            remedy = "Rename it." if pattern == _BREAKS else "Rename it, or write a table (.csv)."
            raise InputError(
                f"The {name} format cannot hold the {kind} {unfit}, whose {cause} would split it. {remedy}"
            )


def write_genotype_files(
    genotypes: Genotypes,
    path: Path,
    format_name: str | None = None,
    *,
    inputs: Collection[Path] = (),
    overwrite: bool = False,
    as_given: bool = False,
    reports: Mapping[str, pd.DataFrame] | None = None,
) -> list[Path]:
    """Write the file and its companions, whole or not at all. Returns their paths. `inputs` are never replaced.

    Each of the `reports` is written beside the file, as <file>.<name>.csv. With `as_given`, a VCF's markers keep
    their order and any blanks in their names, which genomerit reads but other programs may not.
    """
    name = format_to_write(path, format_name)
    own = FORMATS[name]
    check_names(genotypes, name, as_given)
    if genotypes.amounts and genotypes.ploidy not in own.dosages:
        genotypes.require_calls(f"The {name} format")
        progress.warn(f"The {name} format holds no dosages, so the called genotypes were written.")
        genotypes = genotypes.with_hard_calls()
    if genotypes.phase and not own.phase:
        progress.say(f"The {name} format holds no phase. VCF and pgen do.")
    if own.sorted and not as_given and (order := map_order(genotypes.markers)) is not None:
        genotypes = genotypes.take_markers(order)
    if own.companions and path.suffix != own.suffixes[0]:  # a prefix, as PLINK takes
        path = path.with_name(path.name + own.suffixes[0])
    assert own.write
    with files.placing(path, inputs, overwrite) as (staged, placed):
        own.write(genotypes, staged)
        for title, frame in (reports or {}).items():
            tables.write_table(frame, staged.with_name(f"{staged.name}.{title}.csv"))
    return placed
