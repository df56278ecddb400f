"""The estimator alone, on awkward problems with kernels given outright."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import twins
from numpy.testing import assert_allclose
from scipy import sparse

import genomerit as gm
from genomerit.model.problem import Problem, RandomEffect
from genomerit.reml import estimator
from genomerit.reml.dense import cholesky
from genomerit.reml.likelihood import evaluate
from genomerit.reml.standardise import standardised
from genomerit.terms.term import GenomicTerm


@dataclass
class DenseFeatures:
    W: np.ndarray

    @property
    def shape(self):
        return self.W.shape

    def multiply(self, effects):
        return self.W @ effects

    def multiply_transposed(self, values):
        return self.W.T @ values


def problem_of(y, features, weights=None, levels=None, covariates=()):
    levels = np.arange(len(y)) if levels is None else levels
    X, weights = np.column_stack([np.ones(len(y)), *covariates]), np.ones(len(y)) if weights is None else weights
    terms = [GenomicTerm(f"term{k}", DenseFeatures(W), 1.0, True, W @ W.T) for k, W in enumerate(features)]
    effects = tuple(RandomEffect(term, levels) for term in terms)
    problem = Problem("y", y, weights, sparse.csr_array(X), sparse.csr_array(np.eye(X.shape[1])), effects)
    Z = np.eye(len(features[0]))[levels]
    return problem, twins.MixedModel(y, X, [Z] * len(terms), [term.matrix for term in terms], weights)


def solve(problem):
    found = estimator.estimate(problem, None, None, True)
    return found, np.array([found.variances[name].variance for name in problem.variance_names])


def markers(rng, individuals, count):
    W = rng.binomial(2, 0.4, (individuals, count)).astype(float)
    return (W - W.mean(axis=0)) / np.sqrt(0.48 * count)


@pytest.fixture(params=[10**6, 0], ids=["float64", "float32"])
def either_route(request, monkeypatch):
    monkeypatch.setattr(cholesky, "LARGE_ROWS", request.param)


@pytest.mark.parametrize("seed", range(20))
def test_random_problems(seed, either_route):
    rng = np.random.default_rng(seed)
    size, count = rng.choice([15, 30, 60]), rng.choice([8, 40, 200])
    features = [markers(rng, size, count) for _ in range(rng.integers(1, 4))]
    features[-1] = features[0] + rng.choice([0.01, 1, 10]) * features[-1]
    levels = np.repeat(np.arange(size), rng.integers(1, rng.choice([2, 4]), size))
    weights = np.exp(rng.choice([0, 1, 3]) * rng.normal(size=len(levels)))
    y = sum(rng.choice([0, 1]) * W @ rng.normal(size=count) for W in features)[levels]
    y += rng.choice([0.1, 1]) * rng.normal(size=len(y)) / np.sqrt(weights)
    problem, model = problem_of(y, features, weights, levels, [rng.normal(size=len(y))])
    found, theta = solve(problem)
    values, reliabilities = model.blup(theta, range(len(features)))
    assert found.diagnostics["converged"]
    assert found.diagnostics["log_likelihood"] == pytest.approx(model.log_likelihood(theta), abs=1e-3)
    assert model.log_likelihood(theta) > model.log_likelihood(model.maximum()) - 1e-3
    assert_allclose(sum(W @ found.effects[f"term{k}"] for k, W in enumerate(features)), values, atol=1e-5)
    assert_allclose(found.reliabilities["total"], reliabilities, atol=1e-4)


def best_on_a_grid(model):
    """With one kernel, the best scale for each ratio of the two variances is known."""
    shapes = [np.array([ratio, 1]) for ratio in (0, *np.logspace(-6, 5, 45))]
    scaled = [own * (model.y @ model.at(own)[1] @ model.y) / (len(model.y) - model.X.shape[1]) for own in shapes]
    return max(map(model.log_likelihood, scaled))


def test_tiny_samples_reach_the_highest_of_their_peaks():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        W = markers(rng, 7, 6) * np.logspace(-1, 1, 6)
        problem, model = problem_of(rng.normal(size=7), [W])
        assert model.log_likelihood(solve(problem)[1]) > best_on_a_grid(model) - 1e-3


def test_weights_that_split_the_records_reach_the_higher_peak(herd):
    W = twins.additive(herd.dosages)[:140] / 7
    problem, model = problem_of(herd.records["y"].to_numpy()[:140], [W], np.where(np.arange(140) < 100, 1e6, 1))
    assert model.log_likelihood(solve(problem)[1]) > best_on_a_grid(model) - 1e-3


@pytest.mark.parametrize("heavy", [1, 3, 20])
def test_records_of_overwhelming_weight_are_simply_exact(heavy, either_route):
    rng = np.random.default_rng(0)
    W, exact = markers(rng, 80, 100), np.arange(80) < heavy
    y = W @ rng.normal(size=100) + rng.normal(size=80) * ~exact
    problem, model = problem_of(y, [W], np.where(exact, 1e11, 1))
    found, theta = solve(problem)
    assert found.diagnostics["at_boundary"] == []
    assert_allclose(theta, model.maximum(), rtol=1e-3)


def test_weights_beyond_working_precision_are_refused():
    rng = np.random.default_rng(0)
    weights, covariate = np.where(np.arange(30) == 0, 1e40, 1), np.arange(1.0, 31)
    with pytest.raises(gm.InputError, match="weights less extreme"):
        solve(problem_of(rng.normal(size=30), [markers(rng, 30, 20)], weights, covariates=[covariate])[0])


def test_terms_that_differ_are_not_confounded_by_the_records_values():
    """The groups' means are equal, so their variance is zero, and yet it can be estimated."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=(4, 15))
    found, theta = solve(problem_of((y - y.mean(axis=1, keepdims=True)).ravel(), [np.eye(4).repeat(15, axis=0)])[0])
    assert (found.diagnostics["confounded"], found.diagnostics["converged"], theta[0]) == ([], True, 0)


def test_more_variances_than_contrasts_get_errors_that_say_so():
    rng = np.random.default_rng(0)
    found, theta = solve(problem_of(rng.normal(size=4), [markers(rng, 4, 9) for _ in range(3)])[0])
    assert found.variances["residual"].se > 100 * theta.sum()


def test_candidates_get_full_precision_where_the_records_are_nearly_exact(either_route):
    rng = np.random.default_rng(0)
    W = markers(rng, 230, 199) * np.logspace(-3, 0, 199)
    problem, model = problem_of(rng.normal(size=200), [W])
    blank = replace(problem, y=np.zeros(200))
    known = estimator.as_matrices({"term0": 1, "residual": 2e-7})
    found = estimator.candidate_reliabilities([blank], known, 200).by_trait[0]
    assert_allclose(1 - found["total"], 1 - model.blup(np.array([1, 2e-7]), [0])[1][200:], rtol=1e-2)


def test_known_variances_with_a_fixed_effect_for_every_record(either_route):
    rng = np.random.default_rng(0)
    problem, _ = problem_of(np.array([1.0, 4, 2]), [markers(rng, 3, 9)], covariates=np.eye(3)[1:])
    found = estimator.estimate(problem, {"term0": 1, "residual": 1}, None, True)
    assert_allclose(found.fixed, [1, 3, 1], atol=1e-6)
    assert_allclose([*found.effects["term0"], *found.reliabilities["total"]], 0, atol=1e-6)


def test_a_likelihood_lost_in_rounding_is_not_believed(either_route):
    rng = np.random.default_rng(0)
    system = standardised(problem_of(rng.normal(size=40), [markers(rng, 40, 3)])[:1])
    for variance in np.logspace(10, 17, 40):
        point = evaluate(cholesky.CholeskyBackend(system), np.array([variance, 1]))
        if point is not None:  # yᵀPy is the sum of squares that the three markers leave
            left = np.linalg.lstsq(system.random[0].term.features.W, system.y)[1][0]
            assert system.y @ point.projected == pytest.approx(left, rel=0.01)
