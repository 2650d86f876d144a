"""A series: its history with the forecast, and its backtest."""

from functools import partial

import numpy as np

from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.text import counted, day, listing
from fitline_models.inference.forecast import Scope, forecast, other_features
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.series import Series as TimeSeries
from fitline_models.model.series import Timeline
from fitline_models.model.version import Fit, Version
from fitline_models.reporting.series import rival_name
from fitline_models.reporting.wording import isolate, number
from fitline_service.console.pictures.effects import spelt_height
from fitline_service.console.pictures.figure import Axis, Figure, Series, target_axis

LEVEL = 0.9
_MOST_ROWS = 100_000  # Predicted for one picture.


def forecast_figures(version: Version) -> list[Figure]:
    fit = version.fit
    if not (fit.record.series and fit.timeline):
        return []
    figures = _forecast(version, fit.record.series, fit.timeline), _backtest(fit, fit.record.series, fit.timeline)
    return [figure for figure in figures if figure.series]


def _forecast(version: Version, series: TimeSeries, timeline: Timeline) -> Figure:
    fit, drawn = version.fit, []
    if history := timeline.history:
        dates = np.array(history.dates)
        drawn += [
            Series("thread", "fit", "Fitted", dates, np.array(history.predicted)),
            Series("thread", "guide", "Actual", dates, np.array(history.actual)),
        ]
    if others := other_features(fit):
        caption = f"There is no forecast to draw, as it needs future values of {listing([*map(isolate, others)])}."
    else:
        periods = max(1, min(series.dates_in_horizon, _MOST_ROWS // len(timeline.members)))
        drawn += (ahead := _ahead(version, series, periods))
        dates, totals = ahead[0].x, ahead[0].y
        steps = round(np.ptp(series.frequency.steps(np.array([series.last, dates[-1]]))))
        caption = (
            f"Over the next {series.frequency.spelt(steps)}, up to {day(dates[-1])}, the forecast lies between "
            f"{spelt_height(fit, totals.min())} and {spelt_height(fit, totals.max())}."
        )
    title = "The history and the forecast" if history and not others else "The history" if history else "The forecast"
    return Figure(title, caption + _summed(series, timeline), Axis(series.date, "date"), target_axis(fit), drawn)


def _ahead(version: Version, series: TimeSeries, periods: int) -> list[Series]:
    """Draws the grand total, with a band if the version has an interval for it."""
    total = partial(forecast, Predictor(version), Scope(periods, total_by=()))
    try:
        ahead = total(PredictOptions(interval=LEVEL)).prediction
    except InvalidValuesError:
        ahead = total(PredictOptions()).prediction
    dates = series.next_dates(periods)
    line = Series("line" if periods > 1 else "diamonds", "alert", "Forecast", dates, ahead.predictions)
    return [line, Series("band", "alert", f"{LEVEL:.0%} interval", dates, *ahead.bounds)] if ahead.bounds else [line]


def _backtest(fit: Fit, series: TimeSeries, timeline: Timeline) -> Figure:
    scores, drawn = fit.record.metrics, []
    for tone, each in enumerate(timeline.backtests):
        dates, single = np.array(each.dates), len(each.dates) == 1
        drawn += [
            Series("diamonds" if single else "line", tone, f"From {day(dates[0])}", dates, np.array(each.predicted)),
            Series("points" if single else "thread", "guide", "Actual", dates, np.array(each.actual)),
        ]
    caption = f"{counted(len(timeline.backtests), 'forecast')}, each from a fit that saw only earlier rows."
    if scores.test and scores.last_season:
        caption += (
            f" A row is missed by {number(scores.test.mae, 3)} on average, and by "
            f"{number(scores.last_season.mae, 3)} when {rival_name(series)}."
        )
    caption += _summed(series, timeline)
    return Figure("The backtest", caption, Axis(series.date, "date"), target_axis(fit), drawn)


def _summed(series: TimeSeries, timeline: Timeline) -> str:
    keys = listing([*map(isolate, series.keys)])
    return f" This is the total of {len(timeline.members):,} series, one for each {keys}." if series.keys else ""
