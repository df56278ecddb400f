"""V's products in two halves: each structure's costly KZᵀv, which is worth keeping, and its cheap spread to rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.linear import dense
from genomerit.reml.structure import Structure
from genomerit.reml.system import System
from genomerit.terms.term import GenomicTerm

WIDTH = 16
"""So many vectors share a pass over the genotypes."""


def in_precision(system: System, precision: type) -> System:
    """The same system, whose products with the genotypes are taken in this precision."""

    def restated(own: Structure) -> Structure:
        if not isinstance(own.term, GenomicTerm):
            return own
        return replace(own, product=lambda vectors: own.term.apply(vectors.astype(precision, copy=False)))

    return replace(system, random=tuple(map(restated, system.random)))


def times(matrix: Array, vectors: Array) -> Floats:
    """matrix @ vectors, without widening a large float32 matrix."""
    if not (matrix.size and vectors.size):
        return np.zeros((len(matrix), vectors.shape[1]))
    return dense.multiply(matrix, vectors.astype(matrix.dtype, copy=False)).astype(np.float64, copy=False)


def squares(vectors: Array) -> Floats:
    return np.asarray(np.einsum("ik,ik->k", vectors, vectors, dtype=np.float64))


def each_image(system: System, related: Sequence[Floats]) -> Floats:
    """(parameters, rows, k): every Vₖv, from each structure's (levels, slots, k) array of KZᵀv."""
    images = np.zeros((len(system.parameters), len(system.y), related[0].shape[2]))
    for structure, own in zip(system.structures, related, strict=True):
        for a, b, parameter in structure.pairs:
            slot = structure.slots[a]
            images[parameter, slot.rows] += slot.loadings[:, None] * own[slot.levels, b]
    return images


def add_spread(structure: Structure, values: Floats, out: Floats) -> None:
    """out += Σ Zₐ @ values[:, a]."""
    for a, slot in enumerate(structure.slots):
        out[slot.rows] += slot.loadings[:, None] * values[slot.levels, a]


def mixed(covariance: Floats, by_slot: Floats) -> Floats:
    """C times the slots of a (levels, slots, k) array."""
    return np.asarray(np.einsum("ab,lbk->lak", covariance, by_slot))
