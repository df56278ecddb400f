"""A matrix of 2-bit codes: how genotypes are held from the reader to the last kernel.

`words[w, i]` holds columns 16w to 16w + 15 of row i, the first in the lowest two bits. One vector load then
serves 16 rows and 16 columns, a run of words is a chunk of columns that can be memory-mapped or sent on its
own, and taking rows is a plain gather. Columns past the last are 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Indexes, Mask
from genomerit.compute.compiling.jit import kernel

PER_WORD = 16
MISSING = 3
LOW_BITS = np.uint32(0x55555555)
_WORDS_A_PIECE = 256


def heterozygote_bits(words: Array) -> Array:
    """The low bit of each code 1."""
    return np.asarray(words & ~(words >> 1) & LOW_BITS)


def word_count(columns: int) -> int:
    return -(-columns // PER_WORD)


@kernel
def place_columns(codes: Array, first_column: int, first_row: int, words: Array) -> None:
    """Put a (columns, rows) array of bytes into words that hold 0 there. The bounds are not checked."""
    for k in range(len(codes)):
        source, target = codes[k], words[(first_column + k) // PER_WORD, first_row:]
        shift = np.uint32(2 * ((first_column + k) % PER_WORD))
        for row in range(len(source)):
            target[row] |= np.uint32(source[row]) << shift


@kernel
def _unpack(words: Array, columns: Indexes, codes: Array) -> None:
    for k, column in enumerate(columns):
        source, target, shift = words[column // PER_WORD], codes[k], np.uint32(2 * (column % PER_WORD))
        for row in range(len(source)):
            target[row] = (source[row] >> shift) & 3


@kernel
def _take_columns(words: Array, columns: Indexes, taken: Array) -> None:
    """Neighbours that share a word on both sides move together."""
    k = 0
    while k < len(columns):
        column, size = columns[k], 1
        room = min(PER_WORD - max(column % PER_WORD, k % PER_WORD), len(columns) - k)
        while size < room and columns[k + size] == column + size:
            size += 1
        source, target, mask = words[column // PER_WORD], taken[k // PER_WORD], np.uint32((1 << 2 * size) - 1)
        down, up = np.uint32(2 * (column % PER_WORD)), np.uint32(2 * (k % PER_WORD))
        for row in range(len(source)):
            target[row] |= np.uint32(np.uint32(source[row] >> down) & mask) << up
        k += size


@kernel
def _unpack_rows(words: Array, first_row: int, codes: Array) -> None:
    """Each element of `codes` is the 8 bytes of half a word."""
    for word in range(len(words)):
        source = words[word, first_row:]
        for row in range(len(codes)):
            for half in range(2):
                spread = np.uint64(source[row] >> 16 * half & 0xFFFF)
                spread = (spread | spread << np.uint64(24)) & np.uint64(0x000000FF000000FF)
                spread = (spread | spread << np.uint64(12)) & np.uint64(0x000F000F000F000F)
                codes[row, 2 * word + half] = (spread | spread << np.uint64(6)) & np.uint64(0x0303030303030303)


@kernel
def _count_columns(words: Array, counts: Array) -> None:
    """Four columns at a time, a byte each, so 255 rows at a time."""
    for word in range(len(words)):
        counts[word * PER_WORD : (word + 1) * PER_WORD] = 0
        for start in range(0, words.shape[1], 255):
            rows = words[word, start : start + 255]
            for k in range(4):
                low = high = both = np.uint32(0)
                for row in range(len(rows)):
                    first = np.uint32(np.uint32(rows[row] >> np.uint32(2 * k)) & 0x01010101)
                    second = np.uint32(np.uint32(rows[row] >> np.uint32(2 * k + 1)) & 0x01010101)
                    low, high, both = (
                        np.uint32(low + first),
                        np.uint32(high + second),
                        np.uint32(both + (first & second)),
                    )
                for byte in range(4):
                    ones, twos, gaps = low >> 8 * byte & 255, high >> 8 * byte & 255, both >> 8 * byte & 255
                    out = counts[word * PER_WORD + 4 * byte + k]
                    out[0] += len(rows) - ones - twos + gaps
                    out[1] += ones - gaps
                    out[2] += twos - gaps
                    out[3] += gaps


@kernel
def _count_rows(words: Array, pattern: np.uint32, chosen: Array, counts: Array) -> None:
    for word in range(len(words)):
        source, wanted = words[word], chosen[word, 0]
        for row in range(len(source)):
            match = np.uint32(source[row] ^ pattern)
            ones = np.uint32(match & match >> 1 & wanted)
            fours = np.uint32((ones + (ones >> 2)) & 0x33333333)
            counts[row] += np.uint32(np.uint32((fours + (fours >> 4)) & 0x0F0F0F0F) * np.uint32(0x01010101)) >> 24


def pack_words(codes: Array) -> Array:
    """The words for a (columns, rows) array of codes."""
    words = np.zeros((word_count(len(codes)), codes.shape[1]), np.uint32)
    place_columns(np.ascontiguousarray(codes, np.uint8), 0, 0, words)
    return words


@dataclass(frozen=True, eq=False)
class Packed:
    words: Array
    columns: int

    @classmethod
    def from_codes(cls, codes: Array) -> Self:
        """From a (columns, rows) array of 0 to 3."""
        return cls(pack_words(codes), len(codes))

    @classmethod
    def zeros(cls, rows: int, columns: int) -> Self:
        return cls(np.zeros((word_count(columns), rows), np.uint32), columns)

    @classmethod
    def stack_rows(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.words for part in parts], axis=1), parts[0].columns)

    @classmethod
    def join_columns(cls, parts: list[Self]) -> Self:
        """The parts side by side. Empties the list as it goes, so that only one copy is ever in memory."""
        joined, start = cls.zeros(parts[0].rows, sum(part.columns for part in parts)), 0
        parts.reverse()
        while parts:
            part = parts.pop()
            first, shift = start // PER_WORD, 2 * (start % PER_WORD)
            joined.words[first : first + len(part.words)] |= part.words << shift if shift else part.words
            if shift:
                spill = joined.words[first + 1 : first + 1 + len(part.words)]
                spill |= part.words[: len(spill)] >> (32 - shift)
            start += part.columns
        return joined

    @property
    def rows(self) -> int:
        return int(self.words.shape[1])

    def pieces(self) -> list[slice]:
        """Runs of words, each small enough to decode and large enough to be worth a thread."""
        return executor.spans(len(self.words), _WORDS_A_PIECE)

    def around(self, columns: slice) -> tuple[Self, slice]:
        """A view of the words that have these columns, and all the columns that it has."""
        first, last = columns.start // PER_WORD, word_count(columns.stop)
        held = slice(first * PER_WORD, min(last * PER_WORD, self.columns))
        return type(self)(self.words[first:last], held.stop - held.start), held

    def codes(self, columns: Indexes | slice = slice(None)) -> Array:
        """Chosen columns as a (columns, rows) array of bytes."""
        chosen = np.arange(*columns.indices(self.columns)) if isinstance(columns, slice) else self._checked(columns)
        codes = np.empty((len(chosen), self.rows), np.uint8)
        _unpack(self.words, chosen, codes)
        return codes

    def row_codes(self, rows: slice) -> Array:
        """A run of rows as a (rows, columns) array of bytes."""
        start, stop, _ = rows.indices(self.rows)
        codes = np.empty((stop - start, 2 * len(self.words)), np.uint64)
        _unpack_rows(self.words, start, codes)
        return codes.view(np.uint8)[:, : self.columns]

    @cached_property
    def counts(self) -> Array:
        """How often each column holds each code: (columns, 4)."""
        counts = np.empty((len(self.words) * PER_WORD, 4), np.int64)
        executor.run(lambda piece: _count_columns(self.words[piece], counts[piece.start * PER_WORD :]), self.pieces())
        return counts[: self.columns]

    def row_counts(self, code: int, columns: Mask | None = None) -> Array:
        """How often each row holds a code, in the chosen columns or else in all."""
        chosen = self.low_bits_of(columns)

        def count(piece: slice) -> Array:
            counts = np.zeros(self.rows, np.uint32)
            _count_rows(self.words[piece], LOW_BITS * np.uint32(MISSING - code), chosen[piece], counts)
            return counts

        return sum(executor.stream(count, self.pieces()), np.zeros(self.rows, np.int64))

    def take_rows(self, rows: Indexes) -> Self:
        return type(self)(self.words.take(rows, axis=1), self.columns)

    def take_columns(self, columns: Indexes) -> Self:
        taken, chosen = self.zeros(self.rows, len(columns)), self._checked(columns)

        def fill(piece: slice) -> None:
            _take_columns(self.words, chosen[piece.start * PER_WORD : piece.stop * PER_WORD], taken.words[piece])

        executor.run(fill, taken.pieces())
        return taken

    def low_bits_of(self, columns: Mask | None = None) -> Array:
        """A (words, 1) array with the low bit of each chosen column set, or of all, for edits of whole columns."""
        return pack_words(np.ones((self.columns, 1), np.uint8) if columns is None else columns[:, None])

    def _checked(self, columns: Indexes) -> Indexes:
        columns = np.ascontiguousarray(columns, np.intp)
        if len(columns) and not 0 <= columns.min() <= columns.max() < self.columns:
            raise IndexError(f"column outside 0 to {self.columns - 1}")
        return columns
