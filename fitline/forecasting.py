"""A series' next dates as a table, which is then predicted like any other."""

from typing import TYPE_CHECKING

import numpy as np

from fitline_models.predict.forecast import future, series_of
from fitline_models.version.series import DAY
from fitline_models.version.version import Fit

if TYPE_CHECKING:
    import polars as pl


def future_table(fit: Fit, periods: int) -> "pl.DataFrame":
    """The date, as ISO text with a time of day if any has one, and then the keys."""
    import polars as pl  # Slow to import, and most of Python's predictions need no table.

    ahead = future(fit, periods)
    seconds = np.round(ahead.dates * DAY).astype(np.int64)
    dates = np.datetime_as_string(seconds.astype("datetime64[s]"), "s" if (seconds % DAY).any() else "D")
    keys = {name: [int(each) if isinstance(each, float) else each for each in ahead.keys[name]] for name in ahead.keys}
    return pl.DataFrame({series_of(fit).date: dates, **keys})
