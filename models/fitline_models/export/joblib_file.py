"""Exports a version as a joblib file that needs only NumPy.

A pickled class is a reference to installed code, or else bytecode for one release of Python. This file
holds the source of Fitline's own reading and arithmetic instead, so it outlives upgrades of either.
"""

import hashlib
import inspect
import re
from importlib import import_module
from types import ModuleType
from typing import IO

import joblib

from fitline_models.export import standalone, unpacking
from fitline_models.model.version import Version

_PACKAGE = "fitline_models"
_IMPORT = re.compile(rf"^from ({_PACKAGE}[\w.]*) import (.*)", re.MULTILINE)


def write_joblib(version: Version, file: IO[bytes]) -> None:
    sources: dict[str, str] = {}
    _collect(standalone, sources)
    # Exports from different releases, and Fitline itself, can then be loaded side by side.
    package = "fitline_export_" + hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:12]
    parcel = {
        "name": version.name,
        "version": version.number,
        "model": standalone.plain(version.fit.model),
        "modules": {name.replace(_PACKAGE, package): text.replace(_PACKAGE, package) for name, text in sources.items()},
        "entry": standalone.__name__.replace(_PACKAGE, package),
        "unpacking": inspect.getsource(unpacking),
    }
    joblib.dump(standalone.ExportedModel(parcel), file, protocol=4)


def _collect(module: ModuleType, sources: dict[str, str]) -> None:
    """Adds a module after its packages, which are left empty, and after all that it imports."""
    if module.__name__ in sources:
        return
    if parent := module.__name__.rpartition(".")[0]:
        _collect(import_module(parent), sources)
    source = "" if hasattr(module, "__path__") else inspect.getsource(module)
    for origin, names in _IMPORT.findall(source):
        imported = import_module(origin)
        for each in (imported, *(getattr(imported, name, None) for name in names.split(", "))):
            if isinstance(each, ModuleType):
                _collect(each, sources)
    sources[module.__name__] = source
