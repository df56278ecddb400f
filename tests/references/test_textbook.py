"""The pedigree examples of Mrode and Pocrnic, Linear Models for the Prediction of the Genetic Merit of Animals."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genomerit as gm


@pytest.fixture(params=["dense", "sparse"])
def cases(reference_data, request):
    cases = json.loads((reference_data / "textbook/mrode.json").read_text())
    return {name: {**case, "solver": request.param} for name, case in cases.items() if isinstance(case, dict)}


def fitted(case, genotypes=None, **options):
    pedigree, options["solver"] = pd.DataFrame(case["pedigree"]), case["solver"]
    fit = gm.fit(genotypes, pd.DataFrame(case["records"]), pedigree=pedigree[::-1], quiet=True, **options)
    values = fit.breeding_values.set_index(["trait", "id"])
    return fit, {trait: values.loc[trait].loc[pedigree["id"].astype(str)] for trait in fit.summary["traits"]}


def sex_means(fit, trait):
    rows = fit.forecasts[fit.forecasts["trait"] == trait].set_index("id")
    return rows.loc[["7", "5"], "fixed"]


def test_animal_model(cases):
    case = cases["animal_model"]
    fit, values = fitted(case, trait="wwg", factor="sex", variances={"pedigree": 20, "residual": 40})
    assert_allclose(values["wwg"]["breeding_value"], case["answer"]["animal"], atol=1e-6)
    assert_allclose(np.sqrt(20 * (1 - values["wwg"]["reliability"])), case["answer"]["animal_sep"], atol=1e-6)
    assert_allclose(sex_means(fit, "wwg"), case["answer"]["sex_M_F"], atol=1e-6)


def test_repeatability(cases):
    case = cases["repeatability"]
    fit, values = fitted(case, trait="fat", factor="parity,hys", variances="pedigree=20,permanent=12,residual=28")
    assert_allclose(values["fat"]["breeding_value"], case["answer"]["animal"], atol=1e-3)
    assert_allclose(fit.random_effects["estimate"], case["answer"]["permanent_4_to_8"], atol=1e-3)


@pytest.mark.parametrize("name", ["two_traits", "two_traits_missing"])
def test_two_traits(cases, name):
    case, answer = cases[name], cases[name]["answer"]
    variances = {"pedigree": case["cov_additive"], "residual": "40/11/30"}
    fit, values = fitted(case, trait="wwg,pwg", factor="sex", joint=True, variances=variances)
    for trait, own in values.items():
        assert_allclose(own["breeding_value"], answer[f"{trait}_animal"], atol=1e-3)
        assert_allclose(sex_means(fit, trait), answer[f"{trait}_sex_M_F"], atol=1e-3)
        if name == "two_traits":
            assert_allclose(own["reliability"], answer[f"{trait}_reliability"], atol=1e-3)


def test_single_step(cases):
    case = cases["single_step"]
    herd = gm.Genotypes.from_array(case["genotypes"]["dosage"], case["genotypes"]["id"])
    _, values = fitted(case, herd, trait="dyd", scale="vanraden", variances={"additive": 35.241, "residual": 245})
    assert_allclose(values["dyd"]["breeding_value"], case["answer"]["animal"], atol=1e-3)
