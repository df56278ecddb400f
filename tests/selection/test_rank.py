from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.formats.tabular import spreadsheet

SIZE, OLD = 60, 45
IDS = np.array(["007", "=1+1", "<r>x</r>", "http://a.b", *(f"cow{i}" for i in range(4, SIZE))], object)
G, R = np.array([[4.0, -0.9], [-0.9, 0.5]]), np.array([[3.0, 0.4], [0.4, 1.0]])
WEIGHTS = {"milk": 1.0, "fat": 4.0}


def herd(rows=slice(None)):
    return samples.genotypes(samples.alleles(SIZE, 80)[rows], ids=IDS[rows])


def records(count=OLD):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"id": IDS, "milk": rng.normal(size=SIZE), "fat": rng.normal(size=SIZE)})[:count]


@cache
def single(trait, recorded=OLD, genotyped=SIZE):
    k = list(WEIGHTS).index(trait)
    variances = {"additive": G[k, k], "residual": R[k, k]}
    return gm.fit(herd(slice(genotyped)), records(recorded), trait=trait, variances=variances, quiet=True)


def column(results, name, table="ranking"):
    return results.tables[table].set_index("id")[name].reindex(IDS).to_numpy(float)


def twin_reliabilities(genetic, residual):
    """cor²(I, H) from the dense covariances of both traits' values and records."""
    K, w = np.asarray(gm.relationship(herd(), "additive", quiet=True)), np.array([*WEIGHTS.values()])
    X, inverse = np.kron(np.eye(2), np.ones((OLD, 1))), np.kron(genetic, K[:OLD, :OLD]) + np.kron(residual, np.eye(OLD))
    inverse = np.linalg.inv(inverse)
    P = inverse - inverse @ X @ np.linalg.solve(X.T @ inverse @ X, X.T @ inverse)
    covariances = np.kron(w @ genetic, K[:, :OLD])
    return np.diag(covariances @ P @ covariances.T) / (w @ genetic @ w * K.diagonal())


def test_an_index_of_separate_fits():
    fits = [single("milk"), single("fat")]
    milk, fat = (column(own, "breeding_value", "breeding_values") for own in fits)
    results = gm.rank(fits, index="milk=1,fat=4")
    assert_allclose(column(results, "index"), milk + 4 * fat)
    assert results.ranking["rank"].tolist() == list(range(1, SIZE + 1))
    assert results.ranking["index"].is_monotonic_decreasing
    assert_allclose(column(results, "reliability"), twin_reliabilities(G * np.eye(2), R * np.eye(2)), atol=1e-6)
    in_sds = gm.rank(fits, index={"milk": 1, "fat": -2}, index_units="sd")
    assert_allclose(column(in_sds, "index"), milk / 2 - 2 * fat / np.sqrt(0.5))
    assert_allclose(in_sds.weights["emphasis"], [1 / 3, 2 / 3])


def test_a_joint_fit_and_its_predictions_give_the_exact_reliability(tmp_path):
    variances = {"additive": "4/-0.9/0.5", "residual": "3/0.4/1"}
    fit = gm.fit(herd(), records(), trait="milk,fat", joint=True, variances=variances, quiet=True)
    fit.predict(herd(slice(OLD, None)), out=tmp_path / "young", quiet=True)
    expected, whole = twin_reliabilities(G, R), gm.rank(fit, index=WEIGHTS)
    assert_allclose(column(whole, "reliability"), expected, atol=1e-6)
    young = gm.rank(tmp_path / "young", index=WEIGHTS)
    assert_allclose(column(young, "reliability")[OLD:], expected[OLD:], atol=1e-6)
    assert young.summary["index"]["exact_reliability"]
    assert young.summary["index"]["genetic_sd"] == pytest.approx(np.sqrt(4 + 8 - 7.2))
    lacking = fit.error_covariances.assign(
        error_covariance=lambda own: own["error_covariance"].mask(own["id"] == "007")
    )
    imputed = gm.rank(gm.Results(fit.tables | {"error_covariances": lacking}, fit.summary), index=WEIGHTS)
    assert not imputed.summary["index"]["exact_reliability"]
    bare = fit.predict(herd(slice(OLD, None)), reliabilities=False, quiet=True)
    assert gm.rank(bare, index=WEIGHTS).summary["index"]["genetic_sd"] == pytest.approx(np.sqrt(4 + 8 - 7.2))


def test_other_values_of_a_trait():
    sites = records().assign(site=np.where(np.arange(OLD) % 2, "hill", "vale"))
    variances = {"additive": 1, "additive:environment": 3, "residual:hill": 1, "residual:vale": 1}
    fit = gm.fit(herd(), sites, trait="milk", environment="site", variances=variances, quiet=True)
    hill = fit.environments.query("environment == 'hill'")
    results = gm.rank(fit, index="milk:hill", index_units="sd")
    assert_allclose(column(results, "index"), hill["breeding_value"] / 2)
    assert_allclose(column(results, "reliability"), hill["reliability"])
    assert_allclose(column(gm.rank(fit, index="milk:total=2"), "index"), 2 * fit.breeding_values["total"])
    with pytest.raises(gm.InputError, match="Did you mean 'vale'"):
        gm.rank(fit, index="milk:vales")


def test_the_base_stays_put_and_the_changes_are_listed(tmp_path):
    births = pd.DataFrame(
        {"id": IDS, "sire": "", "dam": "", "birth": np.where(np.arange(SIZE) % 2, "2020-05-01", "2021")}
    )
    before, now = single("milk", 30, OLD), single("milk")
    first = gm.rank(before, index="milk=2", base=2020, pedigree=births, out=tmp_path / "first", report=False)
    base = np.arange(1, OLD, 2)
    assert first.base["id"].tolist() == IDS[base].tolist()
    assert column(first, "index")[base].mean() == pytest.approx(0, abs=1e-12)
    values = 2 * column(now, "breeding_value", "breeding_values")
    expected = values - values[base].mean()
    for options in ({}, {"base": 2020, "pedigree": births}, {"base": tmp_path / "first"}, {"base": list(IDS[base])}):
        second = gm.rank(now, previous=tmp_path / "first", candidates=IDS[2:], **options)
        assert_allclose(column(second, "index")[2:], expected[2:])
        assert second.summary["warnings"] == []
    change = (expected - column(first, "index"))[2:OLD]
    assert_allclose(column(second, "index_change", "changes")[2:OLD], change, atol=1e-8)
    assert_allclose(second.changes["index_change"].abs()[: len(change)], np.sort(abs(change))[::-1], atol=1e-8)
    status = second.changes.set_index("id")["status"][IDS].to_numpy()
    rise = np.sign(column(first, "rank") - column(second, "rank"))[2:OLD].astype(int)
    assert status.tolist() == ["left"] * 2 + [("same", "up", "down")[own] for own in rise] + ["new"] * (SIZE - OLD)
    assert len(gm.rank(now, previous=first, index="milk", base=IDS[:20]).summary["warnings"]) == 2


def test_candidates_join_their_own_fit_only():
    fit = single("milk", 30, OLD)
    young = fit.predict(herd(slice(40, None)), quiet=True)
    assert len(gm.rank([young, fit]).ranking) == SIZE
    with pytest.raises(gm.InputError, match="different fits of 'milk'"):
        gm.rank([young, single("milk")])
    with pytest.raises(gm.InputError, match="the base would move"):
        gm.rank(young, base=IDS[30:])
    partial = gm.rank([fit, single("fat")], index=WEIGHTS)
    assert (len(partial.ranking), partial.summary["dropped"][0]["count"]) == (OLD, SIZE - OLD)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give their weights"),
        ({"index": "milc=1"}, "Did you mean 'milk'"),
        ({"index": "milk=1,milk=2"}, "twice"),
        ({"index": "milk=nan"}, "must be a number"),
        ({"index": "milk:1,fat:4"}, "as in milk=1"),
        ({"index": "milk=0"}, "not 0"),
        ({"index": "milk", "base": 2020}, "Give a --pedigree"),
        ({"index": "milk", "candidates": ["7"]}, "None of the --candidates"),
        ({"index": "milk", "previous": "nowhere"}, "not a folder"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(gm.InputError, match=words):
        gm.rank([single("milk"), single("fat")], **options)


def test_the_command_writes_text_as_text(command, monkeypatch):
    monkeypatch.setattr(spreadsheet, "SHEET_ROWS", 40)
    gm.Results(single("milk").tables, single("milk").summary | {"options": {"report": False}}).save("fit")
    Path("base.txt").write_text("\n".join(IDS[:12]))
    assert command("rank", "fit", "--base", "base.txt", "--out", "first", "--no-report", "--no-xlsx")[0] == 0
    assert command("rank", "fit", "--previous", "first", "--out", "second")[0] == 0
    assert Path("second/ranking.csv").read_text().startswith("rank,id,index,reliability,")
    assert set(pd.read_csv("second/changes.csv")["index_change"]) == {0}
    book = openpyxl.load_workbook("second/ranking.xlsx")
    assert book.sheetnames == ["Ranking", "Ranking 2", "Changes", "Changes 2", "Weights", "Base"]
    rows = [row for name in book.sheetnames[:2] for row in book[name].iter_rows(min_row=2)]
    expected = gm.rank("fit", base=IDS[:12]).ranking
    assert [(row[1].value, row[1].data_type) for row in rows] == [(own, "s") for own in expected["id"]]
    assert_allclose([row[2].value for row in rows], expected["index"])
    page = Path("second/report.html").read_text("utf-8")
    assert ('data-name="changes"' in page, "<r>" in page) == (True, False)
    Path("base.txt").write_text("cow999\ncow5\n")
    status, said = command("rank", "fit", "--base", "base.txt", "--out", "third")
    assert (status, "'cow999'" in said) == (2, True)
