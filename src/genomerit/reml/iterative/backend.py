"""The iterative backend: it grows a subspace while the variances settle, and then probes the error variances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from genomerit.compute.arrays import Floats, Indexes, ratio
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.errors import InputError
from genomerit.model.problem import Problem
from genomerit.reml.iterative import errors, products
from genomerit.reml.iterative.gradients import Effort, Gradients
from genomerit.reml.iterative.low_rank import TOO_SINGULAR, LowRankModel, Part, parts_of
from genomerit.reml.iterative.products import times
from genomerit.reml.iterative.restricted import RestrictedBackend
from genomerit.reml.iterative.room import Room
from genomerit.reml.iterative.subspace import Subspace
from genomerit.reml.iterative.traces import EXACT_ROWS, Probes, first_probes
from genomerit.reml.likelihood import evaluate
from genomerit.reml.optimise import Optimum, even_start, maximise
from genomerit.reml.standardise import standardised
from genomerit.reml.steps import RESIDUAL_FLOOR

MOST_PASSES = 1000
MONTE_CARLO_GOAL = 0.004
"""Probes are added until no variance's Monte Carlo SD is above this share of the largest variance."""

# Residuals, as shares of the right-hand sides. Traces and information are wrong by about the square.
_Y_GOAL, _PROBE_GOAL, _INFORMATION_GOAL = 1e-4, 3e-3, 5e-3
_MOST_ROUNDING = 2e-3
# The variances are estimated anew after so many passes, or once the error has fallen so much and is fair.
_ROUND_PASSES, _ROUND_GAIN, _FAIR = 30, 6.0, 0.1 / _Y_GOAL
_PATIENCE, _LEAST_GAIN = 120, 1.3  # passes, within which the error must fall so much
_SETTLED = 0.05  # in standard errors
_FIRMLY = 4.0  # in Monte Carlo SDs
_CLIMB_STEPS, _CEILING = 100, 1e3
_REACH, _DEEPEST = 2.0, 0.9  # a round's largest rise, of the largest variance, and fall, of a residual variance


@dataclass(frozen=True)
class MonteCarlo:
    probes: int
    errors: Floats
    """The SD of each θ over sets of probes."""


class IterativeBackend:
    large, iterative, intact, tolerance = True, True, True, _SETTLED

    def __init__(self, problems: Sequence[Problem], seed: int, room: Room) -> None:
        self.system = system = standardised(problems)
        self._problems, self.effort, self._seed, self.variances = problems, Effort(), seed, even_start(system)
        self._probes = Probes(system, first_probes(system, self._stream(0)), self._stream(1))
        self._first = system.without_fixed(self._probes.first)
        self._offsets, self._exact = np.zeros(len(self.variances)), len(system.y) <= EXACT_ROWS
        self.monte_carlo: MonteCarlo | None = None
        self.reliability_error = 0.0
        self.log_likelihood_error = 0.0
        """The Monte Carlo SD, where the backend was last moved to."""
        self._begin(room)

    def _begin(self, room: Room) -> None:
        self._space = Subspace(self.system, room, np.column_stack([self.system.y, self._first]))
        self.effort.add(self._space.size)
        self._record = np.inf, 0
        """The least error since the last goal was reached, and its pass."""
        self._restricted: RestrictedBackend | None = None
        self._gradients: Gradients | None = None
        self._parts: list[Part] = []

    def _stream(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])

    def maximise(self, max_iterations: int) -> Optimum:
        """An iteration is a few passes over the genotypes, and then a climb to the subspace's own optimum."""
        path, converged = [self.variances], False
        while True:
            solved = self._grow(path[-1], estimating=True, partly=True)
            self._frozen().ceiling = np.inf if self._exact else _CEILING * max(path[-1].max(), 1)
            optimum = maximise(self._frozen(), _CLIMB_STEPS, path[-1])
            step = optimum.point.variances - path[-1]
            path.append(self._trusted(path[-1], optimum.point.variances))
            if solved and path[-1] is optimum.point.variances and step @ optimum.point.information @ step < _SETTLED**2:
                converged = not self._add_probes(optimum)
            if converged or len(path) > max_iterations or not self.effort.converged:
                break
        self.monte_carlo = self._monte_carlo(optimum)
        point = evaluate(self, path[-1], derivatives=False)
        if point is None:
            raise InputError(TOO_SINGULAR)
        point = replace(point, information=optimum.point.information)
        return Optimum(point, converged and optimum.converged, optimum.confounded, path)

    def _trusted(self, start: Floats, optimum: Floats) -> Floats:
        """A subspace is sound only near the variances that it was grown for. Far off, a small one can have a false
        optimum without a residual, where float32 cannot hold V."""
        step, residual = optimum - start, self.system.is_residual & self.system.is_variance
        excess = max(step.max() / (_REACH * start.max()), (-step[residual] / start[residual]).max() / _DEEPEST)
        return optimum if excess <= 1 or self._exact else start + step / excess

    def _monte_carlo(self, optimum: Optimum) -> MonteCarlo:
        """An error d in the traces moves θ by −½H⁻¹d."""
        if self._exact:
            return MonteCarlo(0, np.zeros(len(self.variances)))
        point, frozen = optimum.point, self._frozen(optimum.point.variances)
        probes = self._probes
        covariance = probes.offsets()[1] if probes.further else np.cov(frozen.each_trace().T) / len(probes)
        # No other probes would lift a variance that its slope presses firmly against zero.
        pressed = self.system.is_variance & (point.variances < 2 * RESIDUAL_FLOOR)
        pressed &= 2 * point.score(frozen.traces()) < -_FIRMLY * np.sqrt(covariance.diagonal())
        free = np.ix_(*[~(optimum.confounded | pressed)] * 2)
        response = np.zeros_like(covariance)
        response[free] = np.linalg.pinv(point.information[free], 1e-12, hermitian=True) / 2
        return MonteCarlo(len(probes), np.sqrt(abs(np.diagonal(response @ covariance @ response))))

    def _add_probes(self, optimum: Optimum) -> bool:
        variances, now = optimum.point.variances, self._monte_carlo(optimum)
        count = self._probes.worth_adding(now.errors.max() / (MONTE_CARLO_GOAL * variances.max()))
        if count:
            self.variances = variances
            self._probes.add(count, self._solver(), self._frozen(variances).each_trace())
            self._offsets, self._restricted = self._probes.offsets()[0], None
        return bool(count)

    def _frozen(self, variances: Floats | None = None) -> RestrictedBackend:
        """The likelihood in the subspace as it now is."""
        if self._restricted is None:
            self._restricted = RestrictedBackend(self._space, self._first, self._offsets, self._exact)
        if variances is not None:
            self._restricted.move_to(variances)
        return self._restricted

    def _solver(self) -> Gradients:
        if self._gradients is None or not np.array_equal(self._gradients.model.variances, self.variances):
            self._gradients = None  # let it go before its successor is made
            self._parts = self._parts or parts_of(self._space, self.variances)
            self._gradients = Gradients(LowRankModel(self._space, self._parts, self.variances), self.effort)
        return self._gradients

    def _grow(
        self, variances: Floats, estimating: bool = False, partly: bool = False, extra: Floats | None = None
    ) -> bool:
        """Until the subspace holds P times y, the probes and any `extra` vectors. False if it stopped short."""
        given = [(self.system.y[:, None], _Y_GOAL), (self._first, _PROBE_GOAL)]
        given += [] if extra is None else [(self.system.without_fixed(extra), _Y_GOAL)]
        steady = np.hstack([ratio(own, goal * np.sqrt(products.squares(own)).clip(1e-3)) for own, goal in given])
        while (solved := self._approach(variances, steady, estimating, partly)) is None:
            if not self.sharpen():
                self.effort.converged = False
                return False
        return solved

    def _approach(self, variances: Floats, steady: Floats, estimating: bool, partly: bool) -> bool | None:
        """None if the goals are out of reach in this precision. `steady` is in units of its goals."""
        space, first, enough = self._space, self._space.passes, 0.0
        while (factor := self._factor(variances)) is not None:
            targets = np.hstack([steady, self._information_vectors(factor)]) if estimating else steady
            solved = linalg.cho_solve(factor, space.coordinates(targets))
            residuals = self.system.without_fixed(targets - space.product(variances, solved))
            # A residual has no part within the subspace but rounding, which no further direction would mend.
            inside = space.coordinates(residuals)
            if (products.squares(inside) > _MOST_ROUNDING**2 * products.squares(targets)).any():
                break
            residuals -= space.combine(inside)
            error = float(np.sqrt(products.squares(residuals).max()))
            if error <= 1 or (partly and error < enough):
                self._record = np.inf, space.passes
                return error <= 1
            if _LEAST_GAIN * error < self._record[0]:
                self._record = error, space.passes
            if space.passes >= min(self._record[1] + _PATIENCE, MOST_PASSES):
                break
            if partly and space.passes == first + _ROUND_PASSES:
                return False
            enough, self._restricted = enough or min(error / _ROUND_GAIN, _FAIR), None
            if space.full:
                space.shrink(variances, targets)
            elif space.extend(residuals, least=0.03):
                self.effort.add(1)
            else:
                break
        return None

    def _factor(self, variances: Floats) -> Any:
        try:
            return linalg.cho_factor(self._space.matrix(variances).T, overwrite_a=True)
        except linalg.LinAlgError:
            return None

    def _information_vectors(self, factor: Any) -> Floats:
        """Each VₖPy, in units of its goal."""
        system, space = self._space.system, self._space
        solved = linalg.cho_solve(factor, space.coordinates(system.y[:, None]))
        related = [space.related(own, solved) for own in system.structures]
        images = system.without_fixed(products.each_image(system, related)[:, :, 0].T)
        sizes = np.sqrt(products.squares(images))
        return ratio(images, _INFORMATION_GOAL * sizes.clip(1e-3 * sizes.max()))

    def move_to(self, variances: Floats) -> float | None:
        self.variances = variances
        self._grow(variances)
        values, vectors = self._space.spectrum(variances)
        if values[0] <= 0:
            return None
        shares = times(vectors.T, self._space.coordinates(self._first)) ** 2
        each, squares = np.einsum("i,ip->p", np.log(values), shares), shares.sum(axis=0)
        # A probe's square has the number of contrasts as its mean. Many fixed effects make it vary.
        mean_log = float(each.sum() / squares.sum())
        spread = 0.0 if self._exact else float((each - mean_log * squares).std(ddof=1))
        self.log_likelihood_error = spread / len(each) ** 0.5 / 2
        return mean_log * self.system.contrasts + self.system.spare_log_determinant(variances)

    def project(self, vectors: Floats) -> Floats:
        if not np.array_equal(vectors[:, 0], self.system.y) or vectors.shape[1] > 1:
            self._grow(self.variances, extra=vectors)
        return self._space.combine(self._frozen(self.variances).solve(self._space.coordinates(vectors)))

    def traces(self) -> Floats:
        return self._frozen(self.variances).traces()

    def sharpen(self) -> bool:
        """The subspace begins again, since what it holds was rounded."""
        if self._space.room.precision is np.float64:
            return False
        del self._space, self._restricted, self._gradients, self._parts  # let them go before their successors are made
        room = Room.within(self._problems, spare_memory(), np.float64)
        work = f"Solving {len(self.system.y):,} ill-conditioned records in double precision"
        require_memory(room.memory_needed(self._problems), work, "Fit fewer records or terms.")
        self._begin(room)
        return True

    def fixed_variances(self, combinations: sparse.csr_array) -> Floats:
        return errors.fixed_variances(self._solver(), combinations, self._stream(2))

    def explained(self, individuals: Indexes) -> Floats:
        found, self.reliability_error = errors.explained(self._solver(), individuals, self._stream(3))
        return found
