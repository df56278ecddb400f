"""Each individual's missing calls and heterozygotes among chosen markers, in one pass."""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Mask
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.packed import Packed


@inline
def _bits(low_bits: np.uint32) -> np.uint32:
    """How many are set, where only the low bit of each pair can be."""
    fours = np.uint32((low_bits + (low_bits >> 2)) & 0x33333333)
    return np.uint32(np.uint32(np.uint32((fours + (fours >> 4)) & 0x0F0F0F0F) * np.uint32(0x01010101)) >> 24)


@kernel
def _count(words: Array, chosen: Array, gaps: Array, heterozygotes: Array) -> None:
    for word in range(len(words)):
        source, wanted = words[word], chosen[word, 0]
        for row in range(len(source)):
            low, high = np.uint32(source[row] & wanted), np.uint32(source[row] >> 1)
            gaps[row] += _bits(np.uint32(low & high))
            heterozygotes[row] += _bits(np.uint32(low & ~high))


def count_gaps_and_heterozygotes(calls: Packed, markers: Mask) -> Array:
    """(2, individuals)."""
    chosen = calls.low_bits_of(markers)

    def work(piece: slice) -> Array:
        counts = np.zeros((2, calls.rows), np.uint32)
        _count(calls.words[piece], chosen[piece], counts[0], counts[1])
        return counts

    return sum(executor.stream(work, calls.pieces()), np.zeros((2, calls.rows), np.int64))
