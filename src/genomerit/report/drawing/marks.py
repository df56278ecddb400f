"""The marks that several figures use, and the thinning of points."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, Indexes
from genomerit.report.drawing.plot import BLUE, GREY, Axis, Mark, plain
from genomerit.report.drawing.scales import widened

EDGES = np.array([-np.inf, np.inf])


def thinned(x: Array, y: Array, grid: tuple[int, int]) -> Indexes:
    """One point of each occupied cell of a grid that is finer than a dot, so the picture is that of them all."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if not len(known):
        return known
    chosen = np.full(grid[0] * grid[1], -1)
    chosen[_cells(x[known], grid[0]) * grid[1] + _cells(y[known], grid[1])] = known
    return np.asarray(chosen[chosen >= 0])


def _cells(values: Array, count: int) -> Indexes:
    """Which of `count` equal parts of their range the values fall in."""
    low = values.min()
    return np.asarray((values - low) * ((count - 1) / (values.max() - low or 1))).astype(np.intp)


def scatter(pairs: pd.DataFrame, colour: str, label: str = "", size: float = 3) -> Mark:
    """The second column against the first."""
    x, y = pairs.to_numpy(float, na_value=np.nan).T
    shown = thinned(x, y, (300, 150))
    return Mark("dots", x[shown], y[shown], colour, size, 0.7, label)


def broken(pieces: Array) -> Floats:
    """The rows, end to end, with NaN between them."""
    return np.column_stack([pieces, np.full(len(pieces), np.nan)]).ravel()


def upright(x: float, colour: str = GREY) -> Mark:
    return Mark("dashes", np.full(2, x), EDGES, colour, 0.8)


def diagonal(x: Array, colour: str) -> Mark:
    """The line on which y would equal x."""
    ends = np.array([np.fmin.reduce(x, initial=np.nan), np.fmax.reduce(x, initial=np.nan)])
    return Mark("line", ends, ends, colour, 1.2)


def bin_edges(values: Array, bins: int) -> Floats:
    known = values[np.isfinite(values)]
    low, high = widened(known.min(), known.max()) if len(known) else (0.0, 1.0)
    return np.linspace(low, high, bins + 1)


def steps(edges: Floats, heights: Array) -> tuple[Floats, Floats]:
    """The outline of bars that stand on zero."""
    return np.repeat(edges, 2), np.concatenate([[0.0], np.repeat(heights, 2), [0.0]])


def histogram(values: Array, edges: Floats, colour: str = BLUE, label: str = "") -> Mark:
    """The bins must be equal."""
    counts, _ = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))
    return Mark("area", *steps(edges, counts), colour, opacity=0.8, label=label)


def counted(label: str, bars: Iterable[Mark]) -> Axis:
    """On a log scale, where one stray among a million still shows."""
    return Axis(label, (0.5, max([10, *(1.5 * own.y.max() for own in bars)])), log=True)


def intervals(estimates: pd.DataFrame) -> list[Mark]:
    """For rows of (value, standard error): a thick bar of one error and a thin one of two."""
    (values, errors), rows = estimates.to_numpy(float, na_value=np.nan).T, np.arange(len(estimates), dtype=float)
    heights = broken(np.column_stack([rows, rows]))
    bars = [
        Mark("line", broken(values[:, None] + np.outer(errors, [-reach, reach])), heights, BLUE, width)
        for reach, width in ((2, 1), (1, 3))
    ]
    return [*bars, Mark("dots", values, rows, BLUE, 7.5), Mark("dots", values, rows, "#ffffff", 4.5)]


def listing(labels: Sequence[str], named: bool = True) -> Axis:
    """A row for each label, the first on top."""
    return Axis(limits=(len(labels) - 0.4, -0.6), names=[(k, plain(own) * named) for k, own in enumerate(labels)])
