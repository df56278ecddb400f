"""The individuals of a model: those with genotypes first, in their order, and then their relatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Indexes
from genomerit.data.genotypes import Genotypes
from genomerit.data.pedigree import Pedigree
from genomerit.errors import InputError, some


@dataclass(frozen=True, eq=False)
class Cohort:
    ids: Array
    source: str
    genotypes: Genotypes | None = None
    pedigree: Pedigree | None = None
    """It holds every individual of the cohort, and may hold more."""

    @classmethod
    def of(cls, genotypes: Genotypes, pedigree: Pedigree | None = None) -> Self:
        """The genotyped individuals alone."""
        return cls(genotypes.ids, genotypes.source, genotypes, pedigree)

    @classmethod
    def with_relatives(cls, genotypes: Genotypes | None, pedigree: Pedigree) -> Self:
        """Everyone in the pedigree."""
        if genotypes is None:
            return cls(pedigree.ids, pedigree.source, None, pedigree)
        ids = np.concatenate([genotypes.ids, np.delete(pedigree.ids, pedigree.positions(genotypes.ids))])
        return cls(ids, f"{genotypes.source} or {pedigree.source}", genotypes, pedigree)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def genotyped(self) -> int:
        return self.genotypes.shape[0] if self.genotypes else 0

    @cached_property
    def positions(self) -> Indexes:
        """Of the individuals in the pedigree."""
        assert self.pedigree is not None
        return self.pedigree.positions(self.ids)

    def find(self, ids: Array) -> Indexes:
        """−1 for a stranger."""
        return np.asarray(pd.Index(self.ids, dtype=object).get_indexer(pd.Index(ids, dtype=object)), np.intp)


def with_founders(pedigree: Pedigree, ids: Array, what: str, source: str) -> Pedigree:
    """Individuals that the pedigree lacks join it with unknown parents. If it lacks them all, the IDs are at fault."""
    ids = pd.unique(ids[ids != ""])
    strangers = ids[pedigree.positions(ids) < 0]
    if not len(strangers):
        return pedigree
    if len(strangers) == len(ids):
        raise InputError(
            f"None of the {what} of {source} is in {pedigree.source}. Their IDs look like {some(ids[:2])}; the "
            f"pedigree's look like {some(pedigree.ids[:2])}. Make them the same."
        )
    progress.warn(
        f"{pedigree.source} lacks {len(strangers):,} of the {len(ids):,} {what} of {source}, so their parents count "
        f"as unknown: {some(strangers, 3)}."
    )
    progress.count("founders_added", len(strangers))
    return pedigree.including(strangers)
