"""What joining the journal to the true values comes to. It is kept in the store, for the next reader."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from fitline_models.core.errors import StoreError
from fitline_models.monitoring.entries import Expectation, Gap, Shadowed
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.sums import Misses

_KEY = "accuracy.json"


class Day(msgspec.Struct, frozen=True):
    """What one version predicted on one day, in the shadow or not."""

    day: int  # Since 1970, in UTC.
    version: int
    shadow: bool
    predictions: int
    misses: Misses  # Of those that have a true value.
    baseline: Misses  # Of the version's constant guess, on the same rows.


class PairedErrors(msgspec.Struct, frozen=True):
    """The live version and the candidate, on the rows that both predicted and that have a true value."""

    live: Misses = Misses()
    candidate: Misses = Misses()
    baseline: Misses = Misses()
    excess: Misses = Misses()  # Half of |candidate's miss| - |live version's miss|.

    def __add__(self, other: "PairedErrors") -> "PairedErrors":
        return PairedErrors(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Miss(msgspec.Struct, frozen=True):
    id: str
    version: int
    prediction: float
    actual: float


class Summary(msgspec.Struct, kw_only=True):
    made: int  # When, in microseconds.
    took: int = 0
    journal: str = ""  # Digests of the listings that it was made from, and of whatever else decides it.
    question: str = ""
    expectations: dict[int, Expectation] = {}
    days: list[Day] = []
    shadowed: Shadowed | None = None
    duel: PairedErrors = PairedErrors()
    actuals: int = 0
    unmatched: int = 0
    worst: list[Miss] = []
    gaps: list[Gap] = []
    damaged: list[str] = []

    def days_of(self, version: int) -> list[Day]:
        return [day for day in self.days if day.version == version]


def total(days: Iterable[Day]) -> tuple[int, Misses, Misses]:
    """The predictions, misses and baseline of several days."""
    predictions, misses, baseline = 0, Misses(), Misses()
    for day in days:
        predictions, misses, baseline = predictions + day.predictions, misses + day.misses, baseline + day.baseline
    return predictions, misses, baseline


def stored_summary(home: ModelPaths) -> Summary | None:
    try:
        return msgspec.json.decode(home.store.objects.get(home.key(_KEY)) or b"", type=Summary)
    except msgspec.DecodeError:  # It can always be made again.
        return None


def store_summary(home: ModelPaths, summary: Summary) -> None:
    with suppress(StoreError):  # A store that is read-only can still be reported on.
        if home.exists():
            home.store.objects.put(home.key(_KEY), [msgspec.json.encode(summary)])
