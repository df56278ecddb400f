"""Room for genotypes that a reader fills block by block, so that nothing else of their size is ever held."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.packed import MISSING, PER_WORD, Packed, heterozygote_bits, place_columns, word_count
from genomerit.compute.resources import require_memory
from genomerit.data import dosages as amounts
from genomerit.data.dosages import Dosages
from genomerit.errors import InputError

HETEROZYGOUS = 1

# Phase codes. Every call that is not heterozygous has phase 0.
ON_SECOND = 0
ON_FIRST = 1
UNPHASED = 2

MOST_PLOIDY = 16
BLOCK_CALLS = 1 << 20
_UNCHECKED_BYTES = 1 << 24


@kernel
def _place_by_individual(codes: Array, first_row: int, words: Array) -> None:
    """Each element of `codes` is the 8 bytes of half a word, and each of its rows is an individual's."""
    for word in range(codes.shape[1] // 2):
        target = words[word, first_row:]
        for row in range(len(codes)):
            both = np.uint64(0)
            for half in range(2):
                own = codes[row, 2 * word + half]
                own = (own | own >> np.uint64(6)) & np.uint64(0x000F000F000F000F)
                own = (own | own >> np.uint64(12)) & np.uint64(0x000000FF000000FF)
                both |= ((own | own >> np.uint64(24)) & np.uint64(0xFFFF)) << np.uint64(16 * half)
            target[row] |= np.uint32(both)


def block_rows(width: int) -> int:
    """How many rows of so many calls make a block."""
    return BLOCK_CALLS // max(width, 1) + 1


def in_blocks(rows: Iterable[Array]) -> Iterator[tuple[int, Array]]:
    """A file's rows a few at a time, with the number of the first."""
    remaining, start = iter(rows), 0
    for first in remaining:
        block = np.stack([first, *islice(remaining, block_rows(first.size) - 1)])
        yield start, block
        start += len(block)


def without_phase(calls: Packed) -> Packed:
    """Phase codes that mark every heterozygote as unphased."""
    phase = Packed.zeros(calls.rows, calls.columns)
    for piece in calls.pieces():
        phase.words[piece] = heterozygote_bits(calls.words[piece]) * np.uint32(UNPHASED)
    return phase


class Collector:
    """Every block is (individuals, markers), in either memory order, and goes at a first marker and individual."""

    def __init__(self, individuals: int, markers: int, source: str, ploidy: int = 2) -> None:
        if ploidy > MOST_PLOIDY:
            raise InputError(f"{source} cannot be read with ploidy {ploidy}: the most is {MOST_PLOIDY}.")
        self.source, self.ploidy, self.shape = source, ploidy, (individuals, markers)
        self._require(individuals * markers / 4, markers)
        self.calls = Packed.zeros(individuals, markers)
        self.phase: Packed | None = None
        self._called = True
        self._stored: Array | None = None

    @property
    def dosages(self) -> Dosages | None:
        return None if self._stored is None else Dosages(self._stored, self._called)

    def expect(self, markers: int) -> None:
        """For a file that does not tell its size: refuse it now if so many markers will not fit."""
        bytes_a_call = (2 if self.phase else 1) / 4 + (0 if self._stored is None else self._stored.itemsize)
        self._require(bytes_a_call * self.shape[0] * (markers - self.shape[1]), markers)

    def make_room(self, markers: int) -> None:
        if markers > self.shape[1]:
            self.resize(markers + markers // 16)

    def resize(self, markers: int) -> None:
        """In place: markers are the slowest axis of every array."""
        self.expect(markers)
        for plane in filter(None, (self.calls, self.phase)):
            plane.words.resize((word_count(markers), self.shape[0]), refcheck=False)
        if self._stored is not None:
            self._stored.resize((markers, self.shape[0]), refcheck=False)
        self.shape = (self.shape[0], markers)
        self.calls, self.phase = Packed(self.calls.words, markers), self.phase and Packed(self.phase.words, markers)

    def put_codes(self, marker: int, individual: int, calls: Array, phase: Array | None = None) -> None:
        if self._stored is None:
            self._put(marker, individual, calls, phase)
        else:
            self.put_amounts(marker, individual, amounts.of_calls(calls), calls, phase)

    def _put(self, marker: int, individual: int, calls: Array, phase: Array | None) -> None:
        if not self.phase and phase is not None and ((calls == HETEROZYGOUS) & (phase != UNPHASED)).any():
            self._require(self.calls.words.nbytes, self.shape[1])
            self.phase = without_phase(self.calls)
        if self.phase:
            _place(
                (calls == HETEROZYGOUS) * np.uint8(UNPHASED) if phase is None else phase, marker, individual, self.phase
            )
        _place(calls, marker, individual, self.calls)

    def put_haplotypes(self, marker: int, individual: int, alleles: Array) -> None:
        """(individuals, markers, 2) of 0, 1 or MISSING."""
        calls = np.minimum(alleles[..., 0] + alleles[..., 1], MISSING)
        self.put_codes(marker, individual, calls, (calls == HETEROZYGOUS) & (alleles[..., 0] == 1))

    def put_amounts(
        self, marker: int, individual: int, values: Array, calls: Array | None = None, phase: Array | None = None
    ) -> None:
        """Copies of the counted allele, from 0 to the ploidy, with NaN for missing. `calls` are the file's own."""
        rounded, fractional = amounts.hard_calls(values, self.ploidy)
        if calls is None:
            calls, self._called = rounded, self._called and not fractional
        elif (lacking := (calls == MISSING) & (rounded != MISSING)).any():
            calls, self._called = np.where(lacking, rounded, calls), self._called and not fractional
            phase = None if phase is None else np.where(lacking & (rounded == HETEROZYGOUS), np.uint8(UNPHASED), phase)
        if self._stored is not None or fractional or (calls is not rounded and (calls != rounded).any()):
            stored = self._store(amounts.narrowest(values, self.ploidy))
            place = np.s_[marker : marker + values.shape[1], individual : individual + len(values)]
            stored[place] = amounts.encoded(values, stored.dtype).T
        self._put(marker, individual, calls, phase)

    def _store(self, kind: np.dtype[np.generic]) -> Array:
        """The amounts so far, in a type at least this wide."""
        old = self._stored
        if old is not None and old.itemsize >= kind.itemsize:
            return old
        self._require(kind.itemsize * self.shape[0] * self.shape[1], self.shape[1])
        self._stored = np.zeros(self.shape[::-1], kind)
        for piece in executor.spans(self.shape[1], block_rows(self.shape[0])):
            so_far = self.calls.codes(piece) % MISSING if old is None else amounts.decoded(old[piece])
            if so_far.any():
                self._stored[piece] = amounts.encoded(so_far.astype(np.float64), kind)
        return self._stored

    def _require(self, size: float, markers: int) -> None:
        if size > _UNCHECKED_BYTES:
            work = f"Holding {self.shape[0]:,} individuals and about {markers:,} markers of {self.source}"
            require_memory(size, work, "Use fewer markers or individuals.")


def _place(codes: Array, marker: int, individual: int, plane: Packed) -> None:
    if individual + codes.shape[0] > plane.rows or marker + codes.shape[1] > plane.columns:
        raise IndexError("the block lies outside the genotypes")  # the kernels do not check
    codes = codes.astype(np.uint8, copy=False)
    if codes.T.flags.c_contiguous:
        place_columns(codes.T, marker, individual, plane.words)
    else:
        before = marker % PER_WORD
        whole_words = np.zeros((len(codes), word_count(before + codes.shape[1]) * PER_WORD), np.uint8)
        whole_words[:, before : before + codes.shape[1]] = codes
        _place_by_individual(whole_words.view(np.uint64), individual, plane.words[marker // PER_WORD :])
