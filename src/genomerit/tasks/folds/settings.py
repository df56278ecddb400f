"""From the options and the phenotype table to each trait's folds."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Mask
from genomerit.data.records import Rows
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.tasks.options.base import flag_of
from genomerit.tasks.options.validating import USUAL_FOLDS, USUAL_REPEATS, ValidateOptions
from genomerit.validation.folds import Fold, forward_fold, joined_groups, labelled_folds, random_folds

Divider = Callable[[Rows, Mask, str], list[Fold]]
"""From the rows, those that are a trait's records, and its name."""


def divider_from(options: ValidateOptions, table: Table) -> Divider:
    """Checks the options and their columns before any long work."""
    given = [flag_of(name) for name in ("fold_column", "group_column", "forward") if getattr(options, name)]
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} are different ways to choose the folds. Give one of them.")
    if (options.fold_column or options.forward) and (options.folds or (options.repeats or 1) > 1):
        raise InputError(f"{given[0]} sets the folds. Leave out --folds and --repeats.")
    if options.forward:
        return _forward(*_sides(options.forward, table, options.missing))
    column = options.fold_column or options.group_column
    labels = table.levels(column, options.missing) if column else None

    def divide(rows: Rows, usable: Mask, trait: str) -> list[Fold]:
        groups = rows.ids[usable] if labels is None else _groups(rows, usable, labels, options, trait)
        count, folds = len(set(groups) - {""}), options.folds or USUAL_FOLDS
        what = f"levels of {column!r}" if column else "individuals"
        if count < 2:
            raise InputError(f"The records of {trait!r} in {table.source} have {count} {what}. Folds need 2 or more.")
        if options.fold_column:
            return labelled_folds(groups)
        if count <= folds:
            progress.warn(f"{trait}: there are only {count} {what}, so each is held out once.")
        return random_folds(groups, folds, options.repeats or USUAL_REPEATS, options.seed)

    return divide


def _groups(rows: Rows, usable: Mask, labels: Array, options: ValidateOptions, trait: str) -> Array:
    own, column = labels[usable], options.fold_column or options.group_column
    groups = joined_groups(own, rows.individuals[usable])
    progress.drop("records from the folds", f"no {column}", rows.ids[usable][groups == ""], trait)
    first = pd.Series(own).where(own != "").groupby(rows.individuals[usable]).transform("first").to_numpy()
    if (straddling := (own != "") & (own != first)).any():
        row = int(np.flatnonzero(usable)[straddling.argmax()])
        if options.fold_column:
            raise InputError(
                f"{rows.table.place(row, str(column))}: {rows.ids[row]!r} is in fold {labels[row]!r} here and in "
                f"{first[straddling.argmax()]!r} earlier, so it would predict itself. Give all its records one fold."
            )
        progress.warn(
            f"{trait}: some individuals, such as {rows.ids[row]!r}, have records in several levels of {column!r}. "
            f"Those levels stay together, which leaves {len(set(groups) - {''}):,} groups."
        )
    return groups


def _sides(rule: str, table: Table, missing: tuple[str, ...]) -> tuple[Mask, Mask, str]:
    column, _, value = (part.strip() for part in rule.partition(":"))
    if not value:
        raise InputError(f"--forward cannot be {rule!r}. Write COLUMN:VALUE, as in year:2020 or born:2020-07-01.")
    cells = table.levels(column, missing)
    times: Any
    start: Any
    if not any(re.match(r"\d{4}-\d", cell) for cell in cells):
        times, start = pd.Series(table.numbers(column, missing)), pd.to_numeric(value, errors="coerce")
        kind = "a number"
    else:
        dates = pd.to_datetime(pd.Series([*cells, value]), format="ISO8601", errors="coerce", utc=True)
        times, start, kind = dates.iloc[:-1], dates.iloc[-1], "a date such as 2020-07-01"
        table.refuse(column, (times.isna() & (cells != "")).to_numpy(), f"is not {kind}. Correct it.")
    if pd.isna(start):
        raise InputError(f"--forward gives {value!r}, but column {column!r} of {table.source} calls for {kind}.")
    return (times < start).to_numpy(), (times >= start).to_numpy(), rule


def _forward(early: Mask, late: Mask, rule: str) -> Divider:
    def divide(rows: Rows, usable: Mask, trait: str) -> list[Fold]:
        ids, dated = rows.ids[usable], (early | late)[usable]
        fold = forward_fold(early[usable], late[usable], rows.individuals[usable])
        progress.drop("records from the folds", "no date", ids[~dated], trait)
        reason = "a late record of an individual that trains"
        progress.drop("records from the folds", reason, ids[late[usable] & ~fold.test], trait)
        if not fold.training.any() or not fold.test.any():
            raise InputError(
                f"--forward {rule} leaves {fold.training.sum():,} records of {trait!r} to train on, and "
                f"{fold.test.sum():,} of new individuals to test. Choose a value within the range of the records."
            )
        return [fold]

    return divide
