"""Whether a table is a series: a date that steps evenly, once for each row or for each member of some keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.arrays import Floats, Ints, Mask
from fitline_models.rows import Rows
from fitline_models.terms.features import Feature, NumberFeature
from fitline_models.version.series import DAY, Frequency, Series
from fitline_trainer.data.dataset import Block
from fitline_trainer.data.subset import Subset, join

ORIGINS = 4
_FEWEST_DATES = 10
_LATEST_DATES, _LATEST_ROWS = 5_000, 50_000  # Only so many are looked at.
_FILLED = 0.5  # At least this share of the steps have a date, and of a date's members a row.
_STRAY = 0.02  # Of the dates or rows may be off the grid or repeated, as when the clocks change.
_MOST_KEYS = 3


@dataclass(frozen=True)
class Stepping:
    """A series as training sees it. Places are among the features."""

    series: Series
    date: int
    number: int  # The date's place among the numbers.
    keys: tuple[int, ...]
    first: float
    origins: tuple[float, ...]  # Between two dates, in rising order. Each stretch after one is predicted.
    kinds: tuple[str, ...]  # Of all the features.

    def dates(self, rows: Rows) -> Floats:
        return rows.numbers[:, self.number]

    def members(self, rows: Rows) -> Floats:
        """[rows, keys]: the values, or the codes of the labels, that tell each row's series."""
        columns = _columns(self.kinds, rows)
        return np.array([columns[at] for at in self.keys], float).reshape(len(self.keys), len(rows)).T


def find_series(subset: Subset, features: Sequence[Feature]) -> Stepping | None:
    numbers = [(at, each) for at, each in enumerate(features) if isinstance(each, NumberFeature)]
    for number, (at, feature) in enumerate(numbers):
        if feature.kind != "date" or feature.nullable:
            continue
        dates = subset.total(partial(_LatestDates.of, number)).dates
        if len(dates) < _FEWEST_DATES or not (frequency := _frequency(dates)):
            continue
        rows_a_date = subset.rows * frequency.days / (feature.high - feature.low)
        since = dates[-int(np.clip(_LATEST_ROWS / rows_a_date, 3, len(dates)))]
        latest = join(subset.where(partial(_since, number, since), 0).total(lambda block: [block])).rows
        kinds = tuple(each.kind for each in features)
        if (keys := _keys(_columns(kinds, latest), at)) is not None:
            steps = round((feature.high - feature.low) / frequency.days) + 1
            season, horizon = _season_and_horizon(frequency, steps, len(dates))
            names = tuple(features[key].name for key in keys)
            series = Series(feature.name, names, frequency, float(dates[-1]), season, horizon, ORIGINS)
            firsts = len(dates) - horizon * np.arange(ORIGINS, 0, -1)
            origins = tuple(((dates[firsts - 1] + dates[firsts]) / 2).tolist())
            return Stepping(series, at, number, keys, feature.low, origins, kinds)
    return None


@dataclass(frozen=True)
class _LatestDates:
    dates: Floats

    @staticmethod
    def of(number: int, block: Block) -> "_LatestDates":
        return _LatestDates(np.unique(block.rows.numbers[:, number])[-_LATEST_DATES:])

    def __add__(self, other: "_LatestDates") -> "_LatestDates":
        return _LatestDates(np.union1d(self.dates, other.dates)[-_LATEST_DATES:])


def _since(number: int, date: float, block: Block) -> Mask:
    return block.rows.numbers[:, number] >= date


def _frequency(dates: Floats) -> Frequency | None:
    """Months come first, as they differ in length, and business days before the days that they are a part of."""
    days = np.floor(dates + 1e-9).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    day, left = (days - months).astype(int) + 1, ((months + 1) - days).astype(int)
    candidates = []
    if min(np.ptp(day), np.ptp(left)) <= 4:  # A month's first or last working day moves about that much.
        usual = 31 if np.ptp(left) < np.ptp(day) or left.max() <= 1 else int(np.median(day))
        candidates.append(Frequency("month", _commonest(np.diff(months).astype(int)), usual))
    seconds = _commonest(np.round(np.diff(dates) * DAY).astype(int))
    if seconds == DAY and np.is_busday(days).all():
        candidates.append(Frequency("business day"))
    for frequency in (each for each in [*candidates, Frequency("second", seconds)] if each.size):
        gaps = np.diff(frequency.steps(dates))
        whole = np.maximum(np.round(gaps), 1)
        if np.mean(np.abs(gaps - whole) > 0.15) <= _STRAY and np.mean(whole == 1) >= _FILLED:
            return frequency
    return None


def _commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _columns(kinds: Sequence[str], rows: Rows) -> list[Floats | Ints]:
    numbers, labels = iter(rows.numbers.T), iter(rows.labels)
    return [next(labels).codes if kind == "category" else next(numbers) for kind in kinds]


def _keys(columns: Sequence[Floats | Ints], date: int) -> tuple[int, ...] | None:
    """The fewest columns that leave one row for each date. A key's values recur on most dates, unlike a measure's."""

    def refined(groups: Ints, column: Floats | Ints) -> Ints:
        codes = np.unique(column, return_inverse=True)[1]
        return np.asarray(np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1])

    keys: list[int] = []
    members: Ints = np.zeros(len(columns[date]), np.int64)
    cells = refined(members, columns[date])
    dates = cells.max() + 1
    while cells.max() + 1 < (1 - _STRAY) * len(cells):
        whole = (at for at, each in enumerate(columns) if at not in (date, *keys) and (each == np.round(each)).all())
        tried = ((at, refined(members, columns[at]), refined(cells, columns[at])) for at in whole)
        recurring = [each for each in tried if each[2].max() + 1 >= _FILLED * dates * (each[1].max() + 1)]
        if len(keys) == _MOST_KEYS or not recurring:
            return None
        at, members, cells = max(recurring, key=lambda each: (each[2].max(), -each[1].max()))
        keys.append(at)
    return tuple(sorted(keys))


def _season_and_horizon(frequency: Frequency, steps: int, dates: int) -> tuple[int, int]:
    """The cycle that a person would repeat, and how far ahead such a series is usually forecast, both in steps."""
    if frequency.days < 1:
        cycles, ahead = [7.0, 1.0], 14.0
    elif frequency.days < 7:
        cycles, ahead = [7.0], 28.0
    else:
        cycles, ahead = [365.2425], 91.0 if frequency.days < 28 else max(365.2425, 3 * frequency.days)
    horizon = max(1, min(round(ahead / frequency.days), dates // (2 * ORIGINS)))
    seasons = (round(cycle / frequency.days) for cycle in cycles)
    return next((each for each in seasons if 1 <= each <= steps - ORIGINS * horizon), 1), horizon
