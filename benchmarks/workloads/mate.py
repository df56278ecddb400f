"""`mate` as a whole command on many candidates, and its contributions beside a general cone solver's."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import genomerit as gm
from benchmarks import harness, herds


def add_arguments(parser):
    herds.add_size(parser, 2000, 50000)
    parser.add_argument("--matings", type=int, default=500)
    parser.add_argument("--clarabel", action="store_true", help="also solve for the contributions with Clarabel")


def by_cone(coancestry, merit, male, rate):
    import clarabel

    size, base, settings = len(merit), coancestry.mean(), clarabel.DefaultSettings()
    settings.verbose = False
    root = np.linalg.cholesky(coancestry + 1e-10 * np.eye(size)).T
    rows = sparse.csc_matrix(np.vstack([male, ~male, -np.eye(size), np.zeros(size), root]))
    right = np.concatenate([[0.5, 0.5], np.zeros(size), [(base + rate * (1 - base)) ** 0.5], np.zeros(size)])
    cones = [clarabel.ZeroConeT(2), clarabel.NonnegativeConeT(size), clarabel.SecondOrderConeT(size + 1)]
    solution = clarabel.DefaultSolver(sparse.csc_matrix((size, size)), -merit, rows, right, cones, settings).solve()
    return -solution.obj_val, solution.solve_time


def run(arguments):
    folder = herds.herd(arguments.individuals, arguments.markers, arguments.missing, vcf=True)
    herd, records = gm.read_genotypes(folder / "genotypes.vcf.gz", quiet=True), pd.read_csv(folder / "phenotypes.csv")
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        saved, animals, plants = (Path(scratch, name) for name in ("fit", "animals.csv", "plants.csv"))
        fit = gm.fit(herd, records, trait="polygenic", factor="sex", out=saved, report=False, quiet=True)
        records[["id", "sex"]].to_csv(animals, index=False)
        records[["id"]].to_csv(plants, index=False)
        carriers = ",".join(herd.markers["marker"][abs(herd.frequencies() - 0.15) < 0.01][::500][:3])
        cases = {
            "no limits on use": (animals,),
            "one mating a dam, three recessives": (animals, "--max-dam-matings", 1, "--carriers", carriers),
            "plants, different crosses for DH lines": (plants, "--max-pair-matings", 1, "--progeny", "dh"),
        }
        summaries = []
        for label, case in cases.items():
            own = harness.genomerit("mate", saved, "--matings", arguments.matings, "--candidates", *case)
            summaries.append(summary := own.summary)
            kept = summary["list"]["gain"] / summary["optimum"]["gain"]
            rate = summary["list"]["inbreeding_rate"]
            harness.row(
                label, f"{own.seconds:.2f} s", f"{own.gigabytes:.2f} GB; rate {rate:.6f}, {kept:.2%} of the gain"
            )
    if arguments.clarabel:
        coancestry = np.asarray(gm.relationship(herd, "additive", scale="vanraden", quiet=True)) / 2
        male = (records["sex"] == "M").to_numpy()
        merit, seconds = by_cone(coancestry, fit.breeding_values["breeding_value"].to_numpy(), male, 0.01)
        harness.beside("the contributions alone", summaries[0]["seconds"]["contributions"], "Clarabel", seconds)
        harness.row("their merit", f"{summaries[0]['optimum']['merit']:.6f}", f"Clarabel {merit:.6f}")
