"""The shortcuts of a large cross-validation, against folds that are fitted from nothing."""

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit.reml import estimator, folds
from genomerit.reml.dense import cholesky, downdate, rotated, routes
from genomerit.reml.markers import backend as markers
from genomerit.reml.markers.random_design import RandomDesign

THREE_TERMS = {"terms": "additive,dominance,haplotype", "blocks": "4snp"}
MARKERS = {"solver": "markers"}


@pytest.fixture(scope="module")
def flock():
    return samples.herd(500, 300, seed=3)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(folds, "LARGE_JOB", 0)
    monkeypatch.setattr(folds, "LEAST_ROWS", 0)


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(1) or original(*arguments))
    return calls


def assert_near_plain_fits(result, genotypes, records, model, count=3):
    """The accuracy that docs/validation.md states."""
    for row in result.folds.head(count).to_dict("records"):
        held = result.predictions[lambda own, row=row: (own["repeat"] == row["repeat"]) & (own["fold"] == row["fold"])]
        blanked = records.assign(y=records["y"].mask(records["id"].isin(held["id"])))
        plain = gm.fit(genotypes, blanked, trait="y", **model)
        for own in plain.variances.itertuples():
            assert abs(row[f"{own.term}_variance"] - own.variance) < 0.05 * own.se
        values = plain.breeding_values.set_index("id").loc[held["id"]]
        assert_allclose(held["predicted"], values["total"], atol=0.02 * values["total"].std())
        expected = np.sqrt(values.groupby("id")["total_reliability"].first()).mean()
        assert row["expected_accuracy"] == pytest.approx(expected, abs=0.005)
        assert row["converged"]


@pytest.mark.parametrize(
    "model",
    [
        {},
        THREE_TERMS,
        {"factor": "sex,rare", "covariate": "age", "random": "pen", "weight": "w"},
        {"terms": "additive,gaussian"},
    ],
    ids=["one term", "three terms", "levels that training lacks", "a kernel"],
)
def test_downdated_folds_reach_the_plain_optimum(flock, as_if_large, monkeypatch, model):
    records = flock.records.assign(rare=np.where(np.arange(500) < 15, np.arange(500), 99).astype(str))
    downdates = counted(monkeypatch, downdate.Downdate, "traces")
    result = gm.validate(flock.genotypes, records, trait="y", repeats=2, **model)
    assert len(downdates) == 10
    assert_near_plain_fits(result, flock.genotypes, records, model)


def test_downdated_traces_and_solves_are_those_of_the_folds_own_factor(flock, as_if_large, monkeypatch):
    records = flock.records.assign(rare=np.where(np.arange(500) < 15, np.arange(500), 99).astype(str))
    seen, original = [], downdate.Downdate.of
    monkeypatch.setattr(
        downdate.Downdate, "of", lambda *given: seen.append((given[1], original(*given))) or seen[-1][1]
    )
    model = THREE_TERMS | {"factor": "rare", "random": "pen", "weight": "w"}
    gm.validate(flock.genotypes, records, trait="y", folds=8, repeats=1, **model)
    assert len(seen) == 8
    for system, quick in seen:
        slow = cholesky.CholeskyBackend(system)
        slow.move_to(quick.whole.variances * quick.gains)
        assert_allclose(quick.project(system.y[:, None]), slow.project(system.y[:, None]), atol=1e-4)
        everywhere = np.random.default_rng(0).normal(size=(len(quick.whole.projector), 1))
        assert_allclose(
            quick.downdated(quick.whole.projector @ everywhere), slow.project(everywhere[quick.kept]), atol=1e-4
        )
        assert_allclose(quick.traces(), slow.traces(), rtol=1e-4)


def test_most_folds_need_no_inverse(flock, as_if_large, monkeypatch):
    inversions = counted(monkeypatch, cholesky.CholeskyBackend, "traces")
    gm.validate(flock.genotypes, flock.records, trait="y", repeats=4)
    assert len(inversions) <= 5


def test_probes_that_are_too_rough_give_way_to_exact_traces(flock, as_if_large, monkeypatch):
    monkeypatch.setattr(estimator, "WARM_TOLERANCE", 1e-4)
    quick = gm.validate(flock.genotypes, flock.records, trait="y", repeats=2)
    monkeypatch.undo()
    plain = gm.validate(flock.genotypes, flock.records, trait="y", repeats=2)
    assert_allclose(quick.folds["additive_variance"], plain.folds["additive_variance"], rtol=2e-4)


def test_repeated_records_take_the_anchor_without_downdating(flock, as_if_large):
    noise = np.random.default_rng(0).normal(size=500)
    records = pd.concat([flock.records, flock.records.assign(y=flock.records["y"] + noise)], ignore_index=True)
    result = gm.validate(flock.genotypes, records, trait="y", factor="sex", repeats=2)
    assert_near_plain_fits(result, flock.genotypes, records, {"factor": "sex"})


@pytest.mark.parametrize("spread", [0, 3, 1000])
@pytest.mark.parametrize("model", [{}, THREE_TERMS, MARKERS], ids=["one term", "three terms", "markers"])
def test_a_start_spoilt_by_held_out_records_leaves_the_optimum(flock, as_if_large, model, spread):
    records = flock.records.assign(fold=np.arange(500) % 8)
    records.loc[records["fold"] == 0, "y"] = np.random.default_rng(0).normal(6, spread, 63)
    result = gm.validate(flock.genotypes, records, trait="y", fold_column="fold", **model)
    assert_near_plain_fits(result, flock.genotypes, records, model, count=1)


@pytest.mark.parametrize("solver", ["dense", "markers"])
def test_a_variance_just_above_zero_still_scales_the_predictions_rightly(as_if_large, solver):
    herd = samples.herd(500, 100, seed=3)
    records = herd.records.assign(y=np.random.default_rng(0).normal(size=500))
    result = gm.validate(herd.genotypes, records, trait="y", repeats=2, solver=solver)
    assert result.folds["additive_variance"].between(1e-9, 0.01).any()  # its standard error is several times that
    assert_near_plain_fits(result, herd.genotypes, records, {}, count=10)


def test_noise_ends_at_the_boundary(flock, as_if_large):
    records = flock.records.assign(y=np.random.default_rng(4).normal(size=500))
    result = gm.validate(flock.genotypes, records, trait="y", repeats=2, **THREE_TERMS)
    assert (result.folds.filter(like="_variance") == 0).any(axis=None)
    assert_near_plain_fits(result, flock.genotypes, records, THREE_TERMS)


@pytest.fixture(scope="module")
def tall():
    """With pairs of records in a level, and some levels of `few` that a fold holds out whole."""
    herd, each = samples.herd(500, 60, seed=5), np.arange(500)
    return herd.genotypes, herd.records.assign(pair=each // 2, few=np.where(each < 15, each, each % 7 + 20))


@pytest.mark.parametrize(
    "model",
    [{}, {"factor": "sex,pair"}, THREE_TERMS | {"random": "few", "weight": "w", "covariate": "age"}],
    ids=["one term", "many levels", "three terms and levels that training lacks"],
)
def test_subtracted_marker_equations_reach_the_plain_optimum(tall, as_if_large, monkeypatch, model):
    subtractions = counted(monkeypatch, RandomDesign, "of_records")
    result = gm.validate(*tall, trait="y", repeats=1, **model, **MARKERS)
    assert len(subtractions) == 1 + 5
    assert_near_plain_fits(result, *tall, model | {"solver": "dense"})


@pytest.mark.parametrize(("residual", "precision"), [(2, np.float32), (1e-3, np.float64)])
def test_subtracted_marker_equations_are_the_folds_own(tall, as_if_large, monkeypatch, residual, precision):
    genotypes, records = tall
    records = pd.concat([records, records[:200].assign(y=records["y"] + np.random.default_rng(0).normal(size=500))])
    model = {"factor": "pair", "random": "few", "weight": "w", "folds": 3, "repeats": 1}
    model["variances"] = f"additive=2,few=0.3,permanent=0.5,residual={residual}"
    seen, original = [], markers.MarkerBackend.explained
    monkeypatch.setattr(
        markers.MarkerBackend, "explained", lambda own, who: seen.append(own._factor.dtype) or original(own, who)
    )
    quick = gm.validate(genotypes, records, trait="y", **model, **MARKERS)
    assert seen == [precision] * 3
    monkeypatch.undo()
    plain = gm.validate(genotypes, records, trait="y", solver="dense", **model)
    assert_frame_equal(quick.predictions, plain.predictions, atol=1e-5)
    assert_frame_equal(quick.folds, plain.folds, atol=1e-5)


def test_a_fold_that_trains_on_few_records_builds_its_own_marker_equations(tall, as_if_large, monkeypatch):
    genotypes, records = tall[0], tall[1].assign(fold=np.maximum(np.arange(500) // 50, 6))
    subtractions = counted(monkeypatch, RandomDesign, "of_records")
    result = gm.validate(genotypes, records, trait="y", fold_column="fold", **MARKERS)
    assert len(subtractions) == 1 + 3
    assert_near_plain_fits(result, genotypes, records, {}, count=2)


@pytest.mark.parametrize("kind", ["joint", "environments", "pedigree"])
def test_other_models_start_warm_and_reach_the_plain_optimum(flock, monkeypatch, kind):
    records = flock.records[:200].assign(z=lambda own: own["y"] + np.random.default_rng(0).normal(0, 2, 200))
    ids = records["id"].to_numpy()
    pedigree = pd.DataFrame({"id": ids[40:], "sire": np.tile(ids[:10], 16), "dam": np.repeat(ids[20:40], 8)})
    model = {
        "joint": {"trait": "y,z", "joint": True},
        "environments": {"environment": "sex"},
        "pedigree": {"pedigree": pedigree, "solver": "sparse"},
    }[kind]
    model = {"trait": "y"} | model
    cold = gm.validate(flock.genotypes, records, repeats=1, **model)
    monkeypatch.setattr(folds, "LARGE_JOB", 0)
    monkeypatch.setattr(folds, "LEAST_ROWS", 0)
    warm = gm.validate(flock.genotypes, records, repeats=1, **model)
    assert warm.folds["iterations"].sum() < cold.folds["iterations"].sum()
    for own in gm.fit(flock.genotypes, records, **model).variances.itertuples():
        rows, column = cold.folds["trait"] == own.trait, f"{own.term}_variance"
        assert_allclose(warm.folds[column][rows], cold.folds[column][rows], atol=0.05 * own.se)
    assert_allclose(warm.folds["expected_accuracy"], cold.folds["expected_accuracy"], atol=0.005)
    predicted = cold.predictions["predicted"]
    assert_allclose(warm.predictions["predicted"], predicted, atol=0.02 * predicted.std())


@pytest.mark.parametrize("model", [{}, {"factor": "sex,lot", "weight": "w"}, {"terms": "gaussian"}, {"trait": "noise"}])
@pytest.mark.parametrize("recorded", [500, 230])
def test_one_rotation_gives_what_a_factor_at_each_step_does(flock, monkeypatch, model, recorded):
    records = flock.records.assign(lot=np.arange(500) // 7, noise=np.random.default_rng(4).normal(size=500))[:recorded]
    rotations, found = counted(monkeypatch, rotated.RotatedBackend, "explained"), []
    for fewest in (100, 1000):
        monkeypatch.setattr(routes, "_FEWEST_ROTATED", fewest)
        fit = gm.fit(flock.genotypes, records, **{"trait": "y"} | model)
        found.append(fit.tables | gm.validate(flock.genotypes, records, repeats=1, **{"trait": "y"} | model).tables)
    assert len(rotations) == 1 + 5
    for name, table in found[0].items():
        assert_frame_equal(table, found[1][name], rtol=1e-6, atol=1e-8)
