import numpy as np
import pandas as pd

from genomerit.compute import executor
from genomerit.compute.repeats import factorized
from genomerit.formats.tabular import delimited, tables


def test_numbers_are_spelt_as_python_spells_them():
    rng, tens = np.random.default_rng(0), 10.0 ** np.arange(-105, 106)
    ties = (rng.integers(10**9, 10**10, 2000) + 0.5) * 10.0 ** rng.integers(-15, 5, 2000)
    short = rng.integers(0, 2000, 2000) / 10.0 ** rng.integers(-9, 9, 2000)
    anything = rng.integers(0, 2**63 - 2**52, 5000).view(np.float64)
    edges = [np.nextafter(tens, 0), tens, np.nextafter(tens, np.inf), tens * 0.99999999996, tens * 0.99999999994]
    values = np.concatenate([rng.lognormal(0, 10, 20000), ties, short, anything, *edges, [0, np.inf, 5e-324]])
    values = np.concatenate([values, -values])
    written = delimited.lines([delimited.number_cells(values)], ",").tobytes().decode().split()
    assert written == [f"{own + 0.0:.10g}" for own in values.tolist()]


def test_a_table_of_every_kind_of_column(tmp_path):
    columns = {
        "text": ["é,ü", None, "=1"],
        "plain": ["é", "", "a b"],
        "broken": ["a\nb", "c", "d"],
        "float": np.array([0.5, np.nan, -3], np.float32),
        "whole": pd.array([7, None, 0], "Int64"),
        "long": [12345678901234567, 1, -1],
        "flag": [True, False, True],
    }
    tables.write_table(pd.DataFrame(columns), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text("utf-8").splitlines() == [
        "text,plain,broken,float,whole,long,flag",
        '"é,ü",é,"a',
        'b",0.5,7,12345678901234567,True',
        ",,c,,,1,False",
        "'=1,a b,d,-3,0,-1,True",
    ]


def test_a_long_table_is_what_pandas_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_SLAB_ROWS", 700)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 64)
    rng, shared = np.random.default_rng(0), np.array(["milk", "fat", "a,b", None], object)
    texts = {"shared": shared[rng.integers(0, 2, 2000)], "awkward": shared[rng.integers(0, 4, 2000)]}
    frame = pd.DataFrame(texts | {"equal": [f"s{k % 9}" for k in range(2000)], "number": rng.normal(size=2000)})[::-1]
    with executor.using_threads(2):
        tables.write_table(frame, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == frame.to_csv(index=False, float_format="%.10g", lineterminator="\n")
    for name in ("shared", "awkward", "equal"):
        assert [own.tolist() for own in factorized(frame[name])] == [own.tolist() for own in pd.factorize(frame[name])]
