"""Training on a real Dask scheduler with two worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest

from fitline_models.core.errors import InputError
from fitline_models.io.tables import limits
from fitline_models.model.recipe import Recipe
from fitline_trainer.design import cluster
from fitline_trainer.design.cluster import open_pool
from fitline_trainer.pipeline import fit_sources
from fitline_trainer.progress import Progress
from fitline_trainer.solvers import random_effects
from tests.support.intaking import table_of

RECIPE = Recipe(target="y")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"fitline\[dask\]"), open_pool("tcp://127.0.0.1:8786"):
        pass


@pytest.mark.slow
def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"), open_pool(address):
            pass


@pytest.fixture
def dask(tmp_path):
    """The scheduler's address, and the workers' processes."""
    from distributed import Client

    note = tmp_path / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", note]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *common]
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        deadline = time.monotonic() + 120
        while not (note.exists() and note.read_text().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        address = json.loads(note.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, workers, client


class Killer(Progress):
    def __init__(self, worker):
        self.worker = worker

    def advance(self, stage, done):
        if done > 0.47:  # By then it holds half of the parsed table.
            self.worker.kill()


@pytest.mark.slow
def test_a_cluster_fits_as_one_machine_does(dask, tmp_path, monkeypatch):
    address, workers, client = dask
    monkeypatch.setattr(limits, "PIECE_BYTES", 800_000)
    draw, rows = np.random.default_rng(0), 80_000
    x, city = draw.normal(size=(rows, 2)), draw.choice(["Oslo", "Rome", "Lima"], rows)
    y = x @ [2, -3] + (city == "Rome") + draw.normal(size=rows)
    pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "city": city, "y": y}).write_csv(path := tmp_path / "t.csv")
    local = pytest.approx(fit_sources([path], RECIPE).record.coefficients, rel=1e-9)

    assert fit_sources([path], RECIPE, scheduler=address).record.coefficients == local
    caches = client.run(lambda: len(sys.modules["fitline_trainer.ingest.spill"]._caches))
    assert list(caches.values()) == [0, 0]

    days = np.datetime64("2020-01-01") + np.arange(rows) // 100
    bent = pl.DataFrame({"day": days, "shop": np.arange(rows) % 100, "a": x[:, 0], "y": y + np.sin(3 * x[:, 0])})
    for frame in (bent.drop("day", "shop"), bent.filter(pl.col("shop") < 5)):
        frame.write_csv(curved := tmp_path / "curved.csv")
        here, there = (fit_sources([curved], Recipe(target="y", term=("auto",)), each) for each in (None, address))
        assert len(here.record.coefficients) > 10
        assert there.record.coefficients == pytest.approx(here.record.coefficients, rel=1e-6, abs=1e-9)
        assert (there.record.series is not None) == ("day" in frame.columns)

    shops = draw.integers(0, 3_000, rows)
    pl.DataFrame({"a": x[:, 0], "shop": [f"s{each}" for each in shops], "y": y + np.sin(shops)}).write_csv(curved)
    here = fit_sources([curved], RECIPE).model
    monkeypatch.setattr(random_effects, "_HELD_CELLS", 0)  # So the workers make every pass.
    assert fit_sources([curved], RECIPE, address).model.coefficients == pytest.approx(here.coefficients, abs=1e-9)
    assert here.encoder.random

    years, answers = draw.uniform(0.1, 2, rows), np.where(y > 0, "yes", "no")
    pl.DataFrame({"a": x[:, 0], "years": years, "claims": draw.poisson(years), "y": answers}).write_csv(curved)
    for recipe in RECIPE, Recipe(target="claims", loss="poisson", exposure="years"):
        here, there = (fit_sources([curved], recipe, each).record for each in (None, address))
        assert there.coefficients == pytest.approx(here.coefficients, rel=1e-9)

    with pytest.raises(InputError, match='line 3, column "x"'):
        fit_sources([table_of(x=[1, "8o", 3])], RECIPE, scheduler=address)

    assert fit_sources([path], RECIPE, scheduler=address, progress=Killer(workers[0])).record.coefficients == local
    assert workers[0].wait(timeout=30) < 0
