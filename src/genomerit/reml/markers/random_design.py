"""F, where the random part of y is Fβ and each term's β are independent with its variance: ZW / √divisor, or Z."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Self

import numpy as np
from scipy import sparse

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Mask, offsets_of
from genomerit.compute.features import transposed
from genomerit.compute.features.base import Features
from genomerit.compute.features.coded import CentredCounts
from genomerit.compute.linear import dense
from genomerit.model.problem import Problem
from genomerit.reml.fixed_part import Basis
from genomerit.reml.structure import Slot
from genomerit.reml.system import System
from genomerit.terms.term import GenomicTerm, Term

_COLUMNS_A_PIECE, _VECTORS_A_PIECE = 32, 8


def width_of(term: Term) -> int:
    return term.features.shape[1] if isinstance(term, GenomicTerm) else term.size


def is_counted(term: Term, loadings: Floats) -> bool:
    """Whether the term's own block of FᵀF comes from integer products, which are six times as quick."""
    counts = term.features if isinstance(term, GenomicTerm) else None
    return isinstance(counts, CentredCounts) and counts.has_few_gaps and not np.ptp(loadings)


@dataclass(frozen=True, eq=False)
class _Block:
    """One term's columns: incidence @ features, or the incidence alone."""

    columns: slice
    incidence: sparse.csr_array
    features: Features | None
    counted: bool

    @classmethod
    def of(cls, term: Term, slot: Slot, start: int, rows: int) -> "_Block":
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

    def written_out(self, columns: slice, precision: type = np.float64) -> Array:
        """Some of F's columns, which must be its own."""
        some = slice(columns.start - self.columns.start, columns.stop - self.columns.start)
        if self.features is None:
            return np.asarray(self.incidence[:, some].toarray())
        view, held = self.features.around(some)
        chosen: Array = np.eye(view.shape[1], some.stop - some.start, held.start - some.start, precision)
        return np.asarray(self.incidence @ view.multiply_many(chosen))


class RandomDesign:
    """A block of columns for each term."""

    def __init__(self, parts: Sequence[tuple[Term, Slot]], rows: int) -> None:
        starts = offsets_of(np.array([width_of(term) for term, _ in parts])).tolist()
        self._blocks = [_Block.of(term, slot, starts[k], rows) for k, (term, slot) in enumerate(parts)]
        self.width, self.spans = starts[-1], [own.columns for own in self._blocks]

    @classmethod
    def of(cls, system: System) -> Self:
        return cls([(own.term, own.slots[0]) for own in system.random], len(system.y))

    @classmethod
    def of_records(cls, problem: Problem, chosen: Mask) -> Self:
        """In the trait's own units, and with a row a record."""
        roots = np.sqrt(problem.weights[chosen])
        slots = [Slot(own.name, 0, slice(0, len(roots)), own.levels[chosen], roots, 1) for own in problem.effects]
        return cls([(own.term, slot) for own, slot in zip(problem.effects, slots, strict=True)], len(roots))

    def multiply(self, effects: Floats) -> Floats:
        def work(some: slice) -> Floats:
            return reduce(iadd, (own.multiply(effects[:, some]) for own in self._blocks))

        return np.hstack(executor.run(work, executor.spans(effects.shape[1], _VECTORS_A_PIECE)))

    def multiply_transposed(self, vectors: Floats) -> Floats:
        def work(some: slice) -> Floats:
            return np.vstack([own.multiply_transposed(vectors[:, some], self.width) for own in self._blocks])

        return np.hstack(executor.run(work, executor.spans(vectors.shape[1], _VECTORS_A_PIECE)))

    def cross_product(self) -> Floats:
        """The lower triangle of FᵀF."""
        product = np.zeros((self.width, self.width))

        def work(piece: tuple[_Block, slice]) -> None:
            block, some = piece
            columns = block.written_out(some)
            for other in self._blocks[: self._blocks.index(block) + (not block.counted)]:
                part = other.multiply_transposed(columns, some.stop).T
                product[some, other.columns][:, : part.shape[1]] = part

        with progress.stage("relationships"), progress.bar("Building the marker equations", 2) as advance:
            for own in self._blocks:
                if own.counted and isinstance(own.features, CentredCounts):
                    counted = transposed.cross_product(own.features, lambda share: advance(share / len(self._blocks)))
                    counted *= own.incidence.data[0] ** 2
                    if len(counted) == self.width:
                        product = counted
                    else:
                        product[own.columns, own.columns] = counted
            pieces = _pieces(self._blocks[self._blocks[0].counted :])
            with dense.one_thread():
                for _ in executor.stream(work, pieces):
                    advance(1 / len(pieces))
        return product

    def coordinates(self, basis: Basis, precision: type) -> Array:
        """FᵀQ."""
        count, found = basis.levels.count, np.empty((self.width, basis.columns), precision)
        found[:, count:] = self.multiply_transposed(basis.matrix)

        def work(piece: tuple[_Block, slice]) -> None:
            block, some = piece
            found[some, :count] = block.written_out(some, precision).T

        if count:
            levels = basis.levels.basis.T
            sums = [
                replace(own, incidence=sparse.csr_array(levels @ own.incidence, dtype=precision))
                for own in self._blocks
            ]
            executor.run(work, _pieces(sums))
        return found


def _pieces(blocks: Sequence[_Block]) -> list[tuple[_Block, slice]]:
    """Runs of F's columns."""
    return [
        (own, slice(start, min(start + _COLUMNS_A_PIECE, own.columns.stop)))
        for own in blocks
        for start in range(own.columns.start, own.columns.stop, _COLUMNS_A_PIECE)
    ]
