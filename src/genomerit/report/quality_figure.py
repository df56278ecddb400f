"""The figure of `qc`: how each measure is spread, what was dropped, and where the limits lie."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import BLACK, BLUE, ORANGE, Axis, Mark, Panel, Plot

_FATES = (("Kept", True, BLUE), ("Dropped", False, ORANGE))
_BINS = 50
_SMALLEST_P = 1e-20
_SAMPLE_MISSING = "Share of an individual's calls missing"


def quality_figure(markers: pd.DataFrame, samples: pd.DataFrame, limits: Mapping[str, Any]) -> Plot:
    """From the two tables of `qc`, and its options."""

    def histogram(table: pd.DataFrame, measure: Any, limit: float | None, label: str) -> Panel:
        values, counted = np.asarray(measure, float), "Markers" if table is markers else "Individuals"
        if np.isnan(values).all():
            return Panel([], Axis(label, names=()), Axis(names=()), message="Not measured")
        edges = np.linspace(0, max(np.nanmax(values), 1.2 * (limit or 0), 0.01), _BINS + 1)
        bars = [marks.histogram(values[table["kept"].to_numpy() == kept], edges, hue) for _, kept, hue in _FATES]
        return Panel(bars + ([marks.upright(limit, BLACK)] if limit else []), Axis(label), marks.counted(counted, bars))

    surprise = -np.log10(markers["hwe_p"].clip(lower=_SMALLEST_P))
    top = [
        histogram(markers, markers["maf"], limits["maf"], "Minor allele frequency"),
        histogram(markers, markers["missing"], limits["max_missing"], "Share of a marker's calls missing"),
        histogram(
            markers, surprise, limits["hwe"] and -np.log10(limits["hwe"]), "Hardy-Weinberg −log₁₀ p (20 at most)"
        ),
    ]
    bottom = [
        histogram(samples, samples["missing"], limits["max_sample_missing"], _SAMPLE_MISSING),
        histogram(samples, samples["heterozygosity"], None, "Heterozygosity"),
        _samples(samples),
    ]
    legend = []
    for name, kept, colour in _FATES:
        counts = [np.sum(table["kept"] == kept) for table in (markers, samples)]
        label = f"{name}: {counts[0]:,} markers, {counts[1]:,} individuals"
        legend.append(Mark("dots", np.empty(0), np.empty(0), colour, 6, label=label))
    return Plot([top, bottom], 150, gaps=(65, 58), legend=legend)


def _samples(samples: pd.DataFrame) -> Panel:
    """A contaminated or failing sample tends to stand out on both axes."""
    pairs = samples[["missing", "heterozygosity"]]
    shown = [marks.scatter(pairs[samples["kept"] == kept], colour) for _, kept, colour in _FATES]
    if len(repeats := pairs[samples["duplicate_of"] != ""]):
        shown.append(marks.scatter(repeats, BLACK, "Duplicate", 6)._replace(kind="rings"))
    most = max(samples["missing"].max(), 0.01)
    return Panel(shown, Axis(_SAMPLE_MISSING, (-0.04 * most, 1.05 * most)), Axis("Heterozygosity"))
