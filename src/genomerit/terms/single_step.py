"""Single-step: the pedigree's relationships, revised by the genotypes (Legarra, Aguilar and Misztal 2009).

With 2 for the genotyped animals and Gₜ for their blended and tuned G,
H = A + A·₂ A₂₂⁻¹ (Gₜ − A₂₂) A₂₂⁻¹ A₂·, and H⁻¹ = A⁻¹ + Gₜ⁻¹ − A₂₂⁻¹ in their corner.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genomerit import progress
from genomerit.compute import dense, executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.resources import require_memory
from genomerit.data.pedigree import Pedigree
from genomerit.errors import InputError
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.term import GenomicTerm

_COLUMNS_A_PIECE, _COLUMNS_A_PASS = 512, 32
_SINGULAR = 1e-7  # of an animal's variance, left unexplained by the other genotyped animals


@dataclass(frozen=True)
class Tuning:
    """Gₜ = mean + genomic × G + polygenic × A₂₂."""

    mean: float
    genomic: float
    polygenic: float

    @classmethod
    def learn(cls, genomic: GenomicTerm, relatives: PedigreeTerm, blend: float, method: str) -> Self:
        """Blend, then with 'means' match A₂₂ in its mean diagonal and overall mean (Christensen et al. 2012)."""
        if method == "none":
            return cls(0.0, 1 - blend, blend)
        even = np.full((genomic.size, 1), 1 / genomic.size)
        target, raw = (np.array([own.diagonal().mean(), own.apply(even).mean()]) for own in (relatives, genomic))
        blended = (1 - blend) * raw + blend * target
        if min(target[0] - target[1], blended[0] - blended[1]) < 1e-6:
            raise InputError(
                f"G cannot be tuned to {relatives.pedigree.source}, in which the genotyped individuals are all "
                "alike. Check the pedigree, or give --tuning none."
            )
        slope = float((target[0] - target[1]) / (blended[0] - blended[1]))
        return cls(float(target[1] - slope * blended[1]), slope * (1 - blend), slope * blend)


@dataclass(frozen=True, eq=False)
class Corner:
    """What the genotypes add to A⁻¹ and to log|A|."""

    matrix: Floats
    """The lower triangle of Gₜ⁻¹ − A₂₂⁻¹."""
    log_determinant: float


@dataclass(frozen=True, eq=False)
class BackSolution:
    """A genotyped animal's value, split as mean + W @ marker_effects + polygenic."""

    mean: float
    marker_effects: Floats
    polygenic: Floats
    """For every level. A later offspring's is the mean of its parents', with 0 for an unknown one."""


@dataclass(frozen=True, eq=False)
class SingleStepTerm(PedigreeTerm):
    """K = H. The first levels are the individuals of `genomic`, in its order. Its effects are its values."""

    genomic: GenomicTerm
    tuning: Tuning

    @classmethod
    def learn(
        cls, genomic: GenomicTerm, pedigree: Pedigree, positions: Indexes, blend: float = 0.05, tuning: str = "means"
    ) -> Self:
        relatives = PedigreeTerm(genomic.name, pedigree, positions[: genomic.size])
        return cls(genomic.name, pedigree, positions, genomic, Tuning.learn(genomic, relatives, blend, tuning))

    @property
    def genotyped(self) -> int:
        return self.genomic.size

    @property
    def _anchors(self) -> Indexes:
        return self.positions[: self.genotyped]

    def _require_squares(self, count: int) -> None:
        work = f"Single-step with {self.genotyped:,} genotyped individuals"
        require_memory(8 * count * self.genotyped**2, work, "Fit fewer of them, and score the rest with `predict`.")

    @cached_property
    def pedigree_factor(self) -> Floats:
        """The Cholesky factor of A₂₂, with A₂₂ itself left above the diagonal."""
        self._require_squares(2)
        with progress.stage("relationships"):
            factor = self.pedigree.relationships(self._anchors, self._anchors)
            if not dense.factor_in_place(factor):
                raise InputError(
                    f"{self.pedigree.source} makes some genotyped individuals identical, through long selfing. "
                    "Keep one genotype for each such line."
                )
        return factor

    def tuned(self) -> Floats:
        """Gₜ, as a new array."""
        factor, tuning, matrix = self.pedigree_factor, self.tuning, self.genomic.dense()
        tuned = np.empty_like(factor)
        for rows in executor.spans(len(factor), _COLUMNS_A_PIECE):
            tuned[rows] = np.triu(factor[rows], rows.start + 1) + np.tril(factor[:, rows].T, rows.start - 1)
            np.fill_diagonal(tuned[rows, rows], 1 + self.pedigree.inbreeding[self._anchors[rows]])
            tuned[rows] = tuning.mean + tuning.genomic * matrix[rows] + tuning.polygenic * tuned[rows]
        return tuned

    def _regress(self, covariances: Floats) -> Floats:
        """A₂₂⁻¹ @ covariances."""
        half = dense.solve_factor(self.pedigree_factor, covariances)
        return dense.solve_factor(self.pedigree_factor, half, transposed=True, overwrite=True)

    def _revision(self, covariances: Floats) -> Floats:
        """A₂₂⁻¹ (Gₜ − A₂₂) A₂₂⁻¹ @ covariances."""
        slopes, tuning = self._regress(covariances), self.tuning
        marked = tuning.mean * slopes.sum(axis=0) + tuning.genomic * dense.multiply(self.genomic.dense().T, slopes)
        return np.asarray(self._regress(marked) + (tuning.polygenic - 1) * slopes)

    def apply(self, vectors: Floats) -> Floats:
        spread = self._in_pedigree_order(vectors)
        spread[self._anchors] += self._revision(self.pedigree.apply(spread)[self._anchors])
        return self.pedigree.apply(spread)[self.positions]

    def block(self, rows: Array, columns: Array) -> Floats:
        if len(rows) < len(columns):
            return np.ascontiguousarray(self.block(columns, rows).T)
        block = super().block(rows, columns)
        if not block.size:
            return block
        if max(rows.max(), columns.max()) < self.genotyped:
            tuning = self.tuning
            return tuning.mean + tuning.genomic * self.genomic.block(rows, columns) + tuning.polygenic * block
        kept = self.pedigree.ancestry(np.concatenate([self._anchors, self.positions[rows]]))
        own, anchors = self.pedigree.take(kept), np.searchsorted(kept, self._anchors)
        wanted = np.searchsorted(kept, self.positions[rows])
        for piece in executor.spans(len(columns), _COLUMNS_A_PIECE):
            revision = self._revision(self.pedigree.relationships(self._anchors, self.positions[columns[piece]]))
            for part in executor.spans(revision.shape[1], _COLUMNS_A_PASS):
                block[:, piece][:, part] += own.apply_columns(anchors, revision[:, part])[wanted]
        return block

    def diagonal(self) -> Floats:
        return self._diagonal

    @cached_property
    def _diagonal(self) -> Floats:
        """Two passes over the pedigree for each genotyped animal, which are the two A·₂ of H."""
        total = 1 + self.pedigree.inbreeding

        def work(pair: tuple[Floats, Floats]) -> Floats:
            left, right = (self.pedigree.apply_columns(self._anchors, own) for own in pair)
            return np.asarray(np.einsum("ik,ik->i", left, right))

        for piece in executor.spans(self.genotyped, _COLUMNS_A_PIECE):
            units = np.eye(self.genotyped, piece.stop - piece.start, -piece.start)
            revision = self._revision(units)
            parts = executor.spans(units.shape[1], _COLUMNS_A_PASS)
            total += sum(executor.stream(work, [(units[:, part], revision[:, part]) for part in parts]))
        return total[self.positions]

    @cached_property
    def tuned_factor(self) -> Floats | None:
        """The Cholesky factor of Gₜ, or None if that is singular, as it can be without a blend."""
        self._require_squares(1)
        factor = self.tuned()
        variances = factor.diagonal().copy()
        with progress.stage("relationships"):
            sound = dense.factor_in_place(factor) and np.all(factor.diagonal() ** 2 > _SINGULAR * variances)
        return factor if sound else None

    @property
    def invertible(self) -> bool:
        return self.whole and (self.tuning.polygenic > 1e-4 or self.tuned_factor is not None)

    def tuned_inverse(self) -> Floats:
        """The lower triangle of Gₜ⁻¹, as a new array."""
        if self.tuned_factor is None:
            raise InputError("G is singular, so the single-step equations do not exist. Give a larger --blend.")
        dense.invert_in_place(inverse := self.tuned_factor.copy())
        return inverse

    def tuned_diagonal(self) -> Floats:
        tuning, related = self.tuning, 1 + self.pedigree.inbreeding[self._anchors]
        return tuning.mean + tuning.genomic * self.genomic.diagonal() + tuning.polygenic * related

    @cached_property
    def corner(self) -> Corner:
        self._require_squares(2)
        with progress.stage("relationships"):
            matrix, other = self.tuned_inverse(), self.pedigree_factor.copy()
            dense.invert_in_place(other)
        matrix -= other
        assert self.tuned_factor is not None
        return Corner(matrix, dense.log_determinant(self.tuned_factor) - dense.log_determinant(self.pedigree_factor))

    def back_solve(self, values: Floats) -> BackSolution:
        """From all the levels' values. With Gₜr = u₂, each part is its share of Gₜ times r (Wang et al. 2012)."""
        kept, factor, tuning = np.arange(self.genotyped), self.tuned_factor, self.tuning
        if factor is None:  # every solution r gives the same parts
            tuned = self.tuned()
            kept = dense.independent_columns(tuned, [slice(None)], _SINGULAR / 100)
            dense.factor_in_place(factor := tuned[np.ix_(kept, kept)])
        weights = np.zeros(self.genotyped)
        weights[kept] = dense.solve_factor(factor, dense.solve_factor(factor, values[kept]), transposed=True)
        polygenic = self.pedigree.apply_columns(self._anchors, weights[:, None])[self.positions, 0]
        markers = self.genomic.effects(weights)
        return BackSolution(tuning.mean * float(weights.sum()), tuning.genomic * markers, tuning.polygenic * polygenic)
