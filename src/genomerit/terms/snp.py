"""Additive and dominance codings of single markers (Da et al. 2014, as used by Prakapenka et al. 2020).

With q the frequency of the counted allele and p = 1 − q. A missing call is coded 0, which is the mean.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Floats, Mask, ratio
from genomerit.compute.features.base import Features
from genomerit.compute.features.coded import CentredCounts, CodedMatrix
from genomerit.compute.features.floating import FloatMatrix
from genomerit.compute.packed import MISSING
from genomerit.data.genotypes import Genotypes
from genomerit.data.markers import on_chromosomes
from genomerit.errors import InputError
from genomerit.terms.coding import Coding, CodingSettings

_LEAST_NONLINEAR_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class MarkerCoding(Coding):
    frequencies: Floats
    used: Mask
    """The other markers' columns are zero."""
    ploidy: int = 2

    def heterozygosities(self) -> Floats:
        q = self.frequencies[self.used]
        return self.ploidy * q * (1 - q)

    def saved(self) -> dict[str, Any]:
        return {"frequencies": self.frequencies, "used": self.used, "ploidy": self.ploidy}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["frequencies"], saved["used"], saved["ploidy"])


class AdditiveCoding(MarkerCoding):
    """Copies of the counted allele less their mean: 2q, or q times the ploidy."""

    name = "additive"
    heritable = True

    @classmethod
    def learn(cls, genotypes: Genotypes, settings: CodingSettings) -> tuple[Self, Features]:
        coding = cls(genotypes.frequencies(), genotypes.varies(), genotypes.ploidy)
        return coding, coding.features(genotypes)

    def features(self, genotypes: Genotypes) -> Features:
        if genotypes.ploidy != self.ploidy:
            raise InputError(
                f"The model is for ploidy {self.ploidy}, but {genotypes.source} was read with ploidy "
                f"{genotypes.ploidy}. Check the file and --ploidy."
            )
        means = self.ploidy * self.frequencies
        if amounts := genotypes.amounts:
            stored = np.ascontiguousarray(amounts.stored)
            return FloatMatrix(stored, genotypes.calls, self.used / amounts.steps, np.where(self.used, means, 0))
        return CentredCounts.of(genotypes.calls, means, self.used)

    def expected_square(self) -> float:
        return float(self.heterozygosities().sum())


class DominanceCoding(MarkerCoding):
    """−2q², 2pq and −2p² for 0, 1 and 2 copies. Sex chromosomes stay out: one sex cannot be heterozygous there."""

    name = "dominance"
    heritable = False

    @classmethod
    def learn(cls, genotypes: Genotypes, settings: CodingSettings) -> tuple[Self, Features]:
        genotypes.require_calls("Dominance")
        sex_linked = on_chromosomes(genotypes.markers, settings.sex_chromosomes)
        progress.drop("markers from the dominance term", "sex chromosome", genotypes.markers["marker"][sex_linked])
        coding = cls(genotypes.frequencies(), genotypes.varies() & ~sex_linked)
        if coding.used.any() and coding.nonlinear_share(genotypes) < _LEAST_NONLINEAR_SHARE:
            raise InputError(
                f"Dominance cannot be told from additive effects in {genotypes.source}: its markers show only two of "
                "the three genotypes, or nearly so, as in inbred lines or a backcross. Take dominance out of --terms."
            )
        return coding, coding.features(genotypes)

    def _values(self) -> Floats:
        q = self.frequencies[self.used]
        values = np.zeros((len(self.used), 4))
        values[self.used, :MISSING] = np.column_stack([-2 * q**2, 2 * q * (1 - q), -2 * (1 - q) ** 2])
        return values

    def features(self, genotypes: Genotypes) -> Features:
        genotypes.require_calls("Dominance")
        return CodedMatrix(genotypes.calls, self._values())

    def expected_square(self) -> float:
        return float(np.sum(self.heterozygosities() ** 2))

    def nonlinear_share(self, genotypes: Genotypes) -> float:
        """The share of the coding's sum of squares that no line in the dosage explains.

        The contrast (1, −2, 1) of the codes is −2 for any q, which leaves 4 / (1/n₀ + 4/n₁ + 1/n₂) a marker.
        """
        counts = genotypes.calls.counts.astype(np.float64)
        n0, n1, n2 = counts[self.used, :MISSING].T
        unexplained = ratio(4 * n0 * n1 * n2, n1 * n2 + 4 * n0 * n2 + n0 * n1)
        return float(unexplained.sum() / np.sum(counts * self._values() ** 2))
