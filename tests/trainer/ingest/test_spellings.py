"""Each column's kind and spelling is decided from all of its cells."""

from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest

from fitline_models.core.errors import InputError
from fitline_models.core.literals.dates import date_of
from fitline_models.io.cells.short_years import last_year
from tests.support.intaking import table_of, take


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "1,5", "7"], [1.234, 1.5, 7]),
        (["1,234", "1.5", "7"], [1234, 1.5, 7]),
        (["1.234", "1.234,5", "7"], [1234, 1234.5, 7]),
        (["1.234", "2.345", "7"], [1.234, 2.345, 7]),
        (["1,234", "1,234,567", "7"], [1234, 1234567, 7]),
        (["1 234", "12 345", "7"], [1234, 12345, 7]),
        (["$1,234", "$950", "7"], [1234, 950, 7]),
        (["1.234,50 €", "−3,00 €", "- €"], [1234.5, -3, 0]),
        (["5%", "12.5%", "0"], [0.05, 0.125, 0]),
        (["１２．５", "－３", "٤"], [12.5, -3, 4]),
        (["8GB", "16 GB", "4gb"], [8, 16, 4]),
        (["1e3", "2.5E-1", "−4"], [1000, 0.25, -4]),
        (["(1,200.00)", "-", "5.00"], [-1200, 0, 5]),
        (["1,200.00 ", " -   ", "5.00 "], [1200, 0, 5]),
        (["3", "-", "NA", "N/A", "NaN", "null", "?", "#REF!", "", "4"], [3, *[None] * 8, 4]),
    ],
)
def test_numbers(cells, values):
    assert take(table_of(x=cells))["x"] == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["7", "1,234", "2,345"], r'line 3, column "x": "1,234" could have .* --decimal'),
        (["1.5", "2.5", "3,5"], r'line 4, column "x": "3,5" and "1.5" on line 2 have different decimal marks'),
        (["1", "8o", "3"], r'line 3, column "x": "8o" is not a number.* --na 8o.* --categorical x'),
        (["1", "inf", "3"], r'line 3, column "x": "inf" is not a finite number'),
        (["5%", "6%", "7"], r'line 4, column "x": "7" and "5%" on line 2 may not be in the same unit'),
        (["5k", "6k", "900"], "may not be in the same unit"),
        (["$5", "$6", "7 €"], r'"7 €" is in "€", but this column is in "\$"'),
        (["512GB"] * 19 + ["1TB"], r'line 21, column "x": "1TB" is in "TB"'),
        (["01/02/2024", "03/04/2024"], r'line 2, column "x": "01/02/2024" could .* --date-format'),
        (["13/02/2024", "14/02/2024", "02/15/2024"], r"line 4.* not a date with the day first"),
        (["2024-01-01", "2024-01-02", "soon"], r'line 4, column "x": "soon" is not a date'),
    ],
)
def test_doubt_is_an_error(cells, message):
    with pytest.raises(InputError, match=message):
        take(table_of(x=cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["512GB", "1TB", "256GB"], ["1Fam"] * 8 + ["Duplex", "Twnhs"], ["Q1", "Q2"], ["1st", "2nd"],
        ["1.2.10", "1.3.11"], ["Gen 11", "Gen 12"], ["Jan 5", "Jan 15", "Feb 20"], ["Jan-01", "Jan-31", "Feb-14"],
    ],
)  # fmt: skip
def test_labels_with_digits_are_categories(cells):
    assert take(table_of(x=cells * 2))["x"] == cells * 2


def test_options_settle_doubts():
    assert take(table_of(x=["1,234", "2,345"]), decimal=",")["x"] == [1.234, 2.345]
    assert take(table_of(x=["1,234", "2,345"]), decimal=".")["x"] == [1234, 2345]
    assert take(table_of(x=["1.200", "2.000"]), decimal=",")["x"] == [1200, 2000]
    assert take(table_of(x=["1", "8o", "3"]), na=("8o",))["x"] == [1, None, 3]
    assert take(table_of(x=["1", "8o", "3"]), categorical=("X",))["x"] == ["1", "8o", "3"]
    assert take(table_of(x=["1", "-", "3"]), keep=("-",))["x"] == [1, 0, 3]
    assert take(table_of(x=["01/02/1970", "01/03/1970"]), date_format="%m/%d/%Y")["x"] == [1, 2]


def test_a_format_finds_dates_among_numbers():
    columns = {"day": [19700102, 19700103], "price": [202415, 202416], "y": [1, 2]}
    for source in (table_of(**columns), pl.DataFrame(columns)):
        taken = take(source, date_format="%Y%m%d")
        assert (taken["day"], taken["price"]) == ([1, 2], [202415, 202416])
    with pytest.raises(InputError, match="does not describe a date"):
        take(table_of(**columns), date_format="dd/mm/yyyy")


def test_other_columns_settle_a_doubtful_one():
    assert take(table_of(";", x=["1.200", "2.000"], z=["1,5", "2,5"]))["x"] == [1200, 2000]
    assert take(table_of(";", x=["1.200", "2.000"], z=["1.5", "2.5"]))["x"] == [1.2, 2]
    assert take(table_of(x=["1,200", "2,000"], z=["1.5", "2.5"]))["x"] == [1200, 2000]
    with pytest.raises(InputError, match="--decimal"):
        take(table_of(";", x=["1.200", "2.000"]))


def test_true_numbers_are_never_respelt():
    frame = pl.DataFrame({"x": [1.234, 2.345], "z": ["1,5", "2,5"], "y": [1, 2]})
    assert take(frame)["x"] == [1.234, 2.345]


@pytest.mark.parametrize(
    "cells",
    [
        ["1970-01-02", "1970-01-14 12:00"],
        ["02.01.1970", "14.01.1970 12:00:00"],
        ["1/2/70", "1/14/70 12:00 PM"],
        ["2 Jan 1970", "Jan 14, 1970 12:00"],
    ],
)
def test_dates(cells):
    taken = take(table_of(x=cells))
    assert (taken.feature("x").kind, taken["x"]) == ("date", [1, 13.5])


def test_typed_dates():
    assert take(pl.DataFrame({"x": [date(1970, 1, 2), None, date(1970, 1, 4)], "y": [1, 2, 4]}))["x"] == [1, None, 3]


@pytest.mark.usefixtures("small_pieces")
def test_a_late_cell_settles_the_whole_column():
    assert take(table_of(x=["1.200", "3.000"] * 300 + ["1.234,5"]))["x"] == [1200, 3000] * 300 + [1234.5]
    cells = ["007", "1.10"] * 200 + ["a", "b"] * 300
    assert take(table_of(x=cells))["x"] == cells
    with pytest.raises(InputError, match=r'line 602, column "x": "8o" is not a number'):
        take(table_of(x=[*range(600), "8o"]))


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [
        ("\t", ["1.200", "950", "2.450"]),
        (",", ["1.234", "950", "12.345"]),
        (",", ["1.234 €", "2.345 €"]),
        (";", ["$1.234", "$2.345"]),
    ],
)
def test_points_that_may_group_thousands_are_asked_about(delimiter, cells):
    source = table_of(delimiter, x=cells)
    with pytest.raises(InputError, match=r"line 2.*--decimal"):
        take(source)
    assert take(source, decimal=",")["x"][0] in (1200, 1234)


@pytest.mark.parametrize("cells", [["1.2", "950", "2.45"], ["1.234", "95"], ["1.200", "950.000"]])
def test_plain_decimals_are_not_asked_about(cells):
    assert take(table_of(x=cells))["x"] == list(map(float, cells))


def test_points_in_a_workbooks_text_cells_are_asked_about(tmp_path):
    frame = pd.DataFrame({"x": ["258.400", "462.500"], "z": [1.234, 2.345], "y": [1, 2]})
    frame.to_excel(path := tmp_path / "t.xlsx", index=False, engine="openpyxl")
    with pytest.raises(InputError, match=r'"258\.400" could have .*--decimal'):
        take(path)
    assert (take(path, decimal=",")["x"], take(path, exclude=("x",))["z"]) == ([258400, 462500], [1.234, 2.345])


def test_thousands_are_noticed_at_the_end_of_a_sorted_column():
    source = table_of(x=[*range(500, 1000, 5), "1.050", "1.200"])
    with pytest.raises(InputError, match=r"line 102.*--decimal"):
        take(source)
    assert take(source, decimal=",")["x"][-3:] == [995, 1050, 1200]


def test_fixed_decimals_beside_a_small_whole_number_are_not_asked_about():
    assert take(table_of(x=["1.200 kg", "2.500 kg", "3 kg"]))["x"] == [1.2, 2.5, 3]


def test_direction_marks_are_ignored():
    assert take(table_of(x=["\u200f1,200.5 ₪", "\u200f\u200e-950 ₪"] * 20))["x"] == [1200.5, -950] * 20


def test_dates_that_may_start_with_a_short_year_are_asked_about():
    source = table_of(x=["24-03-15", "24-03-16", "23-12-01"])
    with pytest.raises(InputError, match=r"year first or last\. Pass --date-format %y-%m-%d"):
        take(source)
    assert take(source, date_format="%y-%m-%d")["x"] == [19797, 19798, 19692]
    assert take(table_of(x=["15-03-24", "16-03-24", "01-12-23"]))["x"] == [19797, 19798, 19692]


def test_months_that_may_start_with_a_short_year_are_asked_about():
    with pytest.raises(InputError, match="year first or last"):
        take(table_of(x=["24-01-01", "24-02-01", "24-03-01"]))


def test_the_question_about_the_year_offers_every_order_that_fits():
    with pytest.raises(InputError, match="--date-format %y/%m/%d or --date-format %d/%m/%y or --date-format %m/%d/%y"):
        take(table_of(x=["03/05/21", "03/07/22", "03/06/23"]))


def test_year_ends_are_not_taken_for_days_of_one_month():
    days = [(date(year, 12, 31) - date(1970, 1, 1)).days for year in (2021, 2022, 2023)]
    assert take(table_of(x=["31/12/21", "31/12/22", "31/12/23"]))["x"] == days


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    cells = ["1970-05-01", "1970-09-01", "13/01/1970", "1970-03-02"]
    with pytest.raises(InputError, match=r'line 2.* swapped.*"13/01/1970" on line 4'):
        take(table_of(x=cells))
    assert take(table_of(x=cells), date_format="%d/%m/%Y")["x"] == [120, 243, 12, 60]
    assert take(table_of(x=[*cells, "1970-01-20"]))["x"] == [120, 243, 12, 60, 19]


def test_r_row_names_are_skipped():
    assert take(table_of(**{"...1": [1, 2, 3], "x": [4, 9, 5]})).names == ["x"]


@pytest.mark.parametrize(
    "form",
    [
        "{b}-19", "{b} 19", "{b}'19", "{b} 2019", "2019-{b}", "2019 {b}", "2019M{m:02}", "2019m{m}", "{m:02}-2019",
        "2019-Q{q}", "2019Q{q}", "2019 q{q}", "Q{q} 2019", "Q{q}/2019", "Q{q}-19", "Q{q} '19", "{q}Q19", "{q}Q2019",
    ],
)  # fmt: skip
def test_months_and_quarters_are_their_first_days(form):
    starts = [date(2019, month, 1) for month in (1, 4, 7, 10)]
    taken = take(table_of(x=[form.format(b=f"{each:%b}", m=each.month, q=each.month // 3 + 1) for each in starts]))
    assert taken["x"] == [(each - date(1970, 1, 1)).days for each in starts]


def test_iso_weeks_are_their_mondays():
    mondays = [date(2020, 12, 21), date(2020, 12, 28), date(2021, 1, 4)]
    assert list(map(date_of, take(table_of(x=["2020-W52", "2020W53", "2021-w01"]))["x"])) == mondays


@pytest.mark.parametrize("options", [{}, {"date_format": "%m/%d/%y"}])
def test_births_are_in_the_past_in_training_and_afterwards(options):
    taken = take(table_of(born=[f"08/23/{year}" for year in range(50, 100)]), **options)
    assert [date_of(int(day)).year for day in taken["born"]] == list(range(1950, 2000))
    assert [date_of(int(taken.feature("born").spelling.days(f"08/23/{yy}"))).year for yy in ("45", "04")] == [
        1945,
        2004,
    ]


@pytest.mark.parametrize(
    ("header", "years"),
    [
        ("d", range(1950, 2000)), ("d", range(1925, 2006)), ("d", range(1930, 1961)), ("d", [1970, 2024]),
        ("d", range(1999, 2031)), ("due", range(2027, 2057)), ("DOB", range(1928, 1951)), ("born", range(1927, 2027)),
    ],
)  # fmt: skip
def test_the_century_of_two_digit_years(header, years):
    read = {datetime.strptime(f"{year % 100:02}", "%y").year for year in years}
    last = last_year(read, header, today=date(2026, 6, 1))
    assert last - 100 < min(years) <= max(years) <= last
