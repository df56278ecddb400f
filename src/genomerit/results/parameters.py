"""Tables of a trait's parameters: variances, fixed effects and the levels of grouping terms."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Floats
from genomerit.model.estimate import Estimate
from genomerit.model.fitted import FittedModel
from genomerit.model.problem import GENETIC, Problem
from genomerit.model.scores import Scores
from genomerit.terms.fixed import FixedCoding
from genomerit.terms.term import GroupTerm


def variances(estimate: Estimate) -> pd.DataFrame:
    """A sampled variance has its prior beside it, which shows how much the records have taught."""
    table = pd.DataFrame([{"term": name, **asdict(row)} for name, row in estimate.variances.items()])
    return table.join(estimate.posterior.priors, on="term") if estimate.posterior else table


def correlations(estimate: Estimate) -> pd.DataFrame | None:
    return pd.DataFrame(map(asdict, estimate.correlations)) if estimate.correlations else None


def thresholds(scores: Scores | None) -> pd.DataFrame | None:
    if scores is None:
        return None
    return pd.DataFrame({"below": scores.classes[:-1], "above": scores.classes[1:], "threshold": scores.thresholds})


def saved_parameters(model: FittedModel) -> dict[str, pd.DataFrame]:
    """The variances and covariances that a prediction rests on."""
    rows = []
    for name, trait in model.traits.items():
        own = trait.variances | {GENETIC: sum(trait.variances[term] for term in model.terms)}
        rows += [{"trait": name, "term": term, "variance": variance} for term, variance in own.items()]
    tables = {"variances": pd.DataFrame(rows)}
    if model.covariances:
        tables["correlations"] = pd.DataFrame(_saved_correlations(model, model.covariances))
    return tables


def _saved_correlations(model: FittedModel, covariances: Mapping[str, Floats]) -> Iterator[dict[str, object]]:
    traits = list(model.traits)
    matrices = {**covariances, GENETIC: np.sum([covariances[term] for term in model.terms], axis=0)}
    effects = model.outline(traits[0]).effects
    between = {own.covariance_name: (own.correlated_with, own.name) for own in effects if own.correlated_with}
    for term, matrix in matrices.items():
        left, right = (matrices[own].diagonal() for own in between.get(term, (term, term)))
        for first, second in np.ndindex(matrix.shape) if term in between else combinations(range(len(traits)), 2):
            covariance, spread = matrix[first, second], np.sqrt(left[first] * right[second])
            correlation = np.clip(covariance / spread, -1, 1) if spread else np.nan
            pair = {"term": term, "trait": traits[first], "other_trait": traits[second]}
            yield {**pair, "covariance": covariance, "correlation": correlation}


def fixed_effects(coding: FixedCoding, problem: Problem, estimate: Estimate) -> pd.DataFrame:
    """A factor's first level is its baseline, with estimate 0. An aliased column has no estimate."""
    numbers = np.full((len(coding.kept), 2), np.nan)
    numbers[coding.kept] = np.column_stack([problem.reporting @ estimate.fixed, estimate.fixed_se])
    rows = [(*label, *own) for label, own in zip(coding.labels(), numbers.tolist(), strict=True)]
    at = 1
    for name, levels in coding.levels.items():
        rows.insert(at, (name, levels[0], 0.0, np.nan))
        at += len(levels)
    return pd.DataFrame(rows, columns=["effect", "level", "estimate", "se"])


def random_effects(problem: Problem, estimate: Estimate) -> pd.DataFrame | None:
    frames = [
        pd.DataFrame(
            {
                "term": effect.term.name,
                "level": effect.term.levels,
                "records": np.bincount(effect.levels, minlength=effect.term.size),
                "estimate": estimate.effects[effect.term.name],
            }
        )
        for effect in problem.effects
        if isinstance(effect.term, GroupTerm)
    ]
    return pd.concat(frames) if frames else None
