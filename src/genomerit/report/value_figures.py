"""Figures of heritabilities, breeding values and accuracies."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import BLUE, ORANGE, PALE_BLUE, Axis, Mark, Panel, Plot, plain, text_width

_MOST_MODELS = 40


def _room_for(labels: Iterable[str]) -> float:
    return max(65, 24 + max(text_width(plain(own)) for own in labels))


def estimates(variances: pd.DataFrame, values: pd.DataFrame, column: str, reliability: str) -> Plot:
    """Each term's share of the variance, beside the individuals' values."""
    terms = variances["term"].tolist()
    lowest = min(0, variances["heritability"].min())  # a covariance's share may be negative
    shares = Panel(
        marks.intervals(variances[["heritability", "heritability_se"]]),
        Axis("Share of the variance", (lowest - 0.02, 1.02)),
        marks.listing(terms),
        "Heritabilities",
    )
    groups = (
        ("With records", values[values["records"] > 0], PALE_BLUE),
        ("Candidates", values[values["records"] == 0], ORANGE),
    )
    if values[reliability].notna().any():
        shown = [marks.scatter(own[[column, reliability]], hue, label) for label, own, hue in groups if len(own)]
        up = Axis("Reliability", (0, 1))
    else:
        edges, up = marks.bin_edges(values[column].to_numpy(float), 40), Axis("Individuals", (0, None))
        shown = [marks.histogram(own[column].to_numpy(), edges, hue, label) for label, own, hue in groups if len(own)]
    spread = Panel(shown, Axis(column.replace("_", " ").capitalize()), up, "Individuals")
    return Plot([[shares, spread]], max(150, 14 * len(terms)), _room_for(terms))


def comparison(accuracy: pd.DataFrame, folds: pd.DataFrame) -> Plot:
    """Each model's accuracy over those of its folds, and its paired difference from the baseline."""
    best = accuracy.head(_MOST_MODELS)
    models = best["model"].tolist()
    rows = folds["model"].map({model: k for k, model in enumerate(models)}).to_numpy(float)
    each_fold = Mark("dots", folds["accuracy"].to_numpy(float), rows + 0.25, PALE_BLUE, 3, 0.7)
    title = "Accuracy" if len(best) == len(accuracy) else f"Accuracy of the best {len(best)} models"
    shown = [each_fold, *marks.intervals(best[["accuracy", "accuracy_se"]])]
    panels = [Panel(shown, Axis("Correlation with held-out records"), marks.listing(models), title)]
    if len(accuracy) > 1 and accuracy["difference"].notna().any():
        shown = [marks.upright(0), *marks.intervals(best[["difference", "difference_se"]])]
        unnamed = marks.listing(models, named=False)
        panels.append(Panel(shown, Axis("On the same folds"), unnamed, "Difference from the baseline"))
    return Plot([panels], max(72, 22 * len(best)), _room_for(models), (29, 0))


def agreement(pairs: dict[str, pd.DataFrame], xlabel: str, ylabel: str) -> Plot:
    """For each named frame, its second column against its first, and the line on which they would be equal."""
    panels = []
    for name, frame in pairs.items():
        dots = marks.scatter(frame, BLUE)
        panels.append(Panel([dots, marks.diagonal(dots.x, ORANGE)], Axis(xlabel), Axis(ylabel), plain(name, 80)))
    return Plot([panels], 200)


def spread(values: "pd.Series[float]", label: str) -> Panel:
    """A histogram of individuals."""
    numbers = values.to_numpy(float, na_value=np.nan)
    return Panel([marks.histogram(numbers, marks.bin_edges(numbers, 40))], Axis(label), Axis("Individuals", (0, None)))
