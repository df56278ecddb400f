"""The restricted likelihood as a subspace sees it, in the form of a backend that the usual optimiser can climb.

For probes z with E zzᵀ = I, log|V| + log|XᵀV⁻¹X| = E zᵀlog(V)z over the error contrasts, and zᵀlog(V)z ≈ cᵀlog(T)c
with c = Bᵀz: stochastic Lanczos quadrature. The traces are this estimate's own derivatives, so the two always agree.
"""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy import linalg, sparse

from genomerit.compute.arrays import Floats, Indexes
from genomerit.reml.iterative.products import times
from genomerit.reml.iterative.subspace import Subspace
from genomerit.reml.system import System


@dataclass(frozen=True, eq=False)
class _Restricted(System):
    """Rows are turned so that the first are the subspace's coordinates. V is zero in the others, and so is y."""

    grams: Floats = field(repr=False)

    def apply_each(self, vectors: Floats) -> Floats:
        images, size = np.zeros((len(self.grams), *vectors.shape)), self.grams.shape[1]
        images[:, :size] = [times(gram, vectors[:size]) for gram in self.grams]
        return images

    def without_fixed(self, vectors: Floats) -> Floats:
        return vectors


class Quadrature:
    large, iterative, intact, tolerance = False, True, False, 1e-3

    def __init__(self, space: Subspace, probes: Floats, offsets: Floats, origin: Floats) -> None:
        """`offsets` are what further probes, taken at the variances `origin`, add to the traces."""
        whole, y = space.system, np.zeros(len(space.system.y))
        y[: space.size] = space.coordinates(whole.y[:, None])[:, 0]
        given: dict[str, Any] = {own.name: getattr(whole, own.name) for own in fields(whole)} | {"y": y}
        self._grams = np.ascontiguousarray(space.grams)
        self.system = _Restricted(**given, grams=self._grams)
        self._probes, self._offsets, self._origin = space.coordinates(probes), offsets, origin
        self.variances: Floats = np.empty(0)
        self.values: Floats = np.empty(0)
        self.vectors: Floats = np.empty((0, 0))
        """T's eigenvectors, from the smallest eigenvalue up."""
        self._turned = self._probes

    def move_to(self, variances: Floats) -> float | None:
        if not np.array_equal(variances, self.variances):
            self.variances = variances
            self.values, self.vectors = linalg.eigh(np.einsum("k,kij->ij", variances, self._grams), driver="evd")
            self._turned = times(self.vectors.T, self._probes)
        if self.values[0] <= 0:
            return None
        known = self.system.spare_log_determinant(variances) + self._offsets @ (variances - self._origin)
        return float(self.each_log_determinant().mean() + known)

    def each_log_determinant(self) -> Floats:
        """By probe."""
        return np.asarray(np.einsum("i,ip->p", np.log(self.values), self._turned**2))

    def project(self, vectors: Floats) -> Floats:
        solved, size = np.zeros(vectors.shape), len(self.values)
        solved[:size] = times(self.vectors, times(self.vectors.T, vectors[:size]) / self.values[:, None])
        return solved

    def _divided_logarithms(self) -> Floats:
        """(log λᵢ − log λⱼ) / (λᵢ − λⱼ), by which the matrix logarithm is differentiated (Daleckii and Krein)."""
        gaps = self.values[:, None] / self.values - 1
        return np.asarray(np.divide(np.log1p(gaps), gaps, out=np.ones_like(gaps), where=gaps != 0) / self.values)

    def traces(self) -> Floats:
        weights = self._divided_logarithms() * times(self._turned, self._turned.T) / self._turned.shape[1]
        weights = times(times(self.vectors, weights), self.vectors.T)
        own = np.einsum("kij,ij->k", self._grams, weights.T)
        return np.asarray(own + self._offsets + self.system.spare_traces(self.variances))

    def each_trace(self) -> Floats:
        """(probes, parameters), without the offsets or the spare rows."""
        divided = self._divided_logarithms()
        turned = (times(self.vectors.T, times(gram, self.vectors)) * divided for gram in self._grams)
        return np.column_stack([np.sum(self._turned * times(own, self._turned), axis=0) for own in turned])

    def sharpen(self) -> bool:
        return False

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        """The subspace lies outside X, and knows nothing of it."""
        return np.full(combinations.shape[0], np.nan)

    def explained(self, individuals: Indexes) -> Floats:
        """Nor does it know the individuals."""
        return np.full((len(individuals), *[len(self.system.genetic_slots)] * 2), np.nan)
