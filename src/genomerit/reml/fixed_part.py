"""The weighted X of a system: an orthonormal basis, or for the sparse equations the design itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, offsets_of
from genomerit.compute.linear import dense
from genomerit.compute.linear.absorption import Levels, absorbable
from genomerit.errors import InputError
from genomerit.model.least_squares import LeastSquares


def absorbed_columns(designs: Sequence[sparse.csr_array]) -> Indexes:
    """Of the block-diagonal X: each trait's largest factor, if it is large."""
    starts = offsets_of(np.array([own.shape[1] for own in designs]))
    return np.concatenate([start + absorbable(own) for start, own in zip(starts, designs, strict=False)])


@dataclass(frozen=True, eq=False)
class Basis:
    """Q = [levels.basis, matrix] spans X. Only the columns beyond the absorbed factor's are dense."""

    levels: Levels
    matrix: Floats
    from_levels: sparse.csc_array
    from_matrix: Floats
    """Side by side, these two turn coefficients of Q into b."""
    log_scale: float
    """log|XᵀV⁻¹X| less the same for Q."""

    @classmethod
    def of(cls, design: sparse.csr_array, roots: Floats, absorbed: Indexes, subject: str) -> Self:
        """The design is unweighted, and `absorbed` are some of its columns as `absorbable` gives them."""
        others, levels = np.delete(np.arange(design.shape[1]), absorbed), Levels.of(design, absorbed, roots)
        rest, shared = (design[:, others] if levels.count else design).toarray(), np.empty((0, len(others)))
        rest *= roots[:, None]
        if levels.count:
            shared = levels.basis.T @ rest
            rest -= levels.basis @ shared
        factor = dense.cross_product(rest)
        if not dense.factor_in_place(factor):
            raise InputError(
                f"The fixed effects of {subject} cannot be told apart in these records. "
                "Leave out a factor or covariate that nearly repeats others, or make the weights less extreme."
            )
        matrix = dense.solve_factor(factor, rest.T, overwrite=True).T
        from_levels, from_matrix = _from_levels(design, absorbed, levels), np.zeros((design.shape[1], len(others)))
        from_matrix[others] = dense.solve_factor(factor, np.eye(len(others)), transposed=True)
        if levels.count:
            from_matrix -= from_levels @ dense.multiply(shared, from_matrix[others])
        log_scale = dense.log_determinant(factor) + 2 * float(np.log(levels.norms).sum())
        return cls(levels, matrix, from_levels, from_matrix, log_scale)

    @property
    def columns(self) -> int:
        return self.levels.count + int(self.matrix.shape[1])

    def without(self, vectors: Floats) -> Floats:
        left = vectors - dense.multiply(self.matrix, dense.multiply(self.matrix.T, vectors))
        if self.levels.count:
            left -= self.levels.basis @ (self.levels.basis.T @ vectors)
        return left

    def coordinates(self, vectors: Floats) -> Floats:
        """Qᵀ @ vectors."""
        found = dense.multiply(self.matrix.T, vectors)
        return np.concatenate([self.levels.basis.T @ vectors, found]) if self.levels.count else found

    def coefficients(self, vectors: Floats) -> Floats:
        """The b whose Xb is nearest."""
        of_levels, of_matrix = np.split(self.coordinates(vectors), [self.levels.count])
        return np.asarray(self.from_levels @ of_levels + dense.multiply(self.from_matrix, of_matrix))

    def restated(self, combinations: sparse.csr_array) -> tuple[sparse.csr_array, Floats]:
        """Combinations of b, a row each, as combinations of the coefficients of the levels and of `matrix`."""
        return sparse.csr_array(combinations @ self.from_levels), np.asarray(combinations @ self.from_matrix)

    def plain_variances(self, combinations: sparse.csr_array) -> Floats:
        """diag(L(XᵀX)⁻¹Lᵀ)."""
        of_levels, of_matrix = self.restated(combinations)
        return np.asarray(of_levels.power(2).sum(axis=1) + np.sum(of_matrix**2, axis=1))


def _from_levels(design: sparse.csr_array, absorbed: Indexes, levels: Levels) -> sparse.csc_array:
    """The absorbed columns are the levels' indicators times I + N, where a nilpotent N says which are nested."""
    if not levels.count:
        return sparse.csc_array((design.shape[1], 0))
    nesting = sparse.triu(levels.shares(design[:, absorbed]), 1, "csr")
    inverse = power = sparse.diags_array(1 / levels.norms, format="csr")
    while (power := -nesting @ power).nnz:
        inverse = inverse + power
    return sparse.csc_array(sparse.eye_array(design.shape[1], format="csc")[:, absorbed] @ inverse)


class SparseDesign:
    log_scale = 0.0

    def __init__(self, design: sparse.csr_array, roots: Floats) -> None:
        self.matrix = sparse.csr_array(sparse.diags_array(roots) @ design)
        self.columns = int(design.shape[1])
        self._least_squares = LeastSquares(self.matrix, np.ones(design.shape[0]))

    def without(self, vectors: Floats) -> Floats:
        return np.asarray(vectors - self.matrix @ self.coefficients(vectors))

    def coefficients(self, vectors: Floats) -> Floats:
        return self._least_squares.solve(vectors)
