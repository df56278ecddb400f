"""Options for filtering and phasing genotypes."""

from pathlib import Path

from genomerit.tasks.options.base import Options, between, names, one_of, option, path, whole
from genomerit.tasks.options.reading import ConvertOptions, GenotypeOptions
from genomerit.tasks.options.reporting import ReportOptions

USUAL_HWE = 1e-6

_MAF = (between(0, 0.5), "SHARE", "Drop markers whose minor allele is rarer than this.")
_MAX_MISSING = (between(0, 1), "SHARE", "Drop markers that lack more of their calls than this.")
_MAX_SAMPLE_MISSING = (between(0, 1), "SHARE", "Drop individuals that lack more of their calls than this.")
_HWE = "Drop markers whose exact Hardy-Weinberg p-value is below this."


class FilterOptions(GenotypeOptions):
    drop_chromosomes: tuple[str, ...] = option((), names, "A,B", "Drop the markers of these chromosomes.")
    maf: float | None = option(None, *_MAF)
    max_missing: float | None = option(None, *_MAX_MISSING)
    hwe: float | None = option(None, between(0, 1), "P", _HWE)
    max_sample_missing: float | None = option(None, *_MAX_SAMPLE_MISSING)
    heterozygosity_sd: float | None = option(
        None, between(0, ends=False), "N", "Drop individuals whose heterozygosity is over N SDs from the median."
    )
    drop_duplicates: bool = option(False, bool, "", "Keep only the first of individuals with the same genotypes.")
    sex_chromosomes: tuple[str, ...] = option(
        ("X", "Y", "Z", "W"),
        names,
        "A,B",
        "Chromosomes that stay out of dominance, heterozygosity and the Hardy-Weinberg test.",
    )


class BeagleOptions(Options):
    beagle: Path | None = option(None, path, "JAR", "Beagle's jar file. Default: the `beagle` on the PATH.")
    effective_size: int = option(1000, whole(1), "N", "The effective population size that Beagle assumes.")


class PreparationOptions(FilterOptions, BeagleOptions):
    pass


class QcOptions(FilterOptions, ReportOptions):
    maf: float | None = option(0.05, *_MAF)
    max_missing: float | None = option(0.05, *_MAX_MISSING)
    hwe: float | None = option(None, between(0, 1), "P", f"{_HWE} Default: {USUAL_HWE:g} if mating looks random.")
    max_sample_missing: float | None = option(0.1, *_MAX_SAMPLE_MISSING)
    to: str | None = option(None, str, "NAME", "The cleaned genotypes' format. Default: bed, if that loses nothing.")
    plots: bool = option(True, bool, "", "Draw qc.png.")


class PhaseOptions(BeagleOptions, ConvertOptions):
    out: Path | None = option(None, path, "FILE", "The file to write, such as phased.vcf.gz.", required=True)
    to: str | None = option(None, one_of("vcf", "findhap"), "NAME", "`findhap` writes that program's inputs instead.")
