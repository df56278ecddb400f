"""Pedigrees, matrices, kernels, joint traits, environments, dams and scores, through fit, predict and validate."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pedigrees import random_pedigree, tabular
from scipy.stats import norm

import genomerit as gm

SIZE, YOUNG = 150, 130
PEDIGREE = random_pedigree(SIZE, 3, founders=20, unknown=0)
IDS, A = PEDIGREE.ids, tabular(PEDIGREE)
PARENTS = pd.DataFrame(
    {"id": IDS, "sire": np.append(IDS, "0")[PEDIGREE.sires], "dam": np.append(IDS, "0")[PEDIGREE.dams]}
)
KINSHIP = pd.DataFrame(A, IDS, IDS)
GROUPS = PARENTS.assign(line=np.where(np.arange(SIZE) % 2, "north", "south"))
SAMPLING = {"samples": 400, "burn_in": 50, "chains": 2}


@cache
def population():
    """Genes dropped through the pedigree. The founders and the youngest have no records; the rest have two."""
    rng = np.random.default_rng(1)
    alleles = rng.random((SIZE, 200, 2)) < 0.4
    for own in range(20, SIZE):
        for side, parent in enumerate((PEDIGREE.sires[own], PEDIGREE.dams[own])):
            alleles[own, :, side] = alleles[parent, np.arange(200), rng.integers(0, 2, 200)]
    dosages = alleles.sum(axis=2)
    genes = (dosages - 0.8) @ rng.normal(0, 0.1, (200, 4))
    who, site = np.tile(np.arange(20, YOUNG), 2), np.repeat([0, 1], YOUNG - 20)
    y = genes[who, 0] + genes[PEDIGREE.dams[who], 1] / 2 + genes[who, 2] * site + site + rng.normal(size=len(who))
    other = np.where(rng.random(len(who)) < 0.2, np.nan, genes[who, 0] + genes[who, 3] + rng.normal(size=len(who)))
    columns = {"id": IDS[who], "y": y, "other": other, "score": np.digitize(y, [0, 1]) + 1, "fold": who % 3}
    return dosages, pd.DataFrame(columns | {"site": np.array(["hill", "vale"])[site], "dam": IDS[PEDIGREE.dams[who]]})


def herd(rows=slice(None)):
    return gm.Genotypes.from_array(population()[0][rows], IDS[rows])


def records():
    return population()[1]


def given(*genetic, **others):
    return dict.fromkeys(genetic, 0.5) | {"permanent": 0.2} | (others or {"residual": 1.0})


def by_id(results, table="breeding_values"):
    return results.tables[table].set_index(
        [name for name in ("trait", "environment", "id") if name in results.tables[table]]
    )


def warnings_of(results):
    return " ".join(results.summary["warnings"])


def assert_same(found, expected, table="breeding_values", atol=1e-6):
    found, expected = by_id(found, table), by_id(expected, table)
    shared = [name for name in expected if name in found and name not in ("records", "genotyped")]
    assert {"breeding_value", "reliability", "total"} <= set(shared)
    assert_allclose(found[shared].astype(float), expected.loc[found.index, shared].astype(float), atol=atol)


JOINT = {"permanent": "0.2/0.1/0.3", "residual": "1/0.3/1.2"}
SITES = {"residual:hill": 1.0, "residual:vale": 1.5}
MATERNAL = {"maternal": 0.3, "maternal-covariance": -0.1, "residual": 1.0}
MODELS = {
    "kernels": {"terms": "additive,epistasis-ad,gaussian", "variances": given("additive", "epistasis-ad", "gaussian")},
    "joint": {"trait": "y,other", "joint": True, "variances": {"additive": "0.5/0.3/0.8"} | JOINT},
    "environment": {"environment": "site", "variances": given("additive", "additive:environment", **SITES)},
    "maternal": {"maternal": "dam", "variances": given("additive", **MATERNAL)},
    "beside markers": {"terms": "additive,dominance,pedigree", "pedigree": PARENTS}
    | {"variances": given("additive", "dominance", "pedigree")},
    "matrix": {"matrix": {"kin": KINSHIP}, "variances": given("additive", "kin")},
    "single-step": {"pedigree": PARENTS, "maternal": "pedigree", "variances": given("additive", **MATERNAL)},
}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_its_own_individuals_their_values_again(name, tmp_path):
    options = {"trait": "y", "quiet": True} | MODELS[name]
    genotypes = herd(slice(60, None)) if name == "single-step" else herd()
    fit = gm.fit(genotypes, records(), out=tmp_path / "fit", report=name in ("joint", "environment"), **options)
    again = gm.predict(tmp_path / "fit", genotypes, phenotypes=records(), matrix=options.get("matrix"), quiet=True)
    assert_same(again, fit)
    assert again.summary["model"] == fit.summary["model"]
    if name == "environment":
        assert_same(again, fit, "environments")
        assert "Environments" in (tmp_path / "fit/report.html").read_text()
    if name == "joint":
        pd.testing.assert_frame_equal(again.error_covariances, fit.error_covariances, atol=1e-6)
        keys = ["term", "trait", "other_trait"]
        saved = again.correlations.set_index(keys).sort_index()
        pd.testing.assert_frame_equal(saved, fit.correlations.set_index(keys).sort_index()[saved.columns])
        assert "Correlations" in (tmp_path / "fit/report.html").read_text()
    if name != "single-step":
        pd.testing.assert_frame_equal(again.forecasts, fit.forecasts, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_fold_is_a_fit_without_its_records(name):
    options = {"trait": "y", "quiet": True} | MODELS[name]
    genotypes = herd(slice(60, None)) if name == "single-step" else herd()
    found = gm.validate(genotypes, records(), fold_column="fold", **options).predictions.query("fold == 1")
    hidden = records().assign(**{trait: records()[trait].mask(records()["fold"] == 1) for trait in ("y", "other")})
    forecasts = gm.fit(genotypes, hidden, **options).forecasts
    held_out = np.concatenate(
        [(records()["fold"] == 1) & records()[own].notna() for own in options["trait"].split(",")]
    )
    expected = forecasts["predicted"] - forecasts.get("maternal", 0)
    assert_allclose(found["forecast"], expected[held_out], atol=1e-6)


def test_a_pedigree_and_its_matrix_give_the_same_fit_and_the_same_later_values():
    options = {"trait": "y", "factor": "site", "quiet": True}
    whole = gm.fit("none", records(), pedigree=PARENTS, **options)
    assert_allclose(by_id(whole).loc["y"].loc[IDS, "inbreeding"], A.diagonal() - 1)
    old = gm.fit(None, records(), pedigree=PARENTS[:YOUNG], **options)
    assert_same(old.predict(None, pedigree=PARENTS[YOUNG:], quiet=True), whole, atol=1e-4)
    by_matrix = gm.fit(None, records(), matrix=KINSHIP.iloc[:YOUNG, :YOUNG], **options)
    assert_same(by_matrix.predict(None, matrix=KINSHIP, quiet=True), whole, atol=1e-4)
    with pytest.raises(gm.InputError, match="differs from the matrix that was fitted"):
        by_matrix.predict(None, matrix=KINSHIP / 2, quiet=True)


LATER = {
    "pedigree": ({"terms": "pedigree", "variances": given("pedigree")}, True, False),
    "pedigree, ungenotyped": ({"terms": "pedigree", "variances": given("pedigree")}, False, False),
    "matrix, ungenotyped": ({"terms": "matrix", "pedigree": None, "variances": given("matrix")}, False, True),
    "both": ({"terms": "pedigree", "variances": given("pedigree", "matrix")}, False, True),
}


@pytest.mark.parametrize("name", LATER)
def test_genotypes_that_no_term_uses_change_no_later_value(name):
    options, genotyped, with_matrix = LATER[name]
    options = {
        "trait": "y",
        "pedigree": PARENTS,
        "matrix": KINSHIP**2 if with_matrix else None,
        "quiet": True,
    } | options
    fit = gm.fit(herd(slice(20 if with_matrix else 60, YOUNG)), records(), **options)
    later = {"matrix": KINSHIP**2} if with_matrix else {"pedigree": PARENTS}
    found, whole = fit.predict(herd() if genotyped else None, **later, quiet=True), gm.fit(None, records(), **options)
    assert_same(found, whole)
    assert by_id(found)["records"].sort_index().equals(by_id(whole)["records"].sort_index())


def test_a_pedigree_that_only_gives_groups_and_dams_serves_candidates_too(tmp_path):
    options = {"pedigree": GROUPS, "parent_groups": "line", "maternal": "pedigree", "blend": 0, "tuning": "none"}
    variances = given("additive", **MATERNAL)
    fit = gm.fit(herd(), records(), trait="y", variances=variances, out=tmp_path / "fit", report=False, **options)
    found = gm.predict(tmp_path / "fit", herd(slice(120, None)), phenotypes=records(), quiet=True)
    assert_same(found, fit)
    expected = fit.forecasts[fit.forecasts["id"].isin(IDS[120:])].reset_index(drop=True)
    pd.testing.assert_frame_equal(found.forecasts, expected, atol=1e-6)  # though their dams are not candidates


@pytest.mark.parametrize("code", ["0", "0.0", "-9", "unknown"])
def test_a_code_for_an_unknown_dam_is_no_dam(code):
    options = {"trait": "y", "pedigree": PARENTS, "maternal": "dam", "variances": given("pedigree", **MATERNAL)}
    rows = records().assign(dam=records()["dam"].mask(records().index < 30, code))
    assert_same(gm.fit(None, rows, quiet=True, **options), gm.fit(None, rows[30:], quiet=True, **options))


def test_a_trait_with_one_record_has_its_permanent_effect_in_a_joint_model():
    rows = records().assign(other=records()["other"].mask(records()["site"] == "vale"))
    options = {"trait": "y,other", "joint": True, "pedigree": PARENTS, "quiet": True}
    fit = gm.fit(None, rows, variances={"pedigree": "0.5/0.3/0.8"} | JOINT, **options)
    y, Z = rows[["y", "other"]].to_numpy().T.ravel(), np.eye(SIZE)[PEDIGREE.positions(rows["id"].to_numpy())]
    G, seen = np.array([[0.5, 0.3], [0.3, 0.8]]), ~np.isnan(y)
    V = np.kron(G, Z @ A @ Z.T) + np.kron([[0.2, 0.1], [0.1, 0.3]], Z @ Z.T)
    V += np.kron([[1, 0.3], [0.3, 1.2]], np.eye(len(rows)))
    inverse, X = np.linalg.inv(V[np.ix_(seen, seen)]), np.repeat(np.eye(2), len(rows), axis=0)[seen]
    P = inverse - inverse @ X @ np.linalg.solve(X.T @ inverse @ X, X.T @ inverse)
    found = by_id(fit)["breeding_value"].loc[pd.MultiIndex.from_product([["y", "other"], IDS])]
    assert_allclose(found, np.kron(G, A @ Z.T)[:, seen] @ P @ y[seen], atol=1e-6)
    assert "cannot tell 'permanent (other)'" in warnings_of(gm.fit(None, rows, **options))
    apart = rows.assign(y=rows["y"].where(rows["site"] == "vale"))
    assert "add --random id" in warnings_of(gm.fit(None, apart, **options))
    assert "inflates" not in warnings_of(gm.fit(None, apart, random="id", **options))


def test_a_fold_trains_without_an_environment_that_it_leaves_too_small():
    rows = records().assign(site=records()["site"].mask(records().index < 3, "moor"))
    options = {"trait": "y", "environment": "site", "quiet": True}
    found = gm.validate(herd(), rows, fold_column="fold", **options).predictions.query("fold == 1")
    fit = gm.fit(herd(), rows.assign(y=rows["y"].mask((rows["fold"] == 1) | (rows["site"] == "moor"))), **options)
    assert_allclose(found["forecast"], fit.forecasts["predicted"][rows["fold"] == 1], atol=1e-6)


def test_accuracy_in_an_environment_is_relative_to_the_deviations_too():
    found = gm.validate(herd(), records(), trait="y", fold_column="fold", quiet=True, **MODELS["environment"]).accuracy
    assert_allclose(found["relative_accuracy"], found["accuracy"] / np.sqrt((0.5 + 0.5) / (0.5 + 0.5 + 0.2 + 1.25)))


def test_validation_does_not_depend_on_which_parent_group_is_the_base():
    options = {"trait": "y", "variances": given("pedigree"), "parent_groups": "line", "fold_column": "fold"}
    renamed = GROUPS.replace({"line": {"north": "west"}})
    first, second = (gm.validate(None, records(), pedigree=own, quiet=True, **options) for own in (GROUPS, renamed))
    pd.testing.assert_frame_equal(first.predictions, second.predictions, atol=1e-8)
    pd.testing.assert_frame_equal(first.accuracy, second.accuracy, atol=1e-8)


def test_a_comparison_says_when_a_model_is_not_what_fit_would_make_it():
    options = {"trait": "y", "pedigree": PARENTS, "fold_column": "fold", "quiet": True}
    found = gm.validate(herd(slice(60, None)), records(), terms=[["additive"], ["dominance", "pedigree"]], **options)
    assert "none is single-step" in warnings_of(found)
    with pytest.raises(gm.InputError, match="additive term needs genotypes"):
        gm.validate(None, records(), terms=[["pedigree"], ["additive"]], **options)


def test_class_probabilities_do_not_depend_on_the_scale_of_a_matrix():
    options = {"trait": "score", "ordinal": True, "quiet": True} | SAMPLING
    plain, scaled = (gm.fit(None, records(), matrix=KINSHIP * own, **options) for own in (1, 64))
    pd.testing.assert_frame_equal(plain.forecasts, scaled.forecasts, atol=1e-6)
    assert "for heritabilities, rescale" in warnings_of(scaled)


def test_newly_genotyped_individuals_get_the_values_of_a_single_step_with_them():
    """Some of them had records before. The twin takes H with the first fit's frequencies and tuning."""
    old, new = np.arange(40, 100), np.arange(120, SIZE)
    options = {"trait": "y", "variances": given("additive"), "scale": "vanraden", "tuning": "none", "quiet": True}
    fit = gm.fit(herd(old), records(), pedigree=PARENTS[:YOUNG], **options)
    found = fit.predict(herd(new), pedigree=PARENTS[YOUNG:], quiet=True)
    both, means = np.append(old, new), population()[0][old].mean(axis=0)
    W, A22 = population()[0][both] - means, A[np.ix_(both, both)]
    G, B = 0.95 * W @ W.T / (means @ (1 - means / 2)) + 0.05 * A22, A[:, both] @ np.linalg.inv(A22)
    H = pd.DataFrame(A + B @ (G - A22) @ B.T, IDS, IDS)
    assert_same(found, gm.fit(None, records(), matrix=H, trait="y", variances=given("matrix"), quiet=True))
    with pytest.raises(gm.InputError, match="other genotypes for 'a40'"):
        fit.predict(gm.Genotypes.from_array(population()[0][:1], ["a40"]), quiet=True)


def test_parent_groups_are_covariates_that_count_in_the_values():
    options = {"trait": "y", "variances": given("pedigree"), "quiet": True}
    fit = gm.fit(None, records(), pedigree=GROUPS, parent_groups="line", **options)
    north = np.zeros(SIZE)
    for own in range(SIZE):
        north[own] = own % 2 if own < 20 else (north[PEDIGREE.sires[own]] + north[PEDIGREE.dams[own]]) / 2
    shares = records().assign(north=records()["id"].map(dict(zip(IDS, north, strict=True))))
    twin = gm.fit(None, shares, pedigree=PARENTS, covariate="north", **options)
    expected = by_id(twin).loc["y"].loc[IDS, "breeding_value"] + north * twin.fixed_effects["estimate"].iloc[-1]
    found = by_id(fit).loc["y"].loc[IDS, "breeding_value"]
    assert_allclose(found - found.mean(), expected - expected.mean(), atol=1e-8)
    assert_allclose(fit.forecasts["predicted"], twin.forecasts["predicted"], atol=1e-8)
    assert_same(fit.predict(None, pedigree=GROUPS, parent_groups="line", quiet=True), fit)
    assert not fit.summary["warnings"]
    bought = fit.predict(None, pedigree=pd.DataFrame({"id": ["new"], "sire": [IDS[0]], "dam": ["0"]}), quiet=True)
    assert "unknown parent in none of them" in warnings_of(bought)


@pytest.mark.parametrize(("rule", "names"), [("codes", ["-1", "-2"]), ("unlisted", ["north", "south"])])
@pytest.mark.parametrize("bought", [0, 1])
def test_a_file_of_offspring_alone_extends_a_pedigree_with_groups(rule, names, bought, tmp_path):
    old, options = PARENTS.copy(), {"parent_groups": rule, "quiet": True}
    old.loc[:19, "sire"] = old.loc[:19, "dam"] = np.tile(names, 10)
    new = pd.DataFrame({"id": ["m", "f"], "sire": IDS[[30, 31]], "dam": [IDS[32], [IDS[33], names[0]][bought]]})
    new.to_csv(tmp_path / "new.csv", index=False)
    fit, whole = (
        gm.fit(None, records(), trait="y", variances=given("pedigree"), pedigree=own, **options)
        for own in (old, pd.concat([old, new]))
    )
    assert_same(fit.predict(None, pedigree=tmp_path / "new.csv", **options), whole)
    pair = pd.DataFrame({"id": ["m", "f"], "sex": ["M", "F"]})
    plan = gm.mate(fit, candidates=pair, matings=1, max_inbreeding_rate=0.5, pedigree=new, **options)
    expected = by_id(whole).loc["y"].loc[["m", "f"], "breeding_value"].mean()
    assert_allclose(plan.matings["expected_merit"], expected, atol=1e-8)


def test_parent_groups_that_the_records_say_little_of_are_named():
    options = {"trait": "y", "variances": given("pedigree"), "parent_groups": "line", "quiet": True}
    bought = pd.DataFrame({"id": ["b1", "b2"], "sire": "0", "dam": "0", "line": "abroad"})
    rows = records()[:2].assign(id=bought["id"], site="port")
    both = pd.concat([records(), rows]), pd.concat([GROUPS, bought])
    said = warnings_of(gm.fit(None, both[0], pedigree=both[1], **options))
    assert "groups 'abroad' rest on the equivalent of under 5" in said
    assert "cannot be compared" not in said
    assert "cannot be compared" in warnings_of(gm.fit(None, both[0], pedigree=both[1], factor="site", **options))


@pytest.mark.parametrize(
    ("groups", "repeats", "message"), [(400, 50, r"to 20,000 rows needs 0\.32 GB"), (6000, 1, r"groups needs 0\.29 GB")]
)
def test_parent_groups_that_do_not_fit_in_memory_are_refused(groups, repeats, message):
    ids = np.arange(1, groups + 1)
    pedigree = pd.DataFrame({"id": ids, "sire": -ids, "dam": 0})
    rows = pd.DataFrame({"id": np.tile(ids, repeats), "y": np.arange(groups * repeats)})
    with pytest.raises(gm.InputError, match=message):
        gm.fit(None, rows, trait="y", pedigree=pedigree, parent_groups="codes", memory="200MB", quiet=True)


def test_scores_get_class_probabilities(tmp_path):
    options = {"trait": "score", "ordinal": True, "factor": "site", "quiet": True} | SAMPLING
    fit = gm.fit(herd(), records(), out=tmp_path / "fit", **options)
    assert fit.summary["options"]["method"] == "bayes-ridge"
    assert "Thresholds" in (tmp_path / "fit/report.html").read_text()
    forecasts, variances = fit.forecasts, fit.variances.set_index("term")["variance"]
    unexplained = 1 - forecasts["id"].map(by_id(fit).loc["score"]["total_reliability"])
    spread = np.sqrt(1 + variances["permanent"] + variances["additive"] * unexplained)
    highest = norm.sf(fit.thresholds["threshold"].iloc[-1], forecasts["predicted"], spread)
    assert_allclose(forecasts["probability_3"], highest)
    shares = forecasts.filter(like="probability_").mean()
    assert_allclose(shares, records()["score"].value_counts(normalize=True).sort_index(), atol=0.04)
    again = gm.predict(tmp_path / "fit", herd(), phenotypes=records(), reliabilities=False, quiet=True).forecasts
    assert_allclose(again["probability_3"], highest, atol=0.04)
    found = gm.validate(herd(), records(), fold_column="fold", **options)
    linear = gm.validate(herd(), records(), trait="score", factor="site", fold_column="fold", quiet=True)
    assert np.corrcoef(found.predictions["forecast"], linear.predictions["forecast"])[0, 1] > 0.9
    assert abs(found.predictions["forecast"].mean() - records()["score"].mean()) < 0.1


@pytest.mark.parametrize(
    "options",
    [
        {"trait": "score", "ordinal": True},
        {"trait": "y", "method": "bayes-cpi", "terms": "additive,pedigree", "null_share": 0.5},
    ],
)
def test_a_sampled_model_with_a_pedigree_scores_its_own_individuals_nearly_as_it_did(options):
    fit = gm.fit(herd(), records(), pedigree=PARENTS, quiet=True, **options | SAMPLING | {"samples": 4000})
    again, values = by_id(fit.predict(herd(), quiet=True)), by_id(fit)
    assert np.std(again["breeding_value"] - values["breeding_value"]) < 0.1 * values["breeding_value"].std()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pedigree": PARENTS, "terms": "additive,dominance"}, "not supported with the dominance term"),
        ({"pedigree": PARENTS, "method": "bayes-a"}, "not supported with --method bayes-a"),
        ({"pedigree": PARENTS, "fixed_marker": "m1"}, "not supported with --fixed-marker"),
        ({"terms": "pedigree"}, "--terms pedigree needs a pedigree"),
        ({"blend": 0.2}, "is for single-step"),
        ({"joint": True}, "two or more traits"),
        ({"joint": True, "trait": "y,other", "method": "bayes-r"}, "--joint is not supported with --method bayes-r"),
        ({"joint": True, "trait": "y,other", "environment": "site"}, "--joint is not supported with --environment"),
        ({"joint": True, "trait": "y,other", "variances": "additive=1,residual=1"}, "2 × 2 covariance matrix"),
        ({"ordinal": True, "environment": "site"}, "--environment is not supported with --ordinal"),
        ({"ordinal": True, "method": "gblup"}, "--ordinal is not supported with --method gblup"),
        ({"ordinal": True}, "220 different values"),
        ({"maternal": "dam", "terms": "dominance"}, "needs a term that is inherited"),
        ({"environment": "id"}, "fewer than 3 records"),
        ({"pedigree": PARENTS.map("x{}".format)}, "None of the genotyped individuals"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(herd(), records(), quiet=True, **{"trait": "y"} | options)
