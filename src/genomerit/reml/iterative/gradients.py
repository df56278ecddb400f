"""P @ vectors at one set of variances, by conjugate gradients that the low-rank model preconditions."""

from dataclasses import dataclass

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, ratio
from genomerit.progress import Advance
from genomerit.reml.iterative import products
from genomerit.reml.iterative.low_rank import LowRankModel

MOST_STEPS = 500


@dataclass(eq=False)
class Effort:
    """What the solves of one model took, and whether all of them reached their goals."""

    advance: Advance = lambda _: None
    passes: int = 0
    converged: bool = True

    def add(self, vectors: int) -> None:
        passes = -(-vectors // products.WIDTH)
        self.passes += passes
        self.advance(passes)


@dataclass(frozen=True, eq=False)
class Gradients:
    model: LowRankModel
    effort: Effort

    @property
    def batch(self) -> int:
        return self.model.room.batch(len(self.model.system.y))

    def apply(self, vectors: Floats) -> Floats:
        """V @ vectors."""
        self.effort.add(vectors.shape[1])
        return self.model.system.apply(self.model.variances, vectors)

    def project(self, vectors: Floats, goals: Floats) -> Floats:
        """Each column's residual r is brought down until √(rᵀPr), as the model reckons it, is within its goal."""
        pieces = executor.spans(vectors.shape[1], self.batch)
        return np.hstack([self._solve(vectors[:, piece], goals[piece]) for piece in pieces])

    def _solve(self, vectors: Floats, goals: Floats) -> Floats:
        without_fixed = self.model.system.without_fixed
        solved, residual = np.zeros(vectors.shape), without_fixed(vectors)
        direction = self.model.project(residual)
        size, active = _dots(residual, direction), np.arange(len(goals))
        for _ in range(MOST_STEPS):
            if not (wanted := size > goals[active] ** 2).all():
                active, size = active[wanted], size[wanted]
                residual, direction = residual[:, wanted], direction[:, wanted]
            if not len(active):
                return solved
            image = without_fixed(self.apply(direction))
            step = ratio(size, _dots(direction, image))
            solved[:, active] += step * direction
            residual = residual - step * image
            guess = self.model.project(residual)
            size, before = _dots(residual, guess), size
            direction = guess + size / before * direction
            if not (size >= -(goals[active] ** 2)).all():  # rounding has overwhelmed the preconditioner
                break
        self.effort.converged = False
        return solved


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ik,ik->k", first, second))
