"""Defines what a command may ask of a store, wherever that store is."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_models.registry.job import Changes, Promotion
from fitline_models.registry.store.documents import ModelDetail, ModelList
from fitline_models.registry.store.snapshot import Snapshot
from fitline_trainer.progress import Progress

if TYPE_CHECKING:
    from fitline_models.monitoring.documents import AccuracyReport, ActualsReceipt, Period
    from fitline_models.monitoring.writer import Recording


@dataclass(frozen=True)
class TrainingRequest:
    """Asks for a new version. With no recipe, it retrains `name`, and `reading` says how the files are laid out."""

    name: str | None
    sources: Sequence[Source]
    recipe: Recipe | None
    promote: Promotion
    scheduler: str | None
    reading: Mapping[str, Any] = field(default_factory=dict)


class Trained(NamedTuple):
    snapshot: Snapshot
    changes: Changes | None  # None if no version was live before.


class Client(Protocol):
    """Reads and changes a store, as `Store` describes. The local and the remote one raise the same errors."""

    location: str
    is_served: bool  # The store is a running service.

    def list_models(self) -> ModelList: ...
    def describe(self, name: str) -> ModelDetail: ...
    def snapshot(self, name: str, number: int | None = None, to_copy: bool = False) -> Snapshot: ...

    def record(self, name: str, number: int) -> object:
        """Returns the `VersionRecord`, or its JSON. Any reader may have it, even of a version it cannot download."""

    def train(self, request: TrainingRequest, progress: Progress) -> Trained: ...
    def add(self, snapshot: Snapshot, promote: Promotion, progress: Progress) -> Snapshot:
        """Stores another store's version under the next number, through the gate."""

    def promote(self, name: str, number: int, reason: str | None) -> None: ...
    def rollback(self, name: str, reason: str | None) -> int: ...
    def set_candidate(self, name: str, number: int, percent: float, reason: str | None) -> None: ...
    def stop_candidate(self, name: str, reason: str | None) -> int | None: ...
    def delete(self, name: str, number: int) -> None: ...
    def prune(self, name: str, keep: int) -> list[int]: ...
    def remove_model(self, name: str, latest_version: int | None) -> None: ...

    def journal(self, version: Version, enabled: bool) -> AbstractContextManager["Recording"]: ...
    def accuracy(self, name: str, period: "Period") -> "AccuracyReport": ...
    def add_actuals(
        self, name: str, sources: Sequence[Source], reading: Mapping[str, Any], progress: Progress
    ) -> "ActualsReceipt": ...
