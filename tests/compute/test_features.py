"""Each feature matrix against its dense twin, at sizes either side of a tile, a word, a pass and a chunk."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from genomerit.compute import executor
from genomerit.compute.arrays import offsets_of
from genomerit.compute.features import coded, products
from genomerit.compute.features.base import gram_product
from genomerit.compute.features.coded import CentredCounts, CodedMatrix
from genomerit.compute.features.floating import FloatMatrix
from genomerit.compute.features.labelled import LabelMatrix
from genomerit.compute.features.patterns import Patterns
from genomerit.compute.packed import Packed

SIZES = [(1, 1), (2, 15), (15, 16), (17, 63), (63, 64), (64, 65), (65, 129), (257, 300), (9, 16500)]


def check(features, W, tolerance=1e-12):
    rng = np.random.default_rng(0)
    effects, values, gram = rng.normal(size=W.shape[1]), rng.normal(size=len(W)), W @ W.T
    size = max(gram.max(), 1)
    assert features.shape == W.shape
    assert_allclose(features.multiply(effects), W @ effects, atol=1e-12 * size)
    assert_allclose(features.multiply_transposed(values), W.T @ values, atol=1e-11)
    assert_allclose(features.row_squares(), gram.diagonal(), atol=1e-12 * size)
    vectors = rng.normal(size=(len(W), 19))
    product = gram @ vectors
    assert_allclose(gram_product(features, vectors.astype(np.float32)), product, atol=1e-5 * max(abs(product).max(), 1))
    shares = []
    built = features.gram(2.0, shares.append)
    assert_allclose(built, gram / 2, rtol=0, atol=tolerance * size)
    assert_array_equal(built, built.T)
    assert sum(shares) == pytest.approx(1)
    width = -(-len(W) // 3)
    assert_allclose(features.gram(2.0, shares.append, width=width), built[:, :width], rtol=0, atol=tolerance * size)
    view, held = features.around(slice(W.shape[1] // 3, W.shape[1] // 2 + 1))
    assert held.start <= W.shape[1] // 3 <= W.shape[1] // 2 < held.stop
    assert_allclose(view.multiply_transposed(values), W[:, held].T @ values, atol=1e-11)


def random_codes(rows, columns, missing):
    rng = np.random.default_rng([rows, columns])
    return np.where(rng.random((columns, rows)) < missing, 3, rng.integers(0, 3, (columns, rows))).astype(np.uint8), rng


@pytest.mark.parametrize("missing", [0, 0.02, 0.3])
@pytest.mark.parametrize(("rows", "columns"), SIZES)
def test_centred_counts(rows, columns, missing):
    codes, rng = random_codes(rows, columns, missing)
    means, used = rng.uniform(0, 2, columns), rng.random(columns) < 0.9
    W = np.where(codes == 3, 0, codes - means[:, None]).T * used
    check(CentredCounts.of(Packed.from_codes(codes), means, used), W)


@pytest.mark.parametrize(("work", "tolerance"), [(np.inf, 1e-12), (0, 5e-7)], ids=["float64", "float32"])
@pytest.mark.parametrize(("rows", "columns"), SIZES)
def test_any_values(rows, columns, work, tolerance, monkeypatch):
    monkeypatch.setattr(coded, "DOUBLE_PRECISION_WORK", work)
    codes, rng = random_codes(rows, columns, 0.1)
    values = rng.normal(size=(columns, 4))
    check(CodedMatrix(Packed.from_codes(codes), values), np.take_along_axis(values, codes, axis=1).T, tolerance)


def linked_codes(rows):
    """Blocks of 256 columns in which runs of 16, 8 or 4 show few patterns, and one that is spoiled in its last run."""
    rng, few = np.random.default_rng(rows), rows // 12
    runs = [16] * 16 + [8] * 32 + [4] * 64 + [16] * 15 + [1] * 16 + [16] * 17
    codes = [rng.integers(0, 4, (run, few))[:, rng.integers(0, few, rows)] for run in runs]
    return np.concatenate(codes)[:-5].astype(np.uint8), rng


def test_labels_stand_for_the_longest_runs_with_few_patterns():
    words = Packed.from_codes(linked_codes(300)[0]).words[:80]
    found = Patterns.of(words)
    assert found.spans.tolist() == [4, 2, 1, 1, 4]
    for block, span in enumerate(found.spans):
        own = words[16 * block : 16 * block + 16].view(f"u{span}").reshape(16, 300, -1)
        for group, codes in enumerate(own.transpose(0, 2, 1).reshape(-1, 300)):
            assert_array_equal(found.codes[block, group, found.labels[block, group // 4, :, group % 4]], codes)
            assert found.counts[block, group] == len(set(codes))


@pytest.mark.parametrize(("patterns", "span"), [(256, 4), (257, 2)])
def test_a_label_holds_256_patterns(patterns, span):
    numbers = np.arange(2100, dtype=np.uint32) % patterns
    assert Patterns.of(np.tile(numbers % 16 | numbers // 16 << 16, (16, 1))).spans == [span]


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-12), (np.float32, 5e-7)])
def test_linked_columns_give_the_same_bits_among_any_rows(precision, tolerance):
    codes, rng = linked_codes(300)
    values, some = rng.normal(size=(len(codes), 4)), np.arange(7, 300, 23)
    W, features = np.take_along_axis(values, codes, axis=1).T, CodedMatrix(Packed.from_codes(codes), values)
    whole, part = (own.gram(1.0, lambda share: None, precision) for own in (features, features.take_rows(some)))
    assert_allclose(whole, W @ W.T, rtol=0, atol=tolerance * whole.max())
    assert_array_equal(whole[np.ix_(some, some)], part)


def test_linked_counts():
    codes, rng = linked_codes(300)
    codes, means = codes % 3, rng.uniform(0, 2, len(codes))
    check(CentredCounts.of(Packed.from_codes(codes), means, np.ones(len(codes), bool)), (codes - means[:, None]).T)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(("rows", "groups", "most"), [(1, 1, 3), (17, 7, 9), (64, 8, 400), (130, 9, 30), (5, 2100, 5)])
def test_labels(rows, groups, most, missing, dtype):
    rng = np.random.default_rng([rows, groups])
    sizes = rng.integers(2, most + 1, groups)
    labels = rng.integers(1, sizes[:, None, None], (groups, rows, 2)) * (rng.random((groups, rows, 1)) >= missing)
    means = [rng.random(size) * (np.arange(size) > 1) for size in sizes]
    counts = [
        (own[:, :, None] == np.arange(size)).sum(axis=1) * (np.arange(size) > 1)
        for own, size in zip(labels, sizes, strict=True)
    ]
    W = np.hstack([(count - mean) * (own[:, :1] > 0) for count, mean, own in zip(counts, means, labels, strict=True)])
    check(LabelMatrix(labels.astype(dtype), offsets_of(sizes), np.concatenate(means)), W)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (65, 129), (9, 4200)])
def test_amounts(rows, columns):
    codes, rng = random_codes(rows, columns, 0.1)
    stored, centres = rng.integers(0, 255, (columns, rows)).astype(np.uint8), rng.uniform(0, 2, columns)
    W = np.where(codes == 3, 0, stored / 127 - centres[:, None]).T
    check(FloatMatrix(stored, Packed.from_codes(codes), np.full(columns, 1 / 127), centres), W)


def test_many_vectors_in_double_precision_over_several_tiles(monkeypatch):
    monkeypatch.setattr(products, "_TILE_ROWS", 16)
    codes, rng = random_codes(70, 90, 0.1)
    values, vectors = rng.normal(size=(90, 4)), rng.normal(size=(70, 9))
    W = np.take_along_axis(values, codes, axis=1).T
    assert_allclose(gram_product(CodedMatrix(Packed.from_codes(codes), values), vectors), W @ W.T @ vectors, atol=1e-10)


@pytest.mark.parametrize("rows", [3, 20], ids=["by bytes", "by words"])
def test_integer_sums_do_not_overflow_on_identical_homozygotes(rows):
    columns = 70_000
    counts = CentredCounts.of(Packed.from_codes(np.full((columns, rows), 2)), np.zeros(columns), np.ones(columns, bool))
    assert_array_equal(counts.gram(1.0, lambda share: None), np.full((rows, rows), 4 * columns))
    labels = LabelMatrix(np.full((columns, rows, 2), 2, np.uint16), 3 * np.arange(columns + 1), np.zeros(3 * columns))
    assert_array_equal(labels.gram(1.0, lambda share: None), np.full((rows, rows), 4 * columns))


def test_threads_change_no_bit():
    codes, rng = random_codes(600, 9000, 0.01)
    features = CentredCounts.of(Packed.from_codes(codes), rng.uniform(0, 2, 9000), np.ones(9000, bool))
    results = []
    for threads in (1, 3):
        with executor.using_threads(threads):
            many = gram_product(features, np.eye(600, 3, dtype=np.float32))
            results.append((features.gram(1.0, lambda share: None), features.multiply(np.sin(np.arange(9000))), many))
    for one, three in zip(*results, strict=True):
        assert_array_equal(one, three)


def test_kernels_are_right_without_the_processors_own_vector_instructions(tmp_path):
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "65-129-0.02 or 65-129-float32 or 130-9-30-0.2-uint16 or dominance-50-33-0.02-True"
    files = __file__, Path(__file__).parents[1] / "bayes/test_sweep.py"
    arguments = [sys.executable, "-m", "pytest", *files, "-n0", "-k", chosen, "-p", "no:cacheprovider"]
    done = subprocess.run(arguments, env=plain, capture_output=True, text=True, check=False)
    assert "4 passed" in done.stdout, done.stdout
