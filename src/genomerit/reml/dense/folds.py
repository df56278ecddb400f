"""GREML and GBLUP on many subsets of one trait's records, for the individuals that each leaves out.

A small job fits each fold exactly as `estimate` would. A large one starts each fold from the whole data's variances,
which shortens the path and leaves the optimum where it was, to within the anchored backend's tolerance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.compute.linear import dense
from genomerit.compute.resources import spare_memory
from genomerit.model.estimate import Variance
from genomerit.model.problem import Problem
from genomerit.reml.dense.anchored import AnchoredBackend, Probes
from genomerit.reml.dense.cholesky import CholeskyBackend
from genomerit.reml.dense.downdate import Downdate, WholeInverse
from genomerit.reml.dense.recorded import HeldWhole, build_matrices, recorded_only, relationships_of
from genomerit.reml.estimator import Solution, as_matrices, solve
from genomerit.reml.reliability import reliabilities
from genomerit.reml.standardise import standardised
from genomerit.reml.system import System

LARGE_JOB, LEAST_ROWS = 1e11, 1000
"""A job is large when folds × rows³ passes the first, and the rows the second."""

_ROWS_A_PIECE = 64
_FOLDS_TO_SHARE = 8  # fewer do not repay the products that downdating needs
_MOST_ABSORBED = 0.25  # levels a record, beyond which a fold's own V is too small to repay them


@dataclass(frozen=True, eq=False)
class SubsetFit:
    values: dict[str, Floats]
    reliabilities: dict[str, Floats]
    """For each genetic term, and for reliabilities each sum too, of the individuals that were asked for."""
    fixed: Floats
    variances: dict[str, Variance]
    diagnostics: dict[str, Any]


def suits(problem: Problem) -> bool:
    """Whether a FoldSolver can take the problem. Any other is fitted fold by fold with `estimate`."""
    plain = problem.environments is None and all(own.label is None for own in problem.effects)
    return plain and all(isinstance(term, HeldWhole) for term in problem.genetic_terms)


@dataclass(eq=False)
class FoldSolver:
    problem: Problem
    """With all the records."""
    folds: int
    max_iterations: int | None

    def whole(self, known: Mapping[str, float] | None, individuals: Indexes) -> SubsetFit:
        solution = solve([self.problem], CholeskyBackend(self._system), as_matrices(known), self.max_iterations)
        self._variances = solution.point.variances
        return _subset_fit(solution, individuals, {})

    def fold(
        self, problem: Problem, training: Mask, known: Mapping[str, float] | None, tested: Indexes, reliable: bool
    ) -> SubsetFit:
        """`problem` holds the `training` records, in their order. `reliable` asks for reliabilities."""
        system, rows = standardised([problem], largest="cheapest"), len(self._system.y)
        large = rows > LEAST_ROWS and self.folds * rows**3 > LARGE_JOB
        if large and known is None and problem.variance_names == self.problem.variance_names:
            gains = self._system.variance_units / system.variance_units
            backend, start = self._anchored(system, training, gains), self._variances * gains
        else:
            backend, start = CholeskyBackend(system, large=large or None), None
        solution = solve([problem], backend, as_matrices(known), self.max_iterations, start)
        return _subset_fit(solution, tested, reliabilities([problem], backend, tested).by_trait[0] if reliable else {})

    def _anchored(self, system: System, training: Mask, gains: Floats) -> CholeskyBackend:
        condensed = self._system.spare_rows.any() or system.spare_rows.any()  # then rows are not records
        if condensed or self._shared is None:
            return AnchoredBackend(system, Probes.of(system), None)
        inverse, probes = self._shared
        return AnchoredBackend(system, probes.of_fold(training, gains), Downdate.of(inverse, system, training))

    @cached_property
    def _system(self) -> System:
        build_matrices([self.problem])
        return recorded_only(standardised([self.problem], largest="cheapest"))

    @cached_property
    def _variances(self) -> Floats:
        """`whole` leaves them here. A search that resumes may have skipped it."""
        self.whole(None, np.empty(0, np.intp))
        return self._variances

    @cached_property
    def _shared(self) -> tuple[WholeInverse, Probes] | None:
        system = self._system
        if self.folds < _FOLDS_TO_SHARE or system.basis.levels.count > _MOST_ABSORBED * len(system.y):
            return None
        if WholeInverse.bytes_needed(system) > spare_memory():
            return None
        inverse = WholeInverse.of(system, self._variances)
        return None if inverse is None else (inverse, Probes.of(system))


def _rows_times(matrix: Floats, rows: Indexes, vector: Floats) -> Floats:
    parts = [dense.multiply(matrix[rows[piece]], vector) for piece in executor.spans(len(rows), _ROWS_A_PIECE)]
    return np.concatenate([np.empty(0), *parts])


def _subset_fit(solution: Solution, individuals: Indexes, found: dict[str, Floats]) -> SubsetFit:
    terms, weights = [own.term for own in solution.backend.system.genetic], solution.weights()[0]
    values = {term.name: _rows_times(*relationships_of(term, individuals), weights[term.name]) for term in terms}
    return SubsetFit(values, found, solution.fixed_effects()[0], solution.table.variances(0), solution.diagnostics)
