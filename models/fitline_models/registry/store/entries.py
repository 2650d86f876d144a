"""Defines the small objects in a model's folder. Each is created once and never changes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from fitline_models.core.tags import stored_as
from fitline_models.model.record import RowCounts, Scores
from fitline_models.registry.store.objects import timestamp, unique_id

Action = Literal["promote", "rollback", "delete", "candidate", "stop"]
Ranges = tuple[tuple[int, int], ...]


@stored_as("Manifest")
@dataclass(frozen=True)
class Manifest:
    """Commits a version, and summarises it. It outlasts the version's deletion, which keeps the number taken."""

    number: int
    created_at: str
    fit_id: str
    fit_sha256: str
    target: str
    metrics: Scores
    rows: RowCounts
    columns: tuple[str, ...]  # Of the training table, used or not.
    job: str | None


@stored_as("Hold")
@dataclass(frozen=True)
class Hold:
    """Records why the gate kept a version from going live."""

    reason: str


@stored_as("Candidate")
@dataclass(frozen=True)
class Candidate:
    """Names a version that predicts beside the live one, and answers `percent` of the requests that name none."""

    version: int
    percent: float = 0.0


@stored_as("LogEntry")
@dataclass(frozen=True)
class LogEntry:
    """Records one change and the state that it leaves, so that readers need only the last entry."""

    action: Action
    version: int
    reason: str
    live: int | None
    deleted: Ranges
    candidate: Candidate | None = None
    at: str = field(default_factory=timestamp)
    id: str = field(default_factory=unique_id)  # Tells apart two writers of the same change.


def ranges_of(numbers: Collection[int]) -> Ranges:
    """Returns the first and last of each run of consecutive numbers."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    return tuple((run[0][1], run[-1][1]) for run in (list(pairs) for _, pairs in runs))


def numbers_in(ranges: Ranges) -> frozenset[int]:
    return frozenset(number for first, last in ranges for number in range(first, last + 1))


def promotion_stack(log: Iterable[LogEntry]) -> list[int]:
    """Replays the log as a stack, whose top is live: a promotion pushes its version, and a rollback pops."""
    versions: list[int] = []
    for entry in log:
        if entry.action == "promote":
            versions.append(entry.version)
        elif entry.action == "rollback":
            while versions and versions[-1] != entry.version:
                versions.pop()
    return versions
