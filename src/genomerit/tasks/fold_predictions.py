"""What a fold's fit says of its test records, in the units of those records."""

from dataclasses import replace

import numpy as np

from genomerit.compute.arrays import Floats, Mask
from genomerit.model.fitted import mean_diagonals
from genomerit.model.problem import BREEDING_VALUE, GENETIC, TOTAL, Problem, genetic_sums
from genomerit.model.scores import Scores
from genomerit.reml.folds import SubsetFit
from genomerit.results.individuals import genetic_values, in_environments
from genomerit.tasks.specification import Specification, TraitRecords
from genomerit.validation.scores import Prediction


def prediction_of(
    spec: Specification,
    records: TraitRecords,
    problem: Problem,
    found: SubsetFit,
    thresholds: Floats | None,
    test: Mask,
) -> Prediction:
    """`records` and `problem` are the training ones, and `test` marks rows of the table."""
    predictors, coding, diagnostics = spec.predictors.take(test), records.fixed_coding, found.diagnostics
    design, estimable = coding.design(predictors)
    slopes, each = coding.last(found.fixed, len(spec.inherited)), np.arange(predictors.size)
    parts = {name: predictors.covariates[name] * own for name, own in zip(spec.inherited, slopes, strict=True)}
    inherited = sum(parts.values(), np.zeros(predictors.size))
    values = genetic_values(problem, found.values, {"": inherited})
    places = predictors.factors[spec.options.environment] if spec.options.environment else None

    def by_record(sums: dict[str, Floats]) -> dict[str, Floats]:
        names = [name for name in genetic_sums(problem.genetic_terms) if name in sums]
        return {
            name: in_environments(sums, name, each, places if name in (BREEDING_VALUE, TOTAL) else None)
            for name in names
        }

    prediction = Prediction(
        by_record(values),
        by_record(found.reliabilities),
        np.where(estimable, design @ found.fixed - inherited, np.nan),
        {name: own.variance for name, own in found.variances.items()},
        {name: own.heritability for name, own in found.variances.items()},
        bool(diagnostics["converged"]),
        bool(diagnostics.get("reached_limit", not diagnostics["converged"])),
        diagnostics["iterations"],
    )
    if thresholds is None or records.classes is None:
        return prediction
    return _as_scores(prediction, Scores(records.classes, thresholds), problem, found.fixed)


def _as_scores(prediction: Prediction, scores: Scores, problem: Problem, fixed: Floats) -> Prediction:
    """A liability's values times the mean slope of the expected score (Dempster and Lerner 1950)."""
    variances = {name: prediction.variances[name] for name in problem.variance_names}
    variances |= {name: variances[name] * own for name, own in mean_diagonals(problem.genetic_terms).items()}
    means, spread = problem.design @ fixed, sum(variances.values())
    slope = float(np.mean(scores.slopes(means, spread) @ scores.classes))
    probabilities = scores.probabilities(means, spread)
    variance = float(np.mean(probabilities @ scores.classes**2 - (probabilities @ scores.classes) ** 2))
    genetic = {term.name: variances[term.name] for term in problem.genetic_terms}
    genetic[GENETIC] = sum(genetic.values())
    return replace(
        prediction,
        values={name: slope * own for name, own in prediction.values.items()},
        fixed=scores.probabilities(prediction.fixed, spread) @ scores.classes,
        heritabilities={name: slope**2 * own / variance for name, own in genetic.items()},
    )
