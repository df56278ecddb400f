"""The genotype, haplotype, map and phenotype files that a parameter file names, read and joined by ID."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.compute.packed import Packed
from genomerit.data.genotypes import Genotypes
from genomerit.data.haplotypes import by_first_appearance
from genomerit.data.markers import marker_table
from genomerit.data.table import Table
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.genotypes import maps
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.genotypes.registry import FORMATS
from genomerit.formats.gvchap import haplotype_files
from genomerit.formats.gvchap.parameters import Counted, Parameters
from genomerit.formats.tabular import tables
from genomerit.formats.tabular.spreadsheet_text import restore


@dataclass(frozen=True, eq=False)
class Population:
    genotypes: Genotypes
    """Without SNP files, the individuals on one marker that does not vary."""
    labels: Array | None
    """(blocks, individuals, 2) haplotypes, numbered as they first appear."""
    block_chromosomes: list[str]


def read_population(parameters: Parameters) -> Population:
    """Individuals come in the order of the first file. The files decide the counts; those typed are only compared."""
    needed = parameters.terms != ["haplotype"]
    genotypes = None
    if parameters.snp_files and (needed or all(path.is_file() for _, path in parameters.snp_files)):
        genotypes = _read_snps(parameters.snp_files, parameters.map)
    labels, chromosomes = [], []
    for count, path in parameters.haplotype_files:
        own = haplotype_files.read(path, parameters.missing_haplotype)
        _compare(count, len(own.names), "blocks", path)
        genotypes = genotypes or Genotypes(own.ids, marker_table([""]), Packed.zeros(len(own.ids), 1), source=str(path))
        labels.append(by_first_appearance(own.labels[genotypes.rows_among(own.ids, path)].swapaxes(0, 1)))
        chromosomes += own.chromosomes
    assert genotypes
    _compare(parameters.individuals, genotypes.shape[0], "individuals", genotypes.source)
    return Population(genotypes, np.concatenate(labels) if labels else None, chromosomes)


def _compare(given: int | None, found: int, what: str, source: Path | str) -> None:
    if given not in (None, found):
        progress.warn(f"{source} has {found:,} {what}, not {given:,} as the parameter file says. All were used.")


def _read_snps(listed: list[Counted], map_path: Path | None) -> Genotypes:
    parts: list[Genotypes] = []
    for number, (count, path) in enumerate(listed, 1):
        part = FORMATS["gvchap"].read(path, Hints(rows="individuals"))
        _compare(count, part.shape[1], "SNPs", path)
        part = replace(part, markers=part.markers.assign(chromosome=haplotype_files.chromosome_of(path) or str(number)))
        parts.append(part.take_individuals(parts[0].rows_among(part.ids, path)) if parts else part)
    markers = marker_table(pd.concat([part.markers for part in parts]))
    source = parts[0].source if len(parts) == 1 else f"{parts[0].source} (with the other geno_snp files)"
    genotypes = Genotypes.side_by_side(parts, markers, source)
    if map_path is None:
        return genotypes
    mapped = maps.read_map(map_path, markers["marker"])
    absent = markers["marker"][~markers["marker"].isin(mapped["marker"])]
    if len(mapped) != len(markers) or not len(absent):
        return maps.with_map(genotypes, map_path)
    same = (mapped["marker"] == markers["marker"]).sum()
    if same + len(absent) < len(markers):  # the names that both have are in different places
        return maps.with_map(genotypes, map_path)
    progress.warn(f"{map_path} has other names for the SNPs {some(absent, 3)}, so it was matched to them by order.")
    return replace(genotypes, markers=mapped)


def read_phenotypes(parameters: Parameters) -> Table | None:
    """Cells are split at blanks and tabs alike, as these programs do. Failing that, it is read as any table is."""
    if (path := parameters.phenotypes) is None:
        return None
    with files.open_text(path) as stream:
        rows = {number: cells for number, line in enumerate(stream, 1) if (cells := line.split())}
    grid = list(rows.values())
    plain = len(grid) > 1 and len(set(map(len, grid))) == 1 and not set("".join(grid[0] + grid[1])) & set(',;|"')
    if plain:
        frame = pd.DataFrame(grid[1:], columns=grid[0], dtype=object).map(restore)
        table = Table(frame, np.array(list(rows)[1:]), str(path))
    else:
        table = tables.read_table(path)
    if (last_column := max([parameters.trait, *parameters.factors, *parameters.covariates])) > len(table.names):
        raise InputError(
            f"The parameter file asks for column {last_column}, but {path} has {len(table.names)}: "
            f"{some(table.names, 10)}. Columns count from 1, with the IDs first."
        )
    # Columns are chosen by number, so their headings need not differ.
    names = [own if table.names.index(own) == k else f"{own} (column {k + 1})" for k, own in enumerate(table.names)]
    return replace(table, cells=table.cells.set_axis(names, axis=1))
