"""Weighted least squares on a sparse design, for designs with thousands of levels."""

from typing import Any

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats
from genomerit.compute.linear.aliasing import factored

_FEW_COLUMNS = 8


def quickest(matrix: sparse.csr_array) -> sparse.csr_array | Floats:
    """For many products with vectors: a sparse one has an overhead that a few columns do not repay."""
    return matrix.toarray() if min(matrix.shape) <= _FEW_COLUMNS else matrix


class LeastSquares:
    def __init__(self, design: sparse.csr_array, weights: Floats) -> None:
        self.design, self.weights = quickest(design), weights
        if isinstance(self.design, np.ndarray):
            self._transposed: sparse.csr_array | Floats = np.ascontiguousarray(self.design.T)
            gram = np.einsum("ar,r,br->ab", self._transposed, weights, self._transposed)
        else:
            self._transposed = sparse.csr_array(design.T)
            gram = self._transposed @ sparse.diags_array(weights) @ design
        self._given, self._factor = design, factored(sparse.csr_array(gram))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._given, self.weights)  # SuperLU's factor cannot be pickled

    def solve(self, weighted: Floats) -> Floats:
        """(XᵀWX)⁻¹Xᵀ @ weighted."""
        return np.asarray(self._factor.solve(self._transposed @ weighted))

    def fit(self, y: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the residuals. The first column is the intercept; it takes a large mean exactly."""
        centred = y - y.mean()
        coefficients = self.solve(self.weights * centred)
        residuals = centred - self.design @ coefficients
        coefficients[0] += y.mean()
        return coefficients, residuals
