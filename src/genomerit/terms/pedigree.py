"""The additive term of a pedigree alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.resources import require_memory
from genomerit.data.pedigree import Pedigree


@dataclass(frozen=True, eq=False)
class Precision:
    matrix: sparse.csr_array
    """A⁻¹."""
    log_determinant: float
    """Of A."""


@dataclass(frozen=True, eq=False)
class PedigreeTerm:
    """K = A. Its effects are its values."""

    name: str
    pedigree: Pedigree
    positions: Indexes
    """Each level's position in the pedigree."""

    heritable: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return len(self.positions)

    @cached_property
    def whole(self) -> bool:
        """Whether the levels are the pedigree's animals, each once. Only then is K⁻¹ sparse."""
        return bool(np.all(np.bincount(self.positions, minlength=len(self.pedigree)) == 1))

    def apply(self, vectors: Floats) -> Floats:
        return self.pedigree.apply(self._in_pedigree_order(vectors))[self.positions]

    def _in_pedigree_order(self, vectors: Floats) -> Floats:
        spread = np.zeros((len(self.pedigree), *vectors.shape[1:]))
        if self.whole:
            spread[self.positions] = vectors
        else:
            np.add.at(spread, self.positions, vectors)
        return spread

    def diagonal(self) -> Floats:
        return 1 + self.pedigree.inbreeding[self.positions]

    def block(self, rows: Array, columns: Array) -> Floats:
        return self.pedigree.relationships(self.positions[rows], self.positions[columns])

    def dense(self) -> Floats:
        return self._matrix

    @cached_property
    def _matrix(self) -> Floats:
        require_memory(8 * self.size**2, f"The {self.name} matrix of {self.size:,} individuals", "Use fewer.")
        return self.block(np.arange(self.size), np.arange(self.size))

    def effects(self, weights: Floats) -> Floats:
        return self.apply(weights[:, None])[:, 0]

    def values(self, effects: Floats) -> Floats:
        return effects

    @property
    def invertible(self) -> bool:
        """Whether K⁻¹ can be had from `precision`."""
        return self.whole

    @cached_property
    def precision(self) -> Precision:
        """In the order of the levels."""
        return Precision(self.pedigree.inverse[self.positions][:, self.positions], self.pedigree.log_determinant)
