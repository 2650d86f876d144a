import gzip
import io
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

import fitline
from fitline_models.core.errors import StoreError
from fitline_models.registry.store import Store
from fitline_service.app import create_app
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from fitline_service.telemetry.flusher import FLUSH_SECONDS
from tests.support.building import fit_of
from tests.support.journalling import journalled, line_fit, stop
from tests.support.s3 import s3_server, s3_url  # noqa: F401
from tests.support.serving import TOKEN, eventually, serving

X = np.random.default_rng(0).uniform(0, 100, 300)
ROWS = [{"ref": f"order-{at}", "x": x} for at, x in enumerate(X.tolist())]


def truth(slope=2):
    noise = np.random.default_rng(1).normal(size=len(X))
    return pl.DataFrame({"ref": [row["ref"] for row in ROWS], "y": slope * X + noise})


@pytest.fixture
def predicted(store, client):
    store.publish("line", line_fit())
    return np.array(client.post("/predict", json={"rows": ROWS}).json["predictions"])


def test_from_predictions_to_an_alert_and_back(client, admin, predicted):
    assert "fitline actuals line" in client.get("/models/line/accuracy").json["message"]
    for slope, decayed in ((2, False), (2.1, True), (2, False)):
        receipt = admin.post("/models/line/actuals", json={"rows": truth(slope).to_dicts()}).json
        assert receipt["matched"] == 300
        eventually(lambda: f'fitline_accuracy_decayed{{model="line"}} {decayed:.1f}' in client.get("/metrics").text)  # noqa: B023
        report = admin.get("/models/line/accuracy").json
        (version,), misses = report["versions"], predicted - truth(slope)["y"].to_numpy()
        assert (report["decayed"], version["decayed"], version["rows"]) == (decayed, decayed, 300)
        assert version["metrics"]["mae"] == pytest.approx(np.abs(misses).mean())
        assert version["metrics"]["bias"] == pytest.approx(misses.mean())


@pytest.mark.parametrize("form", ["csv", "ipc_stream", "parquet", "excel"])
def test_true_values_come_in_any_table(admin, predicted, form):
    getattr(truth().rename({"ref": "Ref"}), f"write_{form}")(file := io.BytesIO())
    kind = {"csv": "text/csv", "ipc_stream": "application/vnd.apache.arrow.stream"}.get(form)
    data = file.getvalue() if kind else {"file": (io.BytesIO(file.getvalue()), "true values")}
    assert admin.post("/models/line/actuals", data=data, content_type=kind).json["matched"] == 300


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("ref,y\norder-1,2\norder-2,8o\n", "line 3"),
        ("key,y\na,2\n", '"ref"'),
        ("ref,z\na,2\n", '"y"'),
        ("ref,y\na,\n", "No row"),
        ("ref,y\norder-1,-999\n", "--na -999"),
        ("ref;y\norder-1;361.628\n", "--decimal"),
    ],
)
def test_a_wrong_table_stores_nothing(admin, predicted, body, named):
    refusal = admin.post("/models/line/actuals", data=body, content_type="text/csv")
    assert (refusal.status_code, named in refusal.json["detail"]) == (422, True)
    assert admin.get("/models/line/accuracy").json["actuals"]["rows"] == 0


@pytest.mark.parametrize(
    ("body", "query", "stored"),
    [
        ("ref,y\norder-1,-999\norder-2,5\n", "na=-999", [5]),
        ("ref,y\norder-1,-999\n", "keep=-999", [-999]),
        ("ref;y\norder-1;361.628\n", "decimal=,", [361_628]),
        ("ref;y\norder-1;361.628\norder-2;5.5\n", "", [5.5, 361.628]),
        ("ref,y\norder-1,361.628\n", "", [361.628]),
    ],
)
def test_trainings_questions_have_the_same_answers(admin, predicted, body, query, stored):
    admin.post(f"/models/line/actuals?{query}", data=body, content_type="text/csv")
    assert sorted(each["actual"] for each in admin.get("/models/line/accuracy").json["worst"]) == stored


def test_a_reader_cannot_tell_a_value_from_the_change_that_it_makes(client, admin, predicted, store):
    def seen():
        (version,) = client.get("/models/line/accuracy").json["versions"]
        scraped = re.search(r"^fitline_accuracy_bias\S+ (.+)", client.get("/metrics").text, re.MULTILINE)
        assert float(scraped[1]) == version["metrics"]["bias"]
        return version["metrics"]["bias"] * version["rows"]

    rows = truth().to_dicts()
    admin.post("/models/line/actuals", json={"rows": rows[:100]})
    totals = [seen()]
    for row in rows[100:112]:
        admin.post("/models/line/actuals", json={"rows": [row]})
        totals.append(seen())
    misses = predicted[100:112] - truth()["y"].to_numpy()[100:112]
    assert np.median(np.abs(np.diff(totals) - misses)) > np.median(np.abs(misses)) / 2
    exact, rounded = (each.get("/models/line/accuracy").json["versions"][0]["metrics"] for each in (admin, client))
    assert rounded["mae"] == pytest.approx(exact["mae"], rel=0.15)
    assert not set(rounded.values()) & set(exact.values())

    store.publish("line", line_fit(3), live=False)
    client.post("/predict", json={"rows": ROWS, "version": 2})
    assert [each["rows"] for each in client.get("/models/line/accuracy").json["versions"]] == [112, 0]


def test_a_reader_cannot_see_the_first_yes_arrive(client, admin, store):
    rng = np.random.default_rng(0)
    columns = {"x": rng.uniform(0, 100, 2000), "y": 1.0 * (rng.random(2000) < 0.05)}
    store.publish("line", fit_of(columns, "y", loss="logistic", id=("ref",)))
    client.post("/predict", json={"rows": ROWS})

    def seen(yeses):
        sent = [[row["ref"], int(at < yeses)] for at, row in enumerate(ROWS)]
        admin.post("/models/line/actuals", json={"columns": ["ref", "y"], "rows": sent})
        return client.get("/models/line/accuracy").json | {"as_of": None}

    assert seen(0) == seen(1)
    assert seen(15)["versions"][0]["metrics"]["deviance"] > 0


def test_events_are_added_up_as_training_did_when_they_come_as_json(admin, store):
    def events(days):
        return [[f"{np.datetime64('2024-01-01') + day}T{hour}:00", 5] for day in days for hour in (10, 15)]

    past = pl.DataFrame(events(range(60)), ["at", "y"], orient="row")
    fitline.train(past, "y", sum_by="day", name="m", store=store.location)
    admin.post("/forecast", json={"periods": 7})
    admin.post("/models/m/actuals", json={"columns": ["at", "y"], "rows": events(range(60, 67))})
    assert [each["actual"] for each in admin.get("/models/m/accuracy").json["worst"]] == [10] * 7


def test_a_model_without_an_id_says_so(admin, line):
    assert "--id" in admin.get("/models/line/accuracy").json["message"]
    assert admin.post("/models/line/actuals", json={"rows": [{"y": 1}]}).status_code == 409


def test_only_the_admin_sees_an_id_or_a_value(client, admin, predicted):
    sent = {"rows": [{"ref": "order-7", "y": 31415.5}]}
    assert client.post("/models/line/actuals", json=sent).status_code == 401
    admin.post("/models/line/actuals", json=sent)
    assert admin.get("/models/line/accuracy").json["worst"] == [
        {"id": "order-7", "version": 1, "prediction": predicted[7], "actual": 31415.5}
    ]
    report = client.get("/models/line/accuracy")
    assert (report.json["versions"][0]["rows"], report.json["versions"][0]["metrics"]) == (1, None)
    assert "order-" not in report.text
    assert "fitline_accuracy_bias{" not in client.get("/metrics").text


def test_the_journal_has_every_protocols_rows_and_no_feature(app, client, store):
    store.publish("line", line_fit())
    client.post("/predict", json={"rows": [{"ref": 1, "x": 12.3456789}, {"x": 1}]})
    client.post("/predict", data="ref,x\n2,1\n", content_type="text/csv")
    client.post("/predict", json={"rows": [{"ref": 3, "x": 1}, {"ref": "skipped"}], "on_error": "skip"})
    client.post("/invocations", json={"dataframe_records": [{"ref": 4, "x": 1}]})
    tensors = [{"name": name, "shape": [1], "datatype": "INT64", "data": [5]} for name in ("ref", "x")]
    client.post("/v2/models/line/infer", json={"inputs": tensors})
    client.post("/predict", json={"rows": [{"ref": "refused", "x": 1}, {"x": "8o"}]})
    client.post("/score", json={"rows": [{"ref": "scored", "x": 1, "y": 2}]})
    stop(app)
    assert [id for id, *_ in journalled(store)] == list("12345")
    (file,) = store.folder.rglob("*.jsonl.gz")
    assert b"12.3456789" not in gzip.decompress(file.read_bytes())


def test_a_store_that_refuses_writes_fails_no_prediction_and_is_reported(app, client, store, monkeypatch, caplog):
    def refuse(*_):
        raise StoreError("The store is read-only.")

    store.publish("line", line_fit())
    with monkeypatch.context() as failing:
        failing.setattr(service_of(app).store.objects, "put", refuse)
        assert client.post("/predict", json={"rows": ROWS}).status_code == 200
        assert client.get("/models/line/accuracy").json["journal_error"] == "The store is read-only."
        assert 'fitline_journal_failing{model="line"} 1' in client.get("/metrics").text
        assert "read-only" in caplog.text
    report = client.get("/models/line/accuracy").json
    assert (report["journal_error"], report["versions"][0]["predictions"]) == (None, 300)


def test_the_journal_can_be_turned_off(store, monkeypatch):
    monkeypatch.setenv("FITLINE_JOURNAL_DAYS", "0")
    store.publish("line", line_fit())
    app = create_app(Settings(store=store.location, host="127.0.0.1", access_log=False))
    assert app.test_client().post("/predict", json={"rows": ROWS[:1]}).json["ids"] == ["order-0"]
    stop(app)
    assert not journalled(store)


@pytest.mark.slow
@pytest.mark.parametrize("on_s3", [False, True])
def test_two_workers_hand_over_their_rows_when_asked_and_when_stopped(store, request, on_s3):
    store = Store(request.getfixturevalue("s3_url")) if on_s3 else store
    store.publish("line", line_fit())
    with serving(store, "--workers", "2") as server:
        for row in ROWS[:50]:
            server.request("POST", "/predict", json={"rows": [row]})
        time.sleep(0.7)  # The first write is made at once. Later ones wait for their interval.
        for row in ROWS[50:100]:
            server.request("POST", "/predict", json={"rows": [row]})
        sent = {"rows": truth().to_dicts()}
        assert server.request("POST", "/models/line/actuals", json=sent, token=TOKEN).json["matched"] == 100
        for row in ROWS[100:]:
            server.request("POST", "/predict", json={"rows": [row]})
    assert sorted(id for id, *_ in journalled(store)) == sorted(row["ref"] for row in ROWS)
    restarted = create_app(Settings(store=store.location, host="127.0.0.1", access_log=False)).test_client()
    assert restarted.get("/models/line/drift").json["rows"] == 300


@pytest.mark.slow
def test_an_app_that_another_server_runs_writes_its_last_rows_at_exit(store, client):
    store.publish("line", line_fit())
    script = f"""
import time, fitline_service
client = fitline_service.create_app().test_client()
for rows in {[ROWS[:2], ROWS[2:5]]}:
    time.sleep(0.7)
    client.post("/predict", json={{"rows": rows}}, headers={{"Authorization": "Bearer {TOKEN}"}})
"""
    settings = {"FITLINE_STORE": store.location, "FITLINE_TOKEN": TOKEN}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True, timeout=90)
    assert (len(journalled(store)), client.get("/models/line/drift").json["rows"]) == (5, 5)


@pytest.mark.slow
def test_a_killed_server_has_written_all_but_its_last_seconds(store):
    store.publish("line", line_fit())
    with serving(store) as server:
        for row in ROWS[:20]:
            server.request("POST", "/predict", json={"rows": [row]})
            time.sleep(0.05)
        eventually(lambda: len(journalled(store)) == 20, seconds=5 * FLUSH_SECONDS)
        os.killpg(server.pid, signal.SIGKILL)
    assert len(journalled(store)) == 20
