"""GVCHAP's files, one a chromosome: SNP genotypes, and the phased alleles that its block tools take."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.data.collector import Collector, in_blocks
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import by_chromosome, marker_table, numbered_markers
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.genotypes import counts, digits, letters, maps, table, writing
from genomerit.formats.genotypes.grid import Grid
from genomerit.formats.genotypes.hints import NO_HINTS, Hints

MAP = "map.txt"


def _other_whole_numbers_missing(values: Array) -> Array:
    np.copyto(values, np.nan, where=((values < 0) | (values > 2)) & (np.rint(values) == values))
    return values


def read_gvchap(path: Path, hints: Hints = NO_HINTS) -> Genotypes:
    grid = Grid.open(path)
    counts.refuse_headless(grid, re.compile(r"-?\d").fullmatch)
    return counts.read_counts(grid, *table.labels_of(grid), hints, _other_whole_numbers_missing)


def read_phased(path: Path, hints: Hints = NO_HINTS) -> Genotypes:
    """An ID, then each marker's two alleles of one character each, with or without blanks. The header is optional."""
    file = files.TextFile(path)
    first, *rest = (line.digits.split() for line in islice(digits.lines_of(file, 1), 2))
    has_header = bool(rest) and [len(own) for own in first] != [len(own) for own in rest[0]]
    has_header &= any(re.search(r"[^\dACGTBDIN.?-]|\D\d", own) for own in first)

    def lines() -> digits.Lines:
        listed = islice(digits.lines_of(file, 1), has_header, None)
        return (replace(line, digits="".join(line.digits.split())) for line in listed)

    ids, width = digits.survey(lines())
    if width % 2:
        raise InputError(f"{next(lines()).place}: there are {width:,} alleles, but each marker needs two.")
    names = first if len(first) == width // 2 else letters.names_of_pairs(first) or []
    markers = marker_table(names) if has_header and len(names) == width // 2 else numbered_markers(width // 2)
    alleles, collector = (
        letters.Alleles(width // 2, hints.missing_calls, "N.?-"),
        Collector(len(ids), width // 2, str(path)),
    )
    spellings, numbers = np.full(256, digits.INVALID, np.uint8), np.zeros(256, np.float32)
    for own in "0123456789ACGTBDIN.?-":
        spellings[ord(own)] = ord(own)
    rows = (digits.of_length(line, line.decoded(spellings, "phased"), width) for line in lines())
    for start, block in in_blocks(rows):
        for byte in np.flatnonzero(np.bincount(block.ravel())):
            numbers[byte] = alleles.allele(chr(byte))
        pairs = letters.paired_columns(numbers[block])
        copies = alleles.copies(pairs, np.arange(width // 2))
        if len(alleles.names) > 3 and any(own.isdecimal() for own in alleles.names):
            raise InputError(
                f"{path} has the alleles {', '.join(sorted(alleles.names[1:]))}, and digits can name only two. "
                "Declare the code for a missing allele with --missing-call."
            )
        if copies.max() == letters.THIRD:
            row, column, _ = np.argwhere(copies == letters.THIRD)[0]
            place = f"{path}, individual {ids[start + row]!r}, marker {column + 1:,}"
            raise InputError(f"{place}: {alleles.third(column, pairs[row, column])}")
        collector.put_haplotypes(0, start, copies)
    genotypes = alleles.named(Genotypes.collected(ids, markers, collector))
    if alleles.names[-1].isdecimal():  # digits are codes, not names
        return replace(genotypes, markers=genotypes.markers.assign(allele="", other_allele=""))
    return genotypes


def write_gvchap(genotypes: Genotypes, folder: Path) -> None:
    """geno_<chromosome> for each, and the map in their order."""
    folder.mkdir(exist_ok=True)
    groups = by_chromosome(genotypes.markers, np.ones(genotypes.shape[1], np.bool_))
    if len(groups) == 1 and "" in groups:
        groups = {"0": np.arange(genotypes.shape[1])}
    names = [f"geno_{re.sub(r'[^A-Za-z0-9_.-]', '_', label) or 'unplaced'}" for label in groups]
    if len({own.lower() for own in names}) < len(names):
        raise InputError(f"Two chromosomes of {genotypes.source} would share a file name. Rename one in the map.")
    for name, columns in zip(names, groups.values(), strict=True):
        part = genotypes.take_markers(columns)
        header = "\t".join(["ID", *part.markers["marker"].tolist()])
        writing.write_dosages(folder / name, header, list(part.ids), part, b"\t", b"5")
    markers = genotypes.markers.iloc[np.concatenate(list(groups.values()))]
    maps.write_map(markers, folder / MAP, ["SNPID", "Chr", "Position"])
    maps.write_map(markers, folder / maps.IN_FOLDER)
