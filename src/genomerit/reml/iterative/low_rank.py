"""A model that is close to the real one and can be solved outright: each K becomes UUᵀ + diag(D).

U is Nyström's approximation from the subspace's leading directions, so it costs no pass over the genotypes. The model
is y = Hβ + e, with H = [ZU(√C ⊗ I), X] and var(e) = S, which has a small block for each individual. It preconditions
the conjugate gradients, and gives the first guess at every error variance.

An absorbed factor is not in H. Its levels' means are swept out, weighted by 1 / diag(S), so that the precision of e
becomes AᵀS⁻¹A. That needs no factorisation, and is exact where S is diagonal.
"""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy import linalg, sparse

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.errors import InputError
from genomerit.reml.iterative import products
from genomerit.reml.iterative.products import times
from genomerit.reml.iterative.subspace import Subspace
from genomerit.reml.structure import Slot, Structure
from genomerit.reml.system import System

TOO_SINGULAR = "The records' covariance matrix is too near singular for --solver iterative."

_LARGEST_BLOCK = 64
_ROWS_A_PIECE = 4096
_DIRECTIONS_A_PIECE, _COLUMNS_A_PIECE = 32, 128


@dataclass(frozen=True, eq=False)
class Part:
    structure: Structure
    covariance: Floats
    factor: Array
    """U."""
    remainder: Floats
    """D."""

    @classmethod
    def of(cls, structure: Structure, covariance: Floats, sketch: Array, image: Array) -> Self:
        """From some columns Ω over the levels, and KΩ."""
        diagonal, core = structure.term.diagonal(), times(sketch.T, image)
        # A direction that K does not see, such as a contrast between repeats, is rounding and must not be magnified.
        lengths = np.sqrt(core.diagonal().clip(1e-30 + 1e-6 * abs(core).max()))
        values, turn = linalg.eigh(core / lengths / lengths[:, None])
        sound = values > 1e-4 * max(values[-1], 1)
        turn = turn[:, sound] / np.sqrt(values[sound]) / lengths[:, None]
        factor = _turned(image, turn)
        values, turn = linalg.eigh(times(factor.T, factor)) if sound.any() else (np.empty(0), np.empty((0, 0)))
        # As in probabilistic PCA, each direction leaves the rest's mean eigenvalue to D. Were unrelated individuals'
        # flat spectrum kept in U, it would invent relationships.
        floor = max(diagonal.sum() - values.sum(), 0) / max(len(diagonal) - len(values), 1)
        kept = values > max(1.2 * floor, 1e-6 * values.max(initial=0))
        factor = _turned(factor, turn[:, kept] * np.sqrt(1 - floor / values[kept]))
        return cls(structure, covariance, factor, (diagonal - products.squares(factor.T)).clip(0))

    @property
    def root(self) -> Floats:
        """A square root of C, without null columns."""
        values, vectors = linalg.eigh(self.covariance)
        kept = values > 1e-9 * values[-1].clip(1e-30)
        return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))

    @property
    def width(self) -> int:
        return int(self.root.shape[1] * self.factor.shape[1])

    def loadings(self, a: int, levels: Indexes) -> Array:
        """The regression of slot a's effects at some levels on this part's share of β."""
        root = self.root[a, :, None].astype(self.factor.dtype)
        return np.asarray(root * self.factor[levels, None]).reshape(len(levels), self.width)


@dataclass(frozen=True, eq=False)
class _Noise:
    """The precision of e, AᵀS⁻¹A, where A = I − levels @ means."""

    covariance: sparse.csr_array
    inverse: sparse.csr_array
    levels: sparse.csr_array
    means: sparse.csr_array
    mean_variances: Floats

    @classmethod
    def of(cls, covariance: sparse.csr_array, inverse: sparse.csr_array, levels: sparse.csr_array) -> Self:
        weighted = levels.T @ sparse.diags_array(1 / covariance.diagonal())
        variances = 1 / (weighted @ levels).diagonal()
        return cls(covariance, inverse, levels, sparse.csr_array(weighted.multiply(variances[:, None])), variances)

    def solve(self, vectors: Array) -> Array:
        inverse, levels, means = (
            own.astype(vectors.dtype, copy=False) for own in (self.inverse, self.levels, self.means)
        )
        if not len(self.mean_variances):
            return np.asarray(inverse @ vectors)
        solved = inverse @ (vectors - levels @ (means @ vectors))
        solved -= means.T @ (levels.T @ solved)
        return np.asarray(solved)

    def row_products(self, rows: list[sparse.csr_array]) -> Floats:
        """[i, a, b] is row i of rows[a], times the precision, times row i of rows[b]."""
        found, between = np.empty((rows[0].shape[0], len(rows), len(rows))), self.inverse @ self.levels
        among_levels = self.levels.T @ between
        for piece in executor.spans(len(found), _ROWS_A_PIECE):
            swept = [(own[piece], own[piece] @ self.means.T) for own in rows]
            for a, (first, first_means) in enumerate(swept):
                left, left_means = first @ self.inverse, first_means @ among_levels - first @ between
                for b, (second, second_means) in enumerate(swept):
                    found[piece, a, b] = (
                        left.multiply(second).sum(axis=1)
                        + left_means.multiply(second_means).sum(axis=1)
                        - first_means.multiply(second @ between).sum(axis=1)
                    )
        return found


class LowRankModel:
    def __init__(self, space: Subspace, parts: list[Part], variances: Floats) -> None:
        """Parts that were made at other variances will do."""
        self.system = system = space.system
        self.variances, self.room, self._precision = variances, space.room, space.room.precision
        self._parts = [replace(own, covariance=own.structure.covariance(variances)) for own in parts]
        self._noise = _Noise.of(*_remaining_covariance(system, self._parts, variances), system.basis.levels.basis)
        stops = np.cumsum([own.width for own in self._parts]).tolist()
        self._columns = [slice(stop - own.width, stop) for own, stop in zip(self._parts, stops, strict=True)]
        self._random = stops[-1]
        self._weighted = design = self._whole_design()
        """The precision of e, times H."""
        self._level_means = self._noise.means.astype(self._precision) @ design
        size = design.shape[1]
        self._factor = np.diag((np.arange(size) < self._random).astype(np.float64))
        """Of the precision of β."""
        for piece in executor.spans(size, _COLUMNS_A_PIECE):
            weighted = self._noise.solve(np.ascontiguousarray(design[:, piece]))
            for rows in executor.spans(len(system.y), _ROWS_A_PIECE):
                self._factor[piece.start :, piece] += times(design[rows].T, weighted[rows])[piece.start :]
            design[:, piece] = weighted
        # Rounding must not make the preconditioner indefinite.
        precision = self._factor.copy()
        for ridge in np.geomspace(1e-6, 1, 7):
            if dense.factor_in_place(self._factor):
                return
            self._factor = precision + ridge * np.diag(precision.diagonal())
        raise InputError(TOO_SINGULAR)

    def _whole_design(self) -> Array:
        basis = self.system.basis.matrix
        design = np.zeros((len(basis), self._random + basis.shape[1]), self._precision)
        design[:, self._random :] = basis
        for part, columns in zip(self._parts, self._columns, strict=True):
            for a, slot in enumerate(part.structure.slots):
                for rows in executor.spans(len(slot.levels), _ROWS_A_PIECE):
                    own = part.loadings(a, slot.levels[rows]) * slot.loadings[rows, None].astype(design.dtype)
                    design[slot.rows, columns][rows] += own
        return design

    def project(self, vectors: Floats) -> Floats:
        """This model's P @ vectors."""
        half = dense.solve_factor(self._factor, times(self._weighted.T, vectors))
        fitted = times(self._weighted, dense.solve_factor(self._factor, half, transposed=True))
        return self.system.without_fixed(self._noise.solve(vectors) - fitted)

    def fixed_errors(self, of_levels: sparse.csr_array, of_matrix: Floats) -> tuple[Array, Floats]:
        """J and E, where the errors of some restated combinations of b have the covariance JJᵀ + diag(E)."""
        shared, factor = -(of_levels.astype(self._precision) @ self._level_means), self._factor.astype(self._precision)
        shared[:, self._random :] += of_matrix
        shared = dense.solve_factor(factor, shared.T, overwrite=True).T
        # Where an individual's records span levels, a level's mean also covaries with the other estimates.
        spread = sparse.csr_array(of_levels @ self._noise.means @ self._noise.covariance).astype(self._precision)
        crossed = dense.solve_factor(factor, (spread @ self._weighted).T, overwrite=True)
        own = of_levels.power(2) @ self._noise.mean_variances
        added = 2 * np.einsum("ir,ri->i", shared, crossed, dtype=np.float64)
        return shared, own + added.clip(-0.9 * (own + products.squares(shared.T)))

    def relate(self, structure: Structure, individuals: Indexes, vectors: Floats) -> Floats:
        """This model's K among some individuals, times vectors over them."""
        (part,) = (own for own in self._parts if own.structure is structure)
        factor = part.factor[individuals]
        return times(factor, times(factor.T, vectors)) + part.remainder[individuals, None] * vectors

    def genetic_errors(self, individuals: Indexes) -> tuple[Array, Floats]:
        """J and E, where the genetic slots' errors have the covariance JJᵀ, plus E within an individual.

        J is (slots, individuals, rank) and E is (individuals, slots, slots).
        """
        parts = [own for own in zip(self._parts, self._columns, strict=True) if own[0].structure in self.system.genetic]
        count, factor = len(self.system.genetic_slots), self._factor.astype(self._precision)
        shared = np.empty((count, len(individuals), len(factor)), self._precision)
        own = np.zeros((len(individuals), count, count))
        crosses: list[sparse.csr_array] = []
        for part, columns in parts:
            at = slice(len(crosses), len(crosses) + len(part.covariance))
            own[:, at, at] = part.remainder[individuals, None, None] * part.covariance
            incidences = [_incidence(self.system, part.structure, slot) for slot in part.structure.slots]
            for a, row in enumerate(part.covariance):
                # The covariance of e with what U leaves of the slot's effects.
                cross = reduce(operator.add, map(operator.mul, incidences, row))
                crosses.append(sparse.csr_array((cross @ sparse.diags_array(part.remainder)).T)[individuals])
                for piece in executor.spans(len(individuals), _ROWS_A_PIECE):
                    rows = -(crosses[-1][piece].astype(self._precision) @ self._weighted)
                    rows[:, columns] += part.loadings(a, individuals[piece])
                    shared[at.start + a, piece] = dense.solve_factor(factor, rows.T, overwrite=True).T
        return shared, own - self._noise.row_products(crosses)


def _turned(matrix: Array, turn: Floats) -> Array:
    if not turn.size:
        return np.zeros((len(matrix), turn.shape[1]), matrix.dtype)
    return dense.multiply(turn.T.astype(matrix.dtype), matrix.T).T


def parts_of(space: Subspace, variances: Floats) -> list[Part]:
    """For each random structure. Ω is the leading directions, each seen through the slot in which it is strongest."""
    random = space.system.random
    directions = space.spectrum(variances)[1][:, ::-1][:, : space.room.rank(sum(len(own.slots) for own in random))]
    return [Part.of(own, own.covariance(variances), *_sketch(space, own, directions)) for own in random]


def _sketch(space: Subspace, structure: Structure, directions: Floats) -> tuple[Array, Array]:
    """Ω and KΩ."""
    sketch, image = np.empty((2, directions.shape[1], structure.term.size), space.room.precision)
    for piece in executor.spans(directions.shape[1], _DIRECTIONS_A_PIECE):
        gathered, related = (
            structure.gather(space.combine(directions[:, piece])),
            space.related(structure, directions[:, piece]),
        )
        chosen = np.einsum("lak,lak->ak", gathered, related).argmax(axis=0), np.arange(piece.stop - piece.start)
        sketch[piece], image[piece] = gathered[:, *chosen].T, related[:, *chosen].T
    return sketch.T, image.T


def _over_all_rows(system: System, slot: Slot) -> tuple[Indexes, Floats]:
    padding = slot.rows.start, len(system.y) - slot.rows.stop
    return np.pad(slot.levels, padding), np.pad(slot.loadings, padding)


def _incidence(system: System, structure: Structure, slot: Slot) -> sparse.csr_array:
    levels, loadings = _over_all_rows(system, slot)
    return sparse.csr_array((loadings, levels, np.arange(len(levels) + 1)), shape=(len(levels), structure.term.size))


def _blocks(system: System) -> list[Indexes]:
    """The rows of each individual, as a (blocks, size) array for each size."""
    owners = -1 - np.arange(len(system.y))
    for slot in system.genetic[0].slots:
        levels, loadings = _over_all_rows(system, slot)
        owners = np.where((owners < 0) & (loadings != 0), levels, owners)
    order = np.argsort(owners, kind="stable")
    places = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    starts = np.flatnonzero(places % _LARGEST_BLOCK == 0)
    sizes = np.diff(starts, append=len(order))
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


def _remaining_covariance(
    system: System, parts: list[Part], variances: Floats
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """S and S⁻¹. What the remainders say about different individuals' rows is left out."""
    remainders = [*(own.remainder for own in parts), system.residual.term.diagonal()]
    entries = []
    for rows in _blocks(system):
        blocks = np.zeros((*rows.shape, rows.shape[1]))
        for structure, remainder in zip(system.structures, remainders, strict=True):
            whole = (_over_all_rows(system, slot) for slot in structure.slots)
            slots = [(levels[rows], loadings[rows]) for levels, loadings in whole]
            for a, b, parameter in structure.pairs:
                (levels, loadings), (other_levels, other_loadings) = slots[a], slots[b]
                left = variances[parameter] * loadings * remainder[levels]
                blocks += left[:, :, None] * other_loadings[:, None] * (levels[:, :, None] == other_levels[:, None])
        places = np.broadcast_arrays(blocks, np.linalg.inv(blocks), rows[:, :, None], rows[:, None])
        entries.append([own.ravel() for own in places])
    values, inverse, first, second = map(np.concatenate, zip(*entries, strict=True))
    shape = len(system.y), len(system.y)
    return sparse.csr_array((values, (first, second)), shape), sparse.csr_array((inverse, (first, second)), shape)
