"""Henderson's mixed-model equations for a system, in a form that lasts to the boundary.

With C = ΛΛᵀ for each structure, u = (Λ ⊗ I)v and var(v) = I ⊗ K. For W = [X, Z(Λ ⊗ I)] the equations are
(WᵀR⁻¹W + 0 ⊕ I ⊗ K⁻¹) x = WᵀR⁻¹y (Bates et al. 2015), so C is never inverted, and may be singular.
Unknowns are ordered as the fixed effects, then by structure, slot and level.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, offsets_of
from genomerit.reml.structure import Structure
from genomerit.reml.system import System
from genomerit.terms.pedigree import PedigreeTerm, Precision
from genomerit.terms.single_step import SingleStepTerm
from genomerit.terms.term import Term

_LEAST_EIGENVALUE = 1e-14  # traces at the boundary are limits, so it is approached and not reached


@dataclass(frozen=True, eq=False)
class Weights:
    """The parts of the equations that depend on the variances."""

    roots: list[Floats]
    """Λ for each structure."""
    design: sparse.csr_array
    """W."""
    residual_inverse: sparse.csr_array
    residual_log_determinant: float

    @cached_property
    def weighted(self) -> sparse.csr_array:
        """R⁻¹W."""
        return sparse.csr_array(self.residual_inverse @ self.design)

    @cached_property
    def information(self) -> sparse.csr_array:
        """WᵀR⁻¹W."""
        return sparse.csr_array(sparse.csr_array(self.design.T) @ self.weighted)


@dataclass(frozen=True, eq=False)
class Equations:
    system: System
    """Its one genetic term is a pedigree's, with or without genotypes."""

    @cached_property
    def structure(self) -> int:
        """The genetic one."""
        return self.system.random.index(self.system.genetic[0])

    @property
    def term(self) -> PedigreeTerm:
        term = self.system.random[self.structure].term
        assert isinstance(term, PedigreeTerm)
        return term

    @cached_property
    def starts(self) -> Indexes:
        """Of each structure's unknowns, and then their end."""
        sizes = [len(own.slots) * own.term.size for own in self.system.random]
        return len(self.system.column_units) + offsets_of(np.array(sizes))

    def unknowns(self, structure: int, levels: Indexes) -> Indexes:
        """(slots, levels)."""
        own = self.system.random[structure]
        return np.asarray(self.starts[structure] + own.term.size * np.arange(len(own.slots))[:, None] + levels)

    @cached_property
    def genotyped(self) -> list[tuple[SingleStepTerm, Indexes]]:
        """The runs of unknowns that have a dense block in K⁻¹."""
        if not isinstance(term := self.term, SingleStepTerm):
            return []
        return [(term, run) for run in self.unknowns(self.structure, np.arange(term.genotyped))]

    @cached_property
    def prior(self) -> sparse.csr_array:
        """The sparse part of 0 ⊕ I ⊗ K⁻¹."""
        blocks = [sparse.csr_array((self.starts[0], self.starts[0]))]
        for own in self.system.random:
            blocks += [_precision(own.term).matrix] * len(own.slots)
        return sparse.csr_array(sparse.block_diag(blocks, "csr"))

    def apply_prior(self, vector: Floats) -> Floats:
        """With the dense part."""
        product = self.prior @ vector
        for term, run in self.genotyped:
            product[run] += term.corner.apply(vector[run])
        return np.asarray(product)

    @cached_property
    def prior_log_determinant(self) -> float:
        """log|I ⊗ K|."""
        plain = sum(len(own.slots) * _precision(own.term).log_determinant for own in self.system.random)
        return plain + sum(term.corner.log_determinant for term, _ in self.genotyped)

    def at(self, variances: Floats) -> Weights | None:
        """None if R is not positive definite."""
        covariance, inverses, log_determinant = self.system.residual.covariance(variances), [], 0.0
        for slots, rows in self._residual_patterns:
            values, vectors = np.linalg.eigh(covariance[np.ix_(slots, slots)])
            if not values[0] > 0:
                return None
            inverses.append(vectors / values @ vectors.T)
            log_determinant += len(rows) * float(np.log(values).sum())
        roots = [_root(own, variances) for own in self.system.random]
        return Weights(roots, self.design(roots), self._by_pattern(inverses), log_determinant)

    def pattern(self) -> sparse.csr_array:
        """Of the equations at any variances, and of the errors between each individual's genetic effects."""
        roots = [np.zeros(own.parameters.shape) for own in self.system.random]
        for root, own in zip(roots, self.system.random, strict=True):
            for block in own.blocks:
                root[np.ix_(block, block)] = 1
        together = self._by_pattern([np.ones((len(slots), len(slots))) for slots, _ in self._residual_patterns])
        pattern = Weights(roots, abs(self.design(roots)), together, 0).information + abs(self.prior)
        own_effects = self.unknowns(self.structure, np.arange(self.term.size))
        return sparse.csr_array(pattern + block_matrix(own_effects.T, np.ones(1), self.starts[-1]))

    def design(self, roots: list[Floats]) -> sparse.csr_array:
        """W, for these Λ."""
        parts = [sparse.csr_array(self.system.fixed.matrix)]
        for own, root in zip(self.system.random, roots, strict=True):
            shape, entries = (len(self.system.y), len(root) * own.term.size), []
            if not root.any():
                parts.append(sparse.csr_array(shape))
                continue
            for a, b in np.argwhere(root):
                slot, used = own.slots[a], np.flatnonzero(own.slots[a].loadings)
                columns = slot.levels[used] + b * own.term.size
                entries.append((slot.loadings[used] * root[a, b], used + slot.rows.start, columns))
            values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
            parts.append(sparse.csr_array((values, (rows, columns)), shape=shape))
        return sparse.csr_array(sparse.hstack(parts, format="csr"))

    @cached_property
    def _residual_patterns(self) -> list[tuple[Indexes, Indexes]]:
        """For each set of traits that some records have: its slots, and those records' rows, (records, slots)."""
        residual, patterns = self.system.residual, []
        for block in residual.blocks:
            slots = [residual.slots[a] for a in block]
            levels = np.unique(np.concatenate([slot.levels for slot in slots]))
            rows = np.full((len(levels), len(block)), -1)
            for a, slot in enumerate(slots):
                rows[np.searchsorted(levels, slot.levels), a] = np.arange(slot.rows.start, slot.rows.stop)
            codes = (rows >= 0) @ (1 << np.arange(len(block)))
            for code in np.unique(codes):
                present = np.flatnonzero(code >> np.arange(len(block)) & 1)
                patterns.append((block[present], rows[codes == code][:, present]))
        return patterns

    def _by_pattern(self, blocks: list[Floats]) -> sparse.csr_array:
        size = len(self.system.y)
        parts = [_entries(rows, own) for (_, rows), own in zip(self._residual_patterns, blocks, strict=True)]
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((values, (rows, columns)), shape=(size, size))


def block_matrix(members: Indexes, blocks: Floats, size: int) -> sparse.csr_array:
    """A matrix with a block for each row of `members`, in those rows and columns."""
    values, rows, columns = _entries(members, blocks)
    return sparse.csr_array((values, (rows, columns)), shape=(size, size))


def _entries(members: Indexes, blocks: Floats) -> list[Floats]:
    return [own.ravel() for own in np.broadcast_arrays(blocks, members[:, :, None], members[:, None, :])]


def _precision(term: Term) -> Precision:
    if isinstance(term, PedigreeTerm):
        return term.precision
    return Precision(sparse.csr_array(sparse.eye_array(term.size)), 0.0)


def _root(structure: Structure, variances: Floats) -> Floats:
    covariance, root = structure.covariance(variances), np.zeros(structure.parameters.shape)
    for block in structure.blocks:
        values, vectors = np.linalg.eigh(covariance[np.ix_(block, block)])
        root[np.ix_(block, block)] = vectors * np.sqrt(values.clip(_LEAST_EIGENVALUE))
    return root
