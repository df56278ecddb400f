import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from genomerit.formats.tabular import spreadsheet

TEXTS = ["007", "=1+1", "1e5", " a ", "<r>x</r>", "a&amp;b", "]]>", "牛🐄", "a\tb\nc", "a\rb", "\0\x1b", "\uffff"]
TEXTS += ["_x000D_", "_x0041_x0042_", "_x005F_", "_x00e9\x01"]


def read(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_text_reads_back_as_itself(tmp_path):
    long = ["x" * 40_000, "🐄" * 20_000]
    frame = pd.DataFrame({"id": TEXTS + long, "=a<b>": 1.0, "_x000D_": 2.0})
    spreadsheet.write_workbook({"Texts": frame}, path := tmp_path / "book.xlsx")
    header, *rows = read(path)
    assert header == list(frame.columns)
    assert [row[0] for row in rows] == [*TEXTS, "x" * 32_767, "🐄" * 16_383]
    cells = [row[0] for row in openpyxl.load_workbook(path)["Texts"].iter_rows(min_row=2)]
    assert {(own.data_type, own.number_format) for own in cells} == {("s", "@")}
    assert [own.value for own in cells[:9]] == TEXTS[:9]


def test_cells_are_those_that_xlsxwriter_writes_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "_PIECE_CELLS", 200)
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(120, 30)) * 10.0 ** np.arange(-15, 15)
    frame = pd.DataFrame(numbers).mask(rng.random(numbers.shape) < 0.2).add_prefix("n")
    frame = frame.assign(id=rng.choice(["a", "b", "", None], 120), whole=pd.array([1, None, -3] * 40, "Int64"))
    spreadsheet.write_workbook({"Mixed": frame}, tmp_path / "fast.xlsx")
    with xlsxwriter.Workbook(tmp_path / "slow.xlsx") as book:
        sheet = book.add_worksheet()
        for k, (name, column) in enumerate(frame.items()):
            cells = [None if pd.isna(own) else own if name == "id" else float(f"{own:.10g}") for own in column]
            sheet.write_column(0, k, [name, *cells])
    assert read(tmp_path / "fast.xlsx") == read(tmp_path / "slow.xlsx")


def test_sheets_keep_their_layout(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "SHEET_ROWS", 2)
    frame = pd.DataFrame({"rank": [1, 2, 3], "id": list("abc"), "index": [12.5, np.inf, 1], "reliability": 0.5})
    spreadsheet.write_workbook({"Empty": frame[:0], "Long": frame}, path := tmp_path / "book.xlsx")
    book = openpyxl.load_workbook(path)
    assert [(own.title, own.auto_filter.ref, own.freeze_panes) for own in book] == [
        ("Empty", "A1:D1", "C2"),
        ("Long", "A1:D3", "C2"),
        ("Long 2", "A1:D2", "C2"),
    ]
    assert list(book["Empty"].values) == [tuple(frame.columns)]
    assert list(book["Long"].values)[1:] == [(1, "a", 12.5, 0.5), (2, "b", None, 0.5)]
    assert [own.number_format for own in book["Long 2"][2]] == ["#,##0", "@", "#,##0.00", "0%"]
    with zipfile.ZipFile(path) as archive:
        assert re.search('dimension ref="(.*?)"', archive.read("xl/worksheets/sheet2.xml").decode())[1] == "A1:D3"


@pytest.mark.parametrize(("limit", "version"), [(zipfile.ZIP64_LIMIT, 20), (30_000, 45)])
def test_only_a_huge_sheet_needs_zip64(limit, version, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    spreadsheet.write_workbook({"Wide": pd.DataFrame({"id": ["&" * 500] * 20})}, path := tmp_path / "book.xlsx")
    with zipfile.ZipFile(path) as archive:
        assert archive.getinfo("xl/worksheets/sheet1.xml").extract_version == version
    assert read(path)[1:] == [["&" * 500]] * 20
