"""Feature matrices over packed codes: each column gives a value to each of its four codes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.features import centring, lookup, products
from genomerit.compute.packed import MISSING, PER_WORD, Packed
from genomerit.progress import Advance

DOUBLE_PRECISION_WORK = 2e10
"""Gram matrices of up to this many multiply-adds are quick enough in float64; larger ones sum chunks in float32."""

FROM_ONE = np.array([-1, 0, 1, 0], np.int8)
"""The codes counted from 1, so that their products are -1, 0 or 1."""

_SPARSE_GAP_SHARE = 0.04  # beyond this, correcting for each gap costs more than floating-point lookups
_GAP_WORDS = 128


@kernel
def _multiply(keys: Array, terms: Floats, table: Floats, out: Floats) -> None:
    for word in range(len(keys)):
        for k in range(4):
            own = terms[word * PER_WORD + 4 * k :]
            for low in range(16):
                table[4, low] = own[0, low & 3] + own[1, low >> 2]
            for high in range(16):
                upper = own[2, high & 3] + own[3, high >> 2]
                for low in range(16):
                    table[k, 16 * high + low] = upper + table[4, low]
        for row in range(len(out)):
            key = keys[word, row]
            out[row] += (table[0, key[0]] + table[1, key[1]]) + (table[2, key[2]] + table[3, key[3]])


@kernel
def _sum_by_code(keys: Array, values: Floats, table: Floats, sums: Floats) -> None:
    for word in range(len(keys)):
        for row in range(len(values)):
            for k in range(4):
                table[k, keys[word, row, k]] += values[row]
        for k in range(4):
            own = sums[word * PER_WORD + 4 * k :]
            for high in range(16):
                upper = 0.0
                for low in range(16):
                    upper += table[k, 16 * high + low]
                    table[4, low] += table[k, 16 * high + low]
                    table[k, 16 * high + low] = 0
                own[2, high & 3] += upper
                own[3, high >> 2] += upper
            for low in range(16):
                own[0, low & 3] += table[4, low]
                own[1, low >> 2] += table[4, low]
                table[4, low] = 0


@kernel
def _decode_rows(words: Array, values: Floats, top: int, bottom: int, out: Floats) -> None:
    for column in range(len(out)):
        source, shift = words[column // PER_WORD, top:bottom], 2 * (column % PER_WORD)
        for row in range(len(source)):
            out[column, row] = values[column, (source[row] >> shift) & 3]


def gram_precision(rows: int, columns: int) -> type:
    return np.float64 if rows * rows * columns / 2 <= DOUBLE_PRECISION_WORK else np.float32


def _columns_of(words: slice) -> slice:
    return slice(words.start * PER_WORD, words.stop * PER_WORD)


@dataclass(frozen=True, eq=False)
class CodedMatrix:
    """W[i, j] = values[j, code of row i in column j]."""

    packed: Packed
    values: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.packed.rows, self.packed.columns

    def _keys(self, piece: slice) -> Array:
        return self.packed.words[piece].view(np.uint8).reshape(-1, self.packed.rows, 4)

    def _sum_rows(self, terms: Floats) -> Floats:
        """Σ over columns of terms[column, code], for each row."""
        padded = np.pad(terms, ((0, -len(terms) % PER_WORD), (0, 0)))

        def work(piece: slice) -> Floats:
            out = np.zeros(self.packed.rows)
            _multiply(self._keys(piece), padded[_columns_of(piece)], np.empty((5, 256)), out)
            return out

        return sum(executor.stream(work, self.packed.pieces()), np.zeros(self.packed.rows))

    def multiply(self, effects: Floats) -> Floats:
        return self._sum_rows(self.values * effects[:, None])

    def multiply_transposed(self, values: Floats) -> Floats:
        return np.asarray(np.einsum("jc,jc->j", self.sums_by_code(values), self.values))

    def multiply_many(self, effects: Array) -> Array:
        return products.multiply_codes(self.packed.words, self.values, effects)

    def multiply_many_transposed(self, vectors: Array) -> Array:
        return products.multiply_codes_transposed(self.packed.words, self.values, vectors)

    @property
    def chunks(self) -> list["CodedMatrix"]:
        return [self.around(_columns_of(piece))[0] for piece in self.packed.pieces()]

    def around(self, columns: slice) -> tuple["CodedMatrix", slice]:
        packed, held = self.packed.around(columns)
        return CodedMatrix(packed, self.values[held]), held

    def sums_by_code(self, values: Floats) -> Floats:
        """(columns, 4): the sum of `values` over the rows that hold each code."""
        sums, values = np.zeros((len(self.packed.words) * PER_WORD, 4)), np.ascontiguousarray(values, np.float64)

        def work(piece: slice) -> None:
            _sum_by_code(self._keys(piece), values, np.zeros((5, 256)), sums[_columns_of(piece)])

        executor.run(work, self.packed.pieces())
        return sums[: self.packed.columns]

    def row_squares(self) -> Floats:
        return self._sum_rows(self.values**2)

    def take_rows(self, rows: Indexes) -> Self:
        return replace(self, packed=self.packed.take_rows(rows))

    def gram(self, divisor: float, advance: Advance, precision: type | None = None, width: int | None = None) -> Floats:
        rows, columns = self.shape
        precision = precision or gram_precision(rows, columns)
        out = np.zeros((rows, width or rows))
        lookup.add_code_gram(self.packed.words, self.values.astype(precision), out, advance)
        centring.finish_symmetric(out, np.zeros(rows), divisor)
        return out

    def contents(self) -> tuple[memoryview, ...]:
        return self.packed.words.data, self.values.data


@dataclass(frozen=True, eq=False)
class CentredCounts(CodedMatrix):
    """Codes 0, 1 and 2 less the column's mean, and 0 for code 3. Its Gram matrix comes from exact integer products."""

    @classmethod
    def of(cls, packed: Packed, means: Floats, used: Mask) -> Self:
        values = np.zeros((packed.columns, 4))
        values[used, :MISSING] = np.arange(MISSING) - means[used, None]
        return cls(packed, values)

    @property
    def used(self) -> Mask:
        return np.asarray(self.values.any(axis=1))

    @property
    def gaps(self) -> int:
        return int(self.packed.counts[self.used, MISSING].sum())

    @property
    def has_few_gaps(self) -> bool:
        return bool(self.gaps <= _SPARSE_GAP_SHARE * self.packed.rows * self.used.sum())

    def gram(self, divisor: float, advance: Advance, precision: type | None = None, width: int | None = None) -> Floats:
        if not self.has_few_gaps:
            return super().gram(divisor, advance, precision, width)
        counts = np.outer(self.used, FROM_ONE)
        means = -self.values[:, 1]
        out = np.zeros((self.packed.rows, width or self.packed.rows))
        if self.gaps:
            self._add_gaps(means, self.used, out)
        lookup.add_code_gram(self.packed.words, counts, out, advance)
        shifts = self._sum_rows(counts * means[:, None]) - np.sum(means**2) / 2
        centring.finish_symmetric(out, shifts, divisor)
        return out

    def _add_gaps(self, means: Floats, used: Mask, out: Floats) -> None:
        scores = self.values * means[:, None]
        scores[:, MISSING] = -(means**2) / 2

        def fill(piece: slice, rows: slice, into: Floats) -> None:
            _decode_rows(self.packed.words[piece], scores[_columns_of(piece)], rows.start, rows.stop, into)

        for piece in executor.spans(len(self.packed.words), _GAP_WORDS):
            gaps = self.packed.codes(_columns_of(piece)) == MISSING
            gaps[~used[_columns_of(piece)]] = False
            centring.add_gap_rows(gaps, partial(fill, piece), out)
        centring.fold_into_lower(out)
