"""The parts of V. A structure is Σ θ[parameters[a, b]] Zₐ K Z_bᵀ over the pairs of its slots, or Z (C ⊗ K) Zᵀ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from genomerit.compute.arrays import Floats, Indexes
from genomerit.terms.term import Term


class Parameter(NamedTuple):
    """An entry of the (traits, traits) matrix of one of the problems' variance names."""

    name: str
    trait: int
    other_trait: int


@dataclass(frozen=True, eq=False)
class Slot:
    """One effect in one trait. Its Z has a loading a row within a span of rows, and zeros elsewhere."""

    name: str
    trait: int
    rows: slice
    levels: Indexes
    loadings: Floats
    """Both are for the rows of the span. A row that the effect does not touch has level 0 and loading 0."""
    unit: float
    """What an effect of 1 is in the trait's units."""

    def incidence(self, levels: int) -> sparse.csr_array:
        """The span's rows of Z."""
        rows = len(self.levels)
        return sparse.csr_array((self.loadings, self.levels, np.arange(rows + 1)), shape=(rows, levels))


@dataclass(frozen=True, eq=False)
class Structure:
    term: Term
    slots: tuple[Slot, ...]
    parameters: Indexes
    """(slots, slots), symmetric: where each entry of C is in θ, or −1 if it is zero. Entries may share a parameter."""
    product: Callable[[Floats], Floats] | None = None
    """K @ vectors, from a backend that holds K."""

    def covariance(self, variances: Floats) -> Floats:
        """C. It is singular where a variance is zero or a correlation is ±1."""
        return np.where(self.parameters >= 0, variances[self.parameters], 0)

    @cached_property
    def pairs(self) -> list[tuple[int, int, int]]:
        """(a, b, parameter) for every entry of C that has one, in both triangles."""
        return [(a, b, int(self.parameters[a, b])) for a, b in np.argwhere(self.parameters >= 0).tolist()]

    @cached_property
    def blocks(self) -> list[Indexes]:
        """The slots, in sets that are independent of each other."""
        count, labels = csgraph.connected_components(self.parameters >= 0)
        return [np.flatnonzero(labels == label) for label in range(count)]

    @cached_property
    def _transposed(self) -> list[sparse.csc_array]:
        return [slot.incidence(self.term.size).T for slot in self.slots]

    def gather(self, vectors: Floats) -> Floats:
        """(levels, slots, k): every Zₐᵀ @ vectors."""
        parts = [own @ vectors[slot.rows] for own, slot in zip(self._transposed, self.slots, strict=True)]
        return np.stack(parts, axis=1) if len(parts) > 1 else np.asarray(parts[0][:, None])

    def _related(self, vectors: Floats) -> Floats:
        gathered = self.gather(vectors)
        return (self.product or self.term.apply)(gathered.reshape(len(gathered), -1)).reshape(gathered.shape)

    def add_each(self, vectors: Floats, images: Floats) -> None:
        """images[k] += Vₖ @ vectors for this structure's parameters, in one pass over K."""
        related = self._related(vectors)
        for a, b, parameter in self.pairs:
            slot = self.slots[a]
            images[parameter, slot.rows] += slot.loadings[:, None] * related[slot.levels, b]

    def add_product(self, variances: Floats, vectors: Floats, out: Floats) -> None:
        """out += Z (C ⊗ K) Zᵀ @ vectors."""
        if (covariance := self.covariance(variances)).any():
            values = np.einsum("ab,lbk->alk", covariance, self._related(vectors))
            for slot, own in zip(self.slots, values, strict=True):
                out[slot.rows] += slot.loadings[:, None] * own[slot.levels]
