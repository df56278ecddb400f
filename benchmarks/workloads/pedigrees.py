"""Pedigree and single-step work through Python, each case at two or three sizes, and beside gaston and rrBLUP."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import harness, programmes
from genomerit import progress
from genomerit.data.pedigree import Pedigree
from genomerit.tasks.reading.pedigrees import pedigree_from

TRAITS = [f"trait{k}" for k in range(30)]
PEERS = {
    "gaston": "fit <- gaston::lmm.aireml(y, X, K = A[own, own], verbose = FALSE); fit$tau * A[, own] %*% fit$Py",
    "rrBLUP": "rrBLUP::mixed.solve(y, Z = diag(nrow(A))[own, ], K = A, X = X)",
}
R_FIT = """
A <- matrix(readBin("{folder}/A", "double", {size}^2), {size})
records <- read.csv("{folder}/records.csv")
own <- records$place + 1
y <- records$trait
X <- model.matrix(~ factor(herd_year) + sex, records)
cat(system.time({{ {fit} }})[["elapsed"]])
"""


def add_arguments(parser):
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--cases", nargs="*", default=[""], help="only the rows whose labels hold these words")


@cache
def herd(animals):
    """With one animal in 20 genotyped."""
    made, rng = programmes.programme(animals, max(animals // 20, 10), 5000), np.random.default_rng(animals)
    tree, records = made.pedigree, made.records.copy()
    records["place"] = tree.positions(records["id"].to_numpy())
    values = tree.passed_down(rng.normal(size=(len(tree), len(TRAITS))) * np.sqrt(tree.mendelian_variances)[:, None])
    noise = rng.normal(size=(len(records), len(TRAITS)))
    records[TRAITS] = 0.5 * (records[["trait"]].to_numpy() + values[records["place"]]) + noise
    records["group"] = records.groupby("herd_year").cumcount() // 2 + records["herd_year"] * len(records)
    founders = np.arange(len(tree))
    for _ in range(programmes.GENERATIONS):
        founders = np.where(tree.dams[founders] < 0, founders, tree.dams[founders])
    herds = rng.integers(0, max(animals // 1000, 1), len(tree))[founders]  # no dam leaves her herd
    years = np.arange(len(tree)) // (len(tree) // programmes.GENERATIONS)
    records["season"] = ((herds * programmes.GENERATIONS + years) * 16 + rng.integers(0, 16, len(tree)))[
        records["place"]
    ]
    return made, made.pedigree_table(), records


def fit(animals, genotyped=False, known=False, **options):
    made, pedigree, records = herd(animals)
    options = {"trait": "trait", "factor": "herd_year,sex", "pedigree": pedigree, "quiet": True, **options}
    if known:
        options["variances"] = f"{'additive' if genotyped else 'pedigree'}=0.3,residual=0.7"
    return harness.seconds_of(lambda: gm.fit(made.genotypes if genotyped else None, records, **options))


def read(animals):
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        table = programmes.Programme(programmes.pedigree(animals), None, None).pedigree_table()
        table.sample(frac=1, random_state=0).to_csv(path := Path(scratch, "pedigree.csv"), index=False)
        with progress.journal(quiet=True):
            return harness.seconds_of(lambda: pedigree_from(path))


def inverse(pedigree):
    return harness.seconds_of(lambda: pedigree.inverse)


def generations(animals, width, sires, cycle=1):
    """Crossed in the first generation of each `cycle`, and selfed in the others."""
    rng, own = np.random.default_rng(0), np.arange(animals)
    parents = (own // width - 1) * width + 2 * rng.integers(0, [[sires], [width // 2]], (2, animals)) + [[0], [1]]
    parents = np.where((own // width - 1) % cycle, own - width, parents)
    return Pedigree(own, *np.where(own < width, -1, parents))


def selfed_fit(animals):
    tree, rng = generations(animals, 100, 50, 100), np.random.default_rng(0)
    values = tree.passed_down(rng.normal(size=animals) * np.sqrt(tree.mendelian_variances))
    table = pd.DataFrame({"id": tree.ids + 1, "sire": tree.sires + 1, "dam": tree.dams + 1})
    records = table.assign(y=values + rng.normal(size=animals))[::3]
    return harness.seconds_of(lambda: gm.fit(None, records, trait="y", pedigree=table, quiet=True))


CASES = {
    "read and check a shuffled file": (read, 100_000, 1_000_000),
    "A inverse, ten generations": (lambda n: inverse(programmes.pedigree(n)), 100_000, 1_000_000),
    "A inverse, 200 a generation": (lambda n: inverse(generations(n, 200, 50)), 20_000, 200_000),
    "A inverse, 500 selfed lines": (lambda n: inverse(generations(n, 500, 250, 100)), 50_000, 500_000),
    "A inverse, wide, 5 sires a generation": (lambda n: inverse(generations(n, n // 3, 5)), 100_000, 1_000_000),
    "REML": (fit, 2000, 20_000, 100_000),
    "REML, 100 selfed lines": (selfed_fit, 10_000, 100_000),
    "REML, a fixed level for every 3 animals": (lambda n: fit(n, factor="group,sex"), 15_000, 45_000),
    "the same levels, known variances": (lambda n: fit(n, known=True, factor="group,sex"), 15_000, 150_000),
    "REML, closed herds, 5 records a season": (lambda n: fit(n, factor="season,sex"), 15_000, 150_000),
    "REML, 30 traits one by one": (lambda n: fit(n, trait=TRAITS), 2000, 20_000),
    "REML, two traits jointly": (lambda n: fit(n, trait=TRAITS[:2], joint=True), 5000, 50_000),
    "REML, maternal": (lambda n: fit(n, maternal="pedigree"), 5000, 50_000),
    "single-step, REML": (lambda n: fit(n, genotyped=True), 10_000, 50_000),
    "single-step, conjugate gradients": (lambda n: fit(n, True, True, solver="iterative"), 20_000, 100_000),
}


def against_peers(animals):
    """They are given A, and give no reliabilities."""
    (made, _, records), ours = herd(animals), fit(animals)
    with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
        everyone = np.arange(len(made.pedigree))
        made.pedigree.relationships(everyone, everyone).tofile(Path(folder, "A"))
        records.to_csv(Path(folder, "records.csv"), index=False)
        for name, code in PEERS.items():
            theirs = harness.r_script(R_FIT.format(folder=folder, size=len(everyone), fit=code))
            harness.beside(f"REML, {animals:,} animals", ours, name, float(theirs.output.split()[-1]))


def run(arguments):
    for label, (seconds, *sizes) in CASES.items():
        if any(word in label for word in arguments.cases):
            sizes = [max(round(own * arguments.scale), 1000) for own in sizes]
            seconds(1000)  # loads the kernels
            times = [seconds(own) for own in sizes]
            smaller = ", ".join(f"{own:.3f} s for {size:,}" for size, own in zip(sizes[:-1], times, strict=False))
            growth = f"{times[-1] / times[-2]:.1f} times as long for {sizes[-1] / sizes[-2]:.0f} times as many"
            harness.row(label, f"{times[-1]:.2f} s", f"for {sizes[-1]:,}; {smaller}; {growth}")
    if any(word in "peers" for word in arguments.cases) and harness.peer("Rscript"):
        against_peers(max(round(2000 * arguments.scale), 1000))
