"""One kernel's eigendecomposition, DKD = UΛUᵀ over the recorded individuals, where D has the roots of their weights.

Multiplied by Uᵀ, the records are independent but for their traits. A record that one trait lacks is filled with zero
and given a fixed effect of its own, which changes neither the restricted likelihood nor any prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from genomerit import progress
from genomerit.compute import dense
from genomerit.compute.arrays import Array, Floats, Indexes, offsets_of
from genomerit.model.problem import RESIDUAL, Problem
from genomerit.reml.standardise import standardised
from genomerit.reml.system import System
from genomerit.terms.term import GroupTerm, Term

MOST_MISSING = 1 / 8
"""The share of a model's records that may be filled in. More would cost as much as factoring V."""

_WIDEST_WEIGHTS = 1e4  # beyond this the eigenvectors have too few digits for the light records
_MOST_KEPT = 3  # unrecorded individuals for each recorded one, whose rotated relationships are kept between traits


@dataclass(frozen=True, eq=False)
class Spectrum:
    """As a term it is Λ, and its effects are those of the whole term. The decomposition waits until it is needed."""

    whole: Term
    levels: Indexes
    """Ascending."""
    roots: Floats

    @classmethod
    def shared_by(cls, problems: Sequence[Problem]) -> Self | None:
        """None unless each has the same one effect, and an individual has at most one record a trait and one weight."""
        term = problems[0].effects[0].term
        if not all(is_one_kernel(own) and own.effects[0].term is term for own in problems):
            return None
        weights = np.concatenate([own.weights for own in problems])
        levels, first, places = np.unique(
            np.concatenate([own.effects[0].levels for own in problems]), return_index=True, return_inverse=True
        )
        if (weights != weights[first][places]).any() or weights.max() > _WIDEST_WEIGHTS * weights.min():
            return None
        return cls(term, levels, np.sqrt(weights[first] / weights.max()))

    def suits(self, problems: Sequence[Problem]) -> bool:
        """Whether one model's records are nearly complete, and each individual's are in one row of the table."""
        counts = np.array([len(own.y) for own in problems])
        if counts.mean() < (1 - MOST_MISSING) * self.size or 2 * counts.min() <= self.size:
            return False
        if len(problems) == 1:
            return True
        pairs = [np.vstack([own.effects[0].levels, own.rows]) for own in problems if own.rows is not None]
        if len(pairs) < len(problems):
            return False
        distinct = np.unique(np.hstack(pairs), axis=1)
        return all(len(np.unique(own)) == len(own) for own in distinct)

    def bytes_needed(self, problems: Sequence[Problem]) -> int:
        """LAPACK's three matrices, or else U with the kept relationships and the copies of a rotated X."""
        rows = len(problems) * self.size
        columns = rows - sum(len(own.y) - int(own.design.shape[1]) for own in problems)
        kept = self.whole.size if self._keeps else self.size
        return 8 * max(3 * self.size**2, kept * self.size + 5 * rows * columns)

    @cached_property
    def _decomposition(self) -> tuple[Floats, Floats]:
        with progress.bar(f"Decomposing the {self.name} matrix", 1), dense.threads_for(self.size):
            matrix = self.whole.block(self.levels, self.levels)
            if (self.roots != 1).any():
                matrix *= self.roots
                matrix *= self.roots[:, None]
            values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        return values, np.ascontiguousarray(vectors)

    def rotated(self, problems: Sequence[Problem]) -> System:
        system, vectors, size = standardised(problems), self._decomposition[1], self.size
        (random,), columns = system.random, offsets_of(np.array([own.design.shape[1] for own in problems]))
        y, basis = np.empty(len(problems) * size), np.zeros((len(problems) * size, columns[-1]))
        fillers, slots, residuals = [], [], []
        for trait, (slot, residual) in enumerate(zip(random.slots, system.residual.slots, strict=True)):
            places, own = np.searchsorted(self.levels, slot.levels), slice(columns[trait], columns[trait + 1])
            data, rows = np.zeros((size, 1 + own.stop - own.start)), slice(trait * size, (trait + 1) * size)
            data[places] = np.column_stack([system.y[slot.rows], system.basis.matrix[slot.rows, own]])
            data = dense.multiply(vectors.T, data)
            y[rows], basis[rows, own] = data[:, 0], data[:, 1:]
            fillers.append(vectors[np.setdiff1d(np.arange(size), places)].T)
            loadings = np.full(size, slot.loadings[0] / self.roots[places[0]])
            slots.append(replace(slot, rows=rows, levels=np.arange(size), loadings=loadings))
            residuals.append(replace(residual, rows=rows, levels=np.arange(size), loadings=np.ones(size)))
        return replace(
            system,
            y=y,
            fixed=replace(system.basis, matrix=np.hstack([basis, linalg.block_diag(*fillers)])),
            random=(replace(random, term=self, slots=tuple(slots)),),
            residual=replace(system.residual, term=GroupTerm(RESIDUAL, np.arange(size)), slots=tuple(residuals)),
        )

    def relationships(self, individuals: Indexes) -> Floats:
        """KDU, from any individuals to the rotated records. For a recorded one that is a row of D⁻¹UΛ."""
        values, vectors = self._decomposition
        places = np.searchsorted(self.levels, individuals).clip(max=self.size - 1)
        found = vectors[places]
        found *= values
        found /= self.roots[places, None]
        if (others := self.levels[places] != individuals).any():
            wanted = individuals[others]
            ranks = wanted - np.searchsorted(self.levels, wanted)
            found[others] = self._unrecorded[ranks] if self._keeps else self._multiplied(wanted)
        return np.asarray(found)

    @property
    def _keeps(self) -> bool:
        return self.whole.size <= (1 + _MOST_KEPT) * self.size

    @cached_property
    def _unrecorded(self) -> Floats:
        return self._multiplied(np.setdiff1d(np.arange(self.whole.size), self.levels))

    def _multiplied(self, individuals: Indexes) -> Floats:
        block = self.whole.block(individuals, self.levels)
        block *= self.roots
        return dense.multiply(self._decomposition[1].T, block.T).T

    @property
    def name(self) -> str:
        return self.whole.name

    @property
    def size(self) -> int:
        return len(self.levels)

    def apply(self, vectors: Floats) -> Floats:
        return self.diagonal()[:, None] * vectors

    def diagonal(self) -> Floats:
        return self._decomposition[0]

    def dense(self) -> Floats:
        return np.diag(self.diagonal())

    def block(self, rows: Array, columns: Array) -> Floats:
        return np.asarray(np.equal.outer(rows, columns) * self.diagonal()[columns])

    def effects(self, weights: Floats) -> Floats:
        spread = np.zeros(self.whole.size)
        spread[self.levels] = self.roots * dense.multiply(self._decomposition[1], weights)
        return self.whole.effects(spread)

    def values(self, effects: Floats) -> Floats:
        return dense.multiply(self._decomposition[1].T, self.roots * self.whole.values(effects)[self.levels])


def is_one_kernel(problem: Problem) -> bool:
    """With one residual variance, and no repeated records."""
    effect = problem.effects[0]
    alone = len(problem.effects) == 1 and problem.environments is None and not isinstance(effect.term, GroupTerm)
    return alone and effect.levels.min() >= 0 and len(np.unique(effect.levels)) == len(effect.levels)
