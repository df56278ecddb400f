"""Tables as a formatted xlsx workbook. Text is always written as text, so it keeps its zeros and never runs."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit.compute import executor

SHEET_ROWS = 1_048_575
"""Under the header."""
_WIDEST, _MOST_DECIMALS = 60, 12
_HEADER = {"bold": True, "font_color": "white", "bg_color": "#2b6197", "num_format": "@"}


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    """A table with more rows than a sheet holds goes on in 'Name 2', 'Name 3' and so on."""
    import xlsxwriter

    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
            header = book.add_format(_HEADER)
            for title, frame in sheets.items():
                styles = [book.add_format({"num_format": _number_format(*own)}) for own in frame.items()]
                for k, rows in enumerate(executor.spans(max(len(frame), 1), SHEET_ROWS), 1):
                    _write_sheet(book.add_worksheet(f"{title} {k}" if k > 1 else title), frame[rows], header, styles)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from None


def _number_format(name: object, column: "pd.Series[Any]") -> str:
    """Enough decimals for four digits of the largest number. The cells keep all of theirs."""
    if not pd.api.types.is_numeric_dtype(column):
        return "@"
    if str(name).endswith(("reliability", "emphasis")):
        return "0%"
    largest = np.nanmax(np.abs(column.to_numpy(np.float64, na_value=np.nan)), initial=0.0) or 1.0
    decimals = 0 if pd.api.types.is_integer_dtype(column) else min(3 - math.floor(math.log10(largest)), _MOST_DECIMALS)
    plain = "#,##0" + ("." + "0" * decimals if decimals > 0 else "")
    return f"[Color10]+{plain};[Red]-{plain};{plain}" if str(name).endswith("_change") else plain


def _write_sheet(sheet: Any, frame: pd.DataFrame, header: Any, styles: list[Any]) -> None:
    writers = []
    for k, (name, column) in enumerate(frame.items()):
        numeric = pd.api.types.is_numeric_dtype(column)
        longest = 8 if numeric else max(map(len, map(str, column.tolist())), default=0)
        sheet.set_column(k, k, min(max(longest + 2, len(str(name)) + 4), _WIDEST))
        _write_text(sheet, 0, k, name, header)
        writers.append(_write_number if numeric else _write_text)
    sheet.freeze_panes(1, list(frame.columns).index("id") + 1 if "id" in frame else 0)
    sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
    sheet.repeat_rows(0)
    for rows in executor.spans(len(frame), 1 << 15):
        part = np.where(frame[rows].isna(), np.array(None), frame[rows].to_numpy(object))
        for row, cells in enumerate(part.tolist(), rows.start + 1):
            for k, cell in enumerate(cells):
                if cell is not None:
                    writers[k](sheet, row, k, cell, styles[k])


def _write_number(sheet: Any, row: int, column: int, cell: float, style: Any) -> None:
    sheet.write_number(row, column, cell, style)


def _write_text(sheet: Any, row: int, column: int, cell: object, style: Any) -> None:
    text = str(cell)
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would pass this on as markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)
