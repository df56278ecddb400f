"""Hands each trait's problem to the estimator that the options name."""

from dataclasses import dataclass, field, replace
from typing import Self

from genomerit import progress
from genomerit.bayes import estimator as bayes
from genomerit.compute.resources import require_memory
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.formats import matrices
from genomerit.model.estimate import Estimate
from genomerit.model.problem import Problem
from genomerit.reml import estimator as reml
from genomerit.tasks.checkpoints import CheckpointFile, check_resumable
from genomerit.tasks.known_variances import KnownVariances
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.sampler_settings import sampler_from

Given = dict[str, dict[str, float] | None]


@dataclass(eq=False)
class Estimation:
    options: FitOptions
    known: KnownVariances | None
    sampler: bayes.Sampler | None
    checkpoints: dict[str, CheckpointFile] = field(default_factory=dict)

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

    def run(self, problems: dict[str, Problem], herd: Genotypes) -> dict[str, Estimate]:
        given = {
            trait: self.known.of(trait, own.variance_names) if self.known else None for trait, own in problems.items()
        }
        return self._sample(self.sampler, problems, given, herd) if self.sampler else self._gblup(problems, given, herd)

    def finish(self) -> None:
        """Once the results are safe."""
        for checkpoint in self.checkpoints.values():
            checkpoint.remove()

    def _gblup(self, problems: dict[str, Problem], given: Given, herd: Genotypes) -> dict[str, Estimate]:
        options, terms = self.options, next(iter(problems.values())).genomic_terms
        require_memory(
            max(reml.memory_needed(problem) for problem in problems.values()),
            f"GBLUP with {len(terms)} genetic terms on {herd.shape[0]:,} individuals",
            "Fit the recorded individuals alone and score the others with `predict`, or use --method bayes-ridge.",
        )
        if options.relationships is not None:
            with progress.stage("relationships"):
                for term in terms:
                    matrices.reuse_or_fill(options.relationships, term, herd.ids)
        estimates = {
            trait: reml.estimate(problem, given[trait], options.max_iterations, options.reliabilities)
            for trait, problem in problems.items()
        }
        for term in terms:
            term.matrix = None  # the largest arrays of the run, and nothing later needs them
        return estimates

    def _sample(
        self, sampler: bayes.Sampler, problems: dict[str, Problem], given: Given, herd: Genotypes
    ) -> dict[str, Estimate]:
        out, first = self.options.out, next(iter(problems.values()))
        work = f"Sampling {sampler.plan.chains} chains on {herd.shape[0]:,} individuals"
        require_memory(bayes.memory_needed(first, sampler.plan), work, "Use fewer chains, markers or individuals.")
        if out is not None:
            self.checkpoints = {
                trait: CheckpointFile(out, own, sampler, given[trait]) for trait, own in problems.items()
            }
        if self.options.resume:
            check_resumable(out, list(self.checkpoints.values()))
        by_marker = first.genomic_terms[0].features.shape[1] == herd.shape[1]
        names = herd.markers["marker"].tolist() if by_marker else None
        estimates = {
            trait: bayes.estimate(problem, sampler, given[trait], self.checkpoints.get(trait), names)
            for trait, problem in problems.items()
        }
        return (
            estimates
            if self.options.reliabilities
            else {trait: replace(own, reliabilities={}) for trait, own in estimates.items()}
        )
