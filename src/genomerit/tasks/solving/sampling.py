"""Runs each trait's chains, with their checkpoints. It is apart from estimation.py so that GBLUP loads no sampler."""

from functools import partial
from itertools import zip_longest

from threadpoolctl import threadpool_limits

from genomerit import progress
from genomerit.bayes import estimator as bayes
from genomerit.compute import executor
from genomerit.compute.resources import require_memory, spare_memory
from genomerit.data.cohort import Cohort
from genomerit.model.estimate import Estimate
from genomerit.model.problem import Problem
from genomerit.tasks.options.fitting import FitOptions
from genomerit.tasks.solving.checkpoints import CheckpointFile, check_resumable
from genomerit.tasks.solving.sampler_settings import sampler_from
from genomerit.tasks.solving.solvers import Given, as_numbers


class Sampling:
    def __init__(self, options: FitOptions) -> None:
        self.options, self.sampler = options, sampler_from(options)
        self.checkpoints: list[CheckpointFile] = []

    def run(self, models: list[list[Problem]], given: Given, cohort: Cohort) -> list[Estimate]:
        options, sampler, first, herd = self.options, self.sampler, models[0][0], cohort.genotypes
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
