"""What the direct backends share. With V = LLᵀ, P = L⁻ᵀ(I − QQᵀ)L⁻¹, where Q is an orthonormal basis of L⁻¹X.

Here V, X and L are those of the contrasts within the absorbed levels, and only `project` deals in the system's rows.
"""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.linear import dense
from genomerit.reml.system import System

EXACT_TOLERANCE = 1e-7

_ROWS_A_PIECE = 1024


class WhitenedBackend(ABC):
    iterative = False

    def __init__(self, system: System) -> None:
        self.system, self._levels = system, system.basis.levels
        self._design = self._levels.contrasts(system.basis.matrix)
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
        whitened = self._whiten(self._design)
        precision, whitened = whitened.dtype, whitened.astype(np.float64, copy=False)
        self._fixed_factor = factor = dense.cross_product(whitened)
        if not dense.factor_in_place(factor):
            return None
        self._whitened_basis = dense.solve_factor(factor, whitened.T, overwrite=True).T.astype(precision, copy=False)
        return log_determinant + dense.log_determinant(factor) + self.system.spare_log_determinant(variances)

    def project(self, vectors: Floats) -> Floats:
        whitened = self._whiten(self._levels.contrasts(vectors))
        whitened -= dense.multiply(self._whitened_basis, dense.multiply(self._whitened_basis.T, whitened))
        solved = self._whiten(whitened, transposed=True, overwrite=True)
        return self._levels.spread(solved.astype(np.float64, copy=False))

    def _fixed_part(self) -> Array:
        """F, where P = V⁻¹ − FFᵀ."""
        return self._whiten(self._whitened_basis, transposed=True)

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        """A combination of level means wᵀy has the error variance wᵀVw − hᵀh, where h = L⁻¹Vw, if the rest of b is
        known. The rest's error reaches it through Qᵀh."""
        of_levels, of_matrix = self.system.basis.restated(combinations)
        roots, variances = dense.solve_factor(self._fixed_factor, of_matrix.T), np.zeros(len(of_matrix))
        touching = np.flatnonzero(np.diff(of_levels.indptr))
        means = sparse.csr_array(of_levels[touching] @ self._levels.basis.T)
        cuts = np.unique(means.indptr[:-1] // _ROWS_A_PIECE, return_index=True)[1].tolist()
        for start, stop in pairwise([*cuts, len(touching)]):
            related, own = self.system.sparse_product(self.variances, means[start:stop]), touching[start:stop]
            variances[own] = means[start:stop].multiply(related).sum(axis=1)
            whitened = self._whiten(self._levels.contrast_columns(related.take(self._levels.order, axis=1)).T)
            variances[own] -= np.einsum("ri,ri->i", whitened, whitened, dtype=np.float64)
            roots[:, own] += dense.multiply(self._whitened_basis.T, whitened)
        return np.asarray(variances.clip(0) + np.sum(roots**2, axis=0))
