"""Load for test_faults.py. Version n of `line` is y = n · x, so each answer can be held to its version."""

import math
import random
import sys

import gevent
from gevent.fileobject import FileObjectPosix
from locust import FastHttpUser, constant, events, task


@events.init.add_listener
def stop_when_input_ends(environment, **_):
    gevent.spawn(lambda: (FileObjectPosix(sys.stdin.fileno()).read(), environment.runner.quit()))


class Client(FastHttpUser):
    wait_time = constant(0.005)

    @task
    def predict(self):
        x = random.uniform(1, 19)
        with self.client.post("/predict", json={"rows": [{"x": x}]}, catch_response=True) as response:
            answer = response.json() if response.status_code == 200 else None
            if answer and math.isclose(answer["predictions"][0], answer["version"] * x):
                response.request_meta["name"] = f"version {answer['version']}"
            else:
                response.failure(f"{response.status_code}: {response.text}")
