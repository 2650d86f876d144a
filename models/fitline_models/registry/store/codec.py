"""Writes frozen dataclasses as checksummed JSON, and reads them back bit for bit.

Reading builds only the dataclasses that the expected type is made of, so a file cannot run code.
The tags of those classes and the names of their fields are part of the format. A new field needs a default.
"""

import base64
import hashlib
import io
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from fitline_models.core.errors import StoreError
from fitline_models.core.tags import tag_of
from fitline_models.registry.store.migrations import upgraded

FORMAT = 3
_TAG = "@"
_NESTED = (list, dict)  # Most values are neither, and are spared a call.

Content = TypeVar("Content")

_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


class UnusableError(StoreError):
    """The store answered, but with something that cannot be used."""


class DamagedError(UnusableError):
    def __init__(self, what: str, problem: str = "its checksum does not match") -> None:
        super().__init__(f"{what} is damaged: {problem}. Restore it from a backup, or replace it.")


class NewerFormatError(UnusableError):
    def __init__(self, what: str, detail: str) -> None:
        super().__init__(f"{what} is in a newer format than this release reads ({detail}). Upgrade Fitline.")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def encode(content: object, edit: Callable[[Any], Any] = lambda same: same) -> bytes:
    """Returns one JSON document on two lines. The first holds the checksum of the second.

    Each dataclass, however deep, is stored as `edit` returns it.
    """
    body = json.dumps(_plain(content, edit), allow_nan=False, separators=(",", ":")).encode() + b"}\n"
    return f'{{"format": {FORMAT}, "sha256": "{_seal(FORMAT, body)}", "content":\n'.encode() + body


def decode(kind: type[Content], stored: bytes, what: str) -> Content:
    """Verifies, migrates and builds what `encode` wrote. `what` names the object in errors."""
    try:
        document = json.loads(stored)
        if document["format"] > FORMAT:
            raise NewerFormatError(what, f"format {document['format']}, not {FORMAT}")
        if document["format"] < 1 or document["sha256"] != _seal(document["format"], stored.partition(b"\n")[2]):
            raise DamagedError(what)
        content = _built(document["content"], _classes_in(kind), document["format"], what)  # type: ignore[arg-type]
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise DamagedError(what, "it is not a document that Fitline wrote") from error
    if not isinstance(content, kind):
        raise DamagedError(what, "it holds another kind of document")
    return content


def conforms(value: Any, hint: Any) -> bool:
    """Tells whether a decoded value has the annotated type throughout. `decode` takes that on trust."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if kind is Literal:
        return type(value) not in (np.ndarray, tuple) and value in parts
    if not isinstance(value, (int, float) if kind is float else kind):
        return False
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    if isinstance(value, dict):
        return all(conforms(key, parts[0]) and conforms(each, parts[1]) for key, each in value.items())
    if isinstance(value, tuple | frozenset):
        parts = parts if kind is tuple and parts[-1] is not ... else parts[:1] * len(value)
        return len(parts) == len(value) and all(map(conforms, value, parts))
    return not is_dataclass(value) or all(
        conforms(getattr(value, each.name), _hints(type(value))[each.name]) for each in fields(value) if each.init
    )


def _seal(written_in: int, body: bytes) -> str:
    """Returns a document's checksum. From format 3 it covers the format too, which decides how the body is read."""
    return checksum(body if written_in < 3 else b"%d" % written_in + body)


def _plain(value: Any, edit: Callable[[Any], Any]) -> Any:
    """Converts a value for JSON. Tuples become lists, and whatever else JSON lacks becomes a tagged object."""
    match value:
        case np.generic():
            return _plain(value.item(), edit)
        case float() if not math.isfinite(value):
            return {_TAG: "float", "value": repr(value)}
        case None | str() | int() | float():
            return value
        case tuple() | list():
            return [_plain(each, edit) for each in value]
        case frozenset():
            return {_TAG: "set", "value": _plain(sorted(value), edit)}
        case Mapping():
            return {_TAG: "map", "value": _plain(tuple(value.items()), edit)}
        case np.ndarray():
            np.save(npy := io.BytesIO(), value, allow_pickle=False)
            return {_TAG: "array", "value": base64.b64encode(npy.getvalue()).decode()}
    value = edit(value)
    stored = {each.name: _plain(getattr(value, each.name), edit) for each in fields(value) if each.init}
    return {_TAG: tag_of(type(value)), **stored}


def _built(value: Any, classes: Mapping[str, Any], written_in: int, what: str) -> Any:
    if isinstance(value, list):
        return tuple([_built(each, classes, written_in, what) if type(each) in _NESTED else each for each in value])
    if not isinstance(value, dict):
        return value
    tag = value.pop(_TAG)
    parts = {
        name: _built(each, classes, written_in, what) if type(each) in _NESTED else each for name, each in value.items()
    }
    match tag:
        case "float":
            return float(parts["value"])
        case "set":
            return frozenset(parts["value"])
        case "map":
            return dict(parts["value"])
        case "array":
            return np.load(io.BytesIO(base64.b64decode(parts["value"])), allow_pickle=False)
    if tag not in classes:
        raise NewerFormatError(what, f"it has a {tag}")
    parts = upgraded(tag, parts, written_in)
    if unknown := parts.keys() - classes[tag].__dataclass_fields__:  # Ignoring one could change predictions.
        raise NewerFormatError(what, f"it has {tag}.{min(unknown)}")
    return classes[tag](**parts)


@cache
def _classes_in(kind: type) -> Mapping[str, type]:
    """Returns every dataclass that a `kind` can hold, by tag."""
    classes: dict[str, type] = {}
    waiting: list[Any] = [kind]
    while waiting:
        hint = waiting.pop()
        if not (isinstance(hint, type) and is_dataclass(hint)):
            waiting += get_args(hint)
        elif tag_of(hint) not in classes:
            classes[tag_of(hint)] = hint
            waiting += _hints(hint).values()
    return classes
