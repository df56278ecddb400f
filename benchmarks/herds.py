"""Simulated herds for the workloads, written once and kept in the work folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import WORK
from genomerit.compute.packed import MISSING, Packed, pack_words
from genomerit.formats.genotypes.bed import write_bed
from genomerit.formats.genotypes.vcf import write_vcf
from genomerit.simulation.population import Design, breed
from genomerit.simulation.traits import Architecture, simulate_traits
from genomerit.tasks.options.simulating import PRESETS

CHROMOSOMES = 29


def add_size(parser, individuals: int, markers: int) -> None:
    parser.add_argument("--individuals", type=int, default=individuals)
    parser.add_argument("--markers", type=int, default=markers)
    parser.add_argument("--missing", type=float, default=0.0, help="the share of calls that are missing")


def simulated(individuals: int, markers: int, missing: float = 0.0):
    """Genotypes and records."""
    rng = np.random.default_rng([individuals, markers])
    layout = {"chromosomes": CHROMOSOMES, "markers": -(-markers // CHROMOSOMES), "generations": 4}
    population = breed(Design(individuals, **PRESETS["livestock"] | layout), rng)
    genotypes = population.genotypes
    if genotypes.shape[1] > markers:
        genotypes = genotypes.take_markers(np.arange(markers))
    population = replace(population, genotypes=genotypes)
    few = Architecture([0.4], min(200, markers // 2), dominance=[0.1], haplotype_share=0.25, sex_effect=1)
    many = Architecture([0.5], min(5000, markers // 2), sex_effect=1)
    records = simulate_traits(population, few, rng).records.drop(columns="generation")
    records["polygenic"] = simulate_traits(population, many, rng).records["trait"]
    if missing:
        sizes = np.diff([*range(0, markers, 1024), markers])
        gaps = np.concatenate([pack_words(MISSING * (rng.random((size, individuals)) < missing)) for size in sizes])
        calls, phase = Packed(genotypes.calls.words | gaps, markers), Packed(genotypes.phase.words & ~gaps, markers)
        genotypes = replace(genotypes, calls=calls, phase=phase)
    return genotypes, records


def herd(individuals: int, markers: int, missing: float = 0.0, vcf: bool = False, shuffled: bool = False) -> Path:
    """A folder with genotypes.bed, genotypes.vcf.gz if asked, and phenotypes.csv (id, sex, trait, polygenic)."""
    folder = WORK / f"herd-{individuals}x{markers}-{missing:g}{'-shuffled' * shuffled}"
    if (folder / "phenotypes.csv").exists() and (not vcf or (folder / "genotypes.vcf.gz").exists()):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    genotypes, records = simulated(individuals, markers, missing)
    if shuffled:  # so that neighbouring markers are not linked
        order = np.random.default_rng(0).permutation(markers)
        genotypes = replace(genotypes.take_markers(order), markers=genotypes.markers)
    write_bed(genotypes, folder / "genotypes.bed")
    if vcf:
        write_vcf(genotypes, folder / "genotypes.vcf.gz")
    records.to_csv(folder / "phenotypes.csv", index=False)
    return folder
