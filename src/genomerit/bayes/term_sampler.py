"""One iteration for one term: a sweep over its effects, then its hyperparameters."""

import math

import numpy as np

from genomerit.bayes import conditionals, ridge_move
from genomerit.bayes.conditionals import Mixture
from genomerit.bayes.slicing import slice_factor
from genomerit.bayes.term_state import SampledTerm, TermState
from genomerit.bayes.variance_priors import Known, Tilted, VariancePrior, accepts
from genomerit.compute import variates
from genomerit.compute.arrays import Array, Floats
from genomerit.compute.sweep import Draws

_SCALE_WIDTH = 0.5


class TermSampler:
    """Updates `state` in place, and keeps `values`, the centred sum of its effects in each row, in step with it."""

    def __init__(self, term: SampledTerm, state: TermState, rng: np.random.Generator) -> None:
        self.term, self.state, self._rng = term, state, rng
        self.variance_prior: VariancePrior | Tilted = term.prior.variance
        self._regressors, self._work = term.regressors, term.regressors.workspace()
        self.values = term.regressors.values(state.effects) - term.regressors.shift(state.effects)
        classes = len(term.prior.classes.relative)
        self._spreads, self._shares = np.empty((2, classes, term.size), np.float32)
        self._biases = np.empty((classes if state.weights[0] else 0, term.size), np.float32)
        self._scores, self._scratch = np.empty((2, term.size), np.float32)

    def step(self, weighted: Floats, noise: float, sums: Array | None, may_shift: bool) -> Floats:
        """Returns the change in `values`. `weighted` is each row's sum of weighted residuals.

        The conditional moments of the effects are added to `sums`, if it is given. They are right only in a plain
        sweep, so `may_shift` must then be false.
        """
        weights, before = self._regressors.weights, self.values
        residual = self._work.residual[: len(weights)]
        residual[:] = weighted
        start = residual.copy()
        shift = None
        if may_shift and self.term.prior.classes.sampled:
            shift = ridge_move.propose(self.term, self.state, noise, self._rng)
        if self._shifted_sweep(shift, noise) if shift else self._plain_sweep(noise, sums):
            self.values = before + (start - residual) / weights
        self._draw_hyperparameters()
        self._rescale(weighted + weights * before, noise)
        return self.values - before

    def multiply(self, factor: float) -> None:
        """The effects, and with them the root of their variance unless that is known."""
        self.state.effects *= factor
        self.values = self.values * factor
        if not isinstance(self.variance_prior, Known):
            self.state.variance *= factor**2

    def standardised_squares(self) -> tuple[int, float]:
        """How many effects are not zero, and the sum of their squares over their prior variances."""
        state, term = self.state, self.term
        counts, squares = conditionals.tally(state.effects, state.classes, state.local, term.prior.classes.relative)
        return term.size - counts[0], squares / state.variance / term.unit_variance(state.weights)

    def _sweep(self, mixture: Mixture, noise: float) -> None:
        state, size, rows = self.state, self.term.size, len(self._biases) and len(self._biases) + 1
        bits = variates.random_bits(self._rng, rows * size).reshape(rows, size)
        conditionals.fill_choices(mixture, self._regressors.squares, 1 / noise, bits, self._spreads, self._biases)
        draws = Draws(
            self._spreads, self._biases, variates.normals(self._rng, size), self._scores, state.classes, state.effects
        )
        self._regressors.sweep(1 / noise, self._rng.random() < 0.5, draws, self._work)

    def _log_evidence(self, mixture: Mixture, noise: float) -> float:
        return conditionals.log_evidence(
            mixture, self._regressors.squares, 1 / noise, self._scores, self._shares, self._scratch
        )

    def _plain_sweep(self, noise: float, sums: Array | None) -> bool:
        mixture = self.term.mixture(self.state, self.state.weights)
        self._sweep(mixture, noise)
        if sums is not None:
            if len(self._biases):
                self._log_evidence(mixture, noise)
            else:
                self._shares[:] = 1
            conditionals.add_moments(self._scores, self._spreads, self._shares, sums)
        return True

    def _shifted_sweep(self, shift: ridge_move.Shift, noise: float) -> bool:
        """False if the move is refused, which undoes the sweep."""
        state = self.state
        old, new = (self.term.mixture(state, weights) for weights in (state.weights, shift.weights))
        saved = state.effects.copy(), state.classes.copy()
        self._sweep(new, noise)
        if accepts(self._log_evidence(new, noise) - self._log_evidence(old, noise) + shift.log_ratio, self._rng):
            state.weights = shift.weights
            return True
        state.effects, state.classes = saved
        state.headings[shift.way] *= -1
        return False

    def _draw_hyperparameters(self) -> None:
        state, term, prior, rng = self.state, self.term, self.term.prior, self._rng
        unit = term.unit_variance(state.weights)
        if prior.tails:
            state.local = prior.tails.draw(state.effects, state.classes, state.variance * unit, rng)
        counts, squares = conditionals.tally(state.effects, state.classes, state.local, prior.classes.relative)
        active = term.size - counts[0]
        if prior.classes.sampled:
            gammas = [max(rng.standard_gamma(a + k), 1e-30) for a, k in zip(prior.classes.weights, counts, strict=True)]
            weights = [gamma / sum(gammas) for gamma in gammas]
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

    def _rescale(self, target: Floats, noise: float) -> None:
        """The scale move: multiply all effects by c and their variance by c², which needs no pass over the columns.

        Given the effects their variance is known to √(2 / columns), and given the variance so is their size; only
        together can they move far. The likelihood proposes c; 1 / c is the group's invariant measure.
        """
        state, prior = self.state, self.variance_prior
        if isinstance(prior, Known) or not state.classes.any():
            return
        square = float(np.einsum("i,i,i", self.values, self.values, self._regressors.weights))
        if square <= 0:
            return
        cross = float(np.einsum("i,i", self.values, target))

        def log_prior(factor: float) -> float:
            return prior.log_density(state.variance * factor**2)

        if isinstance(prior, Tilted):
            factor = slice_factor(
                lambda c: log_prior(c) + c * (cross - c * square / 2) / noise, _SCALE_WIDTH, self._rng
            )
            self.multiply(factor)
            return
        # The prior is symmetric, so a negative factor is as good as a positive one.
        factor = self._rng.normal(cross / square, math.sqrt(noise / square))
        if state.variance * factor**2 > 1e-20 and accepts(
            log_prior(factor) - log_prior(1) - math.log(abs(factor)), self._rng
        ):
            self.multiply(factor)
