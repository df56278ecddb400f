"""Whole fits against exact answers. The Monte Carlo error is measured from fits with other seeds."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import samples
import twins
from scipy import stats
from scipy.special import softmax

import genomerit as gm
from genomerit.bayes.diagnostics import summarise

RUNS = 10


def assert_agree(runs, exact):
    """Student's t on independent runs, with one false alarm in a thousand over all the numbers."""
    runs = np.array(runs)
    limit = stats.t.isf(1e-3 / 2 / runs[0].size, len(runs) - 1)
    error = stats.sem(runs) + 1e-4 * abs(exact).max()  # the second part is the sweep's rounding
    assert np.max(abs(runs.mean(axis=0) - exact) / error) < limit
    assert np.median(limit * error) < 0.1 * np.ptp(exact), "the runs are too short to show anything"


def enumerated(W, y, relative, hyperparameters):
    """The posterior over every assignment of markers to classes, and a quasi-random sample of the hyperparameters."""
    weights, variance, noise = hyperparameters
    X, y = W - W.mean(axis=0), y - y.mean()
    base = variance / np.mean(np.sum(W**2, axis=1)) / (weights @ relative)
    logs, means, squares = [], [], []
    assignments = np.array(list(itertools.product(range(len(relative)), repeat=W.shape[1])))
    for classes in assignments:
        roots = np.sqrt(relative[classes])
        spectrum, vectors = np.linalg.eigh((X * roots).T @ (X * roots))
        rotated, spreads = vectors.T @ (X * roots).T @ y, 1 / (spectrum + (noise / base)[:, None])
        fit = (y @ y - spreads @ rotated**2) / noise + (len(y) - 1) * np.log(noise)
        logs.append(
            np.log(weights[:, classes]).sum(axis=1) - (fit + np.log1p(np.outer(base / noise, spectrum)).sum(axis=1)) / 2
        )
        means.append(roots * ((spreads * rotated) @ vectors.T))
        squares.append(means[-1] ** 2 + roots**2 * noise[:, None] * (spreads @ vectors.T**2))
    chances = softmax(logs)
    mean, square = (np.einsum("ah,ahj->j", chances, own) for own in (means, squares))
    hyper = chances.sum(axis=0)
    return np.r_[
        mean, np.sqrt(square - mean**2), chances.sum(axis=1) @ (assignments > 0), hyper @ weights[:, 0], hyper @ noise
    ]


@pytest.mark.parametrize(("method", "markers", "gene"), [("bayes-cpi", 6, 0.5), ("bayes-cpi", 6, 4), ("bayes-r", 3, 1)])
def test_against_exact_enumeration(method, markers, gene):
    rng, dosages = np.random.default_rng(2), samples.alleles(40, markers, seed=5, founders=30).sum(axis=2)
    y = gene * dosages[:, 1] + 0.3 * dosages[:, -1] + rng.normal(size=40)
    relative = np.array([0, 1.0] if method == "bayes-cpi" else [0, 0.0001, 0.001, 0.01])
    # From the default priors: flat on the weights, half-Cauchy on the genetic SD, beta prime on the residual variance.
    u = stats.qmc.Sobol(len(relative) + 2, seed=0).random(2**15)
    weights, half = -np.log(u[:, 2:]) / -np.log(u[:, 2:]).sum(axis=1, keepdims=True), y.var(ddof=1) / 2
    hyperparameters = weights, half * np.tan(np.pi / 2 * u[:, 0]) ** 2, half * u[:, 1] / (1 - u[:, 1])
    exact = enumerated(twins.additive(dosages), y, relative, hyperparameters)

    def run(seed):
        herd = samples.genotypes(dosages)
        fit = gm.fit(
            herd,
            pd.DataFrame({"id": herd.ids, "y": y}),
            trait="y",
            method=method,
            chains=1,
            burn_in=100,
            samples=3000,
            seed=seed,
        )
        about = fit.summary["traits"]["y"]
        return np.r_[
            fit.markers[["additive", "additive_sd", "inclusion"]].to_numpy().ravel("F"),
            about["null_share"]["mean"],
            about["residual_variance"]["mean"],
        ]

    assert_agree([run(seed) for seed in range(RUNS)], exact)


def test_ridge_with_known_variances_is_gblup():
    herd, rng = samples.herd(60, 48), np.random.default_rng(0)
    records = herd.records.loc[herd.records.index.repeat(2)]
    records = records.assign(y=records["y"] + rng.normal(size=120), w=rng.uniform(1, 5, 120))
    model = {"trait": "y", "factor": "sex", "covariate": "age", "random": "pen", "weight": "w", "fixed_marker": "snp7"}
    model |= {"terms": "additive,dominance,haplotype", "blocks": "8snp"}
    model["variances"] = "additive=1,dominance=0.5,haplotype=0.7,pen=0.6,permanent=0.3,residual=6"

    def numbers(fit):
        values = fit.breeding_values
        return {
            "values": values[["breeding_value", "total", "dominance"]].to_numpy(),
            "reliabilities": values[["reliability", "total_reliability", "haplotype_reliability"]].to_numpy(),
            "effects": np.r_[fit.markers["additive"], fit.markers["dominance"], fit.haplotypes["effect"]],
            "fixed": fit.fixed_effects.dropna()[["estimate", "se"]].to_numpy(),
            "groups": fit.random_effects["estimate"].to_numpy(),
            "forecasts": fit.forecasts["predicted"].to_numpy(),
        }

    exact = gm.fit(herd.genotypes, records, **model)
    fits = [
        gm.fit(herd.genotypes, records, **model, method="bayes-ridge", chains=1, burn_in=100, samples=2500, seed=seed)
        for seed in range(14)
    ]
    for name, expected in numbers(exact).items():
        assert_agree([numbers(fit)[name] for fit in fits], expected)
    pd.testing.assert_frame_equal(fits[0].variances[exact.variances.columns], exact.variances)


def share_in_under(prior, fit):
    """The posterior mean of 1 − π under BGLR's prior on the effects' variance, by reweighting our draws, and its error.

    The records tell only the product of the two, so the prior on one moves the other.
    """
    draws = fit.trace[~fit.trace["burn_in"].astype(bool)]
    variance, share = draws["effect_variance"].to_numpy(), 1 - draws["null_share"].to_numpy()
    unit, degrees = share * prior["MSx"], prior["marker_df0"]
    median = fit.variances.set_index("term").loc["additive", "prior_median"]
    ours = stats.betaprime(0.5, 0.5, scale=median / unit).pdf(variance)
    weights = stats.invgamma(degrees / 2, scale=prior["marker_S0"] / 2).pdf(variance) / ours
    mean = np.average(share, weights=weights)
    deviations = (weights / weights.mean() * (share - mean)).reshape(draws["chain"].nunique(), -1)
    return mean, summarise(deviations)["mcse"]


@pytest.mark.parametrize(
    ("method", "name", "priors"),
    [("bayes-a", "bayesa", {}), ("bayes-cpi", "bayesc", {"null_share_prior": "6,6"})],
)
def test_the_mice_hdl_against_bglr(reference_data, method, name, priors):
    """BGLR 1.1.4's one chain of 30,000 iterations. Its priors differ, which 1,594 records outweigh, except for π."""
    folder = reference_data / "mice"
    fit = gm.fit(folder / "mice.bed", folder / "phenotypes.csv", trait="hdl", factor="sex", method=method, **priors)
    bglr = json.loads((folder / "expected/bglr_hdl.json").read_text())[name]
    theirs = bglr["posterior"]
    values = pd.read_csv(folder / "expected/bglr_hdl_gebv.csv")
    gblup = pd.read_csv(folder / "expected/blup_hdl.csv")["a_gaston"]
    ours, about = fit.breeding_values, fit.summary["traits"]["hdl"]

    def error(posterior):
        return posterior["sd"] / np.sqrt(posterior["ess"])

    assert about["converged"]
    residual = about["residual_variance"]
    assert abs(residual["mean"] - theirs["varE"]["mean"]) < 3.3 * np.hypot(residual["mcse"], error(theirs["varE"]))
    # BGLR's values are taken to have 200 effective draws, the fewest of its quickly mixing parameters.
    expected = (1 - about["expected_correlation"] ** 2) * ours["total"].var() + np.mean(ours["total_sd"] ** 2) / 200
    assert np.var(ours["total"] - values[name]) < 2 * expected < np.var(gblup - values[name])
    if method == "bayes-cpi":
        share, share_error = share_in_under(bglr["prior"], fit)
        assert abs(share - theirs["probIn"]["mean"]) < 3.3 * np.hypot(share_error, error(theirs["probIn"]))
        assert fit.markers.set_index("marker")["inclusion"].idxmax() == "rs8245216"
