"""The sizes of the solver's arrays. Smaller ones cost passes over the genotypes and blur the reliabilities a little."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genomerit.compute import executor
from genomerit.model.problem import Problem
from genomerit.reml.fixed_part import absorbed_columns
from genomerit.reml.iterative.products import WIDTH

CAPACITIES = (1280, 960, 640, 448, 320)

_RANK, _ALL_RANKS = 512, 1536
_MOST_CLASSES = 256
_CLASS_ENTRIES = 800_000  # a large model has many individuals to fit a regression to, and gets fewer classes


@dataclass(frozen=True)
class Room:
    capacity: int = CAPACITIES[0]
    """The most directions that the subspace holds at once."""
    precision: type[np.floating[Any]] = np.float32
    """Of the products with the genotypes, and of every array that grows with the records."""

    @classmethod
    def within(cls, problems: Sequence[Problem], memory: float, precision: type[np.floating[Any]] = np.float32) -> Self:
        """The largest that fits, or else the smallest."""
        rooms = [cls(own, precision) for own in CAPACITIES]
        return next((own for own in rooms if own.memory_needed(problems) <= memory), rooms[-1])

    def rank(self, effects: int) -> int:
        """Of each term in the low-rank model, when there are so many random effects."""
        return max(min(_RANK, _ALL_RANKS // effects) * self.capacity // CAPACITIES[0], 1)

    def classes(self, rows: int, generosity: int = 1) -> int:
        """Probes for a diagonal."""
        most = _MOST_CLASSES * self.capacity // CAPACITIES[0]
        return min(generosity * max(_CLASS_ENTRIES // rows, WIDTH), most) // WIDTH * WIDTH

    def batch(self, rows: int) -> int:
        """Vectors that are solved for together."""
        return min(self.classes(rows), 4 * WIDTH)

    def memory_needed(self, problems: Sequence[Problem]) -> int:
        """Bytes, if the subspace fills: it, the low-rank model, X's basis, and the blocks of vectors in flight."""
        rows, columns = np.sum([own.design.shape for own in problems], axis=0).tolist()
        absorbed = len(absorbed_columns([own.design for own in problems]))
        effects = sum(len(own.effects) for own in problems)
        levels = sum(own.term.size for problem in problems for own in problem.genetic_effects)
        size, parameters = min(self.capacity, rows), len(problems) ** 2 * len(problems[0].variance_names)
        rank = min(self.rank(effects), size)
        classes, columns = self.classes(rows, 4 if columns > WIDTH else 1), columns - absorbed
        width, entry = rank * effects + columns, np.dtype(self.precision).itemsize
        subspace = entry * size * (rows + levels) + 8 * size**2 * (2 * parameters + 6)
        model = entry * (levels * rank + (rows + levels + absorbed) * width) + 24 * width**2
        blocks = 8 * (classes * (4 * levels + 3 * rows) + self.batch(rows) * (8 + parameters) * rows)
        return int(subspace + model + blocks + 24 * rows * columns + 16 * WIDTH * levels * executor.thread_count())
