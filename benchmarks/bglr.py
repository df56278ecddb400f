"""Running BGLR on one core. It gets its genotypes in memory and without gaps, and only its own call is timed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import harness

_PRELUDE = """
suppressMessages({library(BGLR); library(gaston)})
invisible(mem.maxVSize(13000))  # megabytes, so that R collects its garbage in time
# BGLR reads the clock once, between its set-up and its first iteration.
environment(BGLR) <- list2env(list(proc.time = function() began <<- base::proc.time()), parent = asNamespace("BGLR"))
timed <- function(iterations, terms, fixed = ~sex, y = records$trait, ...) {
  ETA <- c(list(list(fixed, data = records, model = "FIXED")), terms)
  gc()
  start <- proc.time()
  BGLR(y, ETA = ETA, nIter = iterations, burnIn = 0, verbose = FALSE, ...)
  c((began - start)[["elapsed"]], (proc.time() - began)[["elapsed"]])
}
# Its set-up holds several copies of a term, so many markers go in as several terms. An iteration's work is the same.
markers <- function(model, ..., code = identity, columns = seq_len(ncol(bed)), cells = 2e7) {
  pieces <- unname(split(columns, (seq_along(columns) - 1) %/% ceiling(cells / nrow(records))))
  lapply(pieces, function(own) list(X = code(as.matrix(bed[, own])[rows, , drop = FALSE]), model = model, ...))
}
"""


@dataclass(frozen=True)
class Cost:
    """In seconds."""

    set_up: float
    iteration: float

    def of(self, iterations: int) -> float:
        return self.set_up + iterations * self.iteration


def _run(bed: Path, records: Path, code: str) -> list[float]:
    data = f"""
    bed <- read.bed.matrix("{bed.resolve().with_suffix("")}", verbose = FALSE)
    records <- read.csv("{records.resolve()}", stringsAsFactors = TRUE)
    rows <- match(records[[1]], bed@ped$id)
    cat("\\nresult", {code}, "\\n")
    """
    output = harness.r_script(_PRELUDE + data, threads=1).output
    return [float(number) for line in output.splitlines() if line.startswith("result") for number in line.split()[1:]]


def cost(bed: Path, records: Path, arguments: str, length: int) -> Cost:
    """`arguments` are those of `timed` above, from `terms` on."""
    set_up, sampling = _run(bed, records, f"timed({length}, {arguments})")
    return Cost(set_up, sampling / length)


def shares(bed: Path, records: Path, trait: str, length: int) -> tuple[np.ndarray, float]:
    """BayesC's share of markers with an effect at each iteration, and the seconds taken."""
    fit = f'timed({length}, markers("BayesC", cells = Inf), y = records[["{trait}"]], thin = 1)'
    trace = 'read.table("ETA_2_parBayesC.dat", TRUE)$probIn'
    set_up, sampling, *draws = _run(bed, records, f"{{set.seed(1); {fit}}}, {trace}")
    return np.array(draws), set_up + sampling
