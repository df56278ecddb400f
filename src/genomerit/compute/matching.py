"""For each row, the first earlier one that differs from it at no more than a share of the calls that both have.

Rows are compared only if they agree at all of a few markers, drawn afresh in each of many rounds (locality-sensitive
hashing). A pair that agrees at a share q of all markers meets in a round of k with chance q^k, whatever the data. Rows
for which that is no help are compared with all the others. No pair is ever stored.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.elementary import bit_count
from genomerit.compute.compiling.jit import helper, kernel
from genomerit.compute.conflicts import bit_planes
from genomerit.compute.packed import MISSING, Packed

MISS = 5e-7
"""The most chance of losing a pair at the limit: once by never meeting, and once more by failing the screen."""

_SCREEN_RUNS, _TILE, _UNIT = 2, 256, 256
# What things cost, in screenings of one pair: a comparison in full, a row in a round, and a marker of its key.
_IN_FULL, _A_ROUND, _A_MARKER = 40, 60, 1
_RELATED = 0.8  # the pairs that meet by chance are the closer ones


@helper
def _tally(own: Array, run: int, none: np.uint64, one: np.uint64, two: np.uint64) -> tuple[int, int]:
    """At how many of 64 markers two rows both have calls, and at how many those differ."""
    both = (own[0, run] | own[1, run] | own[2, run]) & (none | one | two)
    return bit_count(both), bit_count(((own[1, run] ^ one) | (own[2, run] ^ two)) & both)


@helper
def _excess(own: Array, heads: Array, k: np.uint64, slope: np.uint32) -> int:
    """Of the screen's differences over a share of its calls, in `_UNIT`s."""
    shared, differing = _tally(own, 0, heads[0, 0, k], heads[1, 0, k], heads[2, 0, k])
    more_shared, more_differing = _tally(own, 1, heads[0, 1, k], heads[1, 1, k], heads[2, 1, k])
    return _UNIT * (differing + more_differing) - np.int64(slope) * (shared + more_shared)  # type: ignore[return-value]


@helper
def _matches(own: Array, other: Array, limit: float, least: int) -> bool:
    shared = differing = 0
    for run in range(own.shape[1]):
        more_shared, more_differing = _tally(own, run, other[0, run], other[1, run], other[2, run])
        shared, differing = shared + more_shared, differing + more_differing
    return shared >= least and differing <= limit * shared


@kernel
def _compare(
    planes: Array, heads: Array, targets: Indexes, rows: Indexes, starts: Indexes, stops: Indexes,
    rule: tuple[float, int, np.uint32, int], first: Indexes, spent: Indexes, passes: Indexes,
) -> None:  # fmt: skip
    """Each of the `rows` with its own run of the `targets`, which rises. `heads` holds the targets' screens."""
    limit, least, slope, most = rule
    for top in range(0, len(rows), _TILE):
        bottom = min(top + _TILE, len(rows))
        for tile in range(starts[top], stops[bottom - 1], _TILE):
            for place in range(top, bottom):
                row, start, stop = rows[place], max(tile, starts[place]), min(tile + _TILE, stops[place])
                if start >= stop or targets[start] >= first[row]:
                    continue
                own, passing = planes[row], 0
                for k in range(stop - start):
                    passes[k] = _excess(own, heads, np.uint64(start + k), slope) <= most
                    passing += passes[k]
                spent[row] += stop - start
                if passing:
                    listed = 0
                    for k in range(stop - start):  # without a branch, which would be mispredicted
                        passes[listed], listed = start + k, listed + passes[k]
                    for k in passes[:listed]:
                        if targets[k] >= first[row]:
                            break
                        spent[row] += _IN_FULL
                        if _matches(own, planes[targets[k]], limit, least):
                            first[row] = targets[k]


def _screen(limit: float, difference: float) -> tuple[np.uint32, int]:
    """The slope and the most excess at which the likelihood ratio of a larger share to `limit` stays under 1 / MISS.

    The screen's markers are a random sample of a pair's, so a match fails with chance under MISS (Markov's bound).
    """
    unlike = (limit + difference) / 2
    agreeing = np.log((1 - limit) / (1 - unlike))
    step = (np.log(unlike / limit) + agreeing) / _UNIT
    return np.uint32(np.ceil(agreeing / step)), int(-np.log(MISS) / step)


@dataclass(frozen=True)
class Plan:
    rounds: int
    markers: int
    """Of each round's key."""
    most_gaps: float
    """Rows that lack a larger share of their calls are compared with all the others."""

    @classmethod
    def cheapest(cls, gaps: Floats, limit: float, difference: float) -> Self:
        """With enough rounds for two rows at the limit whose gaps never agree."""
        most = np.quantile(gaps, np.append(1 - 0.5 ** np.arange(1, 13), 1), method="lower")
        markers, size = np.arange(8, 129, 4)[:, None], len(gaps)
        meeting = ((1 - 2 * most).clip(0) * (1 - limit)) ** markers
        rounds = np.ceil(np.log(MISS) / np.log1p(-meeting.clip(1e-12)))
        a_round = _A_ROUND + _A_MARKER * markers + size / 2 * (1 - _RELATED * difference) ** markers
        costs = rounds * a_round + np.sum(gaps > most[:, None], axis=1)
        width, share = np.unravel_index(costs.argmin(), costs.shape)
        if costs.min() >= size / 2:
            return cls(0, 0, -1)
        return cls(int(rounds[width, share]), int(markers[width, 0]), float(most[share]))


def _meetings(calls: Packed, markers: Indexes) -> tuple[Indexes, Indexes]:
    """The rows that have another's calls at these markers, group by group, and where the group of each starts."""
    keys, bits = np.zeros(calls.rows, np.uint64), calls.rows.bit_length()
    for word in calls.take_columns(markers).words:
        keys = (keys ^ word) * np.uint64(0x9E3779B97F4A7C15)
    keys = np.sort(keys >> bits << bits | np.arange(calls.rows, dtype=np.uint64))
    joins = np.pad((keys[1:] ^ keys[:-1]) >> bits == 0, 1)
    met = np.flatnonzero(joins[:-1] | joins[1:])
    return (keys[met] % (1 << bits)).astype(np.intp), np.maximum.accumulate(np.arange(len(met)) * ~joins[met])


def first_matches(calls: Packed, limit: float, least: int, difference: float) -> Indexes:
    """A row without a match is its own first. The markers must be in random order.

    A match has at least `least` calls in common. Two random rows differ at a share `difference`, well above `limit`.
    """
    planes, everyone = bit_planes(calls, np.ones(calls.columns, np.bool_)), np.arange(calls.rows)
    heads = np.zeros((3, _SCREEN_RUNS, calls.rows), np.uint64)
    heads[:, : planes.shape[2]] = np.moveaxis(planes[:, :, :_SCREEN_RUNS], 0, -1)
    gaps, rule = calls.row_counts(MISSING) / calls.columns, (limit, least, *_screen(limit, difference))
    plan = Plan.cheapest(gaps, limit, difference)
    first, spent, sparse = everyone.copy(), np.zeros_like(everyone), gaps > plan.most_gaps

    def compare(targets: Indexes, rows: Indexes, starts: Indexes, stops: Indexes) -> None:
        own = heads.take(targets, axis=2)

        def work(piece: slice) -> None:
            passes = np.empty(_TILE, np.intp)
            _compare(planes, own, targets, rows[piece], starts[piece], stops[piece], rule, first, spent, passes)

        executor.run(work, executor.spans(len(rows), 16 * _TILE))

    def unhelped(rows: Indexes) -> Array:
        """Also where near matches have already cost as much as screening every earlier row would."""
        return np.asarray(sparse[rows] | (spent[rows] > rows))

    draws = np.random.default_rng(0).integers(calls.columns, size=(plan.rounds, plan.markers))
    for targets, starts in executor.stream(lambda markers: _meetings(calls, markers), draws):
        stops = np.flatnonzero(~unhelped(targets))
        compare(targets, targets[stops], starts[stops], stops)
    alone = unhelped(everyone)
    for rows, targets in ((everyone[alone], everyone), (everyone[~alone], everyone[sparse])):
        compare(targets, rows, np.zeros_like(rows), np.searchsorted(targets, rows))
    return first
