"""Builds the Forecast page: the next periods of some series or totals, each beside its recent past."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.errors import InputError
from fitline_models.core.text import day, fold
from fitline_models.inference.forecast import checked_periods, key_columns, other_features
from fitline_models.model.series import Timeline, series_name
from fitline_models.model.terms.features import has_many_levels
from fitline_models.model.version import Version
from fitline_models.reporting.verdict import verdict
from fitline_models.reporting.wording import Row, SummaryTable, isolate, ratio
from fitline_service.console.pictures.effects import format_prediction
from fitline_service.console.pictures.figure import Axis, Figure, Layer, target_axis
from fitline_service.console.pictures.forecast import forecast_layers, group_forecasts, span_ahead

LEVELS = (80, 90, 95)
_MAX_GROUPS = 6
_MAX_PERIODS = 1_000
_MAX_ROWS = 2_000_000  # Predicted for one page.


@dataclass(frozen=True, eq=False)
class _Group:
    """Holds one series, or several that are added up."""

    name: str
    members: Ints  # Places in the timeline.
    error: float  # The members' mean scaled error in the backtest. NaN if it is not known.


def forecast_context(version: Version, query: Mapping[str, str], is_admin: bool) -> dict[str, Any]:
    """Returns what `forecast.html` shows. Only the admin sees past values, or labels that may be people."""
    fit = version.fit
    if not ((series := fit.record.series) and (timeline := fit.timeline)) or other_features(fit):
        return {"form": None, "needed": other_features(fit) if series else []}
    private = {each.name for each in fit.model.features if has_many_levels(each) and not is_admin}
    views = {"Each series": list(series.keys)} if series.keys else {}
    views |= {f"Total by {name}": [name] for name in key_columns(fit) if (name,) != series.keys} | {"Grand total": []}
    views = {label: columns for label, columns in views.items() if private.isdisjoint(columns)}
    view = query["view"] if query.get("view") in views else next(iter(views))
    level = next((each for each in LEVELS if str(each) == query.get("level")), LEVELS[1])
    asked = query.get("periods", "")
    periods = int(asked) if asked.isdecimal() and len(asked) < 10 else min(series.dates_in_horizon, _MAX_PERIODS)
    found = _groups(version, timeline, views[view], fold(query.get("search", "")))
    shown = found[:_MAX_GROUPS]
    form = {"periods": periods, "level": level, "view": view, "search": query.get("search", "")}
    context = {"form": form, "views": list(views), "levels": LEVELS, "found": len(found), "series": series}
    context |= {"withheld": sorted(private & set(series.keys)), "hides_past": not is_admin}
    context |= {"figures": [], "table": None, "problem": None}
    if not shown:
        return context
    most = min(_MAX_PERIODS, _MAX_ROWS // sum(len(each.members) for each in shown))
    try:
        dates = series.next_dates(checked_periods(periods, series, most))
    except InputError:
        return context | {"problem": f"Ask for 1 to {most:,} periods."}
    columns = group_forecasts(version, [each.members for each in shown], dates, level / 100)
    past = timeline if is_admin else None
    request = {"model": version.name, "version": version.number, "periods": periods}
    request |= {"interval": level / 100} if columns.shape[1] > 1 else {}
    request |= {} if views[view] == list(series.keys) else {"total_by": views[view]}
    figures = [_figure(version, *each, dates, level / 100, past) for each in zip(shown, columns, strict=True)]
    context["span"] = span_ahead(series, dates).removeprefix("1 ")
    context |= {"verdict": verdict(fit), "scaled": fit.record.metrics.scaled}
    return context | {"figures": figures, "table": _table(version, shown, columns, dates), "request": request}


def _groups(version: Version, timeline: Timeline, by: list[str], search: str) -> list[_Group]:
    """Returns the groups whose names hold the search, with the worst forecast first."""
    known = key_columns(version.fit)
    places: dict[str, list[int]] = {}
    for at in range(len(timeline.members)):
        name = series_name([known[column].values[known[column].codes[at]] for column in by])
        places.setdefault(name, []).append(at)
    errors = np.full(len(timeline.members), np.nan) if timeline.scaled_errors is None else timeline.scaled_errors
    everything = (
        f"All {len(timeline.members):,} series" if len(timeline.members) > 1 else version.fit.record.target.name
    )
    groups = [
        _Group(name if by else everything, np.array(members), float(errors[members].mean()))
        for name, members in places.items()
        if search in fold(name) or not by
    ]
    return sorted(groups, key=lambda each: (fold(each.name) != search, -np.nan_to_num(each.error)))


def _figure(
    version: Version, group: _Group, ahead: Floats, dates: Floats, level: float, past: Timeline | None
) -> Figure:
    fit, drawn = version.fit, forecast_layers(dates, ahead, level)
    assert fit.record.series
    if past and past.recent is not None:
        values = past.recent[group.members].astype(float)
        actual = np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, axis=0))
        drawn.insert(0, Layer("thread", "data", "Actual", np.array(past.recent_dates), actual))
    caption = (
        f"Lowest forecast: {format_prediction(fit, ahead[0].min())}. Highest: {format_prediction(fit, ahead[0].max())}."
    )
    if len(group.members) == 1 and group.error >= 0:
        caption += f" Scaled error: {ratio(group.error, 2)}."
    return Figure(isolate(group.name), caption, Axis(fit.record.series.date, "date"), target_axis(fit), drawn)


def _table(version: Version, groups: list[_Group], columns: Floats, dates: Floats) -> SummaryTable:
    rows = []
    for group, ahead in zip(groups, columns, strict=True):
        rows.append(Row([isolate(group.name)]))
        for date, values in zip(dates, ahead.T, strict=True):
            rows.append(Row([day(date), *(format_prediction(version.fit, each) for each in values)], inner=True))
    return SummaryTable(["Date", "Forecast", "Lower", "Upper"][: 1 + columns.shape[1]], rows)
