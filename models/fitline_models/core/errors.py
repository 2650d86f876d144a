"""Defines the errors that Fitline raises on purpose. Each message names the cause and the fix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fitline_models.core.tags import stored_as

MAX_FAULTS = 20


@stored_as("Remedy")
@dataclass(frozen=True)
class Remedy:
    """Offers a front end a way out: give this option this value. A flag's value is "true"."""

    option: str
    value: str


class FitlineError(Exception):
    """Every error that Fitline raises on purpose derives from this one."""

    remedies: tuple[Remedy, ...] = ()  # Alternatives: any one of them would do.

    def offering(self, *remedies: Remedy) -> Self:
        self.remedies = remedies
        return self


class InputError(FitlineError, ValueError):
    """The data or the options are wrong."""


class UnreadableError(InputError):
    """The bytes are not a table or a document at all."""


class TooLargeError(InputError):
    """The input is past a stated limit of size."""


class DivergedError(InputError):
    """A textbook optimizer's loss grew without bound."""


class NotFoundError(FitlineError, LookupError):
    """There is no such model, version or job."""


class ConflictError(FitlineError):
    """The store's present state does not allow this change."""


class StoreError(FitlineError):
    """The store cannot be read or written, or what it holds is damaged."""


@stored_as("Fault")
@dataclass(frozen=True, slots=True)
class Fault:
    """Holds one wrong value. `row` counts from 0, and is None for an option or a whole column."""

    row: int | None
    field: str
    message: str

    def __str__(self) -> str:
        place = "" if self.row is None else f"row {self.row}, "
        return f'{place}"{self.field}": {self.message}'


class InvalidValuesError(InputError):
    """Lists wrong values with their rows and fields. The first `MAX_FAULTS` are kept, and `count` is of them all."""

    def __init__(self, faults: Iterable[Fault], message: str | None = None, count: int = 0) -> None:
        found = tuple(faults)
        self.faults, self.count = found[:MAX_FAULTS], max(count, len(found))
        super().__init__(message or fault_list([str(each) for each in self.faults], self.count))

    @classmethod
    def of_option(cls, option: str, message: str) -> Self:
        """Returns the error for one option or column, whose message says all."""
        return cls([Fault(None, option, message)], message)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.faults, str(self)), vars(self)


def fault_list(first: Sequence[str], count: int) -> str:
    """Writes one fault a line, and then how many are left out."""
    more = [f"And {count - len(first):,} more."] if count > len(first) else []
    return "\n".join([*first, *more])
