"""What a trait's records must be like for a model to be fitted, and what is doubtful about them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.errors import InputError, some
from genomerit.model.layout import RecordLayout
from genomerit.model.least_squares import LeastSquares
from genomerit.terms.fixed import FixedCoding, Predictors

_MOST_CLASSES = 30
_FEWEST_IN_AN_ENVIRONMENT = 3
_FEWEST_IN_A_PARENT_GROUP = 5
_EXACT_ALIAS = 1e-17  # of a covariate's sum of squares
_BEYOND_CHANCE = 5  # standard errors


def has_repeats(individuals: Indexes) -> bool:
    return len(np.unique(individuals)) < len(individuals)


def without_residual_variance(y: Floats, environments: Array) -> Mask:
    """The records of environments that have too few, or only equal ones."""
    own = pd.Series(y).groupby(environments)
    return np.asarray((own.transform("size") < _FEWEST_IN_AN_ENVIRONMENT) | (own.transform("nunique") == 1))


def require_environments(layout: RecordLayout, trait: str, column: str) -> None:
    assert layout.environments
    names, codes = np.array(layout.environments.names), layout.environments.codes
    if len(names) < 2:
        raise InputError(f"Every record of {trait!r} has the same {column}. --environment needs two or more.")
    if len(small := names[np.bincount(codes) < _FEWEST_IN_AN_ENVIRONMENT]):
        raise InputError(
            f"{trait!r} has fewer than {_FEWEST_IN_AN_ENVIRONMENT} records in {column} {some(small.tolist())}, "
            f"too few for a residual variance. Merge such environments, or give {column} to --factor instead."
        )


def warn_of_weak_groups(trait: str, shares: Mapping[str, Floats], kept: Mask) -> None:
    """A parent group's effect goes unshrunk into breeding values. Its error is at least that of Σ share² records."""
    names, worth = np.array([*shares], object), np.array([own @ own for own in shares.values()])
    if len(unseen := names[worth == 0]):
        progress.warn(
            f"{trait}: no record descends from the parent groups {some(unseen)}, so they count as the base. "
            "Merge each with a similar group."
        )
    if len(thin := names[(worth > 0) & (worth < _FEWEST_IN_A_PARENT_GROUP)]):
        progress.warn(
            f"{trait}: the effects of the parent groups {some(thin)} rest on the equivalent of under "
            f"{_FEWEST_IN_A_PARENT_GROUP} records. Their errors are in their descendants' values, but not in the "
            "reliabilities. Merge each with a similar group."
        )
    # If the groups account for all the genes, one of them is the base, and only the origin of the values is arbitrary.
    if len(aliased := names[(worth > 0) & ~kept]) > np.allclose(sum(shares.values()), 1):
        progress.warn(
            f"{trait}: the records cannot tell the parent groups {some(aliased)} from other fixed effects, so "
            "breeding values cannot be compared across groups. Merge groups, or fit fewer factors."
        )


def warn_of_unshared_rows(pooled: Indexes, id_column: str) -> None:
    """For a joint model with no permanent effect. `pooled` has the individual of each row that holds any trait."""
    if has_repeats(pooled):
        progress.warn(
            "Some individuals have their traits on different rows. What those records share, other than genes, "
            f"inflates the genetic covariance. Give each individual one row, or add --random {id_column}."
        )


def score_classes(y: Floats, trait: str) -> Floats:
    if len(classes := np.unique(y)) > _MOST_CLASSES:
        raise InputError(
            f"--ordinal takes up to {_MOST_CLASSES} classes, and {trait} has {len(classes):,} different values. "
            "Fit it as a measurement, without --ordinal."
        )
    return classes


def warn_of_extreme_levels(trait: str, y: Floats, predictors: Predictors, pooled: set[str]) -> None:
    for factor, levels in predictors.factors.items():
        scores = pd.Series(y).groupby(levels)
        extreme = (scores.max() == y.min()) | (scores.min() == y.max())
        if extreme.any() and factor not in pooled:
            progress.warn(
                f"{trait}: the scores of {factor} {some(extreme.index[extreme].tolist())} are all the lowest or all "
                "the highest. Such a level's effect rests on its prior, and its records say little about breeding "
                f"values. Merge levels, or give {factor} to --random."
            )


def require_true_aliases(y: Floats, coding: FixedCoding, predictors: Predictors, trait: str) -> None:
    """Rounded shares that add up to 1 repeat the other effects as nearly as the cube of a year does.

    In whole numbers the difference is no rounding. Otherwise only the records can show it to be an effect.
    """
    if not (names := coding.aliased_covariates()) or np.sum((lost := coding.remainder(predictors)) ** 2) < _EXACT_ALIAS:
        return
    design = coding.design(predictors)[0]
    least_squares, freedom = LeastSquares(design, np.ones(len(y))), len(y) - design.shape[1] - 1
    lost, left = least_squares.fit(lost)[1], least_squares.fit(y)[1]
    explained = (lost @ left) ** 2 / (lost @ lost + _EXACT_ALIAS)
    whole = not any(np.any(predictors.covariates[name] % 1) for name in names)
    shown = freedom > 0 and explained * freedom > _BEYOND_CHANCE**2 * (left @ left - explained)
    if lost @ lost > _EXACT_ALIAS and (whole or shown):
        raise InputError(
            f"The other fixed effects repeat {some(names)} too nearly for both to be fitted to {trait}, but not "
            "exactly. For powers of a large number, such as a year, subtract a typical value before raising it. "
            "Leave out a covariate that is only a rounded copy."
        )


def require_variation(y: Floats, layout: RecordLayout, trait: str, scored: bool) -> None:
    design = layout.design
    if len(y) - design.shape[1] < 2:
        raise InputError(
            f"The {len(y):,} records of {trait} are too few to estimate variances after {design.shape[1]:,} fixed "
            "effects. Fit fewer factors, or give --variances."
        )
    if LeastSquares(design, np.ones(len(y))).fit(y)[1].std() < 1e-7 * y.std():
        raise InputError(
            f"The fixed effects explain {trait} exactly. Is the trait among the covariates under another name?"
        )
    if (classes := layout.environments) and (flat := pd.Series(y).groupby(classes.codes).nunique() == 1).any():
        raise InputError(
            f"The records of {trait} are all equal within {some([classes.names[k] for k in flat.index[flat]])}. A "
            "residual variance of zero there would force every genetic variance to zero. Leave out those records."
        )
    if _only_copies(y, layout.individuals) and not (scored and _agree_by_chance(y, layout.individuals)):
        raise InputError(
            f"Every repeated record of {trait} equals that individual's others, so they look like copies and would "
            "drive the residual variance to zero. Keep one row an individual."
        )


def _only_copies(y: Floats, individuals: Indexes) -> bool:
    return (
        len(individuals) > len(np.unique(individuals)) == len(set(zip(individuals.tolist(), y.tolist(), strict=True)))
    )


def _agree_by_chance(y: Floats, individuals: Indexes) -> bool:
    """Whether so few scores are repeated that all might agree."""
    agreement = np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2)
    return bool(agreement ** (len(y) - len(np.unique(individuals))) > 1e-9)
