"""The sparse equations against the dense backend, which has its own twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pedigrees import random_pedigree, selfed_lines, single_step
from scipy import linalg

from genomerit.data.pedigree import Pedigree
from genomerit.model.problem import Environments, Problem, RandomEffect
from genomerit.reml import estimator
from genomerit.reml.equations.propagation import Nursing, Propagation
from genomerit.reml.equations.solver import EquationSolver, suits
from genomerit.terms.fixed import FixedCoding, Predictors
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.term import GroupTerm

SIZE = 240


def model(*features, seed=0):
    rng = np.random.default_rng(seed)
    pedigree = selfed_lines(3, 78) if "selfed" in features else random_pedigree(SIZE, seed)
    term = PedigreeTerm("pedigree", pedigree, rng.permutation(SIZE))
    if "single-step" in features:
        term = single_step(pedigree, 50, seed)[0]
    animals = rng.choice(SIZE, 330 if "repeats" in features else 200, replace="repeats" in features)
    dams = np.append(np.argsort(term.positions), -1)[pedigree.dams[term.positions[animals]]]
    if "fostered" in features:
        dams[::10] = dams[::10][::-1]
    cows, root = GroupTerm("permanent", np.arange(SIZE)), np.linalg.cholesky(term.dense())
    problems, mothers = [], GroupTerm("dam", np.arange(SIZE))
    for trait in ("milk", "fat")[: 1 + ("joint" in features)]:
        rows = np.flatnonzero(rng.random(len(animals)) < 0.85)
        direct, maternal = (root @ rng.normal(size=(SIZE, 2))).T * ("no variance" not in features)
        y = (direct[animals] + rng.normal(size=len(animals)))[rows]
        effects, environments = [RandomEffect(term, animals[rows])], None
        if "maternal" in features:
            effects.append(RandomEffect(term, dams[rows], "maternal", correlated_with=term.name))
            y += np.append(maternal, 0)[dams[rows]]
        if "dam" in features:
            effects.append(RandomEffect(mothers, dams[rows]))
        if "repeats" in features:
            effects.append(RandomEffect(cows, animals[rows]))
            y += rng.normal(size=SIZE)[animals[rows]]
        if "environments" in features:
            environments = Environments(("dry", "wet"), rows % 2)
            for k, name in enumerate(environments.names):
                levels = np.where(rows % 2 == k, animals[rows], -1)
                effects.append(RandomEffect(term, levels, f"{term.name}:{name}", pooled="gxe"))
        herds = rng.integers(0, 6, len(rows)).astype(str).astype(object)
        predictors = Predictors(len(rows), {"herd": herds}, {"age": rng.normal(30, 3, len(rows))})
        coding, weights = FixedCoding.learn(predictors), rng.uniform(0.5, 2, len(animals))[rows]
        design = coding.design(predictors)[0]
        problems.append(Problem(trait, 50 + y, weights, design, coding.reporting(), tuple(effects), environments, rows))
    return problems


def variances_of(estimates):
    if estimates[0].joint:
        return estimates[0].joint.covariances
    return estimator.as_matrices({name: own.variance for name, own in estimates[0].variances.items()})


def assert_same_solutions(found, expected, atol):
    assert_allclose(found.fixed, expected.fixed, atol=atol)
    for name, effects in expected.effects.items():
        assert_allclose(found.effects[name], effects, atol=atol)


@pytest.mark.parametrize(
    "features",
    [
        (),
        ("no variance",),
        ("repeats",),
        ("maternal", "single-step"),
        ("environments",),
        ("joint", "single-step", "repeats"),
    ],
    ids=str,
)
def test_the_equations_give_the_dense_answers(features):
    problems = model(*features)
    assert suits(*problems)
    expected = estimator.estimate_jointly(problems, None, None, True)
    for found, own in zip(EquationSolver(problems, estimating=True).estimate(None, None), expected, strict=True):
        assert found.diagnostics["converged"]
        assert found.diagnostics["at_boundary"] == own.diagnostics["at_boundary"]
        assert_allclose(found.diagnostics["log_likelihood"], own.diagnostics["log_likelihood"], atol=1e-7)
        for name, variance in own.variances.items():
            assert_allclose(list(vars(found.variances[name]).values()), list(vars(variance).values()), atol=1e-5)
        assert_same_solutions(found, own, 1e-5)
        assert_allclose(found.fixed_se, own.fixed_se, rtol=1e-5)
        for name, reliabilities in own.reliabilities.items():
            assert_allclose(found.reliabilities[name], reliabilities, atol=1e-5)
    known = variances_of(expected)
    for found, own in zip(EquationSolver(problems, False, False).estimate(known, None), expected, strict=True):
        assert_same_solutions(found, own, 1e-6)
        assert found.diagnostics["reliabilities"] == "approximate"


def test_first_steps_by_probes_reach_the_same_optimum(monkeypatch):
    problems = model("single-step", "repeats")
    (expected,) = EquationSolver(problems, estimating=True).estimate(None, None)
    monkeypatch.setattr("genomerit.reml.equations.direct.probe_bytes", lambda *_: 1)
    (found,) = EquationSolver(problems, estimating=True).estimate(None, None)
    assert found.diagnostics["path"][1] != expected.diagnostics["path"][1]
    assert_same_solutions(found, expected, 1e-5)


def test_many_unknowns_alone_do_not_make_reliabilities_approximate(monkeypatch):
    monkeypatch.setattr("genomerit.reml.equations.solver.MOST_EXACT_UNKNOWNS", SIZE // 2)
    assert EquationSolver(model(), estimating=False).exact
    assert not EquationSolver(model(), estimating=False, with_reliabilities=False).exact
    monkeypatch.setattr("genomerit.reml.equations.solver.MOST_EXACT_OPERATIONS", SIZE)
    assert not EquationSolver(model(), estimating=False).exact


def test_long_selfing_does_not_slow_conjugate_gradients():
    problems, known = model("selfed"), estimator.as_matrices({"pedigree": 1, "residual": 1})
    (found,) = EquationSolver(problems, False, False, False).estimate(known, None)
    assert found.diagnostics["steps"] < 30
    assert_same_solutions(found, estimator.estimate_jointly(problems, known, None, False)[0], 1e-6)


def test_a_singular_g_does_not_suit():
    (problem,) = model()
    singular = single_step(random_pedigree(SIZE, 0), 50, 0, blend=0, tuning="none")[0]
    effects = (RandomEffect(singular, problem.effects[0].levels),)
    assert not suits(Problem(**{**vars(problem), "effects": effects}))


@pytest.mark.parametrize("features", [("single-step",), ("joint", "repeats")], ids=str)
def test_approximate_reliabilities_follow_the_exact_ones(features):
    problems, rng = model(*features), np.random.default_rng(0)
    known = {name: np.eye(len(problems)) + rng.uniform(0, 0.5) for name in problems[0].variance_names}
    exact, rough = (
        EquationSolver(problems, False, own).candidate_reliabilities(known, 0).by_trait[0]["breeding_value"]
        for own in (True, False)
    )
    assert np.corrcoef(exact, rough)[0, 1] > 0.97
    assert abs(np.mean(rough - exact)) < 0.03


@pytest.mark.parametrize("features", [("maternal",), ("maternal", "dam", "joint"), ("maternal", "fostered")], ids=str)
def test_approximate_reliabilities_see_that_a_dams_two_effects_are_confounded(features):
    problems = model(*features)
    known = {name: np.eye(len(problems)) * (-0.3 if "covariance" in name else 1) for name in problems[0].variance_names}
    exact, rough = (
        EquationSolver(problems, False, own).candidate_reliabilities(known, 0).by_trait[0] for own in (True, False)
    )
    for name in ("breeding_value", "maternal"):
        assert np.corrcoef(exact[name], rough[name])[0, 1] > 0.97
        assert abs(np.mean(rough[name] - exact[name])) < 0.03


def test_propagation_is_exact_with_the_dams_gifts():
    """Two inherited effects and one that is not, of which two mixtures reach the offspring's records."""
    sires, dams = np.array([-1, -1, -1, 0, 0, 2, -1, 5, 5]), np.array([-1, -1, -1, 1, 1, 1, 3, 5, 5])
    pedigree, rng = Pedigree(np.arange(9), sires, dams), np.random.default_rng(0)
    gifts, roots = rng.normal(size=(2, 3)), rng.normal(size=(9, 5)) * (dams >= 0)[:, None]
    design = np.zeros((9, 9, 3))
    design[np.arange(9), np.arange(9)], design[np.arange(9), dams] = roots[:, :3], roots[:, 3:] @ gifts
    prior = np.kron(pedigree.inverse.toarray(), np.diag([1, 1, 0])) + np.diag(np.tile([0, 0, 1], 9))
    errors = np.linalg.inv(prior + design.reshape(9, -1).T @ design.reshape(9, -1))
    found = Propagation(pedigree, 2, Nursing(gifts, roots[:, :, None] * roots[:, None])).errors(np.zeros((9, 2, 2)), 4)
    assert_allclose(found, [errors[k : k + 2, k : k + 2] for k in range(0, 27, 3)], atol=1e-12)


def test_propagation_is_exact_without_loops():
    """Full sibs, half sibs, a single known parent and a selfed plant, with two effects each."""
    sires, dams = np.array([-1, -1, -1, 0, 0, 0, 3, 5, 5]), np.array([-1, -1, -1, 1, 1, 2, -1, 5, 5])
    pedigree, roots = Pedigree(np.arange(9), sires, dams), np.random.default_rng(0).normal(size=(9, 2, 1))
    information = roots @ roots.transpose(0, 2, 1)
    errors = np.linalg.inv(np.kron(pedigree.inverse.toarray(), np.eye(2)) + linalg.block_diag(*information))
    expected = [errors[k : k + 2, k : k + 2] for k in range(0, 18, 2)]
    assert_allclose(Propagation(pedigree, 2).errors(information, 4), expected, atol=1e-12)
