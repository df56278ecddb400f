import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from genomerit.compute import executor, matching
from genomerit.compute.matching import MISS, Plan
from genomerit.compute.packed import MISSING, Packed

LIMIT, DIFFERENCE = 0.06, 0.6


def lines(markers):
    """Strangers, copies on both sides of the limit, a clone, sister lines that nearly match, and failed samples."""
    rng = np.random.default_rng(markers)
    codes = rng.binomial(2, 0.5, (900, markers))
    codes[100:300], codes[300:400], codes[400:700] = codes[700:], codes[0], codes[1]
    errors = np.r_[np.zeros(100), rng.uniform(0, 2 * LIMIT, 200), np.full(100, 0.01), np.full(300, 0.045), [0] * 200]
    codes = (codes + (rng.random(codes.shape) < errors[:, None])) % 3
    codes[rng.random(codes.shape) < rng.choice([0, 0.01, 0.5, 1], (900, 1), p=[0.6, 0.3, 0.09, 0.01])] = MISSING
    return rng.permutation(codes).astype(np.uint8)


def through_all_pairs(codes):
    kinds = [(codes == own).astype(np.float32) for own in range(MISSING)]
    shared, agreeing = sum(kinds) @ sum(kinds).T, sum(own @ own.T for own in kinds)
    same = (shared >= 50) & (shared - agreeing <= LIMIT * shared.astype(float))
    return (same | np.eye(len(codes), dtype=bool)).argmax(axis=1)


@pytest.mark.parametrize("markers", [60, 130, 700])
@pytest.mark.parametrize("plan", [Plan(0, 0, -1), Plan(90, 20, 0.03), Plan(25, 8, 0.01)])
def test_any_plan_finds_what_all_pairs_do(markers, plan, monkeypatch):
    monkeypatch.setattr(Plan, "cheapest", lambda *_: plan)
    codes = lines(markers)
    found = matching.first_matches(Packed.from_codes(codes.T), LIMIT, 50, DIFFERENCE)
    assert_array_equal(found, through_all_pairs(codes))
    assert 150 < np.sum(found != np.arange(900)) < 600


@pytest.mark.parametrize("threads", [1, 3])
def test_copies_at_the_limit_are_found_in_a_large_herd(threads):
    rng, size = np.random.default_rng(0), 15_000
    codes = rng.integers(3, size=(500, size), dtype=np.uint8)
    copies = np.where(rng.permuted(np.tile(np.arange(500)[:, None] < 30, size), axis=0), (codes + 1) % 3, codes)
    assert Plan.cheapest(np.zeros(2 * size), LIMIT, DIFFERENCE).rounds
    with executor.using_threads(threads):
        found = matching.first_matches(Packed.from_codes(np.hstack([codes, copies])), LIMIT, 50, DIFFERENCE)
    assert_array_equal(found, np.tile(np.arange(size), 2))


@pytest.mark.parametrize("difference", [0.1, 0.3, 0.66])
def test_the_chance_of_a_miss_is_as_promised(difference):
    limit, shared = difference / 10, np.arange(129)
    plan = Plan.cheapest(np.random.default_rng(0).exponential(0.002, 400_000), limit, difference)
    assert (1 - ((1 - 2 * plan.most_gaps) * (1 - limit)) ** plan.markers) ** plan.rounds <= MISS
    slope, most = matching._screen(limit, difference)
    assert stats.binom.sf((most + int(slope) * shared) // matching._UNIT, shared, limit).max() <= MISS
