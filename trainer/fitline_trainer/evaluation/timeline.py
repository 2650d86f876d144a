"""Builds what a version keeps of its series: which they are, their errors, and their course for the pictures."""

from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.text import fold
from fitline_models.model.linear_model import Model
from fitline_models.model.series import DatedTotals, Key, Timeline
from fitline_trainer.design.panel import Panel
from fitline_trainer.evaluation.backtest import Backtest

MOST_DATES = 1_000
_MOST_ROWS = 500_000
_WORST = 3


def timeline(panel: Panel, model: Model, backtest: Backtest | None, points: bool) -> Timeline:
    """Returns the timeline. Its members have a row in the last horizon, so a store that has closed is not forecast."""
    time_index, keys = panel.time_index, panel.time_index.keys
    fixed = [at for at in range(len(model.features)) if at not in (time_index.date, *keys, *panel.varying)]
    latest = panel.members[:, time_index.date]
    is_running = latest > time_index.origins[-1]
    running = sorted(np.flatnonzero(is_running).tolist(), key=lambda at: list(map(_natural, panel.cells(at, keys))))
    members = tuple(panel.cells(at, [*keys, *fixed]) for at in running)
    ended = {panel.cells(at, keys): float(latest[at]) for at in np.flatnonzero(~is_running).tolist()}
    kept = Timeline(members, None, (), tuple(model.features[at].name for at in fixed), ended)
    if backtest and keys:
        errors = (backtest.actual - backtest.predicted)[:, running].astype(np.float32)
        scaled = np.nan_to_num(backtest.by_series)
        worst = {panel.cells(at, keys): float(scaled[at]) for at in np.argsort(-scaled)[:_WORST].tolist() if scaled[at]}
        kept = replace(kept, errors=errors, worst=worst, scaled_errors=backtest.by_series[running])
    if not points:
        return kept
    count = max(min(MOST_DATES, _MOST_ROWS // len(latest)), len(panel.dates) - panel.spans[0].start)
    recent = panel.take(dates=slice(-min(count, 2 * MOST_DATES), None))
    predicted = np.full(recent.actual.shape, np.nan)
    predicted[recent.present] = model.predict(recent.rows(*np.nonzero(recent.present)))
    origins = zip(panel.spans, backtest.actual, backtest.predicted, strict=True) if backtest else ()
    tests = tuple(_dated_totals(panel.dates[span], actual, guesses) for span, actual, guesses in origins)
    shown = slice(-max(3 * panel.series.dates_in_horizon, 2 * panel.series.season), None)
    last = recent.actual[running, shown].astype(np.float32)
    kept = replace(kept, recent=last, recent_dates=tuple(recent.dates[shown].tolist()))
    return replace(kept, history=_dated_totals(recent.dates, recent.actual, predicted), backtests=tests)


def _natural(key: Key) -> tuple[float, str]:
    """Sorts store 2 before store 10, though both are labels."""
    if isinstance(key, float):
        return key, ""
    return (float(key) if key and key.isdecimal() else np.inf), fold(key or "")


def _dated_totals(dates: Floats, actual: Floats, predicted: Floats) -> DatedTotals:
    """Adds up the series. A long horizon is thinned."""
    shown = np.flatnonzero(~np.isnan(actual).all(axis=0))[:: -(-len(dates) // (2 * MOST_DATES))]
    totals = dates[shown], np.nansum(actual, axis=0)[shown], np.nansum(predicted, axis=0)[shown]
    return DatedTotals(*(tuple(each.tolist()) for each in totals))
