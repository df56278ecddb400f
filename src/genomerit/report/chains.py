"""A Bayesian fit's convergence: a table, and trace, density and shrink-factor plots (Guo et al. 2018)."""

from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from genomerit.bayes.burn_in import shrink_factors
from genomerit.bayes.monitor import effect_columns, variance_column
from genomerit.compute.arrays import Array, Floats
from genomerit.report.content import Chart, Column, Table, number
from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import BLACK, GREY, PALE_GREY, PALETTE, Axis, Mark, Panel, Plot, plain

_POINTS, _BINS, _SHOWN_EFFECTS = 400, 30, 3
_HIGHEST_SHRINK = 1.5


def chain_parts(trace: pd.DataFrame, found: dict[str, Any], terms: list[str]) -> list[Table | Chart]:
    varying = [str(name) for name, own in trace.items() if name != "trait" and own.min() < own.max()]
    names = [
        *map(variance_column, terms),
        *(own for own in varying if own.endswith("null_share") or own.startswith("threshold_")),
    ]
    labels = {name: name.replace("_", " ").capitalize() for name in names if name in varying}
    effects = {name: f"Effect of {marker}" for name, marker in effect_columns(varying).items()}
    columns = [
        Column("Quantity", "label"),
        Column("Mean", "mean", "g", "sd"),
        Column("2.5%", "low", "g"),
        Column("97.5%", "high", "g"),
        Column("R-hat", "rhat", ".3f"),
        Column("Effective samples", "ess", ",.0f"),
    ]
    rows = [found.get(name, {}) | {"label": label} for name, label in (labels | effects).items()]
    note = f"{found['chains']} chains of {found['iterations']:,} iterations, {found['burn_in']:,} of them burn-in."
    if correlation := number(found.get("expected_correlation"), ".4f"):
        note += f" The values' expected correlation with those of an endless run is {correlation}."
    caption = "A colour for each chain. Chains that agree overlap, and their shrink factor falls towards 1."
    liveliest = sorted(effects, key=lambda name: -trace[name].std())[:_SHOWN_EFFECTS]
    shown = labels | {name: effects[name] for name in liveliest}
    charts = [Chart("chains", caption, partial(_figure, trace, shown))] if shown else []
    return [Table.of("Convergence", pd.DataFrame(rows), columns, note), *charts]


def _figure(trace: pd.DataFrame, labels: dict[str, str]) -> Plot:
    """A row of three plots for each of the trace's columns that has a label."""
    count = trace["chain"].nunique()
    iterations, burning = (trace[name].to_numpy().reshape(count, -1)[0] for name in ("iteration", "burn_in"))
    draws = trace[list(labels)].to_numpy(float).reshape(count, len(iterations), -1)
    settled = draws[:, burning == 0] if not burning.all() else draws
    shown = np.unique(np.linspace(0, len(iterations) - 1, _POINTS).astype(int))
    burn_in = np.array([0, iterations[burning == 1].max(initial=0)], float)
    shade = Mark("area", burn_in[[0, 0, 1, 1]], marks.EDGES[[0, 1, 1, 0]], PALE_GREY)
    rows = []
    for k, label in enumerate(labels.values()):
        time = Axis("Iteration (burn-in shaded)", (0, iterations[-1]))
        time = time if k == len(labels) - 1 else time._replace(label="", names=())
        lines = [shade, *_lines(iterations[shown], draws[:, shown, k], 0.5)]
        density, shrink = _densities(settled[:, :, k]), _shrink(iterations, draws[:, :, k], shown)
        rows.append(
            [
                Panel(lines, time, _focus(draws[:, shown, k], settled[:, :, k]), plain(label, 36)),
                density._replace(title="" if k else "Density after burn-in"),
                shrink._replace(marks=[shade, *shrink.marks], x=time, title="" if k else "Shrink factor"),
            ]
        )
    return Plot(rows, 61, left=54, gaps=(40, 36), ticks=3)


def _lines(x: Array, by_chain: Floats, width: float) -> list[Mark]:
    return [Mark("line", x, own, colour, width, 0.8) for own, colour in zip(by_chain, cycle(PALETTE))]


def _focus(shown: Floats, settled: Floats) -> Axis:
    """A chain's far start would flatten everything after it, so it may lie outside the frame."""
    if not (spread := np.ptp(settled)):
        return Axis()
    low, high = settled.min() - spread, settled.max() + spread
    return Axis(limits=(low if shown.min() < low else None, high if shown.max() > high else None))


def _densities(by_chain: Floats) -> Panel:
    edges = marks.bin_edges(by_chain, _BINS)
    heights = np.array([np.histogram(own, edges, density=True)[0] for own in by_chain])
    return Panel(_lines((edges[1:] + edges[:-1]) / 2, heights, 1.0), y=Axis(limits=(0, None), names=()))


def _shrink(iterations: Array, by_chain: Floats, shown: Array) -> Panel:
    if len(by_chain) == 1:
        return Panel([], y=Axis(names=()), message="Needs two chains")
    factors = shrink_factors(by_chain[:, :, None])[shown, 0]
    finite = factors[np.isfinite(factors)]
    highest = max(min(finite.max(initial=1), _HIGHEST_SHRINK), 1.1 * finite[-1:].max(initial=1))  # the end always shows
    lines = [Mark("dashes", marks.EDGES, np.ones(2), GREY, 0.6), Mark("line", iterations[shown], factors, BLACK)]
    return Panel(lines, y=Axis(limits=(1 - 0.1 * (highest - 1), highest)))
