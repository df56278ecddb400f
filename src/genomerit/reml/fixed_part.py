"""The weighted X of a system: a dense orthonormal basis, or the sparse design itself where that would be too large."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from genomerit.compute import dense
from genomerit.compute.arrays import Floats
from genomerit.errors import InputError
from genomerit.model.least_squares import LeastSquares


@dataclass(frozen=True, eq=False)
class Basis:
    matrix: Floats
    factor: Floats
    """L, where the weighted X is matrix @ Lᵀ. Any further columns of `matrix` have no part in b."""

    @classmethod
    def of(cls, design: sparse.csr_array, subject: str) -> Self:
        factor = np.ascontiguousarray((design.T @ design).toarray())
        if not dense.factor_in_place(factor):
            raise InputError(
                f"The fixed effects of {subject} cannot be told apart in these records. "
                "Leave out a factor or covariate that nearly repeats others, or make the weights less extreme."
            )
        return cls(dense.solve_factor(factor, design.toarray().T, overwrite=True).T, factor)

    @property
    def log_scale(self) -> float:
        """log|XᵀV⁻¹X| less the same for `matrix`."""
        return dense.log_determinant(self.factor)

    def without(self, vectors: Floats) -> Floats:
        return vectors - dense.multiply(self.matrix, dense.multiply(self.matrix.T, vectors))

    def coefficients(self, vector: Floats) -> Floats:
        """The b whose Xb is nearest."""
        return dense.solve_factor(
            self.factor, dense.multiply(self.matrix.T, vector)[: len(self.factor)], transposed=True
        )

    def restated(self, combinations: sparse.csr_array) -> Floats:
        """(columns, combinations): combinations of b, as combinations of the coefficients of `matrix`."""
        restated = dense.solve_factor(self.factor, combinations.toarray().T)
        return np.pad(restated, ((0, self.matrix.shape[1] - len(self.factor)), (0, 0)))


class SparseDesign:
    log_scale = 0.0

    def __init__(self, design: sparse.csr_array) -> None:
        self.matrix = design
        self._least_squares = LeastSquares(design, np.ones(design.shape[0]))

    def without(self, vectors: Floats) -> Floats:
        return np.asarray(vectors - self.matrix @ self.coefficients(vectors))

    def coefficients(self, vector: Floats) -> Floats:
        return self._least_squares.solve(vector)
