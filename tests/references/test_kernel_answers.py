"""Wheat with a Gaussian kernel and with its pedigree matrix, against gaston 1.6 (lmm.aireml) and BGLR 1.1.4 (RKHS)."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import genomerit as gm

TRAITS = "env1,env2,env4,env5"


@pytest.fixture(scope="module")
def wheat(reference_data):
    folder = reference_data / "wheat"
    return folder, gm.read_genotypes(folder / "genotypes.csv"), folder / "phenotypes.csv"


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        ("k", {"gaussian": ("kernel", "")}),
        ("p", {"kin": ("pedigree", "")}),
        ("pg", {"additive": ("markers", "_markers"), "kin": ("pedigree", "_pedigree")}),
    ],
)
def test_reml_matches_gaston(wheat, model, terms):
    folder, lines, records = wheat
    matrix = f"kin={folder / 'pedigree_relationship.csv.gz'}" if "kin" in terms else None
    fit = gm.fit(lines, records, trait=TRAITS, terms=list(terms), matrix=matrix, reliabilities=False)
    answers, blup = json.loads((folder / "expected/reml.json").read_text()), pd.read_csv(folder / "expected/blup.csv")
    variances = fit.variances.set_index(["trait", "term"])["variance"]
    for trait, values in fit.breeding_values.groupby("trait"):
        expected = answers[trait][f"{model}_gaston"]["variance"]
        assert variances[trait, "residual"] == pytest.approx(expected["residual"], abs=5e-5)
        for term, (theirs, suffix) in terms.items():
            assert variances[trait, term] == pytest.approx(expected[theirs], abs=5e-5)
            assert_allclose(values[term], blup[f"{trait}_{model}_gaston{suffix}"], atol=1e-4)


def test_a_sampled_gaussian_kernel_matches_bglr(wheat):
    folder, lines, records = wheat
    fit = gm.fit(lines, records, trait="env1", terms="gaussian", method="bayes-ridge")
    answer = json.loads((folder / "expected/rkhs_bglr.json").read_text())["env1"]
    theirs = pd.read_csv(folder / "expected/rkhs_bglr.csv")["env1"]
    assert np.corrcoef(fit.breeding_values["gaussian"], theirs)[0, 1] > 0.999
    variances = fit.variances.set_index("term")["variance"]
    assert variances["residual"] == pytest.approx(answer["varE"], abs=answer["varE_sd"] / 2)
    assert variances["gaussian"] == pytest.approx(answer["varU"], abs=answer["varU_sd"] / 2)
