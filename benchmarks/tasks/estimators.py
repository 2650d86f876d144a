"""Each contender's fit on arrays in memory. Libraries load on use: no environment has them all."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

PROBE_ROWS = 1000
PATIENCE_SECONDS = 10  # A contender is not repeated once it has run for this long.

Predict = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray], Predict]


def _estimator(estimator: Any) -> Fit:
    return lambda x, y: estimator.fit(x, y).predict


def _fitline(**options: object) -> Fit:
    from fitline import GradientDescentRegressor

    return _estimator(GradientDescentRegressor(**options))


def _sklearn(name: str, scaled: bool = False, **options: object) -> Fit:
    from sklearn import linear_model, pipeline, preprocessing

    estimator = getattr(linear_model, name)(**options)
    return _estimator(pipeline.make_pipeline(preprocessing.StandardScaler(), estimator) if scaled else estimator)


def _glum(loss: str = "normal") -> Fit:
    from glum import GeneralizedLinearRegressor

    family = {"logistic": "binomial", "tweedie": "tweedie(1.5)"}.get(loss, loss)
    link = {"normal": "identity", "logistic": "logit"}.get(loss, "log")
    return _estimator(GeneralizedLinearRegressor(family=family, link=link, alpha=0))


def _quantreg(quantile: float) -> Fit:
    from statsmodels.regression.quantile_regression import QuantReg

    def fit(x: np.ndarray, y: np.ndarray) -> Predict:
        parameters = QuantReg(y, np.column_stack([np.ones(len(x)), x])).fit(quantile).params
        return lambda rows: parameters[0] + rows @ parameters[1:]

    return fit


CONTENDERS: dict[str, Callable[..., Fit]] = {
    "Fitline": _fitline,
    "Fitline, Huber": lambda: _fitline(loss="huber"),
    "Fitline, quantile": lambda: _fitline(loss="quantile", quantile=0.9),
    "Fitline, lasso": lambda: _fitline(l1="auto"),
    "Ridge": lambda: _sklearn("Ridge", alpha=1e-9, solver="cholesky"),
    "glum": _glum,
    "LinearRegression": lambda: _sklearn("LinearRegression"),
    "SGDRegressor": lambda: _sklearn("SGDRegressor", scaled=True, random_state=0),
    "HuberRegressor": lambda: _sklearn("HuberRegressor", scaled=True, alpha=0),
    "QuantReg": lambda: _quantreg(0.9),
    "LassoCV": lambda: _sklearn("LassoCV", scaled=True),
}


def _drawn(family: str, signal: np.ndarray) -> np.ndarray:
    """Returns a target of the family, whose linear predictor follows the signal."""
    rng, linear = np.random.default_rng(0), 0.7 * (signal - signal.mean()) / signal.std() - 0.5
    if family == "logistic":
        return 1.0 * (rng.logistic(size=len(linear)) < linear)
    if family == "tweedie":
        return rng.gamma(rng.poisson(np.exp(linear / 2)), np.exp(linear / 2))
    return rng.gamma(2, np.exp(linear) / 2) if family == "gamma" else 1.0 * rng.poisson(np.exp(linear))


def time_fit(contender: str, path: str, repeats: int, family: str | None = None) -> tuple[float, list[float]]:
    """The median seconds of a fit, and its predictions for the first rows."""
    table = np.load(path)
    x, y = np.ascontiguousarray(table[:, :-1]), table[:, -1].copy()
    del table
    y = _drawn(family, y) if family else y
    fit = CONTENDERS[contender](**({"loss": family} if family else {}))
    fit(x[:PROBE_ROWS], y[:PROBE_ROWS])  # Imports and first-call costs are not the fit's.
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < PATIENCE_SECONDS:
        started = time.perf_counter()
        predict = fit(x, y)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), predict(x[:PROBE_ROWS]).tolist()
