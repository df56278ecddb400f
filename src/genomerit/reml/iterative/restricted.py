"""The restricted likelihood as a subspace sees it, in the form of a backend that the usual optimiser can climb.

For probes z with E zzᵀ = I and coordinates c = Bᵀz, tr(PVₖ) = E zᵀPVₖz ≈ cᵀT⁻¹Tₖc (Hutchinson), which is right
once the subspace holds Pz. Likewise log|V| + log|XᵀV⁻¹X| ≈ cᵀlog(T)c (stochastic Lanczos quadrature). With several
terms that is a little high, by an amount that varies with θ, so steps are judged by the score alone.
"""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.reml.iterative.products import times
from genomerit.reml.iterative.subspace import Subspace
from genomerit.reml.system import System


@dataclass(frozen=True, eq=False)
class _RestrictedSystem(System):
    """Rows are turned so that the first are the subspace's coordinates. V is zero in the others, and so is y."""

    grams: Floats = field(repr=False)

    def apply_each(self, vectors: Floats) -> Floats:
        images, size = np.zeros((len(self.grams), *vectors.shape)), self.grams.shape[1]
        images[:, :size] = [times(gram, vectors[:size]) for gram in self.grams]
        return images

    def without_fixed(self, vectors: Floats) -> Floats:
        return vectors


class RestrictedBackend:
    large, iterative, intact, tolerance = False, True, False, 1e-3

    def __init__(self, space: Subspace, probes: Floats, offsets: Floats, exact: bool) -> None:
        """`offsets` are what further probes add to the traces. `exact` says that the probes span the contrasts."""
        whole, y = space.system, np.zeros(len(space.system.y))
        y[: space.size] = space.coordinates(whole.y[:, None])[:, 0]
        given: dict[str, Any] = {own.name: getattr(whole, own.name) for own in fields(whole)} | {"y": y}
        self._grams = np.ascontiguousarray(space.grams)
        self.system = _RestrictedSystem(**given, grams=self._grams)
        self._probes, self._offsets, self._exact = space.coordinates(probes), offsets, exact
        self._images = np.array([times(gram, self._probes) for gram in self._grams])
        self.variances: Floats = np.empty(0)
        self._factor: Floats = np.empty((0, 0))
        self.ceiling = np.inf
        """No variance may pass it. A false slope could otherwise lead a climb on until it overflows."""

    def move_to(self, variances: Floats) -> float | None:
        self.variances, self._factor = variances, np.einsum("k,kij->ij", variances, self._grams)
        if variances.max() > self.ceiling or not dense.factor_in_place(self._factor):
            return None
        spare = self.system.spare_log_determinant(variances)
        return dense.log_determinant(self._factor) + spare if self._exact else np.nan

    def solve(self, coordinates: Floats) -> Floats:
        """T⁻¹ @ coordinates."""
        return dense.solve_factor(self._factor, dense.solve_factor(self._factor, coordinates), transposed=True)

    def project(self, vectors: Floats) -> Floats:
        solved, size = np.zeros(vectors.shape), len(self._factor)
        solved[:size] = self.solve(vectors[:size])
        return solved

    def each_trace(self) -> Floats:
        """(probes, parameters), without the offsets or the spare rows."""
        return np.asarray(np.einsum("ip,kip->pk", self.solve(self._probes), self._images))

    def traces(self) -> Floats:
        return np.asarray(self.each_trace().mean(axis=0) + self._offsets + self.system.spare_traces(self.variances))

    def sharpen(self) -> bool:
        return False

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        """The subspace lies outside X, and knows nothing of it."""
        return np.full(combinations.shape[0], np.nan)

    def explained(self, individuals: Indexes) -> Floats:
        """Nor does it know the individuals."""
        return np.full((len(individuals), *[len(self.system.genetic_slots)] * 2), np.nan)
