"""Keeps one model's recent traffic as counts, in two windows: the last day and the latest rows.

Each run of a server stores one object of them, and readers add them all up. Field names are part of the store's format.
"""

import gzip
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, attrgetter

import msgspec
from msgspec.structs import replace

from fitline_models.model.version import Version
from fitline_models.monitoring.segments import DAMAGE, ModelPaths
from fitline_service.telemetry.drift.bins import Bins, ColumnBins, Tally, rebinned
from fitline_service.telemetry.drift.sampling import BLOCK_ROWS, LATEST_ROWS, Sampler

HOUR = 3600
DAY = 24 * HOUR
MAX_WINDOW_SECONDS = 30 * DAY  # How far back the latest rows may reach.


class TimedTally(msgspec.Struct, frozen=True):
    version: str  # See `Bins.key`.
    live: bool  # Its requests named no version, so it is the model's traffic and not this version's alone.
    at: float
    rows: float
    tally: bytes

    def __add__(self, other: "TimedTally") -> "TimedTally":
        """Merges two blocks. The result expires with its oldest part."""
        tally = Tally.from_bytes(self.tally) + Tally.from_bytes(other.tally)
        return replace(self, at=min(self.at, other.at), rows=tally.rows, tally=bytes(tally))


@dataclass(frozen=True)
class Window:
    tally: Tally
    start: float


class Counts(msgspec.Struct, frozen=True):
    """Holds drift's counts. Those of several flushes, workers or replicas add up."""

    axes: dict[str, msgspec.Raw] = {}  # By version. They are only unpacked to be rebinned.
    hours: list[TimedTally] = []
    latest: list[TimedTally] = []
    refused: list[TimedTally] = []  # By the hour, with no tally.

    @staticmethod
    def of(version: Version, live: bool, sampler: Sampler, now: float) -> "Counts":
        """Counts a sampler's rows: all of them in this hour's tally, and the latest in blocks as well."""
        sampler.close_block()
        bins, hour = Bins.of(version.fit), now // HOUR * HOUR
        key = bins.key(version.number)
        refused = [TimedTally(key, live, hour, sampler.refused, b"")] if sampler.refused else []
        if not sampler.latest:
            return Counts(refused=refused)
        earlier, *latest = bins.count([sampler.earlier, *([sample] for sample in sampler.latest)])

        def block(at: float, tally: Tally) -> TimedTally:
            return TimedTally(key, live, at, tally.rows, bytes(tally))

        return Counts(
            {key: msgspec.Raw(bins.packed)},
            [block(hour, sum(latest, earlier))],
            [block(sample.at, tally) for sample, tally in zip(sampler.latest, latest, strict=True)],
            refused,
        )

    @staticmethod
    def from_bytes(stored: bytes) -> "Counts":
        return msgspec.msgpack.decode(stored, type=Counts) if stored else Counts()

    def __bytes__(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def __bool__(self) -> bool:
        return bool(self.latest or self.refused)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.axes | other.axes, self.hours + other.hours, self.latest + other.latest, self.refused + other.refused
        )

    def compacted(self, now: float) -> "Counts":
        """Drops what no window will need again, and joins small blocks."""
        by_hour = attrgetter("version", "live", "at")
        streams = _grouped(self._recent(now), attrgetter("version", "live"))
        latest = [block for stream in streams for block in _joined(_newest(stream))]
        needed = min([now - DAY, *(block.at for block in _newest(block for block in latest if block.live))])
        latest = [block for block in latest if block.at >= needed or not block.live]
        hours = [reduce(add, blocks) for blocks in _grouped(_last_day(self.hours, now), by_hour)]
        refusals = _grouped(_last_day(self.refused, now), by_hour)
        refused = [replace(blocks[0], rows=sum(each.rows for each in blocks)) for blocks in refusals]
        return Counts({block.version: self.axes[block.version] for block in hours + latest}, hours, latest, refused)

    def refusals(self, version: Version, now: float) -> tuple[int, int]:
        """Returns how many rows the version refused in the last day, and how many it was asked for."""
        key = Bins.of(version.fit).key(version.number)
        refused = [block for block in _last_day(self.refused, now) if block.version == key]
        since = min((block.at for block in refused if block.live), default=now)  # A candidate may answer the rest.
        accepted = [
            each for each in _last_day(self.hours, now) if each.version == key or (each.live and each.at >= since)
        ]
        return round(sum(block.rows for block in refused)), round(sum(block.rows for block in refused + accepted))

    def windows(self, version: Version, live: bool, now: float) -> dict[str, Window]:
        """Returns the recent counts. Until a `live` version has `LATEST_ROWS`, earlier versions' traffic counts too."""
        bins, windows = Bins.of(version.fit), {}
        axes, key = bins.axes, bins.key(version.number)
        for name, blocks in (("day", _last_day(self.hours, now)), ("latest", self._recent(now))):
            chosen = [block for block in blocks if block.version == key]
            if live and sum(block.rows for block in chosen) < LATEST_ROWS:
                chosen += [block for block in blocks if block.live and block.version != key]
            if chosen := _newest(chosen) if name == "latest" else chosen:
                tallies = (self._tally(same, key, axes) for same in _grouped(chosen, attrgetter("version")))
                windows[name] = Window(reduce(add, tallies), min(block.at for block in chosen))
        return windows

    def _tally(self, blocks: list[TimedTally], version: str, axes: Sequence[ColumnBins]) -> Tally:
        tally = reduce(add, (Tally.from_bytes(block.tally) for block in blocks))
        if blocks[0].version == version:
            return tally
        return rebinned(tally, msgspec.msgpack.decode(self.axes[blocks[0].version], type=list[ColumnBins]), axes)

    def _recent(self, now: float) -> list[TimedTally]:
        return [block for block in self.latest if block.at > now - MAX_WINDOW_SECONDS]


def store_counts(paths: ModelPaths, replica: str, counts: bytes) -> None:
    if paths.exists():
        paths.store.objects.put(paths.key("drift", replica), [gzip.compress(counts, compresslevel=1)])


def stored_counts(paths: ModelPaths, but: str | None = None) -> dict[str, Counts]:
    """Returns the counts of every run of every server, by its name."""
    objects = paths.store.objects

    def read(replica: str) -> Counts:
        try:
            return Counts.from_bytes(gzip.decompress(objects.get(paths.key("drift", replica)) or b""))
        except DAMAGE:
            return Counts()

    replicas = [each for each in objects.list(paths.key("drift")) if each != but]
    return dict(zip(replicas, objects.map(read, replicas), strict=True))


def remove_spent_counts(paths: ModelPaths, now: float) -> None:
    """Deletes the counts of servers that have been quiet for a day, once newer rows have taken their place."""
    stored = stored_counts(paths)
    needed = min((block.at for block in sum(stored.values(), Counts()).compacted(now).latest), default=now)
    for replica, counts in stored.items():
        if counts and max(block.at for block in counts.latest + counts.hours + counts.refused) < min(needed, now - DAY):
            paths.store.objects.delete(paths.key("drift", replica))


def _last_day(blocks: Iterable[TimedTally], now: float) -> list[TimedTally]:
    return [block for block in blocks if block.at > now - DAY]


def _grouped(blocks: Iterable[TimedTally], key: Callable[[TimedTally], Hashable]) -> list[list[TimedTally]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[key(block)].append(block)
    return list(groups.values())


def _newest(blocks: Iterable[TimedTally]) -> list[TimedTally]:
    """Returns the fewest newest blocks that hold `LATEST_ROWS`, newest first."""
    kept, rows = [], 0.0
    for block in sorted(blocks, key=attrgetter("at"), reverse=True):
        if rows >= LATEST_ROWS:
            break
        kept.append(block)
        rows += block.rows
    return kept


def _joined(blocks: Iterable[TimedTally]) -> list[TimedTally]:
    """Joins small neighbours."""
    kept: list[TimedTally] = []
    for block in blocks:
        if kept and kept[-1].rows + block.rows <= BLOCK_ROWS:
            kept[-1] += block
        else:
            kept.append(block)
    return kept
