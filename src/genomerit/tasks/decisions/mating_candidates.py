"""The candidates file of `mate`: who may be a parent, of which sex, and how often."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.data.pedigree import MALE
from genomerit.data.pedigree_columns import headed, sexes_in
from genomerit.data.table import Table
from genomerit.errors import InputError, some
from genomerit.formats.tabular.layout import ID_HEADINGS, squeezed
from genomerit.formats.tabular.tables import read_table
from genomerit.tasks.options.base import path
from genomerit.tasks.options.mating import MateOptions

_EITHER_SEX = ("", "both", "h", "hermaphrodite", "monoecious", "plant")


@dataclass(frozen=True, eq=False)
class CandidateList:
    ids: Array
    male: Mask | None
    """None for plants."""
    least: Floats
    most: Floats
    """NaN where the file sets no limit."""
    source: str

    @classmethod
    def read(cls, given: object, known: Collection[str]) -> Self:
        table = _table(given, known)
        sex = headed(table.names, "sex")
        limits = {own: [name for name in table.names if squeezed(name) == f"{own}matings"] for own in ("min", "max")}
        others = [name for name in table.names if name not in (*sex, *limits["min"], *limits["max"])]
        if not others:
            raise InputError(f"{table.source} needs a column of IDs, headed id.")
        heading = [*headed(others, "id"), *others][0]
        ids = table.text(heading)
        table.refuse(heading, ids == "", "is not an ID. Fill it in, or remove the row.")
        table.refuse(heading, pd.Index(ids).duplicated(), "is a candidate twice. Keep one row.")
        male = _males(table, sex[0]) if sex else None
        for name in () if sex else set(others) - {heading}:
            if {cell.lower() for cell in table.text(name)} in ({"m", "f"}, {"male", "female"}):
                raise InputError(f"Column {name!r} of {table.source} seems to hold sexes. Head it sex, or remove it.")
        least, most = (_counts(table, own[0]) if own else np.full(len(ids), np.nan) for own in limits.values())
        return cls(ids, male, least, most, table.source)

    def take(self, kept: Mask) -> Self:
        male = None if self.male is None else self.male[kept]
        return type(self)(self.ids[kept], male, self.least[kept], self.most[kept], self.source)

    def limits(self, matings: int, options: MateOptions) -> tuple[Indexes, Indexes]:
        """The least and most matings of each. A candidate's own limit comes before the options'."""
        places = matings * (2 if options.selfing else 1)
        usual = np.full(len(self.ids), options.max_parent_matings or places)
        if self.male is None:
            if options.max_sire_matings or options.max_dam_matings:
                raise InputError(f"{self.source} gives no sexes, so limit their use with --max-parent-matings.")
            groups, wanted = {"candidates": usual > 0}, 2 * matings
        elif options.selfing:
            raise InputError(f"--selfing is for plants, but {self.source} gives sexes.")
        else:
            groups, wanted = {"males": self.male, "females": ~self.male}, matings
            for own, limit in zip(groups.values(), (options.max_sire_matings, options.max_dam_matings), strict=True):
                usual[own] = limit or usual[own]
        most = np.minimum(np.where(np.isnan(self.most), usual, self.most), places)
        least = np.nan_to_num(self.least)
        if (wrong := least > most).any():
            raise InputError(f"{self.source} asks more matings of {some(self.ids[wrong])} than they may have.")
        for name, own in groups.items():
            if not own.any():
                raise InputError(f"{self.source} has no {name}. For plants, leave out the column of sexes.")
            if most[own].sum() < wanted:
                raise InputError(
                    f"{matings:,} matings need {wanted:,} uses of the {name}, but the {own.sum():,} there are "
                    f"may have only {most[own].sum():,.0f}. Lower --matings, raise their limits or add candidates."
                )
            if least[own].sum() > wanted:
                raise InputError(
                    f"The min_matings of the {name} add up to {least[own].sum():,.0f}, but {matings:,} matings "
                    f"have room for {wanted:,}. Lower them, or raise --matings."
                )
        return least.astype(np.intp), most.astype(np.intp)


def _table(given: object, known: Collection[str]) -> Table:
    if isinstance(given, pd.DataFrame):
        if not given.size:
            raise InputError("The candidates' frame is empty.")
        return Table.from_frame(given, "the candidates")
    if isinstance(given, str | os.PathLike):
        with progress.stage("read"):
            table = read_table(path(given), [*ID_HEADINGS, "sex"], lambda row: row[0] in known)
        if any(table.names):
            return table
        if len(table.names) > 2:
            raise InputError(f"{table.source} has no headings. Head its columns id and sex.")
        return Table(table.cells.set_axis(["id", "sex"][: len(table.names)], axis=1), table.lines, table.source)
    if isinstance(given, Iterable):
        return _table(pd.DataFrame({"id": list(given)}), known)
    raise InputError("Name those who may be parents with --candidates: a table with the columns id and sex.")


def _males(table: Table, name: str) -> Mask | None:
    if all(cell.lower() in _EITHER_SEX for cell in table.levels(name)):
        return None
    sexes = sexes_in(table, name)
    table.refuse(name, sexes == "", "is not a sex. Write M or F for every candidate, or for none if they are plants.")
    return np.asarray(sexes == MALE)


def _counts(table: Table, name: str) -> Floats:
    counts = table.numbers(name)
    table.refuse(name, (counts < 0) | (counts % 1 > 0), "is not a number of matings. Give a whole one, or none.")
    return counts
