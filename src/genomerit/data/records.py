"""Phenotype rows joined to individuals by ID. Joins never fall back on position."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.cohort import Cohort
from genomerit.data.table import Table, as_text
from genomerit.errors import InputError, some


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a phenotype table, each with the individual that it belongs to (-1 if that is not in the model)."""

    table: Table
    id_column: str
    ids: Array
    individuals: Indexes
    missing: Collection[str]

    @classmethod
    def join(cls, table: Table, cohort: Cohort, id_column: str | None, missing: Collection[str]) -> Self:
        id_column = id_column or _first_id_column(table)
        ids = table.text(id_column)
        individuals, genotyped = cohort.find(ids), cohort.genotyped == len(cohort)
        hint = near_misses(ids[individuals < 0], np.delete(cohort.ids, individuals[individuals >= 0]))
        if not np.any(individuals >= 0):
            others = [
                own
                for own, cells in table.cells.items()
                if 2 * pd.Index(as_text(cells)).isin(cohort.ids).sum() > len(ids)
            ]
            hint += f"Column {others[0]!r} holds {'genotyped' if genotyped else 'their'} IDs. " if others else ""
            raise InputError(
                f"None of the IDs in column {id_column!r} of {table.source} is in {cohort.source}. "
                f"They look like {some(ids[:2])}; those there look like {some(cohort.ids[:2])}. "
                f"{hint}Make them the same, or choose the ID column with --id-column."
            )
        rows = cls(table, id_column, ids, individuals, missing)
        progress.drop("phenotype rows", "no ID", [f"line {line}" for line in table.lines[ids == ""]])
        reason = "no genotype" if genotyped else f"not in {cohort.source}"
        progress.drop("phenotype rows", reason, ids[(individuals < 0) & (ids != "")])
        if hint:
            progress.warn(f"{hint}IDs must match exactly, so these were not joined.")
        return rows

    @property
    def joined(self) -> Mask:
        return self.individuals >= 0

    def levels(self, name: str) -> Array:
        return self.table.levels(name, self.missing)

    def measurements(self, name: str) -> Floats:
        return self.table.measurements(name, self.missing)

    def weights(self, name: str | None) -> Floats:
        if name is None:
            return np.ones(len(self.ids))
        weights = self.table.numbers(name, self.missing)
        self.table.refuse(name, weights < 0, "is negative. Weights must be positive, or 0 to leave a record out.")
        return weights


def record_ids(table: Table, id_column: str | None) -> Array:
    return table.text(id_column or _first_id_column(table))


def _first_id_column(table: Table) -> str:
    """The first column, unless that holds the row numbers that R and pandas write under an empty heading."""
    first, *rest = table.names
    if re.fullmatch(r"|Unnamed: 0|\.\.\.1", first) and rest:
        numbers = pd.to_numeric(pd.Series(table.text(first)), errors="coerce")
        if named := [name for name in rest if name.lower() == "id"]:
            return named[0]
        if numbers.iloc[0] in (0, 1) and (numbers.diff().iloc[1:] == 1).all():
            raise InputError(
                f"The first column of {table.source} has no heading and counts the rows, so it may not hold IDs. "
                "Choose the ID column with --id-column, or give the first column a heading."
            )
    return first


def near_misses(unmatched: Array, others: Array, other: str = "one without records") -> str:
    """A sentence on IDs that differ only as a spreadsheet or a typist would change them."""

    def loose(ids: Iterable[str]) -> list[str]:
        text = "\0".join(["", *ids, ""]).casefold()
        text = re.sub(r"\0(?:0)+(?=[^\0])", "\0", re.sub(r"\.0+\0", "\0", text))
        return "".join(text.split()).replace("_", "").replace("-", "").split("\0")[1:-1]

    if not len(unmatched):
        return ""
    distinct, candidates = dict.fromkeys(unmatched), dict(zip(loose(others), others, strict=False))
    keyed = zip(distinct, loose(distinct), strict=False)
    pairs = [f"{own!r} and {candidates[key]!r}" for own, key in keyed if key in candidates]
    return f"{len(pairs):,} IDs nearly match {other}, such as {'; '.join(pairs[:3])}. " if pairs else ""
