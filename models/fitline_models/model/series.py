"""Describes a table whose dates step evenly: how it steps, how it was tested, and what the pictures show of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.tags import stored_as
from fitline_models.core.text import fold
from fitline_models.model.frequency import DAY, Frequency

Key = str | float | None  # One column's value for a series.
Rival = Literal["last_season", "last_value", "mean"]


@stored_as("Series")
@dataclass(frozen=True)
class Series:
    """Describes a series. Its backtest fits the rows up to each origin, and predicts `horizon` steps."""

    date: str  # The feature.
    keys: tuple[str, ...]  # The features that tell one series from another, if the table holds several.
    frequency: Frequency
    last: float  # The latest date.
    season: int  # The steps that "last season repeated" goes back. 1 where the rows show no whole cycle.
    horizon: int
    origins: int  # 0 if nothing was held out.
    closed: tuple[int, ...] = ()  # The season's slots that never have a row, such as nights or Sundays.
    absent_is_zero: bool = False  # Training gave absent rows a target of 0.

    @property
    def dates_in_horizon(self) -> int:
        return max(1, round(self.horizon * (1 - len(self.closed) / self.season)))

    def next_dates(self, periods: int) -> Floats:
        seasons = -(-periods // (self.season - len(self.closed)))
        dates = self.frequency.after(self.last, seasons * self.season)
        return dates[~np.isin(self.frequency.slots(dates, self.season), self.closed)][:periods]


@stored_as("StepError")
@dataclass(frozen=True)
class StepError:
    ahead: int  # In steps. Over a long horizon, it is the last of several that are taken together.
    mase: float


@stored_as("ScaledErrors")
@dataclass(frozen=True)
class ScaledErrors:
    """Holds a backtest's mean absolute scaled errors (MASE), in which each series counts equally.

    A series' scale is its mean absolute change in one season. One that never changes is not judged.
    """

    mase: float
    by_step: tuple[StepError, ...]
    rivals: dict[Rival, float]  # The MASE of each simple forecast,
    best_rival: Rival  # and which has the least.
    series: int  # How many were judged,
    better: int  # and how many of them beat that rival.


@stored_as("Course")
@dataclass(frozen=True)
class DatedTotals:
    """Holds the target by date, added up over the table's series. It is users' data, so it is bounded."""

    dates: tuple[float, ...]
    actual: tuple[float, ...]
    predicted: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """Holds one column of a timeline's members, dictionary-encoded."""

    codes: Ints
    values: tuple[Any, ...]

    def code_of(self, value: Key) -> int | None:
        return self._folded.get(fold(value) if isinstance(value, str) else value)

    @cached_property
    def _folded(self) -> dict[Key, int]:
        return {fold(each) if isinstance(each, str) else each: code for code, each in enumerate(self.values)}


@stored_as("Timeline")
@dataclass(frozen=True, eq=False)
class Timeline:
    """Records which series a version has, and what it keeps of their past."""

    members: tuple[tuple[Key, ...], ...]  # Each running series' values of the keys, and then of `fixed`.
    history: DatedTotals | None  # With the published fit. None with --no-points.
    backtests: tuple[DatedTotals, ...]  # One for each origin, from a fit that saw only earlier rows.
    fixed: tuple[str, ...] = ()  # The features that never change within a series, such as a store's region.
    ended: dict[tuple[Key, ...], float] = field(default_factory=dict)  # The last date of each other series, by key.
    # [origins, members, dates ahead]: the backtest's actual minus predicted, or NaN. Totals' intervals need it.
    errors: NDArray[np.float32] | None = None
    worst: dict[tuple[Key, ...], float] = field(default_factory=dict)  # The few greatest MASE, by key.
    scaled_errors: Floats | None = None  # Each member's MASE.
    recent: NDArray[np.float32] | None = None  # [members, recent_dates]: the target, or NaN. None with --no-points.
    recent_dates: tuple[float, ...] = ()

    def columns(self, series: Series) -> dict[str, KeyColumn]:
        """Returns the members by column: the keys, and then `fixed`."""
        return dict(zip((*series.keys, *self.fixed), self._columns, strict=True))

    @cached_property
    def _columns(self) -> list[KeyColumn]:
        def encoded(cells: Sequence[Key]) -> KeyColumn:
            codes: dict[Key, int] = {}
            return KeyColumn(np.array([codes.setdefault(each, len(codes)) for each in cells]), tuple(codes))

        return [encoded(cells) for cells in zip(*self.members, strict=True)]


def series_name(key: Sequence[Key]) -> str:
    """Spells a series' key for a message, such as `north, 12`."""
    return ", ".join(f"{each:.15g}" if isinstance(each, float) else each or "" for each in key)


def iso_dates(dates: Floats) -> list[str]:
    """Spells dates as ISO text, with a time of day if any has one."""
    seconds = np.round(dates * DAY).astype(np.int64)
    return list(np.datetime_as_string(seconds.astype("datetime64[s]"), "s" if (seconds % DAY).any() else "D").tolist())
