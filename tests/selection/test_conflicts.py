"""The bitwise counts against plain comparisons of dosages."""

import numpy as np
import pytest
from scipy import stats

from genomerit.compute import conflicts
from genomerit.compute.packed import Packed
from genomerit.selection.parentage import evidence
from genomerit.selection.parentage.family import in_loops
from genomerit.selection.parentage.loops import weakest_links
from genomerit.selection.parentage.panel import total_conflicts


def random_calls(rows, markers):
    rng = np.random.default_rng(markers)
    codes = rng.choice(4, (rows, markers), p=[0.35, 0.3, 0.25, 0.1])
    return codes, Packed.from_codes(codes.T), rng


@pytest.mark.parametrize("markers", [1, 63, 64, 65, 2200, 8300])
def test_pairs_and_trios_are_counted_as_by_eye(markers):
    codes, calls, rng = random_calls(9, markers)
    chosen, cases = rng.random(markers) < 0.9, rng.integers(0, 9, (20, 3))
    child, sire, dam = codes[cases.T]
    planes = conflicts.bit_planes(calls, chosen)

    both = (child < 3) & (sire < 3) & chosen
    opposed = both & (abs(child - sire) == 2)
    plain = [opposed, both, both & (child == 1), both & (sire == 1), both & (child == 1) & (sire == 1)]
    pairs = conflicts.count_conflicts(planes, cases[:, :2])
    assert np.array_equal(pairs[:, :5], np.sum(plain, axis=2).T)
    width = 64 * -(-planes.shape[2] // 32)
    stretches = [opposed[:, start : start + width].sum(axis=1) for start in range(0, markers, 64)]
    assert np.array_equal(pairs[:, 5], np.max(stretches, axis=0))
    assert np.array_equal(conflicts.conflicts_by_marker(calls, cases[:, :2]) * chosen, [opposed.sum(0), both.sum(0)])

    called = both & (dam < 3)
    impossible = (child < sire // 2 + dam // 2) | (child > (sire + 1) // 2 + (dam + 1) // 2)
    alike, het = (sire == dam) & (sire != 1), child == 1
    plain = [impossible, called, alike, alike & het, alike & (child != sire), het & (dam != 1), het & (sire != 1)]
    trios = conflicts.count_conflicts(planes, cases)
    assert np.array_equal(trios, np.sum(plain & called, axis=2).T)
    totals = total_conflicts(calls, chosen, cases[:, :2], cases)
    assert np.array_equal(totals, [pairs[:, :2], trios[:, :2]])


@pytest.mark.parametrize("markers", [20, 256, 700])
def test_the_search_finds_what_trying_every_pair_finds(markers):
    codes, _, rng = random_calls(300, markers)
    codes[150:] = np.where(rng.random((150, markers)) < rng.uniform(0, 0.2, (150, 1)), codes[150:], codes[:150])
    planes = conflicts.bit_planes(Packed.from_codes(codes.T), np.ones(markers, bool))
    sizes, chances = np.arange(64 * planes.shape[2] + 1), rng.uniform(0.05, 0.2, 300)
    most, telling = np.full(len(sizes), 9), sizes // 4 - (sizes == 0)
    both = (codes[:, None] < 3) & (codes < 3)
    opposed = np.sum(both & (abs(codes[:, None] - codes) == 2), axis=2)
    allowed = telling[(both.sum(axis=2) * np.minimum.outer(chances, chances)).astype(int)].clip(max=9)
    expected = np.argwhere(np.tril(opposed <= allowed, -1))
    assert len(expected) > 10
    assert np.array_equal(conflicts.fitting_pairs(planes, chances, most, telling, len(expected)), expected)
    assert conflicts.fitting_pairs(planes, chances, most, telling, len(expected) - 1) is None


def test_limits_are_negative_binomial_quantiles():
    means = np.array([0.02, 0.3, 4, 55, 900])
    assert np.array_equal(evidence.limits(means), stats.nbinom.isf(evidence.FALSE_EXCLUSIONS, 8, 8 / (8 + means)))


def test_loops_lose_their_weakest_links():
    rng = np.random.default_rng(0)
    children = np.arange(200)[:, None]
    parents = (rng.random((200, 2)) * children).astype(np.intp) - 1
    wrong = rng.random(parents.shape) < 0.1
    parents[wrong] = rng.integers(0, 200, wrong.sum())
    removed = weakest_links(parents, 1.0 - wrong)
    assert removed.any()
    assert not (removed & ~(wrong & in_loops(parents))).any()
    assert not in_loops(np.where(removed, -1, parents)).any()
