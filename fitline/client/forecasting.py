"""A series' next dates as a table, which is then predicted like any other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.inference.forecast import future, series_of
from fitline_models.model.series import DAY
from fitline_models.model.version import Fit

if TYPE_CHECKING:
    import polars as pl


def future_table(fit: Fit, periods: int) -> "pl.DataFrame":
    """The date, and then what tells the series apart."""
    import polars as pl  # Slow to import, and most of Python's predictions need no table.

    ahead, kinds = future(fit, periods), {each.name: each.kind for each in fit.model.features}
    keys = {name: _cells(kinds[name], values) for name, values in ahead.keys.items()}
    return pl.DataFrame({series_of(fit).date: _spelt(ahead.dates), **keys})


def _cells(kind: str, values: Sequence[str | float | None]) -> Sequence[str | float | None]:
    if kind == "date":
        return _spelt(np.array(values, float))
    whole = kind == "number" and all(
        each is None or (float(each).is_integer() and abs(float(each)) < 2**53) for each in values
    )
    return [each if each is None else int(each) for each in values] if whole else values


def _spelt(dates: Floats) -> list[str | None]:
    """As ISO text, with a time of day if any has one."""
    blank, seconds = np.isnan(dates), np.round(np.nan_to_num(dates) * DAY).astype(np.int64)
    texts = np.datetime_as_string(seconds.astype("datetime64[s]"), "s" if (seconds % DAY).any() else "D")
    return [None if missing else text for missing, text in zip(blank.tolist(), texts.tolist(), strict=True)]
