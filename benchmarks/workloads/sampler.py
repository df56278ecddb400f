"""Every Bayesian method and kind of term beside BGLR: an iteration on one core, and a default run on all."""

import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import bglr, harness, herds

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
    parser.add_argument("--markers", type=int, default=5000)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--default-runs", action="store_true", help="also sample until precise, with four chains")
    parser.add_argument("--alone", action="store_true", help="time no peer")


def run(arguments):
    size = arguments.individuals, arguments.markers
    length = int(np.clip(5e9 / size[0] / size[1], 20, 1500))
    peer = not arguments.alone and harness.peer("Rscript")
    for name in arguments.cases:
        case = CASES[name]
        phased = "blocks" in case.ours
        genotypes = herds.herd(*size, case.missing, phased) / ("genotypes.vcf.gz" if phased else "genotypes.bed")
        whole, records = herds.herd(*size), records_of(herds.herd(*size), case.repeats)
        options = {"trait": "trait", "factor": "sex", "method": "bayes-cpi", "report": False, "quiet": True} | case.ours
        one = options | {"chains": 1, "threads": 1, "burn_in": 100} | ({"trait": TRAITS[0]} if name == "traits" else {})
        samples = int(np.clip(20 * length, 400, 4000))
        gm.fit(genotypes, records[:100], **one | {"burn_in": 0, "samples": 8})  # loads the kernels
        found = gm.fit(genotypes, records, **one, samples=samples)
        ours, set_up = found.summary["seconds"]["sampling"] / (100 + samples), found.summary["seconds"]["relationships"]
        against = f"set-up {set_up:.2f} s"
        if peer:
            with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
                records.to_csv(path := Path(scratch, "records.csv"), index=False)
                model = case.theirs.replace("HAPLOTYPES", str(len(found.haplotypes) if phased else 0))
                theirs = bglr.cost(whole / "genotypes.bed", path, model, length)
            against += f"; BGLR {1000 * theirs.iteration:.2f} ms, set-up {theirs.set_up:.2f} s"
            against += f": {theirs.iteration / ours:.1f} times as fast"
        harness.row(name, f"{1000 * ours:.3f} ms", against)
        if arguments.default_runs:
            start = time.perf_counter()
            traits = gm.fit(genotypes, records, **options).summary["traits"].values()
            seconds, lengths = time.perf_counter() - start, [own["chains"] * own["iterations"] for own in traits]
            against = f"{sum(lengths):,} iterations" + (
                "" if all(own["converged"] for own in traits) else ", NOT CONVERGED"
            )
            if peer:
                same, brief = sum(map(theirs.of, lengths)), len(lengths) * theirs.of(1500)
                against += (
                    f"; BGLR {same:.1f} s: {same / seconds:.1f} times as fast; its default 1,500 take {brief:.1f} s"
                )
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
