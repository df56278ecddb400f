"""The calls of batches that already count the same alleles, put together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.compute.packed import LOW_BITS, MISSING, PER_WORD, Packed, heterozygote_bits, pack_words, word_count
from genomerit.compute.resources import require_memory
from genomerit.data import dosages as stores
from genomerit.data.collector import UNPHASED, block_rows
from genomerit.data.dosages import Dosages
from genomerit.data.gaps import gap_bits
from genomerit.data.genotypes import Genotypes, common_ploidy

_BOTH_BITS = np.uint32(3)


@dataclass(frozen=True, eq=False)
class Batch:
    """One input on the merged alleles, with the merged row of each individual and the column of each marker."""

    genotypes: Genotypes
    rows: Indexes
    columns: Indexes
    """Ascending."""

    def slimmed(self, previous: Self) -> Self:
        """Without the marker table and cached counts, which take hundreds of times the room of one sample's calls."""
        own = self.genotypes
        own = replace(own, markers=pd.DataFrame(index=own.markers.index), calls=replace(own.calls))
        same = np.array_equal(self.columns, previous.columns)
        return replace(self, genotypes=own, columns=previous.columns if same else self.columns)


class Union:
    """The merged genotypes as the batches are added, 16 calls at a time. The first call that is made stands."""

    def __init__(self, batches: list[Batch], markers: pd.DataFrame, ids: Array) -> None:
        parts, shape = [own.genotypes for own in batches], (len(ids), len(markers))
        held, phased = [own.amounts for own in parts if own.amounts], any(own.phase for own in parts)
        kind = stores.widest([np.dtype(np.uint8), *(own.stored.dtype for own in held)])
        size = len(ids) * len(markers) * ((1 + phased) / 4 + bool(held) * kind.itemsize)
        require_memory(size, f"Merging {len(ids):,} individuals and {len(markers):,} markers", "Use fewer of them.")
        self._ids, self._markers, self._ploidy = ids, markers, common_ploidy(parts)
        self._calls, self._disputed = Packed.zeros(*shape), Packed.zeros(*shape)
        self._calls.words[:] = self._calls.low_bits_of() * _BOTH_BITS
        self._phase = Packed(np.full_like(self._calls.words, LOW_BITS * UNPHASED), len(markers)) if phased else None
        self._amounts = Dosages(np.zeros(shape[::-1], kind), all(own.called for own in held)) if held else None
        self._chromosomes = pd.factorize(markers["chromosome"])[0]
        self._phased = np.zeros((self._chromosomes.max() + 1, len(ids) * phased), np.bool_)

    def add(self, batch: Batch) -> Array:
        """For each of its individuals, how many calls could be compared with earlier ones, and how many differ."""
        own, rows, tally = batch.genotypes, batch.rows, np.zeros((2, len(batch.rows)), np.int64)
        chromosomes, on = np.unique(self._chromosomes[batch.columns], return_inverse=True)
        if own.phase:  # two files' phases are unrelated, so only the first for a chromosome and individual is kept
            leading = ~self._phased[_cells(chromosomes, rows)]
            self._phased[_cells(chromosomes, rows)] = True
        words, starts = np.unique(batch.columns // PER_WORD, return_index=True)
        bounds = [*starts.tolist(), len(batch.columns)]
        for piece in executor.spans(len(words), block_rows(PER_WORD * len(rows))):
            chosen = slice(bounds[piece.start], bounds[piece.stop])
            columns, place = batch.columns[chosen], _cells(words[piece], rows)
            slots = np.searchsorted(words[piece], columns // PER_WORD) * PER_WORD + columns % PER_WORD
            so_far, theirs = self._calls.words[place], _laid(own.calls.codes(chosen), slots, MISSING)
            gaps, change = gap_bits(so_far), so_far ^ theirs
            both, differ = ~gaps & ~gap_bits(theirs) & LOW_BITS, change | change >> 1
            if self._amounts:
                differ = _laid(self._add_amounts(self._amounts.stored, own.dosages(chosen).T, columns, rows), slots)
            if both.any():
                tally += np.bitwise_count([both, both & differ]).sum(axis=1, dtype=np.int64)
                self._disputed.words[place] |= both & differ
            self._calls.words[place] = so_far & (theirs | ~gaps)
            if self._phase and own.phase:
                taken = heterozygote_bits(theirs) & _laid(leading[on[chosen]], slots)
                change = _laid(own.phase.codes(chosen), slots) ^ self._phase.words[place]
                self._phase.words[place] ^= change & taken * _BOTH_BITS
        return tally

    def _add_amounts(self, stored: Array, dosages: Array, columns: Indexes, rows: Indexes) -> Mask:
        """Returns where they differ from the earlier ones."""
        words, place = self._calls.words[_cells(columns // PER_WORD, rows)], _cells(columns, rows)
        gaps, so_far = words >> np.c_[2 * (columns % PER_WORD)].astype(np.uint32) & 3 == MISSING, stored[place]
        stored[place] = np.where(gaps, stores.encoded(dosages, stored.dtype), so_far)
        return np.asarray(abs(stores.decoded(so_far) - dosages) > 0.5)

    def finished(self) -> Genotypes:
        """With the disputed calls missing."""
        calls, phase, any_phased = self._calls, self._phase, False
        for piece in calls.pieces():
            calls.words[piece] |= self._disputed.words[piece] * _BOTH_BITS
            if phase:
                phase.words[piece] &= (mixed := heterozygote_bits(calls.words[piece])) * _BOTH_BITS
                any_phased |= bool((mixed & ~(phase.words[piece] >> 1)).any())
        if self._amounts:
            for piece in executor.spans(calls.columns, block_rows(calls.rows)):
                self._amounts.stored[piece] *= calls.codes(piece) != MISSING
        phase = phase if any_phased else None
        return Genotypes(self._ids, self._markers, calls, phase, "the merged genotypes", self._amounts, self._ploidy)


def _laid(codes: Array, slots: Indexes, elsewhere: int = 0) -> Array:
    """The words that have these markers' codes at their slots."""
    if len(slots) == (size := word_count(slots[-1] + 1) * PER_WORD):
        return pack_words(codes)
    spread = np.full((size, codes.shape[1]), elsewhere, np.uint8)
    spread[slots] = codes
    return pack_words(spread)


def _cells(markers: Indexes, rows: Indexes) -> tuple[Array, Array | slice]:
    """An index for these markers and individuals. A batch of new individuals is a slice, which is much faster."""
    if (np.diff(rows) == 1).all():
        return markers, slice(rows[0], rows[-1] + 1)
    return markers[:, None], rows
