"""Folds in the markers' equations. A large one's FᵀF is that of all the records, less that of the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from genomerit.compute.arrays import Floats, Mask
from genomerit.compute.resources import spare_memory
from genomerit.model.problem import Problem
from genomerit.reml.estimator import WARM_TOLERANCE, Known, Solution, solve
from genomerit.reml.folds import FoldSolver
from genomerit.reml.markers.backend import MarkerBackend, equations, memory_needed
from genomerit.reml.markers.random_design import RandomDesign

_FOLDS_TO_SHARE = 3  # fewer do not repay the product of all the records


class _FoldBackend(MarkerBackend):
    """L⁻¹ solves as well as L does, and this tolerance allows for reliabilities from before a slight last step."""

    intact = True

    def __init__(self, problems: Sequence[Problem], product: Callable[[], Floats] | None) -> None:
        super().__init__(problems, True, product)
        self.tolerance = WARM_TOLERANCE


class MarkerFolds(FoldSolver):
    def _solve_large(
        self, problems: Sequence[Problem], training: Mask, known: Known | None, near: Floats | None
    ) -> Solution:
        (problem,), (whole,), product = problems, self.problems, None
        if problem.variance_names == whole.variance_names and training.mean() > 0.5 and self._product is not None:
            # A factor keeps the levels that training lacks, so that the equations are those of all the records.
            effects = tuple(replace(own, levels=own.levels[training]) for own in whole.effects)
            problems, product = [replace(problem, effects=effects)], partial(self._without, self._product, ~training)
        return solve(problems, _FoldBackend(problems, product), known, self.max_iterations, near)

    def _without(self, product: Floats, records: Mask) -> Floats:
        own = RandomDesign.of_records(self.problems[0], records).cross_product()
        return np.subtract(product, own, out=own)

    @cached_property
    def _product(self) -> Floats | None:
        (whole,) = self.problems
        if self.folds < _FOLDS_TO_SHARE or 8 * equations(whole) ** 2 + memory_needed(whole) > spare_memory():
            return None
        return RandomDesign.of_records(whole, np.ones(len(whole.y), np.bool_)).cross_product()
