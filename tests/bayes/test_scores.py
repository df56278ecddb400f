"""Ordinal traits against a plain Metropolis sampler that has no liabilities, and against simulated truth."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
import samples
import twins
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import ndtr

import genomerit as gm
from genomerit.bayes import estimator, scores
from genomerit.bayes.burn_in import Fixed
from genomerit.bayes.driver import Plan
from genomerit.bayes.priors import PriorSettings
from genomerit.bayes.saved_states import from_plain, to_plain
from genomerit.formats.archive import read_archive, write_archive
from genomerit.model.problem import Problem, RandomEffect
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import learn_term

SHARPNESS = int(os.environ.get("GENOMERIT_REPLICATES", 800)) // 800


def problem_of(dosages, y, X, weights=None):
    term = learn_term("additive", samples.genotypes(dosages), CodingSettings(None), "diagonal")[1]
    design, effects = sparse.csr_array(X), (RandomEffect(term, np.arange(len(y))),)
    weights = np.ones(len(y)) if weights is None else weights
    return Problem("y", y.astype(float), weights, design, sparse.eye_array(X.shape[1]).tocsr(), effects, ordinal=True)


def sampler_of(method, samples, seed=1, chains=1, burn_in=100):
    return estimator.Sampler(
        method, PriorSettings(), Plan(chains=chains, burn_in=Fixed(burn_in), samples=samples), seed
    )


def metropolis(W, X, y, weights, method, known, rng, walkers=120, steps=600):
    """Each walker's mean of the fixed effects, thresholds, marker effects and their squares.

    Its coordinates are the fixed effects and the logs of the gaps, in SDs of the whole liability, and standard normals
    behind the variance, the null share, the classes and the effects.
    """
    W, markers, typical = W / np.sqrt(np.mean(np.sum(W**2, axis=1))), W.shape[1], np.median(weights)
    leverage, cuts = np.diag(X @ np.linalg.pinv(X)), np.cumsum([X.shape[1], y.max() - 1, 1, 1, markers])

    def evaluate(position):
        fixed, gaps, root, null, turn, normals = np.split(position, cuts, axis=1)
        variance = known or root**2 / stats.chi2.median(1) / typical
        effects = normals * np.sqrt(variance) * ((turn > null) / np.sqrt(ndtr(-null)) if method == "bayes-cpi" else 1)
        whole = np.sqrt(1 / typical + variance)
        thresholds = whole * np.column_stack([0 * root, np.exp(gaps).cumsum(axis=1)])
        edges, means = np.pad(thresholds, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf)), whole * fixed @ X.T
        above, below = (ndtr((edges[:, own] - means - effects @ W.T) * np.sqrt(weights)) for own in (y + 1, y))
        parts = fixed @ X.T
        penalty = (parts - parts @ leverage[:, None] / leverage.sum()) ** 2 @ leverage / scores.FIXED_SD**2
        prior = gaps.sum(axis=1) - (penalty + np.sum(position[:, cuts[1] :] ** 2, axis=1)) / 2
        numbers = np.column_stack([whole * fixed, thresholds[:, 1:], effects, effects**2])
        return prior + np.log((above - below).clip(1e-300)).sum(axis=1), numbers

    position = rng.normal(0, 0.3, (walkers, cuts[-1] + markers))
    (density, numbers), sums = evaluate(position), 0
    for step in range(-steps, steps * SHARPNESS**2):
        if step < 0 and step % 50 == 0:
            shape = np.linalg.cholesky(np.cov(position.T)) * 2 / np.sqrt(position.shape[1])
        proposed = position + rng.normal(size=position.shape) @ shape.T
        new_density, new_numbers = evaluate(proposed)
        moves = new_density - density > -rng.exponential(size=walkers)
        position[moves], density[moves], numbers[moves] = proposed[moves], new_density[moves], new_numbers[moves]
        sums += numbers * (step >= 0)
    return sums / steps / SHARPNESS**2


@pytest.mark.parametrize(
    ("method", "classes", "known"), [("bayes-ridge", 4, None), ("bayes-cpi", 2, None), ("bayes-cpi", 3, 0.8)]
)
def test_against_metropolis_without_liabilities(method, classes, known):
    """With weights, and a level whose records are all in the lowest class."""
    rng, dosages = np.random.default_rng(3), samples.alleles(30, 3, seed=5, founders=30).sum(axis=2)
    liability, weights = dosages @ [0.8, 0, -0.4] + rng.normal(size=30), rng.uniform(1, 4, 30)
    y = np.digitize(liability, np.quantile(liability, np.arange(1, classes) / classes))
    y[:3], X = 0, np.column_stack([np.ones(30), np.arange(30) < 3, rng.normal(size=30)])
    problem = problem_of(dosages, y, X, weights)
    root = np.sqrt(problem.genomic_terms[0].divisor)

    def run(seed):
        given = known and {"additive": 2 * known, "residual": 2}
        found = estimator.estimate(problem, sampler_of(method, 400 * SHARPNESS**2, seed), given)
        means, sds = root * found.effects["additive"], root * found.posterior.effect_sds["additive"]
        assert found.thresholds[0] == 0
        assert found.variances["residual"].variance == pytest.approx(1)
        return np.r_[found.fixed, found.thresholds[1:], means, means**2 + sds**2]

    ours = np.array([run(seed) for seed in range(8)])
    exact = metropolis(twins.additive(dosages), X, y, weights, method, known, rng)
    error = np.hypot(stats.sem(ours), stats.sem(exact))
    assert np.max(abs(ours.mean(axis=0) - exact.mean(axis=0)) / error) < stats.t.isf(1e-3 / 2 / len(error), 7)
    assert np.median(error) < 0.03, "the runs are too short to show anything"


@pytest.fixture(scope="module")
def simulated():
    rng, dosages = np.random.default_rng(0), samples.alleles(1500, 48).sum(axis=2)
    values, sex = twins.additive(dosages) @ rng.normal(size=48), rng.integers(0, 2, 1500)
    values *= np.sqrt(0.6) / values.std()
    y = np.digitize(0.7 + 0.5 * sex + values + rng.normal(size=1500), [0, 0.4, 1.5, 3.2])
    return problem_of(dosages, y, np.column_stack([np.ones(1500), sex])), values


@pytest.mark.parametrize("method", ["bayes-a", "bayes-r", "bayes-lasso"])
def test_simulated_parameters_are_recovered_and_thresholds_mix(simulated, method):
    problem, values = simulated
    found = estimator.estimate(problem, sampler_of(method, 500, burn_in=50))
    about, additive = found.diagnostics, found.variances["additive"]
    for number, true in {2: 0.4, 3: 1.5, 4: 3.2}.items():
        assert abs(found.thresholds[number - 1] - true) < 3.3 * about[f"threshold_{number}"]["sd"]
        assert about[f"threshold_{number}"]["ess"] > 25  # plain Gibbs sampling gives 2 or 3
    assert np.all(abs(found.fixed - [0.7, 0.5]) < 3.3 * found.fixed_se)
    assert abs(additive.variance - 0.6) < 3.3 * additive.se
    errors = problem.genomic_terms[0].values(found.effects["additive"]) - values
    assert 0.5 < np.mean(errors**2) / np.mean(found.posterior.value_sds["total"] ** 2) < 2


def test_against_bglr():
    """BGLR 1.1.4: response_type="ordinal", 100,000 iterations, with sex FIXED and W as BRR (df0=1e8, S0=0.6e8)."""
    rng, dosages = np.random.default_rng(0), samples.alleles(200, 16).sum(axis=2)
    sex = rng.integers(0, 2, 200)
    liability = 0.5 * sex + twins.additive(dosages) @ rng.normal(0, 0.3, 16) + rng.normal(size=200)
    problem = problem_of(dosages, np.digitize(liability, [-0.5, 0.5, 1.5]), np.column_stack([np.ones(200), sex]))
    found = estimator.estimate(problem, sampler_of("bayes-ridge", 1500), {"additive": 0.6, "residual": 1})
    root = np.sqrt(problem.genomic_terms[0].divisor)
    ours = np.r_[found.thresholds[1:], found.fixed[1], root * found.effects["additive"][:4]]
    sds = [found.diagnostics[f"threshold_{number}"]["sd"] for number in (2, 3)]
    sds = np.r_[sds, found.fixed_se[1], root * found.posterior.effect_sds["additive"][:4]]
    theirs = np.array([0.952, 1.943, 0.578, -1.234, -0.592, 0.022, 0.420])
    their_sds = np.array([0.114, 0.156, 0.171, 0.427, 0.331, 0.313, 0.414])
    error = np.sqrt(1 / 880 + 1 / 300)  # from the fewest effective draws on each side
    assert np.all(abs(ours - theirs) < 3.5 * error * their_sds)
    assert_allclose(sds, their_sds, rtol=3.5 * error / np.sqrt(2))


def test_an_extreme_level_is_named_and_stays_finite_and_a_repeated_score_is_no_copy(herd):
    records = herd.records.dropna().assign(y=lambda own: 1 * (own["y"] > own["y"].median()))
    records.loc[records["pen"] == "pen0", "y"] = 0
    records = records.iloc[[0, *range(len(records))]]
    options = {"ordinal": True, "factor": "pen", "chains": 1, "burn_in": 50, "samples": 600, "report": False}
    fit = gm.fit(herd.genotypes, records, trait="y", **options)
    assert any("pen0" in own and "all the lowest" in own for own in fit.summary["warnings"])
    whole = np.sqrt(fit.variances.query("term != 'genetic'")["variance"].sum())
    assert -3 * scores.FIXED_SD * whole < fit.fixed_effects["estimate"].iloc[0] < -1


def test_a_saved_state_continues_to_the_same_draws(simulated, tmp_path):
    chains = estimator.chains_of(simulated[0], sampler_of("bayes-b", 20))
    state = chains.advance(chains.start(0), 5)
    write_archive(to_plain(state), tmp_path / "state")
    resumed = chains.advance(from_plain(read_archive(tmp_path / "state")), 10)
    assert_array_equal(resumed.trace[-1], chains.advance(state, 10).trace[-1])
    regressors = chains.regression.terms[0].regressors
    effects = state.terms[0].effects
    assert_array_equal(pickle.loads(pickle.dumps(regressors)).values(effects), regressors.values(effects))


@pytest.mark.parametrize(("levels", "tolerance"), [(40, 1e-9), (600, 4.5 * np.sqrt(2 / 512))])
def test_every_level_has_the_same_prior(levels, tolerance):
    codes = np.repeat(np.arange(levels), 1 + np.arange(levels) % 5)
    design = sparse.csr_array(np.column_stack([np.ones(len(codes)), np.eye(levels)[codes, 1:]]))
    assert_allclose(np.bincount(codes, scores.leverages(design)), 1, atol=tolerance)


def test_many_small_levels_are_reported_as_fixed_and_do_not_inflate_the_values():
    """Herds of two, within regions. With the wide prior of a few levels the variance would be twice as large."""
    rng, size = np.random.default_rng(0), 2000
    dosages, herds, sex = rng.binomial(2, 0.3, (size, 32)), np.arange(size) // 2, rng.integers(0, 2, size)
    values, effects = twins.additive(dosages) @ rng.normal(size=32), rng.normal(0, 0.6, size // 2) + np.arange(1000) % 2
    values *= np.sqrt(0.5) / values.std()
    y = 1 * (values + effects[herds] + 0.8 * sex + rng.normal(size=size) > 0.9)
    genotypes = samples.genotypes(dosages)
    records = pd.DataFrame({"id": genotypes.ids, "y": y, "herd": herds, "region": herds % 2, "sex": sex})
    options = {"trait": "y", "ordinal": True, "chains": 1, "burn_in": 100, "samples": 800, "report": False}
    fit = gm.fit(genotypes, records, factor="region,herd", covariate="sex", **options)
    additive, about = fit.variances.iloc[0], fit.summary["traits"]["y"]
    assert fit.variances["term"].tolist() == ["additive", "genetic", "residual"]
    assert about["heritability"]["mean"] == pytest.approx(additive["heritability"])
    assert abs(additive["variance"] - 0.5) < 3 * additive["se"] < 0.35
    assert abs(about["herd_levels_variance"]["mean"] - 0.36) < 3 * about["herd_levels_variance"]["sd"]
    assert not any("all the lowest" in own for own in fit.summary["warnings"])

    # The same model with random herds has the same fixed and herd parts, in another design.
    twin = gm.fit(genotypes, records, factor="region", random="herd", covariate="sex", **options)
    parts, expected = (own.forecasts["predicted"] - own.breeding_values["total"] for own in (fit, twin))
    expected += twin.random_effects.astype({"level": int}).set_index("level")["estimate"][herds].to_numpy()
    assert np.sqrt(np.mean((parts - expected) ** 2)) < 0.1 * expected.std()
