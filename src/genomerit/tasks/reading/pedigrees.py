"""A verb's pedigree, which may be a path or already in memory."""

import os
from typing import Any

import pandas as pd

from genomerit import progress
from genomerit.data.pedigree import Pedigree
from genomerit.data.pedigree_columns import pedigree_rows
from genomerit.data.pedigree_rows import PedigreeRows
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats.pedigree import read_pedigree_rows
from genomerit.tasks.options.base import path
from genomerit.tasks.options.pedigree import PedigreeFileOptions, PedigreeOptions


def pedigree_rows_from(
    source: Any, options: PedigreeFileOptions | None = None, fitted: Pedigree | None = None
) -> PedigreeRows:
    """The rows as they were written, from a path or a DataFrame."""
    columns = options.pedigree_columns if options else ()
    groups = options.parent_groups if isinstance(options, PedigreeOptions) else None
    earlier = fitted.ids if fitted and fitted.groups else None
    with progress.stage("read"):
        if isinstance(source, pd.DataFrame):
            return pedigree_rows(Table.from_frame(source, "the pedigree"), columns, groups, earlier)
        if isinstance(source, str | os.PathLike):
            return read_pedigree_rows(path(source), columns, groups, earlier)
    raise InputError("A pedigree must be a path or a pandas DataFrame.")


def pedigree_from(source: Any, options: PedigreeFileOptions | None = None, fitted: Pedigree | None = None) -> Pedigree:
    """A checked pedigree, from a path, a DataFrame or a Pedigree. It may only add to a `fitted` one."""
    if isinstance(source, Pedigree):
        return source
    rows = pedigree_rows_from(source, options, fitted)
    with progress.stage("read"):
        pedigree = rows.pedigree()
    if rows.ignored_codes > 1 and isinstance(options, PedigreeOptions):
        progress.warn(
            f"{rows.source} has {rows.ignored_codes:,} different negative parents, which were all read as unknown. "
            "If they are groups, give --parent-groups codes."
        )
    groups = f" and {len(pedigree.groups):,} unknown-parent groups" if pedigree.groups else ""
    progress.say(f"Read a pedigree of {len(pedigree):,} individuals{groups} from {pedigree.source}.")
    progress.count("pedigree", len(pedigree))
    return pedigree
