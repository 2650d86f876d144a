"""The small objects in a model's folder. Each is created once and never changes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from fitline_models.core.tags import stored_as
from fitline_models.model.record import RowCounts, Scores
from fitline_models.registry.store.objects import now, unique_id

Action = Literal["promote", "rollback", "delete", "candidate", "stop"]
Spans = tuple[tuple[int, int], ...]


@stored_as("Manifest")
@dataclass(frozen=True)
class Manifest:
    """A version exists once this does. It outlasts the version's deletion, which keeps the number taken."""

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
    """Why the gate kept a version from going live."""

    reason: str


@stored_as("Candidate")
@dataclass(frozen=True)
class Candidate:
    """A version on trial. It predicts beside the live one, and answers `percent` of the requests that name none."""

    version: int
    percent: float = 0.0


@stored_as("LogEntry")
@dataclass(frozen=True)
class LogEntry:
    """One change, and the state that it leaves, so that readers need only the last entry."""

    action: Action
    version: int
    reason: str
    live: int | None
    deleted: Spans
    candidate: Candidate | None = None
    at: str = field(default_factory=now)
    id: str = field(default_factory=unique_id)  # Tells apart two writers of the same change.


def spans_of(numbers: Collection[int]) -> Spans:
    """The first and last of each run. Old versions are mostly deleted in order, so there are few."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    return tuple((run[0][1], run[-1][1]) for run in (list(pairs) for _, pairs in runs))


def numbers_in(spans: Spans) -> frozenset[int]:
    return frozenset(number for first, last in spans for number in range(first, last + 1))


def trail(log: Iterable[LogEntry]) -> list[int]:
    """The versions that led to the live one, which is last. A rollback undoes its part of the trail."""
    versions: list[int] = []
    for entry in log:
        if entry.action == "promote":
            versions.append(entry.version)
        elif entry.action == "rollback":
            while versions and versions[-1] != entry.version:
                versions.pop()
    return versions
