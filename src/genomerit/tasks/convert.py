"""`convert`: merge genotype files or change their format, or change a relationship matrix's."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.data.genotypes import Genotypes
from genomerit.data.merging import merge
from genomerit.errors import InputError, some
from genomerit.formats import files
from genomerit.formats.genotypes import registry
from genomerit.formats.relationships import matrix_files
from genomerit.tasks.options.base import path
from genomerit.tasks.options.reading import ConvertOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.reading import inputs
from genomerit.tasks.run import running


class Conversion(Results):
    """`genotypes` holds what was read and merged, and `concordance` how the repeated samples agree, if any do."""

    def __init__(self, genotypes: Genotypes, frames: dict[str, pd.DataFrame], summary: dict[str, Any]) -> None:
        super().__init__(frames, summary)
        self.genotypes = genotypes


@ConvertOptions.documents
def convert(genotypes: inputs.GenotypeSource | Sequence[inputs.GenotypeSource], **options: Any) -> Results:
    """Write genotypes in another format. Several inputs are merged by ID, marker name and allele."""
    parsed = ConvertOptions.parse(options)
    sources = list(genotypes) if isinstance(genotypes, Sequence) and not isinstance(genotypes, str) else [genotypes]
    if not sources:
        raise InputError("There are no genotypes to convert.")
    paths = [path(own) for own in sources if isinstance(own, str | os.PathLike)]
    with running("convert", parsed, genotypes=tuple(map(str, sources))) as summary:
        named = [matrix_files.format_of(own, parsed.format) for own in paths]
        if {"gcta", "npy"} & {*named, parsed.out and matrix_files.format_of(parsed.out, parsed.to)}:
            return Results({}, summary | {"written": _convert_matrix(paths, len(sources), parsed)})
        read = [own for source in paths for own in registry.files_of(source)] + ([parsed.map] if parsed.map else [])
        if parsed.out is not None:
            registry.format_to_write(parsed.out, parsed.to)
            files.check_replaceable(parsed.out, read, parsed.overwrite)
        if len(sources) == 1:
            herd, reports = inputs.genotypes_from(sources[0], parsed), {}
        else:
            herd, concordance = merge(inputs.genotypes_from(own, _options_for(own, parsed)) for own in sources)
            reports = {"concordance": concordance} if len(concordance) else {}
            progress.say(f"Merged them into {herd.shape[0]:,} individuals and {herd.shape[1]:,} markers.")
        summary["counts"] |= {"individuals": herd.shape[0], "markers": herd.shape[1]}
        if parsed.out is not None:
            with progress.stage("report"):
                summary["written"] = registry.write_genotype_files(
                    herd, parsed.out, parsed.to, inputs=read, overwrite=parsed.overwrite, reports=reports
                )
            _say_written(summary["written"])
        return Conversion(herd, reports, summary)


def _options_for(source: inputs.GenotypeSource, options: ConvertOptions) -> ConvertOptions:
    """Among several inputs, --format is for those whose suffix does not name one."""
    if isinstance(source, Genotypes) or not registry.is_named_by_suffix(path(source)):
        return options
    return replace(options, format=None)


def _convert_matrix(paths: list[Path], count: int, options: ConvertOptions) -> list[Path]:
    source = matrix_files.format_of(paths[0], options.format) if len(paths) == count == 1 else None
    target = matrix_files.format_of(options.out, options.to) if options.out else None
    if options.out is None or source is None or target is None:
        raise InputError(
            "A relationship matrix is converted by itself, between .grm.bin, .npy and .tsv or .csv. "
            "To build one from genotypes, use `genomerit relationship --to gcta`."
        )
    with files.placing(options.out, matrix_files.files_of(paths[0]), options.overwrite) as (staged, written):
        matrix_files.FORMATS[target][2](matrix_files.read_matrix(paths[0], source), staged)
    _say_written(written)
    return written


def _say_written(paths: list[Path]) -> None:
    if len(paths) > 1:
        progress.say(f"Wrote {some([own.name for own in paths], 8)}.")
