import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from genomerit import InputError
from genomerit.formats.tabular import layout
from genomerit.formats.tabular.spreadsheet_text import restore
from genomerit.formats.tabular.tables import read_table, read_written_table, write_table

CLEAN = "id,herd,milk\n007,Søndergård,31.5\n7,Björkö,NA\n1E3,Søndergård,28\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace(",", "   ").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("\n", ",,\n").encode(),
        CLEAN.replace("7,", "7\u00a0,\u200b").encode(),
        CLEAN.replace("\n7", "\n\n,,\n7").encode(),
        f"Milk records,,\n,,\n{CLEAN}".encode(),
        f"# exported today, by hand, again\n{CLEAN}".encode(),
    ],
)
def test_a_table_as_people_save_it(content, tmp_path):
    (path := tmp_path / "records.txt").write_bytes(content)
    table = read_table(path)
    assert table.names == ["id", "herd", "milk"]
    assert table.text("id").tolist() == ["007", "7", "1E3"]
    assert table.levels("herd").tolist() == ["Søndergård", "Björkö", "Søndergård"]
    assert_array_equal(table.numbers("milk"), [31.5, np.nan, 28])


@pytest.mark.parametrize("last", ["1E3,Sønd", "1E3,Søndergård,28,5"])
def test_a_row_of_another_width_is_refused(last, tmp_path):
    (path := tmp_path / "records.csv").write_text(CLEAN + last)
    with pytest.raises(InputError, match="line 5"):
        read_table(path)


@pytest.mark.parametrize("wanted", ["2", "F", "milk", "fat"])
def test_a_value_that_is_asked_for_as_a_column_does_not_make_its_row_the_header(wanted, tmp_path):
    (path := tmp_path / "long.csv").write_text("id,sex,trait,value\na,M,milk,NA\nb,M,milk,2\nc,F,fat,NA\n")
    table = read_table(path, [wanted])
    assert (table.names, table.text("id").tolist()) == (["id", "sex", "trait", "value"], ["a", "b", "c"])


@pytest.mark.parametrize("above", ["Animal,Yield,Yield", "milk,2020,", "Exported,2020,by hand"])
def test_a_wanted_name_finds_the_header_under_other_headings(above, tmp_path):
    (path := tmp_path / "records.csv").write_text(f"{above}\nid,milk,fat\na,30,4\nb,31,5\n")
    assert read_table(path, ["milk"]).names == ["id", "milk", "fat"]


def test_decimal_commas_without_quotes_are_not_taken_for_row_names(tmp_path):
    (path := tmp_path / "records.csv").write_text("tag,milk\na,31,5\nb,28,25\n")
    with pytest.raises(InputError, match="without quotes"):
        read_table(path)


def test_formulas_stay_text_and_read_back_as_themselves(tmp_path):
    ids = ["=1+1", "@sum", "+A1", "-2+3", "'=quoted", "'plain", "-5", "-", 'say "x", twice', "NA"]
    frame = pd.DataFrame({"id": ids, "value": -np.pi * 10.0 ** np.arange(-5, 5)})
    write_table(frame, path := tmp_path / "values.csv")
    assert pd.read_csv(path, keep_default_na=False)["id"].tolist()[:4] == ["'=1+1", "'@sum", "'+A1", "'-2+3"]
    assert read_table(path).text("id").tolist() == ids
    pd.testing.assert_frame_equal(read_written_table(path, ["id"]), frame, rtol=1e-9)


@pytest.mark.parametrize("delimiter", [",", " "])
def test_rows_held_as_one_array_are_those_split_one_at_a_time(delimiter):
    rng = np.random.default_rng(0)
    cells = ["", "", " ", "a", " b ", "#c", "'=d", '"e\nf"', "\u200bg\u00a0", "1"]
    text = "\n".join(delimiter.join(rng.choice(cells, rng.integers(5))) for _ in range(300))
    rows = layout.Rows.read(io.StringIO(text), delimiter, Path())
    split = layout.split_rows(io.StringIO(text), delimiter, Path())
    expected = [(line, list(map(restore, own))) for line, own in split]
    assert list(rows) == expected
    assert list(rows.without_comments(3)) == [row for row in expected if not layout.is_comment(row[1], 3)]
