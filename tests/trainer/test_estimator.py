import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fitline import GradientDescentRegressor
from fitline_trainer.estimator import matrix_of, target_of
from tests.support.building import fit_of

DAYS = np.arange("2024-01-01", "2024-01-21", dtype="datetime64[D]")
MARCH = np.array([["2024-03-01"]], "datetime64[D]")


def data(rows=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3)) * [1, 1e3, 1e-3] + [0, 1e6, 5]
    return x, x @ [2, 0.003, 500] + rng.normal(size=rows)


class OddsRegressor(GradientDescentRegressor):
    """No tag asks scikit-learn for targets from 0 to 1, so this reads its positive ones as odds."""

    def fit(self, X, y, sample_weight=None):
        odds = target_of(y, len(matrix_of(X)))
        return super().fit(X, odds / (1 + odds), sample_weight)

    def predict(self, X):
        return 1 / (1 / super().predict(X) - 1)


ESTIMATORS = [GradientDescentRegressor(loss=loss) for loss in ("squared", "poisson", "gamma", "tweedie")]


@parametrize_with_checks([*ESTIMATORS, OddsRegressor(loss="logistic")])
def test_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), GradientDescentRegressor())
    search = GridSearchCV(pipeline, {"gradientdescentregressor__l2": np.array([100.0, 0.001])}).fit(*data())
    assert search.best_params_ == {"gradientdescentregressor__l2": 0.001}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_rows_agree_with_a_direct_solver(order):
    x, y = data(700_000)
    ours = GradientDescentRegressor().fit(np.asarray(x, order=order), y)
    spread = x.std(axis=0)
    theirs = LinearRegression().fit(x / spread, y)
    assert ours.coef_ == pytest.approx(theirs.coef_ / spread, rel=1e-9)
    assert ours.score(x, y) == pytest.approx(theirs.score(x / spread, y))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_refuses_a_bad_value_deep_in_a_large_array(bad):
    x, y = data(50_000)
    x[33_333, 1] = bad
    with pytest.raises(ValueError, match="NaN"):
        GradientDescentRegressor().fit(x, y)


@pytest.mark.parametrize("options", [{"loss": "huber", "l1": 0.1}, {"degree": 2, "l2": 0.1}, {"l1": "auto"}])
def test_is_the_same_engine_as_training(options):
    x, y = data()
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    estimator = GradientDescentRegressor(**options).fit(frame, y)
    record = fit_of({name: frame[name].to_numpy() for name in frame} | {"y": y}, "y", test_size=0, **options).record
    assert dict(zip(estimator.term_names_, estimator.coef_, strict=True)) == pytest.approx(record.coefficients)
    assert estimator.predict(frame[["c", "a", "b"]]) == pytest.approx(estimator.predict(x))


def test_works_without_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None; import fitline;"
        "print(fitline.GradientDescentRegressor().fit([[1], [2], [3]], [3, 5, 7]).predict([[10]])[0])"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(21)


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
