"""The last generation as it would reach a breeder: without records, with a laboratory's errors and a herd book's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Mask
from genomerit.compute.packed import MISSING, Packed, pack_words
from genomerit.data.genotypes import Genotypes
from genomerit.errors import InputError
from genomerit.simulation.population import Population

_WRONG_CALLS, _MISSING_CALLS, _MISSING_IF_FAILED, _WRONG_SIRES = 0.005, 0.01, 0.4, 0.05
_FIRST_BIRTHS, _YEARS_A_GENERATION, _DAYS_OF_BIRTHS = 2016, 2, 90
_MARKERS_A_PIECE = 1024


@dataclass(frozen=True, eq=False)
class Batch:
    young: Mask
    """Which of the population are in it."""
    genotypes: Genotypes
    herd_book: pd.DataFrame
    """The whole population's pedigree as it was recorded, with birth dates."""

    @classmethod
    def draw(cls, population: Population, rng: np.random.Generator) -> Self:
        generations = population.pedigree["generation"].to_numpy()
        if (young := generations == generations.max()).all():
            raise InputError("--lab sends the last generation to a laboratory, so it needs --generations 2 or more.")
        called = _called(population.genotypes.take_individuals(np.flatnonzero(young)), rng)
        years = np.datetime64(str(_FIRST_BIRTHS)) + _YEARS_A_GENERATION * (generations - 1)
        births = years.astype("datetime64[D]") + rng.integers(0, _DAYS_OF_BIRTHS, len(years))
        sires = population.pedigree["sire"].to_numpy(object).copy()
        used = pd.unique(sires[young])
        for row in rng.permutation(np.flatnonzero(young))[: round(_WRONG_SIRES * young.sum()) if len(used) > 1 else 0]:
            sires[row] = rng.choice(used[used != sires[row]])
        return cls(young, called, population.pedigree.assign(sire=sires, birth=births.astype(str)))


def _called(true: Genotypes, rng: np.random.Generator) -> Genotypes:
    """Unphased, and with one sample that failed."""
    size, parts = true.shape[0], []
    missing = np.where(np.arange(size) == rng.integers(size), _MISSING_IF_FAILED, _MISSING_CALLS)
    for start in range(0, true.shape[1], _MARKERS_A_PIECE):
        codes = true.calls.codes(slice(start, start + _MARKERS_A_PIECE))
        wrong = rng.random(codes.shape) < _WRONG_CALLS
        codes[wrong] = (codes[wrong] + rng.integers(1, 3, wrong.sum())) % 3
        codes[rng.random(codes.shape) < missing] = MISSING
        parts.append(pack_words(codes))
    return Genotypes(true.ids, true.markers, Packed(np.concatenate(parts), true.shape[1]), source="the laboratory")
