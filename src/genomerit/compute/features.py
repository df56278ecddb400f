"""What every feature matrix W offers. W is never stored as floats: each product is a sum over chunks of columns."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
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

    def row_squares(self) -> Floats:
        """The diagonal of WWᵀ."""

    def gram(self, divisor: float, advance: Advance) -> Floats:
        """WWᵀ / divisor. `advance` is told of each share of the work as it is done."""

    def contents(self) -> tuple[memoryview, ...]:
        """Bytes that determine W, for fingerprints."""


def chunk_product(chunk: Features, vectors: Array) -> Array:
    return chunk.multiply_many(chunk.multiply_many_transposed(vectors))


def gram_product(features: Features, vectors: Array) -> Floats:
    """WWᵀ @ vectors without WWᵀ. Sixteen float32 vectors cost no more than one."""
    total, vectors = np.zeros(vectors.shape), np.ascontiguousarray(vectors)
    for part in executor.stream(lambda chunk: chunk_product(chunk, vectors), list(features.chunks)):
        total += part
    return total
