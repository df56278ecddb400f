"""Options for checking parentage."""

from genomerit.tasks.options.base import between, names, option
from genomerit.tasks.options.pedigree import PedigreeOptions
from genomerit.tasks.options.preparation import FilterOptions
from genomerit.tasks.options.reading import GenotypeOptions
from genomerit.tasks.options.reporting import ReportOptions


class ParentageOptions(PedigreeOptions, GenotypeOptions, ReportOptions):
    error_rate: float | None = option(
        None,
        between(0, 0.1),
        "SHARE",
        "The share of calls that are wrong. Default: what the recorded pairs show, and at least 0.005.",
    )
    sex_chromosomes: tuple[str, ...] = option(
        FilterOptions.sex_chromosomes, names, "A,B", "Chromosomes that stay out of the tests."
    )
