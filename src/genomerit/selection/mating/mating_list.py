"""From optimum contributions to a list of matings within the limits on coancestry, on use and on pairs."""

import numpy as np

from genomerit.compute.arrays import Indexes
from genomerit.selection.mating.contributions import SLACK, Optimum, Pool
from genomerit.selection.mating.pairing import PairRules, best_pairs, nearest_allowed
from genomerit.selection.mating.pricing import reprice, settle_at
from genomerit.selection.mating.seating import Seating
from genomerit.selection.mating.whole_numbers import exchange, rounded

_MOST_ROUNDS = 4
_WORTH_A_ROUND = 1e-4  # in standard deviations of merit
_LONG_LIST = 5000
"""From here on, pairing again is the slowest step, and the moves that it opens are too small to matter."""
_MOST_JOLTS, _JOLTED_MATINGS = 24, 300


def whole_matings(pool: Pool, optimum: Optimum) -> Indexes:
    """(matings, 2) parents, as if any pair were allowed."""
    seating = Seating(pool, rounded(pool, optimum.shares))
    exchange(seating, optimum.ceiling, optimum.price)
    return seating.matings


def within_rules(
    pool: Pool, optimum: Optimum, matings: Indexes, rules: PairRules, paired_later: bool = False
) -> Indexes | None:
    """Parents are changed only if no pairing of these ones is allowed. None if no list is.

    Mates are the least related, unless they are `paired_later` by another measure.
    """
    if (found := _least_related(pool, matings, rules)) is not None:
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
    exchange(seating, optimum.ceiling, price)
    _jolt(seating, optimum.ceiling, price)
    if paired_later and pool.matings >= _LONG_LIST and seating.coancestry <= optimum.ceiling + SLACK:
        return seating.matings
    for left in reversed(range(_MOST_ROUNDS)):  # other pairs open other moves
        paired = _least_related(pool, seating.matings, rules)
        seating.reset(found := seating.matings if paired is None else paired)
        before, met = seating.uses.copy(), seating.coancestry <= optimum.ceiling + SLACK
        if not left:
            break
        price = reprice(seating, optimum.ceiling, price)
        exchange(seating, optimum.ceiling, price)
        gain = np.sum(pool.standard_merit * (seating.uses - before)) * seating.step
        if gain < _WORTH_A_ROUND if met else np.array_equal(before, seating.uses):
            break
    return found


def _least_related(pool: Pool, matings: Indexes, rules: PairRules) -> Indexes | None:
    return best_pairs(matings, pool.coancestry[np.ix_(*rules.sides(np.unique(matings)))], rules)


def _jolt(seating: Seating, ceiling: float, price: float) -> None:
    """Search again from the best lists at far-off prices, and leave the best of all.

    In a short list each place is a large step, so a search can end well short of the best. It is also quick.
    """
    rng, best = np.random.default_rng(0), (seating.standing(ceiling), seating.matings)
    for factor in 2 ** rng.uniform(-5, 3, min(_JOLTED_MATINGS // seating.pool.matings, _MOST_JOLTS)):
        settle_at(seating, price * factor, rng)
        exchange(seating, ceiling, price)
        if (now := seating.standing(ceiling)) > best[0]:
            best = now, seating.matings
    seating.reset(best[1])


def _may_be_filled(seating: Seating) -> bool:
    """Whether the allowed pairs leave each candidate enough matings, and each sex too. That alone proves no list."""
    pool, room = seating.pool, seating.room
    assert room is not None
    possible = np.minimum(room.sum(axis=1) + room.diagonal() + seating.uses, pool.most)
    return bool((possible >= pool.least).all()) and all(possible[group].sum() >= pool.places for group in pool.groups)
