import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pedigrees import random_pedigree, selfed_lines, single_step, tabular

from genomerit.errors import InputError
from genomerit.tasks.reading.pedigrees import pedigree_from
from genomerit.terms.pedigree import PedigreeTerm
from genomerit.terms.single_step import SingleStepTerm
from genomerit.terms.term import GeneticTerm

OPTIONS = [{}, {"blend": 0.3, "tuning": "none"}, {"blend": 0, "tuning": "none"}, {"blend": 0, "markers": 20}]


def check_term(term, K):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(len(K), 3))
    assert isinstance(term, GeneticTerm)
    assert_allclose(term.apply(vectors), K @ vectors, atol=1e-9)
    assert_allclose(term.values(term.effects(vectors[:, 0])), K @ vectors[:, 0], atol=1e-9)
    assert_allclose(term.diagonal(), K.diagonal(), atol=1e-10)
    assert_allclose(term.dense(), K, atol=1e-10)
    for limit in (30, len(K)):
        rows, columns = rng.integers(0, limit, 35), rng.integers(0, limit, 50)
        assert_allclose(term.block(rows, columns), K[np.ix_(rows, columns)], atol=1e-10)
    assert term.invertible == (np.linalg.matrix_rank(K, 1e-9) == len(K) == len(term.pedigree))
    if term.invertible:
        inverse, log_determinant = term.precision.matrix.toarray(), term.precision.log_determinant
        if isinstance(term, SingleStepTerm):
            inverse[: term.genotyped, : term.genotyped] += (
                np.tril(term.corner.matrix) + np.tril(term.corner.matrix, -1).T
            )
            log_determinant += term.corner.log_determinant
        assert_allclose(inverse @ K, np.eye(len(K)), atol=1e-8)
        assert_allclose(log_determinant, np.linalg.slogdet(K)[1])


@pytest.mark.parametrize("size", [60, 130])
def test_pedigree_term(size):
    pedigree, positions = random_pedigree(130, seed=1), np.random.default_rng(1).permutation(130)[:size]
    check_term(PedigreeTerm("pedigree", pedigree, positions), tabular(pedigree)[np.ix_(positions, positions)])


@pytest.mark.parametrize("options", OPTIONS)
def test_single_step_term(options):
    check_term(*single_step(random_pedigree(130, seed=2), 45, seed=3, **options))


def test_the_diagonal_of_h_from_its_sparse_inverse(monkeypatch):
    monkeypatch.setattr("genomerit.terms.single_step._FEW_GENOTYPED", 0)
    monkeypatch.delattr(SingleStepTerm, "_diagonal_by_passes")
    term, H = single_step(random_pedigree(130, seed=2), 45, seed=3)
    assert_allclose(term.diagonal(), H.diagonal(), atol=1e-10)


def test_genotyped_individuals_that_selfing_makes_identical_are_refused():
    term, H = single_step(selfed_lines(3, 8), 20, seed=0)
    assert_allclose(term.diagonal(), H.diagonal(), atol=1e-8)
    with pytest.raises(InputError, match=r"makes 'a\d+'.* identical"):
        single_step(selfed_lines(3, 24), 40, seed=0)[0].diagonal()


@pytest.mark.parametrize("options", OPTIONS)
def test_back_solved_parts_add_up_to_the_values(options):
    term, H = single_step(random_pedigree(130, seed=2), 45, seed=3, **options)
    values = H @ np.random.default_rng(0).normal(size=130)
    parts = term.back_solve(values)
    assert_allclose(parts.mean + term.genomic.values(parts.marker_effects) + parts.polygenic[:45], values[:45])


def test_a_later_pedigree_adds_animals_but_cannot_change_them():
    def read(*rows):
        return pedigree_from(pd.DataFrame(rows, columns=["id", "sire", "dam"]))

    first = read(("c", "a", "b"))
    longer = first.extended(read(("e", "d", "c"), ("d", "a", "")))
    assert list(longer.ids[:3]) == list(first.ids)
    assert longer.inbreeding[longer.positions(["e"])] == 0.125
    with pytest.raises(InputError, match="'c' another dam"):
        first.extended(read(("c", "a", "x")))
