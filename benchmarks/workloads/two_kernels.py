"""REML with additive and dominance matrices, from a bed file, beside gaston."""

from benchmarks import harness, herds

GASTON = """
suppressMessages(library(gaston))
x <- read.bed.matrix("{folder}/genotypes", verbose = FALSE)
records <- read.csv("{folder}/phenotypes.csv")
standardize(x) <- "p"
K <- list(GRM(x), DM(x))
cat("REML", system.time(fit <- lmm.aireml(records$trait, model.matrix(~ sex, records), K = K, verbose = FALSE))[3])
"""


def add_arguments(parser):
    herds.add_size(parser, 5000, 50000)


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing).resolve()
    model = ("--trait", "trait", "--factor", "sex", "--terms", "additive,dominance")
    fits = [harness.genomerit("fit", folder / "genotypes.bed", folder / "phenotypes.csv", *model) for _ in range(2)]
    ours = min(fits, key=lambda own: own.seconds)
    if harness.peer("Rscript"):
        theirs = harness.r_script(GASTON.format(folder=folder))
        harness.beside("whole job (gaston gives no reliabilities)", ours.seconds, "gaston", theirs.seconds)
        harness.beside("REML alone", ours.summary["seconds"]["variances"], "gaston", float(theirs.output.split()[-1]))
