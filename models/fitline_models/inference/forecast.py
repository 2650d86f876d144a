"""Forecasts the next dates of a version's series: all of them, some of them, or their totals."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import asdict

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.errors import InputError, InvalidValuesError, Remedy
from fitline_models.core.literals import date_parts
from fitline_models.core.literals.dates import LAST_DAY, date_of
from fitline_models.core.rows import Labels, Rows
from fitline_models.core.text import Names, quote, quoted
from fitline_models.inference.answers import PredictAnswer
from fitline_models.inference.notices import Notice
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor
from fitline_models.model.recipe import OPTIONS, SERIES_OPTIONS, flag
from fitline_models.model.series import Key, KeyColumn, Series, Timeline, iso_dates, series_name
from fitline_models.model.terms.features import CategoryFeature, Feature, has_many_levels, source_columns
from fitline_models.model.version import Fit, Obstacle, Version

MAX_ROWS = 5_000_000


@dataclass(frozen=True)
class Scope:
    """Says which forecasts are wanted. Columns are keys, or features that never change within a series."""

    periods: int
    where: Mapping[str, Key | Sequence[Key]] = field(default_factory=dict)  # Any one of a list of values will do.
    total_by: Sequence[str] | None = None  # Empty for the grand total.


class ForecastAnswer(PredictAnswer, kw_only=True):
    """Extends what `/predict` answers, with each row's date and, by column, the series that it belongs to."""

    dates: list[str]
    series: dict[str, list[Key]]


@dataclass(frozen=True, eq=False)
class Forecast:
    """Holds each series or total in turn, with all its dates."""

    prediction: Prediction
    dates: list[str]  # As ISO text.
    series: dict[str, list[Key]]  # By column: which series each row belongs to.
    rows: Rows | None  # The features that were predicted. A total has none.
    in_parts: bool = False  # The training table's dates were in several columns, with which `series` begins.

    def document(self) -> ForecastAnswer:
        """Returns what `/forecast` answers."""
        return ForecastAnswer(**asdict(self.prediction.document()), dates=self.dates, series=self.series)


def forecast(
    predictor: Predictor, scope: Scope, asked: PredictOptions, admit: Callable[[int], None] = lambda _: None
) -> Forecast:
    """Predicts the next dates. Every command, route and Python call that forecasts ends here.

    `admit` is first told how many rows that takes, and may refuse.
    """
    fit = predictor.version.fit
    series, timeline = _forecastable(predictor.version)
    known = key_columns(fit)
    members = _selected(fit, timeline, scope.where)
    admit(len(members) * (periods := checked_periods(scope.periods, series, MAX_ROWS // len(members))))
    dates = series.next_dates(periods)
    columns, shown, groups = list(known), members, None
    if scope.total_by is not None:
        columns = list(dict.fromkeys(_column(fit, name, "total_by").name for name in scope.total_by))
        codes = np.array([known[name].codes[members] for name in columns], int).reshape(-1, len(members))
        _, firsts, groups = np.unique(codes, axis=1, return_index=True, return_inverse=True)
        shown = members[firsts]
    prediction = predictor.predict(rows := future_rows(fit, members, dates), asked)
    if groups is not None:
        prediction = totals(prediction, members, groups.ravel())
    if not scope.where:
        prediction.notices.extend(_left_out(series, timeline))
    names: dict[str, list[Key]] = {}
    if parts := next(each for each in fit.model.features if each.name == series.date).spelling.parts:
        cells = zip(*(date_parts.split(parts, date_of(int(each))) for each in dates), strict=True)
        names = {name: list(each) * len(shown) for name, each in zip(parts, cells, strict=True)}
    names |= {name: _cells(_column(fit, name, ""), known[name], np.repeat(shown, len(dates))) for name in columns}
    return Forecast(prediction, iso_dates(dates) * len(shown), names, rows if groups is None else None, bool(parts))


def private_keys(version: Version, scope: Scope) -> list[str]:
    """Returns the columns with many levels, which may be people, that the answer would list and `where` does not."""
    _forecastable(version)
    fit = version.fit
    shown = [
        _column(fit, name, "total_by") for name in (key_columns(fit) if scope.total_by is None else scope.total_by)
    ]
    named = {_column(fit, name, "where").name for name in scope.where}
    return [each.name for each in shown if has_many_levels(each) and each.name not in named]


def key_columns(fit: Fit) -> dict[str, KeyColumn]:
    """Returns the running series' keys, and the features that never change within a series."""
    assert fit.record.series
    assert fit.timeline
    return fit.timeline.columns(fit.record.series)


def other_features(fit: Fit) -> list[str]:
    """Returns the features of a series whose future values only the user can know."""
    assert fit.record.series
    known = fit.record.series.date, *key_columns(fit)
    return [each.name for each in fit.model.features if each.name not in known]


def can_forecast(fit: Fit) -> bool:
    return fit.record.series is not None and not other_features(fit)


def future_rows(fit: Fit, members: Ints, dates: Floats) -> Rows:
    """Builds a row for each of the timeline's `members` and each date. Any other feature gets its typical value."""
    assert fit.record.series
    known, which = key_columns(fit), np.repeat(members, len(dates))
    numbers = np.empty((len(which), len(fit.model.encoder.numbers)), order="F")
    for into, feature in zip(numbers.T, fit.model.encoder.numbers, strict=True):
        if feature.name == fit.record.series.date:
            into[:] = np.tile(dates, len(members))
        elif column := known.get(feature.name):
            into[:] = np.array(column.values, float)[column.codes[which]]
        else:
            into[:] = feature.mean

    def labels(feature: CategoryFeature) -> Labels:
        if not (column := known.get(feature.name)):
            return Labels(np.zeros(len(which), int), (feature.code_names[int(np.argmax(feature.shares))],))
        used, codes = np.unique(column.codes[members], return_inverse=True)  # Each label costs a look-up.
        return Labels(np.repeat(codes, len(dates)), tuple(column.values[code] for code in used.tolist()))

    return Rows(numbers, tuple(map(labels, fit.model.encoder.categories)))


def totals(prediction: Prediction, members: Ints, groups: Ints) -> Prediction:
    """Adds up the predictions of `future_rows` for each group of its members. Groups are numbered from 0.

    The parts' intervals add in quadrature, as for independent errors. That width is then scaled by how much more or
    less the backtest missed this total than independent errors would have.
    """
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))

    def summed(values: Floats) -> Floats:
        return np.add.reduceat(values.reshape(len(members), -1)[order], starts, dtype=float)

    fit, total, bounds, explanation = prediction.version.fit, summed(prediction.predictions), None, None
    alone = np.bincount(groups)[:, None] == 1
    if prediction.bounds:
        lower, upper = prediction.bounds
        assert fit.timeline
        if fit.timeline.errors is None and not alone.all():
            message = "A total's interval needs a backtest, which this version lacks. Train it with one."
            raise InvalidValuesError.of_option("interval", message)
        factor = 1.0
        if fit.timeline.errors is not None:
            errors = np.nan_to_num(fit.timeline.errors[:, members]).swapaxes(0, 1).astype(float)
            together, apart = (each.sum(axis=1, keepdims=True) for each in (summed(errors) ** 2, summed(errors**2)))
            factor = np.divide(together, apart, out=np.ones_like(apart), where=apart > 0)
        half = np.sqrt(factor * summed(((upper - lower) / 2) ** 2))
        lowest = np.maximum(total - half, 0.0 if (lower >= 0).all() else -np.inf)
        bounds = np.where(alone, summed(lower), lowest).ravel(), np.where(alone, summed(upper), total + half).ravel()
    if prediction.explanation:  # An answer has one base, so the parts' further bases count as the first key's doing.
        base, parts = prediction.explanation[0], summed(prediction.explanation[1]).reshape(total.size, -1)
        assert fit.record.series
        if keys := [at for at, part in enumerate(fit.model.encoder.parts) if part in fit.record.series.keys]:
            parts[:, keys[0]] += base * np.repeat(np.bincount(groups) - 1, total.shape[1])
        explanation = base, parts
    notices = [replace(each, first=()) for each in prediction.notices]
    return Prediction(prediction.version, total.ravel(), notices, [], bounds, explanation)


def _forecastable(version: Version) -> tuple[Series, Timeline]:
    """Returns the version's series, or raises with why it cannot forecast and a training command that would."""
    fit = version.fit
    if not ((series := fit.record.series) and fit.timeline):
        found = fit.obstacle or Obstacle("That takes an amount, with a row for each evenly spaced date.")
        problem = f"This version was not trained on a series. {found.message}"
        raise InputError(
            f"{problem} To forecast, train:\n{_command(version, found.remedies)}" if found.remedies else problem
        )
    if others := other_features(fit):
        known = source_columns(each for each in fit.model.features if each.name not in others)
        raise InputError(
            f"This version also needs {quoted(others)}. Put the future dates and their values in a table, and use "
            f"predict. Or train without them:\n{_command(version, [Remedy('feature', name) for name in known])}"
        )
    return series, fit.timeline


def _command(version: Version, remedies: Sequence[Remedy]) -> str:
    """Returns a `train` command with this version's reading options and the remedies.

    It makes another model: as a version of this one it would break clients, and the gate would hold it.
    """
    record = version.fit.record
    words = ["fitline", "train", *(record.provenance.sources[:3] if record.provenance else ["DATA"])]
    kept = [name for name, each in OPTIONS.items() if each.group == "reading"] + [*SERIES_OPTIONS]
    options = {name: getattr(record.recipe, name) for name in ("target", *kept)}
    options["name"] = f"{version.name[:50]}-forecast"
    for option, same in groupby(remedies, attrgetter("option")):
        options[option] = tuple(each.value for each in same)
    for name, values in (options | {"term": "auto"}).items():
        words += (word for each in np.atleast_1d(values) if each is not None for word in (flag(name), str(each)))
    return shlex.join(words)


def checked_periods(periods: int, series: Series, most: int) -> int:
    seasons_left = int((LAST_DAY - series.last) / series.frequency.days - 1) // series.season
    most = min(most, seasons_left * (series.season - len(series.closed)))
    if isinstance(periods, bool) or not isinstance(periods, int | np.integer):
        raise InvalidValuesError.of_option("periods", f"The periods cannot be {periods!r}. Give a whole number.")
    if not 1 <= periods <= most:
        fewer = ", or pick fewer series with --where" if series.keys else ""
        raise InvalidValuesError.of_option("periods", f"--periods must be from 1 to {most:,}{fewer}.")
    return int(periods)


def _column(fit: Fit, name: str, option: str) -> Feature:
    known = list(key_columns(fit))
    if not (found := Names(known).matching(str(name))):
        choices = f"Choose from {quoted(known)}." if known else "It has only one series."
        raise InvalidValuesError.of_option(
            option, f"{quote(str(name))} does not tell this version's series apart. {choices}"
        )
    return next(each for each in fit.model.features if each.name == found[0])


def _selected(fit: Fit, timeline: Timeline, where: Mapping[str, Key | Sequence[Key]]) -> Ints:
    """Returns the places of the members that match. A value that no running series has is refused."""
    chosen: Mask = np.ones(len(timeline.members), bool)
    for name, values in where.items():
        feature = _column(fit, name, "where")
        column, codes = key_columns(fit)[feature.name], []
        for value in values if isinstance(values, list | tuple) else [values]:
            if (code := column.code_of(_read(feature, value))) is None:
                known = f" They have {quoted(map(str, _spelt(feature, column.values)), 5)}."
                problem = f"No {'running ' if timeline.ended else ''}series has {quote(str(value))}"
                raise InvalidValuesError.of_option(
                    "where", f"{problem} for {quote(feature.name)}.{'' if has_many_levels(feature) else known}"
                )
            codes.append(code)
        chosen &= np.isin(column.codes, codes)
    if not chosen.any():
        raise InvalidValuesError.of_option("where", f"No series has those values of {quoted(where)} together.")
    return np.flatnonzero(chosen)


def _read(feature: Feature, value: Any) -> Key:
    """Reads a value as a request's cell of this feature would be read."""
    if isinstance(value, Mapping | list):
        raise InvalidValuesError.of_option("where", f"{quote(feature.name)} must have a value, or a list of values.")
    if value is None or feature.kind == "category":
        return feature.spelling.label(value)
    try:
        return feature.spelling.days(str(value)) if feature.kind == "date" else feature.spelling.number(str(value))
    except ValueError as error:
        raise InvalidValuesError.of_option("where", f"{quote(feature.name)}: {error}") from None


def _cells(feature: Feature, column: KeyColumn, members: Ints) -> list[Key]:
    return list(np.array(_spelt(feature, column.values), object)[column.codes[members]])


def _spelt(feature: Feature, values: Sequence[Any]) -> Sequence[Key]:
    """Returns dates as ISO text, and whole numbers as integers, even if they are labels."""
    present = [each for each in values if each is not None]
    if feature.kind == "date":
        spelt = iter(iso_dates(np.array(present, float)))
        return [None if each is None else next(spelt) for each in values]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", series_name([each])) for each in present):
        return [None if each is None else int(each) for each in values]
    return values


def _left_out(series: Series, timeline: Timeline) -> Iterator[Notice]:
    if timeline.ended:
        names = tuple(map(series_name, timeline.ended))
        yield Notice(series.keys[0], "left out, as the series had ended before the latest training dates.", 0, names)
