"""Hands each trait's problem to the estimator that the options name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Self

from threadpoolctl import threadpool_limits

from genomerit import progress
from genomerit.bayes import estimator as bayes
from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.data.cohort import Cohort
from genomerit.errors import InputError
from genomerit.formats import matrices
from genomerit.model.estimate import Estimate
from genomerit.model.problem import Problem
from genomerit.tasks.modelling.known_variances import KnownVariances
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.solving.checkpoints import CheckpointFile, check_resumable
from genomerit.tasks.solving.plan import plan
from genomerit.tasks.solving.sampler_settings import sampler_from
from genomerit.tasks.solving.solvers import Given, Job, Solver, as_numbers
from genomerit.terms.kernel import KernelTerm
from genomerit.terms.term import GeneticTerm, GenomicTerm


@dataclass(eq=False)
class Estimation:
    options: FitOptions
    known: KnownVariances | None
    sampler: bayes.Sampler | None
    checkpoints: list[CheckpointFile] = field(default_factory=list)

    @classmethod
    def parse(cls, options: FitOptions) -> Self:
        """Checks the options before any long work."""
        store, out = options.relationships, options.out
        if store is not None:
            if out is not None and (
                out.resolve().is_relative_to(store.resolve()) or store.resolve().is_relative_to(out.resolve())
            ):
                raise InputError("--out and --relationships must be separate folders, neither inside the other.")
            matrices.check_store(store)
        return cls(options, KnownVariances.parse(options), sampler_from(options))

    def models(self, problems: Iterable[Problem]) -> list[list[Problem]]:
        """The traits that are fitted together."""
        return [list(problems)] if self.options.joint else [[own] for own in problems]

    def run(self, problems: dict[str, Problem], cohort: Cohort) -> dict[str, Estimate]:
        models = self.models(problems.values())
        given = [self.known.of(own) if self.known else None for own in models]
        found = (
            self._sample(self.sampler, models, given, cohort) if self.sampler else self._gblup(models, given, cohort)
        )
        return dict(zip(problems, found, strict=True))

    def finish(self) -> None:
        """Once the results are safe."""
        for checkpoint in self.checkpoints:
            checkpoint.remove()

    def prepare(self, models: list[list[Problem]], cohort: Cohort, remedy: str, folds: int = 0) -> Solver:
        """For GBLUP."""
        options, store = self.options, self.options.relationships
        job = Job(models, self.known is None, options.reliabilities, options.max_iterations, folds, store is not None)
        return prepared_solver(job, store, cohort.ids, remedy)

    def _gblup(self, models: list[list[Problem]], given: Given, cohort: Cohort) -> list[Estimate]:
        remedy = "Fit the recorded individuals alone and score the others with `predict`, or use --method bayes-ridge."
        estimates = self.prepare(models, cohort, remedy).estimates(given)
        for term in models[0][0].genomic_terms:
            term.release()  # the largest arrays of the run, and nothing later needs them
        return estimates

    def _sample(
        self, sampler: bayes.Sampler, models: list[list[Problem]], given: Given, cohort: Cohort
    ) -> list[Estimate]:
        options, first, herd = self.options, models[0][0], cohort.genotypes
        work = f"Sampling {sampler.plan.chains} chains on {len(cohort):,} individuals"
        needed = bayes.memory_needed(first, sampler.plan)
        require_memory(needed, work, "Use fewer chains, markers or individuals.")
        jobs = [(problem, as_numbers(known)) for (problem,), known in zip(models, given, strict=True)]
        if options.out is not None:
            self.checkpoints = [CheckpointFile(options.out, problem, sampler, known) for problem, known in jobs]
        if options.resume:
            check_resumable(options.out, self.checkpoints)
        widths = [term.features.shape[1] for term in first.genomic_terms]
        names = herd.markers["marker"].tolist() if herd and widths[:1] == [herd.shape[1]] else None
        fits = [
            partial(
                bayes.estimate, problem, sampler, known, checkpoint, names, with_reliabilities=options.reliabilities
            )
            for (problem, known), checkpoint in zip_longest(jobs, self.checkpoints)
        ]
        together = min(executor.capacity(cores=1) // sampler.plan.chains, len(fits), spare_memory() // needed)
        # The limit is global. Were each trait to set and lift it alone, one would lift it under another.
        with threadpool_limits(1, "blas"), progress.stage("sampling"):
            return list(executor.overlap(fits, together))


def prepared_solver(job: Job, store: Path | None, ids: Array, remedy: str) -> Solver:
    """Choose a solver that fits in memory, and fetch or store its matrices."""
    terms = job.problems[0].genetic_terms
    solver = plan(job, f"GBLUP ({', '.join(term.name for term in terms)}) on {len(ids):,} individuals", remedy)
    if solver.builds_matrices:
        fill_from_store(store, terms, ids)
        for term in genomic_bases(terms) if executor.capacity() else ():
            term.dense()  # or each worker that fits a trait or a fold would build it all
    return solver


def fill_from_store(store: Path | None, terms: Iterable[GeneticTerm], ids: Array) -> None:
    """Matrices that the folder lacks are built and left there."""
    with progress.stage("relationships"):
        for term in genomic_bases(terms):
            if store is not None and term.matrix is None:
                matrices.reuse_or_fill(store, term, ids[: term.size])


def genomic_bases(terms: Iterable[GeneticTerm]) -> list[GenomicTerm]:
    """The terms with features that these terms are, or are built from."""
    bases: list[object] = []
    for term in terms:
        bases += term.bases if isinstance(term, KernelTerm) else [getattr(term, "genomic", term)]
    return [term for term in dict.fromkeys(bases) if isinstance(term, GenomicTerm)]


def lasting_parts(terms: Sequence[GeneticTerm]) -> list[object]:
    """What is large in these terms and serves other models too, so that a worker should be sent it only once."""
    parts = [own for term in genomic_bases(terms) for own in (term.features, term.matrix) if own is not None]
    return [*parts, *(term for term in terms if not isinstance(term, GenomicTerm))]
