"""Cells as a database holds them: often text, and sometimes wrong."""

import itertools
import random
import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone

import duckdb
import numpy as np
import pytest
from adbc_driver_postgresql import dbapi as postgresql

from fitline_models.core.errors import InputError
from fitline_models.core.literals.spelling import Spelling
from fitline_models.export.sql import to_sql
from tests.support.building import version_of
from tests.support.exporting import DATABASES, assert_agrees, engines, in_fitline, in_sqlite, one_feature

in_each = engines(*DATABASES)
NUMBERS = [1.0, 2.0, 4.0]
DATES = [date(2020, 1, 1), date(2020, 1, 2), date(2020, 1, 5)]


def check(run, version, accepted, refused):
    assert_agrees(run, version, [{"x": each} for each in [*accepted, *refused]], len(refused))


def assert_right_or_null(run, version, texts):
    """SQL reads fewer spellings than Fitline does, but none differently."""
    rows = [{"x": each} for each in texts]
    found, expected = run(version, rows), in_fitline(version, rows)
    wrong = ~(np.isnan(found) | np.isclose(found, expected, rtol=1e-11, atol=1e-11))
    assert not [texts[at] for at in np.flatnonzero(wrong)]
    assert np.isfinite(found).sum() > 20


@in_each
def test_text_in_a_number_column(run):
    accepted = ["3", " -1.5e-3 ", "+.5", "5.", "1E2", "1e-999", "", "NA", "?", "none", None]
    refused = [
        "8o",
        "abc",
        "1.2.3",
        "--1",
        "1e",
        "e5",
        "1e5.",
        "1_000",
        "0x10",
        "inf",
        "1e999",
        "1e99999",
        "1-2",
        "true",
    ]
    check(run, one_feature(NUMBERS, nullable=True), accepted, refused)


@in_each
@pytest.mark.parametrize(
    ("spelling", "accepted", "refused"),
    [
        (Spelling(decimal=","), ["1,5", "1.234", "1.234,5", "1.5", "-12.345.678", "n.a."], ["1,2,3"]),
        (Spelling(decimal=","), [1.234, 1000.5], []),
        (Spelling(unit="GB"), ["8GB", "8 gb", "8", "1,024GB"], ["8kg", "GB"]),
        (Spelling(unit="$"), ["$1,200.50", "$ 3", "3$"], ["$", "€3"]),
        (Spelling(unit="%"), ["5.1%", "0.3", "1,200%"], ["5%3", "%"]),
        (Spelling(dash_is_zero=True), ["-", "—", "2"], []),
    ],
)
def test_a_columns_own_spelling(run, spelling, accepted, refused):
    check(run, one_feature(NUMBERS, spelling=spelling, nullable=True), accepted, refused)


@in_each
@pytest.mark.parametrize("spelling", [Spelling(), Spelling(decimal=","), Spelling(unit="%")])
@pytest.mark.slow
def test_no_text_is_read_as_the_wrong_number(run, spelling):
    pieces = ["1", "0", "234", ".", ",", "e", "-", "+", "%", " "]
    texts = ["".join(each) for size in (1, 2, 3) for each in itertools.product(pieces, repeat=size)]
    rng = random.Random(0)
    texts += ["".join(rng.choices(pieces, [3, 1, 5, 2, 2, 1, 1, 1, 1, 1], k=rng.randint(4, 6))) for _ in range(1500)]
    assert_right_or_null(run, one_feature(NUMBERS, spelling=spelling), texts)


@in_each
def test_dates_as_text(run):
    accepted = ["2020-02-29", "2000-02-29", "1900-03-01", "1969-12-31", "0001-01-01", "9999-12-31", "2020/01/03", "NaT"]
    accepted += [f"2020-01-03{time}" for time in (" 10:30", "T10:30:15", "T10:30:15.25Z", " 23:59:59.1234567 UTC")]
    accepted += [f"2020-01-03 10:30:00{zone}" for zone in ("+02", "-0530", "+05:45")]
    refused = ["2021-02-29", "1900-02-29", "2020-04-31", "2020-13-01", "2020-00-10", "0000-01-01", "now", "18000"]
    refused += [f"2020-01-03{tail}" for tail in ("x", "T", " 25:00", " 10:60", " 10:30:15.", " 10:30 soon", "0")]
    check(run, one_feature(DATES, nullable=True), accepted, [*refused, "03/04/2020"])


@in_each
@pytest.mark.parametrize(
    ("spelling", "accepted", "refused"),
    [
        (Spelling(date_order="day first"), ["03/04/2020", "31.12.2020 08:15", "2020-03-04"], ["12/31/2020"]),
        (Spelling(date_order="month first"), ["03/04/2020", "12-31-2020"], ["31/12/2020"]),
        (Spelling(date_format="%Y%m%d"), [20200304], [20201304]),
        (Spelling(date_format="%Y-%d-%m"), ["2020-03-04"], []),
        (Spelling(), ["2020-03", "03/2020", "2020M03", "2020-Q4", "2020Q1", "Q2 2020", "Mar 2020"], ["2020-Q5"]),
        (Spelling(last_year=2010), ["Jan-10", "DEC-11"], ["Foo-11"]),
        (Spelling(na=("9999-12-31",)), ["9999-12-30"], ["9999-12-31 23:59:59"]),
        (Spelling(local_time=True), ["2020-01-03 10:30:00+05:30"], ["2020-01-03 10:30 soon"]),
    ],
)
def test_a_columns_own_date_layout(run, spelling, accepted, refused):
    check(run, one_feature(DATES, spelling=spelling), accepted, refused)


@in_each
@pytest.mark.parametrize("zone", [None, UTC, timezone(timedelta(hours=-7))])
def test_timestamps(run, zone):
    rng = random.Random(0)
    start = datetime(1890, 1, 1, tzinfo=zone)
    check(run, one_feature(DATES), [start + timedelta(days=rng.uniform(0, 90_000)) for _ in range(300)], [])


@in_each
def test_no_text_is_read_as_the_wrong_date(run):
    rng = random.Random(0)
    texts = []
    for _ in range(1500):
        letters = list(rng.choice(["2020-02-28", "2021-11-30T10:30:15.25+05:30", "2020-12-31 23:59"]))
        at = rng.randrange(len(letters))
        letters[at : at + rng.randint(0, 2)] = rng.choices("0123456789-:.+ TZ", k=rng.randint(0, 2))
        texts.append("".join(letters))
    assert_right_or_null(run, one_feature(DATES), texts)


def test_the_table_is_named_and_its_columns_are_kept():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("""CREATE TABLE "my ""homes" (id, X); INSERT INTO "my ""homes" VALUES (7, 2)""")
        cursor = database.execute(to_sql(one_feature(NUMBERS), 'main.my "homes'))
        assert [each[0] for each in cursor.description] == ["prediction", "id", "X"]
        assert cursor.fetchone()[1:] == (7, 2)


@pytest.mark.parametrize("dialect", [None, "duckdb"])
def test_duckdb_keeps_the_tables_order_and_columns(dialect):
    with duckdb.connect() as database:
        database.execute("CREATE TABLE data AS SELECT range AS id, hash(range) % 9000 AS x FROM range(30000)")
        found = database.sql(to_sql(one_feature(NUMBERS), dialect=dialect)).fetchnumpy()
    assert (list(found), found["id"].tolist()) == (["prediction", "id", "x"], list(range(30000)))


@pytest.mark.parametrize("dialect", [None, "sqlite"])
def test_a_view_in_sqlite_uses_the_tables_index(dialect):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (id INTEGER PRIMARY KEY, x)")
        database.execute(f"CREATE VIEW scored AS {to_sql(one_feature(NUMBERS), dialect=dialect)};")
        plan = database.execute("EXPLAIN QUERY PLAN SELECT * FROM scored WHERE id = 5").fetchall()
    assert "SEARCH source USING INTEGER PRIMARY KEY" in str(plan)


def test_a_view_in_duckdb_filters_as_it_scans():
    with duckdb.connect() as database:
        database.execute("CREATE TABLE data AS SELECT range AS id, range % 7 AS x FROM range(99)")
        database.execute(f"CREATE VIEW scored AS {to_sql(one_feature(NUMBERS), dialect='duckdb')};")
        plan = database.execute("EXPLAIN (FORMAT json) SELECT * FROM scored WHERE id = 5").fetchone()[1]
    assert re.search(r'"Filters": \W*id ?= ?5', plan)
    assert "JOIN" not in plan


@pytest.mark.slow
def test_a_view_in_postgresql_uses_the_index_and_any_session_settings(postgres_url):
    version = version_of({"x": DATES * 4, "tag": ["a\\", "b"] * 6, "y": range(12)}, "y", test_size=0)
    with postgresql.connect(postgres_url) as database, database.cursor() as cursor:
        cursor.execute("CREATE TEMP TABLE data (id int PRIMARY KEY, x date, tag text)")
        cursor.execute("INSERT INTO data SELECT n, '2020-01-03', 'a\\' FROM generate_series(1, 99) AS n")
        cursor.execute("SET DateStyle = 'SQL, DMY'")
        cursor.execute("SET standard_conforming_strings = off")
        cursor.execute(f"CREATE TEMP VIEW scored AS {to_sql(version, dialect='postgresql')};")
        cursor.execute("SELECT prediction FROM scored WHERE id = 5")
        assert cursor.fetchone() == pytest.approx(in_fitline(version, [{"x": "2020-01-03", "tag": "a\\"}]))
        cursor.execute("SELECT seq_tup_read, idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'data'")
        assert cursor.fetchall() == [(0, 1)]


@engines("duckdb", "postgresql")
@pytest.mark.parametrize("cell", [timedelta(days=1, minutes=90), timedelta(minutes=-30), time(10, 30)])
def test_a_duration_or_a_time_of_day_counts_hours(run, cell):
    hours = 10.5 if isinstance(cell, time) else cell / timedelta(hours=1)
    assert run(one_feature(NUMBERS), [{"x": cell}]) == pytest.approx(in_fitline(one_feature(NUMBERS), [{"x": hours}]))


@engines(*DATABASES, "onnx")
def test_a_full_width_label_is_never_taken_for_a_new_one(run):
    version, rows = one_feature(["AB", "ｃｄ"], accepts_unseen=True), [{"x": each} for each in ("ｃｄ", "née", "ＡＢ")]
    assert run(version, rows) == pytest.approx([*in_fitline(version, rows)[:2], np.nan], nan_ok=True)


def test_an_absent_column_is_an_error_and_not_a_label():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(one_feature(["a", "b"], accepts_unseen=True), [{"other": "a"}])


def test_what_sql_cannot_say_is_refused():
    with pytest.raises(InputError, match="NUL"):
        to_sql(one_feature(["a\0b", "c"]))
    with pytest.raises(InputError, match="--table"):
        to_sql(one_feature(NUMBERS), "")
