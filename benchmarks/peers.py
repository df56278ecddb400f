"""The other programs' ways to do a job. Each is a list of commands to run in a scratch folder."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks import harness, herds
from genomerit.compute.resources import usable_cores

_R_RECORDS = """
suppressMessages(library(gaston))
x <- read.bed.matrix("{prefix}", verbose = FALSE)
records <- read.csv("{records}")
records <- records[match(x@ped$id, records[[1]]), ]
X <- model.matrix(~ {factor}, records)
"""
_R_TRAITS = """
for (trait in strsplit("{traits}", ",")[[1]]) {{
  y <- records[[trait]]
  write.csv(values(seq_along(y)), trait)
  for (again in seq_len({repeats})) {{
    folds <- sample(rep_len(1:5, length(y)))
    for (k in 1:5) cor(values(which(folds != k))[folds == k], y[folds == k])
  }}
}}
"""
_GASTON = """
standardize(x) <- "p"
K <- GRM(x, autosome.only = FALSE)
values <- function(own) {
  fit <- lmm.aireml(y[own], X[own, ], K = K[own, own], verbose = FALSE)
  fit$tau * K[, own] %*% fit$Py
}
"""
_RRBLUP = """
K <- rrBLUP::A.mat(as.matrix(x) - 1)
values <- function(own) rrBLUP::mixed.solve(replace(y, -own, NA), K = K, X = X)$u
"""


@dataclass(frozen=True)
class Job:
    """Additive GBLUP of each trait, with one factor."""

    bed: Path
    records: Path
    traits: str = "trait"
    factor: str = "sex"

    @property
    def prefix(self) -> Path:
        return self.bed.with_suffix("")

    @property
    def model(self) -> tuple:
        """As genomerit's arguments."""
        return self.bed, self.records, "--trait", self.traits, "--factor", self.factor


def plink2(job: Job, *options) -> list[tuple]:
    return [("plink2", "--bfile", job.prefix, "--chr-set", herds.CHROMOSOMES, "--threads", usable_cores(), *options)]


def plink2_scores(job: Job, fitted: Path, scratch: Path) -> list[tuple]:
    """Values without reliabilities, from a fit's additive effects."""
    effects = pd.read_csv(fitted / "markers.csv").pivot(index=["marker", "allele"], columns="trait", values="additive")
    effects.to_csv(scratch / "effects.txt", sep=" ", header=False)
    return plink2(job, "--score", "effects.txt", "--score-col-nums", *range(3, effects.shape[1] + 3))


def gaston(job: Job, scratch: Path, repeats: int = 0) -> list[tuple]:
    """Values without reliabilities, and so many repeats of five folds."""
    return _in_r(_GASTON, job, scratch, repeats)


def rrblup(job: Job, scratch: Path, repeats: int = 0) -> list[tuple]:
    """The same. It has no reader, so it borrows gaston's."""
    return _in_r(_RRBLUP, job, scratch, repeats)


def _in_r(fit: str, job: Job, scratch: Path, repeats: int) -> list[tuple]:
    named = vars(job) | {"prefix": job.prefix, "repeats": repeats}
    return [harness.r_command(_R_RECORDS.format(**named) + fit + _R_TRAITS.format(**named), scratch)]


def gemma(job: Job, scratch: Path, joint: bool = False) -> list[tuple]:
    """Its matrix, then variances and no values. It fits them on the way to testing markers, so it gets only a few."""
    ids = pd.read_csv(job.bed.with_suffix(".fam"), sep=r"\s+", header=None)[1]
    records, traits = pd.read_csv(job.records, index_col=0).loc[ids], job.traits.split(",")
    design = pd.get_dummies(records[job.factor], drop_first=True, dtype="int8").assign(mean=1)
    for name, table in (("y.txt", records[traits]), ("x.txt", design)):
        table.to_csv(scratch / name, sep=" ", header=False, index=False, na_rep="NA")
    (scratch / "few.txt").write_text("\n".join(job.bed.with_suffix(".bim").read_text().split()[1:60:6]) + "\n")
    common = ("gemma", "-bfile", job.prefix, "-p", "y.txt", "-miss", 1, "-maf", 0)
    fit = (*common, "-k", "output/result.cXX.txt", "-c", "x.txt", "-lmm", 1, "-snps", "few.txt", "-n")
    numbers = range(1, len(traits) + 1)
    return [(*common, "-gk", 1), *([(*fit, *numbers)] if joint else [(*fit, number) for number in numbers])]
