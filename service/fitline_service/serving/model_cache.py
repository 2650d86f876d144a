"""Holds the models that one worker has loaded, kept in step with the store by one thread."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from weakref import WeakValueDictionary

from fitline_models.core.errors import ConflictError, Fault, InvalidValuesError, NotFoundError, StoreError
from fitline_models.core.text import quoted
from fitline_models.model.version import Version
from fitline_models.registry.store import ModelState, Store, Watcher
from fitline_models.registry.store.codec import UnusableError
from fitline_models.registry.store.reader import no_such_model
from fitline_service.problems import problem_of
from fitline_service.serving.inference import LoadedModel

POLL_SECONDS = 0.25
S3_POLL_SECONDS = 1.5  # On S3, where each look is a read: $0.70 a month for each worker.
RETRY_SECONDS = 2.0
CATCH_UP_SECONDS = 2.5  # The longest that a request waits for another thread or worker to finish what it has begun.
MAX_PINNED_VERSIONS = 64  # Versions that are not live stay loaded until this many others have been.

log = logging.getLogger(__name__)


class SharingStore(Store):
    """Reads one version at a time, and shares any that this process still holds: a wide one takes hundreds of MB."""

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        super().__init__(location)
        self._reading = threading.Lock()
        self._held: WeakValueDictionary[tuple[str, int, str], Version] = WeakValueDictionary()

    def load(self, name: str, number: int | None = None) -> Version:
        number = self.state(name).number(number)
        key = name, number, self.manifest(name, number).fit_id
        if version := self._held.get(key):
            return version
        with self._reading:
            version = self._held[key] = self._held.get(key) or self.read(name, number)
            return version


class ModelCache:
    """Holds the loaded versions. A new one replaces the old only once it has loaded."""

    def __init__(self, store: Store, default_model: str | None) -> None:
        self._store, self._default_model = store, default_model
        self._watcher = Watcher(store)
        self._live: dict[str, LoadedModel] = {}
        self._loaded_from: dict[str, str] = {}  # Each live model's fit, which a restored backup may change.
        self.candidates: dict[str, tuple[LoadedModel, float]] = {}  # With their percents, once they have loaded.
        self._pinned: dict[tuple[str, int], LoadedModel] = {}
        self._due: dict[str, float] = {}  # The models still to load, and when to try.
        self._errors: dict[str, str] = {}
        self._polled, self._wake = threading.Condition(), threading.Event()
        self._polls = 0
        self._watching = self._listed = self._asked = False
        self._log_once = lru_cache(maxsize=1024)(log.error)
        self.store_error: str | None = None
        self.write_error: str | None = None  # Of this worker's last write, if it failed.

    def start(self) -> None:
        """Starts the watching thread, after any fork. Until then, every call takes a fresh look at the store."""
        self._watching = True
        threading.Thread(target=self._watch, name="model cache", daemon=True).start()

    @property
    def ready(self) -> bool:
        """Tells whether the store has been read once. In a later outage, the loaded models still serve."""
        self._look_if_unwatched()
        return self._listed

    def states(self) -> Mapping[str, ModelState]:
        self._look_if_unwatched()
        return self._watcher.models

    def live_versions(self) -> dict[str, int]:
        """Returns the version that a request for each model would get."""
        logged = {name: state.live for name, state in self.states().items() if state.live}
        return logged | {name: model.version.number for name, model in self._live.copy().items()}

    def problems(self) -> dict[str, str]:
        """Returns, by model, why its live version or its candidate is not being served."""
        return self._errors.copy()

    def has_share(self, live: LoadedModel) -> bool:
        """Tells whether a candidate answers some of this version's requests."""
        return bool((entry := self.candidates.get(live.version.name)) and entry[1])

    def loaded(self, name: str | None, number: int | None = None) -> LoadedModel | None:
        """Returns what `predictor` would, if that takes no look at the store."""
        self._asked, states = True, self._watcher.models
        if name is None:
            name = self._default_model or (next(iter(states)) if len(states) == 1 else "")
        live = self._live.get(name)
        if number is None or (live and number == live.version.number):
            return live
        if (candidate := self.candidates.get(name)) and number == candidate[0].version.number:
            return candidate[0]
        return self._pinned.get((name, number)) if (state := states.get(name)) and number in state.versions else None

    def predictor(self, name: str | None, number: int | None = None) -> LoadedModel:
        """Returns the default model's live version, unless another model or version is named."""
        self._look_if_unwatched()
        if name is None:
            name = self._default_model or self._only_name()
        if model := self.loaded(name, number):
            return model
        if self.store_error:  # Asking the store again would only tie up a thread.
            if self._listed and name not in self._watcher.models:
                raise no_such_model(name, list(self._watcher.models))
            raise StoreError(self.store_error)
        try:
            return self._fetch(name, number)
        except StoreError as error:
            self.report(error)
            raise

    def catch_up(self) -> None:
        """Waits, briefly, until this worker has seen what the store holds now."""
        if self._watching and not self.store_error:
            with self._polled:
                wanted = self._polls + 2  # The poll under way may have begun too early.
                self._polled.wait_for(lambda: self._reached(wanted), CATCH_UP_SECONDS if self._listed else 30.0)

    @contextmanager
    def changing(self) -> Iterator[Store]:
        """Lends the store for a write, so that this worker's next answers show its effect, or why it failed."""
        try:
            yield self._store
        except UnusableError as error:  # The store is sound, but not the version that was asked for.
            raise ConflictError(str(error)) from error
        except StoreError as error:
            self.write_error = str(error)
            raise
        self.write_error = None
        self.catch_up()

    def report(self, error: Exception) -> None:
        """Logs an error of the store the first time that it is met."""
        if isinstance(error, StoreError) and not self.store_error:
            self._log_once("%s", str(error))

    def _reached(self, polls: int) -> bool:
        if self._polls < polls:
            self._wake.set()
        return self._polls >= polls

    def _only_name(self) -> str:
        if len(self._watcher.models) != 1:
            self.catch_up()
        match list(self._watcher.models):
            case [name]:
                return name
            case [] if self.store_error:
                raise StoreError(self.store_error)
            case []:
                raise NotFoundError("The store has no model yet. Train one with: fitline train")
            case names:
                advice = f"Name a model: the store has {quoted(names)}. Or serve with --default-model."
                raise InvalidValuesError([Fault(None, "model", advice)])

    def _fetch(self, name: str, number: int | None) -> LoadedModel:
        """Loads a version that is not live, or a live one that the watching thread has yet to reach."""
        model = LoadedModel(self._store.load(name, number))
        if number is None:
            model = self._live.setdefault(name, model)
            self._due.setdefault(name, 0.0)  # It may have been deleted while it loaded.
            return model
        self._pinned[name, number] = model
        for oldest in list(self._pinned)[:-MAX_PINNED_VERSIONS]:
            self._pinned.pop(oldest, None)
        return model

    def _look_if_unwatched(self) -> None:
        if not self._watching:
            with self._polled:
                self._poll()

    def _watch(self) -> None:
        while True:
            self._wake.clear()
            self._poll()
            with self._polled:
                self._polls += 1
                self._polled.notify_all()
            self._wake.wait(S3_POLL_SECONDS if self._store.objects.billed else POLL_SECONDS)

    def _poll(self) -> None:
        changed: set[str] = set()
        if problem := _attempt(lambda: changed.update(self._watcher.poll())):
            if not self.store_error:  # The wording may differ from one try to the next.
                log.error("%s Loaded models keep serving.", problem)
            self.store_error = problem
            return
        if self.store_error:
            log.info("The store can be read again.")
            self.write_error = None
        self.store_error, self._listed = None, True
        for key in [key for key in list(self._pinned) if key[0] in changed]:
            self._pinned.pop(key, None)
        self._due |= dict.fromkeys(changed, 0.0)
        # A large store loads a little at each poll, models in use first, so that it holds up no promotion.
        # While requests are coming it loads very little, and a request fetches any model that it needs.
        now, share, self._asked = time.monotonic(), 0.02 if self._asked and self._watching else 0.5, False
        due = [name for name, when in self._due.copy().items() if when <= now]
        for name in sorted(due, key=lambda name: name not in self._live):
            if name not in self._live and time.monotonic() > now + share * POLL_SECONDS:
                break
            self._swap(name)

    def _swap(self, name: str) -> None:
        problem = _attempt(lambda: self._load_live(name))
        if trouble := _attempt(lambda: self._load_candidate(name)):
            problem = problem or f"The candidate is not running. {trouble}"
        if problem:
            if name not in self._errors:
                self._log_once("%s", problem)
            self._errors[name], self._due[name] = problem, time.monotonic() + RETRY_SECONDS
        else:
            self._errors.pop(name, None)
            del self._due[name]

    def _load_live(self, name: str) -> None:
        state = self._watcher.models.get(name)
        if (live := self._live.get(name)) and state and live.version.identity != state.identity:
            del self._live[name]  # A deleted model does not stand in for a new one that fails to load.
        if state and state.error:
            raise StoreError(state.error)
        if not (state and state.manifest):
            self._live.pop(name, None)
            self._loaded_from.pop(name, None)
        elif self._loaded_from.get(name) != state.manifest.fit_id:
            self._live[name] = LoadedModel(self._store.load(name, state.live))
            self._loaded_from[name] = state.manifest.fit_id

    def _load_candidate(self, name: str) -> None:
        state, running = self._watcher.models.get(name), self.candidates.get(name)
        wanted = state.candidate if state else None
        if wanted and running and running[0].version.number == wanted.version:
            self.candidates[name] = running[0], wanted.percent
            return
        self.candidates.pop(name, None)
        if wanted:
            self.candidates[name] = LoadedModel(self._store.load(name, wanted.version)), wanted.percent


def _attempt(action: Callable[[], None]) -> str | None:
    """Runs the action, and returns what went wrong if anything did. Nothing may end the watching thread."""
    try:
        action()
    except Exception as error:
        return problem_of(error).detail
    return None
