"""The records' part of an iteration: the fixed effects, and a residual variance or liabilities and thresholds."""

import math
from functools import partial

import numpy as np

from genomerit.bayes.regression import Regression
from genomerit.bayes.scores import Scores
from genomerit.bayes.slicing import slice_factor
from genomerit.bayes.term_sampler import TermSampler
from genomerit.bayes.variance_priors import Known, Tilted
from genomerit.compute import variates
from genomerit.compute.arrays import Array, Floats, sums_at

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
        self.fixed, self.noise, self.thresholds = parameters
        self._design, self._weights = regression.fixed.design, regression.weights
        self._roots, self._y = np.sqrt(self._weights), regression.y
        # Computed afresh, so that rounding in the sweeps never builds up beyond one call of the chain.
        self._residual = self._y - self._design @ self.fixed - sum(own.values[own.term.rows] for own in samplers)

    def iterate(self, sums: list[Array] | None) -> None:
        """Draw everything once. With `sums`, the sweeps are plain and add each term's moments to them."""
        self._move_fixed(self._roots * self._rng.normal(0, math.sqrt(self.noise), len(self._y)))
        for k in range(len(self._samplers)):
            self._draw_term(k, sums)
        squares = max(self._squares(), _LEAST_NOISE * len(self._y))
        self.noise = self._regression.residual_prior.draw(self.noise, squares, len(self._y), self._rng)

    def _move_fixed(self, perturbation: Floats) -> None:
        step = self._regression.fixed.solve(self._weights * self._residual + perturbation)
        self.fixed, self._residual = self.fixed + step, self._residual - self._design @ step

    def _draw_term(self, k: int, sums: list[Array] | None) -> None:
        sampler, rows = self._samplers[k], self._samplers[k].term.rows
        weighted = sums_at(rows, self._weights * self._residual)
        self._residual -= sampler.step(weighted, self.noise, sums[k] if sums else None, not sums)[rows]

    def _squares(self) -> float:
        return float(np.einsum("i,i,i", self._residual, self._residual, self._weights))


class Scored(Measured):
    """Ordered classes, whose liabilities stand in for the records (Albert and Chib 1993).

    The priors of the thresholds and the fixed effects are stated in SDs of the whole liability, whose variance is V.
    In residual SDs, each such number would multiply the posterior by √V and drive the heritability to 1.
    """

    @property
    def _scores(self) -> Scores:
        assert self._regression.scores
        return self._regression.scores

    def iterate(self, sums: list[Array] | None) -> None:
        self._draw_liabilities()
        self._stretch_classes()
        self._draw_scale()
        self._draw_fixed()
        penalty = self._penalty()
        for k, sampler in enumerate(self._samplers):
            if not isinstance(prior := sampler.term.prior.variance, Known):
                diagonal = self._scores.diagonals[k]
                rest = self._total_variance() - diagonal * sampler.state.variance
                sampler.variance_prior = Tilted(prior, partial(self._log_location_prior, penalty, rest, diagonal))
            self._draw_term(k, sums)

    def _total_variance(self) -> float:
        return self._scores.total_variance([own.state.variance for own in self._samplers])

    def _deviations(self) -> Floats:
        """Of the records' fixed parts from their mean."""
        parts, pulls = self._design @ self.fixed, self._scores.pulls
        return np.asarray(parts - np.einsum("i,i", pulls, parts) / pulls.sum())

    def _penalty(self) -> float:
        deviations = self._deviations()
        return float(np.einsum("i,i,i", deviations, deviations, self._scores.pulls))

    @property
    def _locations(self) -> int:
        """How many fixed effects and free thresholds there are."""
        return len(self.fixed) + len(self.thresholds) - 1

    def _log_location_prior(self, penalty: float, rest: float, diagonal: float, variance: float) -> float:
        total = rest + diagonal * variance
        return -(self._locations * math.log(total) + penalty / total) / 2

    def _draw_liabilities(self) -> None:
        expected, classes = self._y - self._residual, self._scores.classes
        edges = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        low, high = ((own[classes] - expected) * self._roots for own in (edges, edges[1:]))
        self._residual = variates.truncated_normals(self._rng, low, high) / self._roots
        self._y = expected + self._residual

    def _stretch_classes(self) -> None:
        """Stretch each middle class with its liabilities, and push the classes on its lighter side along.

        A threshold between liabilities that stay put can move by 1 / records; this moves it by about its posterior SD.
        The stretch is drawn from its conditional distribution over the group of stretches (Liu and Sabatti 2000).
        """
        counts, places = self._scores.counts, np.arange(len(self.thresholds))
        for c in range(1, len(counts) - 1):
            low, high = self.thresholds[c - 1 : c + 1]
            anchor = low if counts[c + 1 :].sum() <= counts[:c].sum() else high
            direction = self._y.clip(low, high) - anchor
            square = float(np.einsum("i,i,i", direction, direction, self._weights))
            cross = float(np.einsum("i,i,i", direction, self._residual, self._weights))
            density = partial(_log_stretch, int(counts[c]) + 1, square, cross)
            growth = slice_factor(density, 3 / math.sqrt(counts[c] + 1), self._rng) - 1
            self.thresholds = self.thresholds + growth * (np.where(places < c, low, high) - anchor)
            self._y, self._residual = self._y + growth * direction, self._residual + growth * direction
        # The first threshold is the origin.
        origin, self.fixed = self.thresholds[0], self.fixed.copy()
        self.fixed[0] -= origin
        self.thresholds, self._y = self.thresholds - origin, self._y - origin

    def _draw_scale(self) -> None:
        """Multiply the liabilities and all that is in their units by one factor, which leaves the classes as they are.

        It does for the variances what drawing the residual variance does in a continuous trait.
        """
        count, squares, sampled, scaled = len(self._y), self._squares(), [], 0.0
        for sampler, diagonal in zip(self._samplers, self._scores.diagonals, strict=True):
            if isinstance(prior := sampler.term.prior.variance, Known):
                active, standardised = sampler.standardised_squares()
                count, squares = count + active, squares + standardised
            else:
                sampled.append((prior, sampler.state.variance))
                scaled += diagonal * sampler.state.variance
        penalty, rest = self._penalty(), self._total_variance() - scaled

        def log_density(square: float) -> float:
            return (
                ((count + self._locations) * math.log(square) - square * squares) / 2
                + self._log_location_prior(square * penalty, rest, scaled, square)
                + sum(prior.log_density(square * variance) for prior, variance in sampled)
            )

        factor = math.sqrt(slice_factor(log_density, 3 * math.sqrt(2 / len(self._y)), self._rng))
        self.fixed, self.thresholds = self.fixed * factor, self.thresholds * factor
        self._y, self._residual = self._y * factor, self._residual * factor
        for sampler in self._samplers:
            sampler.multiply(factor)

    def _draw_fixed(self) -> None:
        """The factorisation holds the prior as it is at V = 1. It serves any V by pulling towards pseudo-records.

        Those are drawn between the fixed parts and their mean, with the variance (V − 1) / pull that the prior lacks.
        """
        pulls, total = self._scores.pulls, self._total_variance()
        deviations = self._deviations() - self._rng.normal(0, math.sqrt(total / pulls.sum()))
        noise = np.sqrt(self._weights + pulls * (2 - 1 / total)) * self._rng.standard_normal(len(pulls))
        self._move_fixed(noise - pulls * deviations / total)


def _log_stretch(count: int, square: float, cross: float, factor: float) -> float:
    return count * math.log(factor) - (factor - 1) * (cross + (factor - 1) * square / 2)
