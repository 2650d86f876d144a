"""Requests, errors, latency and rows, summed until they go to the ledger."""

from bisect import bisect_left
from collections import defaultdict
from http import HTTPMethod
from sqlite3 import Connection

from fitline_service.serving.served import Kind

BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Traffic:
    def __init__(self) -> None:
        self._sums: defaultdict[tuple[Kind, int], list[float]] = defaultdict(lambda: [0, 0.0, 0])

    def add(self, kind: Kind, rows: int, seconds: float) -> None:
        entry = self._sums[kind, bisect_left(BUCKETS, seconds)]
        entry[0] += 1
        entry[1] += seconds
        entry[2] += rows

    def write(self, database: Connection) -> None:
        database.executemany(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
            "requests = requests + excluded.requests, seconds = seconds + excluded.seconds, "
            "rows = rows + excluded.rows",
            (
                (route, _method_label(method), str(status), model or "", str(version or ""), bucket, *entry)
                for ((route, method, status, model, version), bucket), entry in self._sums.items()
            ),
        )


def _method_label(method: str) -> str:
    return method if method in HTTPMethod.__members__ else "other"
