"""The report of `mate`."""

from functools import partial

import numpy as np
import pandas as pd

from genomerit.report.content import Chart, Column, Page, Section, Table, number
from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import BLUE, ORANGE, Axis, Mark, Panel, Plot
from genomerit.report.run import Run, file_name, listed

_PLANS = [
    Column("Plan", "plan"),
    Column("Rate of inbreeding", "inbreeding_rate", ".3%"),
    Column("Merit", "merit", "g"),
    Column("Gain over the candidates", "gain", "g"),
    Column("Parents", "parents", ",.0f"),
]
_MATINGS = [
    Column("Sire", "sire"),
    Column("Dam", "dam"),
    Column("Expected merit", "expected_merit", "g"),
    Column("Of it, dominance", "dominance", "g"),
    Column("Expected inbreeding", "expected_inbreeding", ".1%"),
    Column("Progeny SD", "progeny_sd", "g"),
    Column("Usefulness", "usefulness", "g"),
]
_PARENTS = [
    Column("Parent", "id"),
    Column("Sex", "sex"),
    Column("Merit", "merit", "g"),
    Column("Optimum contribution", "contribution", ".2%"),
    Column("Matings", "matings", ",.0f"),
    Column("Carries", "carries"),
]


def page(run: Run) -> Page:
    summary, matings, candidates = run.summary, run.tables["matings"], run.tables["contributions"]
    own, limit = summary["list"], run.option("max_inbreeding_rate")
    plans = pd.DataFrame([{"plan": "Optimum contributions", **summary["optimum"]}, {"plan": "The mating list", **own}])
    used = candidates[candidates["matings"] > 0].sort_values(["matings", "merit"], ascending=False)
    caption = (
        "Left: the greatest gain at each rate of inbreeding. The dashed line is the limit. "
        "Right: each candidate's merit and optimum contribution."
    )
    facts = {
        "Fit": file_name(run.option("fit")),
        "Index": ", ".join(f"{number(weight)} × {name}" for name, weight in summary["index"].items()),
        "Candidates": f"{len(candidates):,}",
        "Their mean coancestry": f"{number(summary['candidates']['coancestry'], '.4f')}, by {summary['coancestry']}",
        "Most inbreeding of a mating": number(summary["max_progeny_inbreeding"], ".1%"),
        "Carriers kept apart at": listed(run.option("carriers")),
        "Progeny": (summary["progeny"] or "").upper(),
    }
    parts: list[Table | Chart] = [
        Chart("frontier", caption, partial(_figure, run)),
        Table.of("Matings", matings, _MATINGS),
        Table.of("Parents", used, _PARENTS),
    ]
    return Page(
        "Mating plan",
        run.trust(run.warnings),
        f"{len(matings):,} matings of {own['parents']:,} parents gain {number(own['gain'])}. Their rate of inbreeding, "
        f"{number(own['inbreeding_rate'], '.3%')}, is {'within' if summary['within_limit'] else 'above'} the limit of "
        f"{number(limit, '.3%')}.",
        facts,
        [Table.of("Gain and inbreeding", plans, _PLANS), run.dropped()],
        [Section("The plan", parts)],
        run.warnings,
    )


def _figure(run: Run) -> Plot:
    frontier, candidates, own = run.tables["frontier"], run.tables["contributions"], run.summary["list"]
    limit, rates = 100 * run.option("max_inbreeding_rate"), 100 * frontier["inbreeding_rate"]
    # The frontier runs on to a single pair of parents, far beyond any rate worth choosing.
    shown = rates.shift(fill_value=-np.inf) <= 4 * max(abs(limit), 100 * own["inbreeding_rate"], 0.25)
    x, y = rates[shown].to_numpy(), frontier["gain"][shown].to_numpy()
    plans = [
        marks.upright(limit),
        Mark("line", x, y, BLUE, 1.5, label="Optimum"),
        Mark("dots", x, y, BLUE, 4),
        Mark("dots", np.array([100 * own["inbreeding_rate"]]), np.array([own["gain"]]), ORANGE, 7, label="The list"),
    ]
    pairs = candidates[["merit"]].assign(share=100 * candidates["contribution"])
    dots = [
        marks.scatter(chosen, colour, label, 4)
        for sex, label, colour in (("M", "Males", BLUE), ("F", "Females", ORANGE), ("", "Plants", BLUE))
        if len(chosen := pairs[candidates["sex"] == sex])
    ]
    left = Panel(plans, Axis("Rate of inbreeding (%)"), Axis("Gain over the candidates"), "Gain against inbreeding")
    return Plot([[left, Panel(dots, Axis("Merit"), Axis("Contribution (%)"), "Candidates")]], 200)
