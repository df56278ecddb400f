"""Priors on a variance. Densities are per unit of its logarithm and without their constant."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from genomerit.bayes.slicing import slice_factor

_MEDIAN_CHI_SQUARE = statistics.NormalDist().inv_cdf(0.75) ** 2


class VariancePrior(Protocol):
    def log_density(self, variance: float) -> float: ...

    def quantile(self, probability: float) -> float: ...

    def draw(self, current: float, squares: float, count: int, rng: np.random.Generator) -> float:
        """The next value, given `count` normal variates with this sum of squares."""

    def describe(self, unit: float) -> str:
        """In the trait's units, where a variance of 1 is `unit`."""


@dataclass(frozen=True)
class HeavyTailed:
    """v / (v + median) is Beta(shape, shape). Shape ½ is a half-Cauchy on the SD; shape 1 is flat in v near zero."""

    median: float
    shape: float = 0.5

    def log_density(self, variance: float) -> float:
        return self.shape * (math.log(variance) - 2 * math.log1p(variance / self.median))

    def quantile(self, probability: float) -> float:
        share = float(scipy.special.betaincinv(self.shape, self.shape, probability))
        return self.median * share / (1 - share)

    def draw(self, current: float, squares: float, count: int, rng: np.random.Generator) -> float:
        """The likelihood proposes, and the prior accepts or not."""
        if not count:
            return self.quantile(rng.uniform(1e-6, 1 - 1e-6))
        proposed = squares / rng.chisquare(count)
        return (
            proposed
            if proposed > 0 and accepts(self.log_density(proposed) - self.log_density(current), rng)
            else current
        )

    def describe(self, unit: float) -> str:
        kind = "half-Cauchy on its root" if self.shape == 0.5 else f"beta prime ({self.shape:g}, {self.shape:g})"
        return f"{kind}, median {self.median * unit:.4g}"


@dataclass(frozen=True)
class HalfNormal:
    """On the SD. Scores cannot tell a large variance from a larger one, so a heavy tail would stay in the posterior."""

    median: float

    def log_density(self, variance: float) -> float:
        return (math.log(variance) - _MEDIAN_CHI_SQUARE * variance / self.median) / 2

    def quantile(self, probability: float) -> float:
        return self.median * float(scipy.special.chdtri(1, 1 - probability)) / _MEDIAN_CHI_SQUARE

    def draw(self, current: float, squares: float, count: int, rng: np.random.Generator) -> float:
        return _slice_variance(self, current, squares, count, rng)

    def describe(self, unit: float) -> str:
        return f"half-normal on its root, median {self.median * unit:.4g}"


@dataclass(frozen=True)
class InverseChiSquare:
    """degrees × scale / χ²(degrees), the prior of Guo et al. and of most other programs."""

    scale: float
    degrees: float

    def log_density(self, variance: float) -> float:
        return -self.degrees / 2 * (math.log(variance) + self.scale / variance)

    def quantile(self, probability: float) -> float:
        return self.degrees * self.scale / float(scipy.special.chdtri(self.degrees, probability))

    def draw(self, current: float, squares: float, count: int, rng: np.random.Generator) -> float:
        return (squares + self.degrees * self.scale) / rng.chisquare(count + self.degrees)

    def describe(self, unit: float) -> str:
        return f"scaled inverse chi-square, {self.degrees:g} degrees of freedom, scale {self.scale * unit:.4g}"


@dataclass(frozen=True)
class Known:
    value: float

    def log_density(self, variance: float) -> float:
        return 0.0 if variance == self.value else -math.inf

    def quantile(self, probability: float) -> float:
        return self.value

    def draw(self, current: float, squares: float, count: int, rng: np.random.Generator) -> float:
        return self.value

    def describe(self, unit: float) -> str:
        return f"fixed at {self.value * unit:.4g}"


@dataclass(frozen=True)
class Tilted:
    """A prior times other parameters' density given the variance. It is too steep for the likelihood's proposals."""

    prior: VariancePrior
    log_tilt: Callable[[float], float]

    def log_density(self, variance: float) -> float:
        return self.prior.log_density(variance) + self.log_tilt(variance)

    def draw(self, current: float, squares: float, count: int, rng: np.random.Generator) -> float:
        return _slice_variance(self, current, squares, count, rng)


def _slice_variance(
    prior: VariancePrior | Tilted, current: float, squares: float, count: int, rng: np.random.Generator
) -> float:
    def log_density(factor: float) -> float:
        return prior.log_density(current * factor) - (count * math.log(factor) + squares / current / factor) / 2

    return current * slice_factor(log_density, 3 * math.sqrt(2 / (count + 1)), rng)


def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    """The Metropolis-Hastings decision."""
    return log_ratio > -rng.standard_exponential()
