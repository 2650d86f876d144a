import numpy as np
import pandas as pd
import polars as pl
import pytest

from fitline import GradientDescentRegressor

DAYS = np.arange("2024-01-01", "2024-01-21", dtype="datetime64[D]")
MARCH = np.array([["2024-03-01"]], "datetime64[D]")


@pytest.mark.parametrize("unit", ["M", "D", "s", "us", "ns"])
def test_a_date_means_the_same_in_every_unit(unit):
    model = GradientDescentRegressor().fit(DAYS.astype("datetime64[ns]")[:, None], np.arange(20))
    assert model.predict(MARCH.astype(f"datetime64[{unit}]")) == pytest.approx([60])
    assert model.coef_ == pytest.approx([1])


def test_frames_with_dates_and_durations_beside_numbers():
    hours, area = np.random.default_rng(0).integers(1, 99, (2, 20))
    columns = {"sold": DAYS.astype("datetime64[ms]"), "took": (hours * 3_600_000).astype("m8[ms]"), "area": area}
    zoned = pd.DataFrame(columns).assign(sold=lambda frame: frame["sold"].dt.tz_localize("UTC"))
    for frame in (pd.DataFrame(columns), zoned, pl.DataFrame(columns)):
        model = GradientDescentRegressor().fit(frame, np.arange(20) + 2 * hours + 3 * area)
        assert model.coef_ == pytest.approx([1, 2, 3])


def test_a_missing_date_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        GradientDescentRegressor().fit(np.array([["2024"], ["NaT"], ["2025"]], "datetime64[ns]"), [1, 2, 3])
