"""The iterative solver against the dense one, in a livestock herd and among unrelated individuals."""

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import harness, herds


def add_arguments(parser):
    herds.add_size(parser, 3000, 10_000)
    parser.add_argument("--terms", default="additive")
    parser.add_argument("--seeds", type=int, default=1)


def unrelated(individuals, markers):
    rng = np.random.default_rng([individuals, markers])
    dosages = rng.binomial(2, rng.uniform(0.05, 0.95, markers), (individuals, markers)).astype(np.int8)
    genotypes = gm.Genotypes.from_array(dosages)
    values = dosages[:, ::10] @ rng.normal(size=len(dosages[0, ::10]))
    trait, sex = values / values.std() + rng.normal(size=individuals), rng.choice(["F", "M"], individuals)
    return genotypes, pd.DataFrame({"id": genotypes.ids, "sex": sex, "trait": trait})


def run(arguments):
    size, haplotypes = (arguments.individuals, arguments.markers), "haplotype" in arguments.terms
    model = {"trait": "trait", "factor": "sex", "terms": arguments.terms, "blocks": "4snp" if haplotypes else None}
    cases = {"herd": herds.simulated(*size, arguments.missing)} | (
        {} if haplotypes else {"unrelated": unrelated(*size)}
    )
    for name, (genotypes, records) in cases.items():
        records = records.iloc[: len(records) * 5 // 6]
        dense = gm.fit(genotypes, records, **model, solver="dense", quiet=True)
        for seed in range(1, arguments.seeds + 1):
            found = gm.fit(genotypes, records, **model, solver="iterative", seed=seed, quiet=True)
            ours, theirs = (own.variances.set_index("term")["variance"].drop("genetic") for own in (found, dense))
            about = found.summary["traits"]["trait"]
            noise = max(about["monte_carlo"]["variances"].values()) / theirs.max()
            harness.row(f"{name}, seed {seed}", f"{about['passes']} passes")
            harness.row(
                "  variances, of the largest", f"{abs(ours - theirs).max() / theirs.max():.2%}", f"SD {noise:.2%}"
            )
            ours, theirs = found.breeding_values, dense.breeding_values
            harness.row(
                "  breeding values, correlation", f"{ours['breeding_value'].corr(theirs['breeding_value']):.6f}"
            )
            for label, rows in (("recorded", ours["records"] > 0), ("candidates", ours["records"] == 0)):
                first, second = ours["reliability"][rows], theirs["reliability"][rows]
                error = np.sqrt(np.mean((first - second) ** 2))
                harness.row(
                    f"  reliabilities of {label}, correlation", f"{first.corr(second):.3f}", f"error {error:.4f}"
                )
