"""One random term within one chain: what is fixed about it, and its current draw."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul
from typing import Self

import numpy as np

from genomerit.bayes.columns import Regressors
from genomerit.bayes.conditionals import Mixture
from genomerit.bayes.eigenbasis import Eigenbasis
from genomerit.bayes.priors import EffectPrior
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.variates import Supply


@dataclass(eq=False)
class TermState:
    effects: Array
    classes: Array
    local: Array
    weights: list[float]
    """Of the classes, the null one first."""
    variance: float
    headings: list[int]
    """For each way of shifting the weights, the sign of its next step."""

    def copy(self) -> Self:
        return replace(self, effects=self.effects.copy(), classes=self.classes.copy(), headings=list(self.headings))


@dataclass(frozen=True, eq=False)
class SampledTerm:
    name: str
    regressors: Regressors
    rows: Indexes
    """Each record's row of the regressors."""
    divisor: float
    prior: EffectPrior
    spread: float
    """The variance among the rows that a term's variance of 1 is expected to give."""
    candidates: Regressors | None = None
    """For a genetic term: its columns for the individuals without records, if there are any."""
    basis: Eigenbasis | None = None
    """For a genetic term without features."""

    @cached_property
    def size(self) -> int:
        return len(self.regressors.squares)

    @cached_property
    def total_square(self) -> float:
        return float(self.regressors.squares.sum(dtype=np.float64))

    @cached_property
    def relative(self) -> Floats:
        """Each class's relative variance, the null one first."""
        return np.array([0.0, *self.prior.classes.relative])

    @cached_property
    def prior_counts(self) -> Floats:
        return np.array(self.prior.classes.weights, np.float64)

    def unit_variance(self, weights: list[float]) -> float:
        """The variance of an effect whose relative variance is 1, for each unit of the term's variance."""
        return 1 / self.divisor / float(sum(map(mul, weights[1:], self.prior.classes.relative)))

    def mixture(self, state: TermState, weights: list[float]) -> Mixture:
        return Mixture(np.array(weights), self.relative, state.variance * self.unit_variance(weights), state.local)

    def start(self, variance: float, weights: list[float], rng: np.random.Generator) -> TermState:
        """Effects from the prior with these hyperparameters."""
        classes, none = rng.choice(len(weights), self.size, p=weights).astype(np.uint8), np.zeros(self.size, np.float32)
        tails = self.prior.tails
        local = tails.draw(none, np.zeros_like(classes), 1.0, Supply(rng, self.size)) if tails else none + 1
        spread = self.relative[classes] * local * variance * self.unit_variance(weights)
        effects = (np.sqrt(spread) * rng.standard_normal(self.size)).astype(np.float32)
        return TermState(effects, classes, local, weights, variance, rng.choice([-1, 1], len(weights)).tolist())
