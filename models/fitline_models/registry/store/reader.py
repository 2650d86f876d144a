"""Reads the store. Nothing here writes, not even a folder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from fitline_models.core.errors import NotFoundError, StoreError
from fitline_models.core.text import listing, nearest, quote, quoted
from fitline_models.model.version import Fit, Version
from fitline_models.registry.job import Job
from fitline_models.registry.store.codec import Content, DamagedError, NewerFormatError, UnusableError, checksum, decode
from fitline_models.registry.store.entries import Candidate, Hold, LogEntry, Manifest, numbers_in, promotion_stack
from fitline_models.registry.store.names import folder_of, is_name, name_in
from fitline_models.registry.store.objects import ForbiddenError, Objects

_NAMES_CHECKED = 12  # The most models that are looked up in order to suggest one.
_NUMBER = "[1-9][0-9]*"
# `deleted-N` and `removed-N-K` are empty, so that a full disk takes them. Their names say all.
_FILE = re.compile(
    rf"(version|log|held)-({_NUMBER})\.json|(fit)-([0-9a-f]+)\.json|(deleted)-({_NUMBER})|(removed)-([0-9]+-[0-9]+)"
)


def model_folder(name: str) -> str:
    return f"models/{folder_of(name)}"


def key_of(name: str, kind: Literal["version", "log", "held", "fit"], which: int | str) -> str:
    return f"{model_folder(name)}/{kind}-{which}.json"


@dataclass(frozen=True)
class ModelState:
    """Describes one model at one moment. Two states are equal only if nothing changed between them."""

    name: str
    live: int | None = None
    versions: tuple[int, ...] = ()  # Ascending, without the deleted ones.
    manifest: Manifest | None = None  # The live version's.
    error: str | None = None  # Why the live version cannot be told, or its manifest cannot be read.
    deleted: frozenset[int] = frozenset()
    held: frozenset[int] = frozenset()
    fit_ids: frozenset[str] = frozenset()
    log_length: int = 0
    newer_log: bool = False  # A later release has written to the log, so this one must not.
    candidate: Candidate | None = None
    # Numbers go on after a whole model is removed. The versions and log entries up to these were its.
    removed_versions: int = 0
    removed_entries: int = 0

    @property
    def identity(self) -> str:
        """Tells this model from a removed one of the same name: the number of its first version."""
        return str(self.removed_versions + 1)

    @property
    def last_number(self) -> int:
        return max((self.removed_versions, *self.versions, *self.deleted))

    @property
    def exists(self) -> bool:
        return bool(self.versions or self.error)

    def number(self, asked: int | None) -> int:
        """Resolves a version's number, where None means the live one. Raises if there is no such version."""
        if asked is None and self.error:
            raise UnusableError(self.error)
        number = self.live if asked is None else asked
        if number is None:
            raise NotFoundError(
                f"{quote(self.name)} has no live version. Name a version, or run: "
                f"fitline promote {self.name}:{self.versions[-1]}"
            )
        if number not in self.versions:
            problem = "was deleted" if 0 < number <= self.last_number else "does not exist"
            latest = listing([str(each) for each in reversed(self.versions)]) or "none"
            raise NotFoundError(f"Version {number} of {quote(self.name)} {problem}. It has {latest}.")
        return number


def no_such_model(name: str, names: Sequence[str]) -> NotFoundError:
    if close := nearest(name, names):
        advice = f"Did you mean {quote(close)}?"
    else:
        advice = f"The store has {quoted(names)}." if names else "Train one with: fitline train"
    return NotFoundError(f"There is no model {quote(name)}. {advice}")


class StoreReader:
    def __init__(self, objects: Objects, location: str) -> None:
        self.objects = objects
        self.location = location
        self._had_models = False

    def names(self) -> list[str]:
        """Returns every name that was ever used. A removed model leaves a mark, so this never shrinks to nothing."""
        had_models = self._had_models  # Another thread may store the first one after the listing.
        names = sorted(filter(None, map(name_in, self.objects.list("models"))))
        if had_models and not names:
            raise StoreError(
                f"The store {self.location} has vanished: it held models, and now holds none. Mount or restore it."
            )
        return names

    def models(self) -> list[ModelState]:
        return [state for state in self.survey(self.names()) if state.exists]

    def survey(self, names: Iterable[str]) -> Sequence[ModelState]:
        """Returns the states of many models. One that may not be read does not hide the others."""

        def look_up(name: str) -> ModelState:
            try:
                return self.look_up(name)
            except ForbiddenError as error:
                return ModelState(name, error=str(error))

        return self.objects.map(look_up, names)

    def state(self, name: str) -> ModelState:
        """Returns a model's state, or raises `NotFoundError` if it has no version."""
        if is_name(name) and (state := self.look_up(name)).exists:
            return state
        raise no_such_model(name, self._other_models(name))

    def has(self, name: str, identity: str) -> bool:
        """Tells whether a model still exists, with one small read. Raises if the store has vanished."""
        if self.objects.get(key_of(name, "version", identity)) is not None:
            self._had_models = True
            return True
        self.names()
        state = self.look_up(name)  # Its first manifest may only be lost.
        return state.exists and state.identity == identity

    def look_up(self, name: str) -> ModelState:
        """Returns a name's state, even with no model. It takes one listing and two reads, however long the log."""
        state = self._logged_state(name)
        if state.live is None or state.error:
            return state
        try:
            return replace(state, manifest=self.manifest(name, state.live))
        except UnusableError as error:
            return replace(state, error=str(error))

    def load(self, name: str, number: int | None = None) -> Version:
        """Returns a version, by default the live one. A subclass may answer from memory."""
        return self.read(name, number)

    def read(self, name: str, number: int | None = None) -> Version:
        """Reads and verifies a version's stored bytes, as any other process would have to."""
        state = self.state(name)
        number = state.number(number)
        manifest, what = self.manifest(name, number), _version_name(name, number)
        stored = self.objects.get(key_of(name, "fit", manifest.fit_id))
        if stored is None:
            self.state(name).number(number)  # It may have been deleted a moment ago.
            raise DamagedError(what, "its fit is missing")
        fit = decode(Fit, stored, what)
        if checksum(stored) != manifest.fit_sha256:
            raise DamagedError(what)
        return Version(name, number, manifest.created_at, fit, state.identity)

    def manifest(self, name: str, number: int) -> Manifest:
        return self._read(Manifest, key_of(name, "version", number), _version_name(name, number))

    def held(self, state: ModelState, number: int) -> str | None:
        """Returns why the gate kept a version from going live, if it did and the version is not live now."""
        if number in state.held and number != state.live:
            with suppress(UnusableError):
                return self._read(Hold, key_of(state.name, "held", number), "The gate's reason").reason
        return None

    def log(self, state: ModelState) -> list[LogEntry]:
        """Returns the log, oldest first, without the entries that are damaged."""

        def read(position: int) -> LogEntry | None:
            with suppress(UnusableError):
                return self._log_entry(state.name, position)
            return None

        entries = self.objects.map(read, range(state.removed_entries + 1, state.log_length + 1))
        return [entry for entry in entries if entry and entry.version > state.removed_versions]

    def last_rollback(self, state: ModelState) -> LogEntry | None:
        """Returns the rollback that made the live version live, if nothing has been promoted since."""
        for position in range(state.log_length, state.removed_entries, -1):
            with suppress(UnusableError):
                if (entry := self._log_entry(state.name, position)).action in ("promote", "rollback"):
                    return entry if entry.action == "rollback" and entry.live == state.live else None
        return None

    def previous_live(self, state: ModelState) -> int | None:
        """Returns the version that a rollback would make live."""
        earlier = reversed(promotion_stack(self.log(state)))
        return next((each for each in earlier if each != state.live and each in state.versions), None)

    def version_of_job(self, state: ModelState, job: Job) -> int | None:
        """Returns the version that a job published, if any."""
        for number in range(job.after + 1, state.last_number + 1):
            with suppress(UnusableError):
                if self.manifest(state.name, number).job == job.id:
                    return number
        return None

    def _other_models(self, name: str) -> list[str]:
        """Returns the other models' names for a message. Only those that it can show are checked to exist."""
        names = [each for each in self.names() if each != name]
        likely = {*names[:_NAMES_CHECKED], nearest(name, names)}
        gone = {state.name for state in self.survey(filter(None, likely)) if not state.exists}
        return [each for each in names if each not in gone]

    def _logged_state(self, name: str) -> ModelState:
        files = self._files(name)
        marks = (tuple(map(int, mark.split("-"))) for mark in files["removed"])
        removed_versions, removed_entries = max(marks, default=(0, 0))
        positions = sorted((each for each in map(int, files["log"]) if each > removed_entries), reverse=True)
        last, problem, newer = None, None, False
        for position in positions:
            try:
                last = self._log_entry(name, position)
                break
            except NewerFormatError as error:
                problem, newer = str(error), True
                break
            except DamagedError as error:
                problem = problem or f"{error} To choose what is live, run: fitline promote {name}:VERSION"
        if last and last.version <= removed_versions:  # Its writer was overtaken by the removal.
            last = None
        live, candidate = (last.live, last.candidate) if last else (None, None)
        deleted = numbers_in(last.deleted if last else ()) | ({*map(int, files["deleted"])} - {live})
        # A listing that overlaps a publication may show the log's entry and miss the manifest before it.
        numbers = {*map(int, files["version"]), *([live] if live else [])}
        self._had_models |= bool(numbers)
        return ModelState(
            name,
            live=None if problem else live,
            versions=tuple(sorted(each for each in numbers - deleted if each > removed_versions)),
            error=problem,
            newer_log=newer,
            deleted=deleted,
            held=frozenset(map(int, files["held"])),
            fit_ids=frozenset(files["fit"]),
            log_length=max([removed_entries, *positions]),
            candidate=candidate if candidate and not problem and candidate.version not in deleted else None,
            removed_versions=removed_versions,
            removed_entries=removed_entries,
        )

    def _files(self, name: str) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for match in filter(None, map(_FILE.fullmatch, self.objects.list(model_folder(name)))):
            kind, which = filter(None, match.groups())
            files[kind].append(which)
        return files

    def _log_entry(self, name: str, position: int) -> LogEntry:
        return self._read(LogEntry, key_of(name, "log", position), f"Entry {position} of {quote(name)}'s log")

    def _read(self, kind: type[Content], key: str, what: str) -> Content:
        if (stored := self.objects.get(key)) is None:
            raise DamagedError(what, f"{key} is missing")
        return decode(kind, stored, what)


def _version_name(name: str, number: int) -> str:
    return f"Version {number} of {quote(name)}"
