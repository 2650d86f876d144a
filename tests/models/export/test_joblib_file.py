import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fitline_models.export.joblib_file import write_joblib
from tests.support.building import version_of
from tests.support.exporting import homes, in_fitline, loaded_joblib, records

COLUMNS = homes(20, seed=1)
ROWS = records(COLUMNS)


@pytest.fixture(scope="module")
def version():
    return version_of(homes(), "price", test_size=0, degree=2)


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        COLUMNS,
        pd.DataFrame(COLUMNS).iloc[:, ::-1].rename(columns=str.upper),
        pd.DataFrame(COLUMNS).astype({"sold": "datetime64[ns]", "city": "category"}),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).drop(columns="price").to_numpy(),
        [list(row.values())[:-1] for row in ROWS],
    ],
)
def test_records_frames_and_arrays(version, table):
    np.testing.assert_array_equal(loaded_joblib(version).predict(table), in_fitline(version, ROWS))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([ROWS[0], ROWS[1] | {"area": "8o"}], 'row 1, "area": "8o" is not a number'),
        ([ROWS[0] | {"city": "Paris"}], '"Paris" was not seen in training'),
        ([{"area": 1}], '"city": Give this feature exactly once'),
        (COLUMNS | {"area": [1]}, "one length"),
        (np.zeros((2, 3)), 'the columns "area", "city"'),
    ],
)
def test_refusals_name_the_cause(version, table, message):
    with pytest.raises(ValueError, match=message):
        loaded_joblib(version).predict(table)


def test_an_unknown_label_can_be_the_average(version):
    model = loaded_joblib(version)
    known = model.predict([ROWS[0] | {"city": city} for city in ("Oslo", "Rome", "München", None)])
    assert known.min() < model.predict([ROWS[0] | {"city": "Paris"}], unknown="average")[0] < known.max()


def test_it_loads_with_numpy_alone_and_can_be_pickled_again(version, tmp_path):
    with (tmp_path / "price.joblib").open("wb") as file:
        write_joblib(version, file)
    script = """
import json, pickle, sys

class OnlyNumPy:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in {"numpy", *sys.stdlib_module_names} and "_sysconfigdata" not in name:
            raise ImportError(name)

sys.meta_path.insert(0, OnlyNumPy())
model = pickle.loads(pickle.dumps(pickle.load(open("price.joblib", "rb"))))
print(model.predict(json.load(sys.stdin)).tolist())
"""
    rows = json.dumps(ROWS, default=str)
    printed = subprocess.check_output([sys.executable, "-c", script], input=rows, text=True, cwd=tmp_path)
    assert json.loads(printed) == in_fitline(version, ROWS).tolist()
    assert repr(pickle.loads(pickle.dumps(loaded_joblib(version)))) == "<Fitline model price:1>"
