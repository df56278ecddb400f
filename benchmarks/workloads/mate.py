"""`mate` as a whole command on many candidates, and its contributions beside a general cone solver's."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import genomerit as gm
from benchmarks import harness, herds
from genomerit.compute.packed import LOW_BITS, Packed


def add_arguments(parser):
    sizes = ["200x100", "2000x500", "2000x20000", "20000x5000"]
    parser.add_argument("--sizes", nargs="+", default=sizes, metavar="CANDIDATESxMATINGS")
    parser.add_argument("--markers", type=int, default=10_000)
    parser.add_argument(
        "--clarabel", action="store_true", help="also solve for 2,000 candidates or fewer with Clarabel"
    )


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
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
            plan(*map(int, size.split("x")), arguments, Path(scratch))


def plan(candidates, matings, arguments, scratch):
    """A thousand have records. The plants are inbred lines, each one haplotype doubled."""
    herd, records = herds.simulated(candidates, arguments.markers)
    hets, first = (own.words & ~(own.words >> 1) & LOW_BITS for own in (herd.calls, herd.phase))
    lines = replace(herd, calls=Packed(herd.calls.words - hets + 2 * first, arguments.markers), phase=None)
    model = {"trait": "polygenic", "variances": "additive=1,residual=1", "reliabilities": False, "report": False}
    animals, plants = scratch / "animals", scratch / "plants"
    fit = gm.fit(herd, records[-1000:], **model, out=animals, quiet=True)
    gm.fit(lines, records[-1000:], **model, out=plants, quiet=True)
    records[["id", "sex"]].to_csv(f"{animals}.csv", index=False)
    records[["id"]].to_csv(f"{plants}.csv", index=False)
    carriers = ",".join(herd.markers["marker"][abs(herd.frequencies() - 0.15) < 0.01][::50][:3])
    each = math.ceil(4 * matings / candidates)
    cases = {
        "no limits on use": (animals,),
        f"{each} a dam, three recessives": (animals, "--max-dam-matings", each, "--carriers", carriers),
        "different DH crosses": (plants, "--max-pair-matings", 1),
    }
    summaries = []
    for label, (saved, *options) in cases.items():
        own = harness.genomerit("mate", saved, "--matings", matings, "--candidates", f"{saved}.csv", *options)
        summaries.append(summary := own.summary)
        kept, rate = summary["list"]["gain"] / summary["optimum"]["gain"], summary["list"]["inbreeding_rate"]
        matrix = summary["seconds"]["relationships"]
        notes = f"{own.gigabytes:.2f} GB; matrix {matrix:.1f} s; rate {rate:.5f}, {kept:.1%} of the gain"
        harness.row(f"{candidates:,}, {matings:,} matings: {label}", f"{own.seconds:.2f} s", notes)
    if arguments.clarabel and candidates <= 2000:
        coancestry = np.asarray(gm.relationship(herd, "additive", scale="vanraden", quiet=True)) / 2
        male = (records["sex"] == "M").to_numpy()
        merit, seconds = by_cone(coancestry, fit.breeding_values["breeding_value"].to_numpy(), male, 0.01)
        harness.beside("the contributions alone", summaries[0]["seconds"]["contributions"], "Clarabel", seconds)
        harness.row("their merit", f"{summaries[0]['optimum']['merit']:.6f}", f"Clarabel {merit:.6f}")
