"""Defines the map over parts, and runs it on this machine's threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Protocol, TypeVar

from joblib import cpu_count
from joblib.parallel import ThreadingBackend
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(Protocol):
    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yields results in the order of the items, so that sums over them come out the same on every pool."""


class ThreadPool:
    """Drives joblib's threads directly: `Parallel` polls every 10 ms, which is longer than most passes take."""

    def __init__(self, backend: Any, threads: int) -> None:
        self._backend, self._threads = backend, threads

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if len(items) == 1 or self._threads == 1:
            yield from map(work, items)
            return
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(self._backend.submit(partial(work, item)))
            if len(waiting) > 2 * self._threads:  # Bounds the results that are held at once.
                yield self._backend.retrieve_result_callback(waiting.popleft().get())
        for task in waiting:
            yield self._backend.retrieve_result_callback(task.get())


@cache
def _libraries() -> Any:
    return ThreadpoolController()


@contextmanager
def threads() -> Iterator[Pool]:
    """Yields a pool with a thread for each core. BLAS gets one each, as its own would only compete with them."""
    count, backend = cpu_count(), ThreadingBackend()
    if count > 1:
        backend.configure(count)
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield ThreadPool(backend, count)
    finally:
        backend.terminate()
