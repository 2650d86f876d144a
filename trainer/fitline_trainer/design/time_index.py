"""Whether a table is a series: a date that steps evenly, once for each row or for each member of some keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.rows import Rows
from fitline_models.model.frequency import DAY, Frequency
from fitline_models.model.series import Series
from fitline_models.model.terms.features import Feature, NumberFeature
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import Subset, join

ORIGINS = 4
_FEWEST_DATES = 10
_LATEST_DATES, _LATEST_ROWS = 5_000, 50_000  # Only so many are looked at.
_FILLED = 0.5  # At least this share of the steps have a date, and of a date's members a row.
_STRAY = 0.02  # Of the dates or rows may be off the grid or repeated, as when the clocks change.
_UNDATED = 0.1  # Of the rows may have a blank date.
_MOST_KEYS = 3


@dataclass(frozen=True)
class TimeIndex:
    """A series as training sees it. Places are among the features."""

    series: Series
    date: int
    number: int  # The date's place among the numbers.
    keys: tuple[int, ...]
    first: float
    origins: tuple[float, ...]  # Between two dates, in rising order. Each stretch after one is predicted.
    kinds: tuple[str, ...]  # Of all the features.

    def dates(self, rows: Rows) -> Floats:
        """A blank counts as long ago, so that its row is always fitted and never scored."""
        return np.nan_to_num(rows.numbers[:, self.number], nan=np.finfo(float).min)

    def members(self, rows: Rows) -> Floats:
        """[rows, keys]: what tells each row's series."""
        return self.values(rows, self.keys)

    def values(self, rows: Rows, places: Sequence[int]) -> Floats:
        """[rows, places]: those features' values, or the codes of their labels."""
        columns = _columns(self.kinds, rows)
        return np.array([columns[at] for at in places], float).reshape(len(places), len(rows)).T


def find_series(subset: Subset, features: Sequence[Feature]) -> TimeIndex | None:
    numbers = [(at, each) for at, each in enumerate(features) if isinstance(each, NumberFeature)]
    for number, (at, feature) in enumerate(numbers):
        if feature.kind != "date":
            continue
        found, blanks = subset.total(partial(_dates_and_blanks, number))
        dates = found.dates
        if len(dates) < _FEWEST_DATES or blanks > _UNDATED * subset.rows or not (frequency := _frequency(dates)):
            continue
        rows_a_date = subset.rows * frequency.days / (feature.high - feature.low)
        since = dates[-int(np.clip(_LATEST_ROWS / rows_a_date, 3, len(dates)))]
        latest = join(subset.where(partial(_since, number, since), 0).total(lambda block: [block])).rows
        kinds = tuple(each.kind for each in features)
        if (keys := _keys(_columns(kinds, latest), at)) is not None:
            series = _series(feature, tuple(features[key].name for key in keys), frequency, dates)
            firsts = len(dates) - series.dates_in_horizon * np.arange(ORIGINS, 0, -1)
            origins = tuple(((dates[firsts - 1] + dates[firsts]) / 2).tolist())
            return TimeIndex(series, at, number, keys, feature.low, origins, kinds)
    return None


@dataclass(frozen=True)
class _LatestDates:
    dates: Floats

    def __add__(self, other: "_LatestDates") -> "_LatestDates":
        return _LatestDates(np.union1d(self.dates, other.dates)[-_LATEST_DATES:])


def _dates_and_blanks(number: int, block: Block) -> tuple[_LatestDates, int]:
    blank = np.isnan(dates := block.rows.numbers[:, number])
    return _LatestDates(np.unique(dates[~blank])[-_LATEST_DATES:]), int(blank.sum())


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
    seconds = _usual_gap(np.round(np.diff(dates) * DAY).astype(int))
    if seconds == DAY and np.is_busday(days).all():
        candidates.append(Frequency("business day"))
    for frequency in (each for each in [*candidates, Frequency("second", seconds)] if each.size):
        gaps = np.diff(frequency.steps(dates))
        whole = np.maximum(np.round(gaps), 1)
        if np.mean(np.abs(gaps - whole) > 0.15) <= _STRAY and np.mean(whole == 1) >= _FILLED:
            return frequency
    return None


def _usual_gap(gaps: Ints) -> int:
    """In seconds. Readings that are stamped a little early or late still step by whole days, hours or minutes."""
    middle = float(np.median(gaps))
    spread = np.median(np.abs(gaps - middle))
    rounded = (unit * round(middle / unit) for unit in (DAY, 3_600, 60))
    return next((each for each in rounded if each and abs(each - middle) < spread), _commonest(gaps))


def _commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _columns(kinds: Sequence[str], rows: Rows) -> list[Floats | Ints]:
    numbers, labels = iter(rows.numbers.T), iter(rows.labels)
    return [next(labels).codes if kind == "category" else next(numbers) for kind in kinds]


def _keys(columns: Sequence[Floats | Ints], date: int) -> tuple[int, ...] | None:
    """The fewest columns that leave one row for each date.

    A key's values recur on most dates, unlike a measure's. Or else, as stores open and close, on most of their own.
    """

    def refined(groups: Ints, column: Floats | Ints) -> Ints:
        codes = np.unique(column, return_inverse=True)[1]
        return np.asarray(np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1])

    def fill_all_dates(members: Ints, cells: Ints) -> bool:
        return bool(cells.max() + 1 >= _FILLED * (dates.max() + 1) * (members.max() + 1))

    def fill_their_own(members: Ints, cells: Ints) -> bool:
        first, last = np.full(members.max() + 1, dates.max()), np.zeros(members.max() + 1, np.int64)
        np.minimum.at(first, members, dates)
        np.maximum.at(last, members, dates)
        return bool(cells.max() + 1 >= max(_FILLED * (last - first + 1).sum(), _FEWEST_DATES * len(first)))

    keys: list[int] = []
    members: Ints = np.zeros(len(columns[date]), np.int64)
    cells = dates = refined(members, columns[date])
    while cells.max() + 1 < (1 - _STRAY) * len(cells):
        whole = (at for at, each in enumerate(columns) if at not in (date, *keys) and (each == np.round(each)).all())
        tried = [(at, refined(members, columns[at]), refined(cells, columns[at])) for at in whole]
        tried = [each for each in tried if each[2].max() > cells.max()]
        recurring = [each for each in tried if fill_all_dates(*each[1:])]
        recurring = recurring or [each for each in tried if fill_their_own(*each[1:])]
        if len(keys) == _MOST_KEYS or not recurring:
            return None
        at, members, cells = max(recurring, key=lambda each: (each[2].max(), -each[1].max()))
        keys.append(at)
    return tuple(sorted(keys))


def _series(date: NumberFeature, keys: tuple[str, ...], frequency: Frequency, dates: Floats) -> Series:
    """Its season is the cycle that a person would repeat, and its horizon how far ahead one usually forecasts."""
    if frequency.days < 1:
        cycles, ahead = [7.0, 1.0], 14.0
    elif frequency.days < 7:
        cycles, ahead = [7.0], 28.0
    else:
        cycles, ahead = [365.2425], 91.0 if frequency.days < 28 else max(365.2425, 3 * frequency.days)
    usual, most = round(ahead / frequency.days), len(dates) // (2 * ORIGINS)
    fitted = round((date.high - date.low) / frequency.days) + 1 - ORIGINS * min(usual, most)
    season = next((each for cycle in cycles if 1 <= (each := round(cycle / frequency.days)) <= fitted), 1)
    counts = np.bincount(frequency.slots(dates, season), minlength=season)
    # If the gaps were chance, some slot would have just one date.
    closed = () if 1 in counts else tuple(np.flatnonzero(counts == 0).tolist())
    horizon = min(usual, round(most * season / (season - len(closed))))
    return Series(date.name, keys, frequency, float(dates[-1]), season, horizon, ORIGINS, closed)
