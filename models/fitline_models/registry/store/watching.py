"""Detects changes to a store with one short listing, however many models there are.

After each change its writer leaves a note in `changes/`, named for the model. Notes are only hints: a
watcher also rereads the models in turn, which finds what a killed writer or a restored backup changed.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from fitline_models.core.errors import StoreError
from fitline_models.registry.store.names import folder_of, name_in
from fitline_models.registry.store.objects import Objects, unique_id
from fitline_models.registry.store.reader import ModelState, StoreReader

KEPT_NOTES = 64
TRUSTED_SECONDS = 600.0  # A writer may be killed before it moves a token, so an unmoved one is trusted only so long.
_TOKEN_KEY = "changes/latest"
_NOTE = re.compile(r"([0-9]{12})-[0-9a-f]+-(.+)")


class ChangeToken:
    """Signals changes by one small object that writers replace, so that polling S3 costs a read and not a listing."""

    def __init__(self, objects: Objects, key: str) -> None:
        self._objects, self._key = objects, key
        self._seen: bytes | None = None
        self._trusted_until = 0.0

    def move(self) -> None:
        if self._objects.billed:
            with suppress(StoreError):  # The change itself is made, and readers will come round to it.
                self._objects.put(self._key, [unique_id().encode()])

    @contextmanager
    def looking(self) -> Iterator[bool]:
        """Yields whether anything may have changed since the last such block that ended without an error."""
        found = self._objects.get(self._key) if self._objects.billed else None
        moved = not self._objects.billed or found != self._seen or time.monotonic() >= self._trusted_until
        yield moved
        if moved:
            self._seen, self._trusted_until = found, time.monotonic() + TRUSTED_SECONDS


def _notes(objects: Objects) -> list[re.Match[str]]:
    return list(filter(None, map(_NOTE.fullmatch, objects.list("changes"))))


def announce(objects: Objects, name: str) -> None:
    """Tells watchers that a model has changed."""
    with suppress(StoreError):  # The change itself is made, and watchers will come round to it.
        notes = _notes(objects)
        position = int(notes[-1][1]) + 1 if notes else 1
        objects.create(f"changes/{position:012}-{unique_id()}-{folder_of(name)}", b"")
        ChangeToken(objects, _TOKEN_KEY).move()
        for note in notes[: 1 - KEPT_NOTES]:
            objects.delete(f"changes/{note[0]}")


class Watcher:
    """Keeps every model's state current. One thread polls; any may read `models`, which is replaced whole."""

    def __init__(self, store: StoreReader, round_step: float = 2.0) -> None:
        """Prepares to poll. Every `round_step` seconds, the next model in turn is reread though it has no note."""
        self.models: Mapping[str, ModelState] = {}
        self._store, self._round_step = store, round_step
        self._token = ChangeToken(store.objects, _TOKEN_KEY)
        self._seen: set[str] | None = None
        self._round: list[str] = []
        self._next_step = 0.0

    def poll(self) -> set[str]:
        """Returns the models that appeared, changed or went since the last poll; at first, all of them.

        If the store is out of reach or has vanished, it raises `StoreError` and `models` stays as it was.
        """
        with self._token.looking() as moved:
            return self._follow_notes() if moved else set()

    def _follow_notes(self) -> set[str]:
        notes = {note[0]: name_in(note[2]) for note in _notes(self._store.objects)}
        if self._seen is None or (self._seen and self._seen.isdisjoint(notes)):  # Notes may have been missed.
            names = {*self._store.names(), *self.models}
            self._next_step = time.monotonic() + self._round_step
        else:
            names = {name for note, name in notes.items() if name and note not in self._seen}
            names |= self._next_in_round()
        states = self._store.survey(names)
        changed = {s.name: s for s in states if self.models.get(s.name) != (s if s.exists else None)}
        if not all(state.exists for state in changed.values()):
            self._seen = None
            self._store.names()  # Raises if it is the whole store that went, and so will the next poll.
        if changed:
            self.models = {name: s for name, s in sorted({**self.models, **changed}.items()) if s.exists}
        self._seen = set(notes)
        return set(changed)

    def _next_in_round(self) -> set[str]:
        if time.monotonic() < self._next_step:
            return set()
        self._round = self._round or sorted({*self._store.names(), *self.models})
        self._next_step = time.monotonic() + self._round_step
        return {self._round.pop()} if self._round else set()
