import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import stats

from genomerit.compute import variates
from genomerit.compute.compiling import elementary

FALSE_ALARM = 1e-3
SMALL = np.geomspace(1e-12, 0.9, 500)


@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        ("log", np.log, np.geomspace(1e-30, 1e30, 5001)),
        ("log1p", np.log1p, np.r_[SMALL, -SMALL, np.geomspace(1, 1e28, 500)]),
        ("expm1", np.expm1, np.r_[SMALL, -SMALL, np.linspace(-200, 61, 2000)]),
        ("sine", np.sin, np.linspace(-np.pi / 2, np.pi / 2, 2000)),
    ],
)
def test_series_have_float32_accuracy(name, exact, points):
    function, points = getattr(elementary, name), points.astype(np.float32)
    assert_allclose(njit(lambda xs: [function(x) for x in xs])(points), exact(points.astype(float)), rtol=4e-7)


def test_normals():
    z = variates.normals(np.random.default_rng(0), 2_000_001).astype(float)
    assert stats.kstest(z, "norm").pvalue > FALSE_ALARM
    assert stats.binomtest(int(np.sum(abs(z) > 4)), len(z), 2 * stats.norm.sf(4)).pvalue > FALSE_ALARM
    first, second = z[:1_000_000], z[1_000_001:]  # the two of a pair
    for one, other in ((first, second), (first**2, second**2), (first, abs(second)), (abs(first), second)):
        assert stats.pearsonr(one, other).pvalue > FALSE_ALARM


@pytest.mark.parametrize("shape", [1.01, 2.5, 50])
def test_gammas(shape):
    draws = variates.gammas(np.random.default_rng(0), shape, 300_000).astype(float)
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize("size", [0, 700, 20_000])
def test_a_supply_gives_no_vector_twice(size):
    supply = variates.Supply(np.random.default_rng(0), size)
    vectors = [own for _ in range(30) for own in (supply.normals(), supply.gammas(2), *supply.bits(2).reshape(2, size))]
    assert {len(own) for own in vectors} == {size}
    assert len({own.tobytes() for own in vectors}) == (120 if size else 1)


@pytest.mark.parametrize(
    "bounds",
    [
        (-np.inf, 0.3),
        (-1, 2),
        (-2, 0.2),
        (-0.1, 0.2),
        (0, np.inf),
        (9, np.inf),
        (-np.inf, -45),
        (300, 300.001),
        (-12.5, -12),
        (0.1, 0.1 + 1e-7),
    ],
)
def test_truncated_normals_far_into_the_tails(bounds):
    rng, size = np.random.default_rng(0), 20_000
    drawn = variates.truncated_normals(rng, variates.normals(rng, size), *(np.full(size, own, float) for own in bounds))
    assert stats.kstest(drawn, stats.truncnorm(*bounds).cdf).pvalue > FALSE_ALARM
