"""Reading the store. Nothing here writes, not even a folder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from fitline_models.errors import NotFoundError, StoreError
from fitline_models.store.codec import Content, DamagedError, NewerFormatError, UnusableError, checksum, decode
from fitline_models.store.entries import Hold, LogEntry, Manifest, numbers_in
from fitline_models.store.names import folder_of, is_name, name_in
from fitline_models.store.objects import ForbiddenError, Objects
from fitline_models.text import listing, nearest, quote, quoted
from fitline_models.version.version import Fit, Version

_FILE = re.compile(r"(version|log|held)-([1-9][0-9]*)\.json|(fit)-([0-9a-f]+)\.json")


def key_of(name: str, kind: Literal["version", "log", "held", "fit"], which: int | str) -> str:
    return f"models/{folder_of(name)}/{kind}-{which}.json"


@dataclass(frozen=True)
class ModelState:
    """One model at one moment. Two states are equal only if nothing changed between them."""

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

    @property
    def last_number(self) -> int:
        return max((0, *self.versions, *self.deleted))

    @property
    def exists(self) -> bool:
        return bool(self.versions or self.error)

    def number(self, asked: int | None) -> int:
        """The version that is meant: the live one unless another is asked for."""
        if asked is None and self.error:
            raise UnusableError(self.error)
        number = self.live if asked is None else asked
        if number is None:
            raise NotFoundError(
                f"{quote(self.name)} has no live version. Name a version, or run: "
                f"fitline promote {self.name}:{self.versions[-1]}"
            )
        if number not in self.versions:
            problem = "was deleted" if number in self.deleted else "does not exist"
            latest = listing([str(each) for each in reversed(self.versions)]) or "none"
            raise NotFoundError(f"Version {number} of {quote(self.name)} {problem}. It has {latest}.")
        return number


def no_such_model(name: str, names: Sequence[str]) -> NotFoundError:
    if close := nearest(name, names):
        advice = f"Did you mean {quote(close)}?"
    else:
        advice = f"The store has {quoted(names)}." if names else "Train one with: fitline train"
    return NotFoundError(f"There is no model {quote(name)}. {advice}")


class Catalogue:
    def __init__(self, objects: Objects, location: str) -> None:
        self.objects = objects
        self.location = location
        self._had_models = False

    def names(self) -> list[str]:
        """Every name that was ever used. Manifests are never removed, so this never shrinks to nothing."""
        names = sorted(filter(None, map(name_in, self.objects.list("models"))))
        if self._had_models and not names:
            raise StoreError(
                f"The store {self.location} has vanished: it held models, and now holds none. Mount or restore it."
            )
        return names

    def models(self) -> list[ModelState]:
        return [state for state in self.survey(self.names()) if state.exists]

    def survey(self, names: Iterable[str]) -> Sequence[ModelState]:
        """The states of many models. One that may not be read does not hide the others."""

        def look_up(name: str) -> ModelState:
            try:
                return self.look_up(name)
            except ForbiddenError as error:
                return ModelState(name, error=str(error))

        return self.objects.map(look_up, names)

    def state(self, name: str) -> ModelState:
        """Raises `NotFoundError` unless the model has a version."""
        if is_name(name) and (state := self.look_up(name)).exists:
            return state
        raise no_such_model(name, [each for each in self.names() if each != name])

    def look_up(self, name: str) -> ModelState:
        """Takes one listing and two small reads, however long the model's history is."""
        state = self._logged_state(name)
        if state.live is None or state.error:
            return state
        try:
            return replace(state, manifest=self.manifest(name, state.live))
        except UnusableError as error:
            return replace(state, error=str(error))

    def load(self, name: str, number: int | None = None) -> Version:
        """The live version, unless another is asked for."""
        number = self.state(name).number(number)
        manifest, what = self.manifest(name, number), _version_name(name, number)
        stored = self.objects.get(key_of(name, "fit", manifest.fit_id))
        if stored is None:
            self.state(name).number(number)  # It may have been deleted a moment ago.
            raise DamagedError(what, "its fit is missing")
        fit = decode(Fit, stored, what)
        if checksum(stored) != manifest.fit_sha256:
            raise DamagedError(what)
        return Version(name, number, manifest.created_at, fit)

    def manifest(self, name: str, number: int) -> Manifest:
        return self._read(Manifest, key_of(name, "version", number), _version_name(name, number))

    def held(self, state: ModelState, number: int) -> str | None:
        """Why the gate kept a version from going live, if it did and the version is not live now."""
        if number in state.held and number != state.live:
            with suppress(UnusableError):
                return self._read(Hold, key_of(state.name, "held", number), "The gate's reason").reason
        return None

    def log(self, state: ModelState) -> list[LogEntry]:
        """Oldest first, without the entries that are damaged."""

        def read(position: int) -> LogEntry | None:
            with suppress(UnusableError):
                return self._log_entry(state.name, position)
            return None

        return list(filter(None, self.objects.map(read, range(1, state.log_length + 1))))

    def version_of_job(self, name: str, job: str, numbers: Iterable[int]) -> int | None:
        """Which of these versions a job published."""
        for number in numbers:
            with suppress(UnusableError):
                if self.manifest(name, number).job == job:
                    return number
        return None

    def _logged_state(self, name: str) -> ModelState:
        files = self._files(name)
        length = max(map(int, files["log"]), default=0)
        live, deleted, problem, newer = None, frozenset[int](), None, False
        for position in sorted(map(int, files["log"]), reverse=True):
            try:
                entry = self._log_entry(name, position)
            except NewerFormatError as error:
                problem, newer = str(error), True
                break
            except DamagedError as error:
                problem = problem or f"{error} To choose what is live, run: fitline promote {name}:VERSION"
            else:
                live, deleted = entry.live, numbers_in(entry.deleted)
                break
        # A listing that overlaps a publication may show the log's entry and miss the manifest before it.
        numbers = {*map(int, files["version"]), *([live] if live else [])}
        self._had_models |= bool(numbers)
        return ModelState(
            name,
            live=None if problem else live,
            versions=tuple(sorted(numbers - deleted)),
            error=problem,
            newer_log=newer,
            deleted=deleted,
            held=frozenset(map(int, files["held"])),
            fit_ids=frozenset(files["fit"]),
            log_length=length,
        )

    def _files(self, name: str) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for match in filter(None, map(_FILE.fullmatch, self.objects.list(f"models/{folder_of(name)}"))):
            files[match[1] or match[3]].append(match[2] or match[4])
        return files

    def _log_entry(self, name: str, position: int) -> LogEntry:
        return self._read(LogEntry, key_of(name, "log", position), f"Entry {position} of {quote(name)}'s log")

    def _read(self, kind: type[Content], key: str, what: str) -> Content:
        if (stored := self.objects.get(key)) is None:
            raise DamagedError(what, f"{key} is missing")
        return decode(kind, stored, what)


def _version_name(name: str, number: int) -> str:
    return f"Version {number} of {quote(name)}"
