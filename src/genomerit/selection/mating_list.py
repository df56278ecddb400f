"""From optimum contributions to a list of matings within the limits on coancestry, on use and on pairs."""

import numpy as np

from genomerit.compute.arrays import Floats, Indexes
from genomerit.selection.contributions import Pool
from genomerit.selection.pairing import PairRules, best_pairs, nearest_allowed
from genomerit.selection.whole_numbers import exchanged, rounded, uses_of

_MOST_ROUNDS = 4


def whole_matings(pool: Pool, shares: Floats, rate: float) -> Indexes:
    """(matings, 2) parents, as if any pair were allowed."""
    return exchanged(pool, rounded(pool, shares), pool.ceiling(rate))


def within_rules(pool: Pool, matings: Indexes, rate: float, rules: PairRules) -> Indexes | None:
    """Parents are changed only if no pairing of these ones is allowed. None if no list is."""

    def least_related(own: Indexes) -> Indexes | None:
        parents = np.unique(own)
        return best_pairs(own, pool.coancestry[np.ix_(parents, parents)], rules)

    if (found := least_related(matings)) is not None:
        return found
    found = nearest_allowed(uses_of(pool, matings), pool.least, pool.most, pool.merit, rules)
    for _ in range(_MOST_ROUNDS):  # other pairs open other moves
        if found is None:
            return None
        before, changed = uses_of(pool, found), exchanged(pool, found, pool.ceiling(rate), rules)
        found = least_related(changed)
        if np.array_equal(before, uses_of(pool, changed)):
            break
    return found
