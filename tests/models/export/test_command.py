import sqlite3
from contextlib import closing

import joblib
import numpy as np
import onnxruntime
import pytest

from fitline.cli import run
from tests.support.building import fit_of


@pytest.fixture
def export(store, tmp_path):
    for slope in (2, 3):
        store.publish("line", fit_of({"x": [1, 2, 3], "y": [slope, 2 * slope, 3 * slope]}, "y", test_size=0))
    return lambda *words: run(["export", *words, "--store", store.location, "--output", str(tmp_path / "out")])


def test_each_format(export, tmp_path):
    out = tmp_path / "out"
    assert export("line", "--format", "sql", "--table", "points") == 0
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE points AS SELECT 10 AS x")
        assert database.execute(out.read_text()).fetchone() == pytest.approx((30, 10))
    assert export("line:1", "--format", "joblib") == 0
    assert joblib.load(out).predict([[10]]) == pytest.approx([20])
    assert export("line", "--format", "onnx") == 0
    assert onnxruntime.InferenceSession(out).run(["prediction"], {"x": np.array([10.0])})[0] == pytest.approx([30])


@pytest.mark.parametrize(
    "words",
    [
        ["line:9", "--format", "sql"],
        ["line", "--format", "sql", "--table", "a."],
        ["line", "--format", "onnx", "--table", "a"],
    ],
)
def test_a_refusal_leaves_the_old_file(export, tmp_path, words):
    (tmp_path / "out").write_text("old")
    assert export(*words) == 2
    assert (tmp_path / "out").read_text() == "old"
    assert {each.name for each in tmp_path.iterdir()} == {"out", "store"}
