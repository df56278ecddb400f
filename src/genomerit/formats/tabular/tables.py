"""Reading a table as people save it, and writing one as CSV."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit.compute import executor
from genomerit.compute.repeats import by_identity
from genomerit.data.table import Table
from genomerit.errors import InputError
from genomerit.formats import files
from genomerit.formats.tabular import delimited, layout
from genomerit.formats.tabular.spreadsheet_text import may_need_protection, protect, restore

_HEADER_ROWS = 200
_SLAB_ROWS = 1 << 21  # whose texts are spelt together


def read_table(
    path: Path, expected: Collection[str] = (), headless: Callable[[list[str]], bool] | None = None
) -> Table:
    """Every cell as text. `expected` holds column names that help to tell the header from a title.

    If `headless` says that the first row is data, the columns have empty names.
    """
    with files.open_text(path) as stream:
        delimiter, _, lines = layout.sniff(stream)
        rows = layout.Rows.read(lines, delimiter, path)
    if len(rows) < (1 if headless else 2):
        raise InputError(f"{path} needs a row of column names and at least one row under it.")
    header = layout.find_header(top := list(rows[:_HEADER_ROWS]), expected)
    (header_line, names), body = top[header], rows[header + 1 :]
    if unnamed := bool(headless and headless(names)):
        names, body = [""] * len(names), rows[header:]
    body = body.without_comments(len(names))
    if (shifted := layout.headings_over(names, body)) != names and not (delimiter == "," and _has_split_decimals(body)):
        names = shifted
    needed = len(names) if unnamed else max(k for k, name in enumerate(names) if name) + 1
    for line, cells in body[(body.widths < needed) | (body.reaches > len(names))]:
        raise InputError(
            f"{path}, line {line}: there are {len(cells)} cells, but line {header_line} names {len(names)} "
            "columns. Is the file cut short, a cell left out, or a separator inside a cell without quotes?"
        )
    if not body:
        raise InputError(f"{path} has no rows under its column names on line {header_line}.")
    kept = [k for k in range(needed) if names[k] or any(body.column(k))]
    frame = pd.DataFrame(body.cells[body.starts + np.c_[kept]].T, columns=[names[k] for k in kept], dtype=object)
    return Table(frame, body.lines, str(path), delimiter == ";")


def _has_split_decimals(rows: layout.Rows) -> bool:
    """Whether an extra cell in every row may come from a decimal comma without quotes."""
    lines = (",".join(cells[1:]) for _, cells in rows)
    return all(re.search(r"(^|,)-?\d+,\d+(,|$)", line) and not re.search(r"\d\.\d", line) for line in lines)


def write_table(frame: pd.DataFrame, path: Path, delimiter: str = ",") -> None:
    """UTF-8, ten significant digits, and empty cells for missing values."""
    with path.open("wb") as stream:
        stream.write(f"{joined(map(str, frame.columns), delimiter)}\n".encode())
        for slab in executor.spans(len(frame), _SLAB_ROWS):
            columns = [_cells(column, delimiter) for _, column in frame.iloc[slab].items()]
            stream.writelines(own.data for own in delimited.pieces(columns, slab.stop - slab.start, delimiter))


def joined(cells: Iterable[str], delimiter: str) -> str:
    """Text cells as one line, without its end."""
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\r\n").writerow(map(protect, cells))
    return text.getvalue()[:-2]


def _cells(column: "pd.Series[Any]", delimiter: str) -> delimited.Column:
    if pd.api.types.is_float_dtype(column) or (pd.api.types.is_integer_dtype(column) and _is_short(column)):
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "O":
        codes, objects = by_identity(np.asarray(column, object))
        if pd.api.types.infer_dtype(objects, skipna=False) == "string":
            texts = objects.tolist()
            if not may_need_protection(texts) and (plain := delimited.plain_cells(texts, delimiter)):
                return plain, codes
    codes, distinct = pd.factorize(column)
    return delimited.text_cells([text and joined([text], delimiter) for text in map(str, distinct.tolist())]), codes


def _is_short(whole_numbers: "pd.Series[Any]") -> bool:
    return bool(whole_numbers.between(-1e9, 1e9).all())


def text_columns(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name, column in frame.items() if not pd.api.types.is_numeric_dtype(column)]


def read_written_table(path: Path, text: Collection[str], columns: Collection[str] | None = None) -> pd.DataFrame:
    """A table that `write_table` wrote, given its `text_columns`. If `columns` are named, only those are read."""
    with files.open_bytes(path) as stream:
        names = [name for name in pd.read_csv(stream, nrows=0).columns if columns is None or name in columns]
    with files.open_bytes(path) as stream:
        gaps: Any = {name: [""] for name in names if name not in text}
        frame = pd.read_csv(
            stream, usecols=names, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=gaps
        )
    protected = [name for name in names if name in text and may_need_protection(np.asarray(frame[name]).tolist())]
    return frame.assign(**{name: frame[name].map(restore).astype(str) for name in protected})
