"""`predict` for new candidates from each shape of genotypes and each kind of model, beside plink2's --score."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

import genomerit as gm
from benchmarks import harness, herds, peers, programmes
from genomerit.formats.genotypes.bed import write_bed
from genomerit.formats.genotypes.vcf import write_vcf

TRAITS = [f"trait{k}" for k in range(30)]


@dataclass(frozen=True)
class Case:
    candidates: int = 2000
    markers: int = 50_000
    missing: float = 0
    training: int = 1000
    model: dict = field(default_factory=dict)


CASES = {
    "plain": Case(),
    "wide": Case(1217, 671_220, training=600),
    "tall": Case(20_000, 10_000, training=2000),
    "missing": Case(2000, 20_000, 0.1, 2000),
    "traits": Case(1000, model={"trait": TRAITS}),
    "shuffled": Case(),
    "haplotypes": Case(model={"terms": ["additive", "haplotype"], "blocks": "20snp"}),
    "kernels": Case(model={"terms": ["additive", "epistasis-aa", "gaussian"]}),
    "bayes": Case(model={"method": "bayes-cpi", "burn_in": 100, "samples": 400, "variances": None}),
    "smaller-chip": Case(300, 2900, training=300),
    "pedigree": Case(310_000, 5000, training=2000),
    "single-step": Case(310_000, 5000, training=2000),
}


def add_arguments(parser):
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--shrink", type=int, default=1, help="divide the numbers of individuals by this")


def run(arguments):
    harness.row("candidates × markers, from so many", "values", "and with reliabilities")
    for name in arguments.cases:
        case = CASES[name]
        case = replace(case, candidates=case.candidates // arguments.shrink, training=case.training // arguments.shrink)
        with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
            scratch = Path(folder).resolve()
            given = (by_relatives if name in ("pedigree", "single-step") else by_markers)(name, case, scratch)
            # The first run may compile.
            sure = min((harness.genomerit("predict", scratch / "fit", *given) for _ in range(2)), key=seconds)
            bare = harness.genomerit("predict", scratch / "fit", *given, "--no-reliabilities")
            label = f"{name}, {case.candidates:,} × {case.markers:,}, {case.training:,}"
            harness.row(label, f"{bare.seconds:.2f} s", f"{sure.seconds:.2f} s, {sure.gigabytes:.2f} GB")
            if name in ("plain", "wide", "tall", "missing", "traits", "bayes") and harness.peer("plink2"):
                commands = peers.plink2_scores(peers.Job(given[0], scratch), scratch / "fit", scratch)
                harness.race(bare.seconds, "plink2", commands, scratch)


def seconds(timing):
    return timing.seconds


def fit(genotypes, records, scratch, **model):
    known = dict.fromkeys([*model.get("terms", ["additive"]), "residual"], 0.5)
    model = {"trait": "trait", "variances": known, "reliabilities": False} | model
    gm.fit(genotypes, records, **model, out=scratch / "fit", report=False, quiet=True)


def by_markers(name, case, scratch):
    """The training individuals have other IDs, so no work is saved by knowing the candidates already."""
    phased = name in ("haplotypes", "smaller-chip")
    folder = herds.herd(case.candidates, case.markers, case.missing, vcf=phased).resolve()
    file = folder / ("genotypes.vcf.gz" if phased else "genotypes.bed")
    herd, records = gm.read_genotypes(file, quiet=True), pd.read_csv(folder / "phenotypes.csv")[: case.training]
    rng, older = np.random.default_rng(0), herd.take_individuals(herd.find(records["id"].to_numpy(object)))
    records = records.assign(id="old_" + records["id"], **{own: rng.permutation(records["trait"]) for own in TRAITS})
    fit(replace(older, ids=records["id"].to_numpy(object)), records, scratch, **case.model)
    if name == "shuffled":
        write_bed(shuffled(herd, rng), file := scratch / "other.bed")
    if name == "smaller-chip":
        write_vcf(herd.take_markers(np.arange(0, case.markers, 2)), file := scratch / "other.vcf.gz")
    return [file]


def shuffled(genotypes, rng):
    swap, table = rng.random(genotypes.shape[1]) < 0.5, genotypes.markers.copy()
    table.loc[swap, ["allele", "other_allele"]] = table.loc[swap, ["other_allele", "allele"]].to_numpy()
    swapped = gm.Genotypes(genotypes.ids, table, genotypes.recoded(swap, swap & False).calls)
    return swapped.take_markers(rng.permutation(len(swap)))


def by_relatives(name, case, scratch):
    """The last generation is new. The pedigree has `candidates` animals, of which `training` are genotyped."""
    folder = programmes.files(case.candidates, case.training, case.markers)
    pedigree = pd.read_csv(folder / "pedigree.csv", dtype=str)
    older = pedigree[: len(pedigree) * (programmes.GENERATIONS - 1) // programmes.GENERATIONS]
    model = {"pedigree": older, "factor": ["herd_year", "sex"]}
    if name == "pedigree":
        fit("none", folder / "phenotypes.csv", scratch, terms=["pedigree"], **model)
        return ["none", "--pedigree", folder / "pedigree.csv"]
    herd = gm.read_genotypes(folder / "genotypes.bed", quiet=True)
    known = pd.Index(herd.ids).isin(older["id"])
    fit(herd.take_individuals(np.flatnonzero(known)), folder / "phenotypes.csv", scratch, **model)
    write_bed(herd.take_individuals(np.flatnonzero(~known)), scratch / "young.bed")
    return [scratch / "young.bed", "--pedigree", folder / "pedigree.csv"]
