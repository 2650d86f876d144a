"""Runs the map over parts on this machine's threads, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fitline_models.core.errors import FitlineError, InputError
from fitline_models.core.text import quote
from fitline_trainer.design.parallel import Item, Pool, Result, threads

CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # How long a cluster may be without any worker.
_TASKS_A_THREAD = 3  # Keeps workers busy, and bounds the results that wait to be fetched.


class Cluster:
    """Drives Dask's client directly, because joblib's backend cannot send each task to a chosen worker.

    A worker keeps what it has parsed, so every pass should give it the same pieces: an item's `home`, if it
    has one, is the index of its piece. That is only a preference. Any worker can read any piece again.
    """

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        workers = self._workers()
        names, most = sorted(workers), _TASKS_A_THREAD * sum(workers.values())
        waiting: deque[Any] = deque()
        try:
            for index, item in enumerate(items):
                preferred = [names[getattr(item, "home", index) % len(names)]]
                task = _Task(work, item)
                waiting.append(self._client.submit(task, pure=False, workers=preferred, allow_other_workers=True))
                if len(waiting) > most:
                    yield self._result(waiting.popleft())
            while waiting:
                yield self._result(waiting.popleft())
        finally:
            for future in waiting:
                future.release()

    def everywhere(self, chore: Callable[[], None]) -> None:
        """Runs on every worker that can still be reached."""
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(chore, on_error="ignore")

    def _workers(self) -> dict[str, int]:
        """Returns the threads of each worker, once there is one."""
        with self._explained():
            while not (workers := self._client.nthreads()):
                try:
                    self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
                except TimeoutError:
                    raise FitlineError(
                        f"The Dask scheduler at {self._address} has had no worker for {WORKER_SECONDS} s. "
                        f"Start one with: dask worker {self._address}"
                    ) from None
        return dict(workers)

    def _result(self, future: Any) -> Any:
        with self._explained():
            while not future.done():
                try:
                    future.exception(timeout=5)
                except TimeoutError:
                    self._workers()  # Dask would wait for ever for a new one.
            return future.result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        try:
            yield
        except KilledWorker:
            raise FitlineError(
                f"Several workers of {self._address} died on the same task. Check their logs and memory."
            ) from None
        except (CancelledError, CommClosedError):
            raise FitlineError(f"Lost the Dask scheduler at {self._address}. Train again once it is back.") from None


class _Task:
    """Hides a call from Dask, which would take apart tuples and dataclasses in search of its own objects."""

    def __init__(self, work: Callable[[Any], Any], item: Any) -> None:
        self._work, self._item = work, item

    def __call__(self) -> Any:
        return self._work(self._item)

    def __repr__(self) -> str:
        return "fitline"


@contextmanager
def open_pool(scheduler: str | None) -> Iterator[Pool]:
    if scheduler is None:
        with threads() as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'fitline[dask]'") from None
    try:
        client: Any = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise InputError(
            f"Cannot reach a Dask scheduler at {quote(scheduler)}. "
            "Check that it is running, and give its address like tcp://host:8786."
        ) from None
    try:
        yield Cluster(client, scheduler)
    finally:
        client.close()
