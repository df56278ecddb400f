"""A simulated breeding programme: a deep pedigree in herds, of which a few animals are genotyped."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import WORK
from genomerit.compute.packed import Packed, pack_words
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import marker_table
from genomerit.data.pedigree import Pedigree
from genomerit.formats.genotypes.bed import write_bed

GENERATIONS, CHROMOSOMES, HERD_SIZE = 10, 29, 50
VARIANCE = 0.3


def pedigree(animals: int, family: int = 100) -> Pedigree:
    """Each sire has `family` offspring on average, by any female of his generation. One parent in 20 is unknown."""
    rng, size = np.random.default_rng(animals), animals // GENERATIONS
    own = np.arange(size * GENERATIONS)
    before = (own // size - 1) * size
    parents = before + np.array([2 * rng.integers(0, n, len(own)) for n in (max(size // family, 1), size // 2)])
    parents[1] += 1
    parents[(before < 0) | (rng.random(parents.shape) < 0.05)] = -1
    return Pedigree(np.array([f"A{k}" for k in own], object), *parents)


@dataclass(frozen=True)
class Programme:
    pedigree: Pedigree
    records: pd.DataFrame
    """Four in five animals after the first generation and before the last, in their dams' herds."""
    genotypes: Genotypes
    """A third are sires, and the rest are from the last three generations."""

    def pedigree_table(self) -> pd.DataFrame:
        ids = np.append(self.pedigree.ids, "0")
        return pd.DataFrame({"id": ids[:-1], "sire": ids[self.pedigree.sires], "dam": ids[self.pedigree.dams]})


def programme(animals: int, genotyped: int, markers: int) -> Programme:
    rng, tree = np.random.default_rng([animals, genotyped]), pedigree(animals)
    size = len(tree) // GENERATIONS
    years, herds = np.arange(len(tree)) // size, rng.integers(0, max(size // HERD_SIZE // 2, 1), len(tree))
    for year in range(1, GENERATIONS):
        stays = (years == year) & (tree.dams >= 0) & (rng.random(len(tree)) < 0.9)
        herds[stays] = herds[tree.dams[stays]]
    groups = herds * GENERATIONS + years
    values = tree.passed_down(rng.normal(size=len(tree)) * np.sqrt(VARIANCE * tree.mendelian_variances))
    trait = values + rng.normal(size=groups.max() + 1)[groups] + rng.normal(0, np.sqrt(1 - VARIANCE), len(tree))
    records = pd.DataFrame({"id": tree.ids, "herd_year": groups, "sex": np.arange(len(tree)) % 2, "trait": trait})
    records = records[(years > 0) & (years < GENERATIONS - 1) & (rng.random(len(tree)) < 0.8)]
    sires = np.unique(tree.sires)[1:][::-1][: genotyped // 3]
    young = rng.permutation(np.setdiff1d(np.flatnonzero(years >= GENERATIONS - 3), sires))
    chosen = np.sort(np.concatenate([sires, young[: genotyped - len(sires)]]))
    return Programme(tree, records, _dropped(tree, chosen, markers, rng))


def files(animals: int, genotyped: int, markers: int) -> Path:
    """A folder with genotypes.bed, pedigree.csv and phenotypes.csv, written once."""
    folder = WORK / f"programme-{animals}-{genotyped}x{markers}"
    if not (folder / "phenotypes.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        made = programme(animals, genotyped, markers)
        write_bed(made.genotypes, folder / "genotypes.bed")
        made.pedigree_table().to_csv(folder / "pedigree.csv", index=False)
        made.records.to_csv(folder / "phenotypes.csv", index=False, float_format="%.4f")
    return folder


def _dropped(tree: Pedigree, chosen: np.ndarray, markers: int, rng: np.random.Generator) -> Genotypes:
    """Genes dropped a chromosome at a time, with one crossover a meiosis."""
    kept = tree.ancestry(chosen)
    own, length, words = tree.take(kept), 16 * max(markers // CHROMOSOMES // 16, 1), []
    for _ in range(CHROMOSOMES):
        ancestral = np.packbits(rng.random((400, length)) < rng.uniform(0.05, 0.95, length), axis=1)
        haplotypes = ancestral[rng.integers(0, len(ancestral), (len(own), 2))]
        for generation in range(1, own.generations.max() + 1):
            for side, parents in enumerate((own.sires, own.dams)):
                born = np.flatnonzero((own.generations == generation) & (parents >= 0))
                first, parent = rng.integers(0, 2, len(born)), parents[born]
                before = np.arange(length // 8) < rng.integers(0, length // 8 + 1, (len(born), 1))
                haplotypes[born, side] = np.where(before, haplotypes[parent, first], haplotypes[parent, 1 - first])
        calls = np.unpackbits(haplotypes[np.searchsorted(kept, chosen)], axis=2).sum(axis=1, dtype=np.uint8)
        words.append(pack_words(np.ascontiguousarray(calls.T)))
    places = np.arange(CHROMOSOMES * length)
    where = {"chromosome": places // length + 1, "position": places % length + 1}
    table = marker_table(pd.DataFrame({"marker": places, **where, "allele": "A", "other_allele": "G"}))
    return Genotypes(tree.ids[chosen], table, Packed(np.concatenate(words), len(places)))
