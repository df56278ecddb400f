"""Two traits with complete records in one REML model, from a bed file, beside GEMMA."""

import tempfile
from pathlib import Path

from benchmarks import harness, herds, peers


def add_arguments(parser):
    herds.add_size(parser, 3000, 50000)


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing).resolve()
    job = peers.Job(folder / "genotypes.bed", folder / "phenotypes.csv", "trait,polygenic")
    ours = min((harness.genomerit("fit", *job.model, "--joint") for _ in range(2)), key=lambda own: own.seconds)
    harness.row("log-likelihood", f"{ours.summary['traits']['trait']['log_likelihood']:.2f}")
    if not harness.peer("gemma"):
        return
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        matrix, fit = (harness.timed(*own, cwd=scratch).seconds for own in peers.gemma(job, Path(scratch), joint=True))
    harness.beside("whole job (GEMMA gives no breeding values)", ours.seconds, "GEMMA", matrix + fit)
    harness.beside("the same, with GEMMA's matrix ready", ours.seconds, "GEMMA", fit)
