"""An option that names individuals: a file, a frame or a list."""

import os
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.data.table import Table, as_text
from genomerit.errors import InputError
from genomerit.formats.tabular.layout import ID_HEADINGS, squeezed
from genomerit.formats.tabular.tables import read_table
from genomerit.tasks.options.base import names, path


def ids_from(source: object, known: Collection[str], flag: str) -> Array:
    """Each once. A table's are under a heading such as `id`, or else in its first column."""

    def lacks_header(row: list[str]) -> bool:
        """An unknown ID on the first line must not pass for a heading, and few headings hold a digit."""
        return row[0] in known or (ID_HEADINGS.isdisjoint(map(squeezed, row)) and any(map(str.isdigit, row[0])))

    if isinstance(source, str) and "," in source and not os.path.exists(source):  # noqa: PTH110 (it may be too long)
        source = names(source)
    if isinstance(source, str | os.PathLike):
        cells = _id_column(read_table(path(source), ID_HEADINGS, lacks_header))
    elif isinstance(source, pd.DataFrame) and source.size:
        cells = _id_column(Table.from_frame(source, flag))
    elif isinstance(source, Iterable):
        cells = as_text(pd.Series(list(source), dtype=object))
    else:
        raise InputError(f"{flag} must be a file or a list of IDs, not {source!r}.")
    if not len(ids := pd.unique(cells[cells != ""])):
        raise InputError(f"{flag} names no individual.")
    return np.asarray(ids, object)


def _id_column(table: Table) -> Array:
    headings = [squeezed(name) for name in table.names]
    place = headings.index("id") if "id" in headings else int(np.argmax([own in ID_HEADINGS for own in headings]))
    return as_text(table.cells.iloc[:, place])
