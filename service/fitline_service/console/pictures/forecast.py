"""Draws a time series' history with its forecast, and its backtest."""

from collections.abc import Sequence

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.text import counted, day, listing
from fitline_models.inference.forecast import future_rows, other_features, totals
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.series import Series, Timeline
from fitline_models.model.version import Fit, Version
from fitline_models.reporting.verdict import rival_name
from fitline_models.reporting.wording import isolate, number
from fitline_service.console.pictures.effects import format_prediction
from fitline_service.console.pictures.figure import Axis, Figure, Layer, target_axis

_INTERVAL_LEVEL = 0.9
_MAX_ROWS = 500_000  # Predicted for one picture.
_PAST_HORIZONS = 8  # Beside more of the past, the forecast would be a sliver.


def forecast_figures(version: Version) -> list[Figure]:
    fit = version.fit
    if not (fit.record.series and fit.timeline):
        return []
    figures = _forecast(version, fit.record.series, fit.timeline), _backtest(fit, fit.record.series, fit.timeline)
    return [figure for figure in figures if figure.layers]


def _forecast(version: Version, series: Series, timeline: Timeline) -> Figure:
    fit, drawn = version.fit, []
    if history := timeline.history:
        recent = slice(-max(_PAST_HORIZONS * series.dates_in_horizon, 3 * series.season), None)
        dates = np.array(history.dates[recent])
        drawn += [
            Layer("thread", "fit", "Fitted", dates, np.array(history.predicted[recent])),
            Layer("thread", "guide", "Actual", dates, np.array(history.actual[recent])),
        ]
    if others := other_features(fit):
        caption = f"There is no forecast to draw, as it needs future values of {listing([*map(isolate, others)])}."
    else:
        periods = max(1, min(series.dates_in_horizon, _MAX_ROWS // len(timeline.members)))
        dates = series.next_dates(periods)
        ahead = group_forecasts(version, [np.arange(len(timeline.members))], dates, _INTERVAL_LEVEL)[0]
        drawn, values = drawn + forecast_layers(dates, ahead, _INTERVAL_LEVEL), ahead[0]
        caption = (
            f"Over the next {span_ahead(series, dates)}, up to {day(dates[-1])}, the forecast lies between "
            f"{format_prediction(fit, values.min())} and {format_prediction(fit, values.max())}."
        )
    title = "The history and the forecast" if history and not others else "The history" if history else "The forecast"
    return Figure(title, caption + _summed(timeline), Axis(series.date, "date"), target_axis(fit), drawn)


def span_ahead(series: Series, dates: Floats) -> str:
    """Spells how far the last of `dates` lies beyond the series' end, such as `12 months`."""
    return series.frequency.spelt(round(np.ptp(series.frequency.steps(np.array([series.last, dates[-1]])))))


def group_forecasts(version: Version, groups: Sequence[Ints], dates: Floats, level: float) -> Floats:
    """Returns [groups, 1 or 3, dates]: the total of each group of members, and its bounds if the version has any."""
    members, numbers = np.concatenate(groups), np.repeat(np.arange(len(groups)), [*map(len, groups)])
    predictor, rows = Predictor(version), future_rows(version.fit, members, dates)
    try:
        ahead = totals(predictor.predict(rows, PredictOptions(interval=level)), members, numbers)
    except InvalidValuesError:
        ahead = totals(predictor.predict(rows), members, numbers)
    return np.reshape([ahead.predictions, *(ahead.bounds or ())], (-1, len(groups), len(dates))).swapaxes(0, 1)


def forecast_layers(dates: Floats, ahead: Floats, level: float) -> list[Layer]:
    """Draws one group's forecast as a line, with its interval as a band if `ahead` has one."""
    line = Layer("line" if len(dates) > 1 else "diamonds", "alert", "Forecast", dates, ahead[0])
    return [line, Layer("band", "alert", f"{level:.0%} interval", dates, *ahead[1:])] if len(ahead) > 1 else [line]


def _backtest(fit: Fit, series: Series, timeline: Timeline) -> Figure:
    scores, drawn = fit.record.metrics, []
    for tone, each in enumerate(timeline.backtests):
        dates, single = np.array(each.dates), len(each.dates) == 1
        drawn += [
            Layer("diamonds" if single else "line", tone, f"From {day(dates[0])}", dates, np.array(each.predicted)),
            Layer("points" if single else "thread", "guide", "Actual", dates, np.array(each.actual)),
        ]
    caption = f"{counted(len(timeline.backtests), 'forecast')}, each from a fit that saw only earlier rows."
    if scores.test and scores.last_season:
        caption += (
            f" A row is missed by {number(scores.test.mae, 3)} on average, and by "
            f"{number(scores.last_season.mae, 3)} when {rival_name(series)}."
        )
    caption += _summed(timeline)
    return Figure("The backtest", caption, Axis(series.date, "date"), target_axis(fit), drawn)


def _summed(timeline: Timeline) -> str:
    return f" The picture adds up all {len(timeline.members):,} series." if timeline.members[1:] else ""
