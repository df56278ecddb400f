"""The iterative solver against the dense one, where V is nearly singular or its eigenvalues are far apart."""

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.reml.iterative import room
from genomerit.reml.iterative.backend import IterativeBackend

INDIVIDUALS, RECORDS = 480, 400


def population(heritability=0.5, markers=100, distinct=INDIVIDUALS, breeds=0, weight_decades=0):
    """The records' errors do not follow their weights."""
    rng, everyone = np.random.default_rng(0), np.arange(INDIVIDUALS)
    dosages = samples.alleles(distinct, markers).sum(axis=2)[everyone % distinct]
    if breeds:
        dosages = rng.binomial(2, rng.beta(0.05, 0.05, (breeds, markers))[everyone % breeds])
    genotypes, values = gm.Genotypes.from_array(dosages.astype(np.int8)), dosages @ rng.normal(size=markers)
    sex, weights = rng.integers(0, 2, INDIVIDUALS), 10 ** (weight_decades * rng.random(INDIVIDUALS))
    y = sex + heritability**0.5 * values / values.std() + (1 - heritability) ** 0.5 * rng.normal(size=INDIVIDUALS)
    records = pd.DataFrame({"id": genotypes.ids, "y": y, "sex": np.array(["F", "M"])[sex], "w": weights})
    return genotypes, records[:RECORDS]


def fit(given, solver, **model):
    return gm.fit(*given, trait="y", factor="sex", weight="w", solver=solver, **model)


EDGES = {
    "no-heritability": ({"heritability": 0}, {}),
    "slight-residual": ({"heritability": 0.99999}, {}),
    "no-residual": ({"heritability": 1}, {}),
    "slight-residual-two-terms": ({"heritability": 0.999}, {"terms": "additive,dominance"}),
    "slight-residual-given": ({}, {"variances": {"additive": 1, "residual": 1e-4}}),
    "rough-preconditioner": ({"markers": 370}, {"variances": {"additive": 1, "residual": 1e-5}}),
    "minute-residual-given": ({}, {"variances": {"additive": 1, "residual": 1e-6}}),
    "unequal-weights": ({"weight_decades": 8, "markers": 600}, {}),
    "weights-and-slight-residual": (
        {"heritability": 1, "markers": 40, "breeds": 3, "weight_decades": 6},
        {"variances": {"additive": 1, "residual": 1e-4}},
    ),
    "duplicates": ({"heritability": 0.999, "markers": 600, "distinct": 120}, {}),
    "three-markers": ({"markers": 3}, {}),
    "breeds": ({"heritability": 0.999, "markers": 600, "breeds": 3}, {}),
}


@pytest.mark.parametrize(("shape", "model"), EDGES.values(), ids=EDGES)
def test_edges_give_the_dense_answers(shape, model, monkeypatch):
    monkeypatch.setattr(room, "CAPACITIES", [320])  # as in a large model, the subspace cannot hold every contrast
    given = population(**shape)
    found, dense = fit(given, "iterative", **model), fit(given, "dense", **model)
    about = found.summary["traits"]["y"]
    assert about["converged"]
    ours, theirs = (own.variances.set_index("term")["variance"] for own in (found, dense))
    for name, noise in about["monte_carlo"].get("variances", {}).items():
        assert noise < 0.02 * theirs.max()
        assert ours[name] == pytest.approx(theirs[name], abs=4 * noise, rel=1e-3)

    exact = fit(given, "dense", **model | {"variances": ours.drop("genetic", errors="ignore").to_dict()})
    ours, theirs = found.fixed_effects.dropna(), exact.fixed_effects.dropna()
    assert np.all(abs(ours["estimate"] - theirs["estimate"]) <= 0.02 * theirs["se"])
    assert_allclose(ours["se"], theirs["se"], rtol=0.005)
    ours, theirs = found.breeding_values, exact.breeding_values
    uncertainty = np.sqrt(1 - theirs["reliability"]) * theirs["breeding_value"].std()
    assert np.all(abs(ours["breeding_value"] - theirs["breeding_value"]) <= np.maximum(0.02 * uncertainty, 1e-3))
    assert abs(ours["reliability"] - theirs["reliability"]).mean() < 0.1 * (1 - theirs["reliability"]).mean() + 1e-4


def test_repeats_without_a_residual_are_fitted():
    genotypes, records = population(heritability=1, markers=40, breeds=3)
    again = records.query("sex == 'F'").assign(sex="M", y=lambda own: own["y"] + 1)
    given = genotypes, pd.concat([records, again], ignore_index=True)
    found, dense = fit(given, "iterative"), fit(given, "dense")
    assert found.summary["traits"]["y"]["converged"]
    assert_allclose(found.breeding_values["breeding_value"], dense.breeding_values["breeding_value"], atol=1e-3)


def test_an_ordinary_model_stays_in_single_precision(monkeypatch):
    monkeypatch.setattr(IterativeBackend, "sharpen", lambda _: pytest.fail("It asked for float64."))
    fit(population(heritability=0.95, markers=600, breeds=3, weight_decades=1), "iterative")
