"""Makes what a version keeps of its rows: points to draw, the reference for drift, and the timeline of a series."""

from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.text import fold
from fitline_models.model.holdout import draws
from fitline_models.model.linear_model import Model
from fitline_models.model.series import DatedTotals, Key, Timeline
from fitline_models.model.stability import level_groups, swings
from fitline_models.model.version import Histogram, Points, Reference
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.panel import Panel
from fitline_trainer.design.subset import join
from fitline_trainer.evaluation.backtest import Backtest

MAX_POINTS = 1_000  # Rows or dates in a picture.
MAX_PLOTTED_FEATURES = 2
_DRIFT_BINS = 10
_OUTLIERS_DRAWN = 20  # The worst outliers are drawn even if the sample missed them.
_MOST_CELLS = 500_000  # Series times dates, of the history that is predicted for the picture.
_WORST_SERIES = 3  # So many are named.


def points(model: Model, sample: Block, outliers: Block) -> Points:
    rows = join([outliers, sample])
    order = draws(rows.positions.astype(np.uint64), 0, "points")
    order[len(outliers.rows) :][np.isin(sample.positions, outliers.positions[:_OUTLIERS_DRAWN])] = np.inf
    order[_OUTLIERS_DRAWN : len(outliers.rows)] = np.inf
    order[: min(_OUTLIERS_DRAWN, len(outliers.rows))] = -1.0
    rows = rows.take(np.argsort(order, kind="stable")[: min(MAX_POINTS, int(np.isfinite(order).sum()))])

    values: dict[str, tuple[float | str | None, ...]] = {}
    if len(model.features) <= MAX_PLOTTED_FEATURES:
        for number, column in zip(model.encoder.numbers, rows.rows.numbers.T, strict=True):
            values[number.name] = tuple(None if np.isnan(value) else value for value in column.tolist())
        for category, labels in zip(model.encoder.categories, rows.rows.labels, strict=True):
            values[category.name] = tuple(labels.values[code] for code in labels.codes)
    return Points(
        tuple(rows.target.tolist()),
        tuple(model.predict(rows.rows).tolist()),
        tuple(np.isin(rows.positions, outliers.positions).tolist()),
        {feature.name: values[feature.name] for feature in model.features if feature.name in values},
    )


def reference(model: Model, sample: Block) -> Reference:
    encoder, numbers, predictions = model.encoder, sample.rows.numbers.T, model.predict(sample.rows)
    histograms, codes, predicted = list(map(_histogram, numbers)), encoder.codes(sample.rows), _histogram(predictions)
    sizes = [feature.average + 1 for feature in encoder.categories]
    for at, groups in enumerate(map(level_groups, encoder.categories)):
        if groups is not None:
            codes[at], sizes[at] = groups[codes[at]], groups[-1] + 1
    bins = [*map(Histogram.bins, histograms, numbers), *codes, predicted.bins(predictions)]
    # Time runs down the file, or along its first date.
    dates = [values for feature, values in zip(encoder.numbers, numbers, strict=True) if feature.kind == "date"]
    orders = [np.argsort(each, kind="stable") for each in (sample.positions, *dates[:1])]
    return Reference(
        len(sample.rows),
        tuple(histograms),
        tuple(map(_shares, codes, sizes)),
        predicted,
        tuple(max(swings(column[order]) for order in orders) for column in bins),
    )


def _histogram(values: Floats) -> Histogram:
    """Returns bins of about equal shares. Edges fall between values, so that ties and rounding never straddle one."""
    present = np.sort(values[np.isfinite(values)])
    distinct = np.unique(present)
    deciles = present[np.arange(1, _DRIFT_BINS) * len(present) // _DRIFT_BINS] if len(present) else present
    after = np.searchsorted(distinct, deciles)
    # A value that fills several tenths gets a bin to itself.
    after = np.unique(np.concatenate([after, after[1:][after[1:] == after[:-1]] + 1]))
    after = after[(after > 0) & (after < len(distinct))]
    edges = tuple((distinct[after - 1] / 2 + distinct[after] / 2).tolist())
    return Histogram(edges, _shares(Histogram(edges, ()).bins(values), len(edges) + 2))


def _shares(bins: Ints, count: int) -> tuple[float, ...]:
    return tuple((np.bincount(bins, minlength=count) / len(bins)).tolist())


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
        worst = {
            panel.cells(at, keys): float(scaled[at])
            for at in np.argsort(-scaled)[:_WORST_SERIES].tolist()
            if scaled[at]
        }
        kept = replace(kept, errors=errors, worst=worst, scaled_errors=backtest.by_series[running])
    if not points:
        return kept
    count = max(min(MAX_POINTS, _MOST_CELLS // len(latest)), len(panel.dates) - panel.spans[0].start)
    recent = panel.take(dates=slice(-min(count, 2 * MAX_POINTS), None))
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
    shown = np.flatnonzero(~np.isnan(actual).all(axis=0))[:: -(-len(dates) // (2 * MAX_POINTS))]
    totals = dates[shown], np.nansum(actual, axis=0)[shown], np.nansum(predicted, axis=0)[shown]
    return DatedTotals(*(tuple(each.tolist()) for each in totals))
