"""Who is mated with whom, given how often each parent is used: a matching of least cost, as a linear program.

Only the pairs that look useful become variables, and others join while their reduced costs are negative.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from genomerit.compute.arrays import Array, Floats, Indexes, Mask

_UNFILLED, _CHANGED = 1e6, 10.0
"""The costs of a place that stays empty and of a change in a parent's use. A pair costs 1 at most."""
_NEW_PAIRS, _FEW_PAIRS = 6, 3000
_MOST_NODES = 200
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class PairRules:
    allowed: Mask
    """(candidates, candidates), symmetric."""
    repeats: int
    """The most matings of one pair."""


@dataclass(frozen=True, eq=False)
class _Program:
    """For each parent, matings − more + fewer + unfilled = uses; and more and fewer cancel."""

    uses: Indexes
    costs: Floats
    """Infinite for a pair that is not allowed."""
    repeats: int
    change_costs: Floats
    change_limits: Indexes
    """These two hold more for each parent, and then fewer."""

    def solve(self, first: Indexes, second: Indexes, whole: bool = False) -> Any:
        size, columns = len(self.uses), np.arange(len(first))
        ends = (np.concatenate([first, second]), np.tile(columns, 2))
        pairs = sparse.coo_array((np.ones(2 * len(first)), ends), shape=(size, len(first)))
        unit, ones = sparse.eye_array(size), sparse.coo_array(np.ones((1, size)))
        equations: Any = sparse.block_array([[pairs, -unit, unit, unit], [None, ones, -ones, None]], format="csc")
        costs = np.concatenate([self.costs[first, second], self.change_costs, np.full(size, _UNFILLED)])
        limits = np.concatenate([np.full(len(first), self.repeats), self.change_limits, np.full(size, np.inf)])
        totals = np.append(self.uses, 0)
        if whole:
            return optimize.milp(
                costs,
                integrality=np.ones(len(costs), np.intp),
                bounds=optimize.Bounds(0, limits),
                constraints=optimize.LinearConstraint(equations, totals, totals),
                options={"node_limit": _MOST_NODES},
            )
        bounds: Any = np.column_stack([np.zeros(len(limits)), limits])
        return optimize.linprog(costs, A_eq=equations, b_eq=totals, bounds=bounds)

    def cheapest(self, chosen: Mask) -> Indexes | None:
        """Starts from the `chosen` pairs, and adds to them. Returns a row a mating."""
        finite = np.isfinite(self.costs)
        if finite.sum() <= 2 * _FEW_PAIRS:
            chosen |= finite
        prices = np.where(finite, self.costs, 0).sum(axis=1) / np.maximum(finite.sum(axis=1), 1)
        _admit(chosen, self.costs - prices - prices[:, None], np.inf)
        while True:
            first, second = np.nonzero(np.triu(chosen))
            solution = self.solve(first, second)
            prices = solution.eqlin.marginals[:-1]
            if not _admit(chosen, reduced := self.costs - prices - prices[:, None], -_ROUNDING):
                break
        if abs(solution.x - solution.x.round()).max() > _ROUNDING:  # without sexes, an odd cycle can split in halves
            _admit(chosen, reduced, np.inf)
            first, second = np.nonzero(np.triu(chosen))
            solution = self.solve(first, second, whole=True)
        if solution.x is None or solution.x[-len(self.uses) :].sum() > 0.5:
            return None
        return np.repeat(np.column_stack([first, second]), solution.x[: len(first)].round().astype(int), axis=0)


def _admit(chosen: Mask, reduced: Floats, below: float) -> bool:
    """Add each parent's few cheapest pairs. Returns whether there were any."""
    reduced[chosen] = np.inf
    count = min(_NEW_PAIRS, len(reduced))
    rows, columns = np.arange(len(reduced))[:, None], np.argpartition(reduced, count - 1, axis=1)[:, :count]
    worthwhile = reduced[rows, columns] < below
    chosen[rows, columns] |= worthwhile
    chosen |= chosen.T
    return bool(worthwhile.any())


def _unit_range(values: Array) -> Floats:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def best_pairs(matings: Indexes, costs: Floats, rules: PairRules) -> Indexes | None:
    """The same parents, as often each, in the allowed pairs of least total cost; None if the rules leave no way.

    `costs` is between the parents, in order.
    """
    parents, places, uses = np.unique(matings, return_inverse=True, return_counts=True)
    allowed, (first, second) = rules.allowed[np.ix_(parents, parents)], places.reshape(-1, 2).T
    chosen = np.zeros_like(allowed)
    chosen[first, second] = chosen[second, first] = allowed[first, second]
    fixed = np.zeros(2 * len(parents), np.intp)
    program = _Program(uses, np.where(allowed, _unit_range(costs), np.inf), rules.repeats, np.zeros(len(fixed)), fixed)
    found = program.cheapest(chosen)
    return None if found is None else parents[found]


def nearest_allowed(uses: Indexes, least: Indexes, most: Indexes, worth: Floats, rules: PairRules) -> Indexes | None:
    """A list within the rules whose uses differ least from these. Places pass to those of most `worth`."""
    worth = _unit_range(worth)
    change_costs = _CHANGED + np.concatenate([1 - worth, worth])
    # Were all pairs to cost the same, every parent would ask for the same few mates, round after round.
    order = np.arange(len(uses))
    costs = np.where(rules.allowed & (most > 0) & (most > 0)[:, None], np.outer(order, order) % 101 * 1e-5, np.inf)
    program = _Program(uses, costs, rules.repeats, change_costs, np.concatenate([most - uses, uses - least]))
    return program.cheapest(np.zeros_like(rules.allowed))
