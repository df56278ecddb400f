"""The report of `parentage`."""

from functools import partial

import numpy as np
import pandas as pd

from genomerit.report import value_figures
from genomerit.report.content import Chart, Column, Page, Section, Table, number
from genomerit.report.drawing import marks
from genomerit.report.drawing.plot import BLUE, GREY, ORANGE, Axis, Panel, Plot
from genomerit.report.run import Run, file_name

_ID = Column("Individual", "id")
_COUNTS = ("recorded", "confirmed", "excluded", "untested", "proposed")
_LINKS = [
    _ID,
    Column("Role", "role"),
    Column("Recorded", "recorded"),
    Column("Conflicts", "conflicts", ",.0f"),
    Column("Verdict", "verdict"),
    Column("Why", "reason"),
    Column("Proposed", "proposed"),
    Column("Its conflicts", "proposed_conflicts", ",.0f"),
    Column("Candidates", "candidates"),
    Column("Note", "note"),
]
_PLAINLY_UNTESTED = ("not genotyped", "parent not genotyped")


def page(run: Run) -> Page:
    table, individuals, counts = run.tables["parentage"], run.tables["individuals"], run.summary["counts"]
    changed = (table["verdict"] == "excluded") | (table["proposed"] != "")
    doubtful = (table["verdict"] == "untested") & ~table["reason"].isin(_PLAINLY_UNTESTED)
    doubtful |= (table["note"] != "") | (table["candidates"] != "")
    duplicates = [_ID, Column("Duplicate of", "duplicate_of"), Column("Concordance", "concordance", ".2%")]
    swaps = [_ID, Column("With", "other_id"), Column("Links that the exchange mends", "relatives", ",.0f")]
    inbred = [_ID, Column("Inbreeding", "inbreeding", ".3f"), Column("Missing calls", "missing", ".1%")]
    caption = "Opposing homozygotes with each recorded parent, and everyone's genomic inbreeding."
    parts: list[Chart | Table] = [
        Chart("parentage", caption, partial(_figure, table, individuals)),
        _listing("Excluded and proposed parents", table[changed], _LINKS),
        _listing("Left in doubt", table[doubtful & ~changed], _LINKS),
        _listing("Duplicates", individuals[individuals["duplicate_of"] != ""], duplicates),
        _listing("Samples that look swapped", run.tables["swaps"], swaps),
        _listing("The most inbred", individuals.nlargest(10, "inbreeding"), inbred),
    ]
    tally = [Column("Role", "role"), *(Column(name.title(), name, ",.0f") for name in _COUNTS)]
    return Page(
        "Parentage",
        run.trust(run.warnings),
        f"Of the recorded parents, {counts['confirmed']:,} are confirmed, {counts['excluded']:,} excluded and "
        f"{counts['untested']:,} untested. Parents proposed: {counts['proposed']:,}.",
        run.data_facts()
        | {
            "Pedigree": file_name(run.option("pedigree")),
            "Informative markers": f"{counts['panel_markers']:,}",
            "Errors seen": number(run.summary["error_rate"]["estimated"], ".2%"),
            "Errors allowed for": number(run.summary["error_rate"]["allowed"], ".2%"),
        },
        [Table.of("Verdicts", run.tables["verdicts"], tally), run.dropped()],
        [Section("Findings", parts)],
        run.warnings,
    )


def _listing(title: str, rows: pd.DataFrame, columns: list[Column]) -> Table:
    return Table.of(title, rows, columns, "" if len(rows) else "None.")


def _figure(table: pd.DataFrame, individuals: pd.DataFrame) -> Plot:
    tested = table[table["panel_markers"].fillna(0) > 0]
    shares = 100 * tested["panel_conflicts"].to_numpy(float) / tested["panel_markers"].to_numpy(float)
    edges = np.linspace(0, max(shares.max(initial=0), 1), 61)
    bars = [
        marks.histogram(own, edges, colour, verdict.title())
        for verdict, colour in (("confirmed", BLUE), ("excluded", ORANGE), ("untested", GREY))
        if len(own := shares[tested["verdict"] == verdict])
    ]
    left = Panel(bars, Axis("Conflicts, as % of the informative markers"), marks.counted("Recorded parents", bars))
    return Plot([[left, value_figures.spread(individuals["inbreeding"], "Genomic inbreeding")]], 187)
