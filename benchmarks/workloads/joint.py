"""Two traits with complete records in one REML model, from a bed file, beside GEMMA."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import harness, herds

TRAITS = ["trait", "polygenic"]


def add_arguments(parser):
    herds.add_size(parser, 3000, 50000)


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing).resolve()
    model = (folder / "genotypes.bed", folder / "phenotypes.csv", "--trait", ",".join(TRAITS), "--factor", "sex")
    ours = min((harness.genomerit("fit", *model, "--joint") for _ in range(2)), key=lambda own: own.seconds)
    harness.row("log-likelihood", f"{ours.summary['traits']['trait']['log_likelihood']:.2f}")
    if not harness.peer("gemma"):
        return
    records = pd.read_csv(folder / "phenotypes.csv")
    covariates = pd.DataFrame({"mean": 1, "sex": pd.factorize(records["sex"])[0]})
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        for name, table in (("y.txt", records[TRAITS]), ("x.txt", covariates)):
            table.to_csv(Path(scratch, name), sep=" ", header=False, index=False)
        # GEMMA fits the variances on the way to testing markers, so it is given only a few to test.
        Path(scratch, "few.txt").write_text("\n".join((folder / "genotypes.bim").read_text().split()[1:60:6]) + "\n")
        gemma = ("gemma", "-bfile", folder / "genotypes", "-p", "y.txt", "-miss", "1", "-maf", "0")
        matrix = harness.timed(*gemma, "-gk", "1", cwd=scratch).seconds
        options = ("-k", "output/result.cXX.txt", "-c", "x.txt", "-n", 1, 2, "-lmm", 1, "-snps", "few.txt")
        fit = harness.timed(*gemma, *options, cwd=scratch).seconds
    harness.beside("whole job (GEMMA gives no breeding values)", ours.seconds, "GEMMA", matrix + fit)
    harness.beside("the same, with GEMMA's matrix ready", ours.seconds, "GEMMA", fit)
