import pickle
import re
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from datetime import date
from unittest.mock import patch

import pytest

from fitline.cli import run
from fitline_models.core.errors import InputError
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Query
from fitline_models.io.tables import limits
from fitline_models.model.recipe import Recipe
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
        "'ffffffff-0000-0000-0000-000000000001'::uuid": "ffffffff000000000000000000000001",
        "'{\"a\": 1}'::jsonb": '{"a": 1}',
        "true": True,
    }
    listed = ", ".join(f"{cell} AS c{place}" for place, cell in enumerate(cells))
    assert list(opened(Query(postgres_url, f"SELECT {listed}")).columns.values()) == [[each] for each in cells.values()]
    in_rome = Query(f"{postgres_url}?options=-cTimeZone%3DEurope/Rome", "SELECT timestamptz '2026-01-02 10:00Z' AS t")
    assert opened(in_rome).columns["t"][0].isoformat() == "2026-01-02T11:00:00+01:00"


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
