"""Several traits, environments and maternal effects, against V written out entry by entry."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from written_out import Twin, drawn, fitted, kernel, problem, some_of, trials

import genomerit as gm
from genomerit.model.problem import Environments, RandomEffect, within
from genomerit.reml import estimator
from genomerit.reml.dense import cholesky, environments, routes
from genomerit.reml.dense.rotated import RotatedBackend
from genomerit.reml.standardise import standardised
from genomerit.terms.kernel import GivenTerm
from genomerit.terms.term import GroupTerm


@dataclass(eq=False)
class Vast:
    """Like a pedigree, it gives blocks of its matrix but never the whole."""

    term: GivenTerm
    name, heritable = "additive", True

    def __post_init__(self):
        for name in ("size", "apply", "diagonal", "block", "effects", "values"):
            setattr(self, name, getattr(self.term, name))

    def dense(self):
        raise MemoryError


def traits_on_one_kernel(seed, genetic, share=1.0, size=80, candidates=12, weighted=False):
    rng = np.random.default_rng(seed)
    effects = [RandomEffect(kernel(rng, size + candidates), rng.permutation(size + candidates)[:size])]
    weights = np.exp(rng.normal(size=size) / 2) if weighted else None
    problems = [problem(rng, f"t{k}", some_of(rng, size, share), effects, weights, k) for k in range(len(genetic))]
    return drawn(rng, problems, additive=genetic, residual=0.3 + 0.5 * np.eye(len(genetic)))


def test_traits_with_their_own_records_effects_and_weights(tolerance):
    rng = np.random.default_rng(0)
    animals = np.repeat(np.arange(44), rng.integers(1, 4, 44))
    terms = [kernel(rng, 48), kernel(rng, 48, "dominance", False), GroupTerm("permanent", np.arange(44))]
    effects = [RandomEffect(term, animals) for term in terms]
    effects.append(RandomEffect(GroupTerm("pen", np.arange(7)), rng.integers(7, size=len(animals))))
    problems = [
        problem(rng, trait, some_of(rng, len(animals), 0.8), own, np.exp(rng.normal(size=len(animals)) / 2), k)
        for k, (trait, own) in enumerate({"a": effects[:3], "b": effects}.items())
    ]
    C = np.array([[1, 4], [4, 100]])
    problems = drawn(rng, problems, additive=C, dominance=C / 2, permanent=C / 2, pen=C, residual=C)
    estimates, _ = fitted(problems)
    Twin(problems).check(estimates, tolerance)
    assert [own.term for own in estimates[0].correlations] == [
        "additive",
        "dominance",
        "permanent",
        "genetic",
        "residual",
    ]


@pytest.mark.parametrize(("share", "weighted", "candidates"), [(1, False, 12), (0.93, True, 12), (1, True, 200)])
def test_the_rotation_gives_what_the_dense_backend_does(share, weighted, candidates):
    problems = traits_on_one_kernel(1, 0.5 + np.eye(3), share, 60, candidates, weighted)
    assert isinstance(routes.direct(problems), RotatedBackend)
    quick, slow = fitted(problems)[0], fitted(problems, solver=cholesky.CholeskyBackend.of)[0]
    Twin(problems).check(quick)
    assert_allclose(quick[0].joint.covariances["additive"], slow[0].joint.covariances["additive"], atol=1e-4)


def test_records_in_different_rows_or_with_different_weights_are_not_rotated():
    first, second = traits_on_one_kernel(0, np.eye(2))
    for other in (replace(second, rows=second.rows + 80), replace(second, rows=np.roll(second.rows, 1))):
        assert isinstance(routes.direct([first, other]), cholesky.CholeskyBackend)
    reweighted = replace(second, weights=np.linspace(1, 2, 80))
    assert isinstance(routes.direct([first, reweighted]), cholesky.CholeskyBackend)


def test_single_traits_share_a_decomposition_and_keep_their_answers():
    problems = traits_on_one_kernel(2, np.eye(4), 0.95, weighted=True)
    problems.append(replace(traits_on_one_kernel(2, np.eye(1), 0.5, weighted=True)[0], trait="few"))
    few = problems[-1]
    problems[-1] = replace(few, effects=(replace(few.effects[0], term=problems[0].effects[0].term),))
    solvers = routes.direct_for_each(problems, [True] * 5)
    assert [solver is None for solver in solvers] == [False] * 4 + [True]
    knowns = [{"additive": 1, "residual": 2}, None, None, None, None]
    for own, known, found in zip(problems, knowns, estimator.estimate_each(problems, knowns, None, True), strict=True):
        Twin([own]).check([found], estimated=known is None)


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 5])
def test_optima_on_the_boundary_are_true_ones(seed):
    genetic = [np.ones((3, 3)), np.diag([1.0, 0, 0]), np.zeros((3, 3))][seed % 3]
    problems = traits_on_one_kernel(seed, genetic, share=1 if seed < 3 else 0.8, size=60)
    estimates, warnings = fitted(problems)
    Twin(problems).check(estimates)
    assert np.linalg.eigvalsh(estimates[0].joint.covariances["additive"])[0] < 1e-12
    assert any("boundary" in warning for warning in warnings)


def test_errors_of_correlations_by_the_delta_method():
    (first, _), _ = fitted(traits_on_one_kernel(3, 0.5 + np.eye(2)))
    theta = np.concatenate([own[np.triu_indices(2)] for own in first.joint.covariances.values()])
    for row, at in zip(first.correlations, (0, 0, 3), strict=True):
        correlation = lambda t, at=at: t[at + 1] / np.sqrt(t[at] * t[at + 2])  # noqa: E731
        slope = np.array([(correlation(theta + step) - correlation(theta - step)) / 2e-6 for step in 1e-6 * np.eye(6)])
        error = np.sqrt(slope @ first.diagnostics["variance_covariance"] @ slope)
        assert_allclose(
            [row.covariance, row.correlation, row.se], [theta[at + 1], correlation(theta), error], rtol=1e-6
        )


def test_traits_that_share_no_row_hold_their_residual_covariance_at_zero():
    rng = np.random.default_rng(0)
    effects = [RandomEffect(kernel(rng, 120), np.arange(120))]
    problems = [problem(rng, trait, np.arange(k, 120, 2), effects) for k, trait in enumerate(["milk", "fertility"])]
    problems = drawn(rng, problems, additive=0.6 + np.eye(2), residual=2 * np.eye(2))
    estimates, warnings = fitted(problems)
    Twin(problems).check(estimates)
    residual = estimates[0].correlations[-1]
    assert (residual.term, residual.covariance, np.isnan(residual.se)) == ("residual", 0, True)
    assert any("No record has both milk and fertility" in warning for warning in warnings)


@pytest.mark.parametrize("correlation", [0.2, 0.9])
def test_a_covariance_that_no_row_shows_does_not_limit_the_others(correlation):
    """With that of milk and semen at zero, the squares of the other two correlations could not add up to over 1."""
    rng, everyone = np.random.default_rng(0), np.arange(100)
    effects = [RandomEffect(kernel(rng, 100), everyone)]
    rows = {"weight": everyone, "milk": everyone[::2], "semen": everyone[1::2]}
    problems = [problem(rng, trait, own, effects) for trait, own in rows.items()]
    problems = drawn(rng, problems, additive=np.eye(3), residual=10 * np.where(np.eye(3), 1, correlation))
    estimates, warnings = fitted(problems)
    Twin(problems).check(estimates)
    told = [own.correlation for own in estimates[0].correlations if own.term == "residual"]
    assert (np.sum(np.square(told)) > 1.2) == (correlation > 0.5)
    assert np.isnan(estimates[1].correlations[-1].se)
    assert any("No record has both milk and semen" in warning for warning in warnings)


def test_a_trait_that_is_recorded_once_keeps_its_permanent_covariance(tolerance):
    """Its permanent variance cannot be told from its residual. At zero, the covariance would pass for a genetic one."""
    rng, animals = np.random.default_rng(0), np.repeat(np.arange(60), 2)
    effects = [RandomEffect(term, animals) for term in (kernel(rng, 60), GroupTerm("permanent", np.arange(60)))]
    problems = [problem(rng, trait, np.arange(0, 120, step), effects) for trait, step in {"milk": 1, "type": 2}.items()]
    problems = drawn(rng, problems, additive=2 * np.eye(2), permanent=np.full((2, 2), 3), residual=np.diag([1, 3]))
    (milk, once), warnings = fitted(problems)
    Twin(problems).check([milk, once], tolerance)
    permanent = milk.correlations[1]
    assert permanent.covariance > 1
    assert np.isnan([permanent.correlation, once.variances["permanent"].se]).all()
    assert any("'permanent (type)'" in warning and "ignore its split" in warning for warning in warnings)


def test_given_covariances_and_the_reliabilities_of_candidates():
    problems = traits_on_one_kernel(0, np.eye(2), 0.7)
    known = {"additive": np.array([[4.0, 2], [2, 1]]), "residual": np.array([[2, -0.5], [-0.5, 1]])}
    estimates, _ = fitted(problems, known)
    Twin(problems).check(estimates, estimated=False)
    found = estimator.candidate_reliabilities(problems, known, 70)
    assert_allclose(found.by_trait[1]["total"], estimates[1].reliabilities["total"][70:])
    assert_allclose(found.errors, estimates[0].joint.errors[70:])
    with pytest.raises(gm.InputError, match="given for 'additive' are impossible"):
        fitted(problems, known | {"additive": np.array([[4.0, 2.1], [2.1, 1]])})


def test_environments_share_a_deviation_variance_and_have_their_own_residuals(tolerance):
    problems = trials(np.random.default_rng(0), 150)
    assert standardised(problems).spare_rows.any()
    estimates, _ = fitted(problems)
    Twin(problems).check(estimates, tolerance)
    rows = estimates[0].variances
    residual = np.array([rows[name].variance for name in problems[0].residual_names])[problems[0].environments.codes]
    phenotypic = rows["additive"].variance + rows["deviation"].variance + residual.mean()
    assert rows["residual"].variance == pytest.approx(residual.mean())
    assert rows["genetic"].heritability == pytest.approx(rows["additive"].variance / phenotypic)
    with pytest.raises(gm.InputError, match="--joint and --environment"):
        fitted(problems * 2)


@pytest.mark.parametrize("vast", [False, True], ids=["held", "cut down"])
def test_the_shortcuts_for_many_environments_with_two_terms_and_dams(vast, monkeypatch):
    monkeypatch.setattr(environments, "_ROWS_A_PIECE", 20)
    monkeypatch.setattr(environments, "_INDIVIDUALS_A_PIECE", 7)
    monkeypatch.setattr(environments, "pays", lambda *_: True)
    monkeypatch.setattr("genomerit.reml.structure._MANY_SLOTS", 0)
    rng, names = np.random.default_rng(1), tuple(f"site{k}" for k in range(3))
    line, codes, first = rng.integers(3, 40, 70), rng.permutation(70) % 3, kernel(rng, 44)
    terms = Vast(first) if vast else first, kernel(rng, 44, "dominance", False)
    effects = [RandomEffect(own, line) for own in terms]
    effects += [RandomEffect(terms[0], rng.integers(9, size=70), "maternal", correlated_with="additive")]
    for term, (k, name) in product(terms, enumerate(names)):
        effects += [RandomEffect(term, np.where(codes == k, line, -1), within(term.name, name), f"{term.name}s")]
    own = problem(rng, "y", np.arange(70), effects, rng.uniform(1, 3, 70), environments=Environments(names, codes))
    known = {name: np.array([[rng.uniform(1, 2)]]) for name in own.variance_names}
    known["maternal-covariance"] /= -3
    problems = [replace(own, y=rng.normal(size=70))]
    Twin(problems).check(fitted(problems, known)[0], estimated=False)


@pytest.mark.parametrize("days", [1, 70])
def test_repeated_records_of_several_traits_are_condensed(days, tolerance):
    rng, rows = np.random.default_rng(days), 60 + 4 * days
    animals, day, weights = rng.integers(12, size=rows), np.arange(rows) % days, np.exp(rng.normal(size=rows) / 2)
    effects = [RandomEffect(kernel(rng, 16), animals), RandomEffect(GroupTerm("permanent", np.arange(12)), animals)]
    problems = [
        problem(rng, "a", np.arange(rows), effects, weights),
        problem(rng, "b", np.arange(20, rows), effects[:1], weights),
    ]
    design = sparse.csr_array(np.hstack([problems[0].design.toarray(), np.eye(days)[day, 1:]]))
    problems[0] = replace(problems[0], design=design, reporting=sparse.csr_array(np.eye(days + 1)))
    problems = drawn(rng, problems, additive=0.5 + np.eye(2), permanent=np.eye(2), residual=0.5 + np.eye(2))
    assert sorted(len(own) for _, own in standardised(problems, largest="cheapest").spares)[-1] == 2
    Twin(problems).check(fitted(problems)[0], tolerance)


def test_traits_that_share_few_rows_are_warned_of():
    rng = np.random.default_rng(0)
    effects = [RandomEffect(kernel(rng, 120), np.arange(120))]
    problems = [problem(rng, name, rows, effects) for name, rows in (("a", np.arange(61)), ("b", np.arange(58, 120)))]
    _, warnings = fitted(drawn(rng, problems, additive=0.5 + np.eye(2), residual=np.eye(2)))
    assert "a and b share only 3 of their records" in str(warnings)


def test_an_environment_whose_records_are_all_equal_is_refused(herd):
    records = herd.records.assign(y=herd.records["y"].mask(herd.records["pen"] == "pen2", 0))
    with pytest.raises(gm.InputError, match="all equal within 'pen2'"):
        gm.fit(herd.genotypes, records, trait="y", environment="pen")


@pytest.mark.parametrize("traits", [1, 2])
def test_maternal_effects(traits, tolerance):
    rng = np.random.default_rng(traits)
    term, dams = Vast(kernel(rng, 100)), np.where(rng.random(80) < 0.9, rng.integers(20, size=80), -1)
    effects = [RandomEffect(term, np.arange(15, 95)), RandomEffect(term, dams, "maternal", correlated_with="additive")]
    problems = [problem(rng, f"t{k}", some_of(rng, 80, 0.9), effects) for k in range(traits)]
    C = 0.5 + np.eye(traits)
    problems = drawn(rng, problems, additive=C, maternal=C, maternal_covariance=-C / 3, residual=C)
    estimates, _ = fitted(problems)
    Twin(problems).check(estimates, tolerance)
    rows = {name: own.variance for name, own in estimates[0].variances.items()}
    assert estimates[0].variances["genetic"].heritability == pytest.approx(
        rows["additive"] / (sum(rows.values()) - rows["genetic"])
    )
    row = estimates[0].correlations[0]
    assert row.correlation == pytest.approx(rows["maternal-covariance"] / np.sqrt(rows["additive"] * rows["maternal"]))


def test_a_sparse_design_leaves_the_same_system():
    problems = traits_on_one_kernel(0, np.eye(2), 0.8, weighted=True)
    one, other = standardised(problems), standardised(problems, sparse_design=True)
    assert_allclose(other.y, one.y, atol=1e-12)
    assert_allclose(other.least_squares, one.least_squares)
    theta, vectors = np.arange(1.0, 7), np.eye(len(one.y))
    assert_allclose(other.apply(theta, vectors), np.tensordot(theta, one.apply_each(vectors), 1), atol=1e-12)


def test_a_backend_without_a_determinant_reaches_the_same_optimum():
    class Blind(cholesky.CholeskyBackend):
        def move_to(self, variances):
            return super().move_to(variances) and np.nan

    for seed in range(4):
        problems = traits_on_one_kernel(seed, 0.5 + np.eye(2), 0.8)
        blind, seeing = (fitted(problems, solver=own.of)[0][0] for own in (Blind, cholesky.CholeskyBackend))
        assert blind.diagnostics["converged"]
        assert_allclose(blind.joint.covariances["additive"], seeing.joint.covariances["additive"], atol=1e-4)
