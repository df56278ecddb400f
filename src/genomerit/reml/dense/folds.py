"""One trait's folds in the dense solver. Large ones are anchored at the whole data's inverse, downdated."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.compute.linear import dense
from genomerit.compute.resources import spare_memory
from genomerit.model.problem import Problem
from genomerit.reml.dense.anchored import AnchoredBackend, Probes
from genomerit.reml.dense.cholesky import CholeskyBackend
from genomerit.reml.dense.downdate import Downdate, WholeInverse
from genomerit.reml.dense.recorded import HeldWhole, RecordedTerm, build_matrices, recorded_only, relationships_of
from genomerit.reml.dense.rotation import Rotation
from genomerit.reml.estimator import Known, Solution, solve
from genomerit.reml.folds import FoldSolver
from genomerit.reml.standardise import standardised
from genomerit.reml.system import System
from genomerit.terms.term import Term

_ROWS_A_PIECE = 64
_FOLDS_TO_SHARE = 8  # fewer do not repay the products that downdating needs
_MOST_ABSORBED = 0.25  # levels a record, beyond which a fold's own V is too small to repay them


class DenseFolds(FoldSolver):
    @staticmethod
    def suits(problems: Sequence[Problem]) -> bool:
        problem, *others = problems
        plain = not others and problem.environments is None and all(own.label is None for own in problem.effects)
        return plain and all(isinstance(term, HeldWhole) for term in problem.genetic_terms)

    @property
    def _rows(self) -> int:
        return len(self._system.y)

    def _solve_large(
        self, problems: Sequence[Problem], training: Mask, known: Known | None, near: Floats | None
    ) -> Solution:
        system = standardised(problems, largest="cheapest")
        backend = CholeskyBackend(system, large=True) if near is None else self._anchored(system, training)
        return solve(problems, backend, known, self.max_iterations, near)

    def _anchored(self, system: System, training: Mask) -> CholeskyBackend:
        condensed = self._system.spare_rows.any() or system.spare_rows.any()  # then rows are not records
        if condensed or self._shared is None:
            return AnchoredBackend(system, Probes.of(system), None)
        (inverse, probes), gains = self._shared, self._system.variance_units / system.variance_units
        return AnchoredBackend(system, probes.of_fold(training, gains), Downdate.of(inverse, system, training))

    @cached_property
    def _system(self) -> System:
        build_matrices(self.problems)
        return recorded_only(standardised(self.problems, largest="cheapest"))

    @cached_property
    def _shared(self) -> tuple[WholeInverse, Probes] | None:
        system = self._system
        if self.folds < _FOLDS_TO_SHARE or system.basis.levels.count > _MOST_ABSORBED * len(system.y):
            return None
        if WholeInverse.bytes_needed(system) > spare_memory():
            return None
        inverse = WholeInverse.of(system, self._variances / system.variance_units)
        return None if inverse is None else (inverse, Probes.of(system, inverse.projector))

    def _values(self, solution: Solution, tested: Sequence[Indexes]) -> list[dict[str, Floats]]:
        """From K's rows, which costs no pass over the genotypes."""
        terms, (weights,) = [own.term for own in solution.backend.system.genetic], solution.weights()
        return [{term.name: _values_of(term, tested[0], weights[term.name]) for term in terms}]


def _values_of(term: Term, individuals: Indexes, weights: Floats) -> Floats:
    if isinstance(term, Rotation):
        return _values_of(RecordedTerm(term.whole, term.levels), individuals, term.unrotated(weights))
    matrix, rows = relationships_of(term, individuals)
    parts = [dense.multiply(matrix[rows[piece]], weights) for piece in executor.spans(len(rows), _ROWS_A_PIECE)]
    return np.concatenate([np.empty(0), *parts])
