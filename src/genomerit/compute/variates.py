"""Random variates a vector at a time. The bits come from NumPy; its own transforms take several times as long."""

import numpy as np
import scipy

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.elementary import HALF, ONE, exponential, f32, log1p, sine
from genomerit.compute.jit import kernel

_QUARTER_TURN = f32(np.pi / 2)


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
def _try_gammas(shape: float, halves: Array, bits: Array, out: Array) -> None:
    """One round of Marsaglia and Tsang's (2000) method on the normals in `out`. A rejected draw becomes 0."""
    for k in range(len(out)):
        d = f32(shape - 1 / 3) + (HALF if halves[k] else f32(0))
        z = out[k]
        step = z / np.sqrt(f32(9) * d)
        cube = (ONE + step) * (ONE + step) * (ONE + step)
        log_ratio = HALF * z * z + d * (ONE - cube + f32(3) * log1p(step))
        out[k] = d * cube if (step > -ONE) & (-exponential(bits[k]) < log_ratio) else f32(0)


def gammas(rng: np.random.Generator, shape: float, halves: Array) -> Array:
    """Standard gamma variates of this shape (at least 1), plus one half where `halves` is not 0."""
    out = normals(rng, len(halves))
    _try_gammas(shape, halves, random_bits(rng, len(out)), out)
    rejected = np.flatnonzero(out == 0)
    out[rejected] = rng.standard_gamma(shape + (halves[rejected] != 0) / 2)
    return out


def truncated_normals(rng: np.random.Generator, low: Floats, high: Floats) -> Floats:
    """Standard normal variates between the bounds, of which one may be infinite.

    Φ is inverted in logarithms, and in the lower tail by symmetry, so bounds hundreds of SDs out lose nothing.
    """
    flipped = low + high > 0
    low, high = np.where(flipped, -high, low), np.where(flipped, -low, high)
    top = scipy.special.log_ndtr(high)
    logs = top + np.log1p(rng.random(len(top)) * np.expm1(scipy.special.log_ndtr(low) - top))
    drawn = scipy.special.ndtri_exp(logs).clip(low, high)
    return np.where(flipped, -drawn, drawn)
