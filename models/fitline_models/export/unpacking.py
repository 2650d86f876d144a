"""Runs when a joblib export is loaded. It travels in the export as source, and imports no Fitline."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def unpack(parcel: dict[str, Any]) -> Any:
    """Installs the parcel's modules, in its order, under a package name that only their like share."""
    for name, source in parcel["modules"].items():
        if name in sys.modules:
            continue
        module = sys.modules[name] = ModuleType(name)
        try:
            exec(compile(source, f"<{name}>", "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return import_module(parcel["entry"]).ExportedModel(parcel)
