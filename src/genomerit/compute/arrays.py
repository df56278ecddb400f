"""Names for the kinds of array that the package passes around, and aligned scratch space."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

VECTOR_BYTES = 64


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + length].view(dtype)


def by_rows(symmetric: Floats) -> Floats:
    """The same matrix, as the view whose rows lie together in memory."""
    return symmetric.T if symmetric.strides[0] < symmetric.strides[1] else symmetric


def offsets_of(sizes: Array) -> Indexes:
    """Where each of several runs starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)


def places_by_code(codes: Array) -> list[Indexes]:
    """For each code from 0 to the largest, its places in rising order."""
    return np.split(np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))[1:-1])


def sums_at(places: Indexes, values: Floats, size: int = 0) -> Floats:
    """The sum of the values at each place from 0 on."""
    return np.asarray(np.bincount(places, values, size), np.float64)


def ratio(numerator: Array | float, denominator: Array | float) -> Floats:
    """numerator / denominator, and 0 where the denominator is 0."""
    out = np.zeros(np.broadcast(numerator, denominator).shape)
    np.divide(numerator, denominator, out=out, where=np.not_equal(denominator, 0))
    return out
