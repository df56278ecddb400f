"""GREML and GBLUP for one trait or several: the recipe that joins a backend, the optimiser and the predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Mask, offsets_of, ratio
from genomerit.compute.linear import dense
from genomerit.errors import InputError, some
from genomerit.model.estimate import Estimate, Joint, squared_shares
from genomerit.model.problem import Problem
from genomerit.reml.backend import Backend, Solver
from genomerit.reml.dense.routes import direct, direct_for_each
from genomerit.reml.diagnosis import diagnose, labels
from genomerit.reml.likelihood import Point, evaluate
from genomerit.reml.optimise import Optimum, maximise
from genomerit.reml.reliability import Reliabilities, reliabilities
from genomerit.reml.variance_table import VarianceTable

MAX_ITERATIONS = 100
WARM_TOLERANCE = 0.01
"""In standard errors of the variances: how near the optimum a climb from a given start must end."""

Known = Mapping[str, Floats]
"""For each variance name, (traits, traits). Entry [i, j] of a covariance between effects has the earlier one in i."""

_ROUNDED = 1e-6  # how far below zero an eigenvalue of a given correlation matrix may be


@dataclass(frozen=True, eq=False)
class Solution:
    """A model at its final variances. The backend is still there. Lists have an item for each trait."""

    problems: Sequence[Problem]
    backend: Backend
    point: Point
    table: VarianceTable
    diagnostics: dict[str, Any]

    def weights(self) -> list[dict[str, Floats]]:
        """CZᵀPy for each effect: its levels' values are K times this."""
        weights: list[dict[str, Floats]] = [{} for _ in self.problems]
        for own in self.backend.system.random:
            gathered = own.gather(self.point.projected[:, None])[:, :, 0]
            for slot, row in zip(own.slots, own.covariance(self.point.variances), strict=True):
                weights[slot.trait][slot.name] = np.einsum("ls,s->l", gathered, row * slot.unit)
        return weights

    def effects(self) -> list[dict[str, Floats]]:
        terms = {own.term.name: own.term for own in self.backend.system.random}
        return [
            {own.name: terms[own.term.name].effects(weights[own.name]) for own in problem.effects}
            for problem, weights in zip(self.problems, self.weights(), strict=True)
        ]

    def fixed_effects(self) -> list[Floats]:
        """Xb = y − VPy."""
        system, point = self.backend.system, self.point
        change = system.fixed.coefficients(system.y - dense.multiply(point.images, point.variances))
        cuts = offsets_of(np.array([own.design.shape[1] for own in self.problems]))[1:-1]
        return np.split(system.least_squares + system.column_units * change, cuts)

    def fixed_errors(self) -> list[Floats]:
        reporting = sparse.block_diag([own.reporting for own in self.problems], "csr")
        combinations = sparse.csr_array(reporting @ sparse.diags_array(self.backend.system.column_units))
        cuts = offsets_of(np.array([own.reporting.shape[0] for own in self.problems]))[1:-1]
        return np.split(np.sqrt(self.backend.fixed_variances(combinations)), cuts)


def as_matrices(known: Mapping[str, float] | None) -> Known | None:
    return None if known is None else {name: np.array([[value]]) for name, value in known.items()}


def solve(
    problems: Sequence[Problem],
    backend: Backend,
    known: Known | None,
    max_iterations: int | None,
    near: Floats | None = None,
) -> Solution:
    """Estimate the variances, unless they are `known`. `near` is a start near the optimum, in the traits' units."""
    if known is not None:
        return solution_at(problems, backend, at_known(problems, backend, known))
    start = None if near is None else near / backend.system.variance_units
    with dense.threads_for(len(backend.system.y)):
        return solution_at(
            problems, backend, maximise(backend, max_iterations or MAX_ITERATIONS, start, WARM_TOLERANCE)
        )


def solution_at(problems: Sequence[Problem], backend: Backend, found: Optimum | Point) -> Solution:
    """A mere point is one whose variances were given."""
    system, units = backend.system, backend.system.variance_units
    if isinstance(found, Optimum):
        point, diagnostics, held = found.point, diagnose(problems, system, found), found.confounded
        covariance = _covariance(point.information, ~held)
        diagnostics["path"] = (found.path * units).tolist()
    else:
        point, diagnostics = found, {"converged": True, "iterations": 0}
        covariance, held = np.full((len(units), len(units)), np.nan), np.zeros(len(units), np.bool_)
    covariance = covariance * np.outer(units, units)
    if len(problems) > 1:
        diagnostics["parameters"] = labels(problems, system).tolist()
    diagnostics["variance_covariance"] = covariance.tolist()
    diagnostics["log_likelihood"] = point.log_likelihood + system.log_likelihood_shift
    table = VarianceTable(problems, system.parameters, point.variances * units, covariance, held)
    return Solution(problems, backend, point, table, diagnostics)


def estimate(
    problem: Problem,
    known: Mapping[str, float] | None,
    max_iterations: int | None,
    with_reliabilities: bool,
    solver: Solver | None = None,
) -> Estimate:
    """Estimate the variances, unless they are `known`, and predict with them."""
    return estimate_jointly([problem], as_matrices(known), max_iterations, with_reliabilities, solver)[0]


def estimate_each(
    problems: Sequence[Problem],
    knowns: Sequence[Mapping[str, float] | None],
    max_iterations: int | None,
    with_reliabilities: bool,
) -> list[Estimate]:
    """What `estimate` gives for each trait, sooner where they can share work."""
    solvers = direct_for_each(problems, [known is None for known in knowns])

    def of_trait(k: int) -> Estimate:
        return estimate(problems[k], knowns[k], max_iterations, with_reliabilities, solvers[k])

    apart = [k for k, solver in enumerate(solvers) if solver is None]  # a shared decomposition is made once, here
    found = dict(zip(apart, executor.share_out("variances", of_trait, apart), strict=True))
    return [found.get(k) or of_trait(k) for k in range(len(problems))]


def estimate_jointly(
    problems: Sequence[Problem],
    known: Known | None,
    max_iterations: int | None,
    with_reliabilities: bool,
    solver: Solver | None = None,
) -> list[Estimate]:
    """As one model. Effects of the same name are correlated between traits, and so are the residuals of one row."""
    with progress.stage("variances"):
        backend = solver(problems) if solver else direct(problems, from_afar=known is None)
        solution = solve(problems, backend, known, max_iterations)
    return estimates_of(solution, with_reliabilities)


def estimates_of(solution: Solution, with_reliabilities: bool) -> list[Estimate]:
    problems = solution.problems
    with progress.stage("predictions"):
        effects, fixed, errors = solution.effects(), solution.fixed_effects(), solution.fixed_errors()
        everyone = np.arange(problems[0].genetic_terms[0].size)
        found = reliabilities(problems, solution.backend, everyone) if with_reliabilities else None
        joint = Joint(solution.table.matrices(), found.errors if found else None, found.priors if found else None)
        return [
            Estimate(
                variances=solution.table.variances(trait),
                fixed=fixed[trait],
                fixed_se=errors[trait],
                effects=effects[trait],
                shares={term.name: squared_shares(effects[trait][term.name]) for term in problem.genomic_terms},
                reliabilities=found.by_trait[trait] if found else {},
                diagnostics=dict(solution.diagnostics),
                correlations=solution.table.correlations(trait),
                joint=joint if len(problems) > 1 else None,
            )
            for trait, problem in enumerate(problems)
        ]


def candidate_reliabilities(
    problems: Sequence[Problem], known: Known, first: int, solver: Solver | None = None
) -> Reliabilities:
    """Of the individuals from `first` on. They depend on who was recorded, and not on the values of y."""
    # The backend's precision is judged by how well it solves for y, and for zeros any precision would do.
    rng, spreads = np.random.default_rng(0), np.sqrt(sum(abs(np.diagonal(own)) for own in known.values()))
    problems = [replace(own, y=rng.normal(0, spreads[trait], len(own.y))) for trait, own in enumerate(problems)]
    backend = (solver or direct)(problems)
    at_known(problems, backend, known)
    return reliabilities(problems, backend, np.arange(first, problems[0].genetic_terms[0].size))


def at_known(problems: Sequence[Problem], backend: Backend, known: Known) -> Point:
    system, subject = backend.system, some([own.trait for own in problems])
    variances = np.array([known[name][trait, other] for name, trait, other in system.parameters], np.float64)
    for matrix in system.matrices:
        spreads = np.sqrt(abs(variances[matrix.diagonal()]))
        if np.linalg.eigvalsh(variances[matrix] / np.outer(spreads, spreads).clip(1e-100))[0] < -_ROUNDED:
            names = some([*dict.fromkeys(system.parameters[k].name for k in matrix.ravel())])
            raise InputError(
                f"The variances and covariances given for {names} are impossible together: their matrix is not "
                "positive semi-definite. Make the covariances smaller."
            )
    point = evaluate(backend, variances / system.variance_units, derivatives=False)
    if point is None:
        raise InputError(f"The residual variance of {subject} is too small beside the others. Give a larger one.")
    return point


def _covariance(information: Floats, estimated: Mask) -> Floats:
    units = np.sqrt(information.diagonal()[estimated].clip(1e-30))
    scale, covariance = np.outer(units, units), np.zeros_like(information)
    # A combination that the records say nothing about gets a vast error, where a pseudo-inverse would give it none.
    values, vectors = np.linalg.eigh(ratio(information[np.ix_(estimated, estimated)], scale))
    inverse = vectors / values.clip(1e-12) @ vectors.T
    covariance[np.ix_(estimated, estimated)] = ratio(inverse, scale)
    return covariance
