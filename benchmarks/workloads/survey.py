"""Whole commands, and the same verbs in Python, on shapes that nothing was tuned to, each beside its peers."""

import math
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import genomerit
from benchmarks import harness, herds, peers
from genomerit.tasks.options.base import flag_of

SIZES = {
    "tiny": (200, 1000, 0),
    "mice": None,
    "medium": (3000, 50_000, 0),
    "wide": (1217, 671_220, 0),
    "tall": (20_000, 10_000, 0),
    "gvchap": (7549, 82_128, 0),
    "unlinked": (7549, 82_128, 0),
    "missing": (2000, 20_000, 0.1),
    "levels": (10_000, 2000, 0),
    "traits": (1000, 50_000, 0),
}
COMMANDS = ("qc", "convert", "relationship", "fit", "predict", "validate")
RECORDS_ONLY = ("levels", "traits")
"""Shapes that differ only in their records."""
PLINK = {
    "qc": "--maf 0.05 --geno 0.2 --mind 0.2 --hwe 1e-6 --make-bed --freq --missing --hardy --het",
    "convert": "--export vcf bgz",
    "relationship": "--make-grm-bin",
}
LEAST_PATIENCE = 10


def add_arguments(parser):
    parser.add_argument("shapes", nargs="+", choices=list(SIZES))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--mice", type=Path, metavar="DIR", help="the folder with mice.bed and phenotypes.csv")
    parser.add_argument("--shrink", type=int, default=1, help="divide the numbers of individuals and levels by this")
    parser.add_argument("--runs", type=int, default=2, help="report the quickest of so many: a first run may compile")
    parser.add_argument("--patience", type=float, default=math.inf, help="stop a peer at so many times our time")
    parser.add_argument("--peers", nargs="*", default=["plink2", "gaston", "rrBLUP", "GEMMA"])
    parser.add_argument("--no-python", action="store_true")


def run(arguments):
    wanted = {*arguments.commands, *(["fit"] if "predict" in arguments.commands else [])}
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
            job = job_of(shape, arguments, Path(scratch).resolve())
            for name in COMMANDS:
                if name in wanted and not (shape in RECORDS_ONLY and name in PLINK):
                    survey(f"{shape}: {name}", name, job, arguments, Path(scratch).resolve())


def job_of(shape, arguments, scratch):
    if shape == "mice":
        if arguments.mice is None:
            raise SystemExit("The mice need --mice DIR.")
        folder = arguments.mice.resolve()
        return peers.Job(folder / "mice.bed", folder / "phenotypes.csv", "body_weight")
    individuals, markers, missing = SIZES[shape]
    folder = herds.herd(individuals // arguments.shrink, markers, missing, shuffled=shape == "unlinked").resolve()
    bed, path, rng = folder / "genotypes.bed", scratch / "records.csv", np.random.default_rng(0)
    records = pd.read_csv(folder / "phenotypes.csv")
    traits = {f"trait{k}": records["polygenic"] + rng.normal(size=len(records)) * k / 20 for k in range(30)}
    pens = [f"pen{k // 2}" for k in rng.permutation(len(records))]
    records.assign(pen=pens, **(traits if shape == "traits" else {})).to_csv(path, index=False)
    return peers.Job(
        bed, path, ",".join(traits) if shape == "traits" else "trait", "pen" if shape == "levels" else "sex"
    )


def survey(label, name, job, arguments, scratch):
    model = (job.bed, job.records), {"trait": job.traits, "factor": job.factor}
    inputs, options = {
        "qc": ((job.bed,), {"max_missing": 0.2, "max_sample_missing": 0.2}),
        "fit": model,
        "predict": ((scratch / "fit", job.bed), {"reliabilities": False}),  # as plink2 has none
        "validate": model,
    }.get(name, ((job.bed,), {}))
    out = scratch / ("genotypes.vcf.gz" if name == "convert" else name)
    flags = [f"--no-{own}" if value is False else f"{flag_of(own)}={value}" for own, value in options.items()]

    def afresh(work):
        shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        return work()

    def verb():
        """With its tables in memory, where that is all a caller needs."""
        getattr(genomerit, name)(*inputs, **options, out=out if name == "convert" else None, quiet=True)

    command = (sys.executable, "-m", "genomerit", name, *inputs, *flags, "--out", out, "--quiet")
    ours = min((afresh(lambda: harness.timed(*command)) for _ in range(arguments.runs)), key=lambda own: own.seconds)
    notes = [f"{ours.gigabytes:.2f} GB"]
    if not arguments.no_python:
        once = (lambda: afresh(verb)) if name == "convert" else verb
        notes.append(f"Python {min(harness.seconds_of(once) for _ in range(arguments.runs)):.2f} s")
    harness.row(label, f"{ours.seconds:.2f} s", ", ".join(notes))
    limit = max(arguments.patience * ours.seconds, LEAST_PATIENCE)
    for peer, (program, commands) in rivals(name, job, scratch).items():
        if peer in arguments.peers and harness.peer(program):
            with tempfile.TemporaryDirectory(dir=scratch) as own:
                harness.race(ours.seconds, peer, commands(Path(own)), own, limit)


def rivals(name, job, scratch):
    """For each, the program that it needs, and its commands for a folder."""
    if name in PLINK:
        return {"plink2": ("plink2", lambda _: peers.plink2(job, *PLINK[name].split()))}
    if name == "predict":
        return {"plink2": ("plink2", lambda folder: peers.plink2_scores(job, scratch / "fit", folder))}
    repeats = 10 * (name == "validate")
    found = {
        "gaston": ("Rscript", lambda folder: peers.gaston(job, folder, repeats)),
        "rrBLUP": ("Rscript", lambda folder: peers.rrblup(job, folder, repeats)),
    }
    return found if repeats else found | {"GEMMA": ("gemma", lambda folder: peers.gemma(job, folder))}
