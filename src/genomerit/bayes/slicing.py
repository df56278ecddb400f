"""Slice sampling (Neal 2003), for single numbers whose conditional distribution has no name."""

import math
from collections.abc import Callable

import numpy as np

_MOST_WIDTHS = 16


def slice_factor(log_density: Callable[[float], float], width: float, rng: np.random.Generator) -> float:
    """A factor by which to multiply something. Its density is per unit of its logarithm, and it stands at 1.

    `width` is in logarithms. Any value is right if it does not depend on the present state; three SDs is quickest.
    """
    level = log_density(1.0) - rng.standard_exponential()
    low = -width * rng.random()
    high, down = low + width, int(_MOST_WIDTHS * rng.random())
    for _ in range(down):
        if log_density(math.exp(low)) <= level:
            break
        low -= width
    for _ in range(_MOST_WIDTHS - 1 - down):
        if log_density(math.exp(high)) <= level:
            break
        high += width
    while high - low > 1e-14:
        step = low + (high - low) * rng.random()
        if log_density(math.exp(step)) > level:
            return math.exp(step)
        low, high = (step, high) if step < 0 else (low, step)
    return 1.0
