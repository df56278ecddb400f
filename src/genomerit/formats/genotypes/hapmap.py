"""HapMap: eleven lead columns, then a marker's two-letter or IUPAC calls. The second listed allele is counted."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.data.collector import Collector
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import rows_of
from genomerit.errors import InputError
from genomerit.formats.genotypes import letters, table, writing
from genomerit.formats.genotypes.grid import Grid
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.tabular.layout import squeezed

_LEAD = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode".split()  # noqa: SIM905


def read_hapmap(path: Path, hints: Hints) -> Genotypes:
    grid = replace(Grid.open(path), lead=len(_LEAD), by_marker=True)
    if not grid.names or squeezed(grid.headings[1]) not in ("alleles", "allele"):
        raise InputError(f"{path} is not a HapMap file, whose header starts with {' '.join(_LEAD)}.")
    grid = replace(grid, headings=[*_LEAD, *grid.names])
    ids, markers = table.labels_of(grid)
    alleles, collector = (
        letters.Alleles.with_gaps(len(markers), hints.missing_calls),
        Collector(len(ids), len(markers), str(path)),
    )
    # '-' is a deletion only where the marker lists it, and TASSEL writes '0' for its heterozygote.
    spelling = replace(alleles.calls, meaning=lambda cell: alleles.call("+-" if cell == "0" else cell))
    which, lists = pd.factorize(grid.leads[1][:, 1])
    gapless, several = np.array(["-" not in own for own in lists])[which], np.zeros(len(markers), np.bool_)
    for start, pairs in grid.blocks(spelling):
        own = np.arange(start, start + len(pairs))
        if "-" in alleles.names:
            pairs[letters.holding(pairs, alleles.allele("-")) & gapless[own, None]] = 0
        copies = alleles.copies(pairs, own[:, None])
        several[own] = copies.max(axis=1).max(axis=1) == letters.THIRD
        collector.put_codes(start, 0, letters.calls_of(copies).T)
    listed = np.array([own if len(own := text.split("/")) == 2 else ["", ""] for text in lists], object)
    listed = np.where(listed == "N", "", listed)[which]
    genotypes = Genotypes.collected(ids, markers, collector)
    genotypes = alleles.named(genotypes, markers.assign(allele=listed[:, 1], other_allele=listed[:, 0]))
    progress.drop("markers", "more than two alleles", markers["marker"][several])
    return genotypes.take_markers(np.flatnonzero(~several)) if several.any() else genotypes


def write_hapmap(genotypes: Genotypes, path: Path) -> None:
    spellings, firsts = letters.spellings(genotypes, "\t{}{}", "N", f"[{re.escape(letters.LETTERS)}]")
    leads = [
        f"{name}\t{f'{other}/{allele}'.strip('/') or 'A/B'}\t{chromosome or 0}\t{position}\t+\tNA\tNA\tNA\tNA\tNA\tNA"
        for name, chromosome, position, allele, other in rows_of(genotypes.markers)
    ]

    def cells_of(piece: slice) -> writing.Cells:
        return writing.Cells(spellings, genotypes.calls.codes(piece), firsts[piece, None])

    writing.write_lines(path, "\t".join([*_LEAD, *genotypes.ids]), leads, cells_of, genotypes.pieces())
