"""Who is mated with whom, given how often each parent is used: a matching of least cost, as a linear program.

Only the pairs in doubt are variables. The others are held empty or full, and join if their reduced costs say so.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.resources import require_memory

_UNFILLED, _CHANGED = 1e6, 10.0
"""The costs of a place that stays empty and of a change in a parent's use. A pair costs 1 at most."""
_NEW_PAIRS, _FEW_PAIRS = 6, 3000
_MOST_NODES = 200
_ROUNDING = 1e-6
_BYTES_A_PAIR = 96  # its forecasts, its cost and its reduced cost


@dataclass(frozen=True, eq=False)
class PairRules:
    male: Mask | None
    allowed: Callable[[Indexes, Indexes], Mask]
    """Between each of some candidates and each of some others. It is symmetric, and False within a sex."""
    repeats: int
    """The most matings of one pair."""

    def sides(self, parents: Indexes) -> tuple[Indexes, Indexes]:
        """The sires and the dams among these. Without sexes each is on both sides."""
        own = (parents, parents) if self.male is None else (parents[self.male[parents]], parents[~self.male[parents]])
        require_memory(_BYTES_A_PAIR * len(own[0]) * len(own[1]), f"Pairing {len(parents):,} parents", "Use fewer.")
        return own

    def cells(self, parents: Indexes, matings: Indexes) -> tuple[Indexes, Indexes]:
        """Where each mating lies in a block between the `sides`: without sexes, in its upper triangle."""
        first = matings[:, 0] <= matings[:, 1] if self.male is None else self.male[matings[:, 0]]
        (sires, dams), ordered = self.sides(parents), np.where(first[:, None], matings, matings[:, ::-1])
        return np.searchsorted(sires, ordered[:, 0]), np.searchsorted(dams, ordered[:, 1])


@dataclass(frozen=True, eq=False)
class _Solution:
    counts: Floats
    """Of each pair's matings."""
    prices: tuple[Floats, Floats]
    """Of a place with each sire, and with each dam."""
    filled: bool


class _Program:
    """For each parent, matings − more + fewer + unfilled = uses; and more and fewer cancel."""

    def __init__(self, parents: Indexes, start: Indexes, costs: Floats, rules: PairRules) -> None:
        """`costs` is between the parents' sides. The uses are those of the `start`, and may not change at first."""
        sires, dams = rules.sides(parents)
        self.parents, self.repeats, self.allowed = parents, rules.repeats, rules.allowed(sires, dams)
        self.rows, self.columns = np.searchsorted(parents, sires), np.searchsorted(parents, dams)
        self.uses = np.bincount(np.searchsorted(parents, start.ravel()), minlength=len(parents))
        self.change_costs: Floats = np.zeros(2 * len(parents))
        self.change_limits: Indexes = np.zeros(2 * len(parents), np.intp)
        """These two hold more for each parent, and then fewer."""
        self.costs = np.where(np.triu(self.allowed) if rules.male is None else self.allowed, costs, np.inf)
        self.chosen = np.full(costs.shape, self.allowed.sum() <= 2 * _FEW_PAIRS)
        self.chosen[rules.cells(parents, start)] = True
        self.chosen &= np.isfinite(self.costs)
        self.full = np.zeros_like(self.chosen)
        means = [np.sum(costs, k, where=self.allowed) / np.maximum(self.allowed.sum(k), 1) for k in (1, 0)]
        self._admit((means[0], means[1]), np.inf, _NEW_PAIRS + len(start) // len(parents) // self.repeats * 3)

    def _admit(self, prices: tuple[Floats, Floats], below: float, most: int = _NEW_PAIRS) -> bool:
        """Add each parent's few held pairs that are cheapest to move. Returns whether there were any."""
        reduced, found = self.costs - prices[1] - prices[0][:, None], False
        reduced[self.full] *= -1
        reduced[self.chosen] = np.inf
        for own, chosen in ((reduced, self.chosen), (reduced.T, self.chosen.T)):
            rows, count = np.flatnonzero(own.min(axis=1) < below), min(most, own.shape[1])
            cells = rows[:, None], np.argpartition(own[rows], count - 1, axis=1)[:, :count]
            chosen[cells] |= own[cells] < below
            found |= bool(len(rows))
        self.full &= ~self.chosen
        return found

    def _narrow(self, solution: _Solution, each: int) -> None:
        """Of many variables, keep just those that lie between their bounds or might easily move."""
        if self.chosen.sum() > 2 * _FEW_PAIRS:
            self.full = solution.counts > self.repeats - _ROUNDING
            self.chosen = (solution.counts > _ROUNDING) & ~self.full
        self._admit(solution.prices, np.inf, each)

    def _pairs(self, which: Array) -> Indexes:
        first, second = np.nonzero(which)
        return np.column_stack([self.rows[first], self.columns[second]])

    def _solve(self, relaxed: _Solution | None = None) -> _Solution:
        """In whole numbers, once the `relaxed` solution is known."""
        size, count = len(self.uses), len(ends := self._pairs(self.chosen))
        pairs = sparse.coo_array((np.ones(2 * count), (ends.ravel(), np.arange(count).repeat(2))), shape=(size, count))
        unit, ones = sparse.eye_array(size), sparse.coo_array(np.ones((1, size)))
        equations: Any = sparse.block_array([[pairs, -unit, unit, unit], [None, ones, -ones, None]], format="csc")
        costs = np.concatenate([self.costs[self.chosen], self.change_costs, np.full(size, _UNFILLED)])
        limits = np.concatenate([np.full(count, self.repeats), self.change_limits, np.full(size, np.inf)])
        totals = np.append(self.uses - self.repeats * np.bincount(self._pairs(self.full).ravel(), minlength=size), 0)
        found: Any
        if relaxed:
            constraints, prices = optimize.LinearConstraint(equations, totals, totals), relaxed.prices
            whole = np.ones(len(costs), np.intp)
            options: Any = {"node_limit": _MOST_NODES}
            found = optimize.milp(
                costs, integrality=whole, bounds=optimize.Bounds(0, limits), constraints=constraints, options=options
            )
        else:
            bounds: Any = np.column_stack([np.zeros(len(limits)), limits])
            found = optimize.linprog(costs, A_eq=equations, b_eq=totals, bounds=bounds, options={"presolve": False})
            prices = found.eqlin.marginals[self.rows], found.eqlin.marginals[self.columns]
        counts = self.full * float(self.repeats)
        if found.x is not None:
            counts[self.chosen] = found.x[:count]
        return _Solution(counts, prices, found.x is not None and found.x[-size:].sum() < 0.25)

    def cheapest(self) -> Indexes | None:
        """A row a mating."""
        solution, narrowed = self._solve(), False
        while self._admit(solution.prices, -_ROUNDING):
            if not narrowed:  # only once, so that the variables then grow in number and the search ends
                self._narrow(solution, _NEW_PAIRS)
            solution, narrowed = self._solve(), True
        if solution.filled and abs(solution.counts - solution.counts.round()).max() > _ROUNDING:
            # Without sexes, an odd cycle can split in halves.
            self._narrow(solution, min(_FEW_PAIRS // len(self.uses) + 1, _NEW_PAIRS))
            solution = self._solve(solution)
        counts = solution.counts.round().astype(np.intp)
        return self.parents[self._pairs(counts).repeat(counts[counts > 0], axis=0)] if solution.filled else None

    def lacks_mates(self) -> bool:
        """Whether some parent's allowed mates cannot fill its places. Only a selfing fills two."""
        for allowed, own, mates in ((self.allowed, self.rows, self.columns), (self.allowed.T, self.columns, self.rows)):
            places = np.einsum("ij,j->i", allowed, np.minimum(self.uses[mates], self.repeats))
            if (places + self.repeats * np.isin(own, mates) < self.uses[own]).any():
                return True
        return False


def _unit_range(values: Array) -> Floats:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def best_pairs(matings: Indexes, costs: Floats, rules: PairRules) -> Indexes | None:
    """The same parents, as often each, in the allowed pairs of least total cost; None if the rules leave no way.

    `costs` is between the parents' `sides`.
    """
    program = _Program(np.unique(matings), matings, _unit_range(costs), rules)
    return None if program.lacks_mates() else program.cheapest()


def nearest_allowed(start: Indexes, least: Indexes, most: Indexes, worth: Floats, rules: PairRules) -> Indexes | None:
    """A list within the rules whose uses differ least from those of the start. Places pass to those of most `worth`."""
    parents = np.flatnonzero(most)
    # Were all pairs to cost the same, every parent would ask for the same few mates, round after round.
    program = _Program(parents, start, _unit_range(np.outer(*rules.sides(parents)) % 101) / 1000, rules)
    worth = _unit_range(worth[parents])
    program.change_costs = _CHANGED + np.concatenate([1 - worth, worth])
    program.change_limits = np.concatenate([most[parents] - program.uses, program.uses - least[parents]])
    return program.cheapest()
