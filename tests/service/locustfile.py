"""Load for the tests. Version n of `line` is y = n · x, so each answer can be held to its version."""

import itertools
import math
import random
import sys

import gevent
from gevent.fileobject import FileObjectPosix
from locust import FastHttpUser, constant, events, task

IDS = itertools.count()


@events.init.add_listener
def stop_when_input_ends(environment, **_):
    gevent.spawn(lambda: (FileObjectPosix(sys.stdin.fileno()).read(), environment.runner.quit()))


class Client(FastHttpUser):
    abstract = True
    wait_time = constant(0.005)

    @task
    def predict(self):
        row = self.row()
        with self.client.post("/predict", json={"rows": [row]}, catch_response=True) as response:
            answer = response.json() if response.status_code == 200 else None
            if answer and math.isclose(answer["predictions"][0], answer["version"] * row["x"]):
                response.request_meta["name"] = f"version {answer['version']}"
            else:
                response.failure(f"{response.status_code}: {response.text}")


class WithoutIds(Client):
    def row(self):
        return {"x": random.uniform(1, 19)}


class WithIds(Client):
    def row(self):
        return {"ref": next(IDS), "x": random.uniform(1, 99)}
