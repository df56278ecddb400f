"""Small random pedigrees, and their relationships by the tabular method."""

import numpy as np

from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import Pedigree
from genomerit.terms.coding import CodingSettings
from genomerit.terms.genomic import learn_term
from genomerit.terms.single_step import SingleStepTerm


def random_pedigree(size, seed, founders=8, window=30, unknown=0.1):
    """Overlapping generations, with selfing, individuals on both sides and single unknown parents."""
    rng = np.random.default_rng(seed)
    own = np.arange(size)
    parents = own - 1 - (rng.random((2, size)) * np.minimum(own, window)).astype(int)
    parents[0] -= parents[0] % 3
    parents[(rng.random((2, size)) < unknown) | (own < founders)] = -1
    return Pedigree(np.array([f"a{k}" for k in own], object), *parents)


def selfed_lines(lines, depth, cycles=1):
    """In each cycle neighbouring lines are crossed, and then selfed `depth` times."""
    own = np.arange(lines * (1 + cycles * (depth + 1)))
    sires = np.maximum(own - lines, -1)
    dams = np.where(own // lines % (depth + 1) == 1, sires - own % lines + (own + 1) % lines, sires)
    return Pedigree(np.array([f"a{k}" for k in own], object), sires, dams)


def tabular(pedigree):
    size = len(pedigree)
    A = np.zeros((size + 1, size + 1))
    for own, (sire, dam) in enumerate(zip(pedigree.sires, pedigree.dams, strict=True)):
        A[own, :own] = A[:own, own] = (A[sire, :own] + A[dam, :own]) / 2
        A[own, own] = 1 + A[sire, dam] / 2
    return A[:size, :size]


def single_step(pedigree, genotyped, seed, markers=150, **options):
    """The term on random genotypes, and H as the textbooks write it, in the order of the term's levels."""
    rng = np.random.default_rng(seed)
    positions = rng.permutation(len(pedigree))
    dosages = rng.integers(0, 3, (genotyped, markers))
    genomic = learn_term("additive", Genotypes.from_array(dosages), CodingSettings(), "vanraden")[1]
    term = SingleStepTerm.learn(genomic, pedigree, positions, **options)
    A, W = tabular(pedigree)[np.ix_(positions, positions)], dosages - dosages.mean(axis=0)
    A22, p, blend = A[:genotyped, :genotyped], dosages.mean(axis=0) / 2, options.get("blend", 0.05)
    G = (1 - blend) * W @ W.T / (2 * p @ (1 - p)) + blend * A22
    if options.get("tuning") != "none":
        a, b = np.linalg.solve([[1, G.diagonal().mean()], [1, G.mean()]], [A22.diagonal().mean(), A22.mean()])
        G = a + b * G
    B = A[:, :genotyped] @ np.linalg.inv(A22)
    return term, A + B @ (G - A22) @ B.T
