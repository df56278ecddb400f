"""Several traits, environments and maternal effects, against V written out entry by entry."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import genomerit as gm
from genomerit import progress
from genomerit.model.problem import Environments, Problem, RandomEffect, within
from genomerit.reml import cholesky, estimator, routes
from genomerit.reml.rotated import RotatedBackend
from genomerit.reml.standardise import standardised
from genomerit.terms.kernel import GivenTerm
from genomerit.terms.term import GroupTerm


@dataclass
class Twin:
    problems: list

    def __post_init__(self):
        self.y = np.concatenate([own.y for own in self.problems])
        self.X = linalg.block_diag(*(own.design.toarray() for own in self.problems))
        self.effects = [(i, effect) for i, own in enumerate(self.problems) for effect in own.effects]

    def spread(self, trait, matrix):
        return np.vstack(
            [matrix if i == trait else np.zeros((len(own.y), matrix.shape[1])) for i, own in enumerate(self.problems)]
        )

    def Z(self, trait, effect):
        return self.spread(trait, 1.0 * (effect.levels[:, None] == np.arange(effect.term.size)))

    @staticmethod
    def between(C, i, a, j, b):
        """cov(uₐ, u_b)."""
        if a.name == b.name:
            scale = C[a.variance_name][i, j]
        elif b.correlated_with == a.name:
            scale = C[b.covariance_name][i, j]
        elif a.correlated_with == b.name:
            scale = C[a.covariance_name][j, i]
        else:
            return np.zeros((a.term.size, b.term.size))
        return scale * a.term.block(*[np.arange(a.term.size)] * 2)

    def V(self, C):
        def residual(i, one, j, other):
            codes = one.environments.codes if one.environments else np.zeros(len(one.y), int)
            scales = np.array([C[name][i, j] for name in one.residual_names])[codes, None]
            return scales * (one.rows[:, None] == other.rows) / np.sqrt(np.outer(one.weights, other.weights))

        R = np.block(
            [[residual(*one, *other) for other in enumerate(self.problems)] for one in enumerate(self.problems)]
        )
        return R + sum(self.Z(*a) @ self.between(C, *a, *b) @ self.Z(*b).T for a, b in product(self.effects, repeat=2))

    def check(self, estimates, tolerance=1e-6, estimated=True):
        """Everything that is reported. Returns the slope of the likelihood in each matrix."""
        first = estimates[0]
        C = (
            first.joint.covariances
            if first.joint
            else {k: np.array([[v.variance]]) for k, v in first.variances.items()}
        )
        V = self.V(C)
        inverse = np.linalg.inv(V)
        fixed_covariance = np.linalg.inv(self.X.T @ inverse @ self.X)
        P = inverse - inverse @ self.X @ fixed_covariance @ self.X.T @ inverse
        determinants = np.linalg.slogdet(V)[1] - np.linalg.slogdet(fixed_covariance)[1]
        likelihood = -((len(V) - self.X.shape[1]) * np.log(2 * np.pi) + determinants + self.y @ P @ self.y) / 2
        assert first.diagnostics["converged"]
        assert first.diagnostics["log_likelihood"] == pytest.approx(likelihood, abs=100 * tolerance)
        fixed = fixed_covariance @ self.X.T @ inverse @ self.y
        assert_allclose(np.concatenate([own.fixed for own in estimates]), fixed, rtol=tolerance, atol=tolerance)
        errors = np.concatenate([own.fixed_se for own in estimates])
        assert_allclose(errors, np.sqrt(fixed_covariance.diagonal()), rtol=10 * tolerance)
        with_y = {
            (i, a.name): sum(self.between(C, i, a, *b) @ self.Z(*b).T for b in self.effects) for i, a in self.effects
        }
        for i, effect in self.effects:
            values = effect.term.values(estimates[i].effects[effect.name])
            assert_allclose(values, with_y[i, effect.name] @ P @ self.y, atol=tolerance * self.problems[i].y.std())

        def covariances(i, j, name):
            left, right = (
                [own for own in self.effects if own[0] == k and own[1].name in self.problems[k].sums[name]]
                for k in (i, j)
            )
            one, other = (sum(with_y[k, own.name] for k, own in side) for side in (left, right))
            return np.diag(one @ P @ other.T), sum(self.between(C, *a, *b) for a, b in product(left, right)).diagonal()

        for i, own in enumerate(self.problems):
            for name in own.sums:
                explained, prior = covariances(i, i, name)
                assert_allclose(estimates[i].reliabilities[name], explained / prior.clip(1e-300), atol=10 * tolerance)
        for i, j in product(range(len(estimates)), repeat=2) if first.joint else ():
            explained, prior = covariances(i, j, "breeding_value")
            assert_allclose(first.joint.priors[:, i, j], prior, atol=1e-9)
            assert_allclose(
                first.joint.errors[:, i, j], prior - explained, atol=10 * tolerance * abs(prior).max() + 1e-9
            )
        if estimated:
            self.check_optimum(C, P, first, tolerance)

    def check_optimum(self, C, P, estimate, tolerance):
        """Over positive semi-definite matrices C, the slope S has no positive eigenvalue, and SC = 0."""
        system, parts = standardised(self.problems), []
        for name, i, j in system.parameters:
            unit = {key: np.zeros_like(own) for key, own in C.items()}
            unit[name][i, j] = 1
            if not name.endswith("-covariance"):
                unit[name][j, i] = 1
            parts.append(self.V(unit))
        images = np.column_stack([part @ P @ self.y for part in parts])
        score = (self.y @ P @ images - [np.vdot(P, part) for part in parts]) / 2 * system.variance_units
        theta = np.array([C[name][i, j] for name, i, j in system.parameters]) / system.variance_units
        covariance = np.array(estimate.diagnostics["variance_covariance"])
        free = covariance.diagonal() > 0
        for structure in system.structures:
            for block in structure.blocks:
                at = structure.parameters[np.ix_(block, block)]
                slope = (score * free)[at] * (1 + np.eye(len(at))) / 2
                assert np.linalg.eigvalsh(theta[at])[0] > -1e-12
                assert np.linalg.eigvalsh(slope)[-1] < 3000 * tolerance
                assert abs(slope @ theta[at]).max() < 3000 * tolerance
        expected = np.linalg.inv((images.T @ P @ images)[np.ix_(free, free)] / 2)
        assert_allclose(covariance.diagonal()[free], expected.diagonal(), rtol=1000 * tolerance)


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


def kernel(rng, size, name="additive", heritable=True):
    W = rng.normal(size=(size // 4, size))[np.arange(size) // 4] + rng.normal(size=(size, size))
    return GivenTerm(name, W @ W.T / (2 * size), heritable)


def problem(rng, trait, rows, effects, weights=None, covariates=1, environments=None):
    """`effects`, `weights` and `environments` are for every row of the table."""
    X = np.column_stack([np.ones(len(rows)), rng.normal(size=(len(rows), covariates))])
    return Problem(
        trait,
        np.zeros(len(rows)),
        np.ones(len(rows)) if weights is None else weights[rows],
        sparse.csr_array(X),
        sparse.csr_array(np.eye(X.shape[1])),
        tuple(replace(own, levels=own.levels[rows]) for own in effects),
        environments,
        rows,
    )


def drawn(rng, problems, **C):
    twin = Twin(problems)
    V = twin.V({name.replace("_", "-"): np.atleast_2d(own) for name, own in C.items()})
    y = np.linalg.cholesky(V) @ rng.normal(size=len(V)) + twin.X.sum(axis=1)
    ys = np.split(y, np.cumsum([len(own.y) for own in problems])[:-1])
    return [replace(own, y=y) for own, y in zip(problems, ys, strict=True)]


def some_of(rng, size, share):
    return rng.permutation(np.flatnonzero(rng.random(size) < share))


def traits_on_one_kernel(seed, genetic, share=1.0, size=80, candidates=12, weighted=False):
    rng = np.random.default_rng(seed)
    effects = [RandomEffect(kernel(rng, size + candidates), rng.permutation(size + candidates)[:size])]
    weights = np.exp(rng.normal(size=size) / 2) if weighted else None
    problems = [problem(rng, f"t{k}", some_of(rng, size, share), effects, weights, k) for k in range(len(genetic))]
    return drawn(rng, problems, additive=genetic, residual=0.3 + 0.5 * np.eye(len(genetic)))


def fitted(problems, known=None, solver=None):
    with progress.journal(quiet=True) as journal:
        return estimator.estimate_jointly(problems, known, None, True, solver), journal.warnings


@pytest.fixture(params=[1e-6, 1e-4], ids=["float64", "float32"])
def tolerance(request, monkeypatch):
    monkeypatch.setattr(cholesky, "LARGE_ROWS", 10**6 if request.param < 1e-5 else 0)
    return request.param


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
    assert [solver is routes.direct for solver in solvers] == [False] * 4 + [True]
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
    found = estimator.joint_candidate_reliabilities(problems, known, 70)
    assert_allclose(found.by_trait[1]["total"], estimates[1].reliabilities["total"][70:])
    assert_allclose(found.errors, estimates[0].joint.errors[70:])
    with pytest.raises(gm.InputError, match="given for 'additive' are impossible"):
        fitted(problems, known | {"additive": np.array([[4.0, 2.1], [2.1, 1]])})


def trials(rng, plots, lines=32):
    term, names = kernel(rng, lines + 4), ("dry", "wet", "cold")
    line, codes = rng.integers(lines, size=plots), rng.choice(3, plots, p=[0.6, 0.25, 0.15])
    deviations = [
        RandomEffect(term, np.where(codes == k, line, -1), within("additive", name), "deviation")
        for k, name in enumerate(names)
    ]
    effects, weights = [RandomEffect(term, line), *deviations], np.exp(rng.normal(size=plots) / 2)
    problems = [problem(rng, "y", np.arange(plots), effects, weights, environments=Environments(names, codes))]
    residuals = {within("residual", name): own for name, own in zip(names, (1, 0.1, 20), strict=True)}
    return drawn(rng, problems, additive=2, deviation=1, **residuals)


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
