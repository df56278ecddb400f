"""A list of matings that is being changed, with the running sums that judge a change."""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.selection.mating.contributions import SLACK, Pool
from genomerit.selection.mating.pairing import PairRules

_ROWS_A_PIECE = 64


def uses_of(pool: Pool, matings: Indexes) -> Indexes:
    return np.bincount(matings.ravel(), minlength=len(pool.merit))


def shares_of(pool: Pool, matings: Indexes) -> Floats:
    return np.asarray(uses_of(pool, matings) / matings.size)


class Seating:
    """`parents` is the flattened list, in which place ^ 1 is the mate's."""

    parents: Indexes
    uses: Indexes
    kinship: Floats
    """Each candidate's mean coancestry with the parents."""
    room: Array | None
    """Under rules, how many more matings each pair may have. It is negative where the list breaks them."""

    def __init__(self, pool: Pool, matings: Indexes, rules: PairRules | None = None) -> None:
        self.pool, self.step, self.parents = pool, 1 / matings.size, np.empty(0, np.intp)
        self.room = None if rules is None else _room(rules, len(pool.merit), len(matings))
        self.reset(matings)

    @property
    def matings(self) -> Indexes:
        return self.parents.reshape(-1, 2).copy()

    @property
    def coancestry(self) -> float:
        return float(np.sum(self.kinship * self.uses) * self.step)

    @property
    def keeps_rules(self) -> bool:
        return self.room is None or bool(self.room[self.parents[::2], self.parents[1::2]].min() >= 0)

    def standing(self, ceiling: float) -> tuple[bool, float, float]:
        """Greater for a better list: the rules come first, then the ceiling, then merit."""
        merit = float(np.sum(self.pool.standard_merit * self.uses) * self.step)
        return self.keeps_rules, -max(self.coancestry - ceiling, SLACK), merit

    def scores(self, price: float) -> Floats:
        """What one more place is worth with each, if a unit of mean coancestry costs this much standard merit."""
        return np.asarray(self.pool.standard_merit - 2 * price * self.kinship)

    def reset(self, matings: Indexes) -> None:
        if self.room is not None:
            for (one, other), change in ((self.matings.T, 1), (matings.T, -1)):
                np.add.at(self.room, (one, other), change)
                np.add.at(self.room, (other, one), change * (one != other))
        self.parents, self.uses = matings.flatten(), uses_of(self.pool, matings)
        self.kinship = self.pool.kinship(shares_of(self.pool, matings))

    def seat(self, place: int, taker: int) -> None:
        giver, mate, self.parents[place] = self.parents[place], self.parents[place ^ 1], taker
        for own, change in ((giver, -1), (taker, 1)):
            self.uses[own] += change
            if self.room is not None:
                self.room[own, mate] = self.room[mate, own] = self.room[own, mate] - change
        self.kinship += self.step * (self.pool.coancestry[taker] - self.pool.coancestry[giver])


def _room(rules: PairRules, size: int, matings: int) -> Array:
    room, everyone = np.empty((size, size), np.int32), np.arange(size)
    for rows in executor.spans(size, _ROWS_A_PIECE):
        room[rows] = rules.allowed(everyone[rows], everyone) * np.int32(min(rules.repeats, matings))
    return room
