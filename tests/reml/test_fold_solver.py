"""The shortcuts of a large cross-validation, against folds that are fitted from nothing."""

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.reml.dense import anchored, cholesky, downdate, folds

THREE_TERMS = {"terms": "additive,dominance,haplotype", "blocks": "4snp"}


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
        slow.move_to(quick.variances)
        assert_allclose(quick.project(system.y[:, None]), slow.project(system.y[:, None]), atol=1e-4)
        assert_allclose(quick.traces(), slow.traces(), rtol=1e-4)


def test_most_folds_need_no_inverse(flock, as_if_large, monkeypatch):
    inversions = counted(monkeypatch, cholesky.CholeskyBackend, "traces")
    gm.fit(flock.genotypes, flock.records, trait="y")
    of_one_fit = len(inversions)
    gm.validate(flock.genotypes, flock.records, trait="y", repeats=4)
    assert len(inversions) - 2 * of_one_fit <= 5


def test_probes_that_are_too_rough_give_way_to_exact_traces(flock, as_if_large, monkeypatch):
    monkeypatch.setattr(anchored, "TOLERANCE", 1e-4)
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
@pytest.mark.parametrize("model", [{}, THREE_TERMS], ids=["one term", "three terms"])
def test_a_start_spoilt_by_held_out_records_leaves_the_optimum(flock, as_if_large, model, spread):
    records = flock.records.assign(fold=np.arange(500) % 8)
    records.loc[records["fold"] == 0, "y"] = np.random.default_rng(0).normal(6, spread, 63)
    result = gm.validate(flock.genotypes, records, trait="y", fold_column="fold", **model)
    assert_near_plain_fits(result, flock.genotypes, records, model, count=1)


def test_noise_ends_at_the_boundary(flock, as_if_large):
    records = flock.records.assign(y=np.random.default_rng(4).normal(size=500))
    result = gm.validate(flock.genotypes, records, trait="y", repeats=2, **THREE_TERMS)
    assert (result.folds.filter(like="_variance") == 0).any(axis=None)
    assert_near_plain_fits(result, flock.genotypes, records, THREE_TERMS)
