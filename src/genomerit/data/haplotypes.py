"""The distinct haplotypes of each block, and which of them each individual carries.

A haplotype is spelt in 32-bit keys, one bit a marker, set for the counted allele. Labels are local to a block:
UNKNOWN for an individual with a missing call in it, then the dictionary's haplotypes from 1.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Indexes, offsets_of
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.features.labelled import UNKNOWN
from genomerit.compute.packed import MISSING, PER_WORD, Packed
from genomerit.data.blocks import Blocks
from genomerit.data.genotypes import Genotypes

KEY_BITS = 32
_KEYS_A_PIECE = 1 << 21


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Each block's haplotypes in label order, as keys laid end to end."""

    blocks: Blocks
    counts: Indexes
    keys: Array

    @property
    def widths(self) -> Indexes:
        """Keys a haplotype, for each block."""
        return key_widths(self.blocks)

    @property
    def key_offsets(self) -> Indexes:
        return offsets_of(self.counts * self.widths)

    def reordered(self, order: Indexes) -> "Dictionary":
        """With all blocks' haplotypes, laid end to end, taken in an order that keeps each within its block."""
        widths = np.repeat(self.widths, self.counts)
        starts = offsets_of(widths)[:-1]
        source = np.repeat(starts[order] - starts, widths) + np.arange(len(self.keys))
        return Dictionary(self.blocks, self.counts, self.keys[source])

    def spell(self, markers: pd.DataFrame) -> list[str]:
        """Every haplotype in allele letters: 'ACG', 'A-CT-G' if an allele is longer, 1 and 0 if it has no name."""
        letters = np.column_stack([markers["other_allele"].replace("", "0"), markers["allele"].replace("", "1")])
        lengths = np.fromiter(map(len, letters.ravel()), np.intp).reshape(-1, 2).max(axis=1)
        single, key_offsets, spelt = letters.astype("U1"), self.key_offsets, np.empty(self.counts.sum(), object)
        block_of = np.repeat(np.arange(len(self.blocks)), self.counts)
        number = np.arange(len(block_of)) - offsets_of(self.counts)[block_of]
        for size in np.unique(self.blocks.sizes):
            chosen, along = np.flatnonzero(self.blocks.sizes[block_of] == size), np.arange(size)
            for piece in executor.spans(len(chosen), _KEYS_A_PIECE // size + 1):
                own = chosen[piece]
                first = key_offsets[block_of[own]] + number[own] * -(-size // KEY_BITS)
                bits = self.keys[first[:, None] + along // KEY_BITS] >> along % KEY_BITS & 1
                members = self.blocks.members[self.blocks.offsets[block_of[own], None] + along]
                spelt[own] = single[members, bits].view(f"U{size}").ravel()
                long = lengths[members].max(axis=1) > 1
                spelt[own[long]] = ["-".join(row) for row in letters[members[long], bits[long]]]
        return list(spelt)


def key_widths(blocks: Blocks) -> Indexes:
    return -(-blocks.sizes // KEY_BITS)


@kernel
def _read_keys(calls: Array, phase: Array, members: Indexes, keys: Array, gaps: Array) -> None:
    """keys[word, copy, individual] for one block, and whether each individual has a missing call in it."""
    for k, marker in enumerate(members):
        own_calls, own_phase = calls[marker // PER_WORD], phase[marker // PER_WORD]
        shift, bit = np.uint32(2 * (marker % PER_WORD)), np.uint32(k % KEY_BITS)
        first, second = keys[k // KEY_BITS, 0], keys[k // KEY_BITS, 1]
        for row in range(len(gaps)):
            code, on_first = np.uint32(own_calls[row] >> shift), np.uint32(own_phase[row] >> shift)
            first[row] |= np.uint32(((code >> 1) | on_first) & 1) << bit
            second[row] |= np.uint32(((code >> 1) | (code & ~on_first)) & 1) << bit
            gaps[row] |= np.uint32((code & 3) == MISSING)


@inline
def _find(entries: Array, start: int, width: int, label: int, slots: Array, owner: int) -> int:
    """The label of the haplotype written at entry `label`: that of an earlier entry, or else its own.

    `slots` is an open hash table of owner << 32 | label, so a new block finds it empty without clearing it.
    """
    at, code = start + (label - 1) * width, np.uint64(0)
    for word in range(width):
        code = (code + np.uint64(entries[at + word])) * np.uint64(0x9E3779B97F4A7C15)
    slot = np.intp(code >> np.uint64(36)) & (len(slots) - 1)
    while slots[slot] >> 32 == owner:
        known, same = slots[slot] & 0xFFFFFFFF, True
        for word in range(width):
            same &= entries[start + (known - 1) * width + word] == entries[at + word]
        if same:
            return int(known)
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = owner << 32 | label
    return label


@kernel
def _label_blocks(
    calls: Array, phase: Array, members: Indexes, offsets: Indexes, known: Array, counts: Indexes,
    keys: Array, gaps: Array, slots: Array, entries: Array, labels: Array,
) -> int:  # fmt: skip
    """Label a run of blocks whose first counts[b] haplotypes are `known`. Updates `counts`; returns the keys used."""
    start = read = 0
    for block in range(len(labels)):
        own = members[offsets[block] : offsets[block + 1]]
        width, count = -(-len(own) // KEY_BITS), counts[block]
        keys[:width], gaps[:] = 0, 0
        _read_keys(calls, phase, own, keys, gaps)
        for k in range(count * width):
            entries[start + k] = known[read + k]
        read += count * width
        for label in range(1, count + 1):
            _find(entries, start, width, label, slots, block + 1)
        for row in range(len(gaps)):
            for copy in range(2):
                label = UNKNOWN
                if not gaps[row]:
                    for word in range(width):
                        entries[start + count * width + word] = keys[word, copy, row]
                    label = _find(entries, start, width, count + 1, slots, block + 1)
                    count = max(count, label)
                labels[block, row, copy] = label
        counts[block] = count
        start += count * width
    return start


def label_haplotypes(genotypes: Genotypes, blocks: Blocks, known: Dictionary | None = None) -> tuple[Array, Dictionary]:
    """(blocks, individuals, 2) labels and their dictionary: the `known` haplotypes, then new ones as they are met."""
    require_phase(genotypes, blocks)
    known = known or Dictionary(blocks, np.zeros(len(blocks), np.intp), np.empty(0, np.uint32))
    # A block seldom has so many haplotypes that its labels need the wider type, which doubles their memory.
    labels, met = _labelled(genotypes, blocks, known, np.uint16)
    kind = _label_type(int(met.counts.max()) + 1)
    return (labels, met) if kind == np.uint16 else _labelled(genotypes, blocks, known, kind)


def _labelled(genotypes: Genotypes, blocks: Blocks, known: Dictionary, kind: type) -> tuple[Array, Dictionary]:
    rows, widths, counts, known_offsets = genotypes.shape[0], key_widths(blocks), known.counts.copy(), known.key_offsets
    most = 2 * rows + int(counts.max()) + 1
    labels: Array = np.empty((len(blocks), rows, 2), kind)
    phase = genotypes.phase or Packed.zeros(*genotypes.shape)

    def work(piece: slice) -> Array:
        keys, gaps = np.empty((widths[piece].max(), 2, rows), np.uint32), np.empty(rows, np.uint32)
        slots, entries = np.zeros(2 << most.bit_length(), np.int64), np.empty(most * widths[piece].sum(), np.uint32)
        written = _label_blocks(
            genotypes.calls.words, phase.words, blocks.members, blocks.offsets[piece.start :],
            known.keys[known_offsets[piece.start] :], counts[piece], keys, gaps, slots, entries, labels[piece],
        )  # fmt: skip
        return entries[:written].copy()

    pieces = executor.spans(len(blocks), int(_KEYS_A_PIECE / most / widths.mean()) + 1)
    with progress.bar("Coding haplotypes", len(pieces)) as advance:
        parts = []
        for part in executor.stream(work, pieces):
            parts.append(part)
            advance(1)
    return labels, Dictionary(blocks, counts, np.concatenate(parts))


def _label_type(most: int) -> type[np.unsignedinteger]:
    return np.uint16 if most < np.iinfo(np.uint16).max else np.uint32


def by_first_appearance(labels: Array) -> Array:
    """(blocks, individuals, 2) labels of any size, numbered from 1 as they are met. UNKNOWN stays as it is."""
    numbered = np.empty(labels.shape, _label_type(2 * labels.shape[1] + 1))
    for given, out in zip(labels, numbered, strict=True):
        out[:] = pd.factorize(np.append(UNKNOWN, given))[0][1:].reshape(-1, 2)
    return numbered


def require_phase(genotypes: Genotypes, blocks: Blocks) -> None:
    used = np.bincount(blocks.members, minlength=genotypes.shape[1]) > 0
    if genotypes.unphased_counts()[used].any():
        raise genotypes.unphased_error(
            used,
            "Phase the genotypes (with Beagle, for example) and give the phased VCF, or leave out the haplotype term.",
        )
