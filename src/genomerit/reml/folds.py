"""GREML and GBLUP on many subsets of a model's records, for the individuals that each leaves out.

A small job fits each fold exactly as `estimate` would. A large one starts each fold from the whole data's variances,
which shortens the path and leaves the optimum where it was, to within `WARM_TOLERANCE`. Subclasses share more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.model.estimate import Variance
from genomerit.model.problem import Problem
from genomerit.reml.estimator import Known, Solution
from genomerit.reml.reliability import reliabilities

LARGE_JOB, LEAST_ROWS = 1e11, 1000
"""A job is large when folds × rows³ passes the first, and the rows the second."""


@dataclass(frozen=True, eq=False)
class SubsetFit:
    values: dict[str, Floats]
    reliabilities: dict[str, Floats]
    """For each genetic effect, and for reliabilities each sum too, of the individuals that were asked for."""
    fixed: Floats
    variances: dict[str, Variance]
    diagnostics: dict[str, Any]


@dataclass(eq=False)
class FoldSolver:
    """Lists have an item for each trait of the model."""

    problems: Sequence[Problem]
    """With all the records."""
    folds: int
    max_iterations: int | None
    afresh: Callable[[Sequence[Problem], Known | None, Floats | None], Solution]
    """Solves any model, from variances that are near its optimum if they are given."""

    def whole(self, known: Known | None, tested: Sequence[Indexes]) -> list[SubsetFit]:
        solution = self.afresh(self.problems, known, None)
        self._variances = solution.table.estimates
        return self._fits(solution, tested, reliable=False)

    def fold(
        self,
        problems: Sequence[Problem],
        training: Mask,
        known: Known | None,
        tested: Sequence[Indexes],
        reliable: bool,
    ) -> list[SubsetFit]:
        """`training` marks the first trait's records that its problem holds. `reliable` asks for reliabilities."""
        if not (self._rows > LEAST_ROWS and self.folds * self._rows**3 > LARGE_JOB):
            return self._fits(self.afresh(problems, known, None), tested, reliable)
        alike = [own.variance_names for own in problems] == [own.variance_names for own in self.problems]
        near = self._variances if alike and known is None else None
        return self._fits(self._solve_large(problems, training, known, near), tested, reliable)

    @property
    def _rows(self) -> int:
        return sum(len(own.y) for own in self.problems)

    @cached_property
    def _variances(self) -> Floats:
        """In the traits' units. `whole` leaves them here, but a search that resumes may have skipped it."""
        return self.afresh(self.problems, None, None).table.estimates

    def _solve_large(
        self, problems: Sequence[Problem], training: Mask, known: Known | None, near: Floats | None
    ) -> Solution:
        return self.afresh(problems, known, near)

    def _values(self, solution: Solution, tested: Sequence[Indexes]) -> list[dict[str, Floats]]:
        return [
            {own.name: own.term.values(effects[own.name])[individuals] for own in problem.genetic_effects}
            for problem, effects, individuals in zip(solution.problems, solution.effects(), tested, strict=True)
        ]

    def _fits(self, solution: Solution, tested: Sequence[Indexes], reliable: bool) -> list[SubsetFit]:
        values, fixed = self._values(solution, tested), solution.fixed_effects()
        anyone = np.unique(np.concatenate(tested))
        sure = reliabilities(solution.problems, solution.backend, anyone).by_trait if reliable else [{}] * len(tested)
        return [
            SubsetFit(
                values[k],
                {name: own[np.searchsorted(anyone, individuals)] for name, own in sure[k].items()},
                fixed[k],
                solution.table.variances(k),
                solution.diagnostics,
            )
            for k, individuals in enumerate(tested)
        ]
