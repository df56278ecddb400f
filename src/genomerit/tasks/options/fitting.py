"""Options for the model and its estimator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from genomerit.tasks.options.base import Options, as_given, names, one_of, option, path, whole
from genomerit.tasks.options.pedigree import SingleStepOptions
from genomerit.tasks.options.reading import RecordOptions
from genomerit.tasks.options.reporting import ReportOptions
from genomerit.tasks.options.sampling import ChainOptions, PriorOptions
from genomerit.tasks.options.solving import ReliabilityOptions, SolverOptions
from genomerit.tasks.options.terms import MatrixOptions, TermOptions

METHODS = ("gblup", "bayes-a", "bayes-b", "bayes-cpi", "bayes-r", "bayes-ridge", "bayes-lasso")


class ModelOptions(Options):
    trait: tuple[str, ...] = option((), names, "A,B", "The columns to evaluate: one by one, unless --joint.", True)
    factor: tuple[str, ...] = option((), names, "A,B", "Columns of classes, as fixed effects. herd:year crosses two.")
    covariate: tuple[str, ...] = option((), names, "A,B", "Columns of numbers, as fixed regressions.")
    fixed_marker: tuple[str, ...] = option((), names, "A,B", "Markers to fit as covariates.")
    random: tuple[str, ...] = option(
        (), names, "A,B", "Columns of classes, as random effects. Repeated IDs add `permanent`."
    )
    weight: str | None = option(None, str, "COLUMN", "The records' weights: the residual variance is divided by them.")
    joint: bool = option(False, bool, "", "Fit the traits as one model, with their correlations.")
    environment: str | None = option(
        None, str, "COLUMN", "Genotype by environment, and a residual variance for each environment."
    )
    maternal: str | None = option(
        None, str, "COLUMN", "A maternal genetic effect: the dams' column, or the word `pedigree`."
    )
    ordinal: bool = option(False, bool, "", "The traits are binary or ordered scores. Default method: bayes-ridge.")


class EstimatorOptions(ReliabilityOptions):
    method: str = option("gblup", one_of(*METHODS), "NAME", f"{', '.join(METHODS)}.")
    variances: Any = option(
        None, as_given, "LIST|FIT_DIR", "Known variances, as in additive=0.3,residual=0.7, or those of an earlier fit."
    )
    relationships: Path | None = option(None, path, "DIR", "Reuse the matrices saved here, or save them here.")
    max_iterations: int | None = option(
        None, whole(1), "N", "Stop there, with status 3. Default: 100 steps of REML, or 50,000 iterations of a chain."
    )


class FitOptions(
    ModelOptions,
    TermOptions,
    MatrixOptions,
    SingleStepOptions,
    EstimatorOptions,
    SolverOptions,
    ChainOptions,
    PriorOptions,
    ReportOptions,
    RecordOptions,
):
    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """A liability is sampled, so scores have a default method of their own."""
        if given.get("ordinal") and not given.get("method"):
            given = {**given, "method": "bayes-ridge"}
        return super().parse(given)
