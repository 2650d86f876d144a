"""Each contender's held-out errors on trials that `splits.py` wrote. Libraries load on use."""

import csv
import logging
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.reference import LEVEL, SERIES

# Predictions for a test.csv, followed by the bounds of their intervals if the contender has any.
Predict = Callable[[Path], tuple[Any, ...]]


def _fitline(train: Path, **recipe: Any) -> Callable[[], Predict]:
    """Its time covers all of `train`: reading the file, choosing, scoring held-out rows and storing a version."""
    import fitline

    with train.open() as file:
        *_, target = next(csv.reader(file))

    def fit() -> Predict:
        with tempfile.TemporaryDirectory() as store:
            model = fitline.train(train, target, name="model", store=store, **recipe)

        def predict(test: Path) -> tuple[Any, ...]:
            answer = model.predict(test, interval=LEVEL, unknown="average", missing="average")
            return answer, answer.lower, answer.upper

        return predict

    return fit


def _trees(make: Callable[[list[str]], Any], blank: str | None, train: Path) -> Callable[[], Predict]:
    import pandas as pd

    def read(path: Path) -> Any:
        """A date becomes its day number and its weekday."""
        rows = pd.read_csv(path)
        for name in [each for each in rows if each.endswith("date")]:
            days = pd.to_datetime(rows.pop(name)).to_numpy("datetime64[D]").astype(int)
            rows.insert(0, name, days)
            rows.insert(0, f"weekday of {name}", days % 7)
        return rows

    frame = read(train)
    target, texts = frame.pop(frame.columns[-1]), list(frame.select_dtypes(exclude="number"))
    kinds = {name: pd.CategoricalDtype(sorted({*frame[name].dropna(), blank} - {None})) for name in texts}

    def prepared(rows: Any) -> Any:
        """`blank` stands for a missing or unseen label."""
        known = {
            name: rows[name].astype(object).where(rows[name].isin(kinds[name].categories), blank) for name in texts
        }
        return rows[frame.columns].assign(**known).astype(kinds)

    features, model = prepared(frame), make(texts)

    def fit() -> Predict:
        model.fit(features, target)
        return lambda test: (model.predict(prepared(read(test))),)

    return fit


def _lightgbm(texts: list[str]) -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


def _catboost(texts: list[str]) -> Any:
    from catboost import CatBoostRegressor

    return CatBoostRegressor(cat_features=texts, verbose=False, allow_writing_files=False)


def _prophet(train: Path) -> Callable[[], Predict]:
    import pandas as pd
    from prophet import Prophet

    def read(path: Path) -> Any:
        frame = pd.read_csv(path, parse_dates=[0])
        return frame.rename(columns={frame.columns[0]: "ds", frame.columns[-1]: "y"})

    frame, model = read(train), Prophet(interval_width=LEVEL)
    for name in frame.columns[1:-1]:
        model.add_regressor(name)

    def fit() -> Predict:
        model.fit(frame)
        return lambda test: tuple(model.predict(read(test))[["yhat", "yhat_lower", "yhat_upper"]].to_numpy().T)

    return fit


def _season(train: Path) -> int:
    return SERIES[train.parent.name.split("-")[0]].season


def _ets(train: Path) -> Callable[[], Predict]:
    """The best by AICc. A season too long for ETS is taken out by STL first."""
    import pandas as pd
    from statsmodels.tsa.api import STL, ETSModel

    history, season = pd.Series(_targets(train)), _season(train)

    def fit() -> Predict:
        cycle = STL(history, period=season).fit().seasonal if season > 24 else 0 * history
        seasons = [{}] if season > 24 else [{"seasonal": kind, "seasonal_periods": season} for kind in ("add", "mul")]
        trends = [{}, {"trend": "add"}, {"trend": "add", "damped_trend": True}]
        fits = [ETSModel(history - cycle, **one, **other).fit(disp=False) for one in seasons for other in trends]
        best = min(fits, key=lambda each: each.aicc)

        def predict(test: Path) -> tuple[Any, ...]:
            count = len(_targets(test))
            future = best.get_prediction(len(history), len(history) + count - 1, rng=0)
            columns = future.summary_frame(1 - LEVEL)[["mean", "pi_lower", "pi_upper"]].to_numpy().T
            return tuple(columns + np.resize(cycle[-season:], count))

        return predict

    return fit


def _last_season(train: Path) -> Callable[[], Predict]:
    return lambda: lambda test: (np.resize(_targets(train)[-_season(train) :], len(_targets(test))),)


# Each reads a train.csv, and gives the work to be timed.
CONTENDERS: dict[str, Callable[[Path], Callable[[], Predict]]] = {
    "Fitline": partial(_fitline, term=["auto"]),
    "the plain line": _fitline,
    "LightGBM": partial(_trees, _lightgbm, None),
    "CatBoost": partial(_trees, _catboost, "?"),
    "Prophet": _prophet,
    "ETS": _ets,
    "last season": _last_season,
}


def _targets(path: Path) -> np.ndarray:
    with path.open() as file:
        return np.array([row[-1] for row in csv.reader(file)][1:], float)


def run(contender: str, folders: list[str], warm_up: str) -> list[dict[str, float]]:
    """For each folder: the seconds of the fit, its errors, and how many rows fell inside their intervals."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    CONTENDERS[contender](Path(warm_up, "train.csv"))()  # Imports and first-call costs are not a fit's.
    return [_trial(contender, Path(folder)) for folder in folders]


def _trial(contender: str, folder: Path) -> dict[str, float]:
    fit = CONTENDERS[contender](folder / "train.csv")
    started = time.perf_counter()
    predict = fit()
    seconds = time.perf_counter() - started
    actual, (predicted, *bounds) = _targets(folder / "test.csv"), map(np.array, predict(folder / "test.csv"))
    return {
        "seconds": seconds,
        "rmse": float(np.sqrt(np.mean(np.square(actual - predicted)))),
        "mae": float(np.mean(np.abs(actual - predicted))),
        "covered": float(np.mean((bounds[0] <= actual) & (actual <= bounds[1]))) if bounds else np.nan,
    }
