"""Many traits fitted one by one on one matrix, each with a few records missing, beside one trait."""

import numpy as np
import pandas as pd

from benchmarks import harness, herds


def add_arguments(parser):
    herds.add_size(parser, 5000, 50000)
    parser.add_argument("--traits", type=int, default=30)
    parser.add_argument("--gaps", type=float, default=0.02, help="the share of each trait's records that are missing")


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing)
    records, rng = pd.read_csv(folder / "phenotypes.csv"), np.random.default_rng(0)
    names, signals = [f"y{k}" for k in range(arguments.traits)], records[["trait", "polygenic"]]
    for name in names:
        values = signals @ rng.normal(size=2) + rng.normal(0, 0.5, len(records))
        records[name] = values.mask(rng.random(len(records)) < arguments.gaps)
    records.to_csv(folder / "many.csv", index=False)
    model = ("fit", folder / "genotypes.bed", folder / "many.csv", "--factor", "sex", "--trait")
    one = min(harness.genomerit(*model, names[0]).seconds for _ in range(2))
    many = harness.genomerit(*model, ",".join(names))
    harness.row("one trait", f"{one:.1f} s")
    harness.row(f"{len(names)} traits", f"{many.seconds:.1f} s", f"{many.seconds / one:.1f} times one trait")
    for stage, seconds in many.summary["seconds"].items():
        harness.row(f"  {stage}", f"{seconds:.1f} s")
