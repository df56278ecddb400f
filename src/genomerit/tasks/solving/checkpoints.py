"""Checkpoints of the chains, kept beside the result folder until the results are written.

Each is named for a fingerprint of everything that determines its chains. So one is never applied to another run, and
picking one up can only save time.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from genomerit import progress
from genomerit.bayes.chain import ChainState
from genomerit.bayes.estimator import Sampler
from genomerit.bayes.saved_states import from_plain, to_plain
from genomerit.errors import InputError
from genomerit.formats import folder
from genomerit.formats.archive import read_archive, write_archive
from genomerit.formats.relationships import matrices
from genomerit.model.problem import Problem
from genomerit.terms.term import GenomicTerm, Term
from genomerit.version import __version__


def fingerprint(problem: Problem, known: dict[str, float] | None, *settings: object) -> str:
    """Of all that determines a fit."""
    described = __version__, problem.trait, problem.ordinal, known, problem.variance_names, settings
    digest = hashlib.sha256(repr(described).encode())
    design, levels = problem.design, [own.levels for own in problem.effects]
    levels += [own.levels for own in problem.pooled_factors]
    for array in (problem.y, problem.weights, design.data, design.indices, design.indptr, *levels):
        digest.update(array.tobytes())
    if problem.environments:
        digest.update(problem.environments.codes.tobytes())
    for term in problem.genetic_terms:
        digest.update(matrices.fingerprint(term).encode() if isinstance(term, GenomicTerm) else _sketch(term))
    return digest.hexdigest()[:20]


def _sketch(term: Term) -> bytes:
    """K times a random vector changes with any cell of K. Its last bits would depend on the number of threads."""
    with threadpool_limits(1, "blas"):
        return term.apply(np.random.default_rng(0).standard_normal((term.size, 1))).astype(np.float32).tobytes()


class CheckpointFile:
    def __init__(
        self, out: Path, problem: Problem, sampler: Sampler, known: dict[str, float] | None, fold: int = 0
    ) -> None:
        self._trait = problem.trait
        self.path = folder_beside(out) / f"chains-{fingerprint(problem, known, sampler, fold)}.npz"

    def load(self) -> list[ChainState] | None:
        if not self.path.exists():
            return None
        states = [from_plain(own) for own in read_archive(self.path)["chains"]]
        progress.say(f"{self._trait}: resuming from iteration {min(own.iteration for own in states):,}.")
        progress.count("resumed_iterations", sum(own.iteration for own in states))
        return states

    def save(self, states: list[ChainState]) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with folder.writing_file(self.path) as partial:
                write_archive({"chains": [to_plain(state) for state in states]}, partial)
        except OSError as error:
            progress.warn(f"No checkpoint could be written in {self.path.parent}: {error.strerror}.")

    def remove(self) -> None:
        with suppress(OSError):  # other runs' checkpoints stay, and so does their folder
            self.path.unlink(missing_ok=True)
            self.path.parent.rmdir()


def folder_beside(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.checkpoints")


def check_resumable(out: Path | None, checkpoints: list[CheckpointFile]) -> None:
    """With --resume the user expects to continue, so a checkpoint that does not fit must not start hours of work."""
    if out is None:
        raise InputError("--resume needs --out, beside which the checkpoints are kept.")
    if any(own.path.exists() for own in checkpoints):
        return
    if any(folder_beside(out).glob("chains-*.npz")):
        raise InputError(
            f"The checkpoints in {folder_beside(out)} come from other data, options or another version of genomerit. "
            "Repeat the interrupted command exactly, or leave out --resume to start afresh."
        )
    progress.say(f"There is no checkpoint in {folder_beside(out)}, so the chains start afresh.")
