"""Whole fits against the dense mixed model."""

import itertools

import numpy as np
import pandas as pd
import pytest
import samples
import twins
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.reml.dense import cholesky
from genomerit.terms.term import GenomicTerm

TERMS = ("additive", "dominance", "haplotype")
SEVEN_MODELS = [own for size in (1, 2, 3) for own in itertools.combinations(TERMS, size)]


def features(herd):
    references = twins.references_of(gm.blocks(herd.genotypes, "4snp").haplotypes)
    haplotypes = twins.haplotypes(herd.phased, twins.runs(herd.phased.shape[1], 4), references)
    return dict(zip(TERMS, (twins.additive(herd.dosages), twins.dominance(herd.dosages), haplotypes), strict=True))


def twin(herd, records, terms, groups=(), weights=None, extra=()):
    records = records.dropna(subset="y")
    Z = (records["id"].to_numpy()[:, None] == herd.genotypes.ids).astype(float)
    X = np.column_stack([np.ones(len(records)), records["sex"] == "M", records["age"], *(Z @ own for own in extra)])
    grouping = [twins.indicators(records[name].to_numpy(str)) for name in groups]
    K = [twins.kernel(features(herd)[term]) for term in terms] + [np.eye(own.shape[1]) for own in grouping]
    w = np.ones(len(records)) if weights is None else records[weights].to_numpy()
    return twins.MixedModel(records["y"].to_numpy(), X, [Z] * len(terms) + grouping, K, w)


def fit(herd, records, terms, **options):
    blocks = "4snp" if "haplotype" in terms else None
    return gm.fit(
        herd.genotypes, records, trait="y", factor="sex", covariate="age", terms=terms, blocks=blocks, **options
    )


def check(result, model, terms, tolerance=1e-8):
    rows = result.variances.set_index("term").drop("genetic")
    theta = rows["variance"].to_numpy()
    errors = np.sqrt(np.linalg.inv(model.information(theta)).diagonal())
    slopes = model.score(theta) * errors  # the distance to the optimum, in standard errors
    assert np.all(np.where(theta > 0, abs(slopes), slopes) < 1000 * tolerance)
    assert model.log_likelihood(theta) > model.log_likelihood(model.maximum()) - 100 * tolerance
    assert result.summary["traits"]["y"]["log_likelihood"] == pytest.approx(
        model.log_likelihood(theta), abs=100 * tolerance
    )
    assert_allclose(rows["se"], errors, rtol=100 * tolerance)
    assert_allclose(rows["heritability"], theta / theta.sum())
    fixed = result.fixed_effects.dropna()
    assert_allclose(fixed[["estimate", "se"]].to_numpy().T, model.fixed(theta), rtol=100 * tolerance)
    sums = {"total": terms, "breeding_value": [term for term in terms if term != "dominance"]}
    for name, members in (sums | {term: [term] for term in terms}).items():
        values, reliabilities = model.blup(theta, [terms.index(term) for term in members]) if members else (0, 0)
        column = "reliability" if name == "breeding_value" else f"{name}_reliability"
        assert_allclose(result.breeding_values[name], values, atol=1e-8)
        assert_allclose(result.breeding_values[column], reliabilities, atol=10 * tolerance)
    return theta


@pytest.mark.parametrize("terms", SEVEN_MODELS, ids="+".join)
def test_the_seven_models(herd, terms):
    check(fit(herd, herd.records, terms, random="pen"), twin(herd, herd.records, terms, ["pen"]), terms)


def repeated(herd, times):
    rng = np.random.default_rng(3)
    records = herd.records.loc[herd.records.index.repeat(rng.integers(1, times + 1, len(herd.records)))]
    noise = rng.normal(size=(3, len(records)))
    return records.assign(y=records["y"] + noise[0], age=records["age"] + noise[1], w=np.exp(noise[2] / 2))


@pytest.mark.parametrize("large", [False, True], ids=["float64", "float32 with probes"])
@pytest.mark.parametrize("pens", ["nested", "crossed"])
def test_repeated_weighted_records(herd, pens, large, monkeypatch):
    monkeypatch.setattr(cholesky, "LARGE_ROWS", 0 if large else 10**6)
    records = repeated(herd, 3).sample(frac=1, random_state=0)
    if pens == "crossed":
        records["pen"] = np.random.default_rng(0).choice(list("abcdefg"), len(records))
    result = fit(herd, records, TERMS, random="pen", weight="w")
    model = twin(herd, records, TERMS, ["pen", "id"], "w")
    theta = check(result, model, TERMS, 1e-5 if large else 1e-8)
    permanent = result.random_effects.query("term == 'permanent'")
    assert_allclose(permanent["estimate"], model.blup(theta, [4])[0], atol=1e-8)
    assert result.breeding_values["records"].sum() == records["y"].count()


@pytest.mark.parametrize("seed", range(12))
def test_small_noisy_samples_reach_the_optimum(seed):
    herd = samples.herd(45, 60, seed=seed)
    noise = np.random.default_rng(seed).normal(size=45) * (seed % 3) * 3
    records = herd.records.assign(y=herd.records["y"] + noise)
    result, model = fit(herd, records, TERMS), twin(herd, records, TERMS)
    theta = result.variances.query("term != 'genetic'")["variance"].to_numpy()
    assert result.converged
    assert result.summary["traits"]["y"]["iterations"] <= 20
    assert model.log_likelihood(theta) > model.log_likelihood(model.maximum()) - 1e-4


def test_heritability_errors_by_the_delta_method(herd):
    rows = fit(herd, herd.records, TERMS, random="pen").variances.set_index("term")
    theta = rows.drop("genetic")["variance"].to_numpy()
    covariance = np.linalg.inv(twin(herd, herd.records, TERMS, ["pen"]).information(theta))
    share = lambda t: t[:3].sum() / t.sum()  # noqa: E731
    slope = np.array([(share(theta + step) - share(theta - step)) / 2e-6 for step in 1e-6 * np.eye(5)])
    assert rows.loc["genetic", "heritability_se"] == pytest.approx(np.sqrt(slope @ covariance @ slope), rel=1e-6)


def test_effects_rebuild_the_values_and_share_out_the_heritabilities(herd):
    result = fit(herd, herd.records, TERMS, variances="additive=1,dominance=0.5,haplotype=0.7,residual=1.3")
    W, values, shares = features(herd), result.breeding_values, result.variances.set_index("term")["heritability"]
    for term in ("additive", "dominance"):
        effects = result.markers[term]
        assert_allclose(W[term] @ effects, values[term], atol=1e-10)
        assert_allclose(result.markers[f"{term}_heritability"], shares[term] * effects**2 / (effects**2).sum())
    by_block = list(result.haplotypes.groupby("block", sort=False))
    rebuilt = np.zeros(len(values))
    for (_, table), block in zip(by_block, twins.runs(120, 4), strict=True):
        effect = table.set_index("haplotype")["effect"] - table["effect"] @ table["frequency"]
        for i in np.flatnonzero(~np.isnan(herd.phased[:, block]).any(axis=(1, 2))):
            rebuilt[i] += sum(effect["".join("AG"[int(a)] for a in copy)] for copy in herd.phased[i, block].T)
    assert_allclose(rebuilt, values["haplotype"], atol=1e-10)
    squares = np.array([(table["effect"] ** 2).sum() for _, table in by_block])
    assert_allclose(result.blocks["heritability"], shares["haplotype"] * squares / squares.sum())


def test_fixed_markers_count_in_the_values_once(herd):
    W = twins.additive(herd.dosages)
    result = fit(herd, herd.records, ["additive"], fixed_marker="snp3,snp70")
    model = twin(herd, herd.records, ["additive"], extra=[W[:, 3], W[:, 70]])
    theta = result.variances.query("term != 'genetic'")["variance"].to_numpy()
    b = model.fixed(theta)[0]
    expected = model.blup(theta, [0])[0] + W[:, [3, 70]] @ b[3:]
    assert_allclose(result.breeding_values[["breeding_value", "total"]].T, [expected, expected], atol=1e-8)
    assert_allclose(W @ result.markers["additive"], expected, atol=1e-8)
    environment = b[0] + b[1] * (herd.records["sex"] == "M") + b[2] * herd.records["age"]
    assert_allclose(result.forecasts[["fixed", "predicted"]].T, [environment, environment + expected], atol=1e-8)


def test_traits_fitted_together_equal_those_fitted_alone(herd):
    records = herd.records.assign(z=herd.records["y"].to_numpy()[::-1] + herd.records["w"])
    both = gm.fit(herd.genotypes, records, trait="y,z", factor="sex").breeding_values
    alone = [gm.fit(herd.genotypes, records, trait=trait, factor="sex").breeding_values for trait in "yz"]
    pd.testing.assert_frame_equal(both, pd.concat(alone, ignore_index=True))


@pytest.mark.parametrize("terms", [("additive",), TERMS], ids="+".join)
def test_many_candidates_need_no_relationships_among_themselves(herd, terms, monkeypatch):
    monkeypatch.setattr(GenomicTerm, "dense", lambda _: pytest.fail("All of K was built."))
    records = herd.records[1::2]
    result = fit(herd, records, terms, weight="w", solver="dense")
    check(result, twin(herd, records, terms, weights="w"), terms)


@pytest.mark.parametrize("verb", ["fit", "validate"])
def test_many_candidates_change_nothing_for_several_traits_or_folds(herd, verb, tmp_path):
    records = herd.records[::3].assign(a=lambda own: own["y"] + own["w"], b=lambda own: (own["y"] * own["w"])[2:])
    options = {"trait": "y,a,b"} if verb == "fit" else {"trait": "y", "folds": 2, "repeats": 1}
    narrow, whole = (
        getattr(gm, verb)(herd.genotypes, records, relationships=own, **options) for own in (None, tmp_path / "kept")
    )
    table = "breeding_values" if verb == "fit" else "folds"
    pd.testing.assert_frame_equal(getattr(narrow, table), getattr(whole, table), atol=1e-7)
