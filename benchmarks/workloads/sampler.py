"""Every Bayesian method and kind of term beside BGLR: an iteration on one core, and a default run on all."""

import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import bglr, harness, herds

DEFAULTS = {"trait": "trait", "factor": "sex", "method": "bayes-cpi", "report": False, "quiet": True}
BAYES_C = 'markers("BayesC")'
GAUSSIAN = "exp(-2 * (1 - GRM(bed, autosome.only = FALSE)))"
TRAITS = [f"trait{k}" for k in range(30)]


@dataclass(frozen=True)
class Case:
    ours: dict = field(default_factory=dict)
    theirs: str = BAYES_C
    missing: float = 0.0
    repeats: int = 1


CASES = {
    "bayes-a": Case({"method": "bayes-a"}, 'markers("BayesA")'),
    "bayes-b": Case({"method": "bayes-b"}, 'markers("BayesB", probIn = 0.05, counts = 1e8)'),
    "bayes-cpi": Case(),
    "one-percent": Case({"null_share": 0.99}, 'markers("BayesC", probIn = 0.01, counts = 1e8)'),
    "half": Case({"null_share": 0.5}, 'markers("BayesC", probIn = 0.5, counts = 1e8)'),
    "bayes-r": Case({"method": "bayes-r"}),  # BGLR has none
    "bayes-ridge": Case({"method": "bayes-ridge"}, 'markers("BRR")'),
    "bayes-lasso": Case({"method": "bayes-lasso"}, 'markers("BL")'),
    "dominance": Case({"terms": "additive,dominance"}, f'c({BAYES_C}, markers("BayesC", code = function(x) x %% 2L))'),
    # BGLR has no haplotypes, so it gets as many markers as we have of those.
    "haplotype": Case(
        {"terms": "haplotype", "blocks": "8snp"}, 'markers("BayesC", columns = rep_len(1:ncol(bed), HAPLOTYPES))'
    ),
    "kernel": Case({"terms": "gaussian", "method": "bayes-ridge"}, f'list(list(K = {GAUSSIAN}, model = "RKHS"))'),
    "ordinal": Case({"trait": "score", "ordinal": True}, f'{BAYES_C}, y = records$score, response_type = "ordinal"'),
    "weights": Case({"weight": "weight"}, f"{BAYES_C}, weights = sqrt(records$weight)"),
    "repeats": Case({}, f'c({BAYES_C}, list(list(~id - 1, data = records, model = "BRR")))', repeats=2),
    "random": Case({"random": "pen"}, f'c({BAYES_C}, list(list(~pen - 1, data = records, model = "BRR")))'),
    "levels": Case({"factor": "pair"}, f"{BAYES_C}, fixed = ~pair"),
    "missing": Case(missing=0.1),
    "traits": Case({"trait": TRAITS}),
}


def add_arguments(parser):
    parser.add_argument("--individuals", type=int, default=1000)
    parser.add_argument("--markers", type=int, default=2000)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--default-runs", action="store_true", help="also sample until precise, with four chains")
    parser.add_argument("--scaling", action="store_true", help="also run four chains on two cores and on one")
    parser.add_argument("--alone", action="store_true", help="time no peer")


def run(arguments):
    size = arguments.individuals, arguments.markers
    length = int(np.clip(2e9 / size[0] / size[1], 20, 1500))
    peer, whole = not arguments.alone and harness.peer("Rscript"), herds.herd(*size)
    for name in arguments.cases:
        case = CASES[name]
        phased = "blocks" in case.ours
        genotypes = herds.herd(*size, case.missing, phased) / ("genotypes.vcf.gz" if phased else "genotypes.bed")
        records, samples = records_of(whole, case.repeats), int(np.clip(4 * length, 400, 4000))
        fit = partial(gm.fit, genotypes, records, **DEFAULTS | case.ours)
        one = partial(fit, chains=1, threads=1, **({"trait": TRAITS[0]} if name == "traits" else {}))
        one(burn_in=0, samples=8)  # loads the kernels
        found, theirs = one(burn_in=100, samples=samples), None
        if peer:
            model = case.theirs.replace("HAPLOTYPES", str(len(found.haplotypes) if phased else 0))
            theirs = bglr_cost(whole, records, model, length)
        show_iteration(name, found.summary["seconds"], 100 + samples, theirs)
        if arguments.default_runs:
            show_default_run(fit, theirs)
        if arguments.scaling:
            alone, shared = (
                fit(burn_in=0, samples=10 * samples, threads=own).summary["seconds"]["sampling"] for own in (1, 2)
            )
            harness.row("  four chains on two cores", f"{shared:.2f} s", f"{alone / shared:.2f} times one core")


def bglr_cost(folder, records, model, length):
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        records.to_csv(path := Path(scratch, "records.csv"), index=False)
        return bglr.cost(folder / "genotypes.bed", path, model, length)


def show_iteration(name, seconds, iterations, theirs):
    ours, against = seconds["sampling"] / iterations, f"set-up {seconds['relationships']:.2f} s"
    if theirs:
        against += f"; BGLR {1000 * theirs.iteration:.3f} ms, set-up {theirs.set_up:.2f} s"
        against += f": {theirs.iteration / ours:.1f} times as fast"
    harness.row(name, f"{1000 * ours:.3f} ms", against)


def show_default_run(fit, theirs):
    start = time.perf_counter()
    traits = fit().summary["traits"].values()
    seconds, lengths = time.perf_counter() - start, [own["chains"] * own["iterations"] for own in traits]
    against = f"{sum(lengths):,} iterations" + ("" if all(own["converged"] for own in traits) else ", not converged")
    if theirs:
        same, brief = sum(map(theirs.of, lengths)), len(lengths) * theirs.of(1500)
        against += f"; BGLR {same:.1f} s: {same / seconds:.1f} times as fast; its default 1,500 take {brief:.1f} s"
    harness.row("  default run", f"{seconds:.2f} s", against)


def records_of(folder: Path, repeats: int) -> pd.DataFrame:
    rng, records = np.random.default_rng(0), pd.read_csv(folder / "phenotypes.csv")
    records = records.loc[records.index.repeat(repeats)]
    size = len(records)
    return records.assign(
        trait=records["trait"] + (repeats - 1) * rng.normal(0, records["trait"].std() / 2, size),
        score=pd.qcut(records["trait"], [0, 0.5, 0.8, 1], labels=False),
        weight=rng.uniform(0.5, 4, size),
        pen=[f"pen{k // 20}" for k in rng.permutation(size)],
        pair=[f"pair{k // 2}" for k in range(size)],
        **{name: records["polygenic"] + rng.normal(size=size) * k / 20 for k, name in enumerate(TRAITS)},
    )
