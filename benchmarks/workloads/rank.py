"""`rank` on many animals and traits, beside the time that pandas takes to read their breeding values."""

import shutil
import sys

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import harness
from genomerit.formats.tabular.tables import write_table


def add_arguments(parser):
    parser.add_argument("--animals", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--traits", type=int, default=30)


def made_up_fit(animals, traits):
    """A folder with a fit's columns and random numbers, written a trait at a time."""
    folder, rng = harness.WORK / f"values-{animals}x{len(traits)}", np.random.default_rng(0)
    if (folder / "done").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    ids = np.array([f"A{k}" for k in range(animals)], object)

    def values(trait):
        value, sure = rng.normal(size=animals), rng.random(animals)
        columns = ["breeding_value", "reliability", "total", "total_reliability", "pedigree", "pedigree_reliability"]
        return pd.DataFrame(
            {"id": ids, "trait": trait, "records": 1, **dict(zip(columns, [value, sure] * 3, strict=True))}
        )

    variances = pd.DataFrame({"trait": traits, "term": "pedigree", "variance": 1.0})
    summary = {"program": "genomerit", "command": "fit", "model": "made up", "traits": {}, "seconds": {}}
    tables = {"breeding_values": values(traits[0]), "variances": variances}
    gm.Results(tables, summary | {"options": {"report": False}}).save(folder)
    with (folder / "breeding_values.csv").open("ab") as whole:
        for trait in traits[1:]:
            write_table(values(trait), part := folder / "part.csv")
            whole.write(part.read_bytes().partition(b"\n")[2])
            part.unlink()
    (folder / "done").touch()
    return folder


def run(arguments):
    traits = [f"trait{k}" for k in range(arguments.traits)]
    for animals in arguments.animals:
        folder = made_up_fit(animals, traits)
        command, label = ("rank", folder, "--index", ",".join(traits)), f"{animals:,} animals, {len(traits)} traits"
        own = harness.genomerit(*command, "--no-xlsx")
        harness.row(
            label, f"{own.seconds:.2f} s", f"{own.gigabytes:.2f} GB, {own.summary['seconds']['read']:.1f} s reading"
        )
        reading = (
            f"import pandas\nfor _ in pandas.read_csv({str(folder / 'breeding_values.csv')!r}, chunksize=10**6): pass"
        )
        harness.race(own.seconds, "pandas.read_csv alone", [(sys.executable, "-c", reading)], folder)
        own = harness.genomerit(*command)
        harness.row("  with ranking.xlsx", f"{own.seconds:.2f} s", f"{own.gigabytes:.2f} GB")
