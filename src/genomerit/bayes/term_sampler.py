"""One iteration for one term: a sweep over its effects, then its hyperparameters."""

import math

import numpy as np

from genomerit.bayes import conditionals, passes, ridge_move
from genomerit.bayes.conditionals import Mixture
from genomerit.bayes.slicing import slice_factor
from genomerit.bayes.term_state import SampledTerm, TermState
from genomerit.bayes.variance_priors import Known, Tilted, VariancePrior, accepts
from genomerit.compute.arrays import Array, Floats
from genomerit.compute.sweep import Draws
from genomerit.compute.variates import Supply

_SCALE_WIDTH = 0.5


class TermSampler:
    """Updates `state` in place, and keeps `values`, the centred sum of its effects in each row, in step with it."""

    def __init__(self, term: SampledTerm, state: TermState, rng: np.random.Generator) -> None:
        self.term, self.state, self._rng = term, state, rng
        self.variance_prior: VariancePrior | Tilted = term.prior.variance
        self._regressors, self._work = term.regressors, term.regressors.workspace()
        self.values = term.regressors.values(state.effects) - term.regressors.shift(state.effects)
        self._before, self._weighted = np.empty((2, len(self.values)))
        classes, self._supply = len(term.prior.classes.relative), Supply(rng, term.size)
        self._spreads, self._shares = np.ones((2, classes, term.size), np.float32)
        self._biases = np.empty((classes if state.weights[0] else 0, term.size), np.float32)
        self._scores, self._scratch = np.empty((2, term.size), np.float32)
        self._counts = np.empty(classes + 1, np.intp)

    def step(self, residual: Floats, weights: Floats, noise: float, sums: Array | None) -> None:
        """Keeps the records' `residual` in step. With `sums`, the sweep is plain and adds the effects' moments."""
        term, state, swept = self.term, self.state, self._work.residual
        passes.gather(term.rows, residual, weights, self._weighted, swept)
        mixture, shift = term.mixture(state, state.weights), None
        if sums is None and term.prior.classes.sampled:
            shift = ridge_move.propose(term, state, mixture, noise, self._rng)
        kept = self._shifted_sweep(mixture, shift, noise) if shift else self._plain_sweep(mixture, noise, sums)
        before, values = self.values, self._before
        square, cross = passes.settle(self._weighted, swept, kept, self._regressors.weights, before, values)
        factor = self._draw_scale(square / noise, cross / noise) if self._draw_hyperparameters() else 1.0
        if factor != 1:
            self._multiply_state(factor)
        passes.scatter(term.rows, factor, before, values, residual)
        self.values, self._before = values, before

    def multiply(self, factor: float) -> None:
        """The effects, and with them the root of their variance unless that is known."""
        self._multiply_state(factor)
        self.values *= factor

    def _multiply_state(self, factor: float) -> None:
        self.state.effects *= factor
        if not isinstance(self.variance_prior, Known):
            self.state.variance *= factor * factor

    def realised_variance(self) -> float:
        """The variance of the rows' values, on the scale of the relationship matrix. Every row counts alike."""
        return passes.variance(self.values) / self.term.spread if self.term.spread > 1e-9 else 0.0

    def standardised_squares(self) -> tuple[int, float]:
        """How many effects are not zero, and the sum of their squares over their prior variances."""
        counts, squares = self._tally()
        return self.term.size - counts[0], squares / self.state.variance / self.term.unit_variance(self.state.weights)

    def _tally(self) -> tuple[list[int], float]:
        state = self.state
        squares = conditionals.tally(state.effects, state.classes, state.local, self.term.relative, self._counts)
        return self._counts.tolist(), squares

    def _sweep(self, mixture: Mixture, noise: float) -> None:
        state, spreads, biases = self.state, self._spreads, self._biases
        bits = self._supply.bits(len(state.weights) if len(biases) else 0)
        conditionals.fill_choices(mixture, self._regressors.squares, 1 / noise, bits, spreads, biases)
        draws = Draws(spreads, biases, self._supply.normals(), self._scores, state.classes, state.effects)
        self._regressors.sweep(1 / noise, self._rng.random() < 0.5, draws, self._work)

    def _log_evidence(self, mixture: Mixture, noise: float) -> float:
        return conditionals.log_evidence(
            mixture, self._regressors.squares, 1 / noise, self._scores, self._shares, self._scratch
        )

    def _plain_sweep(self, mixture: Mixture, noise: float, sums: Array | None) -> bool:
        self._sweep(mixture, noise)
        if sums is not None:
            if len(self._biases):  # or else every share stays 1
                self._log_evidence(mixture, noise)
            conditionals.add_moments(self._scores, self._spreads, self._shares, sums)
        return True

    def _shifted_sweep(self, old: Mixture, shift: ridge_move.Shift, noise: float) -> bool:
        """False if the move is refused, which undoes the sweep."""
        state = self.state
        new, saved = self.term.mixture(state, shift.weights), (state.effects.copy(), state.classes.copy())
        self._sweep(new, noise)
        if accepts(self._log_evidence(new, noise) - self._log_evidence(old, noise) + shift.log_ratio, self._rng):
            state.weights = shift.weights
            return True
        state.effects, state.classes = saved
        state.headings[shift.way] *= -1
        return False

    def _draw_hyperparameters(self) -> int:
        """Returns how many effects are not zero."""
        state, term, prior, rng = self.state, self.term, self.term.prior, self._rng
        unit = term.unit_variance(state.weights)
        if prior.tails:
            state.local = prior.tails.draw(state.effects, state.classes, state.variance * unit, self._supply)
        counts, squares = self._tally()
        active = term.size - counts[0]
        if prior.classes.sampled:
            gammas = [max(rng.standard_gamma(a + k), 1e-30) for a, k in zip(prior.classes.weights, counts, strict=True)]
            total = sum(gammas)
            weights = [gamma / total for gamma in gammas]
            ratio = unit / term.unit_variance(weights)
            if isinstance(prior.variance, Known):  # the term's variance stays, so the effects' variance moves
                variance = state.variance
                log_ratio = (active * math.log(ratio) - squares * (ratio - 1) / (variance * unit)) / 2
            else:  # the effects' variance stays, so the term's moves
                variance = state.variance * ratio
                log_ratio = self.variance_prior.log_density(variance) - self.variance_prior.log_density(state.variance)
            if accepts(log_ratio, rng):
                state.weights, state.variance, unit = weights, variance, unit / ratio
        state.variance = self.variance_prior.draw(state.variance, squares / unit, active, rng)
        return active

    def _draw_scale(self, square: float, cross: float) -> float:
        """The scale move: a factor c for all effects, and c² for their variance. It needs no pass over the columns.

        Given the effects their variance is known to √(2 / columns), and given the variance so is their size; only
        together can they move far. The log-likelihood is c × cross − c² × square / 2, and 1 / c is the group's
        invariant measure.
        """
        variance, prior, rng = self.state.variance, self.variance_prior, self._rng
        if isinstance(prior, Known) or square <= 0:
            return 1.0
        if isinstance(prior, Tilted):
            log_prior = prior.log_density
            return slice_factor(lambda c: log_prior(variance * c * c) + c * (cross - c * square / 2), _SCALE_WIDTH, rng)
        # The likelihood proposes. The prior is symmetric, so a negative factor is as good as a positive one.
        factor = cross / square + rng.standard_normal() / math.sqrt(square)
        if (proposed := variance * factor * factor) <= 1e-20:
            return 1.0
        log_ratio = prior.log_density(proposed) - prior.log_density(variance) - math.log(abs(factor))
        return factor if accepts(log_ratio, rng) else 1.0
