import io
import os
import stat
from datetime import datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from fitline_models.registry.store import DEFAULT_LOCATION, Store

pytestmark = pytest.mark.usefixtures("homes")


@pytest.fixture
def store(fitline):
    """The default store, so that `client` serves what the commands train."""
    return Store(DEFAULT_LOCATION)


def spoil_the_last_row():
    Path("bad.csv").write_text(Path("homes.csv").read_text() + "80,3,Paris,2025-01-01,1\n")


@pytest.mark.on_both_stores
def test_every_row_comes_back_with_its_results(fitline):
    ran = fitline("predict homes homes.csv --interval 0.9 --explain")
    given = Path("homes.csv").read_text().splitlines()
    assert all(line.startswith(f"{row},") for row, line in zip(given, ran.out.splitlines(), strict=True))
    rows = pl.read_csv(ran.out.encode())
    assert (rows["lower"] < rows["prediction"]).all()
    assert (rows["prediction"] < rows["upper"]).all()
    parts = rows.select("base", "^contribution_.*$").sum_horizontal()
    assert parts.to_list() == pytest.approx(rows["prediction"].to_list())


@pytest.mark.on_both_stores
def test_json_is_what_the_routes_answer(fitline, client):
    body = {"model": "homes", "rows": pl.read_csv("homes.csv").to_dicts()}
    served = client.post("/predict", json={**body, "interval": 0.9, "explain": True})
    assert fitline("predict homes homes.csv --json --interval 0.9 --explain").json == served.json
    scored, served = fitline("score homes homes.csv --json").json, client.post("/score", json=body).json
    assert scored == {**served, **{key: pytest.approx(served[key]) for key in ("metrics", "baseline")}}
    for address, route in [("", ""), ("homes", "/homes"), ("homes:1", "/homes/versions/1")]:
        assert fitline(f"models {address} --json").json == client.get(f"/models{route}").json


@pytest.mark.on_both_stores
def test_a_version_can_be_named_and_rows_piped(fitline, monkeypatch):
    first = fitline("predict homes homes.csv").out
    fitline("train homes.csv --target price --l2 1 --promote always")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("homes.csv").read_bytes())))
    assert fitline("predict homes:1 -").out == first != fitline("predict homes homes.csv").out


def test_output_may_be_the_input_and_stays_private(fitline):
    expected = fitline("predict homes homes.csv").out
    Path("homes.csv").chmod(0o600)
    assert fitline("predict homes homes.csv --output homes.csv").out == ""
    assert Path("homes.csv").read_text() == expected
    assert stat.S_IMODE(Path("homes.csv").stat().st_mode) == 0o600


@pytest.mark.parametrize("options", ["", "--json", "--output new.csv", "--output bad.csv"])
def test_a_bad_row_in_a_later_file_leaves_no_half_result(fitline, options):
    spoil_the_last_row()
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    ran = fitline(f"predict homes homes.csv bad.csv {options}", code=2)
    assert all(part in ran.err for part in ("bad.csv, line 242", '"city"', '"Paris"'))
    assert ran.out == ""
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_a_named_pipe_gets_nothing_of_a_failed_run(fitline):
    Path("one.csv").write_text("area,rooms,city,sold\n80,3,Oslo,2025-01-01\n")
    Path("two.csv").write_text("area,rooms,city,sold\n80,3,Paris,2025-01-01\n")
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        fitline("predict homes one.csv two.csv --output pipe", code=2)
        assert pipe.read() == b""
        fitline("predict homes one.csv --output pipe")
        assert pipe.read().decode() == fitline("predict homes one.csv").out


def test_unknown_average_warns_on_standard_error(fitline):
    spoil_the_last_row()
    ran = fitline("predict homes bad.csv --unknown average")
    assert len(ran.out.splitlines()) == 242
    assert ran.err.startswith('Warning: "city", in 1 row ("Paris")')
    assert fitline("score homes bad.csv --unknown average --json").json["rows"] == 241


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("predict homes homes.csv --interval 95", "between 0 and 1"),
        ("predict homes homes.csv --interval nan", "between 0 and 1"),
        ("predict homes homes.csv --output nowhere/out.csv", "--output"),
        ("predict homes homes.csv --json --output out.parquet", "--json"),
        ("predict homes:latest homes.csv", "NAME:VERSION"),
        ("predict homes:7 homes.csv", "does not exist"),
        ("predict home homes.csv", 'Did you mean "homes"?'),
        ("score homes absent.csv", "absent.csv"),
    ],
)
@pytest.mark.on_both_stores
def test_wrong_input_is_named(fitline, line, said):
    assert said in fitline(line, code=2).err


@pytest.mark.on_both_stores
def test_score_stands_beside_the_baseline(fitline, homes):
    ran = fitline("score homes homes.csv")
    assert "homes:1, scored on 240 rows." in ran.out
    assert f"R² {homes['metrics']['train']['r2']:.3f} 0.000" in ran.prose


@pytest.mark.on_both_stores
def test_skipped_rows_are_counted_on_standard_error(fitline):
    spoil_the_last_row()
    assert "--on-error skip" in fitline("predict homes bad.csv", code=2).err
    assert fitline("predict homes bad.csv --on-error skip -o out.parquet").err.startswith("Skipped 1 of 241 rows.")
    rows = pl.read_parquet("out.parquet")
    assert rows["error"].is_not_null().to_list() == rows["prediction"].is_null().to_list() == [False] * 240 + [True]
    ran = fitline("score homes bad.csv --on-error skip --interval 0.9")
    assert ran.err.startswith("Skipped 1 of 241 rows.")
    assert all(words in ran.out for words in ("scored on 240 rows", "Bias: ", "inside their 90% interval"))


def test_a_blank_can_count_as_the_average(fitline):
    Path("one.csv").write_text("area,rooms,city,sold\n,3,,2025-01-01\n")
    ran = fitline("predict homes one.csv --missing average --explain --json")
    parts = ran.json["contributions"][0]
    assert (parts["area"], parts["city"]) == pytest.approx((0, 0), abs=1e-6)
    assert ran.err.count("predicted as the average. See line 2.") == 2


@pytest.mark.on_both_stores
def test_ids_come_back_and_are_journalled_unless_told_not_to(fitline):
    pl.read_csv("homes.csv").with_row_index("ref").write_csv("named.csv")
    fitline("train named.csv --target price --id ref --name named")
    assert fitline("predict named homes.csv --json").json["ids"] == [None] * 240
    assert fitline("predict named named.csv --json --no-journal").json["ids"] == list(map(str, range(240)))
    assert sum(each["predictions"] for each in fitline("accuracy named --json").json["versions"]) == 0
    fitline("predict named named.csv")
    assert [each["predictions"] for each in fitline("accuracy named --json").json["versions"]] == [240]


def test_a_file_that_is_spelt_otherwise_can_say_so(fitline, client):
    Path("clean.csv").write_text("area;rooms;city;sold;price\n1200;3;Oslo;2024-06-01;5\n")
    Path("other.csv").write_text(other := "area;rooms;city;sold;price\n1.200;3;Oslo;01/06/2024;5\n")
    spelling = {"decimal": ",", "date_format": "%d/%m/%Y"}
    for command in ("predict", "score"):
        expected = fitline(f"{command} homes clean.csv --json").json
        assert fitline(f"{command} homes other.csv --json --decimal , --date-format %d/%m/%Y").json == expected
        assert client.post(f"/{command}", data=other, content_type="text/csv", query_string=spelling).json == expected
        assert "describe a table" in client.post(f"/{command}", json={"rows": []}, query_string=spelling).text
    assert "does not describe a date" in fitline("predict homes other.csv --date-format %d", code=2).err


def book_of_homes():
    book = openpyxl.Workbook()
    book.active.title = "Homes"
    for row in (
        ["area", "rooms", "city", "sold", "asking"],
        [80, 3, "Oslo", datetime(2024, 6, 1), "on request"],
        [81, 3, "Oslo", "tbd", 1.125],
        [82, 3, "Oslo", datetime(2024, 6, 2, 8), True],
    ):
        book.active.append(row)
    return book


def test_a_plain_workbook_is_rewritten_with_each_cell_in_its_own_type(fitline):
    (book := book_of_homes()).save("book.xlsx")
    for _ in range(2):
        fitline("predict homes book.xlsx -o book.xlsx --on-error skip")
        assert [row[:5] for row in openpyxl.load_workbook("book.xlsx")["Homes"].values] == list(book.active.values)


@pytest.mark.parametrize(
    ("lost", "change"),
    [
        ("other sheets", lambda book: book.create_sheet("Notes")),
        ("formulas", lambda book: book.active.cell(2, 5, "=A2*2")),
        ("titles", lambda book: (book.active.insert_rows(1), book.active.cell(1, 1, "Homes for sale"))),
        ("formatting", lambda book: setattr(book.active["E3"], "number_format", "0%")),
        ("comments", lambda book: setattr(book.active["A2"], "comment", openpyxl.comments.Comment("Check", ""))),
    ],
)
def test_a_workbook_that_holds_more_than_a_table_is_not_replaced(fitline, lost, change):
    change(book := book_of_homes())
    book.save("book.xlsx")
    before = Path("book.xlsx").read_bytes()
    for data in ("book.xlsx", "homes.csv"):
        assert lost in fitline(f"predict homes {data} -o book.xlsx --on-error skip", code=2).err
    assert Path("book.xlsx").read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json", "parquet"])
def test_a_date_beyond_the_calendar_is_an_error_only_where_it_is_used(fitline, suffix):
    rows = pl.read_csv("homes.csv", try_parse_dates=True).head(2)
    far = pl.Series([0, 2**31 - 1]).cast(pl.Date)
    rows.with_columns(due=far, at=pl.Series([0, -(2**63) + 1]).cast(pl.Datetime("ms", "CET"))).write_ipc("far.arrow")
    assert fitline(f"predict homes far.arrow -o far.{suffix}").code == 0
    rows.with_columns(sold=far).write_ipc("far.arrow")
    assert 'row 2, column "sold": "a year outside 1 to 9999"' in fitline("predict homes far.arrow", code=2).err
