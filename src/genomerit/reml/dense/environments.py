"""cov(ûₐ, û_b) in many environments, without a solve for each individual in each of them.

It is C BᵀPB C, where a slot's B is ZK. A deviation's B is zero outside its environment's rows, and no value adds up
deviations of two environments. So only the main effects need solves, and the deviations need P's diagonal blocks.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Floats, Indexes
from genomerit.compute.linear import dense
from genomerit.model.problem import Problem
from genomerit.reml.backend import Backend
from genomerit.reml.dense.cholesky import CholeskyBackend
from genomerit.reml.dense.recorded import RecordedTerm

_ROWS_A_PIECE, _INDIVIDUALS_A_PIECE = 512, 1024


def pays(problems: Sequence[Problem], backend: Backend, individuals: int) -> bool:
    """Counted in triangular solves."""
    effects, rows = problems[0].genetic_effects, len(backend.system.y)
    if not (problems[0].environments and isinstance(backend, CholeskyBackend)):
        return False
    return 2 * (rows + sum(not own.pooled for own in effects) * individuals) < len(effects) * individuals


class ByEnvironment:
    def __init__(self, problem: Problem, backend: Backend, individuals: Indexes) -> None:
        system, self._backend, self._individuals = backend.system, backend, individuals
        self._slots = [(own.term, slot) for own in system.genetic for slot in own.slots]
        self._covariance = linalg.block_diag(*(own.covariance(backend.variances) for own in system.genetic))
        pooled = {own.name for own in problem.effects if own.pooled}
        self._mains = [a for a, (_, slot) in enumerate(self._slots) if slot.name not in pooled]
        self._products: dict[tuple[int, int], Floats] = defaultdict(lambda: np.zeros(len(individuals)))
        """The diagonals of BₐᵀPB_b."""
        with progress.bar("Computing reliabilities", len(individuals) + len(system.y)) as advance:
            for some in executor.spans(len(individuals), _INDIVIDUALS_A_PIECE):
                self._add_mains(some)
                advance(some.stop - some.start)
            for rows in executor.spans(len(system.y), _ROWS_A_PIECE):
                self._add_deviations(rows)
                advance(rows.stop - rows.start)

    def explained(self, used: Indexes) -> Floats:
        """(individuals, used, used), for main effects and the deviations of one environment."""
        slots = np.union1d(self._mains, used).tolist()
        products = np.array([[self._products[a, b] for b in slots] for a in slots]).transpose(2, 0, 1)
        loaded = self._covariance[used][:, slots]
        return np.asarray(loaded @ products @ loaded.T)

    def _related(self, a: int, some: slice, rows: slice) -> Floats:
        """Some individuals' columns of a slot's B, in rows that take in its span."""
        term, slot = self._slots[a]
        levels = slot.levels
        if isinstance(term, RecordedTerm):
            levels, term = term.levels[levels], term.whole
        related = (term.block(self._individuals[some], levels) * slot.loadings).T
        return np.pad(related, ((slot.rows.start - rows.start, rows.stop - slot.rows.stop), (0, 0)))

    def _add_mains(self, some: slice) -> None:
        everywhere = slice(0, len(self._backend.system.y))
        solved = {a: self._backend.project(self._related(a, some, everywhere)) for a in self._mains}
        for b, (_, slot) in enumerate(self._slots):
            related = self._related(b, some, slot.rows)
            for a, own in solved.items():
                self._products[a, b][some] = self._products[b, a][some] = np.einsum("ri,ri->i", own[slot.rows], related)

    def _add_deviations(self, rows: slice) -> None:
        """The share of some of P's rows."""
        system = self._backend.system
        projector = self._backend.project(np.eye(len(system.y), rows.stop - rows.start, -rows.start))
        starts = {a: slot.rows.start for a, (_, slot) in enumerate(self._slots) if a not in self._mains}
        for run in (own.rows for own in system.residual.slots):
            if not len(shared := np.arange(max(run.start, rows.start), min(run.stop, rows.stop))):
                continue
            block = projector[run, shared - rows.start]
            for some in executor.spans(len(self._individuals), 4 * _INDIVIDUALS_A_PIECE):
                related = {a: self._related(a, some, run) for a in starts if run.start <= starts[a] < run.stop}
                for a, own in related.items():
                    solved = dense.multiply(block.T, own)
                    for b, other in related.items():
                        self._products[a, b][some] += np.einsum("ri,ri->i", solved, other[shared - run.start])
