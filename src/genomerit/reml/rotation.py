"""The eigendecomposition route, stopped halfway: DKD = UTUᵀ, with U orthogonal and T tridiagonal.

K is one kernel over the recorded individuals, and D has the roots of their weights. T and its eigenvalues make every
step linear in the records, as the eigenvectors would, and cost half as much.

A record that one trait lacks is filled with zero and given a fixed effect of its own, which changes neither the
restricted likelihood nor any prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from genomerit import progress
from genomerit.compute import dense
from genomerit.compute.arrays import Array, Floats, Indexes, offsets_of
from genomerit.model.problem import RESIDUAL, Problem
from genomerit.reml.standardise import standardised
from genomerit.reml.system import System
from genomerit.terms.term import GroupTerm, Term

MOST_MISSING = 1 / 8
"""The share of a model's records that may be filled in. More would cost as much as factoring V."""

_WIDEST_WEIGHTS = 1e4  # beyond this U has too few digits for the light records
_MOST_KEPT = 4  # individuals for each recorded one
_WORKSPACE = 64  # columns, with which LAPACK works in blocks


@dataclass(frozen=True, eq=False)
class Rotation:
    """As a term it is T, and its effects are those of the whole term. The decomposition waits until it is needed."""

    whole: Term
    levels: Indexes
    """Ascending."""
    roots: Floats
    kept: dict[bytes, Floats] | None = None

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
        if (
            (weights != weights[first][places]).any()
            or weights.max() > _WIDEST_WEIGHTS * weights.min()
            or len(levels) < 3
        ):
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
        """U, the relationships that are kept, and the copies of a rotated X."""
        rows = len(problems) * self.size
        columns = rows - sum(len(own.y) - int(own.design.shape[1]) for own in problems)
        return 8 * (self.size * (self.size + 1024 + self.whole.size * (self.kept is not None)) + 5 * rows * columns)

    def for_many(self) -> Self:
        """The same, keeping the rotated relationships from one trait to the next unless they far outgrow U."""
        return replace(self, kept={}) if self.whole.size <= _MOST_KEPT * self.size else self

    @cached_property
    def _reduced(self) -> tuple[Floats, Floats, Floats]:
        with progress.bar(f"Decomposing the {self.name} matrix", 1), dense.threads_for(self.size):
            matrix = self.whole.block(self.levels, self.levels)
            if (self.roots != 1).any():
                matrix *= self.roots
                matrix *= self.roots[:, None]
            room = {"lwork": _WORKSPACE * self.size, "overwrite_a": 1}
            reflectors, diagonal, beside, scales, _ = lapack.dsytrd(matrix.T, lower=1, **room)
            return diagonal, beside, lapack.dorghr(reflectors, scales, **room)[0].T

    @property
    def bands(self) -> tuple[Floats, Floats]:
        """T's diagonal, and the entries beside it."""
        return self._reduced[:2]

    @property
    def _turn(self) -> Floats:
        """Uᵀ."""
        return self._reduced[2]

    @cached_property
    def eigenvalues(self) -> Floats:
        return np.asarray(linalg.eigvalsh_tridiagonal(*self.bands, lapack_driver="sterf"))

    def rotated(self, problems: Sequence[Problem]) -> System:
        system, size = standardised(problems), self.size
        (random,), columns = system.random, offsets_of(np.array([own.design.shape[1] for own in problems]))
        y, basis = np.empty(len(problems) * size), np.zeros((len(problems) * size, columns[-1]))
        fillers, slots, residuals = [], [], []
        for trait, (slot, residual) in enumerate(zip(random.slots, system.residual.slots, strict=True)):
            places, own = np.searchsorted(self.levels, slot.levels), slice(columns[trait], columns[trait + 1])
            data, rows = np.zeros((size, 1 + own.stop - own.start)), slice(trait * size, (trait + 1) * size)
            data[places] = np.column_stack([system.y[slot.rows], system.basis.matrix[slot.rows, own]])
            data = dense.multiply(self._turn, data)
            y[rows], basis[rows, own] = data[:, 0], data[:, 1:]
            fillers.append(self._turn[:, np.setdiff1d(np.arange(size), places)])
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
        """UᵀDK, from the rotated records to any individuals. For a recorded one that is a column of TUᵀD⁻¹."""
        if self.kept and individuals.tobytes() in self.kept:
            return self.kept[individuals.tobytes()]
        places = np.searchsorted(self.levels, individuals).clip(max=self.size - 1)
        found = self.apply(self._turn.take(places, axis=1) / self.roots[places])
        if (others := self.levels[places] != individuals).any():
            found[:, others] = dense.multiply(
                self._turn, (self.whole.block(individuals[others], self.levels) * self.roots).T
            )
        if self.kept is not None:
            self.kept[individuals.tobytes()] = found
        return found

    @property
    def name(self) -> str:
        return self.whole.name

    @property
    def size(self) -> int:
        return len(self.levels)

    def apply(self, vectors: Floats) -> Floats:
        return np.asarray(self._sparse @ vectors)

    def diagonal(self) -> Floats:
        return self.bands[0]

    def dense(self) -> Floats:
        return np.asarray(self._sparse.toarray())

    def block(self, rows: Array, columns: Array) -> Floats:
        return np.asarray(self._sparse[rows][:, columns].toarray())

    @cached_property
    def _sparse(self) -> sparse.csr_array:
        diagonal, beside = self.bands
        return sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1], format="csr")

    def effects(self, weights: Floats) -> Floats:
        spread = np.zeros(self.whole.size)
        spread[self.levels] = self.roots * dense.multiply(self._turn.T, weights)
        return self.whole.effects(spread)

    def values(self, effects: Floats) -> Floats:
        return dense.multiply(self._turn, self.roots * self.whole.values(effects)[self.levels])


def is_one_kernel(problem: Problem) -> bool:
    """With one residual variance, and no repeated records."""
    effect = problem.effects[0]
    alone = len(problem.effects) == 1 and problem.environments is None and not isinstance(effect.term, GroupTerm)
    return alone and effect.levels.min() >= 0 and len(np.unique(effect.levels)) == len(effect.levels)
