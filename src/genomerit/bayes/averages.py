"""What a chain adds up after its burn-in. All of it is in the regression's standardised units."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from genomerit.bayes.passes import add_sums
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

    def add(self, vectors: Floats) -> None:
        """Several, along the first axis."""
        self.count += len(vectors)
        self.sums[0] += vectors.sum(axis=0)
        self.sums[1] += np.square(vectors).sum(axis=0)

    def copy(self) -> Self:
        return type(self)(self.count, self.sums.copy())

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
        """The other arrays are shared: they are replaced, never changed."""
        fixed, values = self.fixed.copy(), self.values.copy()
        return replace(self, fixed=fixed, values=values, milestones=list(self.milestones), draws=list(self.draws))

    def add_fixed(self, draws: Floats, regression: Regression) -> None:
        """(draws, fixed effects)."""
        self.fixed.add(np.stack([draws, (regression.reporting @ draws.T).T], axis=1))

    def add_draw(self, values: Floats, effects: list[Array], regression: Regression, chains: int) -> None:
        """Of each genetic term's values and each genomic term's effects.

        A full store of effects loses every other draw, and their interval doubles.
        """
        add_sums(values, regression.members, self.values.sums)
        self.values.count += 1
        if effects and (self.values.count - 1) % self.draw_interval == 0:
            self.draws.append([EffectDraws.squeeze(own) for own in effects])
            room = min(max(_DRAW_BYTES / sum(map(len, effects)), _FEWEST_DRAWS), _MOST_DRAWS) / chains
            if len(self.draws) > max(room, 2):
                self.draws, self.draw_interval = self.draws[::2], 2 * self.draw_interval

    def add_sweeps(self, count: int, sums: list[Array], regression: Regression) -> None:
        self.sweeps += count
        self.effect_sums = [total + own for total, own in zip(self.effect_sums, sums, strict=True)]
        values = np.sum([regression.values(k, self.effect_sums[k][0]) for k in range(len(regression.genetic))], axis=0)
        if len(self.milestones) > 1 and self.milestones[-1][0] < _MILESTONE_RATIO * self.milestones[-2][0]:
            self.milestones.pop()
        self.milestones.append((self.sweeps, values))
