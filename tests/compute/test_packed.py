import numpy as np
import pytest
from numpy.testing import assert_array_equal

from genomerit.compute.packed import Packed

SIZES = [(1, 1), (3, 15), (17, 16), (64, 17), (5, 4100)]


def codes(rows, columns):
    return np.random.default_rng([rows, columns]).integers(0, 4, (columns, rows)).astype(np.uint8)


@pytest.mark.parametrize(("rows", "columns"), SIZES)
def test_codes_round_trip_and_are_counted(rows, columns):
    given = codes(rows, columns)
    packed = Packed.from_codes(given)
    assert_array_equal(packed.codes(), given)
    assert_array_equal(packed.counts, np.column_stack([(given == code).sum(axis=1) for code in range(4)]))
    chosen = np.arange(columns) % 5 > 0
    for code in range(4):
        assert_array_equal(packed.row_counts(code, chosen), (given[chosen] == code).sum(axis=0))
        assert_array_equal(packed.row_counts(code), (given == code).sum(axis=0))


@pytest.mark.parametrize(("rows", "columns"), SIZES)
def test_taking_rows_and_columns(rows, columns):
    given, rng = codes(rows, columns), np.random.default_rng(1)
    some_rows, some_columns = rng.integers(0, rows, 7), rng.integers(0, columns, columns + 3)
    for chosen in (some_columns, np.flatnonzero(rng.random(columns) < 0.9), np.arange(columns)):
        taken = Packed.from_codes(given).take_rows(some_rows).take_columns(chosen)
        assert_array_equal(taken.words, Packed.from_codes(given[chosen][:, some_rows]).words)


@pytest.mark.parametrize("cuts", [[1], [15, 16, 17], [16, 32], [7, 7, 40], [0, 49]])
def test_joining_at_any_offset(cuts):
    given = codes(5, 50)
    joined = Packed.join_columns([Packed.from_codes(part) for part in np.split(given, cuts)])
    assert_array_equal(joined.words, Packed.from_codes(given).words)


def test_a_column_out_of_range_is_not_read():
    with pytest.raises(IndexError):
        Packed.from_codes(codes(2, 3)).codes(np.array([3]))
