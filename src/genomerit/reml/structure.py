"""The parts of V. A structure is Σ θ[parameters[a, b]] Zₐ K Z_bᵀ over the pairs of its slots, or Z (C ⊗ K) Zᵀ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.terms.term import GroupTerm, Term

_MANY_SLOTS, _NARROW_ROWS = 16, 256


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
        if len(self.slots) == 1:  # scipy takes as long over this as over a small model's step
            return [np.zeros(1, np.intp)]
        count, labels = csgraph.connected_components(self.parameters >= 0)
        return [np.flatnonzero(labels == label) for label in range(count)]

    @cached_property
    def _transposed(self) -> list[sparse.csc_array]:
        return [slot.incidence(self.term.size).T for slot in self.slots]

    @cached_property
    def _narrow(self) -> dict[int, Floats]:
        """ZKZᵀ of each independent slot with few rows, such as one of many environments, where K is at hand."""
        if len(self.slots) < _MANY_SLOTS or not (self.product or isinstance(self.term, GroupTerm)):
            return {}
        alone = {int(own[0]): self.slots[own[0]] for own in self.blocks if len(own) == 1}
        return {
            a: self.term.block(own.levels, own.levels) * np.outer(own.loadings, own.loadings)
            for a, own in alone.items()
            if 0 < len(own.levels) <= _NARROW_ROWS
        }

    def gather(self, vectors: Floats, slots: Sequence[int] | None = None) -> Floats:
        """(levels, slots, k): Zₐᵀ @ vectors, by default for every slot."""
        parts = [self._transposed[a] @ vectors[self.slots[a].rows] for a in slots or range(len(self.slots))]
        return np.stack(parts, axis=1) if len(parts) > 1 else np.asarray(parts[0][:, None])

    def relate(self, by_level: Floats) -> Floats:
        """K @ by_level, along its first axis."""
        return (self.product or self.term.apply)(by_level.reshape(len(by_level), -1)).reshape(by_level.shape)

    def add_each(self, vectors: Floats, images: Floats) -> None:
        """images[k] += Vₖ @ vectors for this structure's parameters, in one pass over K."""
        for a, block in self._narrow.items():
            rows = self.slots[a].rows
            images[self.parameters[a, a], rows] += dense.multiply(block, vectors[rows])
        if wide := [a for a in range(len(self.slots)) if a not in self._narrow]:
            related = self.relate(self.gather(vectors, wide))
            for a, b, parameter in (own for own in self.pairs if own[0] not in self._narrow):
                slot = self.slots[a]
                images[parameter, slot.rows] += slot.loadings[:, None] * related[slot.levels, wide.index(b)]

    def add_product(self, variances: Floats, vectors: Floats, out: Floats) -> None:
        """out += Z (C ⊗ K) Zᵀ @ vectors."""
        if (covariance := self.covariance(variances)).any():
            values = np.einsum("ab,lbk->alk", covariance, self.relate(self.gather(vectors)))
            for slot, own in zip(self.slots, values, strict=True):
                out[slot.rows] += slot.loadings[:, None] * own[slot.levels]
