"""Spreadsheet files (xlsx, xls, ods) as tabbed text, which the table readers then take like any other."""

import csv
import io
from pathlib import Path

from genomerit import progress
from genomerit.errors import InputError, some

_EXACT = 1e15  # a spreadsheet keeps 15 digits of a number


def as_text(path: Path) -> str:
    """The first visible sheet that holds anything, with a line for each of its rows."""
    import python_calamine as calamine

    try:
        with path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        shown = [own.name for own in book.sheets_metadata if own.visible == calamine.SheetVisibleEnum.Visible]
        sheets = [sheet for name in shown if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).start]
        rows = sheets[0].to_python() if sheets else []
    except calamine.CalamineError as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error}). Save it again without a password; or, if it is "
            "a zip archive, unpack it."
        ) from None
    if not rows:
        raise InputError(f"{path} is empty.")
    if len(sheets) > 1:
        progress.warn(f"Only the sheet {sheets[0].name!r} of {path} is read, not {some([s.name for s in sheets[1:]])}.")
    text = io.StringIO()
    text.write("\n" * (sheets[0].start or (0, 0))[0])
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_spelt, row) for row in rows)
    return text.getvalue()


def _spelt(cell: object) -> str:
    if isinstance(cell, float):  # a longer ID has lost digits, and its exponent keeps it from matching another
        return str(int(cell)) if cell.is_integer() and abs(cell) < _EXACT else f"{cell:.15g}"
    return " ".join(str(cell).splitlines())
