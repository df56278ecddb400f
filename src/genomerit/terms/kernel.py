"""Genetic terms that are matrices, not features. Their effects are weights α, and their values are Kα."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.compute.resources import require_memory
from genomerit.terms.snp import AdditiveCoding, DominanceCoding
from genomerit.terms.term import GenomicTerm, Term

_ENTRIES_A_PIECE = 1 << 17


class MatrixTerm(ABC):
    name: str
    heritable: bool

    @abstractmethod
    def dense(self) -> Floats: ...

    @property
    def size(self) -> int:
        return len(self.dense())

    def apply(self, vectors: Floats) -> Floats:
        return dense.multiply(self.dense().T, vectors)

    def diagonal(self) -> Floats:
        return self.dense().diagonal()

    def block(self, rows: Array, columns: Array) -> Floats:
        return np.asarray(self.dense()[np.ix_(rows, columns)])

    def effects(self, weights: Floats) -> Floats:
        return weights

    def values(self, effects: Floats) -> Floats:
        return self.apply(effects)


@dataclass(eq=False)
class GivenTerm(MatrixTerm):
    """A matrix that is used as it is."""

    name: str
    matrix: Floats = field(repr=False)
    heritable: bool

    def dense(self) -> Floats:
        return self.matrix


@dataclass(frozen=True)
class Kernel(ABC):
    """A relationship that follows, pair by pair, from those of some genomic terms."""

    name: str
    bases: tuple[str, ...]

    @abstractmethod
    def entries(self, blocks: Sequence[Floats], own: Floats, others: Floats, divisor: float) -> Floats:
        """From the same entries of each base. `own` and `others` are the first base's diagonal for each pair."""

    @abstractmethod
    def divisor(self, bases: Sequence[GenomicTerm], scale: str, bandwidth: float) -> float: ...


class Epistasis(Kernel):
    """The Hadamard product of two relationships: a regression on the products of every pair of their columns."""

    def entries(self, blocks: Sequence[Floats], own: Floats, others: Floats, divisor: float) -> Floats:
        return blocks[0] * blocks[-1] / divisor

    def divisor(self, bases: Sequence[GenomicTerm], scale: str, bandwidth: float) -> float:
        return 1.0 if scale == "vanraden" else float(np.mean(bases[0].diagonal() * bases[-1].diagonal()))


class Gaussian(Kernel):
    """exp(−bandwidth × d² / mean d²), where d² = Gᵢᵢ + Gⱼⱼ − 2Gᵢⱼ and the mean is over distinct pairs."""

    def entries(self, blocks: Sequence[Floats], own: Floats, others: Floats, divisor: float) -> Floats:
        return np.asarray(np.exp(np.minimum(2 * blocks[0] - (own + others), 0) / divisor))

    def divisor(self, bases: Sequence[GenomicTerm], scale: str, bandwidth: float) -> float:
        """G is centred, so its entries sum to zero, and Σd² = 2n tr G."""
        return 2 * float(bases[0].diagonal().sum()) / (bases[0].size - 1) / bandwidth


GAUSSIAN = "gaussian"
KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (
        Epistasis("epistasis-aa", (AdditiveCoding.name,)),
        Epistasis("epistasis-ad", (AdditiveCoding.name, DominanceCoding.name)),
        Epistasis("epistasis-dd", (DominanceCoding.name,)),
        Gaussian(GAUSSIAN, (AdditiveCoding.name,)),
    )
}


@dataclass(eq=False)
class KernelTerm(MatrixTerm):
    """Built on first use from its bases' matrices, which other terms may share."""

    kernel: Kernel
    bases: tuple[GenomicTerm, ...]
    divisor: float
    unshared: tuple[GenomicTerm, ...] = ()
    """The bases whose matrices nothing else needs once this one is built."""
    matrix: Floats | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.name, self.heritable = self.kernel.name, False

    @property
    def size(self) -> int:
        return self.bases[0].size

    def diagonal(self) -> Floats:
        if self.matrix is not None:
            return self.matrix.diagonal()
        diagonals = [base.diagonal() for base in self.bases]
        return self.kernel.entries(diagonals, diagonals[0], diagonals[0], self.divisor)

    def dense(self) -> Floats:
        if self.matrix is None:
            self.matrix = self._entries([base.dense() for base in self.bases], slice(None), slice(None))
            for base in self.unshared:
                base.matrix = None
        return self.matrix

    def from_bases(self, rows: Indexes, columns: Indexes) -> Floats:
        """A block of K from the same block of each base, without the rest of K."""
        return self._entries([base.block(rows, columns) for base in self.bases], rows, columns)

    def _entries(self, blocks: list[Floats], rows: Indexes | slice, columns: Indexes | slice) -> Floats:
        diagonal, (height, width) = self.bases[0].diagonal().copy(), blocks[0].shape
        require_memory(8 * height * width, f"The {self.name} matrix of {self.size:,} individuals", "Use fewer.")
        out, own, others = np.empty((height, width)), diagonal[rows, None], diagonal[columns]

        def work(piece: slice) -> None:
            out[piece] = self.kernel.entries([block[piece] for block in blocks], own[piece], others, self.divisor)

        with progress.stage("relationships"):
            executor.run(work, executor.spans(height, _ENTRIES_A_PIECE // width + 1))
        return out


def genomic_bases(terms: Iterable[Term]) -> list[GenomicTerm]:
    """The terms with features that these terms are, or are built from."""
    bases: list[object] = []
    for term in terms:
        bases += term.bases if isinstance(term, KernelTerm) else [getattr(term, "genomic", term)]
    return [term for term in dict.fromkeys(bases) if isinstance(term, GenomicTerm)]
