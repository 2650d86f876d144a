"""One model's recent traffic as counts, and the two windows that it is judged on: the last day and the latest rows.

Field names are part of the store's format.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, attrgetter

import msgspec
from msgspec.structs import replace

from fitline_models.model.version import Version
from fitline_service.telemetry.drift.bins import Axis, Bins, Tally
from fitline_service.telemetry.drift.rebinning import rebinned
from fitline_service.telemetry.drift.sampling import BLOCK_ROWS, LATEST_ROWS, Sample, Sampler

HOUR = 3600
DAY = 24 * HOUR
LONGEST_WINDOW = 30 * DAY  # How far back the latest rows may reach.


class Block(msgspec.Struct, frozen=True):
    version: str  # See `_key`.
    live: bool  # Its requests named no version, so it is the model's traffic and not this version's alone.
    at: float
    rows: float
    tally: bytes

    def __add__(self, other: "Block") -> "Block":
        """A block expires with its oldest part."""
        tally = Tally.from_bytes(self.tally) + Tally.from_bytes(other.tally)
        return replace(self, at=min(self.at, other.at), rows=tally.rows, tally=bytes(tally))


@dataclass(frozen=True)
class Window:
    tally: Tally
    start: float


class Counts(msgspec.Struct, frozen=True):
    """Those of several flushes, workers or replicas add up."""

    axes: dict[str, msgspec.Raw] = {}  # By version. They are only unpacked to be rebinned.
    hours: list[Block] = []
    latest: list[Block] = []

    @staticmethod
    def of(version: Version, live: bool, sampler: Sampler, now: float) -> "Counts":
        sampler.settle()
        blocks: list[list[Sample]] = []
        rows = BLOCK_ROWS
        for sample in sampler.latest:
            if rows >= BLOCK_ROWS:
                blocks.append([])
                rows = 0
            blocks[-1].append(sample)
            rows += sample[3]
        bins = Bins(version.fit)
        axes = msgspec.msgpack.encode(bins.axes)
        key = _key(version, axes)
        earlier, *latest = bins.count([sampler.earlier, *blocks])

        def block(at: float, tally: Tally) -> Block:
            return Block(key, live, at, tally.rows, bytes(tally))

        return Counts(
            {key: msgspec.Raw(axes)},
            [block(now // HOUR * HOUR, sum(latest, earlier))],
            [block(samples[-1][4], tally) for samples, tally in zip(blocks, latest, strict=True)],
        )

    @staticmethod
    def from_bytes(stored: bytes) -> "Counts":
        return msgspec.msgpack.decode(stored, type=Counts)

    def __bytes__(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def __bool__(self) -> bool:
        return bool(self.latest)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.axes | other.axes, self.hours + other.hours, self.latest + other.latest)

    def compacted(self, now: float) -> "Counts":
        """Without what no window will need again."""
        same_hours = _grouped(self._last_day(now), attrgetter("version", "live", "at"))
        streams = _grouped(self._recent(now), attrgetter("version", "live"))
        latest = [block for stream in streams for block in _joined(_newest(stream))]
        needed = min([now - DAY, *(block.at for block in _newest(block for block in latest if block.live))])
        latest = [block for block in latest if block.at >= needed or not block.live]
        hours = [reduce(add, blocks) for blocks in same_hours]
        return Counts({block.version: self.axes[block.version] for block in hours + latest}, hours, latest)

    def windows(self, version: Version, live: bool, now: float) -> dict[str, Window]:
        """Until a `live` version has had `LATEST_ROWS` in a window, the traffic of those before it counts too."""
        axes, windows = Bins(version.fit).axes, {}
        key = _key(version, msgspec.msgpack.encode(axes))
        for name, blocks in (("day", self._last_day(now)), ("latest", self._recent(now))):
            chosen = [block for block in blocks if block.version == key]
            if live and sum(block.rows for block in chosen) < LATEST_ROWS:
                chosen += [block for block in blocks if block.live and block.version != key]
            if chosen := _newest(chosen) if name == "latest" else chosen:
                tallies = (self._tally(same, key, axes) for same in _grouped(chosen, attrgetter("version")))
                windows[name] = Window(reduce(add, tallies), min(block.at for block in chosen))
        return windows

    def _tally(self, blocks: list[Block], version: str, axes: Sequence[Axis]) -> Tally:
        tally = reduce(add, (Tally.from_bytes(block.tally) for block in blocks))
        if blocks[0].version == version:
            return tally
        return rebinned(tally, msgspec.msgpack.decode(self.axes[blocks[0].version], type=list[Axis]), axes)

    def _last_day(self, now: float) -> list[Block]:
        return [block for block in self.hours if block.at > now - DAY]

    def _recent(self, now: float) -> list[Block]:
        return [block for block in self.latest if block.at > now - LONGEST_WINDOW]


def _key(version: Version, packed_axes: bytes) -> str:
    """A number alone would not do: once a backup is restored, a version with other bins may be given it again."""
    return f"{version.number}-{zlib.crc32(packed_axes):08x}"


def _grouped(blocks: Iterable[Block], key: Callable[[Block], Hashable]) -> list[list[Block]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[key(block)].append(block)
    return list(groups.values())


def _newest(blocks: Iterable[Block]) -> list[Block]:
    """The fewest newest blocks that hold `LATEST_ROWS`, newest first."""
    kept, rows = [], 0.0
    for block in sorted(blocks, key=attrgetter("at"), reverse=True):
        if rows >= LATEST_ROWS:
            break
        kept.append(block)
        rows += block.rows
    return kept


def _joined(blocks: Iterable[Block]) -> list[Block]:
    """Small neighbours become one."""
    kept: list[Block] = []
    for block in blocks:
        if kept and kept[-1].rows + block.rows <= BLOCK_ROWS:
            kept[-1] += block
        else:
            kept.append(block)
    return kept
