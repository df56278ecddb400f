"""Feature matrices over stored amounts that no two-bit code can hold. Chunks of columns are decoded for BLAS."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.features import centring
from genomerit.compute.features.coded import gram_precision
from genomerit.compute.linear import dense
from genomerit.compute.packed import MISSING, PER_WORD, Packed
from genomerit.progress import Advance

_VECTOR_CHUNK = 1 << 18
_GRAM_COLUMNS = 2048
_LEAST_COLUMNS = 64  # fewer would leave a product with many vectors waiting for memory


@kernel
def _decode(stored: Array, words: Array, columns: Indexes, units: Floats, centres: Floats, out: Array) -> None:
    for k, column in enumerate(columns):
        source, codes, target = stored[column], words[column // PER_WORD], out[k]
        shift, unit, centre = np.uint32(2 * (column % PER_WORD)), units[column], centres[column]
        for row in range(len(target)):
            target[row] = 0 if (codes[row] >> shift) & 3 == MISSING else source[row] * unit - centre


@dataclass(frozen=True, eq=False)
class FloatMatrix:
    """W[i, j] = stored[j, i] × units[j] − centres[j], and 0 where `gaps` holds the missing code."""

    stored: Array
    gaps: Packed
    units: Floats
    centres: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.gaps.rows, self.gaps.columns

    def columns(self, chosen: slice, precision: DTypeLike = np.float32) -> Array:
        """Some columns of W, as (columns, rows)."""
        indexes = np.arange(*chosen.indices(self.shape[1]))
        out = np.empty((len(indexes), self.shape[0]), precision)
        _decode(self.stored, self.gaps.words, indexes, self.units, self.centres, out)
        return out

    def _decoded(self, precision: DTypeLike = np.float64, least: int = 1) -> Iterator[tuple[slice, Array]]:
        for piece in executor.spans(self.shape[1], _VECTOR_CHUNK // self.shape[0] + least):
            yield piece, self.columns(piece, precision)

    def multiply(self, effects: Floats) -> Floats:
        return sum((dense.multiply(own.T, effects[piece]) for piece, own in self._decoded()), np.zeros(self.shape[0]))

    def multiply_transposed(self, values: Floats) -> Floats:
        return np.concatenate([dense.multiply(own, values) for _, own in self._decoded()])

    def multiply_many(self, effects: Array) -> Array:
        parts = (dense.multiply(own.T, effects[piece]) for piece, own in self._decoded(effects.dtype, _LEAST_COLUMNS))
        return sum(parts, np.zeros((self.shape[0], effects.shape[1]), effects.dtype, order="F"))

    def multiply_many_transposed(self, vectors: Array) -> Array:
        return np.vstack([dense.multiply(own, vectors) for _, own in self._decoded(vectors.dtype, _LEAST_COLUMNS)])

    @property
    def chunks(self) -> list["FloatMatrix"]:
        return [self.around(slice(own.start * PER_WORD, own.stop * PER_WORD))[0] for own in self.gaps.pieces()]

    def around(self, columns: slice) -> tuple["FloatMatrix", slice]:
        gaps, held = self.gaps.around(columns)
        return FloatMatrix(self.stored[held], gaps, self.units[held], self.centres[held]), held

    def row_squares(self) -> Floats:
        return sum((np.einsum("ji,ji->i", own, own) for _, own in self._decoded()), np.zeros(self.shape[0]))

    def take_rows(self, rows: Indexes) -> Self:
        return replace(self, stored=self.stored.take(rows, axis=1), gaps=self.gaps.take_rows(rows))

    def gram(self, divisor: float, advance: Advance, precision: type | None = None, width: int | None = None) -> Floats:
        rows, columns = self.shape
        precision, width = precision or gram_precision(rows, columns), width or rows
        out = np.zeros((rows, width))
        for piece in executor.spans(columns, _GRAM_COLUMNS):
            first, rest = np.hsplit(self.columns(piece, precision), [width])
            out[:width] += dense.cross_product(first)
            if rest.size:
                out[width:] += dense.multiply(rest.T, first)
            advance((piece.stop - piece.start) / columns)
        centring.finish_symmetric(out, np.zeros(rows), divisor)
        return out

    def contents(self) -> tuple[memoryview, ...]:
        return self.stored.data, self.gaps.words.data, self.units.data, self.centres.data
