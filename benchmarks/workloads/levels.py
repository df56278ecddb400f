"""Models with a factor of many levels, each beside the same model without it, in processor time from Python."""

import time
from functools import partial

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import harness, herds

TRAITS = [f"trait{k}" for k in range(6)]
MODELS = {
    "fit": {},
    "predict": {},
    "validate": {"repeats": 2},
    "traits": {"trait": TRAITS},
    "joint": {"trait": TRAITS[:2], "joint": True},
    "crossed": {},
    "random": {},
    "test-days": {},
    "iterative": {"solver": "iterative"},
}
WITH_LEVELS = {"crossed": {"factor": "group,season"}, "random": {"random": "group"}}


def add_arguments(parser):
    herds.add_size(parser, 4000, 10_000)
    parser.add_argument("--group", type=int, default=4, help="records a level")
    parser.add_argument("--cases", nargs="+", choices=list(MODELS), default=list(MODELS))


def tables(records, size):
    """One record each, and five each of two fifths of the individuals, in test days that cross them."""
    rng, count = np.random.default_rng(0), len(records)

    def noisy(own):
        traits = {name: own["polygenic"] + rng.normal(size=len(own)) for name in TRAITS}
        return own.assign(**traits, season=rng.integers(count // 40, size=len(own)))

    cows = records.iloc[: count * 2 // 5]
    days = [cows.assign(group=np.arange(len(cows)) // (5 * size) * 5 + day) for day in range(5)]
    return noisy(records.assign(group=rng.permutation(count) // size)), noisy(pd.concat(days, ignore_index=True))


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing)
    genotypes = gm.read_genotypes(folder / "genotypes.bed")
    single, repeated = tables(pd.read_csv(folder / "phenotypes.csv"), arguments.group)

    def seconds(case, effects):
        verb, records = gm.validate if case == "validate" else gm.fit, repeated if case == "test-days" else single
        job = partial(verb, genotypes, records, **{"trait": TRAITS[0], "quiet": True} | MODELS[case] | effects)
        if case == "predict":
            job = partial(job().predict, genotypes, quiet=True)
        start = time.process_time()
        job()
        return time.process_time() - start

    seconds(arguments.cases[0], {"factor": "group"})  # loads the kernels
    for case in arguments.cases:
        ours, plain = seconds(case, WITH_LEVELS.get(case, {"factor": "group"})), seconds(case, {})
        harness.row(case, f"{ours:.1f} s", f"without the factor {plain:.1f} s: {ours / plain:.2f} times as long")
