"""Three kinds of client. Each makes its rows from the served model's schema and checks every answer.

locust -f load_tests/locustfile.py --host http://127.0.0.1:8000 [--model NAME] [SingleRows Batches Mixed]
"""

import math
import os
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import requests
from locust import FastHttpUser, events, task
from locust.exception import StopUser

POOL_ROWS = 1000
PERIODS = 14
TOKEN = os.environ.get("FITLINE_READ_TOKEN") or os.environ.get("FITLINE_TOKEN")
HEADERS = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    parser.add_argument("--model", default="", help="The model to load; the server's first if not given.")
    parser.add_argument("--batch-rows", type=int, default=100, help=f"Rows a batch, at most {POOL_ROWS}.")


def ask(url: str, document: object = None) -> Any:
    """A request that prepares the test, and so stays out of its figures."""
    method = "GET" if document is None else "POST"
    response = requests.request(method, url, json=document, headers=HEADERS, timeout=60)
    response.raise_for_status()
    return response.json()


def draw(feature: dict[str, Any], rng: random.Random) -> object:
    if feature["kind"] == "category":
        return rng.choice(feature.get("levels") or ["new"])  # A record does not list very many.
    if feature["kind"] == "date":
        low, high = (datetime.fromisoformat(feature[end]) for end in ("low", "high"))
        return str((low + rng.random() * (high - low)).date())
    return rng.uniform(feature["low"], feature["high"])


@dataclass(frozen=True, eq=False)
class Subject:
    """The model under load, and a pool of rows that it accepts."""

    host: str
    name: str
    target: str
    rows: list[dict[str, object]]


@cache
def find_subject(host: str, name: str) -> Subject:
    name = name or ask(f"{host}/models")["models"][0]["name"]
    live = ask(f"{host}/models/{name}")["live_version"]
    record = ask(f"{host}/models/{name}/versions/{live}")
    rng = random.Random(0)
    rows = [{each["name"]: draw(each, rng) for each in record["features"]} for _ in range(POOL_ROWS)]
    return Subject(host, name, record["target"], rows)


@cache
def expected(subject: Subject, version: int) -> list[float]:
    """What one version predicts for the pool. Answers name their version, so promotions may go on."""
    request = {"model": subject.name, "version": version, "rows": subject.rows}
    return ask(f"{subject.host}/predict", request)["predictions"]


@cache
def find_series(host: str, name: str) -> str | None:
    """Returns the model to forecast: this one if it can be, or else the first that can."""
    for each in [name, *(model["name"] for model in ask(f"{host}/models")["models"])]:
        with suppress(requests.HTTPError):
            return str(ask(f"{host}/forecast", {"model": each, "periods": PERIODS, "total_by": []})["model"])
    return None


@cache
def expected_totals(host: str, name: str, version: int) -> list[float]:
    request = {"model": name, "version": version, "periods": PERIODS, "total_by": []}
    return list(ask(f"{host}/forecast", request)["predictions"])


class Client(FastHttpUser):
    abstract = True
    default_headers = HEADERS

    def on_start(self) -> None:
        self.options = self.environment.parsed_options
        try:
            self.subject = find_subject(self.host.rstrip("/"), self.options.model)
        except (requests.RequestException, LookupError) as error:
            self.environment.events.request.fire(
                request_type="GET", name="schema", response_time=0, response_length=0, exception=error
            )
            raise StopUser from error

    def check(self, name: str, path: str, document: object, is_right: Callable[[Any], bool]) -> None:
        method = "GET" if document is None else "POST"
        with self.client.request(method, path, name=name, json=document, catch_response=True) as response:
            if response.status_code != 200:
                response.failure(f"status {response.status_code}")
            elif not is_right(response.json()):
                response.failure("wrong answer")

    def pick(self, count: int) -> slice:
        start = random.randint(0, POOL_ROWS - count)
        return slice(start, start + count)

    def predict(self, count: int) -> None:
        picked = self.pick(count)
        self.check(
            f"/predict, {count} row{'s' * (count > 1)}",
            "/predict",
            {"model": self.subject.name, "rows": self.subject.rows[picked]},
            lambda answer: answer["predictions"] == expected(self.subject, answer["version"])[picked],
        )


class SingleRows(Client):
    @task
    def single(self) -> None:
        self.predict(1)


class Batches(Client):
    @task
    def batch(self) -> None:
        self.predict(self.options.batch_rows)


class Mixed(Client):
    @task(12)
    def single(self) -> None:
        self.predict(1)

    @task(4)
    def batch(self) -> None:
        self.predict(self.options.batch_rows)

    @task(2)
    def score(self) -> None:
        picked = self.pick(self.options.batch_rows)
        rows = [row | {self.subject.target: random.uniform(1, 100)} for row in self.subject.rows[picked]]

        def is_right(answer: Any) -> bool:
            pairs = zip(rows, expected(self.subject, answer["version"])[picked], strict=True)
            mae = sum(abs(row[self.subject.target] - prediction) for row, prediction in pairs) / len(rows)
            return answer["rows"] == len(rows) and math.isclose(answer["metrics"]["mae"], mae, rel_tol=1e-9)

        self.check("/score", "/score", {"model": self.subject.name, "rows": rows}, is_right)

    @task(1)
    def forecast(self) -> None:
        host = self.subject.host
        if name := find_series(host, self.subject.name):
            self.check(
                "/forecast",
                "/forecast",
                {"model": name, "periods": PERIODS, "total_by": []},
                lambda answer: answer["predictions"] == expected_totals(host, name, answer["version"]),
            )

    @task(1)
    def models(self) -> None:
        def is_right(answer: Any) -> bool:
            return any(model["name"] == self.subject.name for model in answer["models"])

        self.check("/models", "/models", None, is_right)
