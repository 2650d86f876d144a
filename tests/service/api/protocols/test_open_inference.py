import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fitline_service.api.protocols.tensors import DATATYPES
from tests.support.serving import serving

INFER = "/v2/models/plane/infer"


def tensor(name, data, shape=None, datatype="FP64"):
    return {"name": name, "shape": shape or [len(data)], "datatype": datatype, "data": data}


def post_binary(client, tensors, path=INFER, tail=b""):
    """`tensors` are (name, shape, datatype, bytes)."""
    inputs = [
        {"name": name, "shape": shape, "datatype": datatype, "parameters": {"binary_data_size": len(data)}}
        for name, shape, datatype, data in tensors
    ]
    header = json.dumps({"inputs": inputs}).encode()
    body = header + b"".join(each[3] for each in tensors) + tail
    return client.post(path, data=body, headers={"Inference-Header-Content-Length": str(len(header))})


def output(reply):
    assert reply.status_code == 200, reply.json
    return reply.json["outputs"][0]["data"]


def refusal(reply, status=400):
    assert (reply.status_code, reply.content_type, list(reply.json)) == (status, "application/json", ["error"])
    return reply.json["error"]


@pytest.mark.slow
def test_tritons_client(store, plane, homes, predicted):
    with serving(store) as server:
        program = Path(__file__).with_name("triton_client.py")
        printed = subprocess.check_output([sys.executable, program, f"127.0.0.1:{server.port}", json.dumps(homes)])
    assert json.loads(printed) == {
        "up": [True, True],
        "ready": [True, True, False, False],
        "server": "fitline",
        "inputs": ["b", "a"],
        "binary": predicted["predictions"],
        "json": predicted["predictions"],
        "matrix": pytest.approx([12, 34.5]),
        "refused": ["400", '"área": Missing data for required field.'],
    }


def test_health_and_metadata(client, store, homes, fits):
    store.publish("homes", fits["plane"], live=False)
    assert client.get("/v2/health/ready").json == {"live": True, "ready": True}
    live = client.get("/v2/models/homes").json
    assert live["versions"] == ["1", "2"]
    assert [(each["name"], each["datatype"]) for each in live["inputs"]] == [
        ("área", "FP64"),
        ("city", "BYTES"),
        ("sold", "BYTES"),
    ]
    assert [each["name"] for each in client.get("/v2/models/homes/versions/2").json["inputs"]] == ["b", "a"]


def test_named_tensors_with_an_interval(client, homes, predicted):
    inputs = [tensor(name, values, [2, 1], "FP64" if name == "área" else "BYTES") for name, values in homes.items()]
    body = {"id": "7", "inputs": inputs, "parameters": {"interval": 0.9, "binary_data_output": True}}
    answer = client.post("/v2/models/homes/versions/1/infer", json=body).json
    assert (answer["model_name"], answer["model_version"], answer["id"]) == ("homes", "1", "7")
    assert [each["data"] for each in answer["outputs"]] == [predicted[key] for key in ("predictions", "lower", "upper")]


def test_an_unknown_label_is_refused_or_warned_of(client, homes):
    body = {"inputs": [tensor(name, values) for name, values in (homes | {"city": ["Paris", "Bern"]}).items()]}
    assert 'row 1, "city": "Bern"' in refusal(client.post("/v2/models/homes/infer", json=body))
    reply = client.post("/v2/models/homes/infer", json=body | {"parameters": {"unknown": "average"}})
    assert "Paris" in reply.json["parameters"]["warnings"]


@pytest.mark.parametrize("data", [[1, 2, 3, 4], [[1, 2], [3, 4]]])
def test_a_matrix_flat_or_nested(client, plane, data):
    assert output(client.post(INFER, json={"inputs": [tensor("x", data, [2, 2])]})) == pytest.approx([12, 34])


@pytest.mark.parametrize("datatype", sorted(DATATYPES.keys() - {"BOOL", "BYTES"}))
def test_binary_tensors_go_by_name(client, plane, datatype):
    a, b = (np.array(each, DATATYPES[datatype]).tobytes() for each in ([2, 4], [1, 3]))
    assert output(post_binary(client, [("a", [2], datatype, a), ("b", [2, 1], datatype, b)])) == pytest.approx([12, 34])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "at least one row"),
        ([tensor("a", [1])], '"b": Missing'),
        ([tensor("a", [1]), tensor("b", [1, 2])], "same number of rows"),
        ([tensor("a", [1]), tensor("a", [2]), tensor("b", [1])], "more than once"),
        ([tensor("x", [1, 2, 3], [1, 3])], "[rows, 2]"),
        ([tensor("x", [1, 2, 3], [2, 2])], "needs 4 values"),
        ([tensor("x", [[1], [2, 3, 4]], [2, 2])], "needs 4 values"),
        ([tensor("x", [1, "8o"], [1, 2])], '"8o" is not a number'),
        ([tensor("x", [1e308, 1], [1, 2])], "overflows"),
        ([tensor("x", [1, 2], [1, -2])], '"inputs.0.shape.1"'),
        ([tensor("x", [1, 2], [1, 2], "FP128")], "datatype must be"),
    ],
)
def test_wrong_tensors(client, plane, inputs, message):
    assert message in refusal(client.post(INFER, json={"inputs": inputs}))


def test_wrong_bytes(client, plane):
    pair = struct.pack("<2d", 1, 2)
    assert "FP64" in refusal(post_binary(client, [("x", [1, 2], "FP64", pair[:-1])]))
    assert "last 1 byte" in refusal(post_binary(client, [("x", [1, 2], "FP64", pair)], tail=b"!"))
    assert "finite" in refusal(post_binary(client, [("x", [1, 2], "FP64", struct.pack("<2d", 1, np.inf))]))
    assert "BYTES" in refusal(post_binary(client, [("a", [1], "BYTES", b"\xff\0\0\0a")]))
    assert "UTF-8" in refusal(post_binary(client, [("a", [1], "BYTES", b"\1\0\0\0\xff")]))
    for length in ("-1", "99", "x", ""):
        assert "Length" in refusal(client.post(INFER, data="{}", headers={"Inference-Header-Content-Length": length}))


def test_a_model_with_categories_takes_no_matrix(client, homes):
    assert "by name" in refusal(
        client.post("/v2/models/homes/infer", json={"inputs": [tensor("x", [1, 2, 3], [1, 3])]})
    )


def test_every_error_has_the_protocols_shape(client, plane):
    for path in ("models/none", "models/plane/versions/0", f"models/plane/versions/{'9' * 400}/ready", "nothing"):
        refusal(client.get(f"/v2/{path}"), 404)
    refusal(client.get(INFER), 405)
    refusal(client.post(INFER, data="{", headers={"Content-Encoding": "gzip"}), 415)
    body = {"inputs": [tensor("x", [1, 2], [1, 2])], "outputs": [{"name": "y"}]}
    assert 'no output "y"' in refusal(client.post(INFER, json=body))


def test_no_bytes_earn_a_server_error(client, plane):
    rng = random.Random(0)
    statuses = set()
    for _ in range(300):
        shape = rng.choice([[], [1], [2], [1, 2], [2, 2], [1, 0]])
        tensors = [
            (name, shape, rng.choice(list(DATATYPES)), bytes(rng.choices([0, 1, 127, 255], k=rng.choice([2, 4, 8]))))
            for name in rng.choice(["x", "a", "ab"])
        ]
        statuses.add(post_binary(client, tensors).status_code)
    assert statuses == {200, 400}


def test_other_tensors_are_ignored_whatever_their_shape(client, plane):
    others = [tensor("mask", [0] * 12, [3, 2, 2], "BF16"), tensor("trace", ["abc"], datatype="BYTES")]
    inputs = [tensor("a", [1, 2]), *others, tensor("b", [3, 4])]
    assert output(client.post(INFER, json={"inputs": inputs})) == pytest.approx([31, 42])
    one = struct.pack("<d", 1)
    binary = [("mask", [5], "UINT8", bytes(5)), ("a", [1], "FP64", one), ("b", [1], "FP64", one)]
    assert output(post_binary(client, binary)) == pytest.approx([11])
