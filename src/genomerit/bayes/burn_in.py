"""The rules that end burn-in. Each says when it wants to look at the chains, and whether what it sees is enough."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genomerit.bayes import diagnostics
from genomerit.bayes.monitor import Kind, Monitor
from genomerit.compute.arrays import Floats

_FIRST_LOOK, _LOOK_MULTIPLE, _LOOK_RATIO = 100, 50, 1.25


class BurnIn(Protocol):
    def next_look(self, iteration: int) -> int:
        """The first iteration from this one on at which the rule looks."""

    def is_over(self, trace: Floats, monitor: Monitor) -> bool:
        """`trace` is (chains, iterations, columns), from the first iteration."""


def growing_look(iteration: int, look: int = _FIRST_LOOK) -> int:
    """100, 150, 200, 250, 350, ...: each look costs little, and the last overshoots by a quarter at most."""
    while look < iteration:
        look = _LOOK_MULTIPLE * math.ceil(look * _LOOK_RATIO / _LOOK_MULTIPLE)
    return look


@dataclass(frozen=True)
class Fixed:
    length: int

    def next_look(self, iteration: int) -> int:
        return self.length

    def is_over(self, trace: Floats, monitor: Monitor) -> bool:
        return len(trace[0]) >= self.length


@dataclass(frozen=True)
class Automatic:
    """The dispersed chains agree, over the later half of their length, on the variances and the genetic values."""

    largest_rhat: float = 1.1

    def next_look(self, iteration: int) -> int:
        return growing_look(iteration)

    def is_over(self, trace: Floats, monitor: Monitor) -> bool:
        recent = trace[:, trace.shape[1] // 2 :]
        watched = monitor.positions(Kind.VARIANCE, Kind.PROJECTION)
        return all(diagnostics.rhat(recent[:, :, k]) < self.largest_rhat for k in watched)


@dataclass(frozen=True)
class Shrink:
    """Equations 4 to 9 of Guo et al. (2018), on the residual variance and on some marker effects."""

    threshold: float = 0.001
    window: int = 100

    def next_look(self, iteration: int) -> int:
        return self.window * max(1, math.ceil(iteration / self.window))

    def is_over(self, trace: Floats, monitor: Monitor) -> bool:
        factors = shrink_factors(trace[:, :, [0, *monitor.positions(Kind.EFFECT)]], self.window)
        with np.errstate(invalid="ignore"):
            return bool(
                np.all((abs(factors.mean(axis=0) - 1) < self.threshold) & (factors.std(axis=0) < self.threshold))
            )


def shrink_factors(draws: Floats, last: int | None = None) -> Floats:
    """(iterations, columns): equation 7 on each chain's first n draws, for every n or for the `last` so many.

    It is undefined for one draw: NaN.
    """
    first = max(draws.shape[1] - last, 0) if last else 0
    n = np.arange(first + 1, draws.shape[1] + 1)[:, None]
    draws = draws - draws[:1, -1:]
    sums, squares = (
        own[:, :first].sum(axis=1, keepdims=True) + own[:, first:].cumsum(axis=1) for own in (draws, draws**2)
    )
    means = sums / n
    with np.errstate(all="ignore"):
        between = n * means.var(axis=0, ddof=1)  # equation 4
        within = np.mean(squares - n * means**2, axis=0).clip(0) / (n - 1)  # equation 5
        factors = np.sqrt(((n - 1) / n * within + between / n) / within)  # equations 6 and 7
    # An effect that has been zero in every chain so far shows no disagreement.
    return np.where(n == 1, np.nan, np.where((within == 0) & (between == 0), 1, factors))
