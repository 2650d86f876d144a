import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline_models.core.errors import InvalidValuesError
from fitline_service.api.answers import ARROW, CSV, JSON
from fitline_service.api.reading import checked_envelope, clean_envelope
from fitline_service.api.schemas import PREDICT_REQUEST
from fitline_service.app import create_app
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from tests.support.building import fit_of

ROWS = [
    {"area": 80.5, "age": 3, "city": "Oslo", "sold": "2026-03-01"},
    {"area": 61, "age": None, "city": "Rome", "sold": "2026-06-01"},
]
TABLE = "id,sold,city,age,area\n7,2026-03-01,Oslo,3,80.5\n8,2026-06-01,Rome,,61\n"


def arrow(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_a_prediction_follows_the_published_equation(priced, client):
    record = client.get("/models/price/versions/1").json
    slope = record["coefficients"]
    expected = record["intercept"] + slope["area"] * 80.5 + slope["age"] * 3 + slope["sold"] * 20513
    answer = client.post("/predict", json={"rows": ROWS[:1]}).json
    assert answer == {"model": "price", "version": 1, "predictions": [pytest.approx(expected)], "warnings": []}


def test_every_form_gives_the_same_bits(priced, client):
    names = list(ROWS[0])[::-1]
    bodies = [
        {"json": {"rows": [[row[name] for name in names] for row in ROWS], "columns": names}},
        {"json": {"rows": [{name.upper(): value for name, value in row.items()} for row in ROWS]}},
        {"json": {"rows": [{**ROWS[0], "area": "80.5"}, ROWS[1]]}, "query_string": "model=price"},
        {"data": b"\xef\xbb\xbf" + json.dumps({"rows": ROWS}).encode(), "content_type": JSON},
        {"data": TABLE, "content_type": CSV},
        {"data": arrow(pa.Table.from_pylist(ROWS)), "content_type": ARROW},
    ]
    alone = [client.post("/predict", json={"rows": [row]}).json["predictions"][0] for row in ROWS]
    for body in bodies:
        assert client.post("/predict", **body).json["predictions"] == alone
        as_csv = client.post("/predict", **body, headers={"Accept": CSV})
        assert [float(row["prediction"]) for row in csv.DictReader(io.StringIO(as_csv.text))] == alone
        as_arrow = client.post("/predict", **body, headers={"Accept": ARROW})
        assert pa.ipc.open_stream(as_arrow.data).read_all().to_pydict() == {"prediction": alone}
        assert (as_csv.mimetype, as_arrow.mimetype, as_arrow.headers["Fitline-Version"]) == (CSV, ARROW, "1")


def test_a_batch_of_lists_equals_its_rows_alone(lined, client):
    rows = [[place, place / 77] for place in range(999)]
    body = {"columns": ["id", "x"], "rows": rows}
    batch = client.post("/predict", json=body).json["predictions"]
    assert batch[500:501] == client.post("/predict", json={"rows": [{"x": rows[500][1]}]}).json["predictions"]
    as_arrow = client.post("/predict", json=body, headers={"Accept": ARROW}).data
    assert pa.ipc.open_stream(as_arrow).read_all()["prediction"].to_pylist() == batch
    rows[700].append(1)
    assert client.post("/predict", json=body).json["errors"][0]["row"] == 700


def test_intervals_and_explanations(priced, client):
    answer = client.post("/predict", json={"rows": ROWS, "interval": 0.9, "explain": True}).json
    assert answer["lower"][1] < answer["predictions"][1] < answer["upper"][1]
    assert answer["base"] + sum(answer["contributions"][1].values()) == pytest.approx(answer["predictions"][1])
    assert client.post("/predict?interval=0.9&explain=true", data=TABLE, content_type=CSV).json == answer
    table = client.post("/predict", json={"rows": ROWS, "interval": 0.9, "explain": True}, headers={"Accept": ARROW})
    columns = pa.ipc.open_stream(table.data).read_all().to_pydict()
    assert columns["upper"] == answer["upper"]
    assert columns["contribution_city"] == [row["city"] for row in answer["contributions"]]


def test_a_tables_warnings_travel_in_a_header(priced, client):
    body = TABLE.replace("Oslo", '"Köln\r\nSet-Cookie: a"')
    answer = client.post("/predict?unknown=average", data=body, content_type=CSV, headers={"Accept": CSV})
    assert "Köln" in json.loads(answer.headers["Fitline-Warnings"])[0]
    assert answer.text.startswith("id,sold,city,age,area,prediction")


def test_scores(lined, client):
    answer = client.post("/score", json={"version": 2, "rows": [{"x": 1, "y": 3}, {"x": 2, "y": 3}]}).json
    assert (answer["version"], answer["rows"], answer["metrics"]["r2"]) == (2, 2, None)
    assert answer["metrics"]["mae"] == pytest.approx(1)
    assert client.post("/score?version=2", data="x,y\n1,3\n2,3\n", content_type=CSV).json == answer
    assert client.post("/score", json={"rows": [{"x": 1}]}).json["errors"][0]["field"] == "y"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"area": "8o"}, "area"),
        ({"area": None}, "area"),
        ({"area": 1e308}, "area"),
        ({"area": [1]}, "area"),
        ({"city": "Paris"}, "city"),
        ({"sold": "soon"}, "sold"),
    ],
)
def test_a_wrong_value_is_named(priced, client, change, field):
    answer = client.post("/predict", json={"rows": [ROWS[0], ROWS[0] | change]})
    assert (answer.status_code, answer.mimetype) == (422, "application/problem+json")
    assert [(each["row"], each["field"]) for each in answer.json["errors"]] == [(1, field)]


def test_only_the_first_twenty_faults_are_listed(priced, client):
    assert len(client.post("/predict", json={"rows": [{}] * 1000}).json["errors"]) == 20


@pytest.mark.parametrize(
    ("body", "media_type", "status"),
    [
        (b"", JSON, 400),
        (b'{"rows": [{"x": NaN}]}', JSON, 400),
        (b'{"rows": [{"x": 1, "id": "\xff"}]}', JSON, 400),
        (b'{"rows": [{"x": 1, "id": "\\ud800"}]}', JSON, 400),
        (b'{"rows": ' + b"[" * 100_000, JSON, 400),
        (b'{"rows": [{"x": 1e999}]}', JSON, 422),
        (b'{"rows": []}', JSON, 422),
        (b"[]", JSON, 422),
        (b'{"rows": [{"x": 1}], "intervall": 0.9}', JSON, 422),
        (b'{"rows": [{"x": 1}], "model": "../line"}', JSON, 404),
        (b'{"rows": [{"x": 1}], "version": 9}', JSON, 404),
        (b'{"rows": [{"x": 1}]}', "application/x-www-form-urlencoded", 415),
        (b"x\n", CSV, 422),
        (b"\xff\xff\xff\xff\x10\0\0\0", ARROW, 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_get_problem_documents(lined, client, body, media_type, status):
    answer = client.post("/predict", data=body, content_type=media_type)
    assert (answer.status_code, answer.json["status"]) == (status, status)


@pytest.mark.parametrize("path", ["/predict", "/score"])
@pytest.mark.parametrize(
    ("how", "status", "advice"),
    [
        ({"json": {"x": 1}}, 422, '{"rows": ['),
        ({"json": [{"x": 1}]}, 422, '{"rows": ['),
        ({"json": {"rows": [{"x": float("nan")}]}}, 400, "send null"),
        ({"data": "", "content_type": JSON}, 400, "is empty"),
        ({"data": "x,y1,23,2", "content_type": CSV}, 422, "--data-binary"),
        (
            {"data": gzip.compress(b"{}"), "content_type": JSON, "headers": {"Content-Encoding": "gzip"}},
            415,
            "without compression",
        ),
        ({"method": "GET"}, 405, "takes POST."),
    ],
)
def test_a_common_slip_is_answered_with_its_fix(lined, client, path, how, status, advice):
    answer = client.open(path, **{"method": "POST", **how})
    assert answer.status_code == status
    assert advice in answer.json["detail"]


def test_the_short_cut_heeds_content_encoding(lined, client):
    assert client.post("/predict", json={"rows": [{"x": 1}]}, headers={"Content-Encoding": "br"}).status_code == 415


def test_java_8_is_answered_in_json(lined, client):
    accept = {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}
    assert client.post("/predict", json={"rows": [{"x": 1}]}, headers=accept).json["version"] == 3


def test_readers_share_a_version_but_a_promotion_reads_it_afresh(lined, app, admin):
    store = service_of(app).store
    held = store.load("line", 1)
    assert store.load("line", 1) is held
    (lined.folder / "models" / "line" / f"fit-{lined.manifest('line', 1).fit_id}.json").write_text("{")
    assert admin.put("/models/line/live", json={"version": 1}).status_code == 409


def test_a_table_may_be_compressed(lined, client):
    body, headers = gzip.compress(b"x\n2\n", mtime=0), {"Content-Encoding": "gzip"}
    answer = client.post("/predict", data=body, content_type=CSV, headers=headers)
    assert answer.json["predictions"] == pytest.approx([6])


def test_choosing_a_model(store, client, lines):
    body = {"rows": [{"x": 1}]}
    assert client.post("/predict", json=body).status_code == 404
    store.publish("one", lines[1])
    assert client.post("/predict", json=body).json["model"] == "one"
    store.publish("two", lines[2])
    assert client.post("/predict", json=body).json["errors"][0]["field"] == "model"
    with_default = create_app(Settings(store=store.location, host="127.0.0.1", default_model="two", access_log=False))
    assert with_default.test_client().post("/predict", json=body).json["model"] == "two"


def test_limits(lined):
    settings = Settings(store=lined.location, host="127.0.0.1", max_body=9000, max_rows=3, access_log=False)
    client = create_app(settings).test_client()
    assert client.post("/predict", json={"rows": [{"x": 1}] * 3}).status_code == 200
    assert client.post("/predict", json={"rows": [{"x": 1}] * 4}).status_code == 413
    assert client.post("/predict", data="x\n1\n2\n3\n4\n", content_type=CSV).status_code == 413
    assert client.post("/predict", json={"rows": [{"x": 1, "id": [[]] * 2000}]}).status_code == 413
    assert client.post("/predict", json={"rows": [{"x": 1, "id": "a" * 9000}]}).status_code == 413


def test_a_small_body_cannot_buy_a_huge_answer(store, client):
    name = "x" * 10_000
    store.publish("wordy", fit_of({name: np.arange(9.0), "y": np.arange(9.0)}, "y"))
    body = {"columns": [name], "rows": [[1]] * 10_000}
    assert client.post("/predict", json=body).status_code == 200
    assert client.post("/predict", json=body | {"explain": True}).status_code == 413


VALUES = st.sampled_from([None, True, False, 0, 1, 2, 1.0, 0.5, -0.5, 10**9, "1", "0.5", "average", [], ["a"], [1]])


@given(st.dictionaries(st.sampled_from([*PREDICT_REQUEST.fields.keys() - {"rows"}, "other"]), VALUES, max_size=2))
@settings(max_examples=500, derandomize=True, deadline=None, database=None)
def test_the_compiled_envelope_and_the_schema_agree(options):
    document = {"rows": [{}], **options}
    clean = clean_envelope(json.dumps(document).encode())
    try:
        checked, _ = checked_envelope(PREDICT_REQUEST, document, {})
    except InvalidValuesError:
        assert clean is None
    else:
        assert all(getattr(clean, name) == getattr(checked, name) for name in checked.__struct_fields__)


def test_no_damage_to_an_arrow_stream_earns_a_5xx(lined, client):
    body = arrow(pa.table({"x": [1.0, 2.0], "id": [1, 2]}))
    for place in range(len(body)):
        damaged = body[:place] + bytes([body[place] ^ 0x90]) + body[place + 1 :]
        assert client.post("/predict", data=damaged, content_type=ARROW).status_code < 500, place
