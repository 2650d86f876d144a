"""Requests, errors, latency and rows, from a batch of answers to the ledger."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from http import HTTPMethod
from sqlite3 import Connection

from fitline_service.monitoring.served import Answer

BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

Traffic = list[tuple[str | float, ...]]  # Rows of the ledger's `requests` table.


def summed(answers: Iterable[Answer]) -> Traffic:
    sums: defaultdict[tuple[str, str, int, str | None, int | None, int], list[float]]
    sums = defaultdict(lambda: [0, 0.0, 0])
    for route, method, status, model, version, rows, seconds, _, _, _ in answers:
        entry = sums[route, method, status, model, version, bisect_left(BUCKETS, seconds)]
        entry[0] += 1
        entry[1] += seconds
        entry[2] += rows
    return [
        (route, _method_label(method), str(status), model or "", str(version or ""), bucket, *entry)
        for (route, method, status, model, version, bucket), entry in sums.items()
    ]


def _method_label(method: str) -> str:
    return method if method in HTTPMethod.__members__ else "other"


def add_traffic(database: Connection, traffic: Traffic) -> None:
    database.executemany(
        "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "requests = requests + excluded.requests, seconds = seconds + excluded.seconds, "
        "rows = rows + excluded.rows",
        traffic,
    )
