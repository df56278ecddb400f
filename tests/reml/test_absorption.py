"""A factor with many levels, absorbed by each backend, against V and X written out in full."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from written_out import Twin, drawn, fitted, kernel, problem, some_of, trials

import genomerit as gm
from genomerit.compute.linear import absorption, covariance
from genomerit.compute.linear.absorption import Levels, absorbable
from genomerit.model.problem import RandomEffect
from genomerit.reml import estimator, folds
from genomerit.reml.dense import cholesky, downdate, routes, whitened
from genomerit.reml.dense.rotated import RotatedBackend
from genomerit.reml.iterative import backend, low_rank, room
from genomerit.reml.standardise import shape_of, standardised
from genomerit.terms.fixed import FixedCoding, Predictors
from genomerit.terms.term import GroupTerm


@pytest.fixture(autouse=True)
def as_if_many(monkeypatch):
    monkeypatch.setattr(absorption, "FEWEST_LEVELS", 6)
    monkeypatch.setattr(absorption, "LARGEST_SHARE", 0.2)
    monkeypatch.setattr(covariance, "_ROWS_A_STRIP", 9)
    monkeypatch.setattr(whitened, "_ROWS_A_PIECE", 25)


def design_of(rng, **factors):
    size = len(next(iter(factors.values())))
    given = Predictors(size, {k: own.astype(str) for k, own in factors.items()}, {"age": rng.normal(size=size)})
    return FixedCoding.learn(given).design(given)[0]


def with_factors(rng, own, **factors):
    """The factors are for every row of the table."""
    design = design_of(rng, **{name: levels[own.rows] for name, levels in factors.items()})
    return replace(own, design=design, reporting=sparse.eye_array(design.shape[1], format="csr"))


def herds(rng, size, count):
    """With singletons, and one herd that is too large to absorb."""
    return rng.permutation(np.concatenate([rng.integers(count, size=size - size // 4), np.full(size // 4, 3)]))


def test_the_largest_factor_is_found_among_the_columns():
    rng, rows = np.random.default_rng(0), np.arange(240)
    design = design_of(rng, season=rng.integers(9, size=240), herd=np.maximum(rows // 4, 14), sex=rows % 2)
    assert absorbable(design).tolist() == list(range(9, 9 + 45))
    assert not len(absorbable(design_of(rng, sex=rows % 2, pen=rows // 80)))
    assert not len(absorbable(2 * design))


def test_contrasts_are_orthonormal_and_light_rows_stay_light():
    rng = np.random.default_rng(0)
    codes = np.unique(rng.integers(20, size=50), return_inverse=True)[1] - 1
    levels = Levels(codes, np.exp(4 * rng.normal(size=50)))
    turn = np.vstack([levels.basis.T.toarray(), levels.contrasts(np.eye(50))])
    assert_allclose(turn @ turn.T, np.eye(50), atol=1e-14)
    assert_allclose(levels.spread(np.eye(50 - levels.count)), turn[levels.count :].T, atol=1e-14)
    pair = Levels(np.zeros(3, int), np.array([1, 1e9, 1]))
    assert abs(pair.contrasts(np.diag(pair.roots))).max() < 2


def test_weights_crossed_factors_and_several_terms(tolerance):
    rng, rows = np.random.default_rng(0), np.arange(150)
    effects = [RandomEffect(kernel(rng, 160, name), rng.permutation(160)[:150]) for name in ("additive", "other")]
    effects.append(RandomEffect(GroupTerm("pen", np.arange(30)), rng.integers(30, size=150)))
    plain = problem(rng, "y", rows, effects, np.exp(rng.normal(size=150)))
    problems = [with_factors(rng, plain, season=rng.integers(8, size=150), herd=herds(rng, 150, 40))]
    problems = drawn(rng, problems, additive=2, other=1, pen=1, residual=1)
    assert standardised(problems).basis.matrix.shape == (150, 10)
    Twin(problems).check(fitted(problems)[0], tolerance)


@pytest.mark.parametrize("order", [1, -1], ids=["coarse first", "fine first"])
def test_nested_factors_are_absorbed_together(order):
    rng, rows = np.random.default_rng(0), np.arange(200)
    season = rng.integers(72, size=200)
    factors = dict([("herd", season // 9), ("year", season // 3), ("season", season)][::order])
    plain = problem(rng, "y", rows, [RandomEffect(kernel(rng, 200), rows)], np.exp(rng.normal(size=200) / 2))
    problems = drawn(
        rng, [with_factors(rng, plain, **factors, sex=rows % 2)] * 2, additive=np.eye(2), residual=np.eye(2)
    )
    assert standardised(problems[:1]).basis.matrix.shape == (200, 3)
    Twin(problems[:1]).check(fitted(problems[:1])[0])
    Twin(problems).check(fitted(problems)[0])


@pytest.mark.parametrize("crossing", [False, True], ids=["within herds", "across test days"])
def test_repeated_records(crossing, tolerance):
    rng = np.random.default_rng(1)
    animals = rng.integers(45, size=260)
    effects = [RandomEffect(term, animals) for term in (kernel(rng, 48), GroupTerm("permanent", np.arange(45)))]
    plain = problem(rng, "y", np.arange(260), effects, np.exp(rng.normal(size=260) / 2))
    herd = rng.integers(14, size=260) if crossing else rng.integers(14, size=45)[animals]
    problems = drawn(rng, [with_factors(rng, plain, herd=herd)], additive=2, permanent=1, residual=1)
    held, shape = cholesky.CholeskyBackend.of(problems), shape_of(problems)
    assert shape.released == crossing == (held.system.basis.levels.count == 0)
    assert len(held.covariance.buffer) <= shape.rows < 65
    Twin(problems).check(fitted(problems)[0], tolerance)


@pytest.mark.parametrize("nested", [False, True])
def test_environments(nested, tolerance):
    rng = np.random.default_rng(0)
    (plain,) = trials(rng, 150)
    blocks = rng.integers(7, size=150) + 7 * plain.environments.codes if nested else rng.integers(45, size=150)
    problems = [with_factors(rng, plain, block=blocks)]
    assert shape_of(problems).columns < 5
    Twin(problems).check(fitted(problems)[0], tolerance)


def traits(share, count, size=90, other_factor=False):
    rng = np.random.default_rng(2)
    effects, herd = [RandomEffect(kernel(rng, size + 10), rng.permutation(size + 10)[:size])], herds(rng, size, 28)
    weights, problems = np.exp(rng.normal(size=size) / 2), []
    for k in range(count):
        rows = some_of(rng, size, share)
        rows = rows[herd[rows] != [0, 5, -1, -1][k]]  # one lacks the reference level, and one another
        own = np.where(herd == 7, 8, herd) if other_factor and k else herd
        problems.append(with_factors(rng, problem(rng, f"t{k}", rows, effects, weights), herd=own))
    return drawn(rng, problems, additive=0.5 + np.eye(count), residual=0.3 + 0.5 * np.eye(count))


def test_joint_traits_with_missing_records(tolerance):
    problems = traits(0.75, 2)
    chosen = routes.direct(problems)
    assert isinstance(chosen, cholesky.CholeskyBackend)
    assert chosen.system.basis.levels.count > 30
    Twin(problems).check(fitted(problems)[0], tolerance)


@pytest.mark.parametrize("other_factor", [False, True])
def test_joint_traits_on_the_rotation(other_factor):
    problems = traits(0.95, 2, other_factor=other_factor)
    chosen = routes.direct(problems)
    assert isinstance(chosen, RotatedBackend)
    assert chosen.system.basis.levels.count > 36
    Twin(problems).check(fitted(problems)[0])


def test_single_traits_share_the_contrasts_decomposition():
    problems = traits(0.95, 4)
    for own, solver in zip(problems, routes.direct_for_each(problems, [True] * 4), strict=True):
        assert solver.keywords["rotation"].absorbed.count > 18
        Twin([own]).check([estimator.estimate(own, None, None, True, solver)])


@pytest.fixture(scope="module")
def flock():
    herd, rng = samples.herd(100, 80), np.random.default_rng(0)
    again = herd.records.iloc[:30].assign(y=lambda own: own["y"] + rng.normal(size=30))
    records = pd.concat([herd.records, again], ignore_index=True)
    return herd.genotypes, records.assign(z=records["y"] + 2 * rng.normal(size=130), hys=herds(rng, 130, 30))


@pytest.mark.parametrize("model", [{"weight": "w"}, {"trait": "y,z", "joint": True}], ids=["weights", "joint"])
def test_the_iterative_solver_gives_the_dense_answers(flock, model, monkeypatch):
    model = {"trait": "y", "factor": "sex,hys", "covariate": "age"} | model
    found = gm.fit(*flock, **model, solver="iterative")
    monkeypatch.undo()
    dense = gm.fit(*flock, **model, solver="dense")
    for table in ("variances", "fixed_effects", "breeding_values"):
        assert_frame_equal(getattr(found, table), getattr(dense, table), rtol=5e-3, atol=3e-3)


def test_the_iterative_solver_never_releases_the_factor(flock, monkeypatch):
    """That would take an array of rows × levels."""
    rng, made, original = np.random.default_rng(0), [], low_rank.LowRankModel
    records = flock[1].iloc[rng.integers(40, size=240)]
    records = records.assign(y=records["y"] + rng.normal(size=240), day=rng.integers(25, size=240))
    model = {"trait": "y", "factor": "day", "variances": {"additive": 1, "permanent": 1, "residual": 1}}
    monkeypatch.setattr(backend, "LowRankModel", lambda *given: made.append(original(*given)) or made[-1])
    found, dense = (gm.fit(flock[0], records, **model, solver=own) for own in ("iterative", "dense"))
    assert [own.system.basis.matrix.shape[1] for own in made] == [1]
    for table in ("fixed_effects", "breeding_values"):
        assert_frame_equal(getattr(found, table), getattr(dense, table), rtol=5e-3, atol=3e-3)


def test_probed_errors_of_test_days_allow_for_the_cows_that_they_share(monkeypatch):
    herd, rng = samples.herd(160, 200), np.random.default_rng(0)
    days = [herd.records.assign(day=np.arange(160) // 4 * 3 + k, y=rng.normal(size=160)) for k in range(3)]
    model = {"trait": "y", "factor": "day", "variances": {"additive": 1, "permanent": 2, "residual": 1}}
    monkeypatch.setattr(room.Room, "rank", lambda *_: 20)
    monkeypatch.setattr(room.Room, "classes", lambda *_, **__: 32)
    found, dense = (
        gm.fit(herd.genotypes, pd.concat(days, ignore_index=True), **model, solver=own, reliabilities=False)
        for own in ("iterative", "dense")
    )
    for errors in (own.fixed_effects["se"].to_numpy() for own in (dense, found)):
        assert errors[2:4].max() < 0.6 * errors[4:].min()  # these two days have the baseline's cows
    assert (found.fixed_effects["se"] / dense.fixed_effects["se"] - 1).abs().mean() < 0.03


def test_downdating_allows_for_levels_that_training_lacks(monkeypatch):
    herd, seen, original = samples.herd(240, 100), [], downdate.Downdate.of
    monkeypatch.setattr(folds, "LARGE_JOB", 0)
    monkeypatch.setattr(folds, "LEAST_ROWS", 0)
    monkeypatch.setattr(downdate.Downdate, "of", lambda *own: seen.append((own[1], original(*own))) or seen[-1][1])
    records = herd.records.assign(hys=np.where(np.arange(240) < 24, np.arange(240) // 1.5, 20 + np.arange(240) % 20))
    gm.validate(herd.genotypes, records, trait="y", factor="sex,hys", weight="w", folds=8, repeats=1)
    assert len(seen) == 8
    for system, quick in seen:
        slow = cholesky.CholeskyBackend(system)
        slow.move_to(quick.whole.variances * quick.gains)
        assert system.basis.levels.count > 25
        assert_allclose(quick.project(system.y[:, None]), slow.project(system.y[:, None]), atol=1e-4)
        assert_allclose(quick.traces(), slow.traces(), rtol=1e-4)
