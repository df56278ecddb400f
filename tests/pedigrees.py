"""Small random pedigrees, and their relationships by the tabular method."""

import numpy as np

from genomerit.data.pedigree import Pedigree


def random_pedigree(size, seed, founders=8, window=30, unknown=0.1):
    """Overlapping generations, with selfing, individuals on both sides and single unknown parents."""
    rng = np.random.default_rng(seed)
    own = np.arange(size)
    parents = own - 1 - (rng.random((2, size)) * np.minimum(own, window)).astype(int)
    parents[0] -= parents[0] % 3
    parents[(rng.random((2, size)) < unknown) | (own < founders)] = -1
    return Pedigree(np.array([f"a{k}" for k in own], object), *parents)


def tabular(pedigree):
    size = len(pedigree)
    A = np.zeros((size + 1, size + 1))
    for own, (sire, dam) in enumerate(zip(pedigree.sires, pedigree.dams, strict=True)):
        A[own, :own] = A[:own, own] = (A[sire, :own] + A[dam, :own]) / 2
        A[own, own] = 1 + A[sire, dam] / 2
    return A[:size, :size]
