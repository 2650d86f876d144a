import io
import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fitline_models.core.errors import InputError, TooLargeError, UnreadableError
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables import limits
from tests.support.opened import HOMES, HOMES_RECORDS, opened


def written(frame, method, **options):
    out = io.BytesIO()
    getattr(frame, method)(out, **options)
    return out.getvalue()


def arrow_stream(table, **options):
    out = io.BytesIO()
    with pa.ipc.new_stream(out, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=1 + len(table) // 4)
    return out.getvalue()


FORMS = {
    "parquet": written(pl.DataFrame(HOMES, strict=False), "write_parquet"),
    "arrow file": written(pl.DataFrame(HOMES, strict=False), "write_ipc"),
    "feather": written(pd.DataFrame(HOMES), "to_feather"),
    "arrow stream": arrow_stream(pa.table(HOMES)),
    "compressed arrow stream": arrow_stream(pa.table(HOMES), compression="zstd"),
    "arrow dictionary": arrow_stream(pa.table(HOMES | {"city": pa.array(HOMES["city"]).dictionary_encode()})),
    "json list": json.dumps(HOMES_RECORDS).encode(),
    "json list in utf-16": json.dumps(HOMES_RECORDS, indent=2).encode("utf-16"),
    "json lines": "\r\n\r\n".join(map(json.dumps, HOMES_RECORDS)).encode("utf-8-sig"),
    "polars": pl.DataFrame(HOMES, strict=False),
    "pandas": pd.DataFrame(HOMES).astype({"city": "category", "price": "Int16"}),
}


@pytest.mark.parametrize("source", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_cells(source):
    with patch.object(limits, "PIECE_CELLS", 3):
        assert opened(source).columns == HOMES


def test_parquet_types_become_plain_ones(tmp_path):
    columns = {
        "^narrow$": pl.Series([0.5, float("nan")], dtype=pl.Float32),
        "*": [Decimal("0.10"), None],
        "day": [date(2026, 1, 2), None],
        "flag": [True, None],
        "text": ["", "x"],
        "list": [[1], None],
        "price": [1.0, float("inf")],
    }
    (path := tmp_path / "[1].parquet").write_bytes(written(pl.DataFrame(columns), "write_parquet"))
    assert opened(path).columns == {
        "^narrow$": [0.5, None],
        "*": [0.1, None],
        "day": [date(2026, 1, 2), None],
        "flag": [True, None],
        "text": [None, "x"],
        "list": ["[1]", None],
        "price": ["1.0", "inf"],
    }


def test_parquet_comes_in_ranges_of_rows():
    with patch.object(limits, "PIECE_CELLS", 4):
        found = opened(written(pl.DataFrame({"price": range(10)}), "write_parquet"))
    assert (len(found.table.pieces), found.columns["price"]) == (3, list(range(10)))
    assert found.lines == list(range(1, 11))


@pytest.mark.parametrize("form", ["parquet", "arrow stream", "arrow file"])
def test_a_truncated_upload_is_refused_without_showing_its_path(form, tmp_path):
    (path := tmp_path / "secret").write_bytes(FORMS[form][:-30])
    with pytest.raises(UnreadableError, match=r"^homes cannot be read") as raised:
        opened(Upload("homes", path))
    assert "secret" not in str(raised.value)


def test_arrow_is_sized_before_it_is_loaded():
    content = arrow_stream(pa.table({"price": np.zeros(400_000)}), compression="zstd")
    for limit in ("MAX_HELD_BYTES", "MAX_HELD_CELLS"):
        with patch.object(limits, limit, 100_000), pytest.raises(TooLargeError):
            opened(content)


def test_a_typed_row_of_nulls_is_still_a_row():
    assert opened(pl.DataFrame({"price": [1, None, 2]})).columns == {"price": [1, None, 2]}


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "mixed": [1.234, "1,5", None],
            "flag": pd.array([True, None, False], "boolean"),
            "when": pd.to_datetime(["2026-01-02T01:00+01:00", None, "2026-01-03T01:00+01:00"]),
            7: np.array([1, np.nan, 2], np.float16),
        },
        index=pd.Index([1, 2, 3], name="price"),
    )
    assert opened(frame).columns == {
        "price": [1, 2, 3],
        "mixed": ["1.2340", "1,5", None],
        "flag": [True, None, False],
        "when": ["2026-01-02 01:00:00+01:00", None, "2026-01-03 01:00:00+01:00"],
        "7": [1, None, 2],
    }


@pytest.mark.slow
def test_pandas_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None; import pandas;"
        "from tests.support.opened import HOMES, opened;"
        "assert opened(pandas.DataFrame(HOMES)).columns == HOMES"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_something_that_is_no_frame_is_refused():
    with pytest.raises(InputError, match="Pass a path, or a pandas or Polars frame"):
        opened(np.eye(2))


def test_json_keeps_mixed_types_apart_and_finds_late_keys():
    found = opened('{"a": 1, "b": true, "c": NaN}\n\n{"A": "NA", "b": 1, "c": 0.1, "price": {"x": 1}}\n')
    assert found.columns == {"a": ["1", "NA"], "b": ["true", "1"], "c": [None, 0.1], "price": [None, '{"x": 1}']}
    assert found.lines == [1, 3]


def test_json_keys_that_differ_by_case_in_one_record_are_two_columns():
    assert opened('{"a": 1}\n{"A": 2}\n{"a": 3, "A": 4}\n').columns == {"a": [1, None, 3], "A": [None, 2, 4]}


def test_json_records_know_their_lines():
    assert opened(json.dumps(HOMES_RECORDS, indent=1)).lines == [2, 7]
    with patch.object(limits, "PIECE_BYTES", 40):
        assert opened('{"price": 1}\n' * 10).lines == list(range(1, 11))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1},\n{"a": }]', "line 2: this is not valid JSON"),
        ('[{"a": 1},\n{"a": 2}', "line 2: a comma or a closing bracket"),
        ('[{"a": 1}]\n[{"a": 2}]', "more after the list"),
        ('{"a": 1}\n{"a": 1, "a": 2}', 'line 2: the key "a" is repeated'),
        ('{"a": 1}\n[1]', "line 2: this value is not a record"),
        ('```json\n[\n {"a": 1}]\n```', "starts with a comment or a code fence"),
        ("[]\n", "is empty"),
    ],
)
def test_broken_json_is_refused_at_its_line(text, message):
    with pytest.raises(UnreadableError, match=message):
        opened(text)
