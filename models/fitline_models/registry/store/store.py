"""Changes the store. Writers take no locks: each change creates the next numbered object, and one rival wins."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fitline_models.core.errors import ConflictError, InputError, StoreError
from fitline_models.core.text import quote, without_secrets
from fitline_models.model.version import Fit, Version
from fitline_models.registry.job import Job
from fitline_models.registry.store.codec import UnusableError, checksum, encode
from fitline_models.registry.store.entries import Action, Candidate, Hold, LogEntry, Manifest, ranges_of
from fitline_models.registry.store.folder import FolderObjects
from fitline_models.registry.store.names import is_name
from fitline_models.registry.store.objects import DiskFullError, Objects, is_abandoned, timestamp, unique_id
from fitline_models.registry.store.reader import ModelState, StoreReader, key_of, model_folder, no_such_model
from fitline_models.registry.store.watching import announce

DEFAULT_LOCATION = "./models/artifacts"


class Store(StoreReader):
    """Keeps models in a folder or under an s3:// URL; by default FITLINE_STORE, or else ./models/artifacts."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        super().__init__(*_open(os.fspath(location or os.environ.get("FITLINE_STORE") or DEFAULT_LOCATION)))

    @property
    def folder(self) -> Path | None:
        """Returns the store's folder, or None on S3."""
        return Path(self.location) if isinstance(self.objects, FolderObjects) else None

    def publish(
        self, name: str, fit: Fit, *, live: bool = True, columns: Sequence[str] = (), origin: Job | None = None
    ) -> Version:
        """Stores the next version, and if `live` promotes it without the gate. One job never stores two versions."""
        state, fit_id, stored, record = self.look_up(name), unique_id(), encode(fit), fit.record
        identity = state.identity
        if origin and origin.identity not in (None, identity):
            raise ConflictError(f"{quote(name)} was deleted after this job was submitted, so nothing was stored.")
        self.names()  # Refuses to start a new store where one has vanished.
        self.objects.put(key_of(name, "fit", fit_id), [stored])
        summary = fit_id, checksum(stored), record.target.name, record.metrics, record.rows, tuple(columns)
        while True:
            if origin and (number := self.version_of_job(state, origin)):
                self.objects.delete(key_of(name, "fit", fit_id))
                return self.load(name, number)
            manifest = Manifest(state.last_number + 1, timestamp(), *summary, origin.id if origin else None)
            if self.objects.create(key_of(name, "version", manifest.number), encode(manifest)):
                break
            state = self.look_up(name)
        self._had_models = True
        if self.look_up(name).identity != identity:  # The removal may have taken its fit, or missed it.
            for key in (key_of(name, "version", manifest.number), key_of(name, "fit", fit_id)):
                self.objects.delete(key)
            raise ConflictError(f"{quote(name)} was deleted while this version was being stored. Train it again.")
        announce(self.objects, name)
        with suppress(StoreError):  # The version is stored, whatever becomes of the tidying.
            self._remove_abandoned_fits(state)
        if live:
            self.promote(name, manifest.number, "Published.")
        return Version(name, manifest.number, manifest.created_at, fit, identity)

    def hold(self, name: str, number: int, reason: str) -> None:
        """Records why the gate kept a version from going live."""
        self.objects.create(key_of(name, "held", number), encode(Hold(reason)))

    def promote(self, name: str, number: int, reason: str | None = None) -> None:
        """Makes a version live, unless it cannot be loaded."""
        self.read(name, number)
        while True:
            state = self.state(name)
            on_trial = state.candidate and state.candidate.version == number
            why = reason or ("Promoted the candidate." if on_trial else "Promoted on request.")
            if self.promote_from(state, number, why):
                return

    def promote_from(self, state: ModelState, number: int, reason: str) -> bool:
        """Makes a version live, or returns False if the model's log has grown since `state` was read."""
        if state.number(number) == state.live and not self.last_rollback(state):
            return True
        return self._append(replace(state, live=number), "promote", number, reason)

    def rollback(
        self, name: str, reason: str | None = None, from_version: int | None = None, to_version: int | None = None
    ) -> int:
        """Makes the previously live version live again, and returns its number.

        `from_version` and `to_version` are what a user confirmed. If either no longer holds, nothing changes.
        """
        while True:
            state = self._settled_state(name)
            if from_version not in (None, state.live):
                raise ConflictError(
                    f"Version {from_version} of {quote(name)} is not live, so nothing was rolled back. "
                    f"The live version is {state.live or 'none'}."
                )
            if (earlier := self.previous_live(state)) is None:
                raise ConflictError(
                    f"{quote(name)} has no earlier live version to roll back to. "
                    f"To choose one, run: fitline promote {name}:VERSION"
                )
            if to_version not in (None, earlier):
                raise ConflictError(
                    f"A rollback of {quote(name)} would now return to version {earlier}, not {to_version}, "
                    "so nothing was rolled back."
                )
            number = self.read(name, earlier).number
            why = reason or f"Rolled back from version {state.live}."
            if self._append(replace(state, live=number), "rollback", number, why):
                return number

    def set_candidate(self, name: str, number: int, percent: float = 0.0, reason: str | None = None) -> None:
        """Puts a version on trial, in place of any other. It ends when it goes live, is stopped or is deleted."""
        if not 0 <= percent <= 100:
            raise InputError(f"The percent cannot be {percent:g}. Give a number from 0 to 100.")
        target, candidate = self.read(name, number).fit.record.target.name, Candidate(number, float(percent))
        why = reason or f"Candidate, {f'answering {percent:g}% of requests' if percent else 'in the shadow'}."
        while (state := self._settled_state(name)).candidate != candidate:
            if state.live in (None, state.number(number)):
                problem = f"version {number} is live" if state.live else "none is live"
                raise ConflictError(f"A candidate runs beside the live version of {quote(name)}, but {problem}.")
            if state.manifest and state.manifest.target != target:
                raise ConflictError(
                    f"Version {number} predicts {quote(target)} and the live version {quote(state.manifest.target)}, "
                    "so it cannot be the candidate."
                )
            if self._append(replace(state, candidate=candidate), "candidate", number, why):
                return

    def stop_candidate(self, name: str, reason: str | None = None) -> int | None:
        """Ends the trial, and returns the version that was on it, if any."""
        while candidate := (state := self._settled_state(name)).candidate:
            why = reason or "Stopped the candidate."
            if self._append(replace(state, candidate=None), "stop", candidate.version, why):
                return candidate.version
        return None

    def delete(self, name: str, number: int) -> None:
        def chosen(state: ModelState) -> list[int]:
            if state.number(number) == state.live:
                raise ConflictError(
                    f"Version {number} of {quote(name)} is live, so it cannot be deleted. "
                    "Promote another version or roll back first."
                )
            return [number]

        self._delete(name, chosen)

    def prune(self, name: str, keep: int) -> list[int]:
        """Deletes old versions and returns their numbers.

        The newest `keep` stay, with the live one, the candidate and the one that a rollback would return to.
        """

        def chosen(state: ModelState) -> list[int]:
            in_use = state.live, state.candidate and state.candidate.version, self.previous_live(state)
            return [each for each in state.versions[: max(0, len(state.versions) - keep)] if each not in in_use]

        return self._delete(name, chosen)

    def delete_model(self, name: str, latest_version: int | None = None) -> None:
        """Removes a model, unless it has a version after `latest_version`, the newest that a user confirmed.

        One empty object stays, which keeps the numbers taken. Repeating the call finishes an interrupted removal.
        """
        if not (is_name(name) and self._remove(name, latest_version)):
            raise no_such_model(name, self._other_models(name))
        while self.look_up(name).exists:  # A version that was published meanwhile may have lost its fit.
            self._remove(name)

    def _remove(self, name: str, latest_version: int | None = None) -> bool:
        """Marks a model as removed and deletes its objects. Returns whether it had any."""
        folder = model_folder(name)
        names, files, state = set(self.objects.list(folder)), self.objects.sizes(folder).keys(), self.look_up(name)
        mark = f"removed-{state.last_number}-{state.log_length}"
        if not names:
            return False
        if state.newer_log:
            raise UnusableError(state.error)
        if latest_version is not None and (newest := max(state.versions, default=0)) > latest_version:
            raise ConflictError(f"{quote(name)} has gained version {newest} meanwhile, so nothing was deleted.")
        self.objects.create(f"{folder}/{mark}", b"")
        announce(self.objects, name)
        self.objects.map(self.objects.delete, [f"{folder}/{each}" for each in names & files - {mark}])
        self.objects.map(self.objects.delete_folder, [f"{folder}/{each}" for each in names - files])
        return bool(files - {mark})  # Some servers go on listing a folder that has been emptied.

    def _delete(self, name: str, choose: Callable[[ModelState], list[int]]) -> list[int]:
        """Deletes the chosen versions. It is logged like a promotion, so that of two rivals only one wins."""
        while numbers := choose(state := self._settled_state(name)):
            after = replace(state, deleted=state.deleted | {*numbers})
            try:
                if state.candidate and state.candidate.version in numbers:
                    self.stop_candidate(name, "Deleted the candidate.")
                elif self._append(after, "delete", numbers[-1], "Deleted on request."):
                    break
            except DiskFullError:  # The log cannot grow, so neither can a rival promote.
                for number in numbers:
                    self.objects.create(f"{model_folder(name)}/deleted-{number}", b"")
                announce(self.objects, name)
                break
        self.objects.map(lambda number: self._free(name, number), numbers)
        return numbers

    def _free(self, name: str, number: int) -> None:
        self.objects.delete(key_of(name, "held", number))
        with suppress(UnusableError):  # With no manifest to name it, the fit goes later, as abandoned.
            self.objects.delete(key_of(name, "fit", self.manifest(name, number).fit_id))

    def _settled_state(self, name: str) -> ModelState:
        """Returns the model's state, or raises if its log does not say what is live."""
        state = self.state(name)
        if state.live is None and state.error:
            raise UnusableError(state.error)
        return state

    def _append(self, after: ModelState, action: Action, number: int, reason: str) -> bool:
        """Logs a change and the state that it leaves. Returns False if a rival has taken its place in the log."""
        if after.newer_log:
            raise UnusableError(after.error)
        candidate = after.candidate if after.candidate and after.candidate.version != after.live else None
        entry = LogEntry(action, number, reason, after.live, ranges_of(after.deleted), candidate)
        if won := self.objects.create(key_of(after.name, "log", after.log_length + 1), encode(entry)):
            announce(self.objects, after.name)
        return won

    def _remove_abandoned_fits(self, state: ModelState) -> None:
        """Deletes the fits left by writers that were killed while publishing or deleting."""
        old = {fit_id for fit_id in state.fit_ids if is_abandoned(fit_id)}
        if old and len(state.fit_ids) > len(state.versions):
            manifests = self.objects.map(lambda number: self.manifest(state.name, number), state.versions)
            for fit_id in old - {manifest.fit_id for manifest in manifests}:
                self.objects.delete(key_of(state.name, "fit", fit_id))


def _open(location: str) -> tuple[Objects, str]:
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        folder = Path(location).expanduser().absolute()
        return FolderObjects(folder), str(folder)
    if scheme != "s3" or {"", ".", ".."} & set(rest.rstrip("/").split("/")) or {"?", "#"} & set(rest):
        shown = location if scheme == "s3" else without_secrets(location)
        advice = "Give a folder or s3://BUCKET/PREFIX, or a service's address to a command that does not serve."
        raise InputError(f"{quote(shown)} cannot be the store. {advice}")
    from fitline_models.registry.store.s3 import S3Objects  # A folder needs no S3 client.

    return S3Objects(location.rstrip("/")), location.rstrip("/")
