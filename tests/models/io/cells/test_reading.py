from datetime import date

import numpy as np
import pandas as pd
import pytest

from fitline_models.core.errors import InputError, InvalidValuesError
from fitline_models.core.literals.spelling import Spelling
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.sources.opening import open_table
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column
from tests.support.intaking import table_of


def read(sources, *features, target=None):
    with open_table(sources, Recipe(target="y"), []) as table:
        return list(read_rows(table, features, target))


def numbers(cells, kind="number", **spelling):
    return read([table_of(x=cells)], Column("x", kind, Spelling(**spelling)))[0].rows.numbers[:, 0].tolist()


def test_columns_are_found_by_name():
    source = table_of(y=[1, 2], other=[0, 0], **{" CITY": ["Oslo", "02"], "Area ": [80, ""]})
    (piece,) = read([source], Column("area"), Column("city", "category"), target=Column("y"))
    np.testing.assert_array_equal(piece.rows.numbers, [[80], [np.nan]])
    np.testing.assert_array_equal(piece.rows.target, [1, 2])
    assert piece.rows.labels[0].values == ("Oslo", "2")


def test_every_absent_column_is_named():
    with pytest.raises(InvalidValuesError, match=r'no column "A".*also lacks "b"'):
        read([table_of(a=[1])], Column("a"), Column("A"), Column("b"))


def test_an_ambiguous_number_follows_the_version():
    assert numbers(["1,234", "5"]) == [1234, 5]
    assert numbers(["1,234", "5"], decimal=",") == [1.234, 5]
    assert numbers(["1.234", "5"], decimal=",") == [1234, 5]


def test_a_column_that_settles_its_own_spelling_is_believed():
    assert numbers(["1,234", "1,5"]) == [1.234, 1.5]
    assert numbers(["1.234", "1.5"], decimal=",") == [1.234, 1.5]
    assert numbers(["02/01/1970", "13/01/1970"], "date") == [1, 12]


def test_a_bad_cell_is_placed_in_its_file_and_counted_over_the_table():
    sources = [table_of(x=["8GB", "4GB"]), table_of(file="b.csv", x=["2GB", "1TB"])]
    with pytest.raises(InvalidValuesError, match=r'b\.csv, line 3, column "x": "1TB" is in "TB"') as caught:
        read(sources, Column("x", spelling=Spelling(unit="GB")))
    assert [(fault.row, fault.field) for fault in caught.value.faults] == [(3, "x")]


@pytest.mark.parametrize(
    ("delimiter", "decimal", "cell", "other", "value"),
    [
        (";", ".", "1.200", "2,5", 1200),
        (";", ".", "1,200", "2,5", 1.2),
        (",", ",", "1.200", "2.5", 1.2),
        (";", ".", "1.200", "2,500", 1.2),
        (",", ".", "1.200", "2,5", 1.2),
    ],
)
def test_other_columns_that_prove_a_mark_are_believed(delimiter, decimal, cell, other, value):
    features = (Column(name, spelling=Spelling(decimal=decimal)) for name in "xz")
    assert read([table_of(delimiter, x=[cell], z=[other])], *features)[0].rows.numbers[0, 0] == value


def test_dates_that_may_start_with_a_short_year_need_the_versions_word():
    with pytest.raises(InvalidValuesError, match=r"line 2.* year first or last"):
        numbers(["24-03-15", "24-03-16"], "date")
    assert numbers(["24-03-15", "24-03-16"], "date", date_format="%y-%m-%d") == [19797, 19798]


def test_half_converted_dates_are_refused_whatever_the_version_says():
    cells = [date(1970, 5, 1), date(1970, 9, 1), "13/01/1970", date(1970, 3, 2)]
    with pytest.raises(InputError, match="day and month swapped"):
        read([pd.DataFrame({"x": cells})], Column("x", "date", Spelling(date_order="day first")))


def test_a_spreadsheets_day_number_is_named():
    with pytest.raises(InvalidValuesError, match="spreadsheet's day number"):
        numbers([45292], "date")


def test_a_file_that_proves_the_other_order_is_read_in_that_order():
    for trained in ({}, {"date_format": "%m/%d/%Y"}):
        assert numbers(["02/01/1970", "13/01/1970"], "date", date_order="month first", **trained) == [1, 12]
        assert numbers(["02/01/1970", "01/13/1970"], "date", date_order="month first", **trained) == [31, 12]
        assert numbers(["02/01/1970"], "date", date_order="month first", **trained) == [31]


def test_each_file_and_each_column_settles_its_order():
    x, z = (Column(name, "date", Spelling(date_order="month first")) for name in "xz")
    files = [table_of(x=["02/01/1970", "13/01/1970"]), table_of(file="b.csv", x=["02/01/1970", "01/13/1970"])]
    assert [piece.rows.numbers[0, 0] for piece in read(files, x)] == [1, 31]
    assert read([table_of(x=["02/01/1970"], z=["13/01/1970"])], x, z)[0].rows.numbers.tolist() == [[1, 12]]
    z = Column("z", "date", Spelling(date_order="day first"))  # As in training, so it says nothing of x.
    assert read([table_of(x=["02/01/1970"], z=["13/01/1970"])], x, z)[0].rows.numbers.tolist() == [[31, 12]]
