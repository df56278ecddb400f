"""The records' part of an iteration: the fixed effects, and a residual variance or liabilities and thresholds."""

import math
from functools import partial

import numpy as np

from genomerit.bayes import passes
from genomerit.bayes.regression import Regression
from genomerit.bayes.slicing import slice_factor
from genomerit.bayes.term_sampler import TermSampler
from genomerit.bayes.variance_priors import Known, Tilted
from genomerit.compute import variates
from genomerit.compute.arrays import Array, Floats

_LEAST_NOISE = 1e-6  # of the records' variance, as in REML: far below it the residual is all rounding


class Measured:
    """Records on a continuous scale. It keeps `residual` in step with the fixed effects and the terms' samplers."""

    def __init__(
        self,
        regression: Regression,
        samplers: list[TermSampler],
        parameters: tuple[Floats, float, Floats],
        rng: np.random.Generator,
    ) -> None:
        self._regression, self._samplers, self._rng = regression, samplers, rng
        self.fixed, self.noise, self.thresholds = parameters[0].copy(), parameters[1], parameters[2].copy()
        self._weights, self._y = regression.weights, regression.y.copy()
        self._roots, self._supply, self._pull = np.sqrt(self._weights), variates.Supply(rng, len(self._y)), 0 * self._y
        # Computed afresh, so that rounding in the sweeps never builds up beyond one call of the chain.
        random = sum(own.values[own.term.rows] for own in samplers)
        self._residual = self._y - regression.fixed.parts(self.fixed) - random

    def iterate(self, sums: list[Array] | None) -> None:
        """Draw everything once. With `sums`, the sweeps are plain and add each term's moments to them."""
        residual, weights, count = self._residual, self._weights, len(self._y)
        passes.perturb(residual, weights, self._roots, math.sqrt(self.noise), self._supply.normals(), self._pull)
        self._regression.fixed.move(self._pull, self.fixed, residual)
        for k, sampler in enumerate(self._samplers):
            sampler.step(residual, weights, self.noise, sums[k] if sums else None)
        squares = max(passes.weighted_dot(residual, residual, weights), _LEAST_NOISE * count)
        self.noise = self._regression.residual_prior.draw(self.noise, squares, count, self._rng)


class Scored(Measured):
    """Ordered classes, whose liabilities stand in for the records (Albert and Chib 1993).

    The priors of the thresholds and the fixed effects are stated in SDs of the whole liability, whose variance is V.
    In residual SDs, each such number would multiply the posterior by √V and drive the heritability to 1.
    """

    def __init__(
        self,
        regression: Regression,
        samplers: list[TermSampler],
        parameters: tuple[Floats, float, Floats],
        rng: np.random.Generator,
    ) -> None:
        super().__init__(regression, samplers, parameters, rng)
        assert regression.scores
        self._scores, self._total_pull = regression.scores, float(regression.scores.pulls.sum())
        self._counts: list[int] = regression.scores.counts.tolist()
        self._edges = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        self.thresholds = self._edges[1:-1]
        self._locations = len(self.fixed) + len(self.thresholds) - 1  # the fixed effects and the free thresholds
        self._note_fixed()

    def iterate(self, sums: list[Array] | None) -> None:
        self._draw_liabilities()
        self._stretch_classes()
        self._draw_fixed(self._draw_scale())
        for k, sampler in enumerate(self._samplers):
            if not isinstance(prior := sampler.term.prior.variance, Known):
                diagonal = self._scores.diagonals[k]
                rest = self._total_variance() - diagonal * sampler.state.variance
                tilt = partial(_log_location_prior, self._locations, self._penalty, rest, diagonal)
                sampler.variance_prior = Tilted(prior, tilt)
            sampler.step(self._residual, self._weights, self.noise, sums[k] if sums else None)

    def _total_variance(self) -> float:
        return self._scores.total_variance([own.state.variance for own in self._samplers])

    def _note_fixed(self) -> None:
        """The deviations of the records' fixed parts from their mean, and what the prior makes of those at V = 1."""
        parts, pulls = self._regression.fixed.parts(self.fixed), self._scores.pulls
        self._deviations = parts - passes.dot(pulls, parts) / self._total_pull
        self._penalty = passes.weighted_dot(self._deviations, self._deviations, pulls)

    def _draw_liabilities(self) -> None:
        expected, classes = self._y - self._residual, self._scores.classes
        low, high = self._edges[classes] - expected, self._edges[1:][classes] - expected
        drawn = variates.truncated_normals(self._rng, self._supply.normals(), low * self._roots, high * self._roots)
        self._residual = drawn / self._roots
        self._y = expected + self._residual

    def _stretch_classes(self) -> None:
        """Stretch each middle class with its liabilities, and push the classes on its lighter side along.

        A threshold between liabilities that stay put can move by 1 / records; this moves it by about its posterior SD.
        The stretch is drawn from its conditional distribution over the group of stretches (Liu and Sabatti 2000).
        """
        counts, thresholds = self._counts, self.thresholds
        for c in range(1, len(counts) - 1):
            low, high = thresholds[c - 1 : c + 1].tolist()
            upward = sum(counts[c + 1 :]) <= sum(counts[:c])
            direction = np.minimum(np.maximum(self._y, low), high) - (low if upward else high)
            square = passes.weighted_dot(direction, direction, self._weights)
            cross = passes.weighted_dot(direction, self._residual, self._weights)
            density = partial(_log_stretch, counts[c] + 1, square, cross)
            growth = slice_factor(density, 3 / math.sqrt(counts[c] + 1), self._rng) - 1
            thresholds[slice(c, None) if upward else slice(c)] += growth * (high - low if upward else low - high)
            direction *= growth
            self._y += direction
            self._residual += direction
        if origin := float(thresholds[0]):  # which is to be 0
            self.fixed[0] -= origin
            thresholds -= origin
            self._y -= origin

    def _draw_scale(self) -> float:
        """Multiply the liabilities and all that is in their units by one factor, which leaves the classes as they are.

        It does for the variances what drawing the residual variance does in a continuous trait.
        """
        count, squares = len(self._y), passes.weighted_dot(self._residual, self._residual, self._weights)
        sampled, scaled = [], 0.0
        for sampler, diagonal in zip(self._samplers, self._scores.diagonals, strict=True):
            if isinstance(prior := sampler.term.prior.variance, Known):
                active, standardised = sampler.standardised_squares()
                count, squares = count + active, squares + standardised
            else:
                sampled.append((prior.log_density, sampler.state.variance))
                scaled += diagonal * sampler.state.variance
        locations, penalty, rest = self._locations, self._penalty, self._total_variance() - scaled

        def log_density(square: float) -> float:
            summed = ((count + locations) * math.log(square) - square * squares) / 2
            for log_prior, variance in sampled:
                summed += log_prior(square * variance)
            return summed + _log_location_prior(locations, square * penalty, rest, scaled, square)

        factor = math.sqrt(slice_factor(log_density, 3 * math.sqrt(2 / len(self._y)), self._rng))
        self.fixed *= factor
        self.thresholds *= factor
        self._y, self._residual = self._y * factor, self._residual * factor
        for sampler in self._samplers:
            sampler.multiply(factor)
        return factor

    def _draw_fixed(self, factor: float) -> None:
        """The factorisation holds the prior as it is at V = 1. It serves any V by pulling towards pseudo-records.

        Those are drawn between the fixed parts and their mean, with the variance (V − 1) / pull that the prior lacks.
        The effects have been multiplied by `factor` since their deviations were noted.
        """
        pulls, total = self._scores.pulls, self._total_variance()
        roots = np.sqrt(self._weights + pulls * (2 - 1 / total))
        passes.perturb(self._residual, self._weights, roots, 1.0, self._supply.normals(), self._pull)
        mean = self._rng.standard_normal() / math.sqrt(total * self._total_pull)
        self._pull -= pulls * (self._deviations * (factor / total) - mean)
        self._regression.fixed.move(self._pull, self.fixed, self._residual)
        self._note_fixed()


def _log_location_prior(count: int, penalty: float, rest: float, diagonal: float, variance: float) -> float:
    total = rest + diagonal * variance
    return -(count * math.log(total) + penalty / total) / 2


def _log_stretch(count: int, square: float, cross: float, factor: float) -> float:
    return count * math.log(factor) - (factor - 1) * (cross + (factor - 1) * square / 2)
