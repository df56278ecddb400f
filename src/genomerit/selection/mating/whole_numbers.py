"""Contributions as whole matings. Rounding alone breaks the ceiling on coancestry, so places are then exchanged.

A move gives one place in one mating to another candidate. The search takes the best single move or, failing that, the
best two together: first to get under the ceiling at the least loss of merit, and then to gain merit under it.
"""

from dataclasses import dataclass

import numpy as np

from genomerit.compute.arrays import Floats, Indexes, Mask
from genomerit.selection.mating.contributions import SLACK, Pool
from genomerit.selection.mating.seating import Seating

_SHORTLIST, _MOST_TRIES = 150, 30
_LEAST_GAIN = 1e-6  # in standard deviations of merit
_MOST_GIVERS, _MOST_MOVES = 512, 1 << 18
"""In one look at a sex. Of more, those are kept whose places are worth least, and the takers who are worth most."""


def rounded(pool: Pool, shares: Floats) -> Indexes:
    """By largest remainders, as (matings, 2) parents in no considered pairs."""
    exact = np.clip(2 * pool.matings * shares, pool.least, pool.most)
    uses = np.floor(exact).astype(np.intp)
    for group in pool.groups:
        left = pool.places - uses[group].sum()
        uses[group[np.argsort((uses - exact)[group], kind="stable")[:left]]] += 1
    places = np.concatenate([np.repeat(group, uses[group]) for group in pool.groups])
    return places.reshape(2, -1).T.copy()


def _largest(scores: Floats, count: int = _SHORTLIST) -> Indexes:
    """Their places, the largest first."""
    chosen = np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    return chosen[np.argsort(-scores[chosen], kind="stable")]


def _best(gains: Floats, rises: Floats, excess: float, count: int) -> Indexes:
    """Of changes that help, in the flattened arrays. `excess` is how far the coancestry is above the ceiling."""
    gains, rises = gains.ravel(), rises.ravel()
    if excess > SLACK:
        useful = np.flatnonzero(rises < -SLACK)
        falls = np.minimum(-rises[useful], excess)
        scores = np.where(gains[useful] < 0, gains[useful] / falls, falls)
    else:
        useful = np.flatnonzero((gains > _LEAST_GAIN) & (rises + excess <= SLACK))
        scores = gains[useful]
    return useful[_largest(scores, count)]


@dataclass(frozen=True, eq=False)
class _Moves:
    givers: Indexes
    takers: Indexes
    gains: Floats
    rises: Floats
    """The changes in mean merit and in mean coancestry."""

    def price(self) -> float:
        """The least merit that a fall in coancestry costs."""
        lowering = self.rises < -SLACK
        return max(float(np.min(self.gains[lowering] / self.rises[lowering])), 0) if lowering.any() else 1 / SLACK

    def shortlist(self) -> "_Moves":
        """Those that lower coancestry most cheaply, and those that raise it to most profit."""
        scores, lowering = self.gains - self.price() * self.rises, self.rises < -SLACK
        kept = np.concatenate([own[_largest(scores[own])] for own in map(np.flatnonzero, (lowering, ~lowering))])
        return _Moves(self.givers[kept], self.takers[kept], self.gains[kept], self.rises[kept])


class _Search:
    def __init__(self, seating: Seating, price: float) -> None:
        self.seating, self.price = seating, price
        self.pool, self.step, self.room = seating.pool, seating.step, seating.room
        self.parents, self.uses, self.kinship = seating.parents, seating.uses, seating.kinship

    def _move(self, giver: int, taker: int) -> int | None:
        """Returns the place, or None if the limits or the rules forbid it."""
        places = np.flatnonzero(self.parents == giver)
        if self.room is not None:
            places = places[self.room[taker, self.parents[places ^ 1]] > 0]
        if not len(places) or self.uses[giver] == self.pool.least[giver] or self.uses[taker] == self.pool.most[taker]:
            return None
        self.seating.seat(place := int(places[0]), taker)
        return place

    def _reach(self, givers: Indexes, takers: Indexes) -> Mask:
        """Whether each giver has a mate that each taker may have. The givers are in order."""
        if self.room is None or not len(givers):
            return np.ones((len(givers), len(takers)), np.bool_)
        places = np.flatnonzero(np.isin(self.parents, givers))
        places = places[np.argsort(self.parents[places])]
        mates, own = np.unique(self.parents[places ^ 1], return_inverse=True)
        bits = np.packbits(self.room[np.ix_(mates, takers)] > 0, axis=1)[own]
        bits = np.bitwise_or.reduceat(bits, np.searchsorted(self.parents[places], givers))
        return np.unpackbits(bits, axis=1, count=len(takers)).view(np.bool_)

    def _single_moves(self, among: Mask) -> _Moves:
        pool, parts, own = self.pool, [], self.step * self.pool.coancestry.diagonal()
        scores = self.seating.scores(self.price)
        for group in pool.groups:
            givers, takers = (group[(among & able)[group]] for able in (self.uses > pool.least, self.uses < pool.most))
            givers = np.sort(givers[_largest(-scores[givers], _MOST_GIVERS)])
            takers = np.sort(takers[_largest(scores[takers], _MOST_MOVES // max(len(givers), 1))])
            possible = (givers[:, None] != takers) & self._reach(givers, takers)
            rises = (own + 2 * self.kinship)[takers] + (own - 2 * self.kinship)[givers, None]
            rises -= 2 * self.step * pool.coancestry[np.ix_(givers, takers)]
            gains = pool.standard_merit[takers] - pool.standard_merit[givers, None]
            rows, columns = np.nonzero(possible)
            parts.append((givers[rows], takers[columns], self.step * gains[possible], self.step * rises[possible]))
        return _Moves(*map(np.concatenate, zip(*parts, strict=True)))

    def _make_two(self, moves: _Moves, excess: float) -> bool:
        givers, takers, both = moves.givers, moves.takers, np.concatenate([moves.takers, moves.givers])
        changes = np.subtract(*np.split(self.pool.coancestry[np.ix_(both, both)], 2))
        rises = moves.rises + moves.rises[:, None] + 2 * self.step**2 * np.subtract(*np.split(changes, 2, axis=1))
        rises[(givers == givers[:, None]) & (self.uses - 2 < self.pool.least)[givers]] = np.inf
        rises[(takers == takers[:, None]) & (self.uses + 2 > self.pool.most)[takers]] = np.inf
        for best in _best(moves.gains + moves.gains[:, None], rises, excess, _MOST_TRIES):
            first, second = divmod(best, len(takers))
            if (place := self._move(givers[first], takers[first])) is not None:
                if self._move(givers[second], takers[second]) is not None:
                    return True
                self.seating.seat(place, givers[first])
        return False

    def _replace_matings(self, price: float, ceiling: float) -> bool:
        """Both parents at once, since the rules may forbid either change by itself."""
        if self.room is None:
            return False
        pool, matings, K = self.pool, self.parents.reshape(-1, 2), self.pool.coancestry
        scores = self.seating.scores(price)
        spare = np.where(self.uses < pool.most, scores, -np.inf)
        leaders = _largest(spare)
        worth = np.where(self.room[leaders] > 0, spare[leaders, None] + spare, -np.inf).ravel()
        rows, columns = np.divmod((best := _largest(worth))[np.isfinite(worth[best])], len(scores))
        new, old = np.column_stack([leaders[rows], columns]), _largest(-scores[matings].sum(axis=1))
        new = new if pool.male is None else np.where(pool.male[new[:, :1]], new, new[:, ::-1])
        replaced, leaving = False, matings[old]
        gains = self.step * (pool.standard_merit[new].sum(axis=1) - pool.standard_merit[leaving].sum(axis=1)[:, None])
        own_new, own_old = (K[own[:, :, None], own[:, None]].sum(axis=(1, 2)) for own in (new, leaving))
        squares = own_new + own_old[:, None] - 2 * K[leaving[:, None, :, None], new[:, None]].sum(axis=(2, 3))
        while True:
            slopes = self.kinship[new].sum(axis=1) - self.kinship[leaving].sum(axis=1)[:, None]
            rises = 2 * self.step * slopes + self.step**2 * squares
            rises[(self.uses[leaving] - _copies(leaving) < pool.least[leaving]).any(axis=1)] = np.inf
            full = (self.uses[new] + _copies(new) > pool.most[new]).any(axis=1) | (self.room[tuple(new.T)] <= 0)
            rises[:, full] = np.inf
            if not len(chosen := _best(gains, rises, self.seating.coancestry - ceiling, 1)):
                return replaced
            row, column = divmod(chosen[0], len(new))
            for side in range(2):
                self.seating.seat(2 * old[row] + side, new[column, side])
            squares[row], replaced = np.inf, True

    def _advance(self, moves: _Moves, ceiling: float) -> bool:
        excess = self.seating.coancestry - ceiling
        for best in _best(moves.gains, moves.rises, excess, 1):
            return self._move(moves.givers[best], moves.takers[best]) is not None
        return self._make_two(moves.shortlist(), excess)

    def settle(self, ceiling: float) -> None:
        """Looking at every move is slow, so between looks the search keeps to the promising candidates."""
        everyone = np.ones(len(self.uses), np.bool_)
        while True:
            moves = self._single_moves(everyone)
            best, promising = moves.shortlist(), ~everyone
            promising[best.takers] = promising[best.givers] = True
            if not self._advance(moves, ceiling) and not any(
                self._replace_matings(price, ceiling) for price in (moves.price(), 0)
            ):
                return
            while self._advance(self._single_moves(promising), ceiling):
                pass


def _copies(pairs: Indexes) -> Indexes:
    """How often each parent is in its pair: twice for a selfing."""
    return np.asarray(1 + (pairs == pairs[:, ::-1]))


def exchange(seating: Seating, ceiling: float, price: float) -> None:
    """Leave the best list found under the ceiling, or else the lowest in coancestry. One within the rules stays so.

    `price` is about what merit a unit of coancestry buys at the best list.
    """
    _Search(seating, price).settle(ceiling)
    if seating.coancestry > ceiling + SLACK:
        _Search(seating, 1 / SLACK).settle(ceiling)
        _Search(seating, price).settle(max(seating.coancestry, ceiling))
