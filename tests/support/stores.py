"""What the tests of the store, of jobs and of training share."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import cache
from threading import Barrier

import numpy as np
import pytest

from fitline_models.core.errors import FitlineError
from fitline_models.registry.store import Store
from tests.support.building import fit_of


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def store(request, tmp_path):
    """An empty store of each kind."""
    return Store(request.getfixturevalue("s3_url") if request.param == "s3" else tmp_path / "store")


def homes(seed=0, rows=200, noise=10.0):
    random = np.random.default_rng(seed)
    area, city = random.uniform(30, 200, rows), random.choice(["Oslo", "Rome", "Lima"], rows)
    age, days = random.uniform(0, 80, rows), random.integers(0, 700, rows)
    return {
        "area": area,
        "age": age,
        "city": city.tolist(),
        "sold": [date(2024, 1, 1) + timedelta(days=int(day)) for day in days],
        "price": 300 + 2 * area - age + 40 * (city == "Oslo") + 0.05 * days + random.normal(0, noise, rows),
    }


@cache
def some_fit(seed=0):
    return fit_of(homes(seed, rows=40), "price")


def publish(store, count, name="price", **how):
    return [store.publish(name, some_fit(seed), **how) for seed in range(count)]


def counting(store, monkeypatch):
    requests = Counter()
    for verb in ("get", "list"):
        call = getattr(store.objects, verb)
        monkeypatch.setattr(store.objects, verb, lambda key, v=verb, call=call: (requests.update([v]), call(key))[1])
    return requests


def at_once(*calls):
    """Each call's result or Fitline error, with all of them started together."""
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except FitlineError as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def eventually(look, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found
