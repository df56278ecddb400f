"""Missing calls and missing phase: where they are, and how estimates of them join what was observed."""

from dataclasses import replace

import numpy as np

from genomerit import progress
from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import LOW_BITS, MISSING, PER_WORD, Packed
from genomerit.data.blocks import Blocks
from genomerit.data.dosages import encoded
from genomerit.data.genotypes import HETEROZYGOUS, UNPHASED, Genotypes

_CHIP_WORDS = 256
_SAME_CHIP = 0.25  # the share of a chip's markers at which two of its samples' gaps may differ
_LEAST_CHIP = 10
_NEIGHBOURS = 500  # a chip must show among so many with the next most calls, or every stray would cost a search of all

LEAST_CALL_SHARE = 0.9
"""Of a typical training individual's calls. Filling more with means shrinks a value enough to upset a ranking."""


def has_calls(genotypes: Genotypes) -> Mask:
    """For each marker."""
    return np.asarray(genotypes.calls.counts[:, MISSING] < genotypes.shape[0])


def calls_made(genotypes: Genotypes) -> Array:
    """For each individual."""
    return genotypes.shape[1] - genotypes.calls.row_counts(MISSING)


def gap_bits(words: Array) -> Array:
    """Words with both bits of each missing call set, and no others."""
    return np.asarray((words & (words >> 1) & LOW_BITS) * np.uint32(MISSING))


def with_gaps(genotypes: Genotypes, gaps: Array) -> Genotypes:
    """With more calls missing: those of some `gap_bits`."""
    calls, phase = genotypes.calls, genotypes.phase
    return replace(
        genotypes,
        calls=Packed(calls.words | gaps, calls.columns),
        phase=phase and Packed(phase.words & ~gaps, calls.columns),
    )


def without_individuals(genotypes: Genotypes, rows: Indexes) -> Genotypes:
    """With every call of these individuals missing."""
    if not len(rows):
        return genotypes
    every_call = genotypes.calls.low_bits_of() * np.uint32(MISSING)
    return with_gaps(genotypes, every_call * np.isin(np.arange(genotypes.shape[0]), rows))


def with_individuals(genotypes: Genotypes, rows: Indexes, new: Genotypes) -> Genotypes:
    """With `new` in the place of these individuals."""
    origin = np.arange(genotypes.shape[0])
    origin[rows] = len(origin) + np.arange(len(rows))
    return replace(Genotypes.stack([genotypes, new]).take_individuals(origin), ids=genotypes.ids)


def with_filled_amounts(given: Genotypes, filled: Genotypes) -> Genotypes:
    """Given dosages stay as they are, and a call that was filled in becomes its own dosage."""
    if not given.amounts:
        return filled
    stored = given.amounts.stored.copy()
    for piece in given.pieces():
        own = encoded(filled.calls.codes(piece).astype(np.float32) % MISSING, stored.dtype)
        np.copyto(stored[piece], own, where=given.calls.codes(piece) == MISSING)
    return replace(filled, amounts=replace(given.amounts, stored=stored))


def changed_calls(given: Packed, found: Packed) -> Array:
    """For each marker, how many of the calls that were made differ in `found`."""
    return given.rows - Packed((given.words ^ found.words) & ~gap_bits(given.words), given.columns).counts[:, 0]


def phase_arbitrarily(phase: Packed, markers: Mask) -> Packed:
    """Put these markers' unphased heterozygotes on the second side."""
    return Packed(phase.words & ~(phase.low_bits_of(markers) * np.uint32(UNPHASED)), phase.columns)


def whole_block_share(genotypes: Genotypes, blocks: Blocks) -> Floats:
    """For each individual, the share of the blocks in which it has every call."""

    def broken(piece: slice) -> Array:
        offsets = blocks.offsets[piece.start : piece.stop + 1]
        gaps = genotypes.calls.codes(blocks.members[offsets[0] : offsets[-1]]) == MISSING
        return np.asarray(np.logical_or.reduceat(gaps, offsets[:-1] - offsets[0]).sum(axis=0))

    return 1 - sum(executor.stream(broken, executor.spans(len(blocks), 256)), np.zeros(genotypes.shape[0])) / len(
        blocks
    )


def by_chip(genotypes: Genotypes) -> list[Indexes]:
    """Groups of individuals that lack about the same markers. Those with few companions go by their number of calls."""
    calls = calls_made(genotypes)
    sampled = gap_bits(genotypes.calls.words[:: -(-len(genotypes.calls.words) // _CHIP_WORDS)]).T.copy()
    allowed = _SAME_CHIP * calls / len(genotypes.calls.words) * sampled.shape[1]
    groups = -1 - (2 * np.log2(calls + 1)).astype(np.intp)
    left = np.argsort(-calls, kind="stable")
    while len(left):
        for near in (left[:_NEIGHBOURS], left):
            alike = (
                np.bitwise_count(sampled[near] ^ sampled[left[0]]).sum(axis=1, dtype=np.uint16) / 2 <= allowed[left[0]]
            )
            if alike.sum() < _LEAST_CHIP:
                break
        else:
            groups[left[alike]] = calls[left[0]] * len(calls) + len(left)
        near[alike.sum() :] = near[~alike]
        left = left[alike.sum() :]
    return [np.flatnonzero(groups == group) for group in np.unique(groups)[::-1]]


@kernel
def _respect(given: Array, given_phase: Array, calls: Array, phase: Array, markers: Indexes, state: Array) -> None:
    """state[0] says whether a row has a call, and state[1] whether its estimated sides are the given ones swapped."""
    for step in range(2 * len(markers)):
        forward = step >= len(markers)  # first backwards, only to learn the state at the chromosome's start
        marker = markers[step - len(markers) if forward else len(markers) - 1 - step]
        word, shift = marker // PER_WORD, np.uint32(2 * (marker % PER_WORD))
        for row in range(given.shape[1]):
            call, side = (given[word, row] >> shift) & 3, (given_phase[word, row] >> shift) & 3
            state[0, row] |= call != MISSING
            if call == HETEROZYGOUS and side != UNPHASED:
                state[1, row] = side != (phase[word, row] >> shift) & 3
            if forward and not state[0, row]:
                calls[word, row] |= np.uint32(MISSING) << shift
                phase[word, row] &= ~(np.uint32(MISSING) << shift)
            elif forward and state[1, row] and (calls[word, row] >> shift) & 3 == HETEROZYGOUS:
                phase[word, row] ^= np.uint32(1) << shift


def respect_given(given: Genotypes, estimate: Genotypes, chromosomes: list[Indexes], invent: bool) -> Genotypes:
    """The estimate of these chromosomes, turned so that it keeps the given phase.

    A newly phased heterozygote keeps its estimated relation to the given one before it, or to the first if there is
    none before it. Unless `invent`, an individual without any call on a chromosome loses its estimate there.
    """
    calls, phase, given_phase = estimate.calls.words.copy(), estimate.full_phase().words.copy(), given.full_phase()
    for markers in chromosomes:
        state = np.repeat([[invent], [False]], given.shape[0], axis=1)
        _respect(given.calls.words, given_phase.words, calls, phase, markers, state)
    return replace(estimate, calls=Packed(calls, given.shape[1]), phase=Packed(phase, given.shape[1]))


def survey(herd: Genotypes) -> int:
    """Name constant markers and sparse individuals. Returns how many calls the median individual has."""
    progress.drop("markers", "no variation", herd.markers["marker"][~herd.varies()])
    if not (missing := int(herd.calls.counts[:, MISSING].sum())):
        return herd.shape[1]
    progress.count("missing_calls", missing)
    calls = calls_made(herd)
    typical = int(np.median(calls))
    if (sparse := herd.ids[calls < LEAST_CALL_SHARE * typical]).size:
        progress.warn(
            f"{len(sparse):,} individuals, such as {sparse[0]!r}, have under {LEAST_CALL_SHARE:.0%} of the usual "
            "number of calls. Missing calls count as average, which shrinks their values. Impute them first."
        )
    return typical
