"""Optimum contributions (Meuwissen 1997): the greatest merit gᵀc whose mean coancestry cᵀKc is under a ceiling.

For a weight t, c(t) minimises ½cᵀKc − t gᵀc within the limits on use. It is piecewise linear in t, and both merit and
coancestry rise with t, so c(t) traces the whole frontier and the optimum is where it meets the ceiling.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.compute.compiling.jit import kernel

SLACK = 1e-12
"""Coancestries that differ by less are equal."""

_WEIGHTS = (*(4 * 0.6 ** np.arange(20)), 0.0)  # for merit in standard deviations
_GREEDY = 1e6
_DRAWN_BELOW = 0.2
"""The frontier goes down to this part of the rate. Its low end, where nearly all contribute, costs the most."""
_ROUGH, _FINE = 1e-2, 1e-7
"""How nearly merits, in standard deviations, must balance coancestries: for the figure, and for the answer."""
_FINEST_SLOPE = 1e-11
_LOWEST_SLOPE = 1e-7
_LEAST_SWEEPS, _MOST_VISITS, _MOST_HALVINGS = 200, 400_000, 60


@dataclass(frozen=True, eq=False)
class Pool:
    """The candidates, and how many of the matings each may have. A mating has two places for parents."""

    merit: Floats
    coancestry: Floats
    male: Mask | None
    """None where anyone can take either place, as with most plants."""
    least: Indexes
    most: Indexes
    matings: int

    @cached_property
    def groups(self) -> list[Indexes]:
        """Those who compete for the same places. Each group gives an equal share of the genes."""
        return [np.arange(len(self.merit))] if self.male is None else [*map(np.flatnonzero, (self.male, ~self.male))]

    @property
    def places(self) -> int:
        """Those of each group."""
        return 2 * self.matings // len(self.groups)

    @cached_property
    def base(self) -> float:
        """C₀, over all pairs of candidates, each with itself too."""
        return float(self.coancestry.mean())

    @cached_property
    def standard_merit(self) -> Floats:
        return np.asarray((self.merit - self.merit.mean()) / (self.merit.std() or 1))

    def ceiling(self, rate: float) -> float:
        return self.base + rate * (1 - self.base)

    def kinship(self, shares: Floats) -> Floats:
        """Kc, from the rows of those who contribute. They are usually few."""
        return np.asarray(sparse.csr_array(shares[None]) @ self.coancestry).ravel()

    def mean_coancestry(self, shares: Floats) -> float:
        return float(np.sum(shares * self.kinship(shares)))

    def rate(self, coancestry: float) -> float:
        """Of inbreeding: (cᵀKc − C₀) / (1 − C₀)."""
        return (coancestry - self.base) / (1 - self.base)


@dataclass(frozen=True, eq=False)
class Optimum:
    shares: Floats
    """Those of the least coancestry, if none is under the ceiling."""
    feasible: bool
    frontier: list[tuple[Floats, float]]
    """The best shares at other ceilings, from the greatest merit down, each with its mean coancestry."""
    ceiling: float
    price: float
    """The standard merit that a further unit of mean coancestry would buy: 1 / 2t."""


@kernel
def _trade(
    coancestry: Floats,
    diagonal: Floats,
    group: Indexes,
    low: Floats,
    high: Floats,
    shares: Floats,
    slopes: Floats,
    tolerance: float,
    most_steps: int,
) -> int:
    """Move share between two candidates at a time until no move pays, and return the number of moves.

    This is sequential minimal optimisation, with the second-order choice of Fan et al. (2005). It needs no inverse, so
    clones and more candidates than markers do no harm.
    """
    for step in range(most_steps):
        taker, least = -1, np.inf
        for i in group:
            if slopes[i] < least and shares[i] < high[i]:
                taker, least = i, slopes[i]
        if taker < 0:
            return step
        giver, best, amount, own = -1, 0.0, 0.0, coancestry[taker]
        for i in group:
            gap = slopes[i] - least
            if gap > tolerance and shares[i] > low[i]:
                curvature = max(diagonal[taker] + diagonal[i] - 2 * own[i], 1e-14)
                if gap * gap > best * curvature:
                    giver, best, amount = i, gap * gap / curvature, gap / curvature
        if giver < 0:
            return step
        room, spare = high[taker] - shares[taker], shares[giver] - low[giver]
        amount = min(amount, room, spare)
        shares[taker] = high[taker] if amount == room else shares[taker] + amount
        shares[giver] = low[giver] if amount == spare else shares[giver] - amount
        other = coancestry[giver]
        for i in range(len(slopes)):
            slopes[i] += amount * (own[i] - other[i])
    return most_steps


@dataclass(frozen=True, eq=False)
class _Point:
    weight: float
    shares: Floats
    kinship: Floats

    @classmethod
    def of(cls, pool: Pool, weight: float, shares: Floats) -> "_Point":
        return cls(weight, shares, pool.kinship(shares))

    @cached_property
    def coancestry(self) -> float:
        return float(np.sum(self.shares * self.kinship))

    def towards(self, other: "_Point", part: float) -> "_Point":
        weight = self.weight + part * (other.weight - self.weight)
        shares = self.shares + part * (other.shares - self.shares)
        return _Point(weight, shares, self.kinship + part * (other.kinship - self.kinship))


def _settled(pool: Pool, weight: float, start: _Point, precision: float) -> _Point:
    """c(weight)."""
    shares, diagonal = start.shares.copy(), pool.coancestry.diagonal().copy()
    low, high = pool.least / (2 * pool.matings), pool.most / (2 * pool.matings)
    slopes = start.kinship - weight * pool.standard_merit
    tolerance = max(precision * min(weight, 1), _FINEST_SLOPE) if weight else _LOWEST_SLOPE
    for _ in range(max(_LEAST_SWEEPS, _MOST_VISITS // len(shares))):
        moves = [
            _trade(pool.coancestry, diagonal, group, low, high, shares, slopes, tolerance, 100 + len(group) // 4)
            for group in pool.groups
        ]
        if not any(moves):
            break
    return _Point(weight, shares, start.kinship + pool.kinship(shares - start.shares))


def _greediest(pool: Pool) -> _Point:
    """The best are used as much as they may be."""
    places = pool.least.astype(float)
    for group in pool.groups:
        order = group[np.argsort(-pool.merit[group], kind="stable")]
        room = (pool.most - pool.least)[order]
        left = pool.places - pool.least[group].sum()
        places[order] += np.clip(left - (np.cumsum(room) - room), 0, room)
    return _Point.of(pool, _GREEDY, places / (2 * pool.matings))


def _evenest(pool: Pool) -> _Point:
    places = pool.least.astype(float)
    for group in pool.groups:
        room = (pool.most - pool.least)[group]
        places[group] += room * (pool.places - pool.least[group].sum()) / max(room.sum(), 1)
    return _Point.of(pool, 0.0, places / (2 * pool.matings))


def _crossing(under: _Point, over: _Point, ceiling: float) -> float:
    """How far along the line from one to the other the coancestry reaches the ceiling."""
    square = float(np.sum((over.shares - under.shares) * (over.kinship - under.kinship)))
    linear, room = over.coancestry - under.coancestry - square, max(ceiling - under.coancestry, 0)
    divisor = linear + np.sqrt(max(linear**2 + 4 * square * room, 0))
    return min(2 * room / divisor, 1) if divisor > 0 else 0.0


def _at_ceiling(pool: Pool, under: _Point, over: _Point, ceiling: float) -> _Point:
    """Narrow the weights on either side. Within one linear piece of c(t), the line between them is exact."""
    for attempt in range(_MOST_HALVINGS):
        best = under.towards(over, _crossing(under, over, ceiling))
        if over.weight - under.weight < _FINE * over.weight:
            break
        start = under.towards(over, 0.5) if attempt % 2 else best
        point = _settled(pool, start.weight, start, _FINE)
        # By duality, the most merit that may be missing, times the weight.
        gap = point.weight * np.sum(pool.standard_merit * (point.shares - best.shares))
        if point.weight and gap + (ceiling - point.coancestry) / 2 < _FINE * point.weight:
            break
        under, over = (point, over) if point.coancestry <= ceiling else (under, point)
    return best


def optimum_contributions(pool: Pool, rate: float) -> Optimum:
    """Each group's limits must leave room for its places."""
    ceiling = pool.ceiling(rate)
    points = [_settled(pool, _GREEDY, _greediest(pool), _FINE)]
    for weight in _WEIGHTS:
        if points[-1].coancestry <= min(ceiling, pool.ceiling(_DRAWN_BELOW * rate)):
            break
        points.append(_settled(pool, weight, points[-1] if weight else _evenest(pool), _ROUGH))

    def optimum(point: _Point, feasible: bool) -> Optimum:
        frontier = [(own.shares, own.coancestry) for own in points]
        return Optimum(point.shares, feasible, frontier, ceiling, 1 / (2 * max(point.weight, SLACK)))

    if points[0].coancestry <= ceiling + SLACK:
        return optimum(points[0], True)

    def refined(k: int) -> _Point:
        return _settled(pool, points[k].weight, points[k], _FINE)

    # A rough point may prove to lie on the other side of the ceiling.
    k = next((k for k, point in enumerate(points) if point.coancestry <= ceiling), len(points) - 1)
    under = refined(k)
    while under.coancestry > ceiling + SLACK and under.weight:
        k += 1
        under = refined(k) if k < len(points) else _settled(pool, 0.0, _evenest(pool), _FINE)
    if under.coancestry > ceiling + SLACK:
        return optimum(under, False)
    over = next(point for point in map(refined, range(k - 1, -1, -1)) if point.coancestry > ceiling)
    return optimum(_at_ceiling(pool, under, over, ceiling), True)
