"""Calls a server with tritonclient at its defaults, in a process of its own because of gevent."""

import json
import sys

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def tensor(name, values, dtype, **options):
    array = np.array(values, dtype)
    made = InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, **options)


def predictions(*arguments, **options):
    try:
        return client.infer(*arguments, **options).as_numpy("prediction").tolist()
    except InferenceServerException as error:
        return [error.status(), error.message()]


def named(**options):
    return [tensor(name, values, float if name == "área" else object, **options) for name, values in columns.items()]


client, columns = InferenceServerClient(sys.argv[1]), json.loads(sys.argv[2])
found = {
    "up": [client.is_server_live(), client.is_server_ready()],
    "ready": [client.is_model_ready(*each) for each in (["homes"], ["homes", "1"], ["homes", "2"], ["none"])],
    "server": client.get_server_metadata()["name"],
    "inputs": [each["name"] for each in client.get_model_metadata("plane", "1")["inputs"]],
    "binary": predictions("homes", named()),
    "json": predictions("homes", named(binary_data=False), "1", [InferRequestedOutput("prediction")]),
    "matrix": predictions("plane", [tensor("input-0", [[1, 2], [3, 4.5]], np.float32)]),
    "refused": predictions("homes", named()[:2]),
}
client.close()
json.dump(found, sys.stdout)
