"""What every feature matrix W offers. W is never stored as floats: each product is a sum over chunks of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.progress import Advance


class Features(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def multiply(self, effects: Floats) -> Floats:
        """W @ effects, for one vector."""

    def multiply_transposed(self, values: Floats) -> Floats:
        """Wᵀ @ values, for one vector."""

    def multiply_many(self, effects: Array) -> Array:
        """W @ effects for a (columns, k) array, on one thread, in the array's precision."""

    def multiply_many_transposed(self, vectors: Array) -> Array:
        """Wᵀ @ vectors for a (rows, k) array, on one thread, in the array's precision."""

    @property
    def chunks(self) -> Sequence["Features"]:
        """Runs of columns, as views that can be sent on their own. They never depend on the number of workers."""

    def around(self, columns: slice) -> tuple["Features", slice]:
        """The narrowest view that has these columns, and all the columns that it has."""

    def row_squares(self) -> Floats:
        """The diagonal of WWᵀ."""

    def take_rows(self, rows: Indexes) -> "Features": ...

    def gram(self, divisor: float, advance: Advance, precision: type | None = None, width: int | None = None) -> Floats:
        """WWᵀ / divisor, or its first `width` columns. `advance` is told of each share of the work that is done.

        Sums that are not of integers are taken in `precision`, which by default goes by W's size.
        """

    def contents(self) -> tuple[memoryview, ...]:
        """Bytes that determine W, for fingerprints."""


def chunk_product(chunk: Features, vectors: Array) -> Array:
    return chunk.multiply_many(chunk.multiply_many_transposed(vectors))


@dataclass(frozen=True, eq=False)
class _Shard:
    """The chunks that one worker holds from product to product. Without a cluster, one shard has them all."""

    chunks: list[Features]

    def product(self, vectors: Array) -> Floats:
        total = np.zeros(vectors.shape)  # float32 parts add almost exactly in float64, however they are grouped
        for part in executor.stream(lambda chunk: chunk_product(chunk, vectors), self.chunks):
            total += part
        return total


_shards: WeakKeyDictionary[Features, list[_Shard]] = WeakKeyDictionary()


def _shards_of(features: Features) -> list[_Shard]:
    """Cut anew only when workers come or go."""
    chunks = list(features.chunks)
    count = max(min(executor.capacity(), len(chunks)), 1)
    if len(_shards.get(features, ())) != count:
        _shards[features] = [_Shard(chunks[k::count]) for k in range(count)]
    executor.keep(*_shards[features])
    return _shards[features]


def gram_product(features: Features, vectors: Array) -> Floats:
    """WWᵀ @ vectors without WWᵀ. Sixteen float32 vectors cost no more than one."""
    work = partial(_Shard.product, vectors=np.ascontiguousarray(vectors))
    if vectors.dtype != np.float32:  # not the solver's: a lone product, which would not repay sending the markers
        return work(_Shard(list(features.chunks)))
    return reduce(iadd, executor.spread("products", work, _shards_of(features)))
