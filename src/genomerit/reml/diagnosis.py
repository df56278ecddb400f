"""What a user must know about an optimum: parameters that were held or reached a boundary, and convergence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.errors import some
from genomerit.model.problem import RESIDUAL, Problem
from genomerit.reml.confounding import floating_among
from genomerit.reml.optimise import Optimum
from genomerit.reml.steps import RESIDUAL_FLOOR, SINGULAR
from genomerit.reml.system import System

_FEW_PAIRS = 10


def labels(problems: Sequence[Problem], system: System) -> Array:
    """The parameters' names, with their traits if there are several."""
    if len(problems) == 1:
        return np.array([own.name for own in system.parameters])
    traits = [own.trait for own in problems]
    return np.array(
        [f"{name} ({' and '.join(dict.fromkeys((traits[i], traits[j])))})" for name, i, j in system.parameters]
    )


def diagnose(problems: Sequence[Problem], system: System, optimum: Optimum) -> dict[str, Any]:
    floating = floating_among(system, optimum.confounded)
    names, variances, held = labels(problems, system), optimum.point.variances, optimum.confounded & ~floating
    subject = problems[0].trait if len(problems) == 1 else "The joint model"
    residual, is_variance = system.is_residual, system.is_variance
    at_zero = is_variance & (variances <= residual * RESIDUAL_FLOOR * (1 + 1e-6))
    if (chosen := held & ~residual & is_variance).any():
        progress.warn(
            f"{subject}: the records cannot tell {some(names[chosen])} from the model's other "
            "effects, so it is held at the boundary, zero, and its variance is counted with theirs."
        )
    if (chosen := floating & is_variance).any():
        progress.warn(
            f"{subject}: the records cannot tell {some(names[chosen])} from the model's other effects, usually the "
            "residual. Their sum is estimated, but ignore its split, and their correlations between the traits."
        )
    if (chosen := held & residual & is_variance).any():
        progress.warn(f"{subject}: there are too few records to estimate {some(names[chosen])}, so ignore its value.")
    pairs = np.bincount(system.residual_entries[2], minlength=len(held)) // 2
    unpaired = optimum.confounded & residual & ~is_variance & (pairs == 0)
    for k in np.flatnonzero(unpaired):
        _, trait, other = system.parameters[k]
        fate = "is arbitrary: ignore it" if floating[k] else "is held at zero"
        progress.warn(
            f"No record has both {problems[trait].trait} and {problems[other].trait}, so their residual covariance "
            f"{fate}. Their genetic covariance rests on the relationships alone."
        )
    for k in np.flatnonzero(residual & ~is_variance & ~optimum.confounded & (pairs < _FEW_PAIRS)):
        _, trait, other = system.parameters[k]
        progress.warn(
            f"{problems[trait].trait} and {problems[other].trait} share only {pairs[k]} of their records, too few for "
            "a residual correlation: ignore its value. It may also sway their genetic correlation."
        )
    chosen = optimum.confounded & ~is_variance & ~unpaired
    for matrix in system.matrices:  # the covariances of a variance that is confounded go without saying
        chosen[matrix[optimum.confounded[matrix.diagonal()]]] = False
    for own, fate in ((chosen & held, "it is held at zero"), (chosen & floating, "ignore its value")):
        if own.any():
            progress.warn(f"{subject}: the records say nothing about {some(names[own])}, so {fate}.")
    if (chosen := at_zero & ~held).any():
        progress.warn(f"{subject}: the variance of {some(names[chosen])} is at the boundary, zero.")
    singular = []
    for matrix in system.matrices:
        varying, floor = ~at_zero[matrix.diagonal()], residual[matrix[0, 0]] * RESIDUAL_FLOOR
        if np.linalg.eigvalsh(variances[matrix][np.ix_(varying, varying)]).min(initial=1) < floor + SINGULAR:
            singular.append(" and ".join(dict.fromkeys(system.parameters[k].name for k in matrix.diagonal())))
    if singular:
        progress.warn(
            f"{subject}: the covariance matrix of {some(singular)} is at the boundary, singular, as when a "
            "correlation is 1 or -1. Its standard errors are only a rough guide."
            + " If one trait is computed from the others, leave it out."
            * (RESIDUAL in singular)
        )
    if not optimum.converged:
        progress.warn(f"{subject}: REML had not converged after {optimum.iterations} iterations.")
    return {
        "converged": optimum.converged,
        "iterations": optimum.iterations,
        "at_boundary": [*names[at_zero].tolist(), *singular],
        "confounded": names[optimum.confounded].tolist(),
    }
