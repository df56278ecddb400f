"""The iterative solver against the dense one, which other tests hold to the textbook's equations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit.reml.iterative import backend, gradients, room
from genomerit.reml.iterative.probing import Classes, smoothed
from genomerit.terms.term import GenomicTerm

THREE_TERMS = {"terms": "additive,dominance,haplotype", "blocks": "4snp"}


@pytest.fixture(scope="module")
def small():
    """Few enough records for a probe each, so that nothing is random."""
    herd, rng = samples.herd(100, 80), np.random.default_rng(0)
    again = herd.records.iloc[:30].assign(y=lambda own: own["y"] + rng.normal(size=30), pen="pen0")
    records = pd.concat([herd.records, again], ignore_index=True)
    return herd.genotypes, records.assign(z=records["y"] + 2 * rng.normal(size=130), farm=rng.choice(["a", "b"], 130))


@pytest.fixture(scope="module")
def large():
    herd = samples.herd(700, 300)
    records = herd.records.iloc[:600]
    return herd.genotypes, records, gm.fit(herd.genotypes, records, trait="y", factor="sex", solver="dense")


def hold_to(capacity, monkeypatch):
    monkeypatch.setattr(room.Room, "within", lambda _, __, *precision: room.Room(capacity, *precision))


def iterate(large, **options):
    return gm.fit(*large[:2], trait="y", factor="sex", solver="iterative", **options)


@pytest.mark.parametrize(
    "model",
    [
        THREE_TERMS | {"random": "pen", "weight": "w"},
        {"variances": {"additive": 1, "permanent": 0.5, "residual": 2}},
        {"environment": "farm"},
        {"trait": "y,z", "joint": True},
    ],
    ids=["three-terms", "known", "environments", "joint"],
)
def test_small_models_give_the_dense_answers(small, model, monkeypatch):
    model = {"trait": "y", "factor": "sex", "covariate": "age"} | model
    dense = gm.fit(*small, **model, solver="dense")
    monkeypatch.setattr(GenomicTerm, "dense", lambda _: pytest.fail("A matrix was built."))
    found = gm.fit(*small, **model, solver="iterative")
    for table in ("variances", "fixed_effects", "breeding_values", "markers"):
        assert_frame_equal(getattr(found, table), getattr(dense, table), rtol=5e-3, atol=2e-3)
    ours, theirs = found.summary["traits"]["y"], dense.summary["traits"]["y"]
    assert ours["converged"]
    assert ours["log_likelihood"] == pytest.approx(theirs["log_likelihood"], abs=1e-3)


@pytest.mark.parametrize(("capacity", "least"), [(1280, 0.95), (160, 0.9)], ids=["roomy", "restarted"])
def test_probes_come_within_their_stated_error(large, capacity, least, monkeypatch):
    hold_to(capacity, monkeypatch)
    dense, found = large[2], iterate(large)
    about = found.summary["traits"]["y"]
    noise = about["monte_carlo"]
    ours, theirs = (own.variances.set_index("term").loc[list(noise["variances"])] for own in (found, dense))
    errors = np.array([*noise["variances"].values()])
    assert about["converged"]
    assert np.all(errors < 0.005 * theirs["variance"].max())
    assert np.all(abs(ours["variance"] - theirs["variance"]) < 4 * errors)
    assert abs(about["log_likelihood"] - dense.summary["traits"]["y"]["log_likelihood"]) < 4 * noise["log_likelihood"]
    assert_allclose(ours["se"], theirs["se"], rtol=0.02)
    assert_allclose(found.fixed_effects["se"], dense.fixed_effects["se"], rtol=0.01)
    ours, theirs = found.breeding_values, dense.breeding_values
    assert ours["breeding_value"].corr(theirs["breeding_value"]) > 0.9999
    for _, rows in ours.groupby("records"):
        assert rows["reliability"].corr(theirs["reliability"]) > least
    assert (ours["reliability"] - theirs["reliability"]).std() < 2 * noise["reliabilities"]


def test_the_seed_and_not_the_threads_decides_the_probes(large):
    one, two, other = (
        iterate(large, reliabilities=False, **own) for own in ({"threads": 1}, {"threads": 2}, {"seed": 2})
    )
    assert_frame_equal(one.variances, two.variances, rtol=1e-4)
    assert not np.allclose(one.variances["variance"], other.variances["variance"], rtol=1e-4)


@pytest.mark.parametrize(("module", "limit"), [(backend, "MOST_PASSES"), (gradients, "MOST_STEPS")])
def test_a_solve_that_falls_short_is_reported(large, module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 2)
    summary = iterate(large, variances={"additive": 1, "residual": 1}).summary
    assert not summary["traits"]["y"]["converged"]
    assert any("iterative solver had not converged" in own for own in summary["warnings"])


def test_a_solve_that_stalls_is_given_up_early(large, monkeypatch):
    hold_to(96, monkeypatch)
    monkeypatch.setattr(backend, "_Y_GOAL", 1e-18)
    monkeypatch.setattr(backend, "_PATIENCE", 10)
    about = iterate(large, variances={"additive": 1, "residual": 1}, reliabilities=False).summary["traits"]["y"]
    assert not about["converged"]
    assert about["passes"] < 2 * 100  # it tries both precisions


def test_an_early_false_optimum_is_not_followed(large, monkeypatch):
    """Many records on a few markers gave this one, where V is singular in float32."""
    original, calls = backend.maximise, []

    def misled(*given):
        calls.append(found := original(*given))
        return found if calls[1:] else replace(found, point=replace(found.point, variances=np.array([590, 1e-6])))

    monkeypatch.setattr(backend, "maximise", misled)
    found = iterate(large, reliabilities=False)
    start, first = found.summary["traits"]["y"]["path"][:2]
    assert_allclose(np.divide(first, start), [3, 1], rtol=0.01)
    assert_allclose(found.variances["variance"], large[2].variances["variance"], rtol=0.03)


def test_the_limit_on_iterations_is_kept(large):
    about = iterate(large, max_iterations=1, reliabilities=False).summary["traits"]["y"]
    assert (about["iterations"], about["converged"]) == (1, False)


def test_probing_is_unbiased_and_knows_its_noise():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(400, 400)) + np.diag(rng.normal(5, 3, 400))
    classes = Classes.deal(400, 50, rng)
    estimates, noise = classes.read(matrix @ classes.probes())
    scores = (estimates - matrix.diagonal()) / np.sqrt(noise)
    assert abs(scores.mean()) < 0.2
    assert scores.std() == pytest.approx(1, abs=0.15)
    means, variances = smoothed(estimates, noise, np.empty((400, 0)))
    assert np.mean((means - matrix.diagonal()) ** 2) == pytest.approx(variances.mean(), rel=0.25)
    assert variances.mean() < 0.7 * noise.mean()
