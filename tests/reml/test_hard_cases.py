"""Inputs on which evaluation programs are known to go wrong."""

import numpy as np
import pytest
import samples
import twins
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.reml.dense import cholesky

MODEL = {"trait": "y", "factor": "sex", "terms": "additive,dominance"}


def finite(result):
    numbers = [result.breeding_values.select_dtypes("number"), result.variances.select_dtypes("number")]
    return all(np.isfinite(frame.to_numpy()).all() for frame in numbers)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e9), (-1, 0)])
def test_the_traits_units_do_not_matter(herd, factor, shift):
    plain = gm.fit(herd.genotypes, herd.records, **MODEL)
    changed = gm.fit(herd.genotypes, herd.records.assign(y=herd.records["y"] * factor + shift), **MODEL)
    assert_allclose(changed.variances["heritability"], plain.variances["heritability"], atol=1e-6)
    assert_allclose(changed.breeding_values["total"] / factor, plain.breeding_values["total"], atol=1e-6)
    assert_allclose(changed.breeding_values["reliability"], plain.breeding_values["reliability"], atol=1e-6)


def test_a_covariates_units_do_not_matter(herd):
    fits = [
        gm.fit(herd.genotypes, herd.records.assign(age=age), covariate="age", **MODEL)
        for age in (herd.records["age"], herd.records["age"] * 1e-7 + 20.27, herd.records["age"] * 1e9)
    ]
    for other in fits[1:]:
        assert_allclose(other.forecasts["predicted"], fits[0].forecasts["predicted"], atol=1e-6)


def test_weights_are_relative_and_zero_drops_a_record(herd):
    records = herd.records.assign(w=herd.records["w"].mask(herd.records.index == 4, 0))
    scaled = gm.fit(herd.genotypes, records.assign(w=100 * records["w"]), weight="w", **MODEL)
    without = gm.fit(herd.genotypes, records.drop(4), weight="w", **MODEL)
    assert_allclose(scaled.breeding_values["total"], without.breeding_values["total"], atol=1e-8)
    assert {
        "what": "records",
        "reason": "a weight of zero",
        "trait": "y",
        "count": 1,
        "names": ["cow4"],
    } in scaled.summary["dropped"]
    with pytest.raises(gm.InputError, match="negative"):
        gm.fit(herd.genotypes, records.assign(w=-records["w"]), weight="w", **MODEL)


def test_nested_factors_are_named_and_change_nothing(herd):
    records = herd.records.assign(country=np.where(herd.records["pen"] < "pen4", "north", "south"), same=7.1)
    records.loc[149, "pen"] = "new"  # a level whose only record is missing
    nested = gm.fit(herd.genotypes, records, trait="y", factor="country,pen", covariate="same")
    plain = gm.fit(herd.genotypes, records, trait="y", factor="pen")
    assert_allclose(nested.breeding_values["total"], plain.breeding_values["total"], atol=1e-8)
    assert_allclose(nested.forecasts["predicted"], plain.forecasts["predicted"], atol=1e-8)
    aliased = next(own["names"] for own in nested.summary["dropped"] if own["what"] == "fixed effects")
    assert len(aliased) == 2
    assert aliased[0].startswith("pen pen")
    assert aliased[1] == "same"
    assert np.flatnonzero(nested.forecasts["predicted"].isna()).tolist() == [149]
    assert np.isfinite(nested.breeding_values["breeding_value"][149])


def test_a_forecast_that_is_not_estimable_is_empty(herd):
    records = herd.records.assign(country=np.where(herd.records["pen"] < "pen4", "north", "south"))
    records.loc[149, ["country", "pen"]] = "south", "pen1"  # both levels are known, but never together
    forecasts = gm.fit(herd.genotypes, records, trait="y", factor="country,pen").forecasts
    assert np.flatnonzero(forecasts["predicted"].isna()).tolist() == [149]


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_what_is_estimable_does_not_depend_on_the_units_of_aliased_covariates(herd, unit):
    age = np.random.default_rng(0).normal(size=150) * unit
    records = herd.records.assign(country=np.where(herd.records["pen"] < "pen4", "north", "south"), a=age, b=2 * age)
    records.loc[149, ["country", "pen"]] = "south", "pen1"
    records.loc[148, "b"] += unit
    forecasts = gm.fit(herd.genotypes, records, trait="y", factor="country,pen", covariate="a,b").forecasts
    assert np.flatnonzero(forecasts["predicted"].isna()).tolist() == [148, 149]


@pytest.mark.parametrize("digits", [6, 8, 17])
def test_rounded_shares_and_their_sum_change_no_value_and_leave_no_forecast_empty(herd, digits):
    shares = np.random.default_rng(0).dirichlet([2, 2, 2], 150)
    records = herd.records.assign(**dict(zip("abc", shares.round(digits).T, strict=True)), whole=shares.sum(axis=1))
    assert records["whole"].nunique() > 1
    every, enough = (gm.fit(herd.genotypes, records, trait="y", covariate=own) for own in ("a,b,c,whole", "a,b"))
    assert_allclose(every.forecasts["predicted"], enough.forecasts["predicted"], atol=1e-10, equal_nan=False)


@pytest.mark.parametrize(("origin", "effect"), [(2008, 0), (2008.5, 1)])
def test_the_cube_of_a_year_is_not_lost_as_an_alias(herd, origin, effect):
    since = np.random.default_rng(0).integers(-12, 13, 150)
    records = herd.records.assign(y=herd.records["y"] + effect * herd.records["y"].std() * (since / 6) ** 3)

    def fitted(years):
        return gm.fit(herd.genotypes, records.assign(a=years, b=years**2, c=years**3), trait="y", covariate="a,b,c")

    with pytest.raises(gm.InputError, match=r"repeat 'c' too nearly.*subtract a typical value"):
        fitted(since + origin)
    assert_allclose(fitted(since + 108).forecasts["predicted"], fitted(since).forecasts["predicted"], atol=1e-7)
    records["year"] = years = since + 2008
    exact = gm.fit(herd.genotypes, records.assign(a=years**2, b=years**3), trait="y", factor="year", covariate="a,b")
    assert exact.fixed_effects["estimate"].tail(2).isna().all()


def test_clones_and_more_individuals_than_markers():
    herd = samples.herd(120, 20, missing=0)
    clones = samples.genotypes(herd.phased[np.arange(120) // 2])
    result = gm.fit(clones, herd.records, **MODEL)
    values = result.breeding_values[["total", "total_reliability"]].to_numpy()
    assert finite(result)
    assert_allclose(values[0::2], values[1::2], atol=1e-10)


def test_pure_noise_lands_on_zero_quickly(herd):
    landed = 0
    for seed in range(8):
        result = gm.fit(herd.genotypes, herd.records.assign(y=np.random.default_rng(seed).normal(size=150)), **MODEL)
        about, variances = result.summary["traits"]["y"], result.variances.set_index("term")["variance"]
        assert finite(result)
        assert about["converged"]
        assert about["iterations"] <= 10
        assert about["at_boundary"] == [term for term in ("additive", "dominance") if variances[term] == 0]
        assert bool(about["at_boundary"]) == any("boundary" in warning for warning in result.summary["warnings"])
        landed += len(about["at_boundary"])
    assert landed >= 4


def test_identical_kernels_end_at_the_boundary():
    herd = samples.herd(missing=0)
    twice = gm.fit(herd.genotypes, herd.records, trait="y", terms="additive,haplotype", blocks="1snp")
    once = gm.fit(herd.genotypes, herd.records, trait="y")
    assert twice.summary["traits"]["y"]["confounded"] == ["haplotype"]
    assert finite(twice)
    assert_allclose(twice.breeding_values["total"], once.breeding_values["total"], atol=1e-6)


@pytest.mark.parametrize("random", ["tag", "also_sex"])
def test_a_random_effect_that_duplicates_another_effect_is_held_at_zero(herd, random):
    records = herd.records.assign(tag=np.arange(150), also_sex=herd.records["sex"])
    result = gm.fit(herd.genotypes, records, random=random, **MODEL)
    assert result.summary["traits"]["y"]["confounded"] == [random]
    assert_allclose(
        result.breeding_values["total"], gm.fit(herd.genotypes, records, **MODEL).breeding_values["total"], atol=1e-6
    )


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("markers", [40, 400])
def test_a_trait_without_noise(markers, large, monkeypatch):
    monkeypatch.setattr(cholesky, "LARGE_ROWS", 0 if large else 10**6)
    herd = samples.herd(150, markers)
    truth = twins.additive(herd.dosages) @ np.random.default_rng(1).normal(size=markers)
    result = gm.fit(herd.genotypes, herd.records.assign(y=truth), trait="y")
    assert finite(result)
    assert result.converged
    assert result.summary["traits"]["y"]["iterations"] <= 15
    assert_allclose(result.breeding_values["total"], truth, atol=0.05 * truth.std())
    if markers == 40:
        assert result.summary["traits"]["y"]["at_boundary"] == ["residual"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda r: r.assign(y=3.0), {}, "nothing to evaluate"),
        (lambda r: r.assign(y=np.nan), {}, "0 usable records"),
        (lambda r: r.assign(twice=2 * r["y"]), {"covariate": "twice"}, "explain 'y' in the phenotypes exactly"),
        (lambda r: r.assign(tag=np.arange(150)), {"factor": "tag"}, "too few"),
        (lambda r: r.loc[[*r.index, 3, 5]], {}, "look like copies"),
    ],
)
def test_records_that_cannot_be_evaluated(herd, change, options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(herd.genotypes, change(herd.records), trait="y", **options)
