"""What the direct backends share. With V = LLᵀ, P = L⁻ᵀ(I − QQᵀ)L⁻¹, where Q is an orthonormal basis of L⁻¹X."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from genomerit.compute import dense
from genomerit.compute.arrays import Array, Floats
from genomerit.reml.system import System

EXACT_TOLERANCE = 1e-7


class WhitenedBackend(ABC):
    iterative = False

    def __init__(self, system: System) -> None:
        self.system = system
        self.variances: Floats = np.empty(0)
        self._whitened_basis: Array = np.empty((0, 0))
        self._fixed_factor: Floats = np.empty((0, 0))
        """The Cholesky factor of XᵀV⁻¹X."""

    @abstractmethod
    def _factor(self, variances: Floats) -> float | None:
        """log|V|, or None if V is not positive definite."""

    @abstractmethod
    def _whiten(self, vectors: Array, *, transposed: bool = False, overwrite: bool = False) -> Array:
        """L⁻¹ @ vectors, or L⁻ᵀ @ vectors."""

    def move_to(self, variances: Floats) -> float | None:
        self.variances = variances
        if (log_determinant := self._factor(variances)) is None:
            return None
        whitened = self._whiten(self.system.basis.matrix)
        precision, whitened = whitened.dtype, whitened.astype(np.float64, copy=False)
        self._fixed_factor = factor = dense.cross_product(whitened)
        if not dense.factor_in_place(factor):
            return None
        self._whitened_basis = dense.solve_factor(factor, whitened.T, overwrite=True).T.astype(precision, copy=False)
        return log_determinant + dense.log_determinant(factor) + self.system.spare_log_determinant(variances)

    def _half_project(self, vectors: Array, overwrite: bool = False) -> Array:
        whitened = self._whiten(vectors, overwrite=overwrite)
        whitened -= dense.multiply(self._whitened_basis, dense.multiply(self._whitened_basis.T, whitened))
        return whitened

    def project(self, vectors: Floats) -> Floats:
        solved = self._whiten(self._half_project(vectors), transposed=True, overwrite=True)
        return solved.astype(np.float64, copy=False)

    def _fixed_part(self) -> Array:
        """F, where P = V⁻¹ − FFᵀ."""
        return self._whiten(self._whitened_basis, transposed=True)

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        roots = dense.solve_factor(self._fixed_factor, self.system.basis.restated(combinations))
        return np.asarray(np.sum(roots**2, axis=0))
