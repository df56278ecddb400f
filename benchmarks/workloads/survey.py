"""Whole commands on shapes that nothing was tuned to, each beside plink2, gaston or the BLAS limit."""

import json
import resource
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness, herds
from benchmarks.workloads.qc import REPORTS
from genomerit.compute.resources import usable_cores

SIZES = {
    "tiny": (200, 1000, 0),
    "mice": None,
    "wide": (1217, 671_220, 0),
    "tall": (20_000, 10_000, 0),
    "gvchap": (7549, 82_128, 0),
    "missing": (2000, 20_000, 0.1),
    "levels": (10_000, 2000, 0),
    "traits": (1000, 50_000, 0),
}
COMMANDS = ("qc", "convert", "relationship", "fit", "predict", "validate")
MODELS_ONLY = ("levels", "traits")
"""Shapes that differ only in their records."""
GASTON = """
suppressMessages(library(gaston))
x <- read.bed.matrix("{prefix}", verbose = FALSE)
records <- read.csv("{records}")
records <- records[match(x@ped$id, records[[1]]), ]
standardize(x) <- "p"
K <- GRM(x, autosome.only = FALSE)
for (trait in strsplit("{traits}", ",")[[1]])
  write.csv(lmm.aireml(records[[trait]], model.matrix(~ {factor}, records), K = K, verbose = FALSE)$BLUP_omega, trait)
"""


@dataclass(frozen=True)
class Case:
    bed: Path
    records: Path
    traits: str = "trait"
    factor: str = "sex"


def add_arguments(parser):
    parser.add_argument("shapes", nargs="+", choices=list(SIZES))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS[:-1])
    parser.add_argument("--mice", type=Path, metavar="DIR", help="the folder with mice.bed and phenotypes.csv")
    parser.add_argument("--shrink", type=int, default=1, help="divide the numbers of individuals and levels by this")
    parser.add_argument("--gaston", action="store_true", help="time it too: minutes on all but the smallest shapes")
    parser.add_argument("--runs", type=int, default=1, help="report the last of so many: a first run may compile")
    parser.add_argument("--alone", action="store_true", help="time no peer")


def run(arguments):
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
            survey(shape, case_of(shape, arguments, Path(scratch).resolve()), arguments, Path(scratch).resolve())


def case_of(shape, arguments, scratch):
    if shape == "mice":
        if arguments.mice is None:
            raise SystemExit("The mice need --mice DIR.")
        return Case(arguments.mice.resolve() / "mice.bed", arguments.mice.resolve() / "phenotypes.csv", "body_weight")
    individuals, markers, missing = SIZES[shape]
    folder = herds.herd(individuals // arguments.shrink, markers, missing).resolve()
    bed, path, rng = folder / "genotypes.bed", scratch / "records.csv", np.random.default_rng(0)
    records = pd.read_csv(folder / "phenotypes.csv")
    traits = {f"trait{k}": records["polygenic"] + rng.normal(size=len(records)) * k / 20 for k in range(30)}
    pens = [f"pen{k // 2}" for k in rng.permutation(len(records))]
    records.assign(pen=pens, **traits).to_csv(path, index=False)
    return Case(bed, path, ",".join(traits) if shape == "traits" else "trait", "pen" if shape == "levels" else "sex")


def survey(shape, case, arguments, scratch):
    model, fitted = (case.records, "--trait", case.traits, "--factor", case.factor), scratch / "fit"
    ours = {
        "qc": ("qc", case.bed, "--max-missing", 0.2, "--max-sample-missing", 0.2, "--out", scratch / "qc"),
        "convert": ("convert", case.bed, "--out", scratch / "genotypes.vcf.gz"),
        "relationship": ("relationship", case.bed, "--out", scratch / "relationship"),
        "fit": ("fit", case.bed, *model, "--out", fitted),
        "predict": ("predict", fitted, case.bed, "--out", scratch / "predict"),
        "validate": ("validate", case.bed, *model, "--out", scratch / "validate"),
    }
    plink = {
        "qc": ("--maf", 0.05, "--geno", 0.2, "--mind", 0.2, "--hwe", 1e-6, "--make-bed", *REPORTS),
        "convert": ("--export", "vcf", "bgz"),
        "relationship": ("--make-grm-bin",),
    }
    wanted = {*arguments.commands, *(["fit"] if "predict" in arguments.commands else [])}
    for name in (own for own in COMMANDS if own in wanted and not (shape in MODELS_ONLY and own in plink)):
        for _ in range(arguments.runs):
            (scratch / "genotypes.vcf.gz").unlink(missing_ok=True)
            before = processor_seconds()
            timing = harness.timed(sys.executable, "-m", "genomerit", *ours[name], "--quiet")
        used, label = processor_seconds() - before, f"{shape}: {name}"
        harness.row(label, f"{timing.seconds:.2f} s", f"{used:.1f} s of processor, {timing.gigabytes:.2f} GB")
        if name != "convert":
            stages = json.loads((ours[name][-1] / "summary.json").read_text())["seconds"]
            harness.row("", "", ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in stages.items()))
        if arguments.alone:
            continue
        if name in plink and harness.peer("plink2"):
            common = ("--bfile", case.bed.with_suffix(""), "--chr-set", herds.CHROMOSOMES, "--threads", usable_cores())
            theirs = harness.timed("plink2", *common, *plink[name], cwd=scratch)
            harness.beside("", timing.seconds, "plink2", theirs.seconds)
        if name == "fit":
            harness.beside("", timing.seconds, "BLAS (S + I a trait)", blas_seconds(case))
            if arguments.gaston and shutil.which("Rscript"):
                code = GASTON.format(prefix=case.bed.with_suffix(""), **vars(case))
                harness.beside("", timing.seconds, "gaston", harness.r_script(code).seconds)


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@cache
def blas_units():
    return harness.syrk_seconds(2000, 4000) / (2000**2 * 4000), harness.inversion_seconds(2500) / 2500**3


def blas_seconds(case):
    """One float64 syrk, and an inversion for each trait, scaled up from small ones."""
    individuals, markers = (len(case.bed.with_suffix(own).read_text().splitlines()) for own in (".fam", ".bim"))
    syrk, inversion = blas_units()
    return syrk * individuals**2 * markers + inversion * individuals**3 * len(case.traits.split(","))
