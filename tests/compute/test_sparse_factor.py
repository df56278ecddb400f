"""The sparse factor, its ordering and its selected inverse, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pedigrees import random_pedigree
from scipy import sparse

from genomerit.compute.linear import ordering, sparse_factor
from genomerit.compute.linear.sparse_factor import Analysis, SparseFactor, some_basis


def herds(count, levels, sires, seed=0):
    """The Gram matrix of records that each have two levels of one herd and, if there are any, a sire."""
    rng, records = np.random.default_rng(seed), 8 * count * levels
    columns = levels * rng.integers(0, count, (records, 1)) + rng.integers(0, levels, (records, 2))
    if sires:
        columns = np.column_stack([columns, count * levels + rng.integers(0, sires, records)])
    design = sparse.csr_array((np.ones(columns.size), (np.arange(records).repeat(columns.shape[1]), columns.ravel())))
    return sparse.csr_array(design.T @ design)


MATRICES = {
    "one": lambda: sparse.csr_array((1, 1)),
    "diagonal": lambda: sparse.csr_array((40, 40)),
    "full": lambda: sparse.csr_array(np.ones((40, 40))),
    "pedigree": lambda: random_pedigree(700, 1, window=200).inverse,
    "herds": lambda: herds(8, 60, 50),
    "unconnected herds": lambda: herds(5, 60, 0),
}


def regular(name):
    matrix = MATRICES[name]()
    return sparse.csr_array(matrix + sparse.eye_array(matrix.shape[0]))


@pytest.fixture(params=[False, True], ids=["usual blocks", "small blocks"])
def small_blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(sparse_factor, "_BLOCK_CALLS", 0)
        monkeypatch.setattr(sparse_factor, "_CACHED_ENTRIES", 100)
    return request.param


@pytest.mark.parametrize("last", [0, 40])
@pytest.mark.parametrize("name", MATRICES)
def test_the_factor_and_its_selected_inverse(name, last, small_blocks, capfd):
    matrix, rng = regular(name), np.random.default_rng(0)
    chosen = rng.permutation(matrix.shape[0])[:last]
    analysis, roots = Analysis.of(matrix, chosen), rng.normal(size=(len(chosen), 5))
    assert len(analysis.blocks) > 2 or not (small_blocks and "herds" in name)
    factor, whole = SparseFactor.of(matrix, analysis, [roots @ roots.T]), matrix.toarray()
    whole[np.ix_(chosen, chosen)] += roots @ roots.T
    vectors, entries = rng.normal(size=(len(whole), 3)), matrix.tocoo().coords
    assert_allclose(factor.solve(vectors), np.linalg.solve(whole, vectors), atol=1e-12)
    assert_allclose(factor.log_determinant, np.linalg.slogdet(whole)[1])
    assert_allclose(factor.inverse_at(*entries), np.linalg.inv(whole)[entries], atol=1e-12)
    assert not any(capfd.readouterr())  # BLAS prints its complaints


def test_a_negative_pivot_is_found_wherever_it_lies(small_blocks):
    analysis = Analysis.of(matrix := regular("herds"))
    for column in analysis.order[::23]:
        spoilt = matrix.copy()
        spoilt[column, column] = -1
        assert SparseFactor.of(spoilt, analysis) is None


@pytest.mark.parametrize("room", [0, 10**6])
@pytest.mark.parametrize("name", MATRICES)
def test_the_ordering_counts_the_factor_that_it_makes(name, room, monkeypatch):
    monkeypatch.setattr(ordering, "_CLIQUE_ROOM", room)
    order, counts, parents = ordering.least_fill(matrix := regular(name), np.empty(0, np.intp))
    assert_array_equal(np.sort(order), np.arange(len(order)))
    filled = matrix.toarray()[np.ix_(order, order)] != 0
    for column, (count, parent) in enumerate(zip(counts, parents, strict=True)):
        below = column + 1 + np.flatnonzero(filled[column, column + 1 :])
        filled[np.ix_(below, below)] = True
        assert count == 1 + len(below)
        assert parent == (below[0] if len(below) and below[0] < len(counts) else len(order))


def test_herds_that_share_only_sires_cost_in_proportion_to_their_number():
    few, many = (Analysis.of(herds(count, 150, 200)) for count in (10, 40))
    assert many.operations < 4**1.25 * few.operations  # one dense tail would make the power 3
    assert many.tail < 3 * 200


def test_a_pattern_may_lack_an_entry_on_one_side():
    matrix = regular("pedigree")
    factor = SparseFactor.of(matrix, Analysis.of(sparse.tril(matrix, format="csr")))
    assert_allclose(factor.log_determinant, np.linalg.slogdet(matrix.toarray())[1])


def test_a_basis_is_found_among_columns_that_would_make_blocks(small_blocks):
    gram = herds(8, 60, 50)
    scales = sparse.diags_array(gram.diagonal() ** -0.5)
    basis = some_basis(sparse.csr_array(scales @ gram @ scales), 1e-8)
    assert basis.sum() == np.linalg.matrix_rank(gram.toarray()) == np.linalg.matrix_rank(gram.toarray()[basis])
