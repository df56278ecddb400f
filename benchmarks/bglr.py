"""Running BGLR on one core. It gets its genotypes in memory and without gaps, and only its own call is timed."""

from pathlib import Path

import numpy as np

from benchmarks import harness

_DATA = """
suppressMessages({{library(BGLR); library(gaston)}})
X <- as.matrix(read.bed.matrix("{prefix}", verbose = FALSE))
storage.mode(X) <- "double"
records <- read.csv("{records}")
seconds <- function(model, iterations, verbose = FALSE, ...) system.time(BGLR(
  records[["{trait}"]], nIter = iterations, burnIn = 0, thin = 1, verbose = verbose,
  ETA = list(list(~sex, data = records, model = "FIXED"), markers = list(X = X, model = model, ...))
))[["elapsed"]]
"""


def _run(bed: Path, records: Path, trait: str, code: str) -> list[float]:
    data = _DATA.format(prefix=bed.resolve().with_suffix(""), records=records.resolve(), trait=trait)
    output = harness.r_script(f"{data}\n{code}", threads=1).output
    return [float(number) for line in output.splitlines() if line.startswith("result") for number in line.split()[1:]]


def milliseconds(folder: Path, models, length: int) -> dict[tuple[str, float | None], float]:
    """The median iteration of each model, by BGLR's own clock, which leaves out its set-up.

    A model is its name and its null share, if that is fixed: BGLR too is quicker with fewer markers in.
    """
    code = """
    said <- capture.output(seconds("{}", {}, TRUE{}), type = "message")
    cat("result", median(as.numeric(sub(".*Time/Iter=", "", grep("Time/Iter=", said, value = TRUE)))), "\\n")
    """
    calls = [
        code.format(name, length, f", probIn = {1 - share:g}, counts = 1e8" if share else "") for name, share in models
    ]
    seconds = _run(folder / "genotypes.bed", folder / "phenotypes.csv", "trait", "".join(calls))
    return {model: 1000 * own for model, own in zip(models, seconds, strict=True)}


def shares(bed: Path, records: Path, trait: str, length: int) -> tuple[np.ndarray, float]:
    """BayesC's share of markers with an effect at each iteration, and the seconds taken."""
    trace = 'read.table("ETA_markers_parBayesC.dat", TRUE)$probIn'
    code = f'set.seed(1)\ncat("result", seconds("BayesC", {length}), {trace}, "\n")'
    seconds, *draws = _run(bed, records, trait, code)
    return np.array(draws), seconds
