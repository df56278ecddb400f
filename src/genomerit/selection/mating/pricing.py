"""Bringing a list within the rules on pairs, and near to the best that they allow, by putting a price on coancestry.

At a given price, each mating in turn gives way to the allowed pair that adds most to merit − price × coancestry. The
price is raised or lowered until the list is just under the ceiling.
"""

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.jit import kernel
from genomerit.selection.mating.contributions import SLACK
from genomerit.selection.mating.seating import Seating

_LEAST_PRICE, _MOST_PRICE = 1e-2, 1e6
_FIRST_FACTOR, _LAST_FACTOR = 2.0, 1.002
_MOST_SWEEPS, _SETTLED_SHARE = 20, 0.002
_LEAST_GAIN = 1e-9


@kernel
def _sweep(
    pool: tuple[Floats, Floats, Indexes, Indexes],
    state: tuple[Indexes, Indexes, Floats, Array],
    queues: tuple[Indexes, Indexes, Indexes, Floats],
    anchors: Indexes,
    price: float,
) -> int:
    """A new pair holds one of the old parents or the mating's anchor. Returns how many matings changed.

    Candidate i's mates are sought in order[starts[i] : ends[i]], which runs by falling `scores` as the sweep began.
    """
    K, merit, least, most = pool
    parents, uses, kinship, room = state
    order, starts, ends, scores = queues
    step, changed = 1 / len(parents), 0

    def count(one: int, other: int, change: int) -> None:
        uses[one] += change
        uses[other] += change
        room[one, other] = room[other, one] = room[one, other] - change

    def worth(own: int, a: int, b: int) -> float:
        return float(merit[own] - price * (2 * kinship[own] + step * (K[own, own] - 2 * (K[a, own] + K[b, own]))))

    for k in range(len(anchors)):
        a, b = parents[2 * k], parents[2 * k + 1]
        count(a, b, -1)
        best, first, second = -np.inf, a, b
        if room[a, b] > 0:
            best = worth(a, a, b) + worth(b, a, b) - 2 * price * step * K[a, b] + _LEAST_GAIN * (1 + price)
        for one in (a, b, anchors[k]):
            own = worth(one, a, b)
            for other in order[starts[one] : ends[one]]:
                if own + scores[other] < best:
                    break
                if room[one, other] <= 0 or uses[one] >= most[one] or uses[other] + (one == other) >= most[other]:
                    continue
                if uses[a] + (one == a) + (other == a) < least[a] or uses[b] + (one == b) + (other == b) < least[b]:
                    continue
                value = own + worth(other, a, b) - 2 * price * step * K[one, other]
                if value > best:
                    best, first, second = value, one, other
        count(first, second, 1)
        if first != a or second != b:
            parents[2 * k], parents[2 * k + 1], changed = first, second, changed + 1
            for i in range(len(kinship)):
                kinship[i] += step * ((K[first, i] - K[a, i]) + (K[second, i] - K[b, i]))
    return changed


def settle_at(seating: Seating, price: float, rng: np.random.Generator) -> None:
    """Leave a list that few single matings could better at this price, wherever its coancestry then lies."""
    pool = seating.pool
    assert seating.room is not None
    fixed = pool.coancestry, pool.standard_merit, pool.least, pool.most
    for _ in range(_MOST_SWEEPS):
        scores = seating.scores(price)
        spare = [group[seating.uses[group] < pool.most[group]] for group in pool.groups]
        spare = [own[np.argsort(-scores[own], kind="stable")] for own in spare]
        if not len(order := np.concatenate(spare)):
            return
        male = np.zeros(len(scores), np.bool_) if pool.male is None else pool.male
        queues = order, np.where(male, len(spare[0]), 0), np.where(male, len(order), len(spare[0])), scores
        # Anchors are the best that have room, and about as many as there are parents.
        leaders = np.concatenate([own[: 2 * np.count_nonzero(seating.uses[own]) + 8] for own in spare])
        state = seating.parents, seating.uses, seating.kinship, seating.room
        if _sweep(fixed, state, queues, rng.choice(leaders, pool.matings), price) <= _SETTLED_SHARE * pool.matings:
            return


def reprice(seating: Seating, ceiling: float, price: float) -> float:
    """Leave the best list that was seen, the one given included, and return its price. `price` is a first guess."""
    rng, price = np.random.default_rng(0), min(max(price, _LEAST_PRICE), _MOST_PRICE)
    best, factor, seen = (seating.standing(ceiling), price, seating.matings), _FIRST_FACTOR, set()
    while factor > _LAST_FACTOR and _LEAST_PRICE <= price <= _MOST_PRICE:
        settle_at(seating, price, rng)
        if (now := seating.standing(ceiling)) > best[0] or not best[0][0]:
            best = now, price, seating.matings
        seen.add(over := seating.coancestry > ceiling + SLACK)
        factor = factor**0.5 if len(seen) == 2 else factor
        price = price * factor if over else price / factor
    seating.reset(best[2])
    return best[1]
