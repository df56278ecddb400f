"""`validate`, against plain fits and the definitions of its figures."""

import json

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import genomerit as gm
from genomerit.tasks.folds.fitting import FoldFitter
from genomerit.terms.term import GenomicTerm

SHORT_CHAINS = {"chains": 2, "burn_in": 50, "samples": 200}
FULL_MODEL = {"terms": "additive,dominance,haplotype", "blocks": "4snp", "factor": "sex", "covariate": "age"}
FULL_MODEL |= {"random": "pen", "weight": "w", "fixed_marker": "snp3"}


@pytest.fixture
def records(herd):
    return herd.records.assign(fold=np.arange(150) % 3 + 1, year=2000 + np.arange(150) // 15)


@pytest.fixture
def repeated(records):
    later = records[::2].assign(y=lambda own: own["y"] + np.random.default_rng(0).normal(size=len(own)))
    return pd.concat([records, later.assign(year=later["year"] + 1)], ignore_index=True)


@pytest.fixture
def validate(herd, records):
    return lambda table=records, **options: gm.validate(herd.genotypes, table, **{"trait": "y"} | options)


def warned(result, words):
    return any(words in warning for warning in result.summary["warnings"])


@pytest.mark.parametrize("model", [{}, FULL_MODEL, {"variances": "additive=2,permanent=0.5,residual=1"}])
def test_each_fold_is_a_fit_with_its_phenotypes_blanked(herd, repeated, validate, model):
    result = validate(repeated, folds=3, repeats=1, **model)
    whole = gm.fit(herd.genotypes, repeated, trait="y", **model).variances.set_index("term")["heritability"]
    for row in result.folds.to_dict("records"):
        held = result.predictions[result.predictions["fold"] == row["fold"]]
        tested = repeated["id"].isin(held["id"])
        plain = gm.fit(herd.genotypes, repeated.assign(y=repeated["y"].mask(tested)), trait="y", **model)
        values = plain.breeding_values.set_index("id")
        assert_allclose(held["predicted"], values.loc[held["id"], "total"], atol=1e-9)
        assert_allclose(held["breeding_value"], values.loc[held["id"], "breeding_value"], atol=1e-9)
        assert_allclose(held["forecast"], plain.forecasts["predicted"][tested], atol=1e-9)
        for own in plain.variances.itertuples():
            assert row[f"{own.term}_variance"] == pytest.approx(own.variance, abs=1e-9)
        for term in ("total", *row["terms"].split(",")):
            prefix, own = "" if term == "total" else f"{term}_", values.loc[held["id"], term]
            expected = np.sqrt(values.loc[held["id"].unique(), f"{term}_reliability"]).mean()
            assert row[f"{prefix}accuracy"] == pytest.approx(
                np.corrcoef(own, held["observed"])[0, 1] if own.any() else 0
            )
            assert row[f"{prefix}expected_accuracy"] == pytest.approx(expected)
            root = np.sqrt(whole["genetic" if term == "total" else term])
            assert row[f"{prefix}expected_phenotype_accuracy"] == pytest.approx(expected * root)


@pytest.mark.parametrize("model", [FULL_MODEL, {"method": "bayes-cpi", "factor": "sex", **SHORT_CHAINS}])
def test_held_out_phenotypes_do_not_leak(records, validate, model):
    spoilt = records.assign(y=records["y"].mask(records["fold"] == 1, 50 - 7 * records["y"]))
    before, after = (validate(own, fold_column="fold", **model).predictions for own in (records, spoilt))
    held, columns = before["fold"] == 1, ["predicted", "breeding_value", "forecast"]
    assert_frame_equal(before.loc[held, columns], after.loc[held, columns], check_exact=True)
    assert not np.allclose(before["predicted"][~held], after["predicted"][~held])


def test_the_figures_follow_their_definitions(herd, records, validate):
    result = validate(terms=["additive", "additive,dominance"], factor="sex", folds=4, repeats=3)
    whole = gm.fit(herd.genotypes, records, trait="y", factor="sex")
    adjusted = whole.forecasts.set_index("id").eval("observed - fixed")
    assert_allclose(result.predictions["observed"], adjusted[result.predictions["id"]])
    assert result.accuracy["accuracy"].is_monotonic_decreasing

    by_fold = result.folds.pivot(index=["repeat", "fold"], columns="terms", values="accuracy")
    rows, correction = result.accuracy.set_index("terms"), np.sqrt(1 / 12 + 1 / 3)
    differences = by_fold.sub(by_fold["additive"], axis=0)
    for name, each in (("accuracy", by_fold), ("difference", differences)):
        assert_allclose(rows[name], each.mean()[rows.index])
        assert_allclose(rows[f"{name}_se"], each.std()[rows.index] * correction)

    row, own = rows.loc["additive"], result.predictions.query("model == 'gblup additive'")
    within = own[["predicted", "observed"]] - own.groupby(["repeat", "fold"])[["predicted", "observed"]].transform(
        "mean"
    )
    assert row["slope"] == pytest.approx(np.polyfit(within["predicted"], within["observed"], 1)[0])
    assert row["bias"] == pytest.approx((own["predicted"] - own["observed"]).mean())
    assert row["relative_accuracy"] == pytest.approx(row["accuracy"] / np.sqrt(whole.variances["heritability"][0]))


def test_random_folds_are_even_keep_individuals_whole_and_ignore_row_order(repeated, validate):
    result, shuffled = (validate(own, repeats=2) for own in (repeated, repeated.sample(frac=1, random_state=0)))
    homes = result.predictions.groupby(["repeat", "id"])["fold"]
    assert (homes.nunique() == 1).all()
    assert (homes.first()[1] != homes.first()[2]).mean() > 0.5
    assert np.ptp(result.folds["test_records"]) <= 2
    assert_frame_equal(result.accuracy, shuffled.accuracy)
    assert validate(repeated, repeats=2, seed=2).accuracy["accuracy"][0] != result.accuracy["accuracy"][0]


def test_groups_stay_whole_and_join_when_they_share_an_individual(repeated, validate):
    repeated.loc[150, "pen"] = other = next(pen for pen in repeated["pen"] if pen != repeated["pen"][0])
    repeated.loc[1, "pen"] = None
    result = validate(repeated, group_column="pen", folds=3, repeats=3)
    pens = repeated.groupby("id")["pen"].first().replace(other, repeated["pen"][0])
    assert (result.predictions.groupby(["repeat", result.predictions["id"].map(pens)])["fold"].nunique() == 1).all()
    assert warned(result, "leaves 11 groups")
    assert result.summary["dropped"][-1]["names"] == ["cow1"]
    assert "cow1" not in set(result.predictions["id"])


def test_a_factor_whose_levels_are_held_out_whole_still_has_an_accuracy(validate):
    result = validate(group_column="pen", factor="pen", folds=12)
    assert len(result.folds) == 12
    assert result.predictions["forecast"].isna().all()
    assert result.predictions[["observed", "predicted"]].notna().all(axis=None)
    assert result.accuracy["accuracy"][0] > 0.2


@pytest.mark.parametrize("as_dates", [False, True])
def test_forward_trains_on_the_past_and_tests_new_individuals(herd, repeated, validate, as_dates):
    table = repeated.assign(year=repeated["year"].astype(str) + "-03-01") if as_dates else repeated
    result = validate(table, forward="year:2006-01-01" if as_dates else "year:2006")
    plain = gm.fit(herd.genotypes, repeated.query("year < 2006"), trait="y").breeding_values.set_index("id")
    assert set(result.predictions["id"]) == {f"cow{i}" for i in range(90, 140)}
    assert_allclose(result.predictions["predicted"], plain.loc[result.predictions["id"], "total"])
    assert result.summary["dropped"][-1]["names"] == [f"cow{i}" for i in range(76, 90, 2)]


def test_a_single_folds_errors_agree_with_the_jackknife():
    flock = samples.herd(500, 120)
    table = flock.records.assign(year=np.arange(500))
    result = gm.validate(flock.genotypes, table, trait="y", forward="year:200", terms=[["additive"], ["dominance"]])
    wide = result.predictions.pivot(index=["id", "observed"], columns="model", values="predicted").reset_index(1)
    each = pd.DataFrame([wide.drop(name).corr()["observed"] for name in wide.index])
    row, inflation = result.accuracy.set_index("terms").loc["dominance"], np.sqrt(len(each))
    assert row["accuracy_se"] == pytest.approx(each["gblup dominance"].std() * inflation, rel=0.05)
    difference = each["gblup dominance"] - each["gblup additive"]
    assert row["difference_se"] == pytest.approx(difference.std() * inflation, rel=0.05)


def test_a_search_builds_each_matrix_once_and_scores_each_model_as_alone(records, validate, monkeypatch):
    built, original = [], GenomicTerm.dense
    monkeypatch.setattr(
        GenomicTerm, "dense", lambda own: (own.matrix is None and built.append(own.name), original(own))[1]
    )
    table, shared = records.assign(z=records["age"]), {"factor": "sex", "folds": 2, "repeats": 1}
    result = validate(table, trait="y,z", terms="all", blocks=["2snp", "6snp"], **shared)
    assert sorted(built) == ["additive", "dominance", "haplotype", "haplotype"]
    assert result.accuracy.groupby("trait")["model"].nunique().tolist() == [11, 11]
    alone = validate(terms="dominance,haplotype", blocks="6snp", **shared).accuracy.iloc[0]
    among = result.accuracy.set_index(["trait", "model"]).loc["y", "gblup dominance+haplotype 6snp"]
    assert among["accuracy"] == pytest.approx(alone["accuracy"])
    assert np.isnan(alone["difference"])


def test_methods_take_only_their_own_options_and_gain_the_baseline(validate, tmp_path):
    options = {"method": ["bayes-b", "bayes-ridge"], "null_share": 0.8, "folds": 3, "repeats": 1, **SHORT_CHAINS}
    one, two = (validate(threads=threads, **options) for threads in (1, 2))
    assert set(one.accuracy["method"]) == {"gblup", "bayes-b", "bayes-ridge"}
    assert_frame_equal(
        one.predictions.query("model != 'gblup additive'"),
        two.predictions.query("model != 'gblup additive'"),
        check_exact=True,
    )
    assert one.accuracy["difference"].abs().max() < 0.1
    options |= {"method": ["gblup", "bayes-b"], "relationships": tmp_path / "matrices"}
    assert [validate(**options).summary["counts"].get("matrices_reused") for _ in range(2)] == [None, 1]


def test_the_verdict_tells_a_real_lead_from_noise():
    flock, rng = samples.herd(400, 40), np.random.default_rng(0)
    dosages = np.nan_to_num(flock.dosages)
    traits = {"dominant": (dosages == 1) @ rng.normal(size=40), "additive": dosages @ rng.normal(size=40), "noise": 0}
    table = pd.DataFrame(
        {"id": flock.genotypes.ids} | {name: own + rng.normal(size=400) for name, own in traits.items()}
    )
    result = gm.validate(
        flock.genotypes, table, trait=list(traits), terms=["additive", "additive,dominance"], repeats=2
    )
    verdicts = {trait: own["verdict"] for trait, own in result.summary["traits"].items()}
    assert "is more than noise" in verdicts["dominant"]
    assert "is within noise" in verdicts["additive"]
    assert ["cannot be told from zero" in own for own in verdicts.values()] == [False, False, True]


def test_true_accuracy(herd, validate):
    true = np.random.default_rng(0).normal(size=(2, 150)) + np.nan_to_num(herd.records["y"])
    truth = pd.DataFrame({"id": herd.genotypes.ids, "trait": "y", "breeding_value": true[0], "total": true[1]})[5:]
    given = pd.concat([truth.assign(trait="other", total=0), truth[::-1]])
    result = validate(truth=given, fold_column="fold", terms="additive,dominance")
    joined = result.predictions.merge(truth, on="id", suffixes=("", "_true")).groupby("fold")
    pairs = {"true_accuracy": ["breeding_value", "breeding_value_true"], "true_total_accuracy": ["predicted", "total"]}
    for name, columns in pairs.items():
        each = [own[columns].corr().iloc[0, 1] for _, own in joined]
        assert_allclose(result.folds[name], each)
        assert result.accuracy[name][0] == pytest.approx(np.mean(each))


def test_an_interrupted_search_resumes_to_the_same_result(records, validate, tmp_path, monkeypatch):
    options = {"method": ["gblup", "bayes-cpi"], "fold_column": "fold", "threads": 1, **SHORT_CHAINS}
    unbroken, calls, original = validate(**options), [], FoldFitter._predict

    def predict(*arguments):
        calls.append(1)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(FoldFitter, "_predict", predict)
    with pytest.raises(KeyboardInterrupt):
        validate(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    squared = records.assign(y=records["y"] ** 2)
    with pytest.raises(gm.InputError, match="come from other data"):
        validate(squared, out=tmp_path / "out", resume=True, **options)
    other = validate(squared, out=tmp_path / "out", **options)
    assert "resumed_fits" not in other.summary["counts"]
    calls[:] = [1] * 10
    resumed = validate(out=tmp_path / "out", resume=True, **options)
    assert (resumed.summary["counts"]["resumed_fits"], len(calls) - 10) == (6, 2)
    for name, table in unbroken.tables.items():
        assert_frame_equal(resumed.tables[name], table, check_exact=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_folds_too_small_for_a_correlation_say_so(records, validate):
    result = validate(records[:25], folds=25)
    assert result.folds["accuracy"].isna().all()
    assert np.isfinite(result.accuracy["pooled_accuracy"][0])
    assert "no accuracy to rank by" in result.summary["traits"]["y"]["verdict"]


def test_equal_predictions_score_zero(validate):
    result = validate(variances="additive=0,residual=1", repeats=1)
    row = result.accuracy.iloc[0]
    assert (row["accuracy"], row["accuracy_se"], row["expected_accuracy"]) == (0, 0, 0)
    assert row[["slope", "relative_accuracy"]].isna().all()
    assert warned(result, "no genetic variance in 5 of 5 folds")


def test_known_variances_serve_a_fold_without_repeated_records(herd, records, validate):
    table = pd.concat([records, records[:1].assign(y=3.0)])
    result = validate(table, fold_column="fold", variances="additive=2,permanent=0.5,residual=1")
    assert result.folds["residual_variance"].tolist() == pytest.approx([1.5, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold_column": "year"}, "line 151, column 'year': 'cow0' is in fold '2001' here and in '2000' earlier"),
        ({"fold_column": "fold", "group_column": "pen"}, "different ways to choose the folds"),
        ({"fold_column": "fold", "repeats": 2}, "Leave out --folds and --repeats"),
        ({"fold_column": "flod"}, "Did you mean 'fold'"),
        ({"group_column": "same"}, "have 1 levels of 'same'"),
        ({"forward": "year"}, "Write COLUMN:VALUE"),
        ({"forward": "year:soon"}, "calls for a number"),
        ({"forward": "year:1990"}, "leaves 0 records of 'y' to train on"),
        ({"forward": "order:1"}, "training records of fold 1 in repeat 1 cannot be fitted"),
        ({"blocks": "4snp"}, "--blocks is for the haplotype term"),
        ({"terms": ["additive", "haplotype"]}, "Haplotypes need blocks"),
        ({"terms": []}, "no model to validate"),
        ({"method": ["gblup", "bayes"]}, "--method cannot be 'bayes'"),
        ({"samples": 100}, "--samples is for the Bayesian methods"),
        ({"method": ["gblup", "bayes-a"], "null_share": 0.5}, "--null-share"),
        ({"terms": "all", "variances": "additive=1,permanent=1,residual=1"}, "the model of 'y' has 'dominance'"),
        ({"resume": True}, "--resume needs --out"),
        ({"truth": pd.DataFrame({"id": ["x"], "breeding_value": [1]})}, "no true value of 'y'"),
        ({"truth": pd.DataFrame({"id": ["x", "x"], "breeding_value": [1, 2]})}, "a second true value"),
    ],
)
def test_refusals(repeated, validate, options, message):
    with pytest.raises(gm.InputError, match=message):
        validate(repeated.assign(same="a", order=range(len(repeated))), **options)


def test_the_command_writes_its_files_and_marks_unconverged_folds(herd, records, command, tmp_path):
    gm.convert(herd.genotypes, out="herd.bed")
    records.to_csv("records.csv", index=False)
    given = ["validate", "herd.bed", "records.csv", "--trait", "y", "--repeats", 1, "--out", "out"]
    status, said = command(*given, "--terms", "additive", "--terms", "additive,dominance")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert status == 0
    assert summary["traits"]["y"]["verdict"] in said
    promised = "trait,method,terms,blocks,accuracy,accuracy_se,relative_accuracy,expected_accuracy,"
    promised += "expected_phenotype_accuracy,slope,bias,difference,difference_se"
    assert (tmp_path / "out/accuracy.csv").read_text().startswith(promised)
    assert (tmp_path / "out/predictions.csv").read_text().startswith("id,trait,model,repeat,fold,observed,predicted")

    status, said = command(*given, "--max-iterations", 1)
    assert status == 3
    assert "provisional" in said
    assert not pd.read_csv("out/folds.csv")["converged"].any()


def test_a_plain_list_of_terms_is_one_model_but_a_repeated_flag_is_two(herd, command, tmp_path):
    options = {"trait": "y", "folds": 2, "repeats": 1}
    result = gm.validate(herd.genotypes, herd.records, terms=["additive", "dominance"], **options)
    assert result.accuracy["terms"].tolist() == ["additive,dominance"]
    gm.convert(herd.genotypes, out=tmp_path / "herd.bed")
    herd.records.to_csv(tmp_path / "records.csv", index=False)
    flags = "--trait y --folds 2 --repeats 1 --terms additive --terms dominance --no-report --out out"
    assert command("validate", "herd.bed", "records.csv", *flags.split())[0] == 0
    assert sorted(pd.read_csv(tmp_path / "out/accuracy.csv")["terms"]) == ["additive", "dominance"]
