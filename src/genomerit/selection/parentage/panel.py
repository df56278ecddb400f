"""The markers that parentage is judged on, and the conflicts of pairs and trios at them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from genomerit import progress
from genomerit.compute import conflicts, executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, ratio, sums_at
from genomerit.compute.features.coded import CodedMatrix
from genomerit.compute.packed import MISSING, Packed
from genomerit.data.genotypes import HETEROZYGOUS, Genotypes
from genomerit.data.markers import map_order
from genomerit.errors import some

LEAST_MAF = 0.1
"""At rarer alleles, strangers conflict hardly more often than errors make a parent do."""
_MOST_MARKERS = 16_384
_LEAST_PAIRS, _MOST_PAIRS = 20, 2000
_EXCESS, _EXCESS_SHARE, _BY_CHANCE = 3, 0.01, 1e-6
_USUAL_CHROMOSOMES = 15  # where the markers have no map
_SAMPLE = 512
_WORDS_A_PASS = 512


def _frequencies(calls: Packed) -> tuple[Floats, Array]:
    """Of the counted allele, and the number of calls made."""
    made = calls.counts[:, :MISSING].sum(axis=1)
    return ratio(calls.counts[:, :MISSING] @ np.arange(MISSING), 2 * made), made


def informative_markers(genotypes: Genotypes, usable: Mask) -> Indexes:
    """The most variable and most often called, in map order."""
    p, made = _frequencies(genotypes.calls)
    chosen = usable & (np.minimum(p, 1 - p) >= LEAST_MAF)
    chosen[np.argsort(-(chosen * p * (1 - p) * made), kind="stable")[_MOST_MARKERS:]] = False
    order = map_order(genotypes.markers)
    return np.flatnonzero(chosen) if order is None else order[chosen[order]]


def sound_markers(genotypes: Genotypes, usable: Mask, pairs: Indexes) -> Mask:
    """Less the markers, and any undeclared sex chromosome, at which recorded pairs conflict far more than elsewhere."""
    if len(pairs) < _LEAST_PAIRS:
        return usable
    p = _frequencies(genotypes.calls)[0]
    common = np.minimum(p, 1 - p) >= LEAST_MAF

    def tallied(chosen: Indexes) -> Array:
        spread = chosen[:: -(-len(chosen) // _MOST_PAIRS)]
        return np.asarray(usable * conflicts.conflicts_by_marker(genotypes.calls, spread))

    def excessive(counts: Array, trials: Array, usual: float) -> Mask:
        return np.asarray((counts > 0) & (pdtrc(counts - 1, trials * (_EXCESS * usual + _EXCESS_SHARE)) < _BY_CHANCE))

    codes, labels = pd.factorize(genotypes.markers["chromosome"])
    counts, trials = (sums_at(codes, own * common) for own in tallied(pairs))
    if not trials.any():
        return usable
    usual = float(np.median(ratio(counts, trials)[trials > 0]))
    if (odd := excessive(counts, trials, usual)).any():
        progress.warn(
            f"Recorded parents conflict far more on chromosome {some(labels[odd])} than on the others, so it was left "
            "out of the verdicts. If it is a sex chromosome, name it with --sex-chromosomes."
        )
    kept = usable & ~odd[codes]
    # One wrong call in a sire conflicts with many of his offspring, and says nothing about the marker.
    opposed, tested = tallied(pairs[np.unique(pairs[:, 1], return_index=True)[1]])
    faulty = kept & excessive(opposed, tested, usual)
    progress.drop("markers", "conflicts in many recorded pairs", genotypes.markers["marker"].to_numpy()[faulty])
    return np.asarray(kept & ~faulty)


def stranger_chances(calls: Packed) -> Floats:
    """For each row, the share of its calls at which someone drawn at random is the opposing homozygote."""
    p, made = _frequencies(calls)
    # Observed homozygotes would do in a large sample, but a single family shows none that oppose its own.
    inbreeding = max(1 - float(ratio(calls.counts[:, HETEROZYGOUS].sum(), np.sum(2 * p * (1 - p) * made))), 0)
    opposing = np.zeros((calls.columns, 4))
    opposing[:, [0, 2]] = np.column_stack([p**2, (1 - p) ** 2]) + (inbreeding * p * (1 - p))[:, None]
    sums = CodedMatrix(calls, opposing).multiply(np.ones(calls.columns))
    return ratio(sums, calls.columns - calls.row_counts(MISSING))


@dataclass(frozen=True, eq=False)
class Panel:
    calls: Packed
    chromosomes: int = _USUAL_CHROMOSOMES

    @classmethod
    def of(cls, genotypes: Genotypes, usable: Mask) -> Self:
        chosen = informative_markers(genotypes, usable)
        sizable = int(np.sum(genotypes.markers["chromosome"].iloc[chosen].value_counts() > len(chosen) / 200))
        return cls(genotypes.calls.take_columns(chosen), sizable if sizable > 1 else _USUAL_CHROMOSOMES)

    @cached_property
    def planes(self) -> Array:
        return conflicts.bit_planes(self.calls, np.ones(self.calls.columns, np.bool_))

    @cached_property
    def sample(self) -> "Panel":
        """Enough of the markers, from all over the genome, to rule out most individuals."""
        return Panel(self.calls.take_columns(np.arange(0, self.calls.columns, self.calls.columns // _SAMPLE + 1)))

    @cached_property
    def chances(self) -> Floats:
        return stranger_chances(self.calls)

    def pairs(self, children: Array, parents: Array) -> pd.DataFrame:
        """`conflicts.PAIR_COUNTS`, with the conflicts `expected` of strangers, and `exposure`, which times the error
        rate gives those expected of a true parent."""
        counts = conflicts.count_conflicts(self.planes, np.column_stack([children, parents]))
        table = pd.DataFrame(counts, columns=conflicts.PAIR_COUNTS).assign(child=children, parent=parents)
        low, high = np.sort([self.chances[children], self.chances[parents]], axis=0)
        return table.assign(
            expected=table["shared"] * low * np.minimum(ratio(high, self.chances.mean()), 1),
            exposure=table["shared"] - (table["child_hets"] + table["parent_hets"]) / 2,
        )

    def trios(self, children: Array, sires: Array, dams: Array) -> pd.DataFrame:
        """`conflicts.TRIO_COUNTS`, with `expected` and `exposure` as for pairs, but of the `unexplained` calls.

        Where the child is heterozygous and one parent is not, a false second parent lacks the other allele a quarter
        of the time, even if it is the child's full sib or offspring.
        """
        counts = conflicts.count_conflicts(self.planes, np.column_stack([children, sires, dams]))
        table = pd.DataFrame(counts, columns=conflicts.TRIO_COUNTS)
        crossed = np.maximum(table["from_sire"], table["from_dam"]) / 4
        return table.assign(
            expected=np.where(sires == dams, table["shared"] * self.chances[sires], crossed),
            exposure=(table["alike"] + table["from_sire"] + table["from_dam"]) / 2,
        )


def total_conflicts(calls: Packed, markers: Mask, *cases: Indexes) -> list[Array]:
    """For each array of pairs or trios, (cases, 2): their conflicts at all these markers, and how many are called."""
    totals = [np.zeros((len(own), 2), np.int64) for own in cases]
    for words in executor.spans(len(calls.words) if any(map(len, cases)) else 0, _WORDS_A_PASS):
        planes = conflicts.bit_planes(calls, markers, words)
        for total, own in zip(totals, cases, strict=True):
            total += conflicts.count_conflicts(planes, own)[:, :2]
    return totals
