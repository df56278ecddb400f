"""Average-information REML within bounds (Gilmour, Thompson and Cullis 1995).

Each step maximises the quadratic model of the likelihood among the variances allowed, so one whose optimum is zero
lands there at once, and leaves again if its gradient says so. A step that lowers the likelihood is halved.
Large systems take their first steps with traces from random probes, which need no inverse; convergence is
judged on exact steps alone. Where the likelihood can have several peaks, the best of several climbs is kept.
"""

from dataclasses import dataclass, replace

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Floats, Mask
from genomerit.errors import InputError
from genomerit.reml.backend import Backend
from genomerit.reml.confounding import confounded_in, floating_among
from genomerit.reml.likelihood import Point, evaluate
from genomerit.reml.steps import RESIDUAL_FLOOR, best_step
from genomerit.reml.system import System

_PROBED_TOLERANCE = 4.0  # in standard errors
_PROBES, _PROBED_COLUMNS = 64, 2048
_PROBED_STEPS = 8
_HALVINGS = 12
_DRAG = 1e-3  # on a floating parameter, as a share of its information
_FEW_CONTRASTS = 50
_WIDE_WEIGHTS = 1e4
_TRAILING = 0.01
_LEAST_CURVATURE = 0.1
_SLIGHT = 0.003
_CLEAR, _LEAST_CLEARANCE = 4.0, 0.01  # the first is in standard errors from zero
_DISTINCT = 1e-5  # in the log-likelihood


@dataclass(frozen=True, eq=False)
class Optimum:
    point: Point
    """The backend is left at this point, or, if it was intact, a slight step short of it."""
    converged: bool
    confounded: Mask
    """Parameters that the records cannot tell from the fixed effects or earlier ones. Unless they float, they stay at
    their start, which is zero for all but a residual variance."""
    path: list[Floats]
    """The variances at the start and after each iteration."""

    @property
    def iterations(self) -> int:
        return len(self.path) - 1


def maximise(backend: Backend, max_iterations: int, near: Floats | None = None, slack: float = 0) -> Optimum:
    """`near` is a start within a few standard errors of the optimum, if one is known. The climb from there may end
    `slack` standard errors short."""
    system = backend.system
    confounded = confounded_in(system)
    held = confounded & ~floating_among(system, confounded)
    even = even_start(system) * (system.is_residual | ~held)
    warm = None if near is None else evaluate(backend, near)
    if warm is None or warm.variances[held].any():
        best = _climb(backend, _start(backend, even), confounded, max_iterations)
    else:
        best = _climb(backend, warm, confounded, max_iterations, far=False, slack=slack)
    if not best.converged or np.isnan(best.point.log_likelihood) or not (starts := _other_starts(system, even)):
        return best
    for start in starts:
        if (point := evaluate(backend, start)) is None:
            continue
        other = _climb(backend, point, confounded, max_iterations)
        if other.point.log_likelihood > best.point.log_likelihood + _rounding(backend) + _DISTINCT:
            best = other
    return replace(best, point=_start(backend, best.point.variances))


def even_start(system: System) -> Floats:
    """Half of each trait's variance is residual, and its effects share the rest. Nothing is correlated."""
    traits, random = np.array([own.trait for own in system.parameters]), system.is_variance & ~system.is_residual
    start = np.where(random, 0.5 / np.bincount(traits, random).clip(1)[traits], 0.5) * system.is_variance
    if len(runs := system.residual.slots) > traits.max() + 1:  # environments, whose variances may be far apart
        variances = system.residual.parameters.diagonal()
        counts = np.array([len(own.levels) for own in runs]) + system.spare_rows[variances]
        squares = np.array([np.sum(system.y[own.rows] ** 2) for own in runs])
        start[variances] *= (squares + 1) / (counts + 1)
    return np.asarray(start)


def _other_starts(system: System, even: Floats) -> list[Floats]:
    """Where the likelihood can have several peaks: in small samples, and under weights that differ enormously."""
    starts = []
    if system.contrasts <= _FEW_CONTRASTS * (system.parameters[-1].trait + 1):
        names = np.where(system.is_residual, "", [own.name for own in system.parameters])
        starts += [(names == name) * (even > 0) + _TRAILING * even for name in dict.fromkeys(names[even > 0])]
    lightest, heaviest = system.weight_range
    if heaviest > _WIDE_WEIGHTS * lightest:  # a residual that suits either end
        residual = system.is_residual & system.is_variance
        starts += [np.where(residual, np.maximum(even * own, RESIDUAL_FLOOR), even) for own in system.weight_range]
    return starts


def _climb(
    backend: Backend, point: Point, confounded: Mask, max_iterations: int, far: bool = True, slack: float = 0
) -> Optimum:
    system = backend.system
    floating = floating_among(system, confounded)
    affordable = _PROBES * len(system.parameters) < max(len(system.y), _PROBED_COLUMNS)  # their images, beside V
    probes = _Probes(system) if backend.large and far and affordable else None
    before: tuple[Floats, Floats, float] | None = None
    path = [point.variances]

    with progress.bar("Estimating variances, iteration") as advance:
        for iteration in range(1, max_iterations + 1):
            score = point.score(probes.traces(backend) if probes else backend.traces())
            if before and np.isnan(point.log_likelihood) and (share := _overshoot(point, score, *before[:2])):
                between = system.moved(before[0], share * (point.variances - before[0]))
                point = evaluate(backend, between) or _start(backend, point.variances)
                path.append(point.variances)
                continue
            curvature = point.information
            if before and before[2] < 0.3:
                curvature = _secant(curvature, point.variances - before[0], before[1] - score)
            curvature = curvature + np.diag(_DRAG * floating * point.information.diagonal().clip(1))
            step = best_step(system, point.variances, curvature, score, floating | ~confounded)
            strictness = clearance(system, point.variances, point.information.diagonal()) if slack else 1
            length, tolerance = step.length, max(strictness * max(backend.tolerance, slack), step.noise)
            # Near the optimum each step is a fixed share of the last, which predicts the error after this one.
            left = length * min(1, length / min(before[2], _PROBED_TOLERANCE)) if before else length
            if (
                backend.intact
                and left < tolerance
                and _shift(system, point.variances, step.change) < strictness * _SLIGHT
            ):
                last = point.extrapolated(system, step.change, score)
                return Optimum(last, True, confounded, [*path, last.variances])
            reached = _line_search(backend, point, step.change)
            path.append((reached or point).variances)
            advance(1)
            if probes:
                if reached is None or length < _PROBED_TOLERANCE or iteration == _PROBED_STEPS:
                    probes = None
            elif reached is None or left < tolerance:
                # A step that cannot raise the likelihood is lost in rounding only if it is a short one.
                converged = left < max(tolerance, 1e-2)
                return Optimum(reached or _start(backend, point.variances), converged, confounded, path)
            else:
                before = point.variances, score, length
            point = reached or _start(backend, point.variances)
    return Optimum(point, False, confounded, path)


def _overshoot(point: Point, score: Floats, origin: Floats, origin_score: Floats) -> float | None:
    """If the slopes at a step's two ends say that it lowered the likelihood: the share of it where their line peaks."""
    first, last = (float(own @ (point.variances - origin)) for own in (origin_score, score))
    return max(first / (first - last), 0.1) if 0 < first < -last else None


def clearance(system: System, variances: Floats, information: Floats) -> float:
    """The share of a coarse tolerance that may be used. `information` is the diagonal.

    Predictions are in proportion to a small genetic variance, so it needs more digits the nearer it is to zero.
    """
    errors, largest = variances * np.sqrt(abs(information)), np.zeros(system.parameters[-1].trait + 1)
    for own in system.genetic:
        np.maximum.at(largest, [slot.trait for slot in own.slots], errors[own.parameters.diagonal()])
    return float(np.clip(largest.min() / _CLEAR, _LEAST_CLEARANCE, 1))


def _shift(system: System, variances: Floats, step: Floats) -> float:
    """Reliabilities from before a slight one still hold. Their roots change about as the SDs do."""
    roots = np.sqrt(abs(system.moved(variances, step))) - np.sqrt(abs(variances))
    return float(abs(np.where(system.is_variance, roots, step)).max())


def _start(backend: Backend, variances: Floats) -> Point:
    point = evaluate(backend, variances)
    if point is None:
        raise InputError(
            "The records' covariance matrix is singular to working precision. Make the weights less extreme."
        )
    return point


class _Probes:
    """Hutchinson's estimate of tr(PVₖ). The probes stay fixed, so the steps converge, if to a slightly wrong place."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._vectors = np.random.default_rng(0).choice([-1.0, 1.0], (len(system.y), _PROBES))
        self._images = system.apply_each(self._vectors)

    def traces(self, backend: Backend) -> Floats:
        traces = np.einsum("ip,kip->k", backend.project(self._vectors), self._images) / _PROBES
        return np.asarray(traces + self._system.spare_traces(backend.variances))


def _secant(information: Floats, moved: Floats, score_fall: Floats) -> Floats:
    """A BFGS update from the last step. In small samples the average information alone converges slowly.

    Where the likelihood curved less than a share of what was expected, Powell's damping puts it at that share.
    """
    image = information @ moved
    expected, seen = moved @ image, moved @ score_fall
    if not expected > 0:
        return information
    if seen < _LEAST_CURVATURE * expected:
        score_fall = image + (score_fall - image) * (1 - _LEAST_CURVATURE) * expected / (expected - seen)
    return (
        information - np.outer(image, image) / (moved @ image) + np.outer(score_fall, score_fall) / (moved @ score_fall)
    )


def _rounding(backend: Backend) -> float:
    """Of the log-likelihood."""
    return len(backend.system.y) * (1e-6 if backend.large else 1e-10)


def _line_search(backend: Backend, start: Point, step: Floats) -> Point | None:
    for halving in range(_HALVINGS):
        point = evaluate(backend, backend.system.moved(start.variances, step / 2**halving))
        if point and not point.log_likelihood < start.log_likelihood - _rounding(backend):  # NaN passes
            return point
    return None
