"""A pedigreed herd with genotyping errors and wrongly recorded sires, and how well `parentage` mends it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import genomerit as gm
from genomerit.compute.packed import MISSING, Packed, pack_words
from genomerit.simulation.population import Design, breed


def miscalled(genotypes, errors, missing, rng):
    """A wrong call is either of the other two genotypes."""
    words = []
    for start in range(0, genotypes.shape[1], 1024):
        codes = genotypes.calls.codes(slice(start, start + 1024))
        flat = codes.reshape(-1)
        wrong, absent = (
            rng.choice(flat.size, rng.binomial(flat.size, own), replace=False) for own in (errors, missing)
        )
        flat[wrong] = (flat[wrong] + rng.integers(1, 3, len(wrong))) % 3
        flat[absent] = MISSING
        words.append(pack_words(codes))
    return replace(genotypes, calls=Packed(np.concatenate(words), genotypes.shape[1]), phase=None)


@dataclass(frozen=True)
class Case:
    individuals: int = 2000
    markers: int = 10_000
    chromosomes: int = 25
    errors: float = 0.005
    missing: float = 0.0
    wrong: float = 0.05
    dams: bool = True
    """Whether the dams' genotypes can be used."""
    ungenotyped_sires: float = 0.1
    sexes: bool = True
    effective_size: int = 100

    def drawn(self, seed):
        """The genotypes, the recorded pedigree and the true one. A wrong sire is another of the same generation."""
        rng = np.random.default_rng(seed)
        layout = {"generations": 4, "sires": 20, "maf": 0.05, "effective_size": self.effective_size, "history": 20}
        population = breed(Design(self.individuals, self.chromosomes, self.markers // self.chromosomes, **layout), rng)
        truth = population.pedigree
        recorded = truth.drop(columns=["generation", *([] if self.sexes else ["sex"])])
        for row in np.flatnonzero((rng.random(len(truth)) < self.wrong) & (truth["sire"] != "")):
            used = truth.loc[truth["generation"] == truth["generation"][row], "sire"].unique()
            recorded.loc[row, "sire"] = rng.choice([own for own in used if own != truth["sire"][row]])
        sires = [own for own in truth["sire"].unique() if own and rng.random() < self.ungenotyped_sires]
        absent = truth["id"].isin([*sires, *([] if self.dams else truth["dam"])])
        genotypes = population.genotypes.take_individuals(np.flatnonzero(~absent))
        return miscalled(genotypes, self.errors, self.missing, rng), recorded, truth

    def scored(self, seed):
        genotypes, recorded, truth = self.drawn(seed)
        table = gm.parentage(genotypes, pedigree=recorded, quiet=True).parentage
        true = (
            truth.set_index("id")[["sire", "dam"]].stack()[pd.MultiIndex.from_frame(table[["id", "role"]])].to_numpy()
        )
        tested, right = table["conflicts"].notna(), table["recorded"] == true
        findable = ~right & table["id"].isin(genotypes.ids) & np.isin(true, genotypes.ids)
        counts = {
            "true": tested & right,
            "true excluded": right & (table["verdict"] == "excluded"),
            "true untested": tested & right & (table["verdict"] == "untested"),
            "wrong": tested & ~right,
            "wrong excluded": ~right & (table["verdict"] == "excluded"),
            "wrong confirmed": ~right & (table["verdict"] == "confirmed"),
            "findable": findable,
            "found": findable & (table["proposed"] == true),
            "false proposals": (table["proposed"] != "") & (table["proposed"] != true),
        }
        return {name: int(own.sum()) for name, own in counts.items()}
