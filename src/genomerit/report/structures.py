"""The tables that only some fits have: correlations, environments and thresholds."""

import pandas as pd

from genomerit.model.problem import GENETIC, RESIDUAL, within
from genomerit.report.content import Column, Table
from genomerit.report.run import Run

_SHOWN_OPEN = 12


def correlations(run: Run) -> list[Table]:
    if (table := run.tables.get("correlations")) is None:
        return []
    if len(run.option("terms") or ()) == 1:
        table = table[table["term"] != GENETIC]
    columns = [
        Column("Term", "term"),
        Column("Trait", "trait"),
        Column("With", "other_trait"),
        Column("Correlation", "correlation", ".3f", "se"),
        Column("Covariance", "covariance", "g"),
    ]
    note = "± standard errors, which mean little for a correlation near −1 or 1."
    if run.option("maternal"):
        note += " maternal-covariance is between the first trait's direct effect and the second's maternal effect."
    return [Table.of("Correlations", table, columns, note)]


def environments(run: Run, trait: str, value: str, reliability: str) -> Table:
    values, variances, rows = run.table("environments", trait), run.table("variances", trait), []
    for name, own in values.groupby("environment", sort=False) if len(values) and len(variances) else ():
        residual = variances[variances["term"] == within(RESIDUAL, str(name))].iloc[0].to_dict()
        best = own.nlargest(1, value).to_dict("records")[0]
        rows.append(residual | best | {"records": own["records"].sum()})
    columns = [
        Column("Environment", "environment"),
        Column("Records", "records", ",.0f"),
        Column("Residual variance", "variance", "g", "se"),
        Column("Highest individual", "id"),
        Column("Its value there", value, "g"),
        Column("Reliability", reliability, ".2f"),
    ]
    note = "A value in an environment is the main effect plus a deviation. environments.csv has them all."
    return Table.of("Environments", pd.DataFrame(rows), columns, note, folded=len(rows) > _SHOWN_OPEN)


def thresholds(run: Run, trait: str) -> Table:
    columns = [Column("From score", "below", ".10g"), Column("To score", "above", ".10g")]
    note = "Variances and values are on the scale of the liability, whose residual variance is 1."
    return Table.of(
        "Thresholds", run.table("thresholds", trait), [*columns, Column("Liability", "threshold", "g")], note
    )
