"""Contributions as whole matings. Rounding alone breaks the ceiling on coancestry, so places are then exchanged.

A move gives one place in one mating to another candidate. The search takes the best single move or, failing that, the
best two moves together: first to get under the ceiling at the least loss of merit, and then to gain merit under it.
"""

from dataclasses import dataclass

import numpy as np

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.selection.contributions import SLACK, Pool
from genomerit.selection.pairing import PairRules

_SHORTLIST = 150
_LEAST_GAIN = 1e-6  # in standard deviations of merit


def uses_of(pool: Pool, matings: Indexes) -> Indexes:
    return np.bincount(matings.ravel(), minlength=len(pool.merit))


def shares_of(pool: Pool, matings: Indexes) -> Floats:
    return np.asarray(uses_of(pool, matings) / matings.size)


def rounded(pool: Pool, shares: Floats) -> Indexes:
    """By largest remainders, as (matings, 2) parents in no considered pairs."""
    exact = np.clip(2 * pool.matings * shares, pool.least, pool.most)
    uses = np.floor(exact).astype(np.intp)
    for group in pool.groups:
        left = pool.places - uses[group].sum()
        uses[group[np.argsort((uses - exact)[group], kind="stable")[:left]]] += 1
    places = np.concatenate([np.repeat(group, uses[group]) for group in pool.groups])
    return places.reshape(2, -1).T.copy()


@dataclass(frozen=True, eq=False)
class _Moves:
    places: Indexes
    """In the flattened list, where place ^ 1 is the mate's."""
    takers: Indexes
    gains: Floats
    rises: Floats
    """The changes in mean merit and in mean coancestry."""

    def take(self, chosen: Indexes) -> "_Moves":
        return _Moves(self.places[chosen], self.takers[chosen], self.gains[chosen], self.rises[chosen])

    def shortlist(self, excess: float) -> "_Moves":
        """Those that lower coancestry most cheaply, and those that raise it to most profit."""
        lowering = self.rises < -SLACK
        if lowering.any():
            scores = self.gains - max(np.min(self.gains[lowering] / self.rises[lowering]), 0) * self.rises
        else:
            scores = -self.rises if excess > SLACK else self.gains
        sides = (np.flatnonzero(lowering), np.flatnonzero(~lowering))
        best = [own[np.argpartition(-scores[own], min(_SHORTLIST, len(own) - 1))[:_SHORTLIST]] for own in sides]
        return self.take(np.concatenate(best))


def _best(gains: Floats, rises: Floats, excess: float) -> int | None:
    if excess > SLACK:
        useful = np.flatnonzero(rises < -SLACK)
        falls = np.minimum(-rises[useful], excess)
        scores = np.where(gains[useful] < 0, gains[useful] / falls, falls)
    else:
        useful = np.flatnonzero((gains > _LEAST_GAIN) & (rises + excess <= SLACK))
        scores = gains[useful]
    return int(useful[scores.argmax()]) if len(useful) else None


class _Search:
    def __init__(self, pool: Pool, matings: Indexes, rules: PairRules | None) -> None:
        self.pool, self.rules, self.parents = pool, rules, matings.flatten()
        self.uses, self.step = uses_of(pool, matings), 1 / matings.size
        self.kinship = pool.coancestry @ self.uses * self.step

    @property
    def coancestry(self) -> float:
        return float(self.kinship @ self.uses * self.step)

    def _keys(self, one: Indexes, other: Indexes) -> Indexes:
        return np.asarray(np.minimum(one, other) * len(self.uses) + np.maximum(one, other))

    def _open(self, mates: Indexes, takers: Indexes, rules: PairRules) -> Mask:
        allowed = rules.allowed[np.ix_(mates, takers)]
        keys, counts = np.unique(self._keys(self.parents[::2], self.parents[1::2]), return_counts=True)
        full = keys[counts >= rules.repeats]
        return allowed & ~np.isin(self._keys(mates[:, None], takers), full) if len(full) else allowed

    def _single_moves(self, among: Mask) -> _Moves:
        pool, parts = self.pool, []
        mates = self.parents[np.arange(len(self.parents)) ^ 1]
        _, distinct = np.unique(self.parents * len(self.uses) + (mates if self.rules else 0), return_index=True)
        distinct = distinct[(among & (self.uses > pool.least))[self.parents[distinct]]]
        own = self.step * pool.coancestry.diagonal()
        for group in pool.groups:
            places = distinct[np.isin(self.parents[distinct], group)]
            takers = group[(among & (self.uses < pool.most))[group]]
            givers = self.parents[places]
            possible = givers[:, None] != takers
            if self.rules:
                possible &= self._open(mates[places], takers, self.rules)
            rises = (own + 2 * self.kinship)[takers] + (own - 2 * self.kinship)[givers, None]
            rises -= 2 * self.step * pool.coancestry[np.ix_(givers, takers)]
            gains = pool.standard_merit[takers] - pool.standard_merit[givers, None]
            rows, columns = np.nonzero(possible)
            parts.append((places[rows], takers[columns], self.step * gains[possible], self.step * rises[possible]))
        return _Moves(*map(np.concatenate, zip(*parts, strict=True)))

    def _best_two(self, moves: _Moves, excess: float) -> _Moves | None:
        pool, givers, takers = self.pool, self.parents[moves.places], moves.takers
        both = np.concatenate([takers, givers])
        changes = np.subtract(*np.split(pool.coancestry[np.ix_(both, both)], 2))
        rises = moves.rises + moves.rises[:, None] + 2 * self.step**2 * np.subtract(*np.split(changes, 2, axis=1))
        clash = moves.places == moves.places[:, None]
        clash |= (givers == givers[:, None]) & (self.uses - 2 < pool.least)[givers]
        clash |= (takers == takers[:, None]) & (self.uses + 2 > pool.most)[takers]
        if self.rules:
            new_pairs = self._keys(self.parents[moves.places ^ 1], takers)
            clash |= (moves.places // 2 == moves.places[:, None] // 2) | (new_pairs == new_pairs[:, None])
        rises[clash] = np.inf
        best = _best((moves.gains + moves.gains[:, None]).ravel(), rises.ravel(), excess)
        return None if best is None else moves.take(np.array(divmod(best, len(takers))))

    def settle(self, ceiling: float) -> None:
        """Looking at every move is slow, so between looks the search keeps to the promising candidates."""
        everyone = np.ones(len(self.uses), np.bool_)
        while True:
            moves = self._single_moves(everyone)
            best, promising = moves.shortlist(self.coancestry - ceiling), ~everyone
            promising[best.takers] = promising[self.parents[best.places]] = True
            if not self._advance(moves, ceiling):
                return
            while self._advance(self._single_moves(promising), ceiling):
                pass

    def _advance(self, moves: _Moves, ceiling: float) -> bool:
        excess = self.coancestry - ceiling
        best = _best(moves.gains, moves.rises, excess)
        chosen = self._best_two(moves.shortlist(excess), excess) if best is None else moves.take(np.array([best]))
        if chosen is None:
            return False
        for place, taker in zip(chosen.places, chosen.takers, strict=True):
            giver, self.parents[place] = self.parents[place], taker
            self.uses[giver] -= 1
            self.uses[taker] += 1
            self.kinship += self.step * (self.pool.coancestry[taker] - self.pool.coancestry[giver])
        return True


def exchanged(pool: Pool, matings: Indexes, ceiling: float, rules: PairRules | None = None) -> Indexes:
    """The best list found under the ceiling, or else the lowest in coancestry. One within the rules stays so."""
    search = _Search(pool, matings, rules)
    search.settle(ceiling)
    if (lowest := search.coancestry) > ceiling + SLACK:
        search.settle(lowest)
    return search.parents.reshape(-1, 2)
