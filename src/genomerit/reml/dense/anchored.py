"""A backend for a climb that starts near its optimum: exact traces at one point, and probes for the change since.

A probe z gives zᵀPVₖz, whose mean is tr(PVₖ). Its error barely changes between nearby variances, so the errors that
are known at the anchor are regressed out. What is left is measured, and if it is too large a new anchor is made.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from genomerit.compute.arrays import Array, Floats, Mask
from genomerit.compute.linear import dense
from genomerit.reml import estimator
from genomerit.reml.dense.cholesky import CholeskyBackend
from genomerit.reml.dense.downdate import Downdate
from genomerit.reml.optimise import clearance
from genomerit.reml.system import System

_PROBES = 96


@dataclass(frozen=True, eq=False)
class Probes:
    vectors: Floats
    images: Array
    """(parameters, rows, probes): Vₖ @ vectors."""
    projected: Array | None = None
    """For folds that are downdated: the whole system's P @ its own vectors."""

    @classmethod
    def of(cls, system: System, projector: Array | None = None) -> Self:
        vectors = np.random.default_rng(0).normal(size=(len(system.y), _PROBES))
        projected = None if projector is None else dense.multiply(projector, vectors.astype(projector.dtype))
        return cls(vectors, system.apply_each(vectors), projected)

    def of_fold(self, training: Mask, gains: Floats) -> Self:
        """The images keep the held-out rows' share, which has mean zero against the training rows of the vectors."""
        images = self.images[:, training] * (gains[-1] / gains)[:, None, None]
        return replace(self, vectors=self.vectors[training], images=images)


class AnchoredBackend(CholeskyBackend):
    """With a downdate, the first move must be to the whole data's variances, and costs no factorisation."""

    def __init__(self, system: System, probes: Probes, downdate: Downdate | None) -> None:
        super().__init__(system, large=True)
        self.tolerance = estimator.WARM_TOLERANCE
        self._probes, self._waiting = probes, downdate
        self._downdate: Downdate | None = None
        self._anchor_errors: Floats | None = None

    def move_to(self, variances: Floats) -> float | None:
        self._downdate, self._waiting = self._waiting, None
        if self._downdate is None:
            return super().move_to(variances)
        self.variances = variances
        return np.inf  # the start's likelihood is not computed, so any first step improves on it

    def project(self, vectors: Floats) -> Floats:
        return self._downdate.project(vectors) if self._downdate else super().project(vectors)

    def sharpen(self) -> bool:
        return self._downdate is not None or super().sharpen()

    def traces(self) -> Floats:
        probes = self._probes
        if self._downdate and probes.projected is not None:
            projected = self._downdate.downdated(probes.projected)
        else:
            projected = self.project(probes.vectors)
        samples = np.einsum("ip,kip->pk", projected, probes.images) + self.system.spare_traces(self.variances)
        if self._anchor_errors is not None:
            design = np.column_stack([np.ones(_PROBES), self._anchor_errors])
            fitted = np.linalg.lstsq(design, samples)[0]
            # The samples vary as twice the score does, so their covariance turns an error into standard errors.
            unexplained = np.linalg.lstsq(samples - samples.mean(axis=0), samples - design @ fitted)[0].trace()
            allowed = self.tolerance * clearance(self.system, self.variances, samples.var(axis=0) / 4)
            self.intact = bool(unexplained / _PROBES < allowed**2)
            if self.intact:
                return np.asarray(fitted[0])
        exact = self._downdate.traces() if self._downdate else super().traces()
        self._anchor_errors = samples - exact
        return exact
