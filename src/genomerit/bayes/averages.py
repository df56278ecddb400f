"""What a chain adds up after its burn-in. All of it is in the regression's standardised units."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from genomerit.bayes.regression import Regression
from genomerit.compute.arrays import Array, Floats
from genomerit.model.estimate import EffectDraws

_MOST_DRAWS, _FEWEST_DRAWS, _DRAW_BYTES = 512, 128, 128e6
_MILESTONE_RATIO = 1.2


@dataclass(eq=False)
class Moments:
    """Running sums of a vector and its square."""

    count: int
    sums: Floats

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Self:
        return cls(0, np.zeros((2, *shape)))

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        return cls(sum(part.count for part in parts), np.sum([part.sums for part in parts], axis=0))

    def plus(self, vector: Floats) -> Self:
        return type(self)(self.count + 1, self.sums + np.array([vector, vector * vector]))

    @property
    def mean(self) -> Floats:
        return np.asarray(self.sums[0] / self.count)

    @property
    def variance(self) -> Floats:
        return np.asarray((self.sums[1] / self.count - self.mean**2).clip(0) * self.count / max(self.count - 1, 1))


@dataclass(eq=False)
class Averages:
    start: int
    """The iteration at which burn-in ended."""
    sweeps: int
    effect_sums: list[Array]
    """For each term, over `sweeps` plain sweeps: conditional means, mean squares and inclusion probabilities."""
    fixed: Moments
    """Two rows: the fixed effects, and their reported combinations."""
    values: Moments
    """A row for each of the regression's sums, by individual."""
    milestones: list[tuple[int, Floats]] = field(default_factory=list)
    """Now and then, `sweeps` and the total genetic values of the summed effects: batches for the Monte Carlo error."""
    draws: list[list[tuple[float, Array]]] = field(default_factory=list)
    """An evenly thinned sample of the genomic terms' effects, a byte each."""
    draw_interval: int = 1

    @classmethod
    def empty(cls, regression: Regression, start: int) -> Self:
        sums = [np.zeros((3, term.size)) for term in regression.terms]
        fixed, values = (
            Moments.empty((2, len(regression.fitted))),
            Moments.empty((len(regression.sums), regression.individuals)),
        )
        return cls(start, 0, sums, fixed, values)

    def copy(self) -> Self:
        """The arrays are shared: they are replaced, never changed."""
        return replace(self, milestones=list(self.milestones), draws=list(self.draws))

    def offer_draw(self, effects: list[Array], chains: int) -> None:
        """Call with each addition to `values`. A full store loses every other draw, and the interval doubles."""
        if effects and (self.values.count - 1) % self.draw_interval == 0:
            self.draws.append([EffectDraws.squeeze(own) for own in effects])
            room = np.clip(_DRAW_BYTES / sum(map(len, effects)), _FEWEST_DRAWS, _MOST_DRAWS) / chains
            if len(self.draws) > max(room, 2):
                self.draws, self.draw_interval = self.draws[::2], 2 * self.draw_interval

    def add_sweeps(self, count: int, sums: list[Array], regression: Regression) -> None:
        self.sweeps += count
        self.effect_sums = [total + own for total, own in zip(self.effect_sums, sums, strict=True)]
        values = np.sum([regression.values(k, self.effect_sums[k][0]) for k in range(len(regression.genetic))], axis=0)
        if len(self.milestones) > 1 and self.milestones[-1][0] < _MILESTONE_RATIO * self.milestones[-2][0]:
            self.milestones.pop()
        self.milestones.append((self.sweeps, values))
