"""The dense backend: V is assembled and factored as LLᵀ, by whatever holds it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy import linalg

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.linear.covariance import Columns, Holder, InPlace, Pair, Parts, Side
from genomerit.model.problem import Problem
from genomerit.reml.dense.recorded import build_matrices, recorded_only, relationships_of
from genomerit.reml.dense.whitened import EXACT_TOLERANCE, WhitenedBackend
from genomerit.reml.standardise import standardised
from genomerit.reml.structure import Slot, Structure
from genomerit.reml.system import System

LARGE_ROWS = 2500
"""Above this V is factored in float32, until its solves prove too coarse."""

LARGE_TOLERANCE = 1e-3
_INDIVIDUALS_A_PIECE, _COLUMNS_A_PIECE = 1024, 4096


def buffer_bytes(rows: int) -> int:
    return rows**2 * (4 if rows > LARGE_ROWS else 8)


def _side(slot: Slot) -> Side:
    return slot.rows.start, slot.levels.view(np.uintp), slot.loadings


def parts_of(system: System) -> Parts:
    pairs = [
        Pair(parameter, own.term.dense(), _side(own.slots[a]), _side(own.slots[b]))
        for own in system.random
        for a, b, parameter in own.pairs
    ]
    return Parts(len(system.y), pairs, system.residual_entries, system.basis.levels)


class CholeskyBackend(WhitenedBackend):
    intact = False

    def __init__(self, system: System, large: bool | None = None, holder: Holder = InPlace) -> None:
        system = recorded_only(system)
        self.large = len(system.y) > LARGE_ROWS if large is None else large
        self.tolerance = LARGE_TOLERANCE if self.large else EXACT_TOLERANCE
        self.covariance = holder(parts_of(system), self.large)
        super().__init__(replace(system, random=tuple(map(self._with_held_product, system.random))))

    @classmethod
    def of(cls, problems: Sequence[Problem], large: bool | None = None, holder: Holder = InPlace) -> Self:
        build_matrices(problems)
        return cls(standardised(problems, largest="cheapest" if holder is InPlace else "dense"), large, holder)

    def _with_held_product(self, structure: Structure) -> Structure:
        matrix = structure.term.dense()
        return structure if matrix is None else replace(structure, product=partial(self.covariance.related, matrix))

    def _factor(self, variances: Floats) -> float | None:
        return self.covariance.factor(variances)

    def _whiten(self, vectors: Array, *, transposed: bool = False, overwrite: bool = False) -> Array:
        return self.covariance.whiten(vectors, transposed, overwrite)

    def traces(self) -> Floats:
        traces = self.covariance.traces(self._fixed_part())
        return np.pad(traces, (0, len(self.variances) - len(traces))) + self.system.spare_traces(self.variances)

    def sharpen(self) -> bool:
        return self.covariance.sharpen()

    def explained(self, individuals: Indexes) -> Floats:
        """C BᵀB C, where a slot's B is (I − QQᵀ)L⁻¹ZK."""
        covariance = linalg.block_diag(*(own.covariance(self.variances) for own in self.system.genetic))
        explained = np.zeros((len(individuals), *covariance.shape))
        if not len(active := covariance[covariance.diagonal() != 0]):
            return explained
        width = min(_INDIVIDUALS_A_PIECE, max(_COLUMNS_A_PIECE // len(covariance), 1))
        with progress.bar("Computing reliabilities", len(individuals)) as advance:
            for piece in executor.spans(len(individuals), width):
                products = self.covariance.inner_products(self._columns(individuals[piece]), self._whitened_basis)
                explained[piece] = active.T @ products @ active
                advance(piece.stop - piece.start)
        return explained

    def _columns(self, individuals: Indexes) -> list[Columns]:
        """ZK for each genetic slot that has variance."""
        columns = []
        for own in self.system.genetic:
            if active := np.flatnonzero(own.covariance(self.variances).diagonal()).tolist():
                matrix, chosen = relationships_of(own.term, individuals)
                columns += [(matrix, _side(own.slots[a]), chosen) for a in active]
        return columns
