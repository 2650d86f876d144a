import numpy as np
import pytest

from fitline_models.cells.reading import read_rows
from fitline_models.cells.spelling import Spelling
from fitline_models.errors import InvalidValuesError
from fitline_models.features import Column
from fitline_models.recipe import Recipe
from fitline_models.tables.opening import open_table
from tests.intaking import table_of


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
