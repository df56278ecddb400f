"""F, where the random part of y is Fβ and each term's β are independent with its variance: ZW / √divisor, or Z."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np
from scipy import sparse

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Floats, offsets_of
from genomerit.compute.features import transposed
from genomerit.compute.features.base import Features
from genomerit.compute.features.coded import CentredCounts
from genomerit.compute.linear import dense
from genomerit.reml.structure import Structure
from genomerit.reml.system import System
from genomerit.terms.term import GenomicTerm, Term

_COLUMNS_A_PIECE, _VECTORS_A_PIECE = 32, 8


def width_of(term: Term) -> int:
    return term.features.shape[1] if isinstance(term, GenomicTerm) else term.size


def is_counted(term: Term, loadings: Floats) -> bool:
    """Whether the term's own block of FᵀF comes from integer products, which are six times as quick."""
    counts = term.features if isinstance(term, GenomicTerm) else None
    return isinstance(counts, CentredCounts) and counts.has_few_gaps and np.ptp(loadings) == 0


@dataclass(frozen=True, eq=False)
class _Block:
    """One term's columns: incidence @ features, or the incidence alone."""

    columns: slice
    incidence: sparse.csr_array
    features: Features | None
    counted: bool

    @classmethod
    def of(cls, structure: Structure, start: int, rows: int) -> "_Block":
        term, (slot,) = structure.term, structure.slots
        columns, places = slice(start, start + width_of(term)), np.arange(rows)[slot.rows]
        if not isinstance(term, GenomicTerm):
            return cls(
                columns, sparse.csr_array((slot.loadings, (places, slot.levels)), (rows, term.size)), None, False
            )
        entries = slot.loadings / np.sqrt(term.divisor), (places, np.arange(len(places)))
        incidence = sparse.csr_array(entries, (rows, len(places)))
        return cls(columns, incidence, term.features.take_rows(slot.levels), is_counted(term, slot.loadings))

    def multiply(self, effects: Floats) -> Floats:
        own = effects[self.columns]
        return np.asarray(self.incidence @ (self.features.multiply_many(own) if self.features else own))

    def multiply_transposed(self, vectors: Floats, stop: int) -> Floats:
        """For its columns that come before F's column `stop`."""
        gathered, count = np.asarray(self.incidence.T @ vectors), stop - self.columns.start
        if self.features is None:
            return gathered[:count]
        view, _ = self.features.around(slice(0, min(count, self.features.shape[1])))
        return view.multiply_many_transposed(gathered)[:count]

    def written_out(self, some: slice) -> Floats:
        """Some of its own columns."""
        if self.features is None:
            return np.asarray(self.incidence[:, some].toarray())
        view, held = self.features.around(some)
        chosen = np.eye(view.shape[1], some.stop - some.start, held.start - some.start)
        return np.asarray(self.incidence @ view.multiply_many(chosen))


class RandomDesign:
    """A block of columns for each of the system's random structures."""

    def __init__(self, system: System) -> None:
        starts = offsets_of(np.array([width_of(own.term) for own in system.random])).tolist()
        self._blocks = [_Block.of(own, starts[k], len(system.y)) for k, own in enumerate(system.random)]
        self._basis, self.width = system.basis, starts[-1]
        self.spans = [own.columns for own in self._blocks]

    def multiply(self, effects: Floats) -> Floats:
        def work(some: slice) -> Floats:
            return reduce(iadd, (own.multiply(effects[:, some]) for own in self._blocks))

        return np.hstack(executor.run(work, executor.spans(effects.shape[1], _VECTORS_A_PIECE)))

    def multiply_transposed(self, vectors: Floats) -> Floats:
        def work(some: slice) -> Floats:
            return np.vstack([own.multiply_transposed(vectors[:, some], self.width) for own in self._blocks])

        return np.hstack(executor.run(work, executor.spans(vectors.shape[1], _VECTORS_A_PIECE)))

    def absorbed(self) -> tuple[Floats, Floats]:
        """The lower triangle of FᵀSF, where S takes out the fixed effects, and the regressions of F's columns on X."""
        basis, product = self._basis, np.zeros((self.width, self.width))
        coordinates, regressions = np.empty((2, basis.columns, self.width))

        def work(piece: tuple[_Block, slice]) -> None:
            block, some = piece
            columns = block.written_out(some)
            own = slice(block.columns.start + some.start, block.columns.start + some.stop)
            coordinates[:, own], regressions[:, own] = basis.coordinates(columns), basis.coefficients(columns)
            for other in self._blocks[: self._blocks.index(block) + (not block.counted)]:
                part = other.multiply_transposed(columns, own.stop).T
                product[own, other.columns][:, : part.shape[1]] = part

        with progress.stage("relationships"), progress.bar("Building the marker equations", 2) as advance:
            for own in self._blocks:
                if own.counted and isinstance(own.features, CentredCounts):
                    counted = transposed.cross_product(own.features, lambda share: advance(share / len(self._blocks)))
                    counted *= own.incidence.data[0] ** 2
                    if len(counted) == self.width:
                        product = counted
                    else:
                        product[own.columns, own.columns] = counted
            pieces = [*self._pieces()]
            with dense.one_thread():
                for _ in executor.stream(work, pieces):
                    advance(1 / len(pieces))
            dense.subtract_outer_in_place(product, coordinates.T)
        return product, regressions

    def _pieces(self) -> Iterator[tuple[_Block, slice]]:
        for own in self._blocks:
            for some in executor.spans(own.columns.stop - own.columns.start, _COLUMNS_A_PIECE):
                yield own, some
