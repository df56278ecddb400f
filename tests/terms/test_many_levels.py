import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from genomerit.compute.linear import aliasing
from genomerit.model.least_squares import LeastSquares
from genomerit.terms.fixed import FixedCoding, Predictors


def predictors(rows, seed):
    """Nested factors, two regions that share no season, a covariate of herds, a constant and a copy."""
    rng = np.random.default_rng(seed)
    herds, ages = rng.integers(0, 60, rows), rng.normal(900, 40, rows)
    years, seasons = herds * 4 + rng.integers(0, 4, rows), herds % 2 * 9 + rng.integers(0, 9, rows)
    factors = {"herd": herds, "season": seasons, "year": years, "county": herds % 7}
    covariates = {"age": ages, "size": np.sqrt(herds), "constant": np.ones(rows), "months": ages / 30.4}
    return Predictors(rows, {name: own.astype(str).astype(object) for name, own in factors.items()}, covariates)


@pytest.mark.parametrize("rows", [150, 2000])
def test_the_sparse_search_for_aliases_agrees_with_the_dense_one(rows, monkeypatch):
    given, y = predictors(rows, seed=rows), np.random.default_rng(0).normal(size=rows)
    moved = Predictors(rows, {**given.factors, "season": np.roll(given.factors["season"], 1)}, given.covariates)

    def answers():
        coding = FixedCoding.learn(given)
        design, estimable = coding.design(given)
        assert estimable.all()
        solver = pickle.loads(pickle.dumps(LeastSquares(design, np.ones(rows))))
        dropped = [name for (name, _), kept in zip(coding.labels(), coding.kept, strict=True) if not kept]
        return dropped, coding.design(moved)[1].tolist(), solver.fit(y)[1]

    *expected, residuals = answers()
    monkeypatch.setattr(aliasing, "_FEW_COLUMNS", 0)
    *found, sparse_residuals = answers()
    assert found == expected
    assert 0 < sum(found[1]) < rows
    assert_allclose(sparse_residuals, residuals, atol=1e-8)
