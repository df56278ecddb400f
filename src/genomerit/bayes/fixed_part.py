"""The fixed effects, which a chain draws all together."""

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats
from genomerit.compute.compiling.jit import summing_kernel
from genomerit.model.least_squares import LeastSquares

_FEW_COLUMNS, _FEW_CELLS = 4, 30_000  # within either, dense passes are quicker than sparse products


class FixedPart:
    def __init__(self, design: sparse.csr_array, precisions: Floats) -> None:
        """The effects' precision is XᵀPX, where P has the records' `precisions` on its diagonal."""
        self.size, self._fit = design.shape[1], LeastSquares(design, precisions)
        self._dense: tuple[Floats, Floats] | None = None
        if self.size <= _FEW_COLUMNS or self.size * len(precisions) <= _FEW_CELLS:
            columns = np.ascontiguousarray(design.toarray().T, np.float64)
            norms = np.sqrt(columns**2 @ precisions)[:, None]  # covariates come in any units
            scaled = columns / norms
            self._dense = columns, np.ascontiguousarray(np.linalg.solve(scaled * precisions @ scaled.T, scaled) / norms)

    def parts(self, effects: Floats) -> Floats:
        """X @ effects."""
        return np.asarray(self._fit.design @ effects)

    def move(self, pull: Floats, effects: Floats, residual: Floats) -> None:
        """Add (XᵀPX)⁻¹Xᵀ @ pull to the effects, and keep the residual in step."""
        if self._dense:
            _move(*self._dense, pull, effects, residual)
        else:
            step = self._fit.solve(pull)
            effects += step
            residual -= self.parts(step)


@summing_kernel
def _move(columns: Floats, solver: Floats, pull: Floats, effects: Floats, residual: Floats) -> None:
    for j in range(len(effects)):
        step = 0.0
        for i in range(len(pull)):
            step += solver[j, i] * pull[i]
        effects[j] += step
        for i in range(len(pull)):
            residual[i] -= step * columns[j, i]
