"""Runs each export in the real thing, beside what `/predict` would say. NaN stands for a refused row."""

import io
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date, timedelta

import duckdb
import joblib
import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi as postgresql

from fitline_models.core.errors import InputError
from fitline_models.export.joblib_file import write_joblib
from fitline_models.export.onnx_graph import to_onnx
from fitline_models.export.sql import to_sql
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.records.reader import RecordReader
from tests.support.building import version_of

DATABASES = ("sqlite", "duckdb", "postgresql")
_SLOW = ("postgresql", "duckdb_by_default")


def homes(count=200, seed=0):
    """Numbers, a date and categories, with missing values, and rare streets that are pooled."""
    rng = np.random.default_rng(seed)
    columns = {
        "area": [None if rng.random() < 0.1 else each for each in rng.uniform(30, 200, count).tolist()],
        "city": rng.choice(np.array(["Oslo", "Rome", "München", None], object), count).tolist(),
        "sold": [date(2019, 1, 1) + timedelta(days=each) for each in rng.integers(0, 900, count).tolist()],
        "street": [f"Rare {at}" if at % 3 == 0 else f"Main {at % 2}" for at in range(count)],
        "rooms": rng.integers(1, 7, count).tolist(),
    }
    return columns | {"price": (100 + 10 * np.array(columns["rooms"]) + rng.uniform(0, 50, count)).tolist()}


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def one_feature(values, **changes):
    """A version that reads only `x`, with `changes` to that feature."""
    noise = np.random.default_rng(0).normal(size=3 * len(values))
    version = version_of({"x": list(values) * 3, "y": noise + 5}, "y", test_size=0)
    model = version.fit.model
    encoder = replace(model.encoder, features=(replace(model.features[0], **changes),))
    return replace(version, fit=replace(version.fit, model=replace(model, encoder=encoder)))


def _row_by_row(predict, rows):
    def attempt(row):
        try:
            return predict([row])[0]
        except ValueError:
            return np.nan

    return np.array([attempt(row) for row in rows])


def in_fitline(version, rows):
    predictor, reader = Predictor(version), RecordReader(version.fit.model.features)
    try:
        return predictor.predict(reader.read(rows)).predictions
    except InputError:
        return _row_by_row(lambda one: predictor.predict(reader.read(one)).predictions, rows)


def in_sqlite(version, rows):
    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in rows[0])
    values = [[str(each) if isinstance(each, date) else each for each in row.values()] for row in rows]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({names})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(rows[0]))})", values)
        return np.array([row[0] for row in database.execute(to_sql(version))], float)


def in_duckdb(version, rows, dialect="duckdb"):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SET TimeZone = 'UTC'").register("data", pa.Table.from_pylist(rows))
        return _finite(database.execute(f"SELECT prediction FROM ({to_sql(version, dialect=dialect)})").fetchall())


def in_duckdb_by_default(version, rows):
    return in_duckdb(version, rows, None)


def in_postgresql(url, version, rows):
    table = pa.Table.from_pylist(rows)
    with postgresql.connect(url) as database, database.cursor() as cursor:  # Nothing is committed.
        cursor.adbc_ingest("data", table, temporary=True)
        cursor.execute(to_sql(version, dialect="postgresql"))
        return _finite(zip(cursor.fetch_arrow_table().column(0).to_pylist(), strict=True))


def _finite(rows):
    found = [each for (each,) in rows]
    assert all(each is None or np.isfinite(each) for each in found)
    return np.array(found, float)


def engines(*names):
    """Parametrizes the fixture `run`."""
    marked = [pytest.param(name, marks=[pytest.mark.slow] * (name in _SLOW)) for name in names]
    return pytest.mark.parametrize("run", marked, indirect=True)


def in_onnx(version, rows):
    def tensor(feature):
        values = [row[feature.name] for row in rows]
        if feature.kind == "category":
            return np.array(["" if each is None else str(each) for each in values], object)
        if feature.kind == "date":
            return np.array([feature.spelling.written_days(str(each)) if each else np.nan for each in values])
        return np.array(values, float)

    graph = to_onnx(version)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, {each.name: tensor(each) for each in version.fit.model.features})[0]


def loaded_joblib(version):
    write_joblib(version, file := io.BytesIO())
    file.seek(0)
    return joblib.load(file)


def in_joblib(version, rows):
    return _row_by_row(loaded_joblib(version).predict, rows)


def assert_agrees(run, version, rows, refused):
    """`refused` is how many of the rows `/predict` must refuse, so that agreement cannot be empty."""
    expected, found = in_fitline(version, rows), run(version, rows)
    wrong = ~np.isclose(found, expected, rtol=1e-11, atol=1e-11, equal_nan=True)
    assert not wrong.any(), [(rows[at], found[at], expected[at]) for at in np.flatnonzero(wrong)]
    assert np.isnan(expected).sum() == refused, expected
