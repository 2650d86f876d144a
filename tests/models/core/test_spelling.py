import math
import subprocess
import sys
from datetime import datetime

import pytest

from fitline_models.core.literals.spelling import Spelling


@pytest.mark.parametrize(
    ("text", "spelling", "value"),
    [
        (" 1.5 ", {}, 1.5), (".5", {}, 0.5), ("+5.", {}, 5), ("1.5E-3", {}, 0.0015), ("−3", {}, -3),
        ("1,234", {}, 1234), ("1,234", {"decimal": ","}, 1.234), ("1.234", {"decimal": ","}, 1234),
        ("0,123", {}, 0.123), ("1,5", {}, 1.5), ("1.5", {"decimal": ","}, 1.5), ("1,5e3", {}, 1500),
        ("1.234.567,5", {}, 1234567.5), ("1\u202f234,5", {}, 1234.5), ("1'234.5", {}, 1234.5),
        ("12,34,567", {}, 1234567), ("(12.50)", {}, -12.5), ("12.50-", {}, -12.5),
        ("5.1%", {}, 0.051), ("5,1 %", {"unit": "%"}, 0.051), ("%5", {}, 0.05), ("0.05", {"unit": "%"}, 0.05),
        ("-$1,200", {"unit": "$"}, -1200), ("$(3)", {"unit": "$"}, -3), ("($3)", {"unit": "$"}, -3),
        (" $ -  ", {"unit": "$"}, 0), ("-", {"dash_is_zero": True}, 0), ("12,- €", {"unit": "€"}, 12),
        ("EUR 7", {"unit": "€"}, 7), ("8 gb", {"unit": "GB"}, 8), ("8", {"unit": "GB"}, 8),
        ("1 year", {"unit": "years"}, 1), ("80 m2", {"unit": "m²"}, 80),
    ],
)  # fmt: skip
def test_numbers(text, spelling, value):
    assert Spelling(**spelling).number(text) == value


@pytest.mark.parametrize("text", ["", " ", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!", "-999.0", "TBD"])
def test_missing_numbers_and_dates(text):
    spelling = Spelling(na=("-999", "tbd"))
    assert math.isnan(spelling.number(text))
    assert text == "-999.0" or math.isnan(spelling.days(text))


@pytest.mark.parametrize(
    ("text", "unit", "problem"),
    [
        ("8o", "", "not a number"), ("1,2,3", "", "not a number"), ("1_000", "", "not a number"),
        ("(5", "", "not a number"), ("--5", "", "not a number"), ("<5", "", "not a number"),
        ("Rs.500", "Rs", "not a number"), ("inf", "", "not a finite"), ("1e999", "", "not a finite"),
        ("1TB", "GB", 'is in "TB", but this column is in "GB"'), ("$5", "", "has no unit"),
        ("5%", "kg", 'is in "%"'), ("9" * 100_000, "", "not a number"),
    ],
    ids=lambda value: value[:12],
)  # fmt: skip
def test_what_is_no_number(text, unit, problem):
    with pytest.raises(ValueError, match=problem):
        Spelling(unit=unit).number(text)


def days(*moment):
    return (datetime(*moment) - datetime(1970, 1, 1)).total_seconds() / 86400


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15", "2024/3/15", "2024. 3. 15.", "15/03/2024", "3/15/24", "15.03.2024", "15-Mar-24",
        "March 15, 2024", "Friday, March 15th, 2024", "15. März 2024", "15 de marzo de 2024", "15MAR2024",
        "2024年3月15日", "2024-03-15T00:00:00Z", "2024-03-15 02:00+02:00", "3/15/2024 12:00:00 AM",
    ],
)  # fmt: skip
def test_dates(text):
    assert Spelling().days(text) == days(2024, 3, 15)


def test_a_time_is_a_fraction_of_a_day():
    assert Spelling().days("15.03.2024 6:00 pm") == days(2024, 3, 15, 18)


def test_an_ambiguous_date_follows_the_spelling():
    assert Spelling(date_order="day first").days("01/02/2024") == days(2024, 2, 1)
    assert Spelling(date_order="month first").days("01/02/2024") == days(2024, 1, 2)
    assert Spelling(date_format="%y/%m/%d").days("01/02/03") == days(2001, 2, 3)
    with pytest.raises(ValueError, match="day or the month first"):
        Spelling().days("01/02/2024")
    with pytest.raises(ValueError, match="with the day first"):
        Spelling(date_order="day first").days("12/25/2024")
    with pytest.raises(ValueError, match="not a date"):
        Spelling().days("2023-02-29")


def test_a_label_is_the_same_however_it_arrives():
    assert {Spelling().label(each) for each in (2, 2.0, "2", " 2.0 ", "02")} == {"2"}
    assert {Spelling(numerals=("020",)).label(each) for each in (20, 20.0, "020")} == {"020"}
    assert {Spelling(truth=("N", "Y")).label(each) for each in (True, "TRUE", "yes", "Y")} == {"Y"}
    assert [Spelling(na=("-9",)).label(each) for each in (None, "", "?", math.nan, -9.0)] == [None] * 5


def test_single_values_need_no_polars():
    script = "import sys, fitline_models.core.literals.spelling; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
