import pytest

from fitline_models.core.errors import InputError, Remedy
from fitline_models.io.sources.opening import file_head
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables.table import FileHead
from fitline_models.model.recipe import Recipe
from tests.models.io.formats.test_workbook import ROWS, book_of, saved
from tests.support.opened import HOMES, HOMES_CSV, opened

RECIPE = Recipe(target="price")
TITLES = [
    "Homes,,Printed 2026-12-01",
    "Homes, by city, with price",
    "Homes, price, 2026",
    "Sold,as of,1 May\n",
    "a,b,c,d",
]


@pytest.mark.parametrize("expected", [(), ("price",)])
@pytest.mark.parametrize("title", TITLES)
def test_a_title_as_wide_as_the_table_is_no_header(title, expected):
    assert opened(f"{title}\n{HOMES_CSV}", expected=expected).columns == HOMES
    assert opened(saved(book_of(Homes=[title.split(","), *ROWS])), expected=expected).columns == HOMES


@pytest.mark.parametrize("first", ["city,2025,2026", ",low,high", "city, low, high"])
def test_an_odd_header_is_not_passed_over_for_data(first):
    assert opened(f"{first}\nOslo,1,2\nRome,NA,NA\nBern,3,4\n", expected=()).lines == [2, 3, 4]


@pytest.mark.parametrize(
    "content", [f"a,b,price\n\n{HOMES_CSV}", saved(book_of(Homes=[["a", "b", "price"], [], *ROWS]))]
)
def test_the_header_row_can_be_named(content):
    found = opened(content, header_row=3)
    assert (found.columns, found.lines) == (HOMES, [4, 5])
    for row in (2, 6, 99):
        with pytest.raises(InputError, match=f"no column names on (line|row) {row}"):
            opened(content, header_row=row)


def test_a_glimpse_shows_titles_and_the_header():
    found = file_head(Upload("homes", f"Hôtels\n\n{HOMES_CSV.replace(',', ';')}".encode("utf-16")), RECIPE, rows=2)
    assert found == FileHead(((1, ("Hôtels",)), (3, ("area", "city", "price"))), 3)
    assert file_head(Upload("homes", b'{"price": 1}'), RECIPE) == FileHead()


def test_a_glimpse_lists_the_sheets_that_the_error_offers():
    content = saved(book_of(Old=ROWS[:2], Empty=[], New=[["Homes"], *ROWS]))
    found = file_head(Upload("homes", content), RECIPE)
    assert (found.sheets, found.sheet, found.header_row) == (("Old", "New"), "New", 2)
    assert found.rows[2] == (3, ("50", "Oslo", "100"))
    assert file_head(Upload("homes", content), Recipe(target="price", sheet="old")).sheet == "Old"
    with pytest.raises(InputError) as raised:
        opened(content)
    assert raised.value.remedies == (Remedy("sheet", "Old"), Remedy("sheet", "New"))


@pytest.mark.parametrize(
    "text",
    [
        "area\tcity\tprice\n1\t50\tOslo\t100\n7\t80.5\tRome\t200\n",
        '"area","city","price"\n"b",50,"Oslo",100\n"a",80.5,"Rome",200\n',
        '"area" "city" "price"\n"1" 50 "Oslo" 100\n"2" 80.5 "Rome" 200\n',
    ],
)
def test_row_names_from_r_are_an_index(text):
    found = opened(text)
    assert found.table.index == {"column 1"}
    assert {key: found.columns[key] for key in HOMES} == HOMES


def test_the_count_that_pandas_writes_is_an_index_but_unnamed_years_are_not():
    assert opened(",price\n0,5\n1,6\n2,7\n0,8\n").table.index == {"column 1"}
    assert not opened(",price\n2024,5\n2025,6\n2026,7\n").table.index
