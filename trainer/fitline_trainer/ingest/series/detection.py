"""Tells whether a dataset is a series: a date that steps evenly, once for each row or for each member of some keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import Names, counted, quote, quoted
from fitline_models.io.cells.periods import PERIODS
from fitline_models.model.frequency import DAY, Frequency
from fitline_models.model.recipe import Recipe
from fitline_models.model.series import Series
from fitline_models.model.terms.factors.numeric import YEAR
from fitline_models.model.terms.features import Column
from fitline_trainer.design.dataset import Block, Dataset, TimeIndex, columns_of
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.subset import Subset, join

ORIGINS = 4
_FEWEST_DATES = 10
_LATEST_DATES, _LATEST_ROWS = 200_000, 50_000  # Only so many are looked at.
_LEAST_FILLED = 0.5  # With a date on fewer of the steps, or a row for fewer of a date's members, a series is sparse.
_MOST_IRREGULAR = 0.02  # The share of dates or rows that may be off the grid or repeated, as when the clocks change.
_MOST_UNDATED = 0.1  # The share of rows that may have a blank date.
_MOST_KEYS = 3


class NotSeriesError(InputError):
    """Says what stands in the way. All of its remedies are needed together."""


@dataclass(frozen=True)
class Dates:
    """Summarises a date feature. Those of two blocks add up."""

    latest: Floats  # Distinct and sorted.
    first: float
    blanks: int

    @staticmethod
    def of(number: int, block: Block) -> "Dates":
        blank = np.isnan(dates := block.rows.numbers[:, number])
        distinct = np.unique(dates[~blank])
        return Dates(distinct[-_LATEST_DATES:], distinct.min(initial=np.inf), int(blank.sum()))

    def __add__(self, other: "Dates") -> "Dates":
        latest = np.union1d(self.latest, other.latest)[-_LATEST_DATES:]
        return Dates(latest, min(self.first, other.first), self.blanks + other.blanks)

    @property
    def midnight(self) -> float | None:
        """Returns the days to add to reach the local day, if these are local midnights in UTC with summer time."""
        hours = np.unique(np.round(self.latest % 1 * 24, 3))
        if len(hours) != 2 or np.diff(hours)[0] not in (1, 23) or np.diff(self.latest).min() < 0.9:
            return None
        return float(24 - hours[hours > 12].min(initial=24)) / 24


@dataclass(frozen=True)
class DetectedSeries:
    """Holds a date and keys that leave one row for each step and series."""

    features: Sequence[Column]
    date: int
    keys: tuple[int, ...]
    frequency: Frequency
    dates: Dates
    sparse: bool  # Most steps have no row, so it is a series only once it is known what that means.

    def index(self, recipe: Recipe, dates: Floats | None = None) -> TimeIndex:
        """Chooses the season that a person would repeat, and the horizon that one usually forecasts.

        `dates` are those that have a row once the gaps are filled.
        """
        frequency, dates = self.frequency, self.dates.latest if dates is None else dates
        if frequency.days < 1:
            cycles, ahead = [7.0, 1.0], 14.0
        elif frequency.days < 7:
            cycles, ahead = [7.0], 28.0
        else:
            cycles, ahead = [YEAR], 91.0 if frequency.days < 28 else max(YEAR, 3 * frequency.days)
        usual, most = round(ahead / frequency.days), len(dates) // (2 * ORIGINS)
        if recipe.horizon:  # A long one is tested from fewer origins, which leave half of the dates to fit.
            usual, most = recipe.horizon, len(dates) // 2
        tested = min(ORIGINS * min(usual, most), len(dates) // 2)
        fitted = round((dates[-1] - self.dates.first) / frequency.days) + 1 - tested
        season = next((each for cycle in cycles if 1 <= (each := round(cycle / frequency.days)) <= fitted), 1)
        counts = np.bincount(frequency.slots(dates, season), minlength=season)
        # If the gaps were chance, some slot would have just one date.
        closed = () if 1 in counts else tuple(np.flatnonzero(counts == 0).tolist())
        horizon = min(usual, round(most * season / (season - len(closed))))
        name, *keys = (self.features[at].name for at in (self.date, *self.keys))
        series = Series(name, tuple(keys), frequency, float(dates[-1]), season, horizon, ORIGINS, closed)
        if horizon < (recipe.horizon or 0):
            raise InputError(f"--horizon can be {horizon:,} at most: the backtest needs as many dates again to fit.")
        series = replace(series, origins=min(ORIGINS, max(1, len(dates) // 2 // series.dates_in_horizon)))
        firsts = len(dates) - series.dates_in_horizon * np.arange(series.origins, 0, -1)
        origins, kinds = (dates[firsts - 1] + dates[firsts]) / 2, tuple(each.kind for each in self.features)
        number = _number_of(self.features, self.date)
        return TimeIndex(series, self.date, number, self.keys, self.dates.first, tuple(origins.tolist()), kinds)


def _number_of(features: Sequence[Column], place: int) -> int:
    return sum(each.kind != "category" for each in features[:place])


def candidate_of(dataset: Dataset, recipe: Recipe, pool: Pool, date: Column | None) -> DetectedSeries:
    """Returns the first date feature that makes a series, or raises the first one's `NotSeriesError`."""
    features, rows = dataset.features, Subset(dataset.parts, pool, dataset.rows_used)
    if recipe.exposure or recipe.loss == "logistic" or dataset.target.spelling.classes:
        raise NotSeriesError("A forecast is of an amount, so it takes neither a yes or no nor an --exposure.")
    names, errors = Names(each.name for each in features), []
    named = recipe.key or recipe.sum_by
    keys = tuple(at for name in recipe.key for at in names.places(name)) if named else None
    for at in names.places(date.name) if date else (at for at, each in enumerate(features) if each.kind == "date"):
        try:
            return _examine(rows, features, at, keys, PERIODS[recipe.sum_by][1] if recipe.sum_by else None)
        except NotSeriesError as error:
            several = date is None and error.remedies and sum(each.kind == "date" for each in features) > 1
            errors.append(error.offering(*error.remedies, Remedy("date", features[at].name)) if several else error)
    raise errors[0] if errors else NotSeriesError("No feature holds dates. If a column does, name it with --date.")


def _examine(
    rows: Subset, features: Sequence[Column], date: int, keys: tuple[int, ...] | None, frequency: Frequency | None
) -> DetectedSeries:
    """Finds the keys and the frequency, where they are None. Raises `NotSeriesError` if there are none."""
    name, number = quote(features[date].name), _number_of(features, date)
    dates = rows.total(partial(Dates.of, number))
    if len(dates.latest) < _FEWEST_DATES:
        raise NotSeriesError(f"{name} has {counted(len(dates.latest), 'date')}, and a series needs {_FEWEST_DATES}.")
    if dates.blanks > _MOST_UNDATED * rows.rows:
        raise NotSeriesError(f"{name} is blank in {counted(dates.blanks, 'row')}. Fill them in, or remove them.")
    frequency, filled = (frequency, True) if frequency else _frequency(dates.latest)
    unit = "month" if frequency and frequency.days > 7 else "week" if frequency and frequency.days == 7 else "day"
    events = f"If they are single events, --sum-by {unit} adds them up, for each --key such as a store."
    if frequency is None:
        raise NotSeriesError(f"The rows' {name} does not step evenly. {events}").offering(Remedy("sum_by", unit))
    rows_a_date = rows.rows * frequency.days / (dates.latest[-1] - dates.first)
    since = dates.latest[-int(np.clip(_LATEST_ROWS / rows_a_date, 3, len(dates.latest)))]
    latest = join(rows.where(partial(_since, number, since), 0).total(lambda block: [block])).rows
    search = _KeySearch(columns_of([each.kind for each in features], latest), date)
    found = search.named(keys) if keys is not None else search.best([each.kind == "category" for each in features])
    if found is None or (keys is None and not (filled and search.recurring) and not search.is_beyond_chance()):
        same = quoted(features[at].name for at in (date, *(keys or ())))
        problem = f"Several rows have the same {same}." if found is None else f"The rows' {name} does not step evenly."
        raise NotSeriesError(f"{problem} {events}").offering(Remedy("sum_by", unit))
    return DetectedSeries(features, date, found, frequency, dates, sparse=not (filled and search.recurring))


def _since(number: int, date: float, block: Block) -> Mask:
    return block.rows.numbers[:, number] >= date


def _frequency(dates: Floats) -> tuple[Frequency | None, bool]:
    """Returns the first calendar that the dates fit and fill, or else the first that they fit; and which it is."""
    sparse = None
    for frequency in _calendars(dates):
        gaps = np.diff(frequency.steps(dates))
        whole = np.maximum(np.round(gaps), 1)
        if np.mean(np.abs(gaps - whole) > 0.15) <= _MOST_IRREGULAR:
            if np.mean(whole == 1) >= _LEAST_FILLED:
                return frequency, True
            sparse = sparse or (frequency if frequency.days >= 1 else None)
    return sparse, False


def _calendars(dates: Floats) -> Iterator[Frequency]:
    """Yields the frequencies to try. Months come first, as they differ in length, and business days before days."""
    days = np.floor(dates + 1e-9).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    day, left = (days - months).astype(int) + 1, ((months + 1) - days).astype(int)
    if usual := _usual_day(day, left):
        yield Frequency("month", max(1, _commonest(np.diff(months).astype(int))), usual)
    later = day > (day.min() + day.max()) / 2
    halves = [_usual_day(day[half], left[half]) for half in (~later, later) if half.any()]
    if all(halves) and 12 <= halves[-1] - halves[0] <= 18:
        yield Frequency("half month", 1, halves[0], halves[1])
    lengths = np.diff(days).astype(int)
    if np.isin(lengths, (28, 35, 42)).all():
        # A 53rd week lengthens one period in five or six years, so the coming ones get their usual lengths.
        usual_lengths = [_commonest(lengths[::-1][back::3]) for back in (2, 1, 0)]
        if sorted(usual_lengths) == [28, 28, 35]:
            known = days.astype(int)
            yield Frequency("period", periods=(*known.tolist(), *(known[-1] + np.cumsum(usual_lengths)).tolist()))
    seconds = _usual_gap(np.round(np.diff(dates) * DAY).astype(int))
    if seconds == DAY and np.is_busday(days).all():
        yield Frequency("business day")
    yield from (Frequency("second", size) for size in (seconds, 7 * DAY, DAY) if size)


def _usual_day(day: Ints, left: Ints) -> int:
    """Returns the day of the month that these dates keep to, 31 for the last, or 0 for none."""
    if min(np.ptp(day), np.ptp(left)) > 4:  # A month's first or last working day moves about that much.
        return 0
    return 31 if (np.ptp(left) < np.ptp(day) and left.min() <= 4) or left.max() <= 1 else int(np.median(day))


def _usual_gap(gaps: Ints) -> int:
    """Returns the usual step in seconds. Stamps that are a little off still step by whole days, hours or minutes."""
    middle = float(np.median(gaps))
    spread = np.median(np.abs(gaps - middle))
    rounded = (unit * round(middle / unit) for unit in (DAY, 3_600, 60))
    return next((each for each in rounded if each and abs(each - middle) < spread), _commonest(gaps))


def _commonest(values: Ints) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


@dataclass(frozen=True)
class _Grouping:
    """Numbers each row's series, and its cell: its series and date."""

    keys: tuple[int, ...]
    members: Ints
    cells: Ints

    def refined(self, key: int, column: Floats | Ints) -> "_Grouping":
        codes = _numbered(column)
        members, cells = (_numbered(each * (codes.max() + 1) + codes) for each in (self.members, self.cells))
        return replace(self, keys=tuple(sorted((*self.keys, key))), members=members, cells=cells)

    @property
    def is_unique(self) -> bool:
        return bool(self.cells.max() + 1 >= (1 - _MOST_IRREGULAR) * len(self.cells))


def _numbered(values: Floats | Ints) -> Ints:
    return np.asarray(np.unique(values, return_inverse=True)[1])


class _KeySearch:
    """Looks greedily for the fewest columns that leave one row for each date."""

    def __init__(self, columns: Sequence[Floats | Ints], date: int) -> None:
        self._columns, self._date, self._dates = columns, date, _numbered(columns[date])
        self._found = _Grouping((), np.zeros_like(self._dates), self._dates)
        self.recurring = True  # Each key's values are on most dates, or on most between their own first and last.

    def named(self, keys: tuple[int, ...]) -> tuple[int, ...] | None:
        for at in keys:
            self._found = self._found.refined(at, self._columns[at])
        return self._found.keys if self._found.is_unique else None

    def best(self, categories: Sequence[bool]) -> tuple[int, ...] | None:
        """Adds keys until each series has one row a date. A number must recur to be a key; a category may be sparse."""
        whole = [at for at, each in enumerate(self._columns) if at != self._date and (each == np.round(each)).all()]
        while not (found := self._found).is_unique:
            if len(found.keys) == _MOST_KEYS:
                return None
            tried = {at: found.refined(at, self._columns[at]) for at in whole if at not in found.keys}
            tried = {at: each for at, each in tried.items() if each.cells.max() > found.cells.max()}
            best = list(filter(self._fills_all, tried.values())) or list(filter(self._fills_own, tried.values()))
            self.recurring &= bool(best)
            if not (best := best or [each for at, each in tried.items() if categories[at]]):
                return None
            self._found = max(best, key=lambda each: (each.cells.max(), -each.members.max()))
        return found.keys

    def is_beyond_chance(self) -> bool:
        """Tells whether events at random would have shared a cell far more often, as in the birthday problem."""
        members, cells, rows = self._found.members, self._found.cells, len(self._dates)
        dates = np.unique(self._columns[self._date])
        shares = np.bincount(self._dates) / rows
        same_date = shares @ shares if self._found.keys else np.diff(dates).min() / np.ptp(dates)
        sizes = np.bincount(members)
        return bool(same_date * np.sum(sizes * (sizes - 1.0)) / 2 > 3 + 10 * (rows - cells.max() - 1))

    def _fills_all(self, grouping: _Grouping) -> bool:
        every_cell = (self._dates.max() + 1) * (grouping.members.max() + 1)
        return bool(grouping.cells.max() + 1 >= _LEAST_FILLED * every_cell)

    def _fills_own(self, grouping: _Grouping) -> bool:
        members, dates = grouping.members, self._dates
        first, last = np.full(members.max() + 1, dates.max()), np.zeros(members.max() + 1, np.int64)
        np.minimum.at(first, members, dates)
        np.maximum.at(last, members, dates)
        return bool(
            grouping.cells.max() + 1 >= max(_LEAST_FILLED * (last - first + 1).sum(), _FEWEST_DATES * len(first))
        )
