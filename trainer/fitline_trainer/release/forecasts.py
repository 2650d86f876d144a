"""Answers the gate's second question for series: do the two versions forecast the same dates far apart?

It needs no table, only what each version predicts, and the live one's intervals.
"""

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.rows import Rows
from fitline_models.core.text import day, fold, quoted
from fitline_models.inference.forecast import future_rows, totals
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor
from fitline_models.inference.screening import HORIZONS
from fitline_models.model.series import series_name
from fitline_models.model.terms.features import has_many_levels
from fitline_models.model.version import Fit, Version
from fitline_models.reporting.wording import number

LEVEL = 0.99
MATERIAL = 0.1  # A smaller share of a forecast, or of a table's series, is no reason to hold a version.


def forecasts_apart(live: Fit, new: Fit) -> str | None:
    """Returns the reason to hold the new version, if both are series and their forecasts part ways."""
    was, now = live.record.series, new.record.series
    if not (was and now and live.timeline and new.timeline) or live.record.fingerprint == new.record.fingerprint:
        return None
    if now.last < was.last:
        return f"Its rows end on {day(now.last)}, and the live version's on {day(was.last)}: the newest are missing."
    keys, running = _running(live), set(map(fold, _running(new)))
    if list(map(fold, was.keys)) != list(map(fold, now.keys)):
        fewer = len(running) + len(new.timeline.ended) < len(keys)
        return f"It has {len(running):,} series, and the live version has {len(keys):,}." if fewer else None
    stopped = np.array([fold(key) not in running for key in keys])
    coming = future_rows(live, np.arange(len(keys)), was.next_dates(min(was.season, was.horizon)))
    sizes = np.abs(live.model.predict(coming)).reshape(len(keys), -1).mean(axis=1)
    ended = {fold(series_name(key)) for key in new.timeline.ended}
    vanished = stopped & np.array([fold(key) not in ended for key in keys]) & (sizes > MATERIAL**2 * np.median(sizes))
    if vanished.any():  # One that was forecast at about 0 may just have left a rolling export.
        return f"Its table has no row of {_named(live, vanished)}."
    if sizes[stopped].sum() > MATERIAL * sizes.sum():
        return f"Its table has no recent row of {_named(live, stopped)}."
    dates = now.next_dates(now.dates_in_horizon)
    if len(tested := dates[dates <= was.last + HORIZONS * was.horizon * was.frequency.days]):
        return _compare(live, new, tested, stopped)
    # Later intervals are untested, so against a stale version only a collapse counts.
    fresh = new.model.predict(_as_read_by(new, live, future_rows(live, np.arange(len(keys)), dates)))
    fallen = (np.abs(fresh).reshape(len(keys), -1).mean(axis=1) < MATERIAL * sizes) & ~stopped
    if sizes[fallen].sum() > MATERIAL * sizes.sum():
        which = f" for {_named(live, fallen)}" if was.keys else ""
        return f"It forecasts under {MATERIAL:.0%} of what the live version did{which}. Check the latest rows."
    return None


def _compare(live: Fit, new: Fit, dates: Floats, stopped: Mask) -> str | None:
    keys, members = _running(live), np.arange(len(stopped))
    rows, asked = future_rows(live, members, dates), PredictOptions(LEVEL, unknown="average", missing="average")
    try:
        old = Predictor(Version("", 0, "", live)).predict(rows, asked)
    except InvalidValuesError:  # The live version has no such interval.
        return None
    if live.record.recipe.quantile != new.record.recipe.quantile:  # They are meant to lie apart.
        return None
    fresh = new.model.predict(_as_read_by(new, live, rows)).reshape(len(keys), -1)
    apart, allowed = _apart(old, fresh) & ~stopped, f"beyond the live version's {LEVEL:.0%} intervals"
    if len(keys) > 1 and apart.mean() > MATERIAL:
        return f"From {day(dates[0])}, its forecasts lie {allowed} for {_named(live, apart)}. Check the latest rows."
    assert live.timeline
    if len(keys) > 1 and live.timeline.errors is None:
        return None
    old, fresh = totals(old, members, np.zeros_like(members)), fresh.sum(axis=0, keepdims=True)
    if not _apart(old, fresh).any():
        return None
    return (
        f"From {day(dates[0])} to {day(dates[-1])}, it forecasts {number(fresh.sum(), 3)} in all, and the live "
        f"version {number(old.predictions.sum(), 3)}. That is {allowed}. Check the latest rows."
    )


def _apart(old: Prediction, fresh: Floats) -> Mask:
    """Tells, for each series, whether most of its new forecasts are materially outside the old intervals."""
    assert old.bounds
    before, lower, upper = (each.reshape(fresh.shape) for each in (old.predictions, *old.bounds))
    material = np.abs(fresh - before) > MATERIAL * np.abs(before).mean(axis=1, keepdims=True)
    outside = material & ((fresh < lower) | (fresh > upper))
    return np.asarray((outside.mean(axis=1) > 0.5) & before.any(axis=1))  # An item that had stopped may sell again.


def _running(fit: Fit) -> list[str]:
    assert fit.record.series
    assert fit.timeline
    return [series_name(member[: len(fit.record.series.keys)]) for member in fit.timeline.members]


def _named(live: Fit, chosen: Mask) -> str:
    """Counts some series, and names a few unless they may be people: readers see why a version was held."""
    keys, private = _running(live), any(map(has_many_levels, live.model.features))
    names = "" if private else f" ({quoted((keys[at] for at in np.flatnonzero(chosen)), 3)})"
    return f"{chosen.sum():,} of the live version's {len(keys):,} series{names}"


def _as_read_by(new: Fit, live: Fit, rows: Rows) -> Rows:
    """Picks the new version's features from the live one's rows. The gate has checked that it needs no others."""
    old, wanted = live.model.encoder, new.model.encoder
    numbers, labels = ([fold(each.name) for each in some] for some in (old.numbers, old.categories))
    return Rows(
        rows.numbers[:, [numbers.index(fold(each.name)) for each in wanted.numbers]],
        tuple(rows.labels[labels.index(fold(each.name))] for each in wanted.categories),
    )
