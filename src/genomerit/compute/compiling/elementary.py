"""Bit counts and float32 logarithms, exponentials and sines as plain arithmetic, which vectorises.

Each float is a truncated series after range reduction, good to about two units in the last place.
"""

from typing import Any

import numpy as np

from genomerit.compute.compiling.jit import helper
from genomerit.compute.compiling.simd import reinterpret

f32 = np.float32
ONE, HALF = f32(1), f32(0.5)
_LOG_TWO = f32(np.log(2))
_LOG_TWO_HIGH = f32(355 / 512)  # few enough bits that its multiples are exact
_LOG_TWO_LOW = f32(np.log(2) - 355 / 512)
_ROOT_HALF_BITS = int(f32(np.sqrt(0.5)).view(np.int32))


@helper
def _log(whole: Any, excess: Any) -> Any:
    """log(whole), where excess = whole − 1 is known more exactly. log m = 2 atanh((m − 1) / (m + 1))."""
    bits = reinterpret(whole)
    power = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    reduced = excess if power == 0 else reinterpret(bits - (power << 23)) - ONE
    t = reduced / (reduced + f32(2))
    s = t * t
    return f32(power) * _LOG_TWO + t * (
        f32(2) + s * (f32(2 / 3) + s * (f32(2 / 5) + s * (f32(2 / 7) + s * f32(2 / 9))))
    )


@helper
def log(x: Any) -> Any:
    return _log(x, x - ONE)


@helper
def log1p(x: Any) -> Any:
    return _log(ONE + x, x)


@helper
def expm1(x: Any) -> Any:
    """For x below 88."""
    x = x if x > f32(-80) else f32(-80)
    power = np.int32(x / _LOG_TWO + f32(128.5)) - 128
    r = x - f32(np.int32(power)) * _LOG_TWO_HIGH - f32(np.int32(power)) * _LOG_TWO_LOW
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    scale = reinterpret((power + 127) << 23)
    return scale * (r + r * r * (HALF + r * (f32(1 / 6) + r * tail))) + (scale - ONE)


@helper
def sine(x: Any) -> Any:
    """For |x| ≤ π/2."""
    s = x * x
    tail = f32(-1 / 5040) + s * (f32(1 / 362880) + s * f32(-1 / 39916800))
    return x + x * s * (f32(-1 / 6) + s * (f32(1 / 120) + s * tail))


@helper
def exponential(bits: Any) -> Any:
    """A standard exponential variate from 31 of an int32's random bits, finely spaced in both tails."""
    low = np.int32(bits & 0x3FFFFFFF)
    u = (f32(low) + HALF) * f32(2.0**-31)  # below one half; one more bit picks u or 1 − u
    upper = (bits & 0x40000000) != 0
    return -_log(u if upper else ONE - u, u - ONE if upper else -u)


@helper
def bit_count(bits: Any) -> int:
    """Of a uint64. Written out in full, which the compiler turns into one instruction."""
    x = bits - ((bits >> np.uint64(1)) & np.uint64(0x5555555555555555))
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((x * np.uint64(0x0101010101010101)) >> np.uint64(56)))
