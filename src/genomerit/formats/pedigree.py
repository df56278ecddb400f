"""Pedigree files: a table with headings, or the headless rows of BLUPF90, PLINK's .fam and findhap."""

from collections.abc import Sequence
from itertools import islice, takewhile, tee
from pathlib import Path

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.data.pedigree_columns import headed, pedigree_rows
from genomerit.data.pedigree_rows import PedigreeRows
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.tabular import layout
from genomerit.formats.tabular.tables import read_table

_TOP_ROWS = 200
_FAM = ["family", "id", "sire", "dam", "sex"]
_FINDHAP = ["sex", "id", "sire", "dam", "birth"]


def read_pedigree_rows(
    path: Path, columns: Sequence[str] = (), groups: str | None = None, earlier: Array | None = None
) -> PedigreeRows:
    """The rows with their line numbers. Their `pedigree()` checks and orders them.

    The columns of a file without headings are called by their numbers, from 1.
    """
    with files.open_text(path) as stream:
        delimiter, _, lines = layout.sniff(stream)
        peeked, lines = tee(lines)
        top = [cells for _, cells in islice(layout.split_rows(peeked, delimiter, path), _TOP_ROWS)]
        del peeked  # or it would keep every line
        header = _header(top, columns)
        table = None if header else _headless(layout.Rows.read(lines, delimiter, path), path, numbered=bool(columns))
    table = read_table(path, header) if table is None else table
    return pedigree_rows(table, columns, groups, earlier)


def _header(top: list[list[str]], columns: Sequence[str]) -> list[str]:
    """The headings of the parents' columns, or nothing if the file has no headings."""
    if not all(name.isdecimal() for name in columns):
        return list(columns)
    for k, cells in enumerate(top):
        # 'P1' and 'Sire' may be IDs too, but an ID comes again.
        elsewhere = {cell for other in top[k + 1 :] if other != cells for cell in other}
        sires, dams = ([name for name in headed(cells, role) if name not in elsewhere] for role in ("sire", "dam"))
        if sires and dams and not (_has_digits(cells[:1]) and _has_digits(sires) and not headed(cells, "id")):
            return [sires[0], dams[0]]
        if _is_full(cells):
            wordy = not _has_digits(cells[:3]) and _has_digits([other[0] for other in top[k + 1 :]])
            if elsewhere.isdisjoint(cells[:3]) and (wordy or headed(cells, "id")) and not _is_title(cells, top):
                return cells[:3]
            if not elsewhere.isdisjoint(cells[:3]):
                break
    return []


def _has_digits(cells: Sequence[str]) -> bool:
    return any(map(str.isdigit, "".join(cells)))


def _is_full(cells: list[str]) -> bool:
    return len(cells) >= 3 and all(cells[:3]) and not cells[0].startswith("#")


def _is_title(cells: list[str], top: list[list[str]]) -> bool:
    return any(headed(other, "sire") and headed(other, "dam") for other in top) or len(cells) != len(top[-1])


def _headless(rows: layout.Rows, path: Path, numbered: bool) -> Table:
    rows = rows.without_comments(3)
    rows = rows[rows.column(0) != "#"]
    rows = rows[sum(1 for _ in takewhile(lambda row: " " in row[1][0] and not any(row[1][1:]), rows)) :]  # titles
    counts = np.bincount(rows.widths, minlength=1)
    if (width := int(np.flatnonzero(counts == counts.max())[-1])) < 3:
        raise InputError(f"{path} is not a pedigree, whose rows each hold an individual, its sire and its dam.")
    names = ["id", "sire", "dam"]
    if ".fam" in path.suffixes:
        names = _FAM
    elif width >= 5 and set(rows.column(0)) <= {"M", "F"}:
        names = _FINDHAP
    names = [] if numbered else names[:width]
    # findhap's last columns are optional. Elsewhere a short row may have lost any of its cells.
    wrong = rows.widths < len(names) if names == _FINDHAP else (rows.widths < width) | (rows.reaches > width)
    for line, cells in rows[wrong]:
        raise InputError(
            f"{path}, line {line}: there are {len(cells)} cells, but most rows have {width}. "
            "Write an unknown parent as 0, and remove any title or give the columns headings."
        )
    names = [*names, *(str(k + 1) for k in range(len(names), rows.widths.min()))]
    frame = pd.DataFrame({name: rows.column(k) for k, name in enumerate(names)}, dtype=object)
    return Table(frame, rows.lines, str(path))
