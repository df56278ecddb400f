"""The compiled sweep and its conditionals against one-column-at-a-time arithmetic in float64."""

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

import genomerit as gm
from genomerit.bayes import conditionals
from genomerit.bayes.columns import Regressors
from genomerit.bayes.conditionals import Mixture
from genomerit.compute.sweep import Draws
from genomerit.compute.variates import random_bits
from genomerit.data.blocks import parse_rule
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import CODINGS

f32 = np.float32


def regressors_and_matrix(kind, individuals, markers, missing, rng):
    rows = np.sort(rng.choice(individuals, individuals - 3, replace=False))
    weights = rng.uniform(0.2, 3, len(rows))
    if kind == "levels":
        return Regressors.of_levels(rows, individuals, weights), np.eye(individuals)[rows]
    phased = samples.alleles(individuals, markers, missing)
    herd = samples.genotypes(phased)
    if kind == "fractions":
        herd, kind = gm.Genotypes.from_array(phased.sum(axis=2) * 0.8 + 0.4 * rng.random(phased.shape[:2])), "additive"
    features = CODINGS[kind].learn(herd, CodingSettings(parse_rule("9snp")))[1]
    regressors = Regressors.of(features, rows, weights)
    columns = np.eye(features.shape[1])[regressors.features]
    return regressors, np.column_stack([features.multiply(column) for column in columns])[rows]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("kind", "individuals", "markers", "missing"),
    [
        ("additive", 8, 1, 0),
        ("additive", 35, 16, 0),
        ("additive", 36, 49, 0.01),
        ("additive", 67, 47, 0.3),
        ("additive", 8300, 17, 0.01),
        ("dominance", 50, 33, 0),
        ("dominance", 50, 33, 0.02),
        ("dominance", 50, 33, 0.2),
        ("haplotype", 150, 40, 0),
        ("haplotype", 150, 40, 0.02),
        ("fractions", 41, 20, 0.1),
        ("levels", 37, 0, 0),
    ],
)
def test_a_sweep_is_plain_gibbs(kind, individuals, markers, missing, backward):
    rng = np.random.default_rng([individuals, markers])
    regressors, W = regressors_and_matrix(kind, individuals, markers, missing, rng)
    w, size = regressors.weights, W.shape[1]
    X = W - w @ W / w.sum()
    effects, residual = rng.normal(size=size) * (rng.random(size) < 0.6) / 3, rng.normal(size=len(w))
    assert_allclose(regressors.squares, w @ X**2, rtol=1e-4, atol=1e-4)
    assert_allclose(regressors.values(effects), W @ effects, atol=2e-4)

    spreads = (1 / (np.array([[30], [3]]) + 0.7 * w @ X**2)).astype(f32)
    given = spreads, rng.normal(-1, 2, (2, size)).astype(f32), rng.normal(size=size).astype(f32)
    draws, work = (
        Draws(*given, np.empty(size, f32), np.empty(size, np.uint8), effects.astype(f32)),
        regressors.workspace(),
    )
    work.residual[: len(w)] = w * residual
    regressors.sweep(0.7, backward, draws, work)

    classes = np.empty(size)
    for j in range(size)[:: -1 if backward else 1]:
        residual += X[:, j] * effects[j]
        score = 0.7 * X[:, j] @ (w * residual)
        classes[j] = c = np.argmax([0, *(draws.biases[:, j] + score**2 * spreads[:, j] / 2)])
        effects[j] = score * spreads[c - 1, j] + np.sqrt(spreads[c - 1, j]) * draws.normals[j] if c else 0
        residual -= X[:, j] * effects[j]
    assert_array_equal(draws.classes, classes)
    assert_allclose(draws.effects, effects, atol=5e-4)
    assert_allclose(work.residual[: len(w)] / w, residual, atol=2e-3)


def exact_log_terms(mixture, squares, precision, scores):
    """log(weight × Bayes factor) of every class, the null one first, and the conditional variances."""
    variances = mixture.unit * mixture.relative[1:, None] * mixture.local.astype(float)
    spreads = variances / (1 + variances * squares * precision)
    logs = np.log(mixture.weights)[1:, None] + (scores.astype(float) ** 2 * spreads + np.log(spreads / variances)) / 2
    return np.vstack([np.full(len(scores), np.log(mixture.weights[0])), logs]), spreads


@pytest.mark.parametrize("weights", [(0.9999, 1e-4), (1e-3, 0.999), (0.9, 0.06, 0.03, 0.01)])
def test_evidence_and_moments_even_for_a_major_gene(weights):
    rng, size, classes = np.random.default_rng(0), 200_000, len(weights) - 1
    relative, local = np.array([0.0, 1, 10, 100])[: classes + 1], rng.gamma(3, 1 / 3, size).astype(f32)
    mixture = Mixture(np.array(weights), relative, 1e-4, local)
    squares = rng.uniform(0, 800, size).astype(f32)
    scores = (rng.normal(size=size) * np.sqrt(2 * squares)).astype(f32)
    scores[:3] = 900, -20_000, 3e7
    logs, spreads = exact_log_terms(mixture, squares, 2.0, scores)
    exact = logsumexp(logs, axis=0)
    scratch, shares, sums = np.empty(size, f32), np.empty((classes, size), f32), np.zeros((3, size), f32)
    assert conditionals.log_evidence(mixture, squares, 2.0, scores, shares, scratch) == pytest.approx(
        exact.sum(), abs=2e-3
    )
    conditionals.add_moments(scores, spreads.astype(f32), shares, sums)
    chances, means = np.exp(logs - exact)[1:], scores * spreads
    assert_allclose(sums, np.sum(chances * [means, means**2 + spreads, means * 0 + 1], axis=1), rtol=1e-4, atol=1e-9)


def test_classes_are_chosen_with_their_conditional_probabilities():
    size, rng = 400_000, np.random.default_rng(0)
    mixture = Mixture(np.array([0.97, 0.02, 0.009, 0.001]), np.array([0, 0.01, 0.1, 1]), 0.1, np.full(size, 1.3, f32))
    squares, (spreads, biases) = np.full(size, 300, f32), np.empty((2, 3, size), f32)
    conditionals.fill_choices(mixture, squares, 2.0, random_bits(rng, 4 * size), spreads, biases)
    chosen = np.vstack([np.zeros(size), biases + 60.0**2 * spreads / 2]).argmax(axis=0)
    logs = exact_log_terms(mixture, squares, 2.0, np.full(size, 60))[0][:, 0]
    assert stats.chisquare(np.bincount(chosen), size * np.exp(logs - logsumexp(logs))).pvalue > 1e-3
