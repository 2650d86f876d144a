"""The store keeps numbered versions that never change, and a log of which one is live."""

from fitline_models.registry.store.entries import Candidate
from fitline_models.registry.store.names import check_name, name_from
from fitline_models.registry.store.reader import ModelState
from fitline_models.registry.store.store import DEFAULT_LOCATION, Store
from fitline_models.registry.store.watching import Watcher

__all__ = ["DEFAULT_LOCATION", "Candidate", "ModelState", "Store", "Watcher", "check_name", "name_from"]
