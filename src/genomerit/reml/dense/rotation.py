"""The eigendecomposition route, stopped halfway: DKD = UTUᵀ, with U orthogonal and T tridiagonal.

K is one kernel over the recorded individuals, and D has the roots of their weights. T and its eigenvalues make every
step linear in the records, as the eigenvectors would, and cost half as much.

A record that one trait lacks is filled with zero and given a fixed effect of its own, which changes neither the
restricted likelihood nor any prediction. With a large factor that the traits share, only the contrasts within its
levels are decomposed. The rotated rows then start with the levels' means, which border T.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, sums_at
from genomerit.compute.linear import dense
from genomerit.compute.linear.absorption import Levels, absorbable
from genomerit.model.problem import RESIDUAL, Problem
from genomerit.reml.dense.recorded import HeldWhole, RecordedTerm
from genomerit.reml.fixed_part import Basis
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
    """As a term it is the bordered T, with the whole term's effects. The decomposition waits until it is needed."""

    whole: Term
    levels: Indexes
    """Ascending."""
    roots: Floats
    absorbed: Levels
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
        roots = np.sqrt(weights[first] / weights.max())
        return cls(term, levels, roots, _shared_levels(problems, places, roots))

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
        rows, absorbed = len(problems) * self.size, self.absorbed.count
        columns = rows - sum(len(own.y) - int(own.design.shape[1]) + absorbed for own in problems)
        width = self.size * (3 if absorbed else 1) + 1024 + self.whole.size * (self.kept is not None)
        return 8 * (self.size * width + 5 * rows * columns)

    def for_many(self) -> Self:
        """The same, keeping the rotated relationships from one trait to the next unless they far outgrow U and K."""
        modest = isinstance(self.whole, HeldWhole) or self.whole.size <= _MOST_KEPT * self.size
        return replace(self, kept={}) if modest else self

    @cached_property
    def _reduced(self) -> tuple[Floats, Floats, Floats, Floats]:
        with progress.bar(f"Decomposing the {self.name} matrix", 1), dense.threads_for(self.size):
            matrix = self.whole.block(self.levels, self.levels)
            if (self.roots != 1).any():
                matrix *= self.roots
                matrix *= self.roots[:, None]
            absorbed, means = self.absorbed, self.absorbed.basis.T @ matrix
            if absorbed.count:
                matrix = absorbed.contrasts(matrix)
                matrix = absorbed.contrasts(matrix.T)
            room = {"lwork": _WORKSPACE * self.size, "overwrite_a": 1}
            reflectors, diagonal, beside, scales, _ = lapack.dsytrd(matrix.T, lower=1, **room)
            turn = absorbed.spread(lapack.dorghr(reflectors, scales, **room)[0]).T
            border = np.hstack([means @ absorbed.basis, dense.multiply(turn, means.T).T]) if absorbed.count else means
            return diagonal, beside, turn, np.ascontiguousarray(border)

    @property
    def bands(self) -> tuple[Floats, Floats]:
        """T's diagonal, and the entries beside it."""
        return self._reduced[:2]

    @property
    def _turn(self) -> Floats:
        """Uᵀ, from the records to the contrasts."""
        return self._reduced[2]

    @property
    def _border(self) -> Floats:
        """The means' rows of the rotated DKD."""
        return self._reduced[3]

    @cached_property
    def eigenvalues(self) -> Floats:
        return np.asarray(linalg.eigvalsh_tridiagonal(*self.bands, lapack_driver="sterf"))

    def rotated(self, problems: Sequence[Problem]) -> System:
        system, size = standardised(problems), self.size
        (random,), means = system.random, self.absorbed.count
        y, parts, slots, residuals = np.zeros(len(problems) * size), [], [], []
        for trait, (slot, residual) in enumerate(zip(random.slots, system.residual.slots, strict=True)):
            places, rows = np.searchsorted(self.levels, slot.levels), slice(trait * size, (trait + 1) * size)
            y[rows][means:] = dense.multiply(self._turn, sums_at(places, system.y[slot.rows], size))
            parts.append(self._filled(system.basis, slot.rows, places))
            loadings = np.full(size, slot.loadings[0] / self.roots[places[0]])
            slots.append(replace(slot, rows=rows, levels=np.arange(size), loadings=loadings))
            residuals.append(replace(residual, rows=rows, levels=np.arange(size), loadings=np.ones(size)))
        matrices, from_levels, from_matrices = zip(*parts, strict=True)
        are_means = np.arange(len(y)) % size < means
        fixed = Basis(
            Levels(np.where(are_means, np.cumsum(are_means) - 1, -1), np.ones(len(y))),
            linalg.block_diag(*matrices),
            sparse.csc_array(sparse.hstack(from_levels)),
            np.hstack(from_matrices),
            system.basis.log_scale,
        )
        return replace(
            system,
            y=y,
            fixed=fixed,
            random=(replace(random, term=self, slots=tuple(slots)),),
            residual=replace(system.residual, term=GroupTerm(RESIDUAL, np.arange(size)), slots=tuple(residuals)),
        )

    def _filled(self, basis: Basis, rows: slice, places: Indexes) -> tuple[Floats, sparse.csc_array, Floats]:
        """One trait's rotated dense columns, fillers included, and how b follows from its means and from them."""
        shared, codes, own = self.absorbed.basis, self.absorbed.codes, basis.levels.basis[rows]
        columns = np.flatnonzero(basis.matrix[rows].any(axis=0))
        apart = np.setdiff1d(basis.levels.codes[rows][codes[places] < 0], -1)
        data = np.zeros((self.size, len(columns) + len(apart)))
        data[places] = np.hstack([basis.matrix[rows, columns], own[:, apart].toarray()])
        from_levels = basis.from_levels @ (own.T @ shared[places])
        # A level without records has its mean in the place of one filler.
        present, first = np.unique(codes, return_index=True)
        missing = np.setdiff1d(np.arange(self.size), [*places, *first[~np.isin(present, [-1, *codes[places]])]])
        fillers, of_means = self._turn[:, missing], shared[missing].toarray()
        if of_means.any():
            factor = np.eye(len(missing)) - (shared[missing] @ shared[missing].T).toarray(order="C")
            dense.factor_in_place(factor)
            fillers, of_means = dense.solve_factor(factor, fillers.T).T, dense.solve_factor(factor, of_means)
        matrix = np.pad(np.hstack([dense.multiply(self._turn, data), fillers]), ((self.absorbed.count, 0), (0, 0)))
        from_dense = [basis.from_matrix[:, columns], basis.from_levels[:, apart].toarray(), -from_levels @ of_means.T]
        return matrix, sparse.csc_array(from_levels), np.hstack(from_dense)

    def relationships(self, individuals: Indexes) -> Floats:
        """UᵀDK, from the contrasts to any individuals. For a recorded one that follows from the bordered T."""
        if self.kept and individuals.tobytes() in self.kept:
            return self.kept[individuals.tobytes()]
        places = np.searchsorted(self.levels, individuals).clip(max=self.size - 1)
        found: Floats = self.tridiagonal @ self._turn.take(places, axis=1)
        if count := self.absorbed.count:
            found += (self.absorbed.basis[places] @ self._border)[:, count:].T
        found /= self.roots[places]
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
        if not (count := self.absorbed.count):
            return np.asarray(self.tridiagonal @ vectors)
        below = self.tridiagonal @ vectors[count:]
        if vectors[:count].any():  # Py has no part in the means
            below += dense.multiply(self._border.T, vectors[:count])[count:]
        return np.vstack([dense.multiply(self._border, vectors), below])

    def diagonal(self) -> Floats:
        return np.concatenate([self._border.diagonal(), self.bands[0]])

    def dense(self) -> Floats:
        return self.block(np.arange(self.size), np.arange(self.size))

    def block(self, rows: Array, columns: Array) -> Floats:
        count, found = self.absorbed.count, np.empty((len(rows), self.size))
        means, others = rows < count, rows[rows >= count]
        found[means], found[~means, :count] = self._border[rows[means]], self._border[:, others].T
        found[~means, count:] = self.tridiagonal[others - count].toarray()
        return found.take(columns, axis=1)

    @cached_property
    def tridiagonal(self) -> sparse.csr_array:
        diagonal, beside = self.bands
        return sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1], format="csr")

    def unrotated(self, weights: Floats) -> Floats:
        """Weights of the rotated rows, as those of `levels`."""
        means, contrasts = np.split(weights, [self.absorbed.count])
        return np.asarray(self.roots * (self.absorbed.basis @ means + dense.multiply(self._turn.T, contrasts)))

    def effects(self, weights: Floats) -> Floats:
        return RecordedTerm(self.whole, self.levels).effects(self.unrotated(weights))

    def values(self, effects: Floats) -> Floats:
        values = self.roots * self.whole.values(effects)[self.levels]
        return np.concatenate([self.absorbed.basis.T @ values, dense.multiply(self._turn, values)])


def _shared_levels(problems: Sequence[Problem], places: Indexes, roots: Floats) -> Levels:
    """The sets of individuals whose records of each trait, if it has any, are just those of one absorbed level."""
    each = [Levels.of(own.design, absorbable(own.design), own.weights) for own in problems]
    if not all(own.count for own in each):
        return Levels.none(len(roots))
    traits, codes = (
        np.repeat(range(len(each)), [len(own.y) for own in problems]),
        np.hstack([own.codes for own in each]),
    )
    nodes, linked = len(roots) + (codes + 1) * len(each) + traits, codes >= 0
    links = sparse.coo_array((np.ones(linked.sum()), (places[linked], nodes[linked])), shape=(nodes.max() + 1,) * 2)
    sets = csgraph.connected_components(links, directed=False)[1]
    in_levels = np.unique(nodes[linked])
    met, times = np.unique(sets[in_levels] * len(each) + (in_levels - len(roots)) % len(each), return_counts=True)
    sound = ~np.isin(sets[: len(roots)], [*sets[places[~linked]], *met[times > 1] // len(each)])
    shared = np.full(len(roots), -1)
    shared[sound] = np.unique(sets[: len(roots)][sound], return_inverse=True)[1]
    return Levels(shared, roots) if len(roots) - shared.max() > 3 else Levels.none(len(roots))


def is_one_kernel(problem: Problem) -> bool:
    """With one residual variance, and no repeated records."""
    effect = problem.effects[0]
    alone = len(problem.effects) == 1 and problem.environments is None and not isinstance(effect.term, GroupTerm)
    return alone and effect.levels.min() >= 0 and len(np.unique(effect.levels)) == len(effect.levels)
