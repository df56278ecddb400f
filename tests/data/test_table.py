import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from genomerit import InputError
from genomerit.data.table import Table


def column(cells, semicolons=False):
    return Table(pd.DataFrame({"y": cells}, dtype=object), np.arange(2, len(cells) + 2), "herd.csv", semicolons)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "1", "NA", "", ".", "#N/A"], [0, 1, np.nan, np.nan, np.nan, np.nan]),
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234.5", "987"], [1234.5, 987]),
        (["1.234,5", "987"], [1234.5, 987]),
        (["1 234,5", "12"], [1234.5, 12]),
        (["1.234.567", "2.500"], [1234567, 2500]),
        (["１２.５"], [12.5]),
        (["1e3", "+.5", "−2"], [1000, 0.5, -2]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert_array_equal(column(cells).numbers("y"), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12", "1,234"], "line 3, column 'y': '1,234' is ambiguous"),
        (["1.5", "2,5"], "'2,5' is not a number"),
        (["12", "dead"], "line 3.*'dead' is not a number"),
        (["1_000"], "not a number"),
        (["1e999"], "not a finite number"),
    ],
)
def test_unclear_numbers_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(cells).numbers("y")


@pytest.mark.parametrize("code", ["-999", "-9", "9999", "-9999111", "999"])
def test_an_undeclared_missing_code_stops_the_run(code):
    table = column(["28.5", "31", code, "35"])
    with pytest.raises(InputError, match=f"line 4.*--missing {code}"):
        table.measurements("y")
    assert_array_equal(table.measurements("y", [f"{code}.0"]), [28.5, 31, np.nan, 35])


@pytest.mark.parametrize("cells", [["90", "99", "104"], ["-12", "-9", "4"], ["40", "80", "99"], ["0", "1", "0"]])
def test_nines_among_their_like_are_data(cells):
    assert_array_equal(column(cells).measurements("y"), np.array(cells, float))


def test_crossed_levels_stay_distinct():
    table = Table.from_frame(pd.DataFrame({"a": ["x:y", "x", "x"], "b": ["z", "y:z", None]}), "records")
    levels = table.levels("a:b")
    assert levels[0] != levels[1]
    assert levels[2] == ""


@pytest.mark.parametrize("cell", ["1e", "1-2", "1_0", "inf", "many"])
def test_a_bad_number_mentions_missing_codes_only_where_they_apply(cell):
    table = Table.from_frame(pd.DataFrame({"y": ["1.5", cell]}), "the table")
    for missing, remedy in ((None, "leave the cell empty"), ((), "declare it with --missing")):
        with pytest.raises(InputError, match=f"line 2, column 'y': '{cell}' is not a number.*{remedy}"):
            table.numbers("y", missing)
