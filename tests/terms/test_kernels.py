import numpy as np
import pytest
import samples
import twins
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import genomerit as gm
from genomerit.formats.archive import read_archive, write_archive
from genomerit.terms import kernel_candidates
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import coding_from_saved, learn_terms, terms_on
from genomerit.terms.kernel import KERNELS


def learnt(genotypes, names=KERNELS, scale="diagonal", **settings):
    codings, terms = learn_terms(names, genotypes, CodingSettings(**settings), scale)
    return codings, {term.name: term for term in terms}


def gaussian(W, bandwidth):
    distances = pdist(W, "sqeuclidean")
    return np.exp(-bandwidth * squareform(distances) / distances.mean())


def test_epistasis_is_a_regression_on_the_products_of_all_pairs_of_markers():
    phased = samples.alleles(33, 20, 0.02)
    columns = {"a": twins.additive(phased.sum(axis=2)), "d": twins.dominance(phased.sum(axis=2))}
    _, terms = learnt(samples.genotypes(phased))
    for one, other in ("aa", "ad", "dd"):
        products = np.einsum("ij,ik->ijk", columns[one], columns[other]).reshape(33, -1)
        term = terms[f"epistasis-{one}{other}"]
        assert_allclose(term.diagonal(), twins.kernel(products).diagonal(), atol=1e-12)
        assert_allclose(term.dense(), twins.kernel(products), atol=1e-12)


def test_vanraden_epistasis_is_the_plain_product(herd):
    _, terms = learnt(herd.genotypes, ["epistasis-ad", "additive", "dominance"], "vanraden")
    assert_allclose(terms["epistasis-ad"].dense(), terms["additive"].dense() * terms["dominance"].dense())


@pytest.mark.parametrize(
    ("scale", "bandwidth", "share"), [("diagonal", 1, 1), ("vanraden", 0.2, 1), ("diagonal", 5, 0.5)]
)
def test_gaussian_kernel_follows_the_distances(herd, scale, bandwidth, share):
    dosages = herd.dosages * share
    term = learnt(gm.Genotypes.from_array(dosages), ["gaussian"], scale, bandwidth=bandwidth)[1]["gaussian"]
    assert_allclose(term.dense(), gaussian(np.nan_to_num(dosages - np.nanmean(dosages, axis=0)), bandwidth), atol=1e-7)
    assert (term.diagonal() == 1).all()
    assert (term.dense() == term.dense().T).all()


def test_bases_are_shared_and_kept_only_if_another_term_needs_them(herd):
    _, terms = learnt(herd.genotypes, ["epistasis-ad", "additive"])
    additive, dominance = terms["epistasis-ad"].bases
    terms["epistasis-ad"].dense()
    assert additive is terms["additive"]
    assert additive.matrix is not None
    assert dominance.matrix is None


@pytest.mark.parametrize("kept", [0, 0.25])
def test_a_saved_kernel_scores_its_own_individuals_as_training_did_in_any_batch(herd, tmp_path, monkeypatch, kept):
    monkeypatch.setattr(kernel_candidates, "_LEAST_BATCH", 1)
    monkeypatch.setattr(kernel_candidates, "_STRIP_BATCH", 1)
    monkeypatch.setattr(kernel_candidates, "_KEPT_SHARE_OF_MEMORY", kept)
    codings, terms = learnt(herd.genotypes, bandwidth=2)
    write_archive({name: own.saved() for name, own in codings.items()}, tmp_path / "codings.npz")
    codings = {name: coding_from_saved(name, own) for name, own in read_archive(tmp_path / "codings.npz").items()}
    weights = np.random.default_rng(0).normal(size=150)
    for rows in (np.array([7]), np.arange(140, 20, -1)):
        candidates = herd.genotypes.take_individuals(rows)
        for own in kernel_candidates.candidate_terms(codings, candidates, herd.genotypes):
            assert_allclose(own.values(weights), terms[own.name].values(weights)[rows], atol=1e-10)
            assert_allclose(own.diagonal(), terms[own.name].diagonal()[rows], atol=1e-12)
        for own in terms_on(codings, candidates):
            assert_allclose(own.dense(), terms[own.name].block(rows, rows), atol=1e-12)


def test_dominance_epistasis_of_inbred_lines_is_refused():
    lines = gm.Genotypes.from_array(2 * samples.alleles(30, 40)[..., 0])
    with pytest.raises(gm.InputError, match=r"epistasis-ad term is built from the dominance term.*inbred lines"):
        learnt(lines, ["epistasis-ad"])
