"""The backend for one kernel. Rotated by its eigenvectors, V is a (traits, traits) block λᵢG + R for each of them.

One T makes TRTᵀ = I and TGTᵀ = diag(δ), so L⁻¹ is T and then a division by √(λᵢδ + 1). A step is linear in the records.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from genomerit import progress
from genomerit.compute import dense, executor
from genomerit.compute.arrays import Array, Floats, Indexes, sums_at
from genomerit.model.problem import Problem
from genomerit.reml.spectrum import Spectrum
from genomerit.reml.whitened import EXACT_TOLERANCE, WhitenedBackend

_INDIVIDUALS_A_PIECE = 256


class EigenBackend(WhitenedBackend):
    large = False
    intact = False
    tolerance = EXACT_TOLERANCE

    def __init__(self, problems: Sequence[Problem], spectrum: Spectrum) -> None:
        super().__init__(spectrum.rotated(problems))
        self._spectrum, (self._random,) = spectrum, self.system.random
        self._loadings = np.array([slot.loadings[0] for slot in self._random.slots])
        self._transform: Floats = np.empty((0, 0))
        self._precisions: Floats = np.empty((0, 0))
        """(traits, eigenvectors): 1 / (λᵢδ + 1)."""

    def _factor(self, variances: Floats) -> float | None:
        genetic = self._random.covariance(variances) * np.outer(self._loadings, self._loadings)
        try:
            ratios, vectors = linalg.eigh(genetic, self.system.residual.covariance(variances))
        except linalg.LinAlgError:
            return None
        totals = np.outer(ratios, self._spectrum.diagonal()) + 1
        if totals.min() <= 0:
            return None
        self._transform, self._precisions = vectors.T, 1 / totals
        return float(np.log(totals).sum() - 2 * self._spectrum.size * np.linalg.slogdet(vectors)[1])

    def _whiten(self, vectors: Array, *, transposed: bool = False, overwrite: bool = False) -> Array:
        roots, traits = np.sqrt(self._precisions).reshape(-1, 1), len(self._transform)
        given, transform = (roots * vectors, self._transform.T) if transposed else (vectors, self._transform)
        mixed = dense.multiply(given.reshape(traits, -1).T, transform.T).T.reshape(vectors.shape)
        return mixed if transposed else roots * mixed

    def _inverse_blocks(self) -> Floats:
        """(eigenvectors, traits, traits): V⁻¹."""
        return np.asarray(np.einsum("ji,ja,jb->iab", self._precisions, self._transform, self._transform))

    def traces(self) -> Floats:
        fixed = self._fixed_part().reshape(*self._precisions.shape, -1)
        blocks = self._inverse_blocks() - np.einsum("aip,bip->iab", fixed, fixed)
        genetic = np.einsum("i,iab->ab", self._spectrum.diagonal(), blocks) * np.outer(self._loadings, self._loadings)
        parameters = np.array([self._random.parameters, self.system.residual.parameters])
        return sums_at(parameters.ravel(), np.array([genetic, blocks.sum(axis=0)]).ravel())

    def sharpen(self) -> bool:
        return False

    def explained(self, individuals: Indexes) -> Floats:
        traits, size = self._precisions.shape
        fixed = np.hstack([*self._fixed_part().reshape(traits, size, -1)])
        inverse, products = self._inverse_blocks().reshape(size, -1), np.empty((len(individuals), traits, traits))
        with progress.bar("Computing reliabilities", len(individuals)) as advance:
            for piece in executor.spans(len(individuals), _INDIVIDUALS_A_PIECE):
                related = self._spectrum.relationships(individuals[piece])
                lost = dense.multiply(related, fixed).reshape(len(related), traits, -1)
                related *= related
                products[piece] = dense.multiply(related, inverse).reshape(-1, traits, traits)
                products[piece] -= np.einsum("iap,ibp->iab", lost, lost)
                advance(len(related))
        loaded = self._random.covariance(self.variances) * self._loadings
        return np.asarray(loaded @ products @ loaded.T)
