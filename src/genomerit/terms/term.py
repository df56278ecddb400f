"""Random terms. To an estimator, a term is a covariance K between its levels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.features import tiles
from genomerit.compute.features.base import Features, gram_product
from genomerit.compute.linear import dense
from genomerit.compute.resources import require_memory


class Term(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int:
        """The number of levels."""

    def apply(self, vectors: Floats) -> Floats:
        """K @ vectors, for a (levels, k) array."""

    def diagonal(self) -> Floats: ...

    def dense(self) -> Floats | None:
        """K itself, or None for the identity."""

    def block(self, rows: Array, columns: Array) -> Floats:
        """K[rows][:, columns], as a new array. Levels may repeat and come in any order."""

    def effects(self, weights: Floats) -> Floats:
        """The effects behind the values K @ weights."""

    def values(self, effects: Floats) -> Floats:
        """Each level's value."""


@runtime_checkable
class GeneticTerm(Term, Protocol):
    """A term whose levels are the individuals."""

    @property
    def heritable(self) -> bool:
        """Whether parents pass the term on, so that it belongs in a breeding value."""


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """Independent effects with one variance, such as cages or permanent environments."""

    name: str
    levels: Array

    @property
    def size(self) -> int:
        return len(self.levels)

    def apply(self, vectors: Floats) -> Floats:
        return vectors

    def diagonal(self) -> Floats:
        return np.ones(self.size)

    def dense(self) -> None:
        return None

    def block(self, rows: Array, columns: Array) -> Floats:
        return np.equal.outer(rows, columns).astype(np.float64)

    def effects(self, weights: Floats) -> Floats:
        return weights

    def values(self, effects: Floats) -> Floats:
        return effects


class _Strip:
    """Some columns of WWᵀ / divisor. Their other rows are built only if one is asked for."""

    def __init__(self, name: str, features: Features, divisor: float, columns: Indexes) -> None:
        self._name, self._features, self._divisor, self._width = name, features, divisor, len(columns)
        self._order = np.concatenate([columns, np.setdiff1d(np.arange(features.shape[0]), columns)])
        self._places = np.argsort(self._order)
        self._entries = np.empty((0, self._width))

    def has(self, columns: Array) -> bool:
        return bool((self._places[columns] < self._width).all())

    def block(self, rows: Array, columns: Array) -> Floats:
        height = self._width if self.has(rows) else len(self._order)
        if len(self._entries) < height:
            work = f"The {self._name} relationships of {height:,} individuals with {self._width:,}"
            require_memory(8 * height * self._width, work, "Use fewer.")
            with progress.stage("relationships"), progress.bar(f"Building the {self._name} matrix", 1) as advance:
                features = self._features.take_rows(self._order[:height])
                self._entries = features.gram(self._divisor, advance, width=self._width)
        return np.asarray(self._entries[np.ix_(self._places[rows], self._places[columns])])


@dataclass(eq=False)
class GenomicTerm:
    """K = WWᵀ / divisor between individuals. Its effects are those of W's columns, in trait units."""

    name: str
    features: Features
    divisor: float
    heritable: bool
    matrix: Floats | None = field(default=None, repr=False)
    """K, once it has been built or read back."""
    _narrowed: "_Strip | None" = field(default=None, repr=False, init=False)

    @property
    def size(self) -> int:
        return self.features.shape[0]

    def apply(self, vectors: Floats) -> Floats:
        if self.matrix is not None:
            return dense.multiply(self.matrix.T, vectors)
        return gram_product(self.features, vectors) / self.divisor

    def diagonal(self) -> Floats:
        return self._row_squares / self.divisor if self.matrix is None else self.matrix.diagonal()

    @cached_property
    def _row_squares(self) -> Floats:
        return self.features.row_squares()

    def dense(self) -> Floats:
        if self.matrix is None:
            require_memory(8 * self.size**2, f"The {self.name} matrix of {self.size:,} individuals", "Use fewer.")
            with progress.stage("relationships"), progress.bar(f"Building the {self.name} matrix", 1) as advance:
                self.matrix = tiles.gram(self.features, self.divisor, advance)
        return self.matrix

    def block(self, rows: Array, columns: Array) -> Floats:
        if self._narrowed and self.is_narrowed_to(columns):
            return self._narrowed.block(rows, columns)
        return np.asarray(self.dense()[np.ix_(rows, columns)])

    def narrow_to(self, columns: Indexes) -> None:
        """Let `block` build only these columns of K, which makes its time and memory linear in the other levels."""
        if not self.is_narrowed_to(columns):
            self._narrowed = _Strip(self.name, self.features, self.divisor, columns)

    def is_narrowed_to(self, columns: Indexes) -> bool:
        return self.matrix is None and self._narrowed is not None and self._narrowed.has(columns)

    def release(self) -> None:
        """Forget all that was built of K."""
        self.matrix = self._narrowed = None

    def effects(self, weights: Floats) -> Floats:
        return self.features.multiply_transposed(weights) / self.divisor

    def values(self, effects: Floats) -> Floats:
        return self.features.multiply(effects)
