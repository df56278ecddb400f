"""Tables as a formatted xlsx workbook. Text is always written as text, so it keeps its zeros and never runs.

xlsxwriter takes microseconds a cell, so it lays out only an empty workbook. The rows are put into its sheets as XML.
"""

import html
import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import isal_zlib

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.formats.tabular import delimited
from genomerit.formats.tabular.delimited import Marks

SHEET_ROWS = 1_048_575
"""Under the header."""
_WIDEST, _MOST_DECIMALS, _LONGEST_TEXT = 60, 12, 32_767
_PIECE_CELLS = 1 << 18
_CELL_BYTES = 56  # more than a number takes with its tags, or a row, or what a text adds to those tags
_HEADER = {"bold": True, "font_color": "white", "bg_color": "#2b6197", "num_format": "@"}
_NUMBER = Marks('"><v>', "</v></c>")
_TEXT = Marks('" t="inlineStr"><is><t xml:space="preserve">', "</t></is></c>")
_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML cannot hold, and what would pass for the escape of it."""


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    """A table with more rows than a sheet holds goes on in 'Name 2', 'Name 3' and so on."""
    import xlsxwriter

    sheets: dict[str, pd.DataFrame] = {}
    with xlsxwriter.Workbook(empty := io.BytesIO(), {"in_memory": True}) as book:
        header = book.add_format(_HEADER)
        for title, frame in tables.items():
            styles = [book.add_format({"num_format": _number_format(*own)}) for own in frame.items()]
            for k, rows in enumerate(executor.spans(max(len(frame), 1), SHEET_ROWS), 1):
                _lay_out(book.add_worksheet(f"{title} {k}" if k > 1 else title), frame[rows], header, styles)
                sheets[f"xl/worksheets/sheet{len(sheets) + 1}.xml"] = frame[rows]
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(path, "w") as archive:
        for part in source.infolist():
            if len(frame := sheets.get(part.filename, pd.DataFrame())):
                _fill(archive, part, source.read(part).decode(), frame)
            else:
                archive.writestr(part, source.read(part))


def _numbers(column: "pd.Series[Any]") -> Floats:
    """A sheet has no infinity."""
    values = column.to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _number_format(name: object, column: "pd.Series[Any]") -> str:
    """Enough decimals for four digits of the largest number. The cells keep ten, as in a CSV file."""
    if not pd.api.types.is_numeric_dtype(column):
        return "@"
    if str(name).endswith(("reliability", "emphasis")):
        return "0%"
    largest = np.nanmax(np.abs(_numbers(column)), initial=0.0) or 1.0
    decimals = 0 if pd.api.types.is_integer_dtype(column) else min(3 - math.floor(math.log10(largest)), _MOST_DECIMALS)
    plain = "#,##0" + ("." + "0" * decimals if decimals > 0 else "")
    return f"[Color10]+{plain};[Red]-{plain};{plain}" if str(name).endswith("_change") else plain


def _lay_out(sheet: Any, frame: pd.DataFrame, header: Any, styles: list[Any]) -> None:
    """Blank cells in the last row give the sheet its extent, and tell `_fill` each column's style."""
    for k, (name, column) in enumerate(frame.items()):
        longest = 8 if pd.api.types.is_numeric_dtype(column) else max(map(len, map(str, column.tolist())), default=0)
        sheet.set_column(k, k, min(max(longest + 2, len(str(name)) + 4), _WIDEST))
        sheet.write_blank(len(frame), k, None, styles[k])
        sheet.write_string(0, k, str(name), header)
    sheet.freeze_panes(1, list(frame.columns).index("id") + 1 if "id" in frame else 0)
    sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
    sheet.repeat_rows(0)


def _fill(archive: zipfile.ZipFile, part: zipfile.ZipInfo, xml: str, frame: pd.DataFrame) -> None:
    start, end = xml.rindex("<row "), xml.rindex("</sheetData>")
    places = re.findall(r'<c r="([A-Z]+)\d+" s="(\d+)"', xml[start:end])
    columns = [_cells(column) for _, column in frame.items()]
    # From this bound zipfile decides on ZIP64, which some programs do not read.
    texts = sum(np.sum(own[0].lengths[own[1]] + _CELL_BYTES) for own in columns if isinstance(own, tuple))
    part.file_size += int(texts) + _CELL_BYTES * (frame.size + len(frame))
    with archive.open(part, "w") as stream:
        # Several times as fast as zlib, which does the work should zipfile ever rename this attribute.
        stream._compressor = isal_zlib.compressobj(2, wbits=-15)  # type: ignore[attr-defined]
        stream.write(xml[:start].encode())
        stream.writelines(own.data for own in _rows(columns, places, len(frame)))
        stream.write(xml[end:].encode())


def _cells(column: "pd.Series[Any]") -> delimited.Column:
    if pd.api.types.is_numeric_dtype(column):
        return _numbers(column)
    codes, distinct = pd.factorize(column)
    return delimited.text_cells([_as_xml(str(own)) for own in distinct.tolist()]), codes


def _as_xml(text: str) -> str:
    if 2 * len(text) > _LONGEST_TEXT:  # which counts UTF-16 units
        text = text.encode("utf-16-le")[: 2 * _LONGEST_TEXT].decode("utf-16-le", "ignore")
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", html.escape(text, quote=False))


def _rows(columns: list[delimited.Column], places: list[tuple[str, str]], count: int) -> Iterator[Array]:
    """`places` holds each column's letters and style. An empty cell is left out."""

    def spelt(rows: slice) -> Array:
        numbers = delimited.number_cells(np.arange(rows.start, rows.stop) + 2)
        parts = [(numbers, Marks('<row r="', '">'))]
        for column, (letters, style) in zip(columns, places, strict=True):
            cells = delimited.cells_at(column, rows)
            filled = numbers._replace(lengths=numbers.lengths * (cells.lengths > 0))
            parts += [
                (filled, Marks(f'<c r="{letters}', f'" s="{style}')),
                (cells, _TEXT if isinstance(column, tuple) else _NUMBER),
            ]
        return delimited.marked([*parts, (numbers._replace(lengths=0 * numbers.lengths), Marks("", "", "</row>"))])

    return executor.stream(spelt, executor.spans(count, _PIECE_CELLS // len(columns)))
