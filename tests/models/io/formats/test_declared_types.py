"""What a typed source says about its columns is believed, whichever way it arrives."""

import io
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from fitline_models.core.errors import InputError
from tests.models.io.formats.test_typed_formats import arrow_stream, written
from tests.support.opened import opened


def parquet(table):
    pq.write_table(table, out := io.BytesIO())
    return out.getvalue()


ROUTES = {
    "frame": lambda frame: frame,
    "parquet": lambda frame: written(frame, "to_parquet"),
    "feather": lambda frame: written(frame, "to_feather"),
    "stream": lambda frame: arrow_stream(pa.Table.from_pandas(frame)),
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


@routes
def test_categories_and_the_index_are_declared(route):
    frame = pd.DataFrame({"store": pd.Categorical([7, 7, 3]), "price": [1, 2, 3]}, pd.Index([5, 5, 9], name="k"))
    found = opened(route(frame))
    assert (found.table.categories, found.table.index) == ({"store"}, {"k"})
    assert found.columns["store"] == [7, 7, 3]


def test_a_blank_category():
    frame = pd.DataFrame({"store": pd.Categorical([7, None, 3])})
    assert opened(frame).columns == opened(written(frame, "to_parquet")).columns == {"store": [7, None, 3]}
    with pytest.raises(InputError, match="a categorical column with blanks"):
        opened(written(frame, "to_feather"))


def test_a_polars_categorical_is_declared():
    frame = pl.DataFrame({"store": pl.Series(["7", "3"], dtype=pl.Categorical), "price": [1, 2]})
    for source in (frame, written(frame, "write_parquet"), written(frame, "write_ipc")):
        assert opened(source).table.categories == {"store"}


def test_nested_and_binary_columns_are_marked_as_bulky():
    frame = pl.DataFrame({"vector": [[1.0]], "image": [b"x"], "price": [1]})
    for sources in ([written(frame, "write_parquet")], ["VECTOR,image,price\n1,2,3\n", frame]):
        assert set(map(str.lower, opened(*sources).table.bulky)) == {"vector", "image"}


def test_files_need_not_agree_on_having_an_index():
    plain = pd.DataFrame({"price": [1, 2]})
    files = [written(each, "to_parquet") for each in (pd.concat([plain, plain]), plain)]
    table = opened(files[0]).table
    assert (table.headers, table.index) == (("price", ""), {"column 2"})
    assert opened(*files).columns == {"price": [1, 2] * 3}


@routes
def test_spans_periods_and_bytes(route):
    frame = pd.DataFrame(
        {
            "worked": pd.to_timedelta(["29h30min", None]),
            "start": [time(10, 30), None],
            "quarter": pd.PeriodIndex(["2025Q4", None], freq="Q"),
            "city": ["Köln".encode(), b"\xff\x00"],
        }
    )
    assert opened(route(frame)).columns == {
        "worked": [29.5, None],
        "start": [10.5, None],
        "quarter": [datetime(2025, 10, 1), None],
        "city": ["Köln", "ff00"],
    }


@routes
def test_a_narrow_float_is_exact_as_a_number_and_short_as_a_label(route):
    source = route(pd.DataFrame({"engine": np.float32([1.8, np.nan])}))
    assert opened(source).columns["engine"] == [float(np.float32(1.8)), None]
    assert opened(source, as_text=True).columns["engine"] == [1.8, None]


@routes
@pytest.mark.parametrize("offset", ["+05:30", "-03:30", "+01:00", "Asia/Kolkata", "UTC"])
def test_a_zoned_time_keeps_its_instant_and_its_clock(route, offset):
    moments = pd.to_datetime([datetime(2026, 1, 2, 23, tzinfo=UTC), None]).tz_convert(offset)
    cell, blank = opened(route(pd.DataFrame({"sold": moments}))).columns["sold"]
    assert (pd.Timestamp(cell), pd.Timestamp(cell).hour, blank) == (moments[0], moments[0].hour, None)


def test_long_whole_numbers_keep_every_digit():
    ids = [10**19 + 1, 10**19 + 2]
    source = parquet(pa.table({"id": pa.array(map(Decimal, ids), pa.decimal128(38, 0)), "wait": [timedelta(1)] * 2}))
    found = opened(source)
    assert found.columns["id"] == list(map(str, ids))
    assert found.table.pieces[0].read(["id", "wait"]).stored.dtypes == [pl.Decimal(38, 0), pl.Duration("us")]
    assert opened(f'{{"id": {ids[0]}}}\n{{"id": 0.5}}\n').columns["id"] == [str(ids[0]), "0.5"]


@pytest.mark.parametrize("write", [parquet, arrow_stream])
def test_an_unreadable_column_is_empty_unless_it_is_needed(write):
    source = write(pa.table({"huge": pa.array([Decimal(1)] * 2, pa.decimal256(76, 38)), "price": [1, 2]}))
    found = opened(source)
    assert (found.columns, list(found.table.unreadable)) == ({"huge": [None, None], "price": [1, 2]}, ["huge"])
    assert found.table.pieces[0].read(["huge"]).frame.height == 2
    with pytest.raises(InputError, match='column "huge" has a type that cannot be read'):
        opened(source, expected=["huge"])


def test_a_type_that_stops_the_whole_file_is_named():
    source = arrow_stream(pa.table({"runs": pa.RunEndEncodedArray.from_arrays([2], [1]), "price": [1, 2]}))
    with pytest.raises(InputError, match=r'column "runs" has a type that cannot be read \(run-end encoded\)'):
        opened(source)


@pytest.mark.parametrize("open_writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_dictionary_deltas(open_writer):
    batches = [pa.record_batch({"city": pa.array(each).dictionary_encode()}) for each in (["a"], ["a", "b"])]
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with open_writer(out := io.BytesIO(), batches[0].schema, options=options) as writer:
        writer.write_table(pa.Table.from_batches(batches))
    assert opened(out.getvalue()).columns == {"city": ["a", "a", "b"]}


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_a_uuid_is_its_own_text(write):
    ids = [UUID(int=1), UUID(int=2**127)]
    write(pa.table({"shop": pa.array([*(each.bytes for each in ids), None], pa.uuid())}), out := io.BytesIO())
    assert opened(out.getvalue()).columns == {"shop": [*map(str, ids), None]}
