"""Whole fits where the individuals' matrix is the wrong size for the job, beside the BLAS limit of the right one."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness, herds

CASES = {
    "tall": (20_000, 10_000),
    "small": (10_000, 2000),
    "chip": (100_000, 3000),
    "candidates": (30_000, 10_000),
    "environments": (2000, 20_000),
    "repeats": (2000, 20_000),
}
"""Individuals and markers. A fifteenth of the candidates' herd is recorded, each individual is in 2 of 200
environments, and the repeats are 10 records each of two joint traits."""


def add_arguments(parser):
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument(
        "--shrink", type=int, default=1, help="divide the individuals, markers and environments by this"
    )


def records_of(case, records, shrink):
    """And the model's options."""
    rng, options = np.random.default_rng(0), ("--trait", "polygenic")
    if case == "candidates":
        records = records.sample(frac=1 / 15, random_state=0)
    if case in ("environments", "repeats"):
        records = pd.concat([records] * (10 if case == "repeats" else 2), ignore_index=True)
        records[["trait", "polygenic"]] += rng.normal(size=(len(records), 2))
        records["site"] = rng.permutation(len(records)) % (200 // shrink)
        options = (
            ("--trait", "trait,polygenic", "--joint") if case == "repeats" else (*options, "--environment", "site")
        )
    return records, options


def run(arguments):
    syrk, inversion = harness.syrk_seconds(2000, 4000) / (2000**2 * 4000), harness.inversion_seconds(2500) / 2500**3
    for case in arguments.cases:
        individuals, markers = (own // arguments.shrink for own in CASES[case])
        folder = herds.herd(individuals, markers)
        records, options = records_of(case, pd.read_csv(folder / "phenotypes.csv"), arguments.shrink)
        with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
            records.to_csv(path := Path(scratch, "records.csv"), index=False)
            ours = harness.genomerit("fit", folder / "genotypes.bed", path, "--factor", "sex", *options)
        side = min(records["id"].nunique(), markers)
        equations = 2 * side if case in ("environments", "repeats") else side
        limit = syrk * individuals * markers * side + inversion * equations**3
        about = (
            f"{ours.summary['plan'][0]['solver']}, {ours.gigabytes:.2f} GB; one syrk and one inversion {limit:.1f} s"
        )
        harness.row(f"{case}, {individuals:,} × {markers:,}", f"{ours.seconds:.1f} s", about)
