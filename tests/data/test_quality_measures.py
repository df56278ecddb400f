from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import factorial

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal

from genomerit.compute.packed import Packed
from genomerit.data import duplicates, gaps
from genomerit.data.blocks import Blocks
from genomerit.data.genotypes import ON_FIRST, ON_SECOND, UNPHASED
from genomerit.data.hardy_weinberg import hardy_weinberg_p


def exact_p(first, mixed, second):
    """Every table with the same allele counts, in rational arithmetic."""

    def weight(h):
        shift = (h - mixed) // 2
        return Fraction(2**h, factorial(first - shift) * factorial(h) * factorial(second - shift))

    weights = [weight(h) for h in range(mixed % 2, mixed + 2 * min(first, second) + 1, 2)]
    return float(sum(own for own in weights if own <= weight(mixed)) / sum(weights))


def test_the_hardy_weinberg_test_is_exact():
    large = [(344, 429, 141), (500, 0, 400), (0, 900, 0), (900, 1, 0), (900, 0, 1), (250, 500, 250), (100, 700, 100)]
    tables = [*product(range(9), repeat=3), *large]
    assert_allclose(hardy_weinberg_p(np.array(tables)), [exact_p(*table) for table in tables], rtol=1e-10)


def test_a_p_value_too_small_for_a_float_is_zero():
    assert hardy_weinberg_p(np.array([[500_000, 0, 500_000], [0, 1_000_000, 0]])).tolist() == [0, 0]


def noisy_copy(row, errors, missing, rng):
    copy = np.where(rng.random(len(row)) < errors, (row + 1) % 3, row)
    return np.where(rng.random(len(row)) < missing, np.nan, copy)


@pytest.mark.parametrize("markers", [65, 400, 5000])
def test_duplicates_are_those_of_a_search_through_all_pairs(markers):
    rng = np.random.default_rng(markers)
    dosages = rng.binomial(2, rng.uniform(0.2, 0.8, markers), (530, markers)).astype(float)
    for row in range(0, 530, 10):
        dosages[row] = noisy_copy(dosages[row + 7], rng.uniform(0, 0.1), rng.choice([0, 0.1, 0.5]), rng)
    dosages[5] = np.nan
    calls, usable, order = samples.genotypes(dosages).calls, np.ones(markers, bool), rng.permutation(530)
    chosen, difference = duplicates.telling_markers(calls, usable)
    used, expected = dosages[order][:, chosen], np.full(530, -1)
    for row in range(530):
        shared = np.sum(~np.isnan(used[:row] + used[row]), axis=1)
        same = (shared >= 50) & (shared - np.sum(used[:row] == used[row], axis=1) <= difference / 10 * shared)
        expected[order[row]] = order[same.argmax()] if same.any() else -1
    found = duplicates.find_duplicates(calls, usable, order)
    assert_array_equal(found, expected)
    assert 10 < np.sum(found >= 0) < 53
    assert_allclose(difference, np.mean(dosages[1::10][:, chosen] != dosages[2::10][:, chosen]), atol=0.03)
    pairs = dosages[found >= 0], dosages[found[found >= 0]]
    agreement = np.sum(pairs[0] == pairs[1], axis=1) / np.sum(~np.isnan(pairs[0] + pairs[1]), axis=1)
    assert_allclose(duplicates.concordances(calls, found)[found >= 0], agreement)


def test_rare_variants_make_nobody_a_duplicate():
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, np.r_[np.full(5000, 0.002), np.full(100, 0.4)], (200, 5100))
    found = duplicates.find_duplicates(samples.genotypes(dosages).calls, np.ones(5100, bool), np.arange(200))
    assert (found == -1).all()


def test_whole_blocks_are_counted():
    dosages = samples.alleles(20, 700, missing=0.1).sum(axis=2)
    runs = [np.arange(start, start + 1 + start % 4) for start in range(0, 690, 2)]
    blocks = Blocks([""] * len(runs), np.concatenate(runs), np.cumsum([0, *map(len, runs)]))
    expected = np.mean([~np.isnan(dosages[:, run]).any(axis=1) for run in runs], axis=0)
    assert_allclose(gaps.whole_block_share(samples.genotypes(dosages), blocks), expected)


@pytest.mark.parametrize("neighbours", [28, 500])
def test_chips_of_one_size_are_told_apart_and_strays_go_by_their_calls(neighbours, monkeypatch):
    monkeypatch.setattr(gaps, "_NEIGHBOURS", neighbours)
    dosages = samples.alleles(33, 800, missing=0.02).sum(axis=2)
    dosages[:15, np.arange(800) % 8 != 0] = dosages[15:30, np.arange(800) % 8 != 1] = np.nan
    dosages[30, 400:] = dosages[31, :400] = dosages[32, 20:] = np.nan
    groups = sorted(own.tolist() for own in gaps.by_chip(samples.genotypes(dosages)))
    assert groups == [list(range(15)), list(range(15, 30)), [30, 31], [32]]


def test_an_estimate_is_turned_to_the_given_phase():
    a, b, unknown = ON_FIRST, ON_SECOND, UNPHASED
    herd = samples.genotypes(np.array([[1] * 6, [np.nan] * 6]))

    def with_sides(genotypes, sides):
        return replace(genotypes, phase=Packed.from_codes(np.array([sides, [0] * 6]).T))

    given = with_sides(herd, [unknown, a, unknown, b, unknown, unknown])
    estimate = with_sides(samples.genotypes(np.ones((2, 6))), [a, b, b, b, a, b])
    result = gaps.respect_given(given, estimate, [np.arange(6)], invent=False)
    assert result.phase.codes()[:, 0].tolist() == [b, a, a, b, a, b]
    assert np.isnan(result.dosages()[1]).all()
