"""Where an axis starts and ends, and where its ticks stand."""

import math
from collections.abc import Sequence

import numpy as np

from genomerit.compute.arrays import Array, Floats
from genomerit.report.drawing.plot import Axis, Panel, text_width

Limits = tuple[float, float]

_MARGIN, _ROUNDING = 0.05, 1e-9
_STEPS = (1, 2, 2.5, 5, 10)


def widened(low: float, high: float) -> Limits:
    """A range that can be divided, even if the values are constant or differ only by rounding."""
    size = max(abs(low), abs(high))
    reach = 0 if abs(high - low) > _ROUNDING * size else _MARGIN * (size or 1)
    return low - reach, high + reach


def limits_of(panel: Panel) -> tuple[Limits, Limits]:
    x, y = (np.concatenate([[], *(getattr(mark, name) for mark in panel.marks)]) for name in "xy")
    drawn = ~np.isnan(x) & ~np.isnan(y)
    return _limits(panel.x, x[drawn]), _limits(panel.y, y[drawn])


def _limits(axis: Axis, values: Array) -> Limits:
    start, end = axis.limits
    known = np.append(values[np.isfinite(values)], [own for own in axis.limits if own is not None])
    low, high = widened(known.min(), known.max()) if len(known) else (0.0, 1.0)
    margin = _MARGIN * (high - low)
    return widened(low - margin if start is None else start, high + margin if end is None else end)


def shares(values: Array, limits: Limits, log: bool) -> Floats:
    """How far along the axis each value lies. What is infinitely far lies just beyond an end."""
    with np.errstate(divide="ignore"):
        own, (start, end) = (np.log(np.maximum(each, 0)) if log else np.asarray(each) for each in (values, limits))
    return np.asarray(np.nan_to_num((own - start) / (end - start), nan=np.nan, posinf=1.01, neginf=-0.01))


def ticks(axis: Axis, limits: Limits, most: int, room: float = math.inf) -> Sequence[tuple[float, str]]:
    """Round numbers that make at most so many intervals, and whose texts fit side by side in the `room`."""
    low, high = sorted(limits)
    if axis.names is not None:
        return axis.names
    if axis.log:
        powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        return [(10**power, f"{10**power:,}") for power in powers]
    power = math.floor(math.log10((high - low) / most))
    factor = next(own for own in _STEPS if own * 10.0**power * most * (1 + 2 * _MARGIN + _ROUNDING) >= high - low)
    step, last_digit = factor * 10.0**power, power - (factor == 2.5) + (factor == 10)
    places = [k * step for k in range(math.ceil(low / step - _ROUNDING), math.floor(high / step + _ROUNDING) + 1)]
    if len(places) < 2 and most < 2 * len(_STEPS):
        return ticks(axis, limits, most + 1)
    texts = _spelt(places, last_digit)
    fits = max(map(text_width, texts)) + 4 <= room * step / (high - low)
    return list(zip(places, texts, strict=True))[:: 1 if fits else 2]


def _spelt(places: list[float], last_digit: int) -> list[str]:
    """All to the same digit, which is given as a power of ten."""
    first_digit = math.floor(math.log10(max(map(abs, places))) + _ROUNDING)
    if -5 < first_digit < 7:
        texts = [f"{own:,.{max(-last_digit, 0)}f}" for own in places]
    else:
        decimals = max(first_digit - last_digit, 0)
        texts = [f"{own / 10.0**first_digit:.{decimals}f}e{first_digit}" if own else "0" for own in places]
    return [text.replace("-", "−") for text in texts]
