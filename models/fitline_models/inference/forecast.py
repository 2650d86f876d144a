"""The rows that come next in a series."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.rows import Labels, Rows
from fitline_models.core.text import quoted
from fitline_models.model.series import Series
from fitline_models.model.version import Fit

MAX_ROWS = 5_000_000
_LAST_DAY = 2_932_896  # 9999-12-31


@dataclass(frozen=True, eq=False)
class Future:
    """Each series in turn, with all its dates."""

    dates: Floats
    keys: dict[str, list[str | float | None]]  # With the features that each series has one value of.
    rows: Rows


def other_features(fit: Fit) -> list[str]:
    """Those of a series' features whose future values only the user can know."""
    series = series_of(fit)
    assert fit.timeline
    known = series.date, *series.keys, *fit.timeline.fixed
    return [each.name for each in fit.model.features if each.name not in known]


def can_forecast(fit: Fit) -> bool:
    return fit.record.series is not None and not other_features(fit)


def series_of(fit: Fit) -> Series:
    if fit.record.series is None:
        raise InputError(
            "This version was not trained on a series: a table with one row for each evenly spaced date, or one for "
            "each date and store, product or the like. Put the rows to predict in a table, and use predict. If it "
            "has years such as 2024 for dates, train with --date-format %Y."
        )
    return fit.record.series


def future(fit: Fit, periods: int) -> Future:
    series, encoder = series_of(fit), fit.model.encoder
    if others := other_features(fit):
        raise InputError(
            f"This version also needs {quoted(others)}. Put the future dates and their values in a table, and use "
            "predict; or train without them, with --exclude."
        )
    assert fit.timeline
    members, names = fit.timeline.members, (*series.keys, *fit.timeline.fixed)
    seasons_left = int((_LAST_DAY - series.last) / series.frequency.days - 1) // series.season
    most = min(MAX_ROWS // len(members), seasons_left * (series.season - len(series.closed)))
    if not 1 <= periods <= most:
        raise InputError(f"--periods must be from 1 to {most:,}.")
    dates = np.tile(series.next_dates(periods), len(members))
    values, which = dict(zip(names, zip(*members, strict=True), strict=True)), np.arange(len(dates)) // periods
    numbers = [
        dates if each.name == series.date else np.array(values[each.name], float)[which] for each in encoder.numbers
    ]
    labels = tuple(Labels(which, values[each.name]) for each in encoder.categories)
    keys = {name: [each[at] for at in which] for name, each in values.items()}
    return Future(dates, keys, Rows(np.array(numbers).T, labels))
