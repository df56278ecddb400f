"""The backend for one kernel. Once the records are rotated, V = G ⊗ T + R ⊗ I, where T is tridiagonal.

One M makes MRMᵀ = I and MGMᵀ = diag(δ), so L⁻¹ is M and then, for each δ, a solve with the factor of δT + I.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, sums_at
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.linear import dense
from genomerit.model.problem import Problem
from genomerit.reml.dense.rotation import Rotation
from genomerit.reml.dense.whitened import EXACT_TOLERANCE, WhitenedBackend

_INDIVIDUALS_A_PIECE = 128


@kernel
def _solve_bidiagonal(diagonal: Floats, below: Floats, transposed: bool, vectors: Floats) -> None:
    """In place, a row at a time for all the vectors."""
    size = len(diagonal)
    for step in range(size):
        row = size - 1 - step if transposed else step
        last = row if step == 0 else row + 1 if transposed else row - 1
        target, source = vectors[row], vectors[last]
        link, scale = below[min(row, last)] if step else 0.0, 1 / diagonal[row]
        for column in range(len(target)):
            target[column] = (target[column] - link * source[column]) * scale


class RotatedBackend(WhitenedBackend):
    large = False
    intact = False
    tolerance = EXACT_TOLERANCE

    def __init__(self, problems: Sequence[Problem], rotation: Rotation) -> None:
        super().__init__(rotation.rotated(problems))
        self._rotation, (self._random,) = rotation, self.system.random
        self._loadings = np.array([slot.loadings[0] for slot in self._random.slots])
        self._mixing: Floats = np.empty((0, 0))
        self._ratios: Floats = np.empty(0)
        self._factors: list[tuple[Floats, Floats]] = []

    def _factor(self, variances: Floats) -> float | None:
        genetic = self._random.covariance(variances) * np.outer(self._loadings, self._loadings)
        try:
            self._ratios, vectors = linalg.eigh(genetic, self.system.residual.covariance(variances))
        except linalg.LinAlgError:
            return None
        (diagonal, beside), self._mixing, self._factors = self._rotation.bands, vectors.T, []
        for ratio in self._ratios:
            pivots, multipliers, failed = lapack.dpttrf(ratio * diagonal + 1, ratio * beside)
            if failed:
                return None
            self._factors.append((np.sqrt(pivots), multipliers * np.sqrt(pivots[:-1])))
        logs = sum(np.log(roots).sum() for roots, _ in self._factors)
        return 2 * float(logs - len(diagonal) * np.linalg.slogdet(vectors)[1])

    def _whiten(self, vectors: Array, *, transposed: bool = False, overwrite: bool = False) -> Array:
        def mixed(mixing: Floats, given: Array) -> Floats:
            return dense.multiply(given.reshape(len(mixing), -1).T, mixing.T).T.reshape(given.shape)

        solved = np.array(vectors, order="C") if transposed else mixed(self._mixing, vectors)
        for factor, own in zip(self._factors, np.split(solved, len(self._factors)), strict=True):
            _solve_bidiagonal(*factor, transposed, own)
        return mixed(self._mixing.T, solved) if transposed else solved

    def _unmixed(self, parts: Floats) -> Floats:
        """Mᵀ diag(parts) M, for each row of parts."""
        return np.asarray(np.einsum("...j,ja,jb->...ab", parts, self._mixing, self._mixing))

    def traces(self) -> Floats:
        values, fixed = self._rotation.eigenvalues, np.split(self._fixed_part(), len(self._factors))
        precisions = 1 / (np.outer(self._ratios, values) + 1)
        flat = np.array([own.ravel() for own in fixed])
        related = np.array([(self._rotation.tridiagonal @ own).ravel() for own in fixed])
        genetic = self._unmixed(np.sum(precisions * values, axis=1)) - dense.multiply(flat, related.T)
        residual = self._unmixed(precisions.sum(axis=1)) - dense.multiply(flat, flat.T)
        parameters = np.array([self._random.parameters, self.system.residual.parameters])
        traces = np.array([genetic * np.outer(self._loadings, self._loadings), residual])
        return sums_at(parameters.ravel(), traces.ravel())

    def sharpen(self) -> bool:
        return False

    def explained(self, individuals: Indexes) -> Floats:
        traits = len(self._factors)
        fixed, products = np.hstack(np.split(self._fixed_part(), traits)), np.empty((len(individuals), traits, traits))
        with progress.bar("Computing reliabilities", len(individuals)) as advance:
            for piece in executor.spans(len(individuals), _INDIVIDUALS_A_PIECE):
                related, squares = self._rotation.relationships(individuals[piece]), []
                for factor in self._factors:
                    _solve_bidiagonal(*factor, False, solved := related.copy())
                    squares.append(np.einsum("ri,ri->i", solved, solved))
                lost = dense.multiply(related.T, fixed).reshape(related.shape[1], traits, -1)
                products[piece] = self._unmixed(np.transpose(squares)) - np.einsum("iap,ibp->iab", lost, lost)
                advance(len(lost))
        loaded = self._random.covariance(self.variances) * self._loadings
        return np.asarray(loaded @ products @ loaded.T)
