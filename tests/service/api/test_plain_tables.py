"""The quick readers of plain tables give what the reader of tables gives."""

import io
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fitline_models.inference.prediction import PredictOptions
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import Recipe
from fitline_models.registry.store import Store
from fitline_service.api.plain_tables import arrow_rows, can_repeat, csv_rows
from fitline_service.app import create_app
from fitline_service.serving.inference import LoadedModel
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from tests.support.building import fit_of

CELLS = {
    "area": ["80", "1.234", "-0.5", "1e3", "007", "", "1e999", " 4", "NA", "5%"],
    "age": ["3", "12.500", "", "0"],
    "city": ["Oslo", " rome ", "Köln", "", "NA", "2.0", "a;b", '"Oslo"', "a\u2028b"],
    "sold": ["2026-03-01", "2026-12-31", "", "2026-13-01", "01/02/2026"],
    "note": ["", "7", "Total", "area", "a b", "=1", "-2", "-a", "b "],
}


@pytest.fixture(scope="module")
def models(tmp_path_factory, homes, lines):
    store = Store(tmp_path_factory.mktemp("store"))
    store.publish("homes", homes)
    store.publish("line", lines[1])
    store.publish("plane", fit_of({"a": [1, 2, 3, 5], "b": [2, 1, 5, 3], "y": [1, 2, 3, 4]}, "y", test_size=0))
    return {name: LoadedModel(store.load(name)) for name in ("homes", "line", "plane")}


@pytest.fixture(scope="module")
def homes_client(tmp_path_factory, homes):
    store = Store(tmp_path_factory.mktemp("store"))
    store.publish("homes", homes)
    app = create_app(Settings(store=store.location, host="localhost", access_log=False))
    yield app.test_client()
    service_of(app).stop()


def values(rows):
    return repr((rows.numbers.tolist(), [[each.values[code] for code in each.codes] for each in rows.labels]))


def by_the_reader(model, body):
    features = model.model.features
    with open_table([Upload("The body", body)], Recipe(target=""), [each.name for each in features]) as table:
        (piece,) = read_rows(table, features)
    return values(piece.rows)


@st.composite
def tables(draw):
    names = draw(st.permutations(list(CELLS)))
    rows = draw(st.lists(st.tuples(*(st.sampled_from(CELLS[name]) for name in names)), min_size=1, max_size=2))
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    return (ending.join(map(",".join, [names, *rows])) + draw(st.sampled_from(["", ending, ",", ending * 2]))).encode()


@given(tables())
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
def test_a_plain_csv_is_read_as_any_other(models, body):
    if (rows := csv_rows(models["homes"], body)) is not None:
        assert values(rows) == by_the_reader(models["homes"], body)


@given(
    tables(), st.sampled_from(["note", "Prediction", "upper", "=a", "", "a "]), st.sampled_from(["", "interval=0.9"])
)
@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@example(b"area,age,city,sold,note\n80,3,Oslo,2026-03-01,\n", "", "")
@example(b"note,area,age,city,sold\r\n-2,80,3,Oslo,2026-03-01\r\n,999,,K\xc3\xb6ln,2026-03-01", "", "interval=0.9")
def test_a_plain_csv_is_answered_as_any_other(homes_client, body, name, query):
    def answer(more):
        sent = body.replace(b"note", name.encode())
        path = f"/predict?unknown=average&{query}{more}"
        reply = homes_client.post(path, data=sent, content_type="text/csv", headers={"Accept": "text/csv"})
        return reply.text, reply.headers.get("Fitline-Warnings")

    assert answer("") == answer("&encoding=utf-8")


def test_an_ordinary_row_is_plain(models):
    body = b"id,sold,city,age,area\r\n-7,1970-01-03,Oslo,,80.5\r\n"
    assert can_repeat(body, PredictOptions(interval=0.9))
    assert values(csv_rows(models["homes"], body)) == "([[80.5, nan, 2.0]], [['Oslo']])"


def arrow(columns):
    table, sink = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_plain_arrow_is_read_as_any_other(models):
    kinds = [np.dtype(each) for each in ("f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u2")]
    columns = [np.array([3.1, 100.7] if kind.kind == "f" else [3, np.iinfo(kind).max], kind) for kind in kinds]
    for a, b in product(columns, repeat=2):
        for body in (arrow({"a": a, "b": b}), arrow({"b": b, "id": ["a", None], "a": a})):
            assert values(arrow_rows(models["plane"], body)) == by_the_reader(models["plane"], body)


@pytest.mark.parametrize("columns", [{"X": [1.0]}, {"x": [1.0, None]}, {"x": [1, None]}, {"x": ["1"]}, {"x": [True]}])
def test_other_arrow_is_left_to_the_reader(models, columns):
    assert arrow_rows(models["line"], arrow(columns)) is None
