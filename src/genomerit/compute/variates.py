"""Random variates a vector at a time. The bits come from NumPy; its own transforms take several times as long."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.compiling.elementary import HALF, ONE, exponential, f32, log1p, sine
from genomerit.compute.compiling.jit import helper, kernel

_QUARTER_TURN = f32(np.pi / 2)
_BATCH, _MOST_VECTORS = 1 << 14, 25


def random_bits(rng: np.random.Generator, count: int) -> Array:
    return np.asarray(rng.bit_generator.random_raw(-(-count // 2))).view(np.int32)[:count]


@kernel
def _box_muller(radii: Array, angles: Array, first: Array, second: Array) -> None:
    for k in range(len(first)):
        radius = np.sqrt(f32(2) * exponential(radii[k]))
        angle = f32(angles[k]) * f32(np.pi / 2**32)  # half a turn; the radius's spare bit picks which half
        first[k] = radius * sine(angle)
        second[k] = (radius if radii[k] < 0 else -radius) * sine(_QUARTER_TURN - abs(angle))


def normals(rng: np.random.Generator, count: int) -> Array:
    half = -(-count // 2)
    bits, out = random_bits(rng, 2 * half), np.empty(2 * half, np.float32)
    _box_muller(bits[:half], bits[half:], out[:half], out[half:])
    return out[:count]


@kernel
def _try_gammas(shape: float, bits: Array, out: Array) -> None:
    """One round of Marsaglia and Tsang's (2000) method on the normals in `out`. A rejected draw becomes 0."""
    d = f32(shape - 1 / 3)
    for k in range(len(out)):
        z = out[k]
        step = z / np.sqrt(f32(9) * d)
        cube = (ONE + step) * (ONE + step) * (ONE + step)
        log_ratio = HALF * z * z + d * (ONE - cube + f32(3) * log1p(step))
        out[k] = d * cube if (step > -ONE) & (-exponential(bits[k]) < log_ratio) else f32(0)


def gammas(rng: np.random.Generator, shape: float, count: int) -> Array:
    """Standard gamma variates of this shape, which is at least 1."""
    out = normals(rng, count)
    _try_gammas(shape, random_bits(rng, count), out)
    rejected = np.flatnonzero(out == 0)
    out[rejected] = rng.standard_gamma(shape, len(rejected))
    return out


class Supply:
    """Vectors of variates, all of one size. Short ones are drawn many at a time, to save calls."""

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self._rng, self._size = rng, size
        self._streams: dict[tuple[str, float], Iterator[Array]] = {}

    def normals(self) -> Array:
        return self._next(("normals", 0), normals)

    def bits(self, vectors: int) -> Array:
        """That many, end to end."""
        return self._next(("bits", vectors), random_bits, vectors)

    def gammas(self, shape: float) -> Array:
        return self._next(("gammas", shape), lambda rng, count: gammas(rng, shape, count))

    def _next(self, name: tuple[str, float], draw: Callable[..., Array], vectors: int = 1) -> Array:
        if name not in self._streams:
            self._streams[name] = _batches(partial(draw, self._rng), vectors * self._size)
        return next(self._streams[name])


def _batches(draw: Callable[[int], Array], size: int) -> Iterator[Array]:
    count = min(_BATCH // (size + 1) + 1, _MOST_VECTORS)
    while True:
        yield from draw(count * size).reshape(count, size)


@helper
def _uniform(state: Array) -> float:
    """In (0, 1), by SplitMix64 (Steele, Lea and Flood 2014), for a kernel that cannot say how many it will need."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    x: Any = state[0]
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float((np.int64((x ^ x >> np.uint64(31)) >> np.uint64(12)) + 0.5) * 2.0**-52)


@kernel
def _truncate(tries: Array, lows: Floats, highs: Floats, state: Array, out: Floats) -> None:
    for k in range(len(out)):
        out[k] = tries[k]
        if lows[k] < tries[k] < highs[k]:
            continue
        sign = 1.0 if lows[k] + highs[k] > 0 else -1.0
        low, high = min(sign * lows[k], sign * highs[k]), max(sign * lows[k], sign * highs[k])
        rate = (low + np.sqrt(low * low + 4)) / 2
        mass, least = np.expm1(rate * (low - high)), min(high - rate, 0) ** 2
        refused = True
        while refused:
            drawn = min(low - np.log1p(_uniform(state) * mass) / rate, high)
            out[k], refused = sign * drawn, _uniform(state) > np.exp((least - (drawn - rate) ** 2) / 2)


def truncated_normals(rng: np.random.Generator, tries: Array, low: Floats, high: Floats) -> Floats:
    """Standard normal variates between the bounds, of which one may be infinite.

    `tries` are plain ones. Where one falls outside, exponential variates from the bound nearer to zero are tried until
    one is accepted (Robert 1995). So bounds hundreds of SDs out lose nothing.
    """
    out = np.empty(len(low))
    _truncate(tries, low, high, np.asarray(rng.bit_generator.random_raw(1)), out)
    return out
