import json

import pandas as pd
import pytest


def test_ping(client):
    assert (client.get("/ping").status_code, client.get("/ping").text) == (200, "\n")


def test_every_format_gives_what_predict_does(client, homes, predicted):
    frame = pd.DataFrame(homes)  # Its missing value is NaN, which MLflow's client sends bare.
    records = frame.to_dict("records")
    for body in (
        {"dataframe_split": frame.to_dict("split")},
        {"dataframe_records": records},
        {"instances": records},
        {"inputs": records},
        {"inputs": homes, "params": {"other": 1}},
    ):
        reply = client.post("/invocations", data=json.dumps(body), content_type="application/json")
        assert reply.json == {"predictions": predicted["predictions"]}
    reply = client.post("/invocations", data=frame.to_csv(index=False), content_type="text/csv")
    assert reply.json == {"predictions": predicted["predictions"]}
    assert (reply.headers["Fitline-Model"], reply.headers["Fitline-Version"]) == ("homes", "1")


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [[1, 2]]},
        {"instances": [[1, 2]]},
        {"dataframe_split": {"data": [[1, 2]]}},
        {"inputs": {"a": 2, "b": 1}},
    ],
)
def test_a_matrix_or_a_single_row(client, plane, body):
    assert client.post("/invocations", json=body).json == {"predictions": pytest.approx([12])}


def test_params_can_allow_an_unknown_label(client, homes):
    body = {"inputs": homes | {"city": ["Paris", "Oslo"]}}
    assert client.post("/invocations", json=body).status_code == 400
    reply = client.post("/invocations", json=body | {"params": {"unknown": "average"}})
    assert len(reply.json["predictions"]) == 2
    assert "Paris" in reply.headers["Fitline-Warnings"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([], '"body"'),
        ({"rows": []}, "exactly one of"),
        ({"inputs": [], "instances": []}, "exactly one of"),
        ({"inputs": []}, "at least one row"),
        ({"inputs": {"área": [1], "city": []}}, "one length"),
        ({"inputs": [[1, "Oslo", "2020-01-01"]]}, "by name"),
        ({"dataframe_split": {"columns": ["área"]}}, "dataframe_split.data"),
        ({"dataframe_records": [{"área": 1}]}, '"city": Missing'),
    ],
)
def test_errors_have_mlflows_shape(client, homes, body, message):
    reply = client.post("/invocations", json=body)
    assert (reply.status_code, reply.json["error_code"]) == (400, "BAD_REQUEST")
    assert message in reply.json["message"]


def test_it_needs_a_default_model_and_a_content_type(client, store, fits):
    assert client.post("/invocations", json={}).json["error_code"] == "RESOURCE_DOES_NOT_EXIST"
    assert client.post("/invocations", data="{}").status_code == 415
    for name, fit in fits.items():
        store.publish(name, fit)
    assert "serve --default-model NAME" in client.post("/invocations", json={"inputs": [[1, 2]]}).json["message"]


def test_the_clients_other_calls(client):
    assert client.get("/health").status_code == 200
    assert client.get("/version").text == client.get("/v2").json["version"]
