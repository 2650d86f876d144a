import glob
import gzip
import io
import os
import pickle
import subprocess
import tempfile
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import quote

import polars as pl
import pytest

from fitline_models.core.errors import InputError
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables import limits
from fitline_models.model.recipe import Recipe
from tests.support.opened import HOMES, HOMES_CSV, opened
from tests.support.programs import require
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


PARTITIONS = {
    "sales/city=Oslo/year=2025/part-0.csv": b"area,price\n50,100\n",
    "sales/city=San%20Jos%C3%A9/year=__HIVE_DEFAULT_PARTITION__/part-0.csv": b"PRICE,area\n200,80\n",
    "sales/city=Oslo/year=2025/_temporary/part-1.csv": b"area,price\n1,1\n",
    "sales/old/part-0.csv": b"area,price\n1,1\n",
    "sales/README.txt": b"Homes, by city",
    "sales/_SUCCESS": b"",
}
PARTITIONED = {"area": [50, 80], "price": [100, 200], "city": ["Oslo", "San José"], "year": ["2025", None]}


def laid_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def test_partition_folders_are_columns(tmp_path):
    sales = laid_out(tmp_path / "seed=3", PARTITIONS) / "sales"
    files = sorted(sales.glob("*/*/*.csv"))
    for sources in ([sales], [f"{sales}/"], [f"{sales}/*/*/*.csv"], files):
        assert opened(*sources).columns == PARTITIONED
    assert opened(sales / "city=Oslo").table.keys == ("area", "price", "year")
    assert opened(files[0], expected=["City"]).columns == {"area": [50], "price": [100], "city": ["Oslo"]}
    assert opened(sales).table.pieces[0].read(["city"]).stored.rows() == [("Oslo",)]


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
    with pytest.raises(InputError, match="There is no table at"):
        opened(f"{s3_url}/absent.csv")
    with open_table([f"{s3_url}/homes.csv"], RECIPE) as table:
        piece = pickle.loads(pickle.dumps(table.pieces[0]))
        assert piece.read(["price"]).frame["price"].to_list() == HOMES["price"]
        bucket.put("homes.csv", HOMES_CSV.replace("100", "999").encode())
        with pytest.raises(InputError, match="changed while"):
            piece.read(["price"])


def put_object(url, content):
    """With curl, because obstore cannot write a key that ends in a slash."""
    address = f"{os.environ['AWS_ENDPOINT_URL']}/{quote(url.removeprefix('s3://'))}"
    keys = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", keys, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    command = [require("curl"), "-fsS", "-X", "PUT", *signed, "-H", "Content-Type: text/csv", "--data-binary", "@-"]
    subprocess.run([*command, address], input=content, check=True)


@pytest.mark.slow
def test_s3_names_the_files_that_a_disk_would(s3_url, tmp_path):  # noqa: F811
    from fitline_models.io.sources import s3

    names = ["sales.csv", "old_sales.csv", "a/sales.csv", "a/old_sales.csv", "a/b/sales.csv", "a/.hidden/sales.csv"]
    files = dict.fromkeys([*names, "a/.sales.csv", "ab/c/d.csv", "t.csv/x.csv"], HOMES_CSV.encode()) | PARTITIONS
    laid_out(tmp_path, files)
    for name, content in (files | dict.fromkeys(["a/", "t.csv/", "sales/"], b"")).items():
        put_object(f"{s3_url}/{name}", content)
    for pattern in ("**/sales.csv", "*/sales.csv", "*", "*.csv", "a/**", "a*/*/?.csv", "**/b/*", "a/.*", "[!s]*/*"):
        on_disk = {name for name in glob.glob(pattern, root_dir=tmp_path, recursive=True) if name in files}  # noqa: PTH207
        assert {blob.name.removeprefix(f"{s3_url}/") for blob in s3.matching_objects(f"{s3_url}/{pattern}")} == on_disk
    assert len(opened(f"{s3_url}/a").table.pieces) == 2
    assert opened(f"{s3_url}/t.csv").columns == HOMES
    assert opened(f"{s3_url}/sales").columns == PARTITIONED


@pytest.mark.slow
def test_parquet_that_s3_stops_serving_is_not_called_damaged(s3_url, monkeypatch):  # noqa: F811
    pl.DataFrame(HOMES, strict=False).write_parquet(parquet := io.BytesIO())
    put_object(f"{s3_url}/homes.parquet", parquet.getvalue())
    with open_table([f"{s3_url}/homes.parquet"], RECIPE) as table:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
        with pytest.raises(InputError, match="the server answered SignatureDoesNotMatch"):
            table.pieces[0].read(["price"])
