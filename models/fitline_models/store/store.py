"""Changing the store. Writers take no locks: each change is the creation of the next numbered object."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fitline_models.errors import ConflictError, InputError, StoreError
from fitline_models.store.catalogue import Catalogue, ModelState, key_of
from fitline_models.store.codec import UnusableError, checksum, encode
from fitline_models.store.entries import Action, Hold, LogEntry, Manifest, spans_of, trail
from fitline_models.store.folder import FolderObjects
from fitline_models.store.objects import Objects, is_abandoned, now, unique_id
from fitline_models.store.watching import announce
from fitline_models.text import quote
from fitline_models.version.version import Fit, Version

DEFAULT_LOCATION = "./models/artifacts"
BY_REQUEST = "Promoted on request."


@dataclass(frozen=True)
class Origin:
    """The job that a version comes from. However often it publishes, it gets one version."""

    job: str
    after: int  # The model's last number when the job was submitted.

    def candidates(self, state: ModelState) -> range:
        return range(self.after + 1, state.last_number + 1)


class Store(Catalogue):
    """A folder or an s3:// URL. With no location, FITLINE_STORE or else ./models/artifacts."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        super().__init__(*_open(os.fspath(location or os.environ.get("FITLINE_STORE") or DEFAULT_LOCATION)))

    @property
    def folder(self) -> Path | None:
        """None for a store on S3."""
        return Path(self.location) if isinstance(self.objects, FolderObjects) else None

    def publish(
        self, name: str, fit: Fit, *, live: bool = True, columns: Sequence[str] = (), origin: Origin | None = None
    ) -> Version:
        """Stores the next version. It knows no gate: `live` promotes it whatever it is like."""
        state, fit_id, stored, record = self.look_up(name), unique_id(), encode(fit), fit.record
        self.names()  # Refuses to start a new store where one has vanished.
        self.objects.put(key_of(name, "fit", fit_id), [stored])
        summary = fit_id, checksum(stored), record.target.name, record.metrics, record.rows, tuple(columns)
        while True:
            if origin and (number := self.version_of_job(name, origin.job, origin.candidates(state))):
                self.objects.delete(key_of(name, "fit", fit_id))
                return self.load(name, number)
            manifest = Manifest(state.last_number + 1, now(), *summary, origin.job if origin else None)
            if self.objects.create(key_of(name, "version", manifest.number), encode(manifest)):
                break
            state = self.look_up(name)
        self._had_models = True
        announce(self.objects, name)
        with suppress(StoreError):  # The version is stored, whatever becomes of the tidying.
            self._remove_abandoned_fits(state)
        if live:
            self.promote(name, manifest.number, "Published.")
        return Version(name, manifest.number, manifest.created_at, fit)

    def hold(self, name: str, number: int, reason: str) -> None:
        """Records why the gate kept a version from going live."""
        self.objects.create(key_of(name, "held", number), encode(Hold(reason)))

    def promote(self, name: str, number: int, reason: str | None = None) -> None:
        """Makes a version live, unless it cannot be loaded."""
        self.load(name, number)
        while not self.promote_from(self.state(name), number, reason or BY_REQUEST):
            pass

    def promote_from(self, state: ModelState, number: int, reason: str) -> bool:
        """False, and nothing is done, if the model's log has grown since `state` was read."""
        return state.number(number) == state.live or self._append(state, "promote", number, reason)

    def rollback(self, name: str, reason: str | None = None) -> int:
        """Makes live the version that was live before this one, and returns its number."""
        while True:
            state = self._settled_state(name)
            earlier = [n for n in trail(self.log(state)) if n != state.live and n in state.versions]
            if not earlier:
                raise ConflictError(
                    f"{quote(name)} has no earlier live version to roll back to. "
                    f"To choose one, run: fitline promote {name}:VERSION"
                )
            self.load(name, earlier[-1])
            if self._append(state, "rollback", earlier[-1], reason or f"Rolled back from version {state.live}."):
                return earlier[-1]

    def delete(self, name: str, number: int) -> None:
        """A deletion takes its turn in the same log as promotions, so that of two rivals only one wins."""
        while True:
            state = self._settled_state(name)
            if state.number(number) == state.live:
                raise ConflictError(
                    f"Version {number} of {quote(name)} is live, so it cannot be deleted. "
                    "Promote another version or roll back first."
                )
            if self._append(state, "delete", number, "Deleted on request."):
                break
        self.objects.delete(key_of(name, "held", number))
        with suppress(UnusableError):  # With no manifest to name it, the fit goes later, as abandoned.
            self.objects.delete(key_of(name, "fit", self.manifest(name, number).fit_id))

    def _settled_state(self, name: str) -> ModelState:
        """A state in which it is known what is live."""
        state = self.state(name)
        if state.live is None and state.error:
            raise UnusableError(state.error)
        return state

    def _append(self, state: ModelState, action: Action, number: int, reason: str) -> bool:
        if state.newer_log:
            raise UnusableError(state.error)
        live, deleted = (state.live, state.deleted | {number}) if action == "delete" else (number, state.deleted)
        entry = LogEntry(action, number, reason, live, spans_of(deleted))
        if won := self.objects.create(key_of(state.name, "log", state.log_length + 1), encode(entry)):
            announce(self.objects, state.name)
        return won

    def _remove_abandoned_fits(self, state: ModelState) -> None:
        """Those of writers that were killed while publishing or deleting."""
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
        raise InputError(f"{quote(location)} cannot be a store. Give a folder, or s3://BUCKET/PREFIX.")
    from fitline_models.store.s3 import S3Objects  # A folder needs no S3 client.

    return S3Objects(location.rstrip("/")), location.rstrip("/")
