"""What a fold's fit says of its test records, in the units of those records."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from genomerit.compute.arrays import Floats, Mask
from genomerit.model.fitted import mean_diagonals
from genomerit.model.layout import DEVIATIONS
from genomerit.model.problem import BREEDING_VALUE, GENETIC, TOTAL, Problem, genetic_sums, within
from genomerit.model.scores import Scores
from genomerit.reml.folds import SubsetFit
from genomerit.results.individuals import genetic_values, in_environments
from genomerit.tasks.modelling.specification import Specification, TraitRecords
from genomerit.validation.scores import Prediction


def prediction_of(
    spec: Specification,
    records: TraitRecords,
    problem: Problem,
    found: SubsetFit,
    thresholds: Floats | None,
    test: Mask,
    origin: Mapping[str, float],
) -> Prediction:
    """`records` and `problem` are the training ones, and `test` marks rows of the table.

    `origin` holds the parent groups' shares from which values are measured.
    """
    predictors, coding, diagnostics = spec.predictors.take(test), records.fixed_coding, found.diagnostics
    design, estimable = coding.design(predictors)
    slopes, each = coding.last(found.fixed, len(spec.inherited)), np.arange(predictors.size)
    shares = (predictors.covariates[name] - origin.get(name, 0) for name in spec.inherited)
    inherited = sum(map(np.multiply, shares, slopes), np.zeros(predictors.size))
    values = genetic_values(problem, found.values, {"": inherited})
    places = predictors.factors[spec.options.environment] if spec.options.environment else None

    def by_record(sums: dict[str, Floats]) -> dict[str, Floats]:
        names = [name for name in genetic_sums(problem.genetic_terms) if name in sums]
        return {
            name: in_environments(sums, name, each, places if name in (BREEDING_VALUE, TOTAL) else None)
            for name in names
        }

    heritabilities = {name: own.heritability for name, own in found.variances.items()}
    if places is not None:  # what is predicted holds the deviations too
        heritabilities[GENETIC] += sum(heritabilities[within(term.name, DEVIATIONS)] for term in problem.genetic_terms)
    prediction = Prediction(
        by_record(values),
        by_record(found.reliabilities),
        np.where(estimable, design @ found.fixed - inherited, np.nan),
        {name: own.variance for name, own in found.variances.items()},
        heritabilities,
        bool(diagnostics["converged"]),
        bool(diagnostics.get("reached_limit", not diagnostics["converged"])),
        diagnostics["iterations"],
    )
    if thresholds is None or records.classes is None:
        return prediction
    return _as_scores(prediction, Scores(records.classes, thresholds), problem, found.fixed, inherited)


def _as_scores(
    prediction: Prediction, scores: Scores, problem: Problem, fixed: Floats, inherited: Floats
) -> Prediction:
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
        fixed=scores.probabilities(prediction.fixed + inherited, spread) @ scores.classes - slope * inherited,
        heritabilities={name: slope**2 * own / variance for name, own in genetic.items()},
    )
