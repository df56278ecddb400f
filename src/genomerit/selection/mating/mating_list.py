"""From optimum contributions to a list of matings within the limits on coancestry, on use and on pairs."""

import numpy as np

from genomerit.compute.arrays import Indexes
from genomerit.selection.mating.contributions import SLACK, Optimum, Pool
from genomerit.selection.mating.pairing import PairRules, best_pairs, nearest_allowed
from genomerit.selection.mating.pricing import reprice
from genomerit.selection.mating.seating import Seating
from genomerit.selection.mating.whole_numbers import exchange, rounded

_MOST_ROUNDS = 4
_WORTH_A_ROUND = 1e-4  # in standard deviations of merit


def whole_matings(pool: Pool, optimum: Optimum) -> Indexes:
    """(matings, 2) parents, as if any pair were allowed."""
    seating = Seating(pool, rounded(pool, optimum.shares))
    exchange(seating, optimum.ceiling, optimum.price)
    return seating.matings


def within_rules(pool: Pool, optimum: Optimum, matings: Indexes, rules: PairRules) -> Indexes | None:
    """Parents are changed only if no pairing of these ones is allowed. None if no list is."""

    def least_related(own: Indexes) -> Indexes | None:
        return best_pairs(own, pool.coancestry[np.ix_(*rules.sides(np.unique(own)))], rules)

    if (found := least_related(matings)) is not None:
        return found
    seating = Seating(pool, matings, rules)
    if not _may_be_filled(seating):
        return None
    price = reprice(seating, optimum.ceiling, optimum.price)
    if not seating.keeps_rules:
        if (found := nearest_allowed(seating.matings, pool.least, pool.most, pool.merit, rules)) is None:
            return None
        seating.reset(found)
        price = reprice(seating, optimum.ceiling, price)
    found = None
    for _ in range(_MOST_ROUNDS):  # other pairs open other moves
        before, met = seating.uses.copy(), seating.coancestry <= optimum.ceiling + SLACK
        price = price if found is None else reprice(seating, optimum.ceiling, price)
        exchange(seating, optimum.ceiling, price)
        gain = np.sum(pool.standard_merit * (seating.uses - before)) * seating.step
        if found is not None and (gain < _WORTH_A_ROUND if met else np.array_equal(before, seating.uses)):
            break
        paired = least_related(seating.matings)
        seating.reset(found := seating.matings if paired is None else paired)
    return found


def _may_be_filled(seating: Seating) -> bool:
    """Whether the allowed pairs leave each candidate enough matings, and each sex too. That alone proves no list."""
    pool, room = seating.pool, seating.room
    assert room is not None
    possible = np.minimum(room.sum(axis=1) + room.diagonal() + seating.uses, pool.most)
    return bool((possible >= pool.least).all()) and all(possible[group].sum() >= pool.places for group in pool.groups)
