"""Options for scoring candidates."""

from typing import Any

from genomerit.tasks.options.base import as_given, option
from genomerit.tasks.options.pedigree import PedigreeOptions
from genomerit.tasks.options.preparation import BeagleOptions
from genomerit.tasks.options.reading import GenotypeOptions, RecordOptions
from genomerit.tasks.options.solving import ReliabilityOptions, SolverOptions
from genomerit.tasks.options.terms import MatrixOptions


class PredictOptions(
    ReliabilityOptions, SolverOptions, PedigreeOptions, MatrixOptions, BeagleOptions, GenotypeOptions, RecordOptions
):
    phenotypes: Any = option(None, as_given, "FILE", "The candidates' factors and covariates, for forecasts.")
    impute: bool = option(True, bool, "", "Impute candidates on a smaller chip. Without it they are left unscored.")
