"""The two spans of traffic that drift is judged on: the last day, and the latest few hundred rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add, itemgetter
from sqlite3 import Connection

from fitline_models.version.version import Version
from fitline_service.monitoring.bins import Bins, Tally
from fitline_service.monitoring.sampling import BLOCK_ROWS, LATEST_ROWS, Sample, Sampler

HOUR = 3600
WINDOW_SECONDS = 24 * HOUR


@dataclass(frozen=True)
class Counted:
    """What one flush adds for one version."""

    version: Version
    total: Tally
    latest: list[tuple[float, Tally]]  # Each block, with the time of its last request.

    @classmethod
    def of(cls, version: Version, sampler: Sampler) -> "Counted":
        sampler.settle()
        blocks: list[list[Sample]] = []
        rows = BLOCK_ROWS
        for sample in sampler.latest:
            if rows >= BLOCK_ROWS:
                blocks.append([])
                rows = 0
            blocks[-1].append(sample)
            rows += sample[3]
        earlier, *latest = Bins(version.fit).count([sampler.earlier, *blocks])
        return cls(version, sum(latest, earlier), list(zip((each[-1][4] for each in blocks), latest, strict=True)))


def add_counts(database: Connection, counted: Counted, now: float) -> None:
    key, hour = _key(counted.version), now // HOUR * HOUR
    stored = _tallies(database.execute("SELECT at, tally FROM hours WHERE version = ? AND at = ?", (key, hour)))
    total = sum((tally for _, tally in stored), counted.total)
    database.execute("REPLACE INTO hours VALUES (?, ?, ?)", (key, hour, bytes(total)))

    stored = _tallies(database.execute("SELECT at, tally FROM latest WHERE version = ?", (key,)))
    database.execute("DELETE FROM latest WHERE version = ?", (key,))
    kept = [(key, at, bytes(tally)) for at, tally in _newest(stored + counted.latest)]
    database.executemany("INSERT INTO latest VALUES (?, ?, ?)", kept)


def forget_old_counts(database: Connection, now: float) -> None:
    for table in ("hours", "latest"):
        database.execute(f"DELETE FROM {table} WHERE at <= ?", (now - WINDOW_SECONDS,))


def read_windows(database: Connection, version: Version, now: float) -> dict[str, Tally]:
    """The tallies of the `day` and of the `latest` rows, or nothing if the version had no traffic."""
    windows = {}
    for name, table in (("day", "hours"), ("latest", "latest")):
        query = f"SELECT at, tally FROM {table} WHERE version = ? AND at > ?"
        if not (stored := _tallies(database.execute(query, (_key(version), now - WINDOW_SECONDS)))):
            break
        windows[name] = reduce(add, (tally for _, tally in stored))
    return windows


def counted_versions(database: Connection) -> set[tuple[str, int]]:
    keys = (key.split(":") for (key,) in database.execute("SELECT DISTINCT version FROM hours"))
    return {(name, int(number)) for name, number, *_ in keys}


def _newest(blocks: list[tuple[float, Tally]]) -> list[tuple[float, Tally]]:
    """The fewest newest blocks that hold `LATEST_ROWS`, with the small ones joined."""
    kept: list[tuple[float, Tally]] = []
    rows = 0.0
    for at, tally in sorted(blocks, key=itemgetter(0), reverse=True):
        if rows >= LATEST_ROWS:
            break
        rows += tally.rows
        if kept and kept[-1][1].rows + tally.rows <= BLOCK_ROWS:
            kept[-1] = at, kept[-1][1] + tally  # A block expires with its oldest part.
        else:
            kept.append((at, tally))
    return kept


def _tallies(rows: Iterable[tuple[float, bytes]]) -> list[tuple[float, Tally]]:
    return [(at, Tally.from_bytes(stored)) for at, stored in rows]


def _key(version: Version) -> str:
    """With the time, so that a store that was wiped and filled again does not inherit counts."""
    return f"{version.name}:{version.number}:{version.created_at}"
