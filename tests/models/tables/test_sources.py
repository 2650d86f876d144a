import gzip
import io
import pickle
import tempfile
from types import SimpleNamespace
from unittest.mock import patch

import polars as pl
import pytest

from fitline_models.errors import InputError
from fitline_models.tables import limits
from fitline_models.tables.opening import open_table
from fitline_models.tables.sources import Upload
from fitline_models.version.recipe import Recipe
from tests.support.opened import HOMES, HOMES_CSV, opened
from tests.support.s3 import s3_server, s3_url  # noqa: F401

RECIPE = Recipe(target="price")
PARTS = {
    "part-2.csv": b"area,city,price\n50,Oslo,100\n",
    "part-10.csv.gz": gzip.compress(b"PRICE;area;City\n200;80.5;Rome\n"),
    "README.txt": b"Homes, by city",
    "_SUCCESS": b"",
}


@pytest.fixture
def folder(tmp_path):
    for name, content in PARTS.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_a_folder_a_glob_and_a_list_of_files(folder):
    assert opened(folder).columns == HOMES
    assert opened(f"{folder}/part-*").columns == HOMES
    assert opened(folder / "part-2.csv", folder / "part-10.csv.gz").columns == HOMES


def test_standard_input():
    with patch("sys.stdin", SimpleNamespace(buffer=io.BytesIO(HOMES_CSV.encode()))):
        assert opened("-").columns == HOMES


def test_files_must_have_the_same_columns():
    with pytest.raises(InputError, match='it lacks "city" and adds "town"'):
        opened(HOMES_CSV, HOMES_CSV.replace("city", "town"))


def test_a_misspelt_path_gets_the_nearest_name(folder):
    with pytest.raises(InputError, match=r"Did you mean .*part-2\.csv"):
        opened(folder / "prat-2.csv")


def test_an_upload_that_is_gone_does_not_show_its_path(tmp_path):
    with pytest.raises(InputError, match=r"^\*\.csv cannot be read") as raised:
        opened(Upload("*.csv", tmp_path / "secret"))
    assert "secret" not in str(raised.value)


def test_a_file_that_changes_midway_is_refused(folder):
    with open_table([folder / "part-2.csv"], RECIPE) as table:
        (folder / "part-2.csv").write_text(HOMES_CSV)
        with pytest.raises(InputError, match="changed while it was being read"):
            table.pieces[0].read(table.keys)


@pytest.mark.parametrize("method", ["write_csv", "write_ndjson", "write_parquet"])
def test_pickled_pieces_carry_their_rows_only_if_others_cannot_reach_them(method, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(limits, "PIECE_BYTES", 3000)
    frame, plain, packed = (pl.DataFrame({"price": range(0, 10**9, 333_333)}), tmp_path / "a", tmp_path / "a.gz")
    getattr(frame, method)(plain)
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    sizes = []
    for path in (plain, packed):
        with open_table([path], RECIPE) as table:
            sent = list(map(pickle.dumps, table.pieces))
            assert len(list(scratch.iterdir())) == (path == packed)
        prices = [value for each in sent for value in pickle.loads(each).read(["price"]).frame["price"]]
        assert prices == frame["price"].to_list()
        sizes.append(len(sent[0]))
    assert sizes[0] < 1000 < sizes[1]
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_tables_on_s3(s3_url):  # noqa: F811
    from obstore.store import S3Store

    bucket = S3Store.from_url(s3_url, client_options={"allow_http": True})
    for name, content in PARTS.items():
        bucket.put(f"parts/{name}", content)
    pl.DataFrame(HOMES, strict=False).write_parquet(parquet := io.BytesIO())
    bucket.put("all homes.parquet", parquet.getvalue())
    bucket.put("homes.csv", HOMES_CSV.encode())
    with patch.object(limits, "PIECE_BYTES", 20):
        for source in ("parts", "parts/", "parts/part-*", "**/part-*", "*.csv", "homes.csv", "all homes.parquet"):
            assert opened(f"{s3_url}/{source}").columns == HOMES
    with pytest.raises(InputError, match="There is nothing at"):
        opened(f"{s3_url}/absent.csv")
    with open_table([f"{s3_url}/homes.csv"], RECIPE) as table:
        piece = pickle.loads(pickle.dumps(table.pieces[0]))
        assert piece.read(["price"]).frame["price"].to_list() == HOMES["price"]
        bucket.put("homes.csv", HOMES_CSV.replace("100", "999").encode())
        with pytest.raises(InputError, match="changed while"):
            piece.read(["price"])
