import numpy as np
import pytest
from numpy.testing import assert_allclose

from genomerit.compute.linear import dense, triangles

PRECISIONS = [(np.float64, 1e-11), (np.float32, 1e-3)]


@pytest.fixture(params=[1, 5, 64], autouse=True)
def _halving_from(request, monkeypatch):
    monkeypatch.setattr(triangles, "MOST_THREADED_ROWS", request.param)


@pytest.mark.parametrize(("kind", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("size", [0, 1, 2, 23])
def test_factor_and_inverse_touch_only_the_lower_triangle(size, kind, tolerance):
    W = np.random.default_rng(size).normal(size=(size, 4))
    V, above = W @ W.T + np.eye(size), np.triu(np.full((size, size), 7), 1)
    matrix = (np.tril(V) + above).astype(kind)
    assert dense.factor_in_place(matrix)
    assert_allclose(matrix, np.linalg.cholesky(V) + above, atol=tolerance)
    dense.invert_in_place(matrix)
    assert_allclose(matrix, np.tril(np.linalg.inv(V)) + above, atol=tolerance)


@pytest.mark.parametrize("place", [0, 11, 22])
def test_an_indefinite_matrix_has_no_factor(place):
    assert not dense.factor_in_place(np.diag(np.where(np.arange(23) == place, -1.0, 1.0)))


@pytest.mark.parametrize(("kind", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("shape", [(23, 0), (23, 1), (1, 6), (23, 6)])
@pytest.mark.parametrize("laid_out", [np.ascontiguousarray, np.asfortranarray, lambda own: own[::-1, ::-1]])
def test_outer_products_of_any_layout(shape, laid_out, kind, tolerance):
    W = laid_out(np.random.default_rng(0).normal(size=shape))
    assert_allclose(dense.cross_product(W.astype(kind).T), np.tril(W @ W.T), atol=tolerance)
    matrix = np.ones((len(W), len(W)), kind)
    dense.subtract_outer_in_place(matrix, W)
    assert_allclose(matrix, 1 - np.tril(W @ W.T), atol=tolerance)


def test_a_matrix_that_cannot_be_changed_in_place_is_refused():
    with pytest.raises(ValueError, match="C-ordered"):
        dense.factor_in_place(np.asfortranarray(np.eye(12) + 1))


def test_independent_columns_prefer_earlier_groups():
    X = np.random.default_rng(0).normal(size=(20, 9))
    X[:, 3], X[:, 4], X[:, 7] = X[:, 0] - X[:, 2], 0, X[:, 1] + X[:, 5]
    groups = [slice(0, 3), slice(3, 5), slice(5, 5), slice(5, 7), slice(7, 9)]
    assert dense.independent_columns(X.T @ X, groups, 1e-9).tolist() == [0, 1, 2, 5, 6, 8]


@pytest.mark.parametrize(("kind", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("laid_out", [np.ascontiguousarray, np.asfortranarray])
def test_a_large_matrix_times_a_few_columns(columns, laid_out, kind, tolerance):
    rng = np.random.default_rng(columns)
    a, b = (laid_out(rng.normal(size=shape).astype(kind)) for shape in [(500, 300), (300, columns)])
    assert_allclose(dense.multiply(a, b), a @ b, atol=tolerance, strict=True)
