"""Hands each trait's problem to the estimator that the options name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.data.cohort import Cohort
from genomerit.errors import InputError
from genomerit.formats.relationships import matrices
from genomerit.model.estimate import Estimate
from genomerit.model.problem import Problem
from genomerit.tasks.modelling.known_variances import KnownVariances
from genomerit.tasks.options.base import flag_of
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.options.sampling import ChainOptions, PriorOptions
from genomerit.tasks.solving.plan import plan
from genomerit.tasks.solving.solvers import Given, Job, Solver
from genomerit.terms.kernel import genomic_bases
from genomerit.terms.term import GeneticTerm, GenomicTerm

if TYPE_CHECKING:
    from genomerit.bayes.estimator import Sampler
    from genomerit.tasks.solving.sampling import Sampling


@dataclass(eq=False)
class Estimation:
    options: FitOptions
    known: KnownVariances | None
    sampling: "Sampling | None"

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
        return cls(options, KnownVariances.parse(options), _sampling(options))

    @property
    def sampler(self) -> "Sampler | None":
        return self.sampling.sampler if self.sampling else None

    def models(self, problems: Iterable[Problem]) -> list[list[Problem]]:
        """The traits that are fitted together."""
        return [list(problems)] if self.options.joint else [[own] for own in problems]

    def run(self, problems: dict[str, Problem], cohort: Cohort) -> dict[str, Estimate]:
        models = self.models(problems.values())
        given = [self.known.of(own) if self.known else None for own in models]
        found = (self.sampling.run if self.sampling else self._gblup)(models, given, cohort)
        return dict(zip(problems, found, strict=True))

    def finish(self) -> None:
        """Once the results are safe."""
        for checkpoint in self.sampling.checkpoints if self.sampling else ():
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


def _sampling(options: FitOptions) -> "Sampling | None":
    if options.method != "gblup":
        from genomerit.tasks.solving.sampling import Sampling

        return Sampling(options)
    for name in ChainOptions.given_in(options) | PriorOptions.given_in(options):
        raise InputError(
            f"{flag_of(name)} is for the Bayesian methods. Add one, such as --method bayes-cpi, or leave it out."
        )
    return None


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


def lasting_parts(terms: Sequence[GeneticTerm]) -> list[object]:
    """What is large in these terms and serves other models too, so that a worker should be sent it only once."""
    parts = [own for term in genomic_bases(terms) for own in (term.features, term.matrix) if own is not None]
    return [*parts, *(term for term in terms if not isinstance(term, GenomicTerm))]
