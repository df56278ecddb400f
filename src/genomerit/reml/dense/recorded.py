"""A term cut down to the levels that have records, for the backends that hold K as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.model.problem import Problem
from genomerit.reml.structure import Structure
from genomerit.reml.system import System
from genomerit.terms.kernel import KernelTerm, MatrixTerm
from genomerit.terms.term import GenomicTerm, GroupTerm, Term

HeldWhole = GenomicTerm | MatrixTerm
"""Terms that can build all of K and keep it, for every trait, fold and reliability."""


@dataclass(frozen=True, eq=False)
class RecordedTerm:
    """Its effects are those of the whole term."""

    whole: Term
    levels: Indexes

    @property
    def name(self) -> str:
        return self.whole.name

    @property
    def size(self) -> int:
        return len(self.levels)

    @cached_property
    def _matrix(self) -> Floats:
        return np.ascontiguousarray(self.whole.block(self.levels, self.levels))

    def apply(self, vectors: Floats) -> Floats:
        return dense.multiply(self._matrix.T, vectors)

    def diagonal(self) -> Floats:
        return self._matrix.diagonal()

    def dense(self) -> Floats:
        return self._matrix

    def block(self, rows: Indexes, columns: Indexes) -> Floats:
        return self._matrix[np.ix_(rows, columns)]

    def effects(self, weights: Floats) -> Floats:
        spread = np.zeros(self.whole.size)
        spread[self.levels] = weights
        return self.whole.effects(spread)

    def values(self, effects: Floats) -> Floats:
        return self.whole.values(effects)[self.levels]


def held_levels(problems: Sequence[Problem]) -> dict[Term, Indexes]:
    """For each term with a K, the levels whose columns a direct backend holds: all, or those that have records.

    A genomic term is narrowed to those where they are under half, which is when that builds fewer entries.
    """
    effects = [own for problem in problems for own in problem.effects if not isinstance(own.term, GroupTerm)]
    terms = dict.fromkeys(own.term for own in effects)
    bases = {base for own in terms if isinstance(own, KernelTerm) for base in own.bases}

    def of(term: Term) -> Indexes:
        recorded = np.unique(np.concatenate([own.levels[own.levels >= 0] for own in effects if own.term is term]))
        if isinstance(term, GenomicTerm) and term.matrix is None and term not in bases:
            whole = 2 * len(recorded) >= term.size and not term.is_narrowed_to(recorded)
        else:
            whole = isinstance(term, HeldWhole)
        return np.arange(term.size) if whole else recorded

    return {term: of(term) for term in terms}


def build_matrices(problems: Sequence[Problem]) -> None:
    for term, levels in held_levels(problems).items():
        if isinstance(term, GenomicTerm) and len(levels) < term.size:
            term.narrow_to(levels)
        elif isinstance(term, HeldWhole):
            term.dense()


def recorded_only(system: System) -> System:
    return replace(system, random=tuple(map(_cut_down, system.random)))


def _cut_down(structure: Structure) -> Structure:
    term, levels = structure.term, np.unique(np.concatenate([own.levels[own.loadings != 0] for own in structure.slots]))
    narrowed = isinstance(term, GenomicTerm) and term.is_narrowed_to(levels)
    if isinstance(term, HeldWhole | GroupTerm | RecordedTerm) and not narrowed:
        return structure
    slots = tuple(replace(slot, levels=np.searchsorted(levels, slot.levels)) for slot in structure.slots)
    return Structure(RecordedTerm(term, levels), slots, structure.parameters)


def relationships_of(term: Term, individuals: Indexes) -> tuple[Floats, Indexes]:
    """A matrix, and its rows that hold K between some of all the individuals and this term's levels."""
    if isinstance(term, HeldWhole):
        return term.dense(), individuals
    whole, levels = (term.whole, term.levels) if isinstance(term, RecordedTerm) else (term, np.arange(term.size))
    return np.ascontiguousarray(whole.block(individuals, levels)), np.arange(len(individuals))
