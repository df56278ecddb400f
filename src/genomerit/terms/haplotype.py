"""The multi-allelic haplotype coding of Da (2015): a block is a locus and its haplotypes are the alleles.

The most frequent haplotype is the reference. Each other one has a column: copies carried, less twice its frequency.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, offsets_of, ratio
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.features.base import Features
from genomerit.compute.features.labelled import REFERENCE, UNKNOWN, LabelMatrix, sum_by_label
from genomerit.data.blocks import Blocks, cut_blocks
from genomerit.data.genotypes import Genotypes
from genomerit.data.haplotypes import Dictionary, label_haplotypes
from genomerit.terms.coding import Coding, CodingSettings


@kernel
def _relabel(labels: Array, offsets: Indexes, new: Indexes) -> None:
    for block in range(len(labels)):
        own = new[offsets[block] :]
        for row in range(labels.shape[1]):
            for copy in range(2):
                labels[block, row, copy] = own[labels[block, row, copy]]


@dataclass(frozen=True, eq=False)
class _Slots:
    """A feature column for every label of every block: UNKNOWN, the reference, then the others."""

    counts: Indexes

    @property
    def offsets(self) -> Indexes:
        return offsets_of(np.maximum(self.counts, 1) + 1)

    @property
    def blocks(self) -> Indexes:
        return np.repeat(np.arange(len(self.counts)), np.diff(self.offsets))

    @property
    def labels(self) -> Indexes:
        return np.arange(self.offsets[-1]) - self.offsets[self.blocks]

    @property
    def real(self) -> Mask:
        """The columns that stand for a haplotype of the dictionary, in its order."""
        return np.asarray((self.labels != UNKNOWN) & (self.labels <= self.counts[self.blocks]))

    def rank(self, labels: Array, ties: Array) -> tuple[Indexes, Floats]:
        """Renumber `labels` in place, most frequent first and then by `ties`. Returns the order and the frequencies."""
        real, offsets = self.real, self.offsets
        block_of, copies = self.blocks[real], sum_by_label(labels, offsets, np.ones(labels.shape[1]))[real]
        order = np.lexsort((ties[real], -copies, block_of))
        new = np.full(len(real), UNKNOWN, np.intp)
        new[np.flatnonzero(real)[order]] = self.labels[real]
        _relabel(labels, offsets, new)
        return order, ratio(copies[order], np.bincount(block_of, copies)[block_of])

    def matrix(self, labels: Array, frequencies: Floats) -> LabelMatrix:
        means = np.zeros(self.offsets[-1])
        means[self.real] = 2 * frequencies
        means[self.offsets[:-1] + REFERENCE] = 0
        return LabelMatrix(labels, self.offsets, means)

    def expected_square(self, frequencies: Floats) -> float:
        p = frequencies[self.labels[self.real] != REFERENCE]
        return float(np.sum(2 * p * (1 - p)))


@dataclass(frozen=True, eq=False)
class HaplotypeCoding(Coding):
    name = "haplotype"
    heritable = True

    dictionary: Dictionary
    """Most frequent first within each block."""
    frequencies: Floats

    @classmethod
    def learn(cls, genotypes: Genotypes, settings: CodingSettings) -> tuple[Self, Features]:
        assert settings.blocks is not None
        labels, dictionary = label_haplotypes(genotypes, cut_blocks(genotypes, settings.blocks))
        slots = _Slots(dictionary.counts)
        # Ties go to a checksum of the carriers' IDs, which no order of rows or markers and no allele swap changes.
        # Haplotypes that still tie have the same carriers, so either gives the same relationships.
        codes = np.array([zlib.crc32(own.encode()) for own in genotypes.ids], float)
        order, frequencies = slots.rank(labels, sum_by_label(labels, slots.offsets, codes))
        _report_gaps(labels, genotypes.source)
        return cls(dictionary.reordered(order), frequencies), slots.matrix(labels, frequencies)

    @property
    def blocks(self) -> Blocks:
        return self.dictionary.blocks

    @property
    def columns(self) -> Indexes:
        """The feature column of each haplotype of the dictionary."""
        return np.flatnonzero(_Slots(self.dictionary.counts).real)

    def features(self, genotypes: Genotypes) -> Features:
        """A haplotype that training never showed has no effect of its own, so it counts as the reference."""
        labels, met = label_haplotypes(genotypes, self.blocks, self.dictionary)
        if unseen := int(np.sum(met.counts - self.dictionary.counts)):
            new = labels > self.dictionary.counts[:, None, None]
            progress.count("unseen_haplotypes", unseen)
            progress.count("unseen_haplotype_copies", int(new.sum()))
            labels[new] = REFERENCE
        return _Slots(self.dictionary.counts).matrix(labels, self.frequencies)

    def expected_square(self) -> float:
        return _Slots(self.dictionary.counts).expected_square(self.frequencies)

    def saved(self) -> dict[str, Any]:
        return {
            "block_names": self.blocks.names,
            "block_members": self.blocks.members,
            "block_offsets": self.blocks.offsets,
            "haplotype_counts": self.dictionary.counts,
            "haplotype_keys": self.dictionary.keys,
            "frequencies": self.frequencies,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        blocks = Blocks(saved["block_names"], saved["block_members"], saved["block_offsets"])
        return cls(Dictionary(blocks, saved["haplotype_counts"], saved["haplotype_keys"]), saved["frequencies"])


def labelled_features(labels: Array, source: str) -> tuple[Features, float]:
    """Features and their expected square from labels numbered as they first appear, which are overwritten.

    The rules are EPIHAP's. Of tied haplotypes, the last to appear is the reference. A pair with one unknown copy
    is unknown, but its other copy counts in the frequencies.
    """
    slots = _Slots(labels.max(axis=(1, 2)).astype(np.intp))
    _, frequencies = slots.rank(labels, -slots.labels)
    for pairs in labels:
        pairs[(pairs[:, 0] == UNKNOWN) | (pairs[:, 1] == UNKNOWN)] = UNKNOWN
    _report_gaps(labels, source)
    return slots.matrix(labels, frequencies), slots.expected_square(frequencies)


def _report_gaps(labels: Array, source: str) -> None:
    gaps = labels[..., 0].size - int(np.count_nonzero(labels[..., 0]))  # UNKNOWN is 0
    progress.count("unknown_haplotype_pairs", gaps)
    if (share := gaps / labels[..., 0].size) > 0.05:
        progress.warn(
            f"{share:.0%} of the haplotype pairs in {source} hold a missing call and count as average. "
            "Impute the calls, or use shorter blocks."
        )
