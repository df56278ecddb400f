"""A saved model's terms for new candidates. A kernel scores them through their relationships with the training set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.compute.resources import spare_memory
from genomerit.data.genotypes import Genotypes
from genomerit.terms.genomic import KernelCoding, TermCoding, terms_on
from genomerit.terms.kernel import KernelTerm
from genomerit.terms.term import GenomicTerm

_LEAST_BATCH = 2048
_STRIP_BATCH, _MOST_STRIP_ENTRIES = 8, 1 << 26
_KEPT_SHARE_OF_MEMORY = 0.25


def candidate_batches(candidates: int, training: int, strips: bool) -> list[Indexes]:
    """Rows of the candidates that join the training individuals together. They never depend on the machine.

    Each batch repeats the training individuals' own work. That costs least with as many candidates as there are of
    those if the candidates are related to each other too, and with more if only their `strips` with them are built.
    """
    longest = min(_STRIP_BATCH * training, _MOST_STRIP_ENTRIES // training) if strips else 0
    return np.array_split(np.arange(candidates), max(-(-candidates // max(training, longest, _LEAST_BATCH)), 1))


@dataclass(eq=False)
class _Relatives:
    """Each kernel's candidates × training block, a batch of candidates at a time. They are kept if there is room."""

    codings: Mapping[str, KernelCoding]
    candidates: Genotypes
    training: Genotypes
    _kept: list[dict[str, Floats]] = field(default_factory=list)

    def __iter__(self) -> Iterator[dict[str, Floats]]:
        count, width = self.candidates.shape[0], self.training.shape[0]
        batches = map(self._batch, candidate_batches(count, width, strips=True))
        if not self._kept and 8 * len(self.codings) * count * width < _KEPT_SHARE_OF_MEMORY * spare_memory():
            self._kept = list(batches)
        return iter(self._kept or batches)

    def _batch(self, rows: Indexes) -> dict[str, Floats]:
        width, joint = self.training.shape[0], Genotypes.stack([self.training, self.candidates.take_individuals(rows)])
        with progress.journal(quiet=True):
            terms = [term for term in terms_on(self.codings, joint) if isinstance(term, KernelTerm)]
            for base in {base for term in terms for base in term.bases}:
                base.narrow_to(np.arange(width))
            return {term.name: term.from_bases(np.arange(width, term.size), np.arange(width)) for term in terms}


@dataclass(frozen=True, eq=False)
class CandidateKernel:
    """Its effects are the training individuals' weights."""

    among_candidates: KernelTerm
    relatives: _Relatives
    heritable = False

    @property
    def name(self) -> str:
        return self.among_candidates.name

    @property
    def size(self) -> int:
        return self.among_candidates.size

    def diagonal(self) -> Floats:
        return self.among_candidates.diagonal()

    def values(self, effects: Floats) -> Floats:
        """K[candidates, training] @ effects, for a vector or a (training, k) array."""
        return np.concatenate([dense.multiply(blocks[self.name], effects) for blocks in self.relatives])


def candidate_terms(
    codings: Mapping[str, TermCoding], candidates: Genotypes, training: Genotypes | None
) -> list[GenomicTerm | CandidateKernel]:
    """In the order of `codings`. Only kernels need `training`, whose rows are those of their saved weights."""
    terms = terms_on(codings, candidates)
    if training is None:
        assert all(isinstance(term, GenomicTerm) for term in terms)
        return [term for term in terms if isinstance(term, GenomicTerm)]
    kernels = {name: own for name, own in codings.items() if isinstance(own, KernelCoding)}
    relatives = _Relatives(kernels, candidates, training)
    return [CandidateKernel(term, relatives) if isinstance(term, KernelTerm) else term for term in terms]
