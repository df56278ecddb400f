"""Options for contributions and matings."""

from pathlib import Path
from typing import Any

from genomerit.tasks.options.base import alternatives, as_given, between, names, one_of, option, path, whole
from genomerit.tasks.options.pedigree import PedigreeOptions
from genomerit.tasks.options.predicting import PredictOptions
from genomerit.tasks.options.preparation import BeagleOptions
from genomerit.tasks.options.ranking import IndexOptions
from genomerit.tasks.options.reading import GenotypeOptions
from genomerit.tasks.options.reporting import ReportOptions
from genomerit.tasks.options.terms import MatrixOptions

MOST_MATINGS = 100_000


class MateOptions(IndexOptions, PedigreeOptions, ReportOptions, MatrixOptions, GenotypeOptions, BeagleOptions):
    candidates: Any = option(
        None,
        as_given,
        "FILE",
        "The possible parents: columns id, sex (not for plants), and perhaps min_matings and max_matings.",
        True,
    )
    skip_unknown: bool = option(False, bool, "", "Leave out candidates that have no value, instead of stopping.")
    matings: int | None = option(None, whole(1), "N", "How many matings or crosses to plan.", required=True)
    max_inbreeding_rate: float = option(0.01, between(-1, 1), "RATE", "The most that coancestry may rise: 0.01 is 1%.")
    max_sire_matings: int | None = option(None, whole(1), "N", "The most for each male. Default: no limit.")
    max_dam_matings: int | None = option(None, whole(1), "N", "The most for each female, such as 1. Default: no limit.")
    max_parent_matings: int | None = option(
        None, whole(1), "N", "The most for each parent of any sex. Default: no limit."
    )
    max_pair_matings: int | None = option(None, whole(1), "N", "The most for each pair: 1 makes all crosses different.")
    max_progeny_inbreeding: float | None = option(
        None,
        between(-1, 2),
        "F",
        "Bar pairs whose progeny would be more inbred. Default: first cousins' 1/16 above the mean, where possible.",
    )
    carriers: tuple[str, ...] = option(
        (), names, "MARKER=ALLELE,...", "Never pair two carriers of one of these. Without an allele: the rarer one."
    )
    selfing: bool = option(False, bool, "", "A plant may be crossed with itself.")
    genotypes: Any = option(None, as_given, "FILE", "Candidates that the fit lacks, or the phase that it lacks.")
    impute: bool = option(PredictOptions.impute, bool, "", "Impute those of --genotypes that are on a smaller chip.")
    pedigree: Any = option(None, as_given, "FILE", "Take coancestries from this pedigree, not from the markers.")
    matrix: Any = option((), alternatives, "[NAME=]FILE", "The fit's own matrix with new candidates, to score them.")
    progeny: str | None = option(
        None,
        one_of("f1", "dh", "ril"),
        "KIND",
        "Whose variance counts: f1, or dh or ril lines. Default for inbreds: dh.",
    )
    selected_share: float = option(0.1, between(0, 1, ends=False), "SHARE", "The progeny kept, for usefulness.")
    genetic_map: Path | None = option(None, path, "FILE", "Columns marker, chromosome and cM, or a PLINK map.")
    cm_per_mb: float = option(1.0, between(0, ends=False), "X", "The recombination rate, without --genetic-map.")
