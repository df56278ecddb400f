"""Burn-in, stopping, repeatability and resuming."""

import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import samples
from numpy.testing import assert_allclose

import genomerit as gm
from genomerit.bayes import driver
from genomerit.bayes.burn_in import shrink_factors
from genomerit.bayes.chain import Chains
from genomerit.bayes.priors import METHODS
from genomerit.formats.genotypes.bed import write_bed
from genomerit.tasks.options import fitting

SHORT = {"trait": "y", "factor": "sex", "method": "bayes-cpi", "burn_in": 30, "samples": 400, "report": False}
FIT = ("fit", "herd.bed", "records.csv", "--trait", "y", "--out", "out", "--no-report")


@pytest.fixture
def files(herd, tmp_path):
    write_bed(herd.genotypes, tmp_path / "herd.bed")
    herd.records.to_csv(tmp_path / "records.csv", index=False)


def assert_identical(one, other):
    assert one.tables.keys() == other.tables.keys()
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name], check_exact=True)


def test_the_options_list_every_method():
    assert set(fitting.METHODS) == {"gblup", *METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_every_term_and_gives_gblups_files(herd, method, tmp_path):
    model = {"trait": "y", "factor": "sex", "random": "pen", "terms": "additive,dominance,haplotype", "blocks": "4snp"}
    gblup = gm.fit(herd.genotypes, herd.records, **model)
    if method == "bayes-b":
        model["null_share"] = 0.5  # its default would leave six markers for a trait that all 120 affect
    gm.fit(
        herd.genotypes, herd.records, **model, method=method, burn_in=50, samples=600, chains=2, out=tmp_path / "out"
    )
    fit = gm.load(tmp_path / "out")
    for name, table in gblup.tables.items():
        assert set(table) <= set(fit.tables[name])
        assert len(table) == len(fit.tables[name])
    assert list(fit.trace)[:6] == ["trait", "chain", "iteration", "burn_in", "residual_variance", "genetic_variance"]
    assert set(fit.summary["traits"]["y"]["null_share"]) >= {"mean", "mode", "rhat", "ess", "mcse"}
    values, shares = fit.breeding_values, fit.variances.set_index("term")["heritability"]
    assert values["total"].corr(gblup.breeding_values["total"]) > 0.97
    assert fit.markers["inclusion"].between(0, 1).all()
    assert_allclose(
        [fit.markers["additive_heritability"].sum(), fit.blocks["heritability"].sum()],
        shares[["additive", "haplotype"]],
    )
    assert shares["genetic"] == pytest.approx(shares[["additive", "dominance", "haplotype"]].sum())

    (tmp_path / "out/model.training.npz").unlink()
    predicted = gm.predict(tmp_path / "out", herd.genotypes).breeding_values
    assert_allclose(predicted["total"], values["total"], atol=1e-8)
    # Half of the fit's 600 iterations count towards its reliabilities, and they are saved, to a byte each.
    assert_allclose(predicted["total_reliability"], values["total_reliability"], atol=0.01)


def test_the_seed_alone_determines_the_result(herd, monkeypatch):
    monkeypatch.setattr(driver, "_THREAD_WORK", 0)
    model = SHORT | {"method": "bayes-r", "terms": "additive,haplotype", "blocks": "9snp", "chains": 3}
    first = gm.fit(herd.genotypes, herd.records, **model, threads=1)
    assert_identical(gm.fit(herd.genotypes, herd.records, **model, threads=4), first)
    shuffled = gm.fit(herd.genotypes, herd.records.sample(frac=1, random_state=0), **model)
    pd.testing.assert_frame_equal(shuffled.breeding_values, first.breeding_values, check_exact=True)
    assert not gm.fit(herd.genotypes, herd.records, **model, seed=2).trace.equals(first.trace)
    assert first.trace.query("iteration == 1")["null_share"].nunique() == 3


@pytest.mark.parametrize(("factor", "weights"), [(1e-6, 1), (1e6, 1), (1, 100)])
def test_units_do_not_matter(herd, factor, weights):
    """The chains are the same but for the sweep's rounding to 15 bits."""
    plain = gm.fit(herd.genotypes, herd.records, **SHORT, weight="w")
    records = herd.records.assign(y=herd.records["y"] * factor, w=herd.records["w"] * weights)
    changed = gm.fit(herd.genotypes, records, **SHORT, weight="w")
    assert_allclose(changed.breeding_values["total"] / factor, plain.breeding_values["total"], atol=1e-4)
    assert_allclose(changed.breeding_values["reliability"], plain.breeding_values["reliability"], atol=1e-4)
    assert_allclose(changed.variances["variance"] / factor**2, plain.variances["variance"] * [1, 1, weights], rtol=1e-4)


def test_a_default_run_stops_when_precise_and_an_offset_does_not_matter(herd):
    plain, shifted = (
        gm.fit(herd.genotypes, herd.records.assign(y=herd.records["y"] + own), trait="y", method="bayes-cpi")
        for own in (0, 1e9)
    )
    about = plain.summary["traits"]["y"]
    assert about["converged"]
    assert about["expected_correlation"] >= 0.999
    assert about["genetic_variance"]["rhat"] < 1.05
    assert about["genetic_variance"]["ess"] >= 100
    assert plain.breeding_values["total"].corr(shifted.breeding_values["total"]) > 0.998


def test_the_expected_correlation_is_the_real_one(herd):
    def fit(samples, seed):
        return gm.fit(herd.genotypes, herd.records, **SHORT | {"samples": samples}, seed=seed)

    endless = fit(6000, 0).breeding_values["total"]
    short = [fit(200, seed) for seed in range(1, 9)]
    real = [np.var(own.breeding_values["total"] - endless) / np.var(endless) for own in short]
    expected = [1 - own.summary["traits"]["y"]["expected_correlation"] ** 2 for own in short]
    assert abs(np.mean(real) - np.mean(expected)) < 3.5 * np.std(np.subtract(real, expected), ddof=1) / np.sqrt(8)


def test_fixed_lengths_thinning_and_the_calculated_speed_up(herd):
    fit = gm.fit(herd.genotypes, herd.records, **SHORT, thin=5)
    about, trace = fit.summary["traits"]["y"], fit.trace
    assert (about["burn_in"], about["iterations"], about["reached_limit"]) == (30, 130, False)
    assert trace.groupby(["chain", "burn_in"]).size().tolist() == [20, 6] * 4
    assert about["residual_variance"]["mean"] == pytest.approx(trace.query("burn_in == 0")["residual_variance"].mean())
    assert (about["calculated_speed_up"], about["calculated_efficiency"]) == (430 / 130, 430 / 130 / 4)


def shrink_factor(chains):
    """Equations 4 to 7 of Guo et al. (2018)."""
    m, n = chains.shape
    between = n / (m - 1) * np.sum((chains.mean(axis=1) - chains.mean()) ** 2)
    within = np.mean(chains.var(axis=1, ddof=1))
    return np.sqrt(((n - 1) / n * within + between / n) / within)


def test_the_shrink_rule_ends_burn_in_at_the_papers_first_window(herd):
    options = {
        "method": "bayes-a",
        "fixed_scale": True,
        "burn_in": "shrink",
        "shrink_threshold": 0.004,
        "shrink_window": 40,
    }
    fit = gm.fit(herd.genotypes, herd.records, **SHORT | options)
    burn_in = fit.summary["traits"]["y"]["burn_in"]
    watched = ["residual_variance", *(name for name in fit.trace if name.startswith("effect_snp"))]
    draws = fit.trace[watched].to_numpy().reshape(4, -1, 6)[:, :burn_in]
    factors = np.array(
        [[shrink_factor(draws[:, :n, k]) if n > 1 else np.nan for k in range(6)] for n in range(1, burn_in + 1)]
    )
    assert_allclose(shrink_factors(draws), factors, rtol=1e-7)
    assert_allclose(shrink_factors(draws, last=30), factors[-30:], rtol=1e-7)
    met = [
        np.all((abs(own.mean(axis=0) - 1) < 0.004) & (own.std(axis=0) < 0.004)) for own in factors.reshape(-1, 40, 6)
    ]
    assert met == [False] * (len(met) - 1) + [True]


def test_noise_shows_the_prior_beside_the_posterior():
    herd = samples.herd(100, 200)
    fit = gm.fit(
        herd.genotypes, herd.records.assign(y=np.random.default_rng(0).normal(size=100)), trait="y", method="bayes-a"
    )
    additive = fit.variances.iloc[0]
    assert additive["prior_low"] < additive["variance"] < additive["prior_median"] / 2
    assert "half-Cauchy" in fit.summary["traits"]["y"]["priors"]["additive"]["variance"]


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("more", [(), ("--burn-in", "shrink"), ("--samples", "4000"), ("--chains", "1")])
def test_the_limit_exits_3_with_marked_results(command, more):
    status, said = command(*FIT, "--method", "bayes-cpi", "--max-iterations", "20", *more)
    about = gm.load("out").summary["traits"]["y"]
    assert (status, about["converged"], about["iterations"]) == (3, False, 20)
    assert "Priors for y" in said


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("--chains 2", "for the Bayesian methods"),
        ("--method bayes-a --null-share 0.9", "does not apply"),
        ("--method bayes-cpi --null-share 1", "less than 1"),
        ("--method bayes-cpi --null-share-prior 1", "two counts"),
        ("--method bayes-r --class-variances 0.1,0.01", "rising"),
        ("--method bayes-a --marker-df 2", "above 2"),
        ("--method bayes-a --burn-in soon", "auto, shrink"),
        ("--method bayes-a --burn-in shrink --chains 1", "2 or more"),
        ("--method bayes-a --shrink-window 10", "--burn-in shrink"),
        ("--method bayes-a --samples 10", "at least 16"),
        ("--method bayes-a --burn-in 100 --max-iterations 50", "Raise it"),
    ],
)
def test_options_that_would_do_nothing_or_clash_are_refused(command, arguments, phrase):
    status, said = command(*FIT, *arguments.split())
    assert status == 2
    assert phrase in said


@pytest.mark.parametrize("calls", [3, 8, 13, 20, 27])
def test_an_interrupted_run_resumes_to_the_same_result(herd, tmp_path, monkeypatch, calls):
    """The interruptions fall in burn-in, at its end, in sampling, and in the second trait."""
    records = herd.records.assign(z=herd.records["y"] + herd.records["w"])
    model = SHORT | {"trait": "y,z", "burn_in": "auto", "samples": 440, "out": tmp_path / "out"}
    unbroken, advance, countdown = (
        gm.fit(herd.genotypes, records, **model | {"out": None}),
        Chains.advance,
        iter(range(calls, -99, -1)),
    )

    def interrupted(*given):
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return advance(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Chains, "advance", interrupted)
        patch.setattr(driver, "CHECKPOINT_SECONDS", 0 if calls > 15 else 1000)
        gm.fit(herd.genotypes, records, **model)
    assert [path.name for path in tmp_path.iterdir()] == ["out.checkpoints"]
    with pytest.raises(gm.InputError, match="other data, options"):
        gm.fit(herd.genotypes, records, **model, seed=9, resume=True)
    resumed = gm.fit(herd.genotypes, records, **model, resume=True)
    assert resumed.summary["counts"]["resumed_iterations"] > 0
    assert_identical(resumed, unbroken)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_killed_process_resumes(command, tmp_path, name, status):
    arguments = (*FIT, "--method", "bayes-cpi", "--samples", "2400")
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from genomerit.bayes import driver; driver.CHECKPOINT_SECONDS = 0.05; "
        "from genomerit.__main__ import launch; launch()"
    )
    with subprocess.Popen([sys.executable, "-c", code, *arguments, "--quiet"], cwd=tmp_path) as process:
        while not any(tmp_path.glob("out.checkpoints/chains-*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
    assert process.returncode == status
    assert not (tmp_path / "out").exists()
    assert "resuming" in command(*arguments, "--resume")[1]
    assert not (tmp_path / "out.checkpoints").exists()
    command(*arguments[:6], "unbroken", *arguments[7:])
    assert_identical(gm.load("out"), gm.load("unbroken"))
