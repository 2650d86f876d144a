"""How much of a model's journal is kept."""

import os
from contextlib import suppress

import msgspec

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_models.monitoring.paths import ModelPaths

DAY = 86_400_000_000  # In microseconds.
_DAYS, _MEGABYTES = "FITLINE_JOURNAL_DAYS", "FITLINE_JOURNAL_MB"
_KEY = "retention.json"


class Retention(msgspec.Struct, frozen=True):
    """It bounds the predictions, and apart from them the true values. With either at 0, nothing is added."""

    days: float = 90
    megabytes: float = 1024
    given: bool = False  # By this process's environment.

    @staticmethod
    def from_environment() -> "Retention":
        default, given = Retention(), bool(os.environ.get(_DAYS) or os.environ.get(_MEGABYTES))
        return Retention(_setting(_DAYS, default.days), _setting(_MEGABYTES, default.megabytes), given)

    def in_force(self, home: ModelPaths) -> "Retention":
        """A process with no setting follows the last that had one, so it never trims what a server means to keep."""
        with suppress(msgspec.DecodeError):
            if not (self.given and self) and (stored := home.store.objects.get(home.key(_KEY))):
                return msgspec.json.decode(stored, type=Retention)
        return self or Retention()

    def announce(self, home: ModelPaths) -> None:
        if self.given and home.store.objects.get(home.key(_KEY)) != (stored := msgspec.json.encode(self)):
            home.store.objects.put(home.key(_KEY), [stored])

    def __bool__(self) -> bool:
        return bool(self.days and self.megabytes)

    @property
    def size(self) -> int:
        return int(self.megabytes * (1 << 20))

    def oldest(self, now: int) -> int:
        return max(0, now - int(self.days * DAY))


def _setting(name: str, default: float) -> float:
    given = os.environ.get(name) or str(default)
    try:
        if 0 <= float(given) < 1e9:
            return float(given)
    except ValueError:
        pass
    raise InputError(f"{name} cannot be {quote(given)}. Give a number, such as {default:g}, or 0 for no journal.")
