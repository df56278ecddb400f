"""A verb's inputs, each of which may be a path or already in memory."""

import os
from collections.abc import Collection
from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.data.genotypes import Genotypes
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats.genotypes.hints import Hints
from genomerit.formats.genotypes.registry import adjusted, read_genotype_files
from genomerit.formats.tabular.tables import read_table
from genomerit.tasks.options.base import path
from genomerit.tasks.options.reading import GenotypeOptions
from genomerit.tasks.outcome import PathLike
from genomerit.tasks.run import running

GenotypeSource = Genotypes | PathLike
TableSource = pd.DataFrame | PathLike


@GenotypeOptions.documents
def read_genotypes(source: PathLike, **options: Any) -> Genotypes:
    """Read a genotype file, or a glob of files with one chromosome each."""
    parsed = GenotypeOptions.parse(options)
    with running("read", parsed):
        return genotypes_from(source, parsed)


def genotypes_from(
    source: GenotypeSource,
    options: GenotypeOptions,
    known_ids: Collection[str] = (),
    known_markers: Collection[str] = (),
) -> Genotypes:
    """The known names, from the phenotypes or a model, prove which way round a table is."""
    hints = Hints(
        map=options.map,
        ploidy=options.ploidy,
        missing_calls=options.missing_call,
        rows=options.rows,
        hard_calls=options.hard_calls,
        allele_coding=options.allele_coding,
        known_ids=known_ids,
        known_markers=known_markers,
    )
    if isinstance(source, str | os.PathLike):
        with progress.stage("read"):
            source = read_genotype_files(os.fspath(source), options.format, hints)
        progress.say(f"Read {source.shape[0]:,} individuals and {source.shape[1]:,} markers from {source.source}.")
    elif not isinstance(source, Genotypes):
        raise InputError("Genotypes must be a path or a Genotypes. For an array, use Genotypes.from_array.")
    else:
        source = adjusted(source, hints)
    progress.count("individuals", source.shape[0])
    progress.count("markers", source.shape[1])
    return source


def table_from(source: TableSource, expected: Collection[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source, "the phenotypes")
    if not isinstance(source, str | os.PathLike):
        raise InputError("Phenotypes must be a path or a pandas DataFrame.")
    with progress.stage("read"):
        return read_table(path(source), expected)
