"""A plot as a matplotlib figure, which its user can change and save in any format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from genomerit.compute.arrays import Array
from genomerit.report.drawing import scales
from genomerit.report.drawing.plot import GREY, SMALL_TEXT, TEXT_SIZE, WIDTH, Axis, Mark, Panel, Plot

_INCH, _DPI = 72, 144
_MOST_VECTOR_DOTS = 4000
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": SMALL_TEXT, "borderpad": 0, "handletextpad": 0.4}


def as_figure(plot: Plot) -> Figure:
    figure = Figure(figsize=(WIDTH / _INCH, plot.height / _INCH), dpi=_DPI)
    for panel, (left, top, width, height) in plot.placed():
        axes = figure.add_axes((left / WIDTH, 1 - (top + height) / plot.height, width / WIDTH, height / plot.height))
        _fill(axes, panel, plot.ticks)
    if plot.legend:
        handles = [_draw(figure.axes[0], mark) for mark in plot.legend]
        figure.legend(handles=handles, loc="upper center", ncols=len(handles), **_LEGEND)
    return figure


def _literal(text: str) -> str:
    """A dollar sign would start mathematics."""
    return text.replace("$", r"\$")


def _fill(axes: Axes, panel: Panel, most_ticks: int) -> None:
    across, up = scales.limits_of(panel)
    axes.ticklabel_format(scilimits=(-5, 7), useOffset=False)
    axes.set(xscale="log" if panel.x.log else "linear", yscale="log" if panel.y.log else "linear")
    for own, axis in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        _label(own, axis, most_ticks)
    axes.set(xlim=across, ylim=up)
    axes.tick_params(labelsize=SMALL_TEXT, color=GREY)
    axes.spines[["top", "right", *["left"] * (panel.y.names is not None and not panel.y.names)]].set_visible(False)
    axes.set_title(_literal(panel.title), loc="left", y=1, fontsize=TEXT_SIZE, fontweight="bold")
    drawn = [_draw(axes, mark._replace(x=_bounded(mark.x, across), y=_bounded(mark.y, up))) for mark in panel.marks]
    if handles := [own for own, mark in zip(drawn, panel.marks, strict=True) if mark.label]:
        axes.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(handles), **_LEGEND)
    for x, y, text in panel.notes:
        side, step = ("right", -5) if x > sum(across) / 2 else ("left", 5)
        place: dict[str, Any] = {"textcoords": "offset points", "ha": side, "va": "center"}
        axes.annotate(_literal(text), (x, y), (step, 0), fontsize=SMALL_TEXT, **place)
    if panel.message:
        axes.text(0.5, 0.5, panel.message, ha="center", transform=axes.transAxes, fontsize=TEXT_SIZE)


def _label(own: Any, axis: Axis, most_ticks: int) -> None:
    own.set_label_text(_literal(axis.label), fontsize=TEXT_SIZE)
    own.offsetText.set_fontsize(SMALL_TEXT)
    if axis.names is not None:
        own.set_ticks([at for at, _ in axis.names], [_literal(text) for _, text in axis.names])
    elif axis.log:
        own.set(major_locator=LogLocator(), minor_locator=NullLocator(), major_formatter="{x:,.0f}")
    else:
        own.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 2.5, 5, 10]))


def _bounded(values: Array, limits: Sequence[float]) -> Array:
    return np.nan_to_num(values, nan=np.nan, neginf=limits[0], posinf=limits[1])


def _draw(axes: Axes, mark: Mark) -> Artist:
    style: dict[str, Any] = {"color": mark.colour, "alpha": mark.opacity, "label": _literal(mark.label), "zorder": 2}
    if mark.kind == "area":
        runs = np.split(np.column_stack([mark.x, mark.y]), np.flatnonzero(np.isnan(mark.x)))
        outlines = [run[~np.isnan(run[:, 0])] for run in runs]
        return axes.add_collection(PolyCollection(outlines, linewidths=0, **style), autolim=False)
    if mark.kind in ("dots", "rings"):
        style |= {
            "marker": "o",
            "linestyle": "",
            "markersize": mark.size,
            "rasterized": len(mark.x) > _MOST_VECTOR_DOTS,
        }
        style |= {"markeredgewidth": 0} if mark.kind == "dots" else {"fillstyle": "none"}
    else:
        style |= {"linewidth": mark.size, "linestyle": "--" if mark.kind == "dashes" else "-", "solid_capstyle": "butt"}
    return axes.plot(mark.x, mark.y, **style)[0]
