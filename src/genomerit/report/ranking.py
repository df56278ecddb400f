"""The report of `rank`."""

from functools import partial

import pandas as pd

from genomerit.report import value_figures
from genomerit.report.content import Chart, Column, Page, Section, Table, number
from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import BLUE, GREY, Axis, Panel, Plot
from genomerit.report.run import Run, file_name

_SHOWN = 25
_ASSUMED = "Reliabilities and the genetic SD take the parts of the index to be uncorrelated, unless fitted jointly."
_RANK, _ID = Column("Rank", "rank", ",.0f"), Column("Individual", "id")
_INDEX, _RELIABILITY = Column("Index", "index", "g"), Column("Reliability", "reliability", ".0%")
_BEFORE = [Column("Rank before", "previous_rank", ",.0f"), Column("Index before", "previous_index", "g")]
_WEIGHTS = [
    Column("Trait", "trait"),
    Column("Weight for a unit", "weight_per_unit", "g"),
    Column("Genetic SD", "genetic_sd", "g"),
    Column("Emphasis", "emphasis", ".0%"),
    Column("Base's mean, taken off", "base_mean", "g"),
]


def page(run: Run) -> Page:
    table, index, base = run.tables["ranking"], run.summary["index"], run.summary["base"]
    born = f" born in {base['year']}" if base["year"] is not None else ""
    values = [Column(name, f"{name}_value", "g") for name in index["weights"]]
    note = "" if index["exact_reliability"] else _ASSUMED
    best: list[Table | Chart] = [
        Table.of("The best", table.head(_SHOWN), [_RANK, _ID, _INDEX, _RELIABILITY, *values], note),
        Chart("index", "How the index is spread, and how reliable it is.", partial(_spread, table)),
    ]
    return Page(
        "Ranking",
        run.trust(run.warnings),
        f"Ranked {len(table):,} individuals. The best is {table['id'].iloc[0]}, at {number(table['index'].iloc[0])}.",
        {
            "From": ", ".join(filter(None, map(file_name, run.option("fits")))),
            "Base": f"{base['individuals']:,} individuals{born}" if base["individuals"] else "the fit's own mean",
            "Genetic SD of the index": number(index["genetic_sd"]),
        },
        [Table.of("The index", run.tables["weights"], _WEIGHTS), run.dropped()],
        [Section("Order of merit", best), *([_changes(run)] if "changes" in run.tables else [])],
        run.warnings,
    )


def _changes(run: Run) -> Section:
    table, measures = run.tables["changes"], run.summary["changes"]
    both, new, left = table.dropna(subset="index_change"), *(table[table["status"] == own] for own in ("new", "left"))
    text = f"In both rankings: {len(both):,}. New: {len(new):,}. Left: {len(left):,}."
    if measures["rank_correlation"] is not None:
        text += (
            f" The index changed by {number(measures['mean'])} on average, with an SD of {number(measures['sd'])}."
            f" The rank correlation is {number(measures['rank_correlation'], '.3f')}."
        )
    moves = [_ID, _RANK, _INDEX, *_BEFORE, Column("Change", "index_change", "g"), _RELIABILITY]
    tables = [
        ("Largest rises", both[both["index_change"] > 0], moves),
        ("Largest falls", both[both["index_change"] < 0], moves),
        ("Best newcomers", new, [_RANK, _ID, _INDEX, _RELIABILITY]),
        ("Best of those who left", left, [_ID, *_BEFORE]),
    ]
    charts = [Chart("changes", "Those in both rankings.", partial(_movement, both))] if len(both) else []
    shown = [Table.of(title, rows.head(10), columns) for title, rows, columns in tables if len(rows)]
    return Section("Since the previous ranking", [text, *charts, *shown])


def _spread(table: pd.DataFrame) -> Plot:
    right = Panel([marks.scatter(table[["index", "reliability"]], BLUE)], Axis("Index"), Axis("Reliability", (0, 1)))
    return Plot([[value_figures.spread(table["index"], "Index"), right]], 172)


def _movement(both: pd.DataFrame) -> Plot:
    dots = marks.scatter(both[["previous_index", "index"]], BLUE)
    left = Panel([dots, marks.diagonal(dots.x, GREY)], Axis("Index before"), Axis("Index now"))
    return Plot([[left, value_figures.spread(both["index_change"], "Change of index")]], 172)
