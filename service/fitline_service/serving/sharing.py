"""The store as the service reads it: a wide version takes hundreds of megabytes to read, so readers share one."""

import os
import threading
from weakref import WeakValueDictionary

from fitline_models.model.version import Version
from fitline_models.registry.store import Store


class SharingStore(Store):
    """Reads one version at a time, and gives readers any that this process still holds, such as a live one."""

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
