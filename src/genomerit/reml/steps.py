"""The step that maximises the quadratic model of the likelihood, scoreᵀd − ½dᵀHd, among the variances allowed.

Variances stay at or above zero, and covariance matrices stay positive semi-definite. That set is convex, so any
share of a step is allowed too, and a point whose step is zero is a true constrained optimum.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.reml.system import System

RESIDUAL_FLOOR = 1e-6
"""The least residual variance, as a share of the records' variance. At zero V could be singular."""
SINGULAR = 1e-7
"""An eigenvalue of a covariance matrix below this is zero."""

_SNAP = SINGULAR / 10
_CONIC_NOISE = 1e-4  # in standard errors: an interior-point step is no more exact than this


@dataclass(frozen=True, eq=False)
class Step:
    change: Floats
    length: float
    """√(scoreᵀd). For a step that no bound cuts short, that is √(dᵀHd): standard errors."""
    noise: float = 0.0
    """The length below which steps are their solver's rounding."""


def best_step(system: System, variances: Floats, curvature: Floats, score: Floats, movable: Mask) -> Step:
    least = np.where(system.is_residual, _lowest_residual(variances), 0) - variances
    for matrix in system.matrices:
        least[matrix] = -np.inf
    change = _bounded_step(curvature, score, least, movable)
    cones = [(matrix, _lowest_eigenvalue(system, matrix, variances)) for matrix in system.matrices]
    if all(np.linalg.eigvalsh((variances + change)[matrix])[0] >= lowest for matrix, lowest in cones):
        return Step(change, abs(float(score @ change)) ** 0.5)
    cones += [(np.array([[k]]), least[k] + variances[k]) for k in np.flatnonzero(np.isfinite(least))]
    change, shortfall = _conic_step(curvature, score, variances, cones, movable)
    gain = score @ change - _SNAP * abs(score[movable]).sum()
    return Step(change, float(max(gain, change @ curvature @ change, shortfall, 0)) ** 0.5, _CONIC_NOISE)


def _lowest_residual(variances: Array) -> Floats:
    """The residual falls by at most a factor of ten a step: from near zero, the way back up would be slow."""
    return np.asarray(np.clip(RESIDUAL_FLOOR, variances / 10, variances))


def _lowest_eigenvalue(system: System, matrix: Indexes, variances: Floats) -> float:
    """One bound for all directions: a bound for each would resist the turning of a singular matrix's null space."""
    return float(system.is_residual[matrix[0, 0]] * _lowest_residual(np.linalg.eigvalsh(variances[matrix]))[0])


def _bounded_step(curvature: Floats, score: Floats, least: Floats, movable: Mask) -> Floats:
    """The d that is best with d ≥ least (which is ≤ 0), by an active set."""
    units = np.sqrt(curvature.diagonal().clip(1e-300))
    curvature, score = curvature / units / units[:, None] + 1e-12 * np.eye(len(score)), score / units
    bound, step, free = least * units, np.zeros(len(score)), movable & (least < 0)
    for _ in range(10 * len(score)):
        move = np.zeros(len(score))
        move[free] = np.linalg.solve(curvature[np.ix_(free, free)], (score - curvature @ step)[free])
        blocked = np.flatnonzero(free & (move < 0) & (step + move < bound))
        if len(blocked):
            shares = (bound - step)[blocked] / move[blocked]
            step, free[blocked[shares.argmin()]] = step + shares.min() * move, False
            continue
        step += move
        pull = np.where(movable & ~free, score - curvature @ step, 0)
        if pull.max() <= 1e-12:
            break
        free[pull.argmax()] = True
    return np.where(free, step / units, np.where(movable, least, 0))


def _conic_step(
    curvature: Floats, score: Floats, variances: Floats, cones: list[tuple[Indexes, float]], movable: Mask
) -> tuple[Floats, float]:
    """The d that is best with no eigenvalue of (θ + d)[matrix] below `lowest`, for each of the cones.

    And how much more a better d might gain, so that a stalled solver's step does not pass for convergence.
    """
    import clarabel

    # A variance that is held at zero would leave its cone without an interior.
    kept = [np.ix_(at, at) for at in (movable[matrix.diagonal()] for matrix, _ in cones)]
    cones = [(matrix[at], lowest) for (matrix, lowest), at in zip(cones, kept, strict=True) if matrix[at].size]
    units = np.sqrt(curvature.diagonal().clip(1))[movable]
    rows, room = [], []
    for matrix, lowest in cones:
        triangle = np.tril_indices(len(matrix))
        scales = np.where(triangle[0] == triangle[1], 1, np.sqrt(2))
        rows.append(-scales[:, None] * (matrix[triangle][:, None] == np.flatnonzero(movable)) / units)
        room.append(scales * (variances[matrix] - lowest * np.eye(len(matrix)))[triangle])
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.max_step_fraction = 0.7  # at its usual 0.99 it hits the cone's edge and stalls, about one time in fifteen
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(curvature[np.ix_(movable, movable)] / units / units[:, None])),
        -score[movable] / units,
        sparse.csc_matrix(np.vstack(rows)),
        np.concatenate(room),
        [clarabel.PSDTriangleConeT(len(matrix)) for matrix, _ in cones],
        settings,
    )
    reached, found = variances.copy(), solver.solve()
    reached[movable] += np.array(found.x) / units
    for matrix, lowest in cones:  # an interior point stops just short of the boundary
        values, vectors = np.linalg.eigh(reached[matrix])
        reached[matrix] = vectors * np.where(values < lowest + _SNAP, lowest, values) @ vectors.T
    return np.where(movable, reached - variances, 0), float(found.obj_val - found.obj_val_dual)
