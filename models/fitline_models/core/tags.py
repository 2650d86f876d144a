"""Pins the names under which the store writes classes, so that a class can be renamed freely."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_ATTRIBUTE = "_stored_as"


def stored_as(tag: str) -> Callable[[Class], Class]:
    def pin(kind: Class) -> Class:
        setattr(kind, _ATTRIBUTE, tag)
        return kind

    return pin


def tag_of(kind: type) -> str:
    """Returns the name under which a class is stored. A subclass needs one of its own."""
    if _ATTRIBUTE not in vars(kind):
        raise NotImplementedError(f"{kind.__name__} cannot be stored: give it a tag with @stored_as.")
    return str(vars(kind)[_ATTRIBUTE])
