import os
import pickle
import re
import shutil
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest

from fitline.cli import run
from fitline_models.core.errors import InputError
from fitline_models.export.sql import to_sql
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Query
from fitline_models.io.tables import limits
from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import train
from tests.support.opened import opened
from tests.support.postgres import PASSWORD, postgres_url  # noqa: F401

HOMES = (
    "WITH RECURSIVE n(area) AS (SELECT 1 UNION ALL SELECT area + 1 FROM n WHERE area < 50) "
    "SELECT area, 3 * area + area % 2 AS price FROM n"
)


@pytest.fixture
def sqlite_url(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my homes.db")) as database:
        database.executescript("CREATE TABLE cells (x); INSERT INTO cells VALUES (NULL), (1), (2.5), ('n/a')")
    return f"sqlite:///{tmp_path}/my homes.db"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


def test_rows_come_in_pieces_that_travel(url, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_CELLS", 40)
    monkeypatch.setattr(limits, "PIECE_BYTES", 1000)
    with open_table([Query(url, HOMES + ";")], Recipe(target="price")) as table:
        sent = list(map(pickle.dumps, table.pieces))
    parts = [pickle.loads(each).read(["area"]) for each in sent]
    assert len(parts) > 2
    assert [each for part in parts for each in part.frame["area"]] == list(range(1, 51))
    assert [each for part in parts for each in part.lines] == list(range(1, 51))
    assert opened(Query(url, HOMES + " WHERE area < 0")).columns == {"area": [], "price": []}


def test_every_command_reads_a_query_and_keeps_no_password(url, store, tmp_path, capsys):
    for words in (["train", "--target", "price", "--name", "m"], ["retrain", "m"], ["predict", "m"], ["score", "m"]):
        assert run([*words, url, "--query", HOMES, "--store", store.location]) == 0
    assert store.load("m").fit.record.coefficients["area"] == pytest.approx(3, abs=0.02)
    printed = "".join(capsys.readouterr())
    assert "area,price,prediction\n1,4," in printed
    assert PASSWORD not in printed + "".join(each.read_text() for each in tmp_path.glob("store/**/*.json"))


def test_a_query_that_fails_midway_stores_nothing(url, store, capsys):
    failing = HOMES.replace("50", "200000").replace("area % 2", "0 * abs(199999 - 9223372036854775807 - area)")
    with patch.object(limits, "PIECE_CELLS", 20_000):
        assert (
            run(["train", url, "--query", failing, "--target", "price", "--name", "m", "--store", store.location]) == 2
        )
    assert re.search("out of range|overflow", capsys.readouterr().err)
    assert store.look_up("m").live is None


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT * FROM absent", "absent"),
        ("CREATE TABLE made (x int)", "read.?only"),
        ("SELECT 1 AS a, 2 AS a", """["']a["']"""),
    ],
)
def test_a_wrong_query_is_explained(url, sql, message):
    with pytest.raises(InputError, match=message):
        opened(Query(url, sql))


def test_sqlite_keeps_each_cells_own_type(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert opened(Query("sqlite:///my homes.db", "SELECT x FROM cells LIMIT 3")).columns == {"x": [None, 1, 2.5]}
    assert opened(Query(sqlite_url, "SELECT x FROM cells")).columns == {"x": [None, "1", "2.5", "n/a"]}
    with pytest.raises(InputError, match="There is no database"):
        opened(Query("sqlite:///absent.db", "SELECT 1"))
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.slow
def test_postgresql_types(postgres_url):  # noqa: F811
    cells = {
        "1.200::numeric": 1.2,
        "'NaN'::numeric": None,
        "12345678901234567890::numeric": "12345678901234567890",
        "interval '1 day 90 minutes'": 25.5,
        "time '10:30'": 10.5,
        "date '2026-01-02'": date(2026, 1, 2),
        "date 'infinity'": None,
        "'ffffffff-0000-0000-0000-000000000001'::uuid": "ffffffff-0000-0000-0000-000000000001",
        "inet '10.0.0.1'": "10.0.0.1",
        "int4range(1, 3)": "[1,3)",
        "1.5::money": 1.5,
        "timetz '10:30+02'": 10.5,
        "time '24:00'": pytest.approx(24),
        "interval '1 year'": 365.25 * 24,
        "timestamp 'infinity'": None,
        "timestamptz '-infinity'": None,
        "timestamp '294000-01-01'": "a year outside 1 to 9999",
        "NULL::inet": None,
        "'{\"a\": 1}'::jsonb": '{"a": 1}',
        "true": True,
    }
    listed = ", ".join(f"{cell} AS c{place}" for place, cell in enumerate(cells))
    assert list(opened(Query(postgres_url, f"SELECT {listed}")).columns.values()) == [[each] for each in cells.values()]


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Japan", "CET", "UTC+3", "-5.5", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_a_model_of_postgresql_types_agrees_with_its_export(postgres_url, zone, store, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PGTZ", zone)
    rows = """SELECT *, 100 * (extract(hour FROM t) = 9)::int + paid::numeric + n % 3
            + extract(epoch FROM took) / 3600 AS y
        FROM (SELECT n, timestamptz '2026-03-20 00:00Z' + n * interval '1 hour' AS t, (n % 11 / 4.0)::money AS paid,
            md5((n % 3)::text)::uuid AS shop, inet '10.0.0.1' + n % 5 AS host, n % 7 * interval '5 hours' AS took,
            time '08:00' + n % 13 * interval '1 minute' AS opens FROM generate_series(1, 600) AS n) AS made"""
    recipe = Recipe(target="y", term=("hour(t)",), exclude=("n",), test_size=0)
    train(store, [Query(postgres_url, rows)], recipe, "m")
    assert store.load("m").fit.record.coefficients["paid"] == pytest.approx(1)
    export = to_sql(store.load("m"), dialect="postgresql")
    found = opened(Query(postgres_url, f"WITH data AS ({rows}) SELECT prediction, y FROM ({export}) AS scored")).columns
    assert found["prediction"] == pytest.approx(found["y"], abs=1e-4)


@pytest.mark.parametrize("ending", [";\n", " -- all", "; -- all\n\n", " /* ; */ ;"])
def test_a_query_may_end_in_a_semicolon_or_a_comment(url, ending):
    assert opened(Query(url, f"-- it's one\nSELECT '; --' AS a{ending}")).columns == {"a": ["; --"]}


@pytest.mark.parametrize("sql", ["VACUUM INTO '{}'", "ATTACH 'file:{}?mode=rwc' AS other"])
def test_a_sqlite_query_writes_no_file(sqlite_url, tmp_path, sql):
    with pytest.raises(InputError, match="read-only"):
        opened(Query(sqlite_url, sql.format(tmp_path / "made.db")))
    assert not (tmp_path / "made.db").exists()


@pytest.mark.parametrize("copied", [("a.db",), ("a.db", "a.db-wal"), ("a.db", "a.db-wal", "a.db-shm")])
def test_sqlite_in_wal_mode_is_read_from_a_read_only_folder(tmp_path, copied):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database, TemporaryDirectory() as folder:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1);")
        database.executescript("PRAGMA wal_checkpoint; INSERT INTO t VALUES (2);")
        for name in copied:
            Path(shutil.copy(tmp_path / name, folder)).chmod(0o444)
        Path(folder).chmod(0o555)
        opened(Query(f"sqlite:///{tmp_path}/a.db", "SELECT x FROM t"))  # Loads the modules while they can be read.
        os.seteuid(os.getuid() or 65534)  # Root may write anywhere.
        try:
            found = opened(Query(f"sqlite:///{folder}/a.db", "SELECT x FROM t")).columns
        finally:
            os.seteuid(os.getuid())
    assert found == {"x": [1, 2] if copied[1:] else [1]}


@pytest.mark.slow
@pytest.mark.parametrize("secret", ["hush", "hush%zz", "hush@hush", "1/hush", "hush?hush", "hush hush"])
def test_a_wrong_password_is_never_shown(postgres_url, secret):  # noqa: F811
    given = postgres_url.replace(PASSWORD, secret)
    for source in (Query(given, "SELECT 1"), given, given.replace("postgresql", "mysql")):
        with pytest.raises(InputError) as raised:
            opened(source)
        assert "hush" not in "".join(traceback.format_exception(raised.value))
    assert "hush" not in repr(Query(given, "SELECT 1")) + Query(f"postgresql://h/d?password={secret}", "").name


@pytest.mark.slow
def test_postgresql_needs_no_pyarrow(postgres_url):  # noqa: F811
    script = (
        "import sys; sys.modules['pyarrow'] = None; from tests.support.opened import opened;"
        "from fitline_models.io.sources.source import Query;"
        "assert opened(Query(sys.argv[1], 'SELECT 1 AS a')).columns == {'a': [1]}"
    )
    subprocess.run([sys.executable, "-c", script, postgres_url], check=True)


def test_an_address_and_a_query_need_each_other(sqlite_url, store, capsys):
    for words, message in ([sqlite_url], "is a database"), (["homes.csv", "--query", "SELECT 1"], "--query takes"):
        assert run(["train", *words, "--target", "x", "--store", store.location]) == 2
        assert message in capsys.readouterr().err
