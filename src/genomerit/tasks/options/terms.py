"""Options for genetic terms and their blocks."""

from pathlib import Path
from typing import Any

from genomerit.tasks.options.base import Options, as_given, between, names, one_of, option, path
from genomerit.tasks.options.cluster import ClusterOptions, part_of
from genomerit.tasks.options.preparation import FilterOptions, PreparationOptions
from genomerit.tasks.options.reading import RecordOptions
from genomerit.tasks.options.solving import DeviceOptions, SolverOptions


class BlockOptions(PreparationOptions):
    blocks: Any = option(None, as_given, "RULE", "Haplotype blocks: 4snp, 500kb, 4snp/2, ld, or a BED or GFF file.")


class BlocksOptions(BlockOptions, RecordOptions):
    to: str | None = option(None, one_of("gvchap"), "NAME", "Also write the data and parameter files of gvchap.")
    terms: tuple[str, ...] = option(("additive", "haplotype"), names, "A,B", "The parameter file's genetic terms.")
    phenotypes: Any = option(None, as_given, "FILE", "Records to write with the parameter file.")
    trait: str | None = option(None, str, "COLUMN", "The parameter file's trait.")
    factor: tuple[str, ...] = option((), names, "A,B", "The parameter file's class effects.")
    covariate: tuple[str, ...] = option((), names, "A,B", "The parameter file's regressions.")


class TermOptions(BlockOptions, ClusterOptions):
    terms: tuple[str, ...] = option(
        ("additive",),
        names,
        "A,B",
        "Genetic terms: additive, dominance, haplotype, pedigree, epistasis-aa, epistasis-ad, epistasis-dd, gaussian.",
    )
    bandwidth: float | None = option(
        None, between(0, ends=False), "N", "The gaussian term is exp(−bandwidth × d² / mean d²). Default: 1."
    )
    scale: str = option(
        "diagonal",
        one_of("diagonal", "vanraden"),
        "NAME",
        "Scale relationships by their mean diagonal, or as vanraden.",
    )


class MergeOptions(Options):
    to: str | None = option(None, one_of("npy", "gcta", "text"), "NAME", "Also export the matrices as gcta or text.")


class RelationshipOptions(MergeOptions, DeviceOptions, TermOptions):
    part: tuple[int, int] | None = option(None, part_of, "I/N", "Build only part I of N, for `genomerit merge`.")


class GvchapOptions(SolverOptions, ClusterOptions, RecordOptions):
    writes_folder = False

    out: Path | None = option(None, path, "DIR", "Put the results here, not in the parameter file's folders.")
    blocks: Any = option(
        None, as_given, "RULE", "Where the blocks lie, for the merged .snpe: a folder of hap_block files."
    )
    sex_chromosomes: tuple[str, ...] = option(
        FilterOptions.sex_chromosomes, names, "A,B", "They stay out of dominance."
    )
