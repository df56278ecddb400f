"""Whole commands with and without a cluster: seconds and bytes by stage, and the gap between their results."""

import json
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness, herds
from genomerit.compute.features.base import chunk_product
from genomerit.compute.features.coded import CodedMatrix
from genomerit.compute.packed import Packed

JOBS = {
    "matrix": ("relationship", ()),
    "iterative": ("fit", ("--solver", "iterative")),
    "chains": ("fit", ("--method", "bayes-cpi", "--burn-in", 200, "--samples", 1200)),
    "folds": ("validate", ("--repeats", 1)),
}


def add_arguments(parser):
    herds.add_size(parser, 3000, 50000)
    parser.add_argument("--cluster", default="local:2")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))


def answer(out: Path) -> np.ndarray:
    if (out / "additive.npy").exists():
        return np.load(out / "additive.npy")
    (table,) = [path for name in ("breeding_values", "predictions") if (path := out / f"{name}.csv").exists()]
    return pd.read_csv(table)["breeding_value"].to_numpy()


def chunk_seconds(individuals: int) -> float:
    """Processor time of one product of 16 vectors with one run of 4,096 markers, for projections."""
    rng = np.random.default_rng(0)
    chunk = CodedMatrix(Packed(rng.integers(0, 1 << 32, (256, individuals), np.uint32), 4096), rng.random((4096, 4)))
    vectors = rng.random((individuals, 16), np.float32)
    return min(timeit.repeat(lambda: chunk_product(chunk, vectors), timer=time.process_time, number=1, repeat=3))


def run(arguments):
    harness.row("a product with 100,000 × 4,096, one thread", f"{chunk_seconds(100_000):.2f} s")
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing)
    for job in arguments.jobs:
        command, options = JOBS[job]
        if command != "relationship":
            options = (folder / "phenotypes.csv", "--trait", "trait", "--factor", "sex", "--no-report", *options)
        line = (sys.executable, "-m", "genomerit", command, folder / "genotypes.bed", *options, "--quiet", "--out")
        with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
            here, there = Path(scratch, "here"), Path(scratch, "there")
            alone = harness.timed(*line, here).seconds
            together = harness.timed(*line, there, "--cluster", arguments.cluster).seconds
            gap, summary = abs(answer(here) - answer(there)).max(), json.loads((there / "summary.json").read_text())
        start = summary["seconds"]["cluster"]
        harness.row(job, f"{together:.1f} s", f"{start:.1f} s to start; alone {alone:.1f} s; largest gap {gap:.1g}")
        for stage, own in summary["cluster"]["stages"].items():
            moved = f"sent {own['bytes_sent'] / 1e6:,.1f} MB, received {own['bytes_received'] / 1e6:,.1f} MB"
            work = f"{own['pieces']:,} pieces, {own['worker_seconds']:.1f} s on workers"
            harness.row(f"  {stage}", f"{own['seconds']:.1f} s", f"{work}; {moved}")
