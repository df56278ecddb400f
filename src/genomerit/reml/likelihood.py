"""The restricted likelihood and its derivatives at one set of variances."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from genomerit.compute.arrays import Floats
from genomerit.compute.linear import dense
from genomerit.reml.backend import Backend
from genomerit.reml.system import System

_COARSEST_SOLVE = 2e-4  # the relative error in Py beyond which the backend is asked for more precision
_SLIGHT_SOLVE = 0.1  # times the square of the tolerance: a smaller correction is not worth a pass over each matrix
_USELESS_SOLVE = 1e-2  # beyond this the likelihood is mostly rounding, and could lure a step anywhere


@dataclass(frozen=True, eq=False)
class Point:
    variances: Floats
    log_likelihood: float
    """Of the standardised system, without its constant. NaN if the backend has no determinant."""
    projected: Floats
    """Py."""
    images: Floats
    """VₖPy, a column a parameter."""
    information: Floats
    """The average information, ½ yᵀPVⱼPVₖPy."""
    slopes: Floats
    """PVₖPy, which is −∂Py/∂θₖ."""

    def score(self, traces: Floats) -> Floats:
        """∂ℓ/∂θₖ = ½ (yᵀPVₖPy − tr PVₖ)."""
        return (dense.multiply(self.images.T, self.projected) - traces) / 2

    def extrapolated(self, system: System, step: Floats, score: Floats) -> Self:
        """The point at the end of a short Newton step, without a solve. Py's error is of the step's square."""
        projected = system.without_fixed(self.projected - dense.multiply(self.slopes, step))
        return replace(
            self,
            variances=system.moved(self.variances, step),
            log_likelihood=self.log_likelihood + float(score @ step) / 2,
            projected=projected,
            images=_images(system, projected),
        )


def evaluate(backend: Backend, variances: Floats, derivatives: bool = True) -> Point | None:
    """Move the backend to these variances. None if V is not positive definite there, to working precision.

    Without `derivatives`, which cost a solve for each parameter, the point's information and slopes are empty.
    """
    system, log_determinant = backend.system, backend.move_to(variances)
    if log_determinant is None:
        return evaluate(backend, variances, derivatives) if backend.sharpen() else None
    projected = system.without_fixed(backend.project(system.y[:, None]))[:, 0]
    images = _images(system, projected)
    wanted = images if derivatives else images[:, :0]
    if backend.iterative:
        slopes = backend.project(wanted) if derivatives else wanted
    else:
        # One step of iterative refinement both mends Py and measures how far the backend's solves are off.
        leftover = system.without_fixed(system.y - dense.multiply(images, variances))
        solved = backend.project(np.column_stack([wanted, leftover]))
        slopes, correction = solved[:, :-1], system.without_fixed(solved[:, -1])
        error, size = np.linalg.norm(correction), np.linalg.norm(projected)
        if not error <= _COARSEST_SOLVE * size and backend.sharpen():
            return evaluate(backend, variances, derivatives)
        if not error <= _USELESS_SOLVE * size:
            return None
        projected = projected + correction
        if error > _SLIGHT_SOLVE * backend.tolerance**2 * size:
            images = _images(system, projected)
    information = dense.multiply(wanted.T, slopes) if derivatives else np.empty((0, 0))
    log_likelihood = -(log_determinant + float(np.sum(system.y * projected))) / 2
    return Point(variances, log_likelihood, projected, images, (information + information.T) / 4, slopes)


def _images(system: System, projected: Floats) -> Floats:
    return system.apply_each(projected[:, None])[:, :, 0].T
