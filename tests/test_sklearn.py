"""The scikit-learn estimator."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import genomerit as gm

GenomicRegressor = gm.sklearn.GenomicRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([GenomicRegressor(), GenomicRegressor("bayes-cpi", chains=1, burn_in=30, samples=60)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def recorded(herd):
    return herd.dosages[:-10], herd.records["y"].to_numpy()[:-10]


@pytest.mark.parametrize("coding", [lambda x: x, lambda x: x - 1, lambda x: 1e6 - 1e-3 * x])
def test_it_predicts_as_the_commands_do_in_any_coding(herd, recorded, coding):
    dosages, y = recorded
    fitted = gm.fit(gm.Genotypes.from_array(dosages), pd.DataFrame({"id": range(len(y)), "y": y}), trait="y")
    scores = fitted.predict(gm.Genotypes.from_array(herd.dosages[-10:])).breeding_values
    regressor = GenomicRegressor().fit(coding(dosages), y)
    expected = fitted.fixed_effects["estimate"][0] + scores["total"]
    assert np.isnan(dosages).any()
    assert_allclose(regressor.predict(coding(herd.dosages[-10:])), expected, atol=1e-5)
    assert regressor.heritability_ == pytest.approx(fitted.variances["heritability"][0], abs=1e-6)


@pytest.mark.parametrize(("scale", "shift", "dtype"), [(1, 0, "i1"), (1, -1, "i1"), (100, -100, "i1"), (0.3, 0, "f4")])
def test_narrow_types_give_what_float64_does(recorded, scale, shift, dtype):
    narrow, y = (np.nan_to_num(recorded[0]) * scale + shift).astype(dtype), recorded[1]
    ours, wide = (GenomicRegressor().fit(own, y) for own in (narrow, narrow.astype(float)))
    assert_allclose(ours.means_, narrow.mean(axis=0, dtype=float), atol=1e-7)
    assert_allclose(ours.predict(narrow), wide.predict(narrow.astype(float)), atol=1e-9)


def test_known_variances_on_real_numbers_give_ridge_regression():
    rng = np.random.default_rng(0)
    x, y = rng.normal(5, np.arange(1, 9), (60, 8)), rng.normal(size=60)
    ours = GenomicRegressor(variances={"additive": 0.4, "residual": 0.6}).fit(x, y)
    ridge = Ridge(alpha=0.6 / 0.4 * x.var(axis=0).sum()).fit(x, y)
    assert_allclose(ours.coef_, ridge.coef_, atol=1e-7)
    assert ours.intercept_ == pytest.approx(ridge.intercept_, abs=1e-6)


def test_cross_val_score_agrees_between_the_methods(recorded):
    dosages, rng = recorded[0][:, :30], np.random.default_rng(0)
    values = np.nan_to_num(dosages) @ rng.normal(size=30)
    y = values / values.std() + rng.normal(0, 0.5, len(values))  # a heritability of 0.8
    gblup, ridge = (
        cross_val_score(GenomicRegressor(method), dosages, y, cv=KFold(3)) for method in ("gblup", "bayes-ridge")
    )
    assert 0.5 < gblup.mean() < 0.85
    assert_allclose(ridge, gblup, atol=0.05)


def test_nothing_to_learn_gives_the_mean(recorded):
    dosages, y = recorded
    assert_allclose(GenomicRegressor().fit(dosages, np.full(len(y), 3.0)).predict(dosages), 3)
    assert_allclose(GenomicRegressor().fit(np.full_like(dosages, np.nan), y).predict(dosages), y.mean())


def test_an_unconverged_fit_warns_and_a_wrong_method_is_refused(recorded):
    with pytest.warns(ConvergenceWarning):
        assert not GenomicRegressor(max_iterations=1).fit(*recorded).converged_
    with pytest.raises(gm.InputError, match="Did you mean 'bayes-cpi'"):
        GenomicRegressor("bayes-cp").fit(*recorded)


def test_without_scikit_learn_the_install_line_is_given():
    code = "import sys, genomerit; sys.modules['sklearn'] = None; genomerit.sklearn"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install ".[sklearn]"' in done.stderr
