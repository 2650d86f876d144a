"""Both protocols are under the access rules and limits of `/predict`."""

import copy
import json
import random

import pytest

from fitline_service.app import create_app
from fitline_service.settings import Settings

READ_TOKEN = "a-read-token-for-tests"


def infer(rows):
    inputs = [{"name": name, "shape": [rows], "datatype": "FP64", "data": [1] * rows} for name in "ab"]
    return {"id": "1", "inputs": inputs, "outputs": [{"name": "prediction"}], "parameters": {"unknown": "error"}}


def split(rows):
    return {"dataframe_split": {"columns": ["a", "b"], "data": [[1, 2]] * rows}, "params": {"unknown": "error"}}


def columns(rows):
    return {"inputs": {"a": [1] * rows, "b": [2] * rows}}


pytestmark = pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        ("/v2/models/plane/infer", infer, "error"),
        ("/invocations", split, "message"),
        ("/invocations", columns, "message"),
    ],
)


def client_of(store, **settings):
    return create_app(
        Settings(store=store.location, access_log=False, **{"host": "127.0.0.1", **settings})
    ).test_client()


def test_access(store, plane, path, body, key):
    client = client_of(store, read_token=READ_TOKEN)
    refused = client.post(path, json=body(1))
    assert (refused.status_code, refused.www_authenticate.type) == (401, "bearer")
    assert "token" in refused.json[key]
    assert client.post(path, json=body(1), headers={"Authorization": f"Bearer {READ_TOKEN}"}).status_code == 200
    looks = ["/ping", "/v2/health/live", "/v2/health/ready", "/v2", "/v2/models/plane", "/v2/models/plane/ready"]
    assert [client.get(each).status_code for each in looks] == [200] * 3 + [401] * 3


def test_limits(store, plane, path, body, key):
    client = client_of(store, max_rows=5, max_body=1000)
    assert [client.post(path, json=body(rows)).status_code for rows in (5, 6, 500)] == [200, 413, 413]
    assert "FITLINE_MAX_BODY_MB" in client.post(path, json=body(500)).json[key]


def test_it_is_described_with_its_own_errors(client, path, body, key):
    document = client.get("/openapi.json").json
    refusal = document["paths"][path.replace("plane", "{name}")]["post"]["responses"]["400"]
    name = refusal["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    assert key in document["components"]["schemas"][name]["properties"]


def test_no_document_earns_a_server_error(client, plane, path, body, key):
    odd = [
        None,
        True,
        0,
        -1,
        1.5,
        10**400,
        float("nan"),
        float("inf"),
        "",
        "\ud800",
        [],
        [[]],
        [None],
        {},
        {"\ud800": 1},
    ]
    rng, statuses = random.Random(0), set()
    for _ in range(250):
        document = [json.loads(json.dumps(body(2) | {"bare": float("nan")}))]
        for _ in range(rng.randint(1, 2)):
            parent, place = document, 0
            while isinstance(child := parent[place], dict | list) and child and rng.random() < 0.85:
                parent, place = (child, rng.choice(list(child) if isinstance(child, dict) else range(len(child))))
            parent[place] = copy.deepcopy(rng.choice(odd))
        reply = client.post(path, data=json.dumps(document[0]), content_type="application/json")
        assert reply.status_code == 200 or key in reply.json
        assert reply.status_code < 500, document
        statuses.add(reply.status_code)
    assert statuses >= {200, 400}
