"""GREML and GBLUP for one trait: the recipe that joins the system, the optimiser and the predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genomerit import progress
from genomerit.compute import dense
from genomerit.compute.arrays import Floats, Mask, ratio
from genomerit.errors import InputError, some
from genomerit.model.estimate import Estimate, Variance
from genomerit.model.problem import GENETIC, RESIDUAL, Problem
from genomerit.reml.cholesky import CholeskyBackend, buffer_bytes
from genomerit.reml.likelihood import Point, evaluate
from genomerit.reml.optimise import RESIDUAL_FLOOR, Optimum, maximise
from genomerit.reml.reliability import reliabilities
from genomerit.reml.system import System

MAX_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Solution:
    """A problem at its final variances. The backend is still there."""

    problem: Problem
    system: System
    backend: CholeskyBackend
    point: Point
    covariance: Floats
    """Of the variances, in the trait's units."""
    diagnostics: dict[str, Any]

    def weights(self) -> dict[str, Floats]:
        """σₖ²ZᵀPy for each term: its levels' values are K times this."""
        system, point = self.system, self.point
        scales = point.variances * system.trait_unit / np.sqrt(system.component_units)
        return {
            own.term.name: own.incidence.T @ point.projected * scale
            for own, scale in zip(system.components[:-1], scales, strict=False)
        }

    def variances(self) -> dict[str, Variance]:
        return _variance_table(self.problem, self.point.variances * self.system.variance_units, self.covariance)

    def fixed_effects(self) -> tuple[Floats, Floats]:
        return _fixed_effects(self.problem, self.system, self.backend, self.point)


def solve(
    problem: Problem,
    system: System,
    backend: CholeskyBackend,
    known: Mapping[str, float] | None,
    max_iterations: int | None,
    start: Floats | None = None,
) -> Solution:
    """Estimate the variances, unless they are `known`. `start` is a θ that is thought to be near the optimum."""
    if known is None:
        with dense.threads_for(len(system.y)):
            optimum = maximise(system, backend, max_iterations or MAX_ITERATIONS, start)
        point, diagnostics = optimum.point, _diagnose(problem, optimum)
        covariance = _covariance(point.information, ~optimum.confounded)
        diagnostics["path"] = (optimum.path * system.variance_units).tolist()
    else:
        point, diagnostics = _at_known(problem, system, backend, known), {"converged": True, "iterations": 0}
        covariance = np.full_like(point.information, np.nan)
    covariance = covariance * np.outer(system.variance_units, system.variance_units)
    diagnostics["variance_covariance"] = covariance.tolist()
    diagnostics["log_likelihood"] = point.log_likelihood + system.log_likelihood_shift
    return Solution(problem, system, backend, point, covariance, diagnostics)


def estimate(
    problem: Problem, known: Mapping[str, float] | None, max_iterations: int | None, with_reliabilities: bool
) -> Estimate:
    """Estimate the variances, unless they are `known`, and predict with them."""
    for term in problem.genetic_terms:
        term.dense()
    with progress.stage("variances"):
        system = System.of(problem)
        solution = solve(problem, system, CholeskyBackend(system), known, max_iterations)
    with progress.stage("predictions"):
        weights = solution.weights()
        effects = {own.term.name: own.term.effects(weights[own.term.name]) for own in problem.effects}
        squares = {term.name: effects[term.name] ** 2 for term in problem.genetic_terms}
        fixed, fixed_se = solution.fixed_effects()
        everyone = np.arange(problem.genetic_terms[0].size)
        return Estimate(
            variances=solution.variances(),
            fixed=fixed,
            fixed_se=fixed_se,
            effects=effects,
            shares={name: ratio(own, own.sum()) for name, own in squares.items()},
            reliabilities=reliabilities(system, solution.backend, problem.sums, everyone) if with_reliabilities else {},
            diagnostics=solution.diagnostics,
        )


def memory_needed(problem: Problem) -> int:
    """Bytes for the relationship matrices, V, the fixed effects' basis and a piece of the reliabilities."""
    rows = min(
        len(problem.y),
        np.unique([own.levels for own in problem.effects], axis=1).shape[1] + problem.design.shape[1] + 1,
    )
    matrices = sum(8 * term.size**2 for term in problem.genomic_terms if term.matrix is None)
    return (
        matrices
        + buffer_bytes(rows)
        + 8 * len(problem.y) * 4 * problem.design.shape[1]
        + 8 * rows * 1024 * len(problem.effects)
    )


def candidate_reliabilities(problem: Problem, known: Mapping[str, float], first: int) -> dict[str, Floats]:
    """Of the individuals from `first` on. They depend on who was recorded, and not on the values of y."""
    # The backend's precision is judged by how well it solves for y, and for zeros any precision would do.
    noise = np.random.default_rng(0).normal(0, np.sqrt(sum(known.values())), len(problem.y))
    system = System.of(replace(problem, y=noise))
    backend = CholeskyBackend(system)
    _at_known(problem, system, backend, known)
    return reliabilities(system, backend, problem.sums, np.arange(first, problem.genetic_terms[0].size))


def _at_known(problem: Problem, system: System, backend: CholeskyBackend, known: Mapping[str, float]) -> Point:
    point = evaluate(
        system, backend, np.array([known[name] for name in problem.variance_names]) / system.variance_units
    )
    if point is None:
        raise InputError(f"The residual variance of {problem.trait} is too small beside the others. Give a larger one.")
    return point


def _fixed_effects(problem: Problem, system: System, backend: CholeskyBackend, point: Point) -> tuple[Floats, Floats]:
    """Xb = y − VPy, and var(b) = (XᵀV⁻¹X)⁻¹."""
    coordinates = dense.multiply(system.basis.T, system.y - dense.multiply(point.images, point.variances))
    fixed = dense.solve_factor(
        system.basis_factor, system.least_squares + system.trait_unit * coordinates, transposed=True
    )
    root = dense.solve_factor(
        backend.fixed_factor, dense.solve_factor(system.basis_factor, problem.reporting.toarray().T)
    )
    return fixed, system.trait_unit * np.linalg.norm(root, axis=0)


def _covariance(information: Floats, estimated: Mask) -> Floats:
    units = np.sqrt(information.diagonal()[estimated].clip(1e-30))
    scale, covariance = np.outer(units, units), np.zeros_like(information)
    # A combination that the records say nothing about gets a vast error, where a pseudo-inverse would give it none.
    values, vectors = np.linalg.eigh(ratio(information[np.ix_(estimated, estimated)], scale))
    inverse = vectors / values.clip(1e-12) @ vectors.T
    covariance[np.ix_(estimated, estimated)] = ratio(inverse, scale)
    return covariance


def _variance_table(problem: Problem, variances: Floats, covariance: Floats) -> dict[str, Variance]:
    """Errors of shares by the delta method: ∂h²/∂σⱼ² = (1[j is in the numerator] − h²) / Σσ²."""
    names, total = problem.variance_names, variances.sum()
    rows = {name: [name] for name in names[:-1]}
    rows |= {GENETIC: [term.name for term in problem.genetic_terms], RESIDUAL: [RESIDUAL]}
    table = {}
    for name, members in rows.items():
        chosen = np.isin(names, members).astype(np.float64)
        variance = chosen @ variances
        slope = (chosen - variance / total) / total
        se, share_se = (float(np.sqrt(abs(own @ covariance @ own))) for own in (chosen, slope))
        table[name] = Variance(float(variance), se, float(variance / total), share_se)
    return table


def _diagnose(problem: Problem, optimum: Optimum) -> dict[str, Any]:
    names, variances = np.array(problem.variance_names), optimum.point.variances
    at_zero = variances == 0
    at_zero[-1] = variances[-1] <= RESIDUAL_FLOOR * (1 + 1e-6)
    if optimum.confounded.any():
        progress.warn(
            f"{problem.trait}: the records cannot tell {some(names[optimum.confounded])} from the model's other "
            "effects, so it is held at the boundary, zero, and its variance is counted with theirs."
        )
    if (boundary := at_zero & ~optimum.confounded).any():
        progress.warn(f"{problem.trait}: the variance of {some(names[boundary])} is at the boundary, zero.")
    if not optimum.converged:
        progress.warn(f"{problem.trait}: REML had not converged after {optimum.iterations} iterations.")
    return {
        "converged": optimum.converged,
        "iterations": optimum.iterations,
        "at_boundary": names[at_zero].tolist(),
        "confounded": names[optimum.confounded].tolist(),
    }
