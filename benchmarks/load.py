"""Measure servers: each on one core, wrk on another, in alternating rounds."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.environments import NO_TELEMETRY
from benchmarks.plan import Plan
from benchmarks.results import require_agreement, require_within
from scripts.servers import fetch, first_answer, free_port, plain_environment, running

IDLE_SECONDS = 3
LOADING_SECONDS = 60
WARM_UP_SECONDS = 0.2
TOLERANCE = 1e-7


@dataclass(frozen=True)
class Load:
    """One request, sent again and again."""

    name: str
    path: str
    body: bytes
    expected: Sequence[float]
    predictions: Callable[[bytes], Sequence[float]]
    connections: int = 16
    media_type: str = "application/json"
    accept: str = "application/json"

    def send(self, url: str) -> bytes:
        return fetch(url + self.path, self.body, {"Content-Type": self.media_type, "Accept": self.accept})


@dataclass(frozen=True)
class Server:
    name: str
    command: Callable[[int], Sequence[object]]  # Given the port.
    loads: Sequence[Load]  # Memory is read after the first.
    settings: Mapping[str, str] = field(default_factory=dict)
    watch_idle: bool = False  # Also measure it once it has loaded every model.


def _cores() -> tuple[int, int]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or not shutil.which("wrk"):
        sys.exit("The serving benchmarks need two cores, and wrk on PATH.")
    return cores[0], cores[-1]


def _wrk(plan: Plan, url: str, load: Load) -> dict[str, float]:
    body = plan.folder / "request.bin"
    body.write_bytes(load.body)
    command = [
        *("taskset", "-c", _cores()[1], "wrk", "-t1", f"-c{load.connections}", f"-d{plan.load_seconds}s"),
        *("--timeout", "30s", "-s", Path(__file__).with_name("post.lua"), url + load.path),
        *("--", body, load.media_type, load.accept),
    ]
    output = subprocess.check_output(list(map(str, command)), text=True, timeout=plan.load_seconds + 60)
    figures = json.loads(output.splitlines()[-1])
    require_within(f"The count of failed requests ({load.name})", figures.pop("errors"), 0)
    return figures


def _busy_percent(family: Sequence[psutil.Process], seconds: float) -> float:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in family)

    before = used()
    time.sleep(seconds)
    return 100 * (used() - before) / seconds


def _memory_mb(family: Sequence[psutil.Process]) -> float:
    return sum(member.memory_full_info().pss for member in family) / 1e6


def _round(plan: Plan, server: Server) -> Iterator[tuple[str, float]]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["taskset", "-c", _cores()[0], *server.command(port)]
    environment = plain_environment(**NO_TELEMETRY, **server.settings)
    started = time.perf_counter()
    with running(command, plan.folder / "server.log", env=environment, cwd=plan.folder) as process:
        first_answer(process, lambda: server.loads[0].send(url))
        yield "start", time.perf_counter() - started
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
        for load in server.loads:
            warm = time.perf_counter() + WARM_UP_SECONDS
            while time.perf_counter() < warm:
                load.send(url)
            yield from ((f"{load.name} {key}", value) for key, value in _wrk(plan, url, load).items())
            answer = load.predictions(load.send(url))
            require_agreement(f"{server.name} ({load.name})", load.expected, answer, TOLERANCE)
            if load is server.loads[0]:
                yield "memory", _memory_mb(family)
        if server.watch_idle:
            # Loading pauses between polls, so a short look could take it for done.
            while _busy_percent(family, IDLE_SECONDS) > 10 and time.perf_counter() < started + LOADING_SECONDS:
                pass
            yield "loaded per_second", _wrk(plan, url, server.loads[0])["per_second"]
            yield "idle", _busy_percent(family, IDLE_SECONDS)


def measure(plan: Plan, servers: Sequence[Server], rounds: int) -> list[dict[str, float]]:
    """Each server's figures: the median of the rounds, in each of which it starts afresh and runs alone."""
    samples: list[dict[str, list[float]]] = [defaultdict(list) for _ in servers]
    for _ in range(rounds):
        for server, figures in zip(servers, samples, strict=True):
            for key, value in _round(plan, server):
                figures[key].append(value)
    return [{key: statistics.median(values) for key, values in figures.items()} for figures in samples]
