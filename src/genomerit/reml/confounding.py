"""Parameters that the records cannot tell from the fixed effects or from earlier parameters."""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Mask
from genomerit.compute.linear import dense
from genomerit.reml.system import System

_CONFOUNDED = 1e-9
_IMAGES_AT_ONCE = 128


def confounded_in(system: System) -> Mask:
    """The Vₖ are dependent on the error contrasts just when their images of a few random ones are.

    The residual is the last to give way.
    """
    count, sizes = len(system.parameters), np.zeros((len(system.y), 1))
    for slot in (slot for own in system.structures for slot in own.slots):
        sizes[slot.rows, 0] += slot.loadings**2
    sizes, width = np.sqrt(sizes), min(count, 4 + max(map(len, system.matrices), default=1))
    contrasts = system.without_fixed(np.random.default_rng(0).normal(size=(len(sizes), width)) / sizes)
    gram = np.zeros((count, count))
    for some in executor.spans(width, max(_IMAGES_AT_ONCE // count, 1)):
        # Dividing each row by its size keeps the dependencies, and keeps heavy records from hiding the rest.
        images = np.array(
            [(system.without_fixed(own) / sizes).ravel() for own in system.apply_each(contrasts[:, some])]
        )
        gram += dense.multiply(images, images.T)
        if not (dependent := _dependent(system, gram)).any():  # more contrasts could not make them so
            break
    return dependent


def _dependent(system: System, gram: Floats) -> Mask:
    seen = gram.diagonal() >= _CONFOUNDED * gram.diagonal()[system.is_residual].max()
    order, dependent = np.argsort(~system.is_residual, kind="stable"), np.ones(len(gram), np.bool_)
    gram = (gram * np.outer(seen, seen))[np.ix_(order, order)]
    dependent[order[dense.independent_columns(gram, executor.spans(len(gram), 1), _CONFOUNDED)]] = False
    return dependent


def floating_among(system: System, confounded: Mask) -> Mask:
    """Those that cannot be held at zero, since a positive semi-definite matrix would then limit what the records tell.

    Such are the permanent variance of a trait that is recorded once, beside one that is repeated, and the residual
    covariance of two traits that share rows only with a third.
    """
    floating = np.zeros_like(confounded)
    for matrix in system.matrices:
        linked = (~confounded[matrix] & ~np.eye(len(matrix), dtype=np.bool_)).any(axis=1)
        floating[matrix[np.ix_(linked, linked)]] = True
    return floating & confounded
