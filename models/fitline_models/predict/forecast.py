"""The rows that come next in a series."""

from dataclasses import dataclass

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.errors import InputError
from fitline_models.rows import Labels, Rows
from fitline_models.text import quoted
from fitline_models.version.series import Series
from fitline_models.version.version import Fit

MAX_ROWS = 5_000_000
_LAST_DAY = 2_932_896  # 9999-12-31


@dataclass(frozen=True, eq=False)
class Future:
    """Each series in turn, with all its dates."""

    dates: Floats
    keys: dict[str, list[str | float | None]]
    rows: Rows


def other_features(fit: Fit) -> list[str]:
    """Those of a series' features that its dates and keys do not supply."""
    series = series_of(fit)
    return [each.name for each in fit.model.features if each.name not in (series.date, *series.keys)]


def series_of(fit: Fit) -> Series:
    if fit.record.series is None:
        raise InputError(
            "This version was not trained on a series: a table with one row for each evenly spaced date, or one for "
            "each date and store, product or the like. Put the rows to predict in a table, and use predict."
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
    members = fit.timeline.members
    most = min(MAX_ROWS // len(members), int((_LAST_DAY - series.last) / series.frequency.days) - 1)
    if not 1 <= periods <= most:
        raise InputError(f"--periods must be from 1 to {most:,}.")
    dates = np.tile(series.frequency.after(series.last, periods), len(members))
    values, which = dict(zip(series.keys, zip(*members, strict=True), strict=True)), np.arange(len(dates)) // periods
    numbers = [
        dates if each.name == series.date else np.array(values[each.name], float)[which] for each in encoder.numbers
    ]
    labels = tuple(Labels(which, values[each.name]) for each in encoder.categories)
    keys = {name: [each[at] for at in which] for name, each in values.items()}
    return Future(dates, keys, Rows(np.array(numbers).T, labels))
