"""Single-step: the pedigree's relationships, revised by the genotypes (Legarra, Aguilar and Misztal 2009).

With 2 for the genotyped animals and Gₜ for their blended and tuned G,
H = A + A·₂ A₂₂⁻¹ (Gₜ − A₂₂) A₂₂⁻¹ A₂·, and H⁻¹ = A⁻¹ + Gₜ⁻¹ − A₂₂⁻¹ in their corner.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.compute.linear.sparse_factor import Analysis, SparseFactor
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.data.pedigree import Pedigree
from genomerit.errors import InputError, some
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.term import GenomicTerm

_COLUMNS_A_PIECE, _COLUMNS_A_PASS = 512, 32
_SINGULAR = 1e-7  # of an animal's variance, left unexplained by the other genotyped animals
_IDENTICAL = 1e-5  # the same by pedigree. H's rounding error is about 1e-15 over its square
_FEW_GENOTYPED = 500  # passes over the pedigree for these take no longer than an analysis of its factor
_OPERATIONS_A_PASS = 75  # for each animal, as the floating-point operations that take as long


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
class Inverse:
    matrix: Floats
    """Only its lower triangle counts."""
    log_determinant: float
    """Of what was inverted."""

    @classmethod
    def in_place_of(cls, factor: Floats) -> Self:
        log_determinant = dense.log_determinant(factor)
        dense.invert_in_place(factor)
        return cls(factor, log_determinant)

    def apply(self, vector: Floats) -> Floats:
        return np.asarray(blas.dsymv(1, self.matrix.T, vector))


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
            sound = dense.factor_in_place(factor)
        if (identical := factor.diagonal() ** 2 < _IDENTICAL).any() or not sound:
            raise InputError(
                f"{self.pedigree.source} makes {some(self.pedigree.ids[self._anchors[identical]], 3)} identical to "
                "other genotyped individuals, or to their crosses, through long selfing. Keep one genotype for each "
                "such line, or cut the pedigree's earlier generations of selfing."
            )
        return factor

    def _tuned(self) -> Floats:
        """The lower triangle of Gₜ, as a new array."""
        factor, tuning, matrix = self.pedigree_factor, self.tuning, self.genomic.dense()
        tuned = np.zeros(factor.shape)
        for rows in executor.spans(len(factor), _COLUMNS_A_PASS):
            part = np.multiply(factor[: rows.stop, rows].T, tuning.polygenic, out=tuned[rows, : rows.stop])
            part += tuning.mean + tuning.genomic * matrix[rows, : rows.stop]
        np.fill_diagonal(tuned, self.tuned_diagonal())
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
        if self.genotyped > _FEW_GENOTYPED and self.invertible:
            analysis = Analysis.of(self.precision.matrix, np.arange(self.genotyped))
            passes = self.genotyped * (6.0 * self.genotyped**2 + 2 * _OPERATIONS_A_PASS * self.size)
            if analysis.operations < passes and analysis.memory + 16 * self.genotyped**2 < spare_memory():
                factor = SparseFactor.of(self.precision.matrix, analysis, [self.corner.matrix])
                if factor is not None:
                    return factor.inverse_at(np.arange(self.size), np.arange(self.size))
        return self._diagonal_by_passes()

    def _diagonal_by_passes(self) -> Floats:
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
    def tuned_inverse(self) -> Inverse | None:
        """None if Gₜ is singular, as it can be without a blend."""
        self._require_squares(1)
        factor = self._tuned()
        with progress.stage("relationships"):
            if dense.factor_in_place(factor) and np.all(factor.diagonal() ** 2 > _SINGULAR * self.tuned_diagonal()):
                return Inverse.in_place_of(factor)
        return None

    @property
    def invertible(self) -> bool:
        return self.whole and (self.tuning.polygenic > 1e-4 or self.tuned_inverse is not None)

    def tuned_diagonal(self) -> Floats:
        tuning, related = self.tuning, 1 + self.pedigree.inbreeding[self._anchors]
        return tuning.mean + tuning.genomic * self.genomic.diagonal() + tuning.polygenic * related

    @cached_property
    def corner(self) -> Inverse:
        """What the genotypes add to A⁻¹ and to log|A|: Gₜ⁻¹ − A₂₂⁻¹, and log|Gₜ| − log|A₂₂|."""
        if (tuned := self.tuned_inverse) is None:
            raise InputError("G is singular, so the single-step equations do not exist. Give a larger --blend.")
        self._require_squares(1)
        with progress.stage("relationships"):
            plain = Inverse.in_place_of(self.pedigree_factor.copy())
        difference = np.subtract(tuned.matrix, plain.matrix, out=plain.matrix)
        return Inverse(difference, tuned.log_determinant - plain.log_determinant)

    def back_solve(self, values: Floats) -> BackSolution:
        """From all the levels' values. With Gₜr = u₂, each part is its share of Gₜ times r (Wang et al. 2012)."""
        kept, inverse, tuning = np.arange(self.genotyped), self.tuned_inverse, self.tuning
        if inverse is None:  # every solution r gives the same parts
            tuned = self._tuned()
            kept = dense.independent_columns(tuned, [slice(None)], _SINGULAR / 100)
            dense.factor_in_place(factor := tuned[np.ix_(kept, kept)])
            inverse = Inverse.in_place_of(factor)
        weights = np.zeros(self.genotyped)
        weights[kept] = inverse.apply(values[kept])
        polygenic = self.pedigree.apply_columns(self._anchors, weights[:, None])[self.positions, 0]
        markers = self.genomic.effects(weights)
        return BackSolution(tuning.mean * float(weights.sum()), tuning.genomic * markers, tuning.polygenic * polygenic)
