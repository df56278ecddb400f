"""The markers' equations against the dense solver."""

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit.compute.features import transposed
from genomerit.compute.features.coded import CentredCounts
from genomerit.compute.packed import Packed
from genomerit.reml.markers import backend as markers
from genomerit.tasks.solving import plan
from genomerit.terms.term import GenomicTerm

THREE = {"terms": "additive,dominance,haplotype", "blocks": "4snp"}


@pytest.fixture(scope="module")
def herd():
    return samples.herd(260, 70)


def compare(genotypes, records, monkeypatch, tolerance=1e-7, **options):
    def fit(solver):
        return gm.fit(genotypes, records, trait="y", solver=solver, **{"factor": "sex", "covariate": "age"} | options)

    dense = fit("dense")
    monkeypatch.setattr(GenomicTerm, "dense", lambda _: pytest.fail("A matrix was built."))
    found = fit("markers")
    for table in ("variances", "breeding_values", "markers", "fixed_effects", "forecasts"):
        assert_frame_equal(getattr(found, table), getattr(dense, table), rtol=tolerance, atol=tolerance)
    ours, theirs = (own.summary["traits"]["y"] for own in (found, dense))
    assert ours["converged"]
    assert ours["log_likelihood"] == pytest.approx(theirs["log_likelihood"], abs=10 * tolerance)
    return found


@pytest.mark.parametrize("missing", [0, 0.02, 0.5])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (17, 63), (300, 270), (4100, 20)])
def test_the_cross_product_of_counts(rows, columns, missing):
    rng = np.random.default_rng([rows, columns])
    codes = np.where(rng.random((columns, rows)) < missing, 3, rng.integers(0, 3, (columns, rows)))
    means, used = rng.uniform(0, 2, columns), rng.random(columns) < 0.9
    W = np.where(codes == 3, 0, codes - means[:, None]).T * used
    found = transposed.cross_product(CentredCounts.of(Packed.from_codes(codes), means, used), lambda share: None)
    assert_allclose(np.tril(found), np.tril(W.T @ W), atol=1e-12 * rows)


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w", "fixed_marker": "snp3"}, THREE | {"random": "pen"}, {"variances": "additive=0,residual=2"}],
    ids=["additive", "weighted", "three terms and pens", "known"],
)
def test_it_gives_what_the_dense_solver_does(herd, options, monkeypatch):
    compare(herd.genotypes, herd.records, monkeypatch, **options)


def test_repeated_records_and_a_large_factor(herd, monkeypatch):
    rng = np.random.default_rng(0)
    records = pd.concat([herd.records[:130]] * 3, ignore_index=True)
    records = records.assign(y=records["y"] + rng.normal(size=390), day=rng.integers(0, 70, 390))
    compare(herd.genotypes, records, monkeypatch, factor="sex,day", weight="w")


def test_dosages(herd, monkeypatch):
    dosages = (herd.dosages + np.random.default_rng(0).normal(0, 0.1, herd.dosages.shape)).clip(0, 2)
    compare(samples.genotypes(dosages), herd.records, monkeypatch)


@pytest.mark.parametrize(("rough", "tolerance"), [(False, 1e-7), (True, 2e-4)], ids=["float64", "float32"])
def test_variances_that_end_at_zero(herd, rough, tolerance, monkeypatch):
    monkeypatch.setattr(markers, "is_large", lambda _: rough)
    rng = np.random.default_rng(1)
    y = np.nan_to_num(herd.dosages) @ rng.normal(0, 0.2, 70) + rng.normal(size=260)
    found = compare(herd.genotypes, herd.records.assign(y=y), monkeypatch, tolerance, random="pen", **THREE)
    assert found.summary["traits"]["y"]["at_boundary"]


def test_float32_gives_way_when_the_markers_explain_nearly_everything(herd, monkeypatch):
    monkeypatch.setattr(markers, "is_large", lambda _: True)
    rng = np.random.default_rng(2)
    y = np.nan_to_num(herd.dosages - np.nanmean(herd.dosages, axis=0)) @ rng.normal(size=70) + rng.normal(0, 0.02, 260)
    compare(herd.genotypes, herd.records.assign(y=y), monkeypatch, 1e-3)


def test_it_is_chosen_for_tall_data_by_every_verb(monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "_INSTANT", 0)
    herd = samples.herd(400, 30)

    def results(**options):
        model = gm.fit(herd.genotypes, herd.records, trait="y", **options)
        validation = gm.validate(herd.genotypes, herd.records, trait="y", folds=2, repeats=1, **options)
        return model, validation, model.predict(herd.genotypes, solver=options.get("solver", "auto"))

    found, dense = results(), results(solver="dense")
    assert [own.summary["plan"][0]["solver"] for own in found] == ["markers"] * 3
    assert_frame_equal(found[1].accuracy, dense[1].accuracy, atol=1e-7)
    assert_frame_equal(found[2].breeding_values, dense[2].breeding_values, atol=1e-7)
    kept = gm.fit(herd.genotypes, herd.records, trait="y", relationships=tmp_path / "kept")
    assert kept.summary["plan"][0]["solver"] == "dense"


@pytest.mark.parametrize(
    ("options", "said"),
    [({"terms": "gaussian"}, "'gaussian' is not a regression"), ({"environment": "sex"}, "takes no")],
)
def test_refusals(herd, options, said):
    with pytest.raises(gm.InputError, match=said):
        gm.fit(herd.genotypes, herd.records, trait="y", solver="markers", **options)
