"""Options for genetic terms and their blocks."""

from pathlib import Path
from typing import Any

from genomerit.tasks.options.base import Options, alternatives, as_given, between, names, one_of, option, path
from genomerit.tasks.options.cluster import ClusterOptions, part_of
from genomerit.tasks.options.preparation import FilterOptions, PreparationOptions
from genomerit.tasks.options.reading import RecordOptions
from genomerit.tasks.options.solving import DeviceOptions, SolverOptions

_GENOMIC_TERMS = "additive, dominance, haplotype, epistasis-aa, epistasis-ad, epistasis-dd, gaussian"


class BlockOptions(PreparationOptions):
    blocks: Any = option(
        None, as_given, "RULE", "The haplotype term's blocks: 4snp, 500kb, 4snp/2 (sliding), ld, or a BED or GFF file."
    )


class BlocksOptions(BlockOptions, RecordOptions):
    to: str | None = option(
        None, one_of("gvchap"), "NAME", "`gvchap` adds the data and parameter files that GVCHAP reads."
    )
    terms: tuple[str, ...] = option(("additive", "haplotype"), names, "A,B", "The parameter file's genetic terms.")
    phenotypes: Any = option(None, as_given, "FILE", "Records to write with the parameter file.")
    trait: str | None = option(None, str, "COLUMN", "The parameter file's trait.")
    factor: tuple[str, ...] = option((), names, "A,B", "The parameter file's class effects.")
    covariate: tuple[str, ...] = option((), names, "A,B", "The parameter file's regressions.")


class TermOptions(BlockOptions, ClusterOptions):
    terms: tuple[str, ...] = option(("additive",), names, "A,B", f"Any of {_GENOMIC_TERMS}, pedigree.")
    bandwidth: float | None = option(
        None, between(0, ends=False), "N", "The gaussian term is exp(-bandwidth * d^2 / mean d^2). Default: 1."
    )
    scale: str = option(
        "diagonal",
        one_of("diagonal", "vanraden"),
        "NAME",
        "Divide relationships by their mean `diagonal`, or as `vanraden` does.",
    )


class MatrixOptions(Options):
    matrix: Any = option(
        (), alternatives, "[NAME=]FILE", "Your own relationship matrix, as a term. Repeat it for more."
    )


class MergeOptions(Options):
    to: str | None = option(None, one_of("npy", "gcta", "text"), "NAME", "Also export the matrices as gcta or text.")


class RelationshipOptions(MergeOptions, DeviceOptions, TermOptions):
    terms: tuple[str, ...] = option(TermOptions.terms, names, "A,B", f"A matrix for each of: {_GENOMIC_TERMS}.")
    part: tuple[int, int] | None = option(None, part_of, "I/N", "Build only part I of N, for `genomerit merge`.")


class GvchapOptions(SolverOptions, ClusterOptions, RecordOptions):
    writes_folder = False

    out: Path | None = option(None, path, "DIR", "Put the results here, not in the parameter file's folders.")
    blocks: Any = option(
        None, as_given, "RULE", "Where the blocks lie, for the merged .snpe: a folder of hap_block files."
    )
    sex_chromosomes: tuple[str, ...] = option(
        FilterOptions.sex_chromosomes, names, "A,B", "Chromosomes that stay out of dominance."
    )
