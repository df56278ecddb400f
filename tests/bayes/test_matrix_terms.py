"""Genetic terms without features, against the mixed model's dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
import samples
from scipy import sparse, stats

import genomerit as gm
from genomerit.bayes import estimator
from genomerit.bayes.burn_in import Fixed
from genomerit.bayes.driver import Plan
from genomerit.bayes.priors import PriorSettings
from genomerit.model.problem import Environments, Problem, RandomEffect
from genomerit.tasks.solving.checkpoints import fingerprint
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import learn_term
from genomerit.terms.kernel import GivenTerm

SIZE = 40


def problem_of(with_markers, rank=60):
    """Some individuals have two records, and the first and last few have none."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(SIZE, rank)) + 2 * rng.normal(size=(8, rank))[np.arange(SIZE) % 8] + 1
    terms = [GivenTerm("given", factors @ factors.T / rank / 6, True)]
    if with_markers:
        herd = samples.genotypes(samples.alleles(SIZE, 32))
        terms.append(learn_term("additive", herd, CodingSettings(None), "diagonal")[1])
    who = rng.permutation(np.r_[4:32, 10:20])
    X = sparse.csr_array(np.column_stack([np.ones(len(who)), rng.normal(size=len(who))]))
    y, effects = 3 * (rng.normal(size=len(who)) + factors[who, 0]), tuple(RandomEffect(term, who) for term in terms)
    return Problem("y", y, rng.uniform(0.5, 4, len(who)), X, sparse.eye_array(2).tocsr(), effects)


def sample(problem, known=None, seed=1, method="bayes-ridge", samples=400):
    plan = Plan(chains=1, burn_in=Fixed(50), samples=samples)
    return estimator.estimate(problem, estimator.Sampler(method, PriorSettings(), plan, seed), known)


@pytest.mark.parametrize(("with_markers", "rank"), [(False, 5), (True, 60)])
def test_known_variances_give_blup_for_every_level(with_markers, rank):
    problem = problem_of(with_markers, rank)
    known = {name: {"given": 6, "additive": 3, "residual": 9}[name] for name in problem.variance_names}
    X, who, terms = problem.design.toarray(), problem.effects[0].levels, problem.genetic_terms
    each = {term.name: known[term.name] * term.dense() for term in terms}
    G = sum(each.values())
    inverse = np.linalg.inv(G[np.ix_(who, who)] + np.diag(9 / problem.weights))
    fixed = np.linalg.solve(X.T @ inverse @ X, X.T @ inverse)
    P = inverse - inverse @ X @ fixed
    exact = [fixed @ problem.y]
    for K in (each["given"], G):
        explained = np.diag(K[:, who] @ P @ K[who])
        exact += [K[:, who] @ P @ problem.y, explained / K.diagonal(), np.sqrt(K.diagonal() - explained)]

    def run(seed):
        found = sample(problem, known, seed)
        values = [term.values(found.effects[term.name]) for term in terms]
        numbers = [found.fixed]
        for name, own in (("given", values[0]), ("total", sum(values))):
            numbers += [own, found.reliabilities[name], found.posterior.value_sds[name]]
        return np.concatenate(numbers)

    runs, exact = np.array([run(seed) for seed in range(12)]), np.concatenate(exact)
    error = stats.sem(runs)
    assert np.max(abs(runs.mean(axis=0) - exact) / error) < stats.t.isf(1e-3 / 2 / len(exact), len(runs) - 1)
    assert np.median(error) < 0.03, "the runs are too short to show anything"


def test_a_mixture_is_for_the_markers_alone():
    found = sample(problem_of(with_markers=True), method="bayes-cpi", samples=200)
    assert found.diagnostics["priors"]["given"]["effects"] == "normal"
    assert found.diagnostics["null_share"]["sd"] > 0
    assert set(found.shares) == set(found.posterior.draws) == {"additive"}
    assert found.variances["genetic"].variance == pytest.approx(
        found.variances["given"].variance + found.variances["additive"].variance
    )


def test_one_cell_of_the_matrix_changes_the_fingerprint():
    problem, other = problem_of(with_markers=False), problem_of(with_markers=False)
    assert fingerprint(problem, None) == fingerprint(other, None) != fingerprint(replace(other, ordinal=True), None)
    other.genetic_terms[0].matrix[-1, -1] += 0.001
    assert fingerprint(problem, None) != fingerprint(other, None)


def test_what_the_samplers_cannot_fit_is_refused_by_name():
    problem = problem_of(with_markers=False)
    with pytest.raises(gm.InputError, match="--environment"):
        sample(replace(problem, environments=Environments(("a",), np.zeros(len(problem.y), int))))
    with pytest.raises(gm.InputError, match="maternal"):
        sample(replace(problem, effects=(*problem.effects, replace(problem.effects[0], label="maternal"))))
    problem.genetic_terms[0].matrix[5, 5] = -1
    with pytest.raises(gm.InputError, match="not a covariance"):
        sample(problem)
