"""Figures of heritabilities, breeding values and accuracies."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from genomerit.report import canvas

_MOST_MODELS = 40


def _room_for(labels: Iterable[str]) -> float:
    """In inches."""
    return 0.5 + 0.065 * max(len(canvas.plain(own)) for own in labels)


def estimates(variances: pd.DataFrame, values: pd.DataFrame, column: str, reliability: str) -> Figure:
    """Each term's share of the variance, beside the individuals' values."""
    left = max(1.1, _room_for(variances["term"]))
    figure, ((shares, spread),) = canvas.panels(1, 2, max(2.1, 0.2 * len(variances)), left=left)
    canvas.intervals(shares, variances[["heritability", "heritability_se"]], variances["term"].tolist())
    lowest = min(0, variances["heritability"].min())  # a covariance's share may be negative
    shares.set(xlim=(lowest - 0.02, 1.02), xlabel="Share of the variance")
    canvas.heading(shares, "Heritabilities")
    reliable = values[reliability].notna().any()
    edges = np.histogram_bin_edges(values[column].dropna(), 40)
    for label, chosen, colour in (
        ("With records", values["records"] > 0, canvas.PALE_BLUE),
        ("Candidates", values["records"] == 0, canvas.ORANGE),
    ):
        x, y = values.loc[chosen, [column, reliability]].to_numpy(float).T
        if len(x) and reliable:
            canvas.scatter(spread, x, y, colour, label=label)
        elif len(x):
            spread.stairs(np.histogram(x, edges)[0], edges, fill=True, color=colour, alpha=0.8, label=label)
    spread.set(xlabel=column.replace("_", " ").capitalize(), ylabel="Reliability" if reliable else "Individuals")
    spread.set_ylim(0, 1 if reliable else None)
    spread.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, frameon=False, fontsize=8, markerscale=2)
    canvas.heading(spread, "Individuals")
    return figure


def comparison(accuracy: pd.DataFrame, folds: pd.DataFrame) -> Figure:
    """Each model's accuracy over those of its folds, and its paired difference from the baseline."""
    best, paired = accuracy.head(_MOST_MODELS), len(accuracy) > 1 and accuracy["difference"].notna().any()
    models = best["model"].tolist()
    left = _room_for(models)
    figure, (grid,) = canvas.panels(1, 2 if paired else 1, max(1.0, 0.3 * len(best)), left=left, gaps=(0.4, 0))
    rows = folds["model"].map({model: k for k, model in enumerate(models)})
    canvas.dots(grid[0], folds["accuracy"].to_numpy(float), rows.to_numpy(float) + 0.25, canvas.PALE_BLUE, alpha=0.7)
    canvas.intervals(grid[0], best[["accuracy", "accuracy_se"]], models)
    canvas.heading(grid[0], "Accuracy" if len(best) == len(accuracy) else f"Accuracy of the best {len(best)} models")
    grid[0].set_xlabel("Correlation with held-out records")
    if paired:
        canvas.intervals(grid[1], best[["difference", "difference_se"]])
        grid[1].axvline(0, color=canvas.GREY, linewidth=0.8, linestyle="--")
        grid[1].set_xlabel("On the same folds")
        canvas.heading(grid[1], "Difference from the baseline")
    return figure


def agreement(pairs: dict[str, pd.DataFrame], xlabel: str, ylabel: str) -> Figure:
    """For each named frame, its second column against its first, and the line on which they would be equal."""
    figure, (grid,) = canvas.panels(1, len(pairs), 2.8)
    for axes, (name, frame) in zip(grid, pairs.items(), strict=True):
        x, y = frame.to_numpy(float).T
        canvas.scatter(axes, x, y, canvas.BLUE)
        axes.plot([x.min(), x.max()], [x.min(), x.max()], color=canvas.ORANGE, linewidth=1.2)
        axes.set(xlabel=xlabel, ylabel=ylabel)
        canvas.heading(axes, name)
    return figure
