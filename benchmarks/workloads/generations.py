"""Generations of `fit` and `mate` against truncation selection: true gain and inbreeding."""

from functools import partial

import numpy as np
import pandas as pd

import genomerit as gm
from genomerit.compute.packed import Packed
from genomerit.simulation import meiosis

CHROMOSOMES, LOCI, QTL, HERITABILITY = 10, 240, 400, 0.3
LITTER, TRAINING_GENERATIONS = 4, 3


def add_arguments(parser):
    parser.add_argument("--individuals", type=int, default=400, help="born in each generation")
    parser.add_argument("--generations", type=int, default=10)
    parser.add_argument("--replicates", type=int, default=5)
    parser.add_argument("--threads", type=int)


def truncation(sires, fit, candidates, rng):
    """The best males, used equally, with the best half of the females at random."""
    merit, male = fit.breeding_values["breeding_value"].to_numpy()[-len(candidates) :], candidates["sex"] == "M"
    males, females = (own[np.argsort(-merit[own])] for own in map(np.flatnonzero, (male, ~male)))
    matings = len(candidates) // LITTER
    return np.column_stack([np.resize(males[:sires], matings), rng.permutation(females[:matings])])


def optimum(rate, fit, candidates, rng):
    limits = {"matings": len(candidates) // LITTER, "max_dam_matings": 1, "max_inbreeding_rate": rate}
    plan = gm.mate(fit, candidates=candidates, **limits, threads=fit.summary["options"]["threads"], quiet=True)
    return np.column_stack([pd.Index(candidates["id"]).get_indexer(plan.matings[own]) for own in ("sire", "dam")])


SCHEMES = {
    "truncation, 5 sires": partial(truncation, 5),
    "truncation, 20 sires": partial(truncation, 20),
    "mate, rate 0.01": partial(optimum, 0.01),
    "mate, rate 0.02": partial(optimum, 0.02),
}


def breed(base, choose, arguments, seed):
    """Each generation's measures. All have a record before they are selected, and the QTL are not on the chip."""
    rng, herd, size = np.random.default_rng(seed), base.genotypes, arguments.individuals
    causal = pd.Index(herd.markers["marker"]).get_indexer(base.qtl["marker"])
    chip, positions = np.delete(np.arange(herd.shape[1]), causal), herd.markers["position"].to_numpy()[:LOCI]
    calls = herd.calls.codes()
    strands = np.where(calls == 1, 2 - herd.phase.codes(), 3 * calls // 2).astype(np.uint8)
    coancestry, candidates = np.eye(size) / 2, pd.DataFrame({"sex": np.resize(["M", "F"], size)})
    dosages, records = [], []
    for generation in range(arguments.generations + 1):
        counts = ((strands & 1) + (strands >> 1)).T
        values, q = counts[:, causal] @ base.qtl["effect"].to_numpy(), counts[:, chip].mean(axis=0) / 2
        yield values.mean(), values.std(), q @ (1 - q), 2 * coancestry.diagonal().mean() - 1
        if generation == arguments.generations:
            return
        candidates["id"] = [f"{generation}-{k}" for k in range(size)]
        dosages.append(counts[:, chip])
        records.append(candidates[["id"]].assign(y=values + rng.normal(0, (1 - HERITABILITY) ** 0.5, size)))
        table = pd.concat(records[-TRAINING_GENERATIONS:], ignore_index=True)
        training = gm.Genotypes.from_array(np.concatenate(dosages[-TRAINING_GENERATIONS:]), table["id"])
        fit = gm.fit(training, table, trait="y", threads=arguments.threads, quiet=True)
        parents = np.repeat(choose(fit, candidates, rng), LITTER, axis=0)
        genomes = (meiosis.as_genomes(Packed.from_codes(own)) for own in np.split(strands, CHROMOSOMES))
        born = (meiosis.offspring(own, parents, positions, rng) for own in genomes)
        strands = np.concatenate([meiosis.as_packed(own, LOCI).codes() for own in born])
        inbreeding = coancestry[tuple(parents.T)]
        coancestry = coancestry[parents].mean(axis=1)[:, parents].mean(axis=2)
        np.fill_diagonal(coancestry, (1 + inbreeding) / 2)


def run(arguments):
    design = {"individuals": arguments.individuals, "chromosomes": CHROMOSOMES, "markers": LOCI, "generations": 1}
    rows = []
    for seed in range(arguments.replicates):
        base = gm.simulate(preset="livestock", **design, qtl=QTL, heritability=HERITABILITY, seed=seed, quiet=True)
        for name, choose in SCHEMES.items():
            means, sds, heterozygosity, inbreeding = np.transpose(list(breed(base, choose, arguments, seed)))
            measures = {
                "gain (genetic SDs)": (means - means[0]) / sds[0],
                "pedigree inbreeding": inbreeding,
                "heterozygosity lost": 1 - heterozygosity / heterozygosity[0],
                "genetic SD left": sds / sds[0],
            }
            rows.append(pd.DataFrame(measures).assign(scheme=name).rename_axis("generation").reset_index())
    results = pd.concat(rows).groupby(["scheme", "generation"], sort=False).agg(["mean", "sem"])
    print(results.to_string(float_format="{:.3f}".format))
