"""Validates rows against a version: which values it refuses, and which it accepts with a warning."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Ints, all_true
from fitline_models.core.errors import Remedy
from fitline_models.core.rows import Labels, Refusal, Rows
from fitline_models.core.text import day, quote, quoted
from fitline_models.inference.notices import RowWarning
from fitline_models.model.linear_model import Model
from fitline_models.model.series import Key, Series, Timeline, series_name
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.features import CategoryFeature, NumberFeature

RANGE_MARGIN = 0.5  # A value earns a warning when it is past the training range by this share of its width.
_CURVE_MARGIN = 0.02  # The same share for a number with a curve, which is flat out there.
HORIZONS = 2  # A forecast is far ahead when it is past this many of the horizons that were tested.
NOT_NULLABLE = "A value is needed: this feature had no missing values in training."
_FILLED = "blank, which it never was in training, so predicted as the average."
_NEW_CODE = "no series of this number was learnt, so the prediction is that of its neighbours in number."
_NEW_INTEGER = "not seen in training, so it has no effect of its own."
_NEW_SERIES = "no such series was learnt, so the prediction is that of a typical one."
_AVERAGE_BLANKS = Remedy("missing", "average")

RowProblem = Refusal | RowWarning


def _shown(feature: NumberFeature, value: float) -> str:
    return day(value) if feature.kind == "date" else f"{value:.12g}"


class Screen:
    """Checks each value against what training saw of its feature, and encodes the categories."""

    def __init__(
        self, model: Model, series: Series | None = None, timeline: Timeline | None = None, exposure: bool = False
    ) -> None:
        self._encoder, self._series = (encoder := model.encoder), series
        curved = (encoder.feature_of(each) for each in encoder.reading_of if isinstance(each, Curve) and not series)
        self._capped = {each.name for each in curved if each.kind == "number"}
        margins = [
            (each.high - each.low) * (_CURVE_MARGIN if each.name in self._capped else RANGE_MARGIN)
            for each in encoder.numbers
        ]
        self._lowest = np.array([each.low for each in encoder.numbers]) - margins
        self._highest = np.array([each.high for each in encoder.numbers]) + margins
        if exposure:  # The prediction is proportional to it, so no size is far out.
            self._lowest[-1], self._highest[-1] = -np.finfo(float).max, np.finfo(float).max
        self._positive = encoder.positive
        self._time = None
        self._ended = _EndedSeries(encoder, series, timeline) if series and timeline and timeline.ended else None
        names = [each.name for each in encoder.numbers]
        self._codes = {  # Such as stores' numbers, which format 2 held as the knots of a curve.
            names.index(name): np.array(each.knots)
            for each in encoder.reading_of
            if isinstance(each, Curve) and each.form == "hats"
            if series and (name := encoder.feature_of(each).name) in series.keys
        }
        self._integers = {names.index(name): each for name, each in model.seen_integers.items()}
        if series and series.horizon:
            self._time = names.index(series.date)
            # Half a step more, as months differ in length.
            self._highest[self._time] = series.last + (HORIZONS * series.horizon + 0.5) * series.frequency.days

    def check(self, rows: Rows, any_label: bool, any_blank: bool) -> tuple[list[Ints], list[RowProblem]]:
        """Returns each category's codes, and what is wrong or unusual."""
        encoder, numbers = self._encoder, rows.numbers
        found: list[RowProblem] = [*rows.refusals]
        if not all_true((numbers >= self._lowest[None]) & (numbers <= self._highest[None])):  # True for NaN too.
            found += self._unusual_numbers(numbers, any_blank)
        for index in self._positive:
            if len(wrong := np.flatnonzero(numbers[:, index] <= 0)):
                name = encoder.numbers[index].name
                found.append(Refusal(wrong, name, "Must be above 0, as the model takes its logarithm."))
        for index, seen in self._codes.items():
            if len(new := np.flatnonzero(~np.isin(values := numbers[:, index], seen) & ~np.isnan(values))):
                found.append(RowWarning(new, encoder.numbers[index].name, _NEW_CODE))
        for index, (lowest, had) in self._integers.items():
            places = np.floor(numbers[:, index]) - lowest
            inside = (places >= 0) & (places < len(had))
            new = np.flatnonzero(~(inside & had[np.where(inside, places, 0).astype(np.intp)]) & ~np.isnan(places))
            found += [RowWarning(new, encoder.numbers[index].name, _NEW_INTEGER)] if len(new) else []
        codes: list[Ints] = []
        for feature, labels in zip(encoder.categories, rows.labels, strict=True):
            known = [feature.code_of(label) for label in labels.values]
            if None in known or feature.average in known:
                found += _unusual_labels(feature, labels, known, any_label, any_blank)
                stand_ins = (feature.average if label is None else feature.unseen_code for label in labels.values)
                known = [other if code is None else code for code, other in zip(known, stand_ins, strict=True)]
            lookup = np.array(known, np.int32)
            codes.append(lookup if len(known) == 1 == len(numbers) else lookup[labels.codes])
        if members := encoder.members:
            keys = [(encoder.features[at], encoder.places[at]) for at in members.keys]
            with np.errstate(all="ignore"):  # Some of the values may be about to be refused.
                new = encoder.series_of(members, encoder.scaled(numbers), codes) == len(members.values)
            for key, at in keys:  # An unknown label has been reported already.
                new &= codes[at] != key.average if isinstance(key, CategoryFeature) else True
            found += [RowWarning(np.flatnonzero(new), keys[0][0].name, _NEW_SERIES)] if new.any() else []
        if self._ended:
            found += self._ended.check(numbers, codes)
        return codes, found and [each for each in found if len(each.rows)]

    def _unusual_numbers(self, numbers: Floats, any_blank: bool) -> Iterator[RowProblem]:
        for index in np.flatnonzero(~((numbers >= self._lowest) & (numbers <= self._highest)).all(axis=0)):
            feature, values = self._encoder.numbers[index], numbers[:, index]
            yield Refusal(np.flatnonzero(np.isinf(values)), feature.name, "The number must be finite.")
            if not feature.nullable:
                yield _blank(np.flatnonzero(np.isnan(values)), feature.name, any_blank)
            low, high = values < self._lowest[index], values > self._highest[index]
            if self._series and index == self._time and high.any():
                yield RowWarning(np.flatnonzero(high), feature.name, _far_ahead(self._series))
                high[:] = False
            if len(far := np.flatnonzero(low | high)):
                yield RowWarning(far, feature.name, _far_from(feature, feature.name in self._capped))


class _EndedSeries:
    """Warns of the rows that ask for a series after it ended."""

    def __init__(self, encoder: Encoder, series: Series, timeline: Timeline) -> None:
        names, features = [each.name for each in (*encoder.numbers, *encoder.categories)], encoder.categories
        self._field, self._date = series.keys[0], names.index(series.date)
        self._keys = [names.index(name) for name in series.keys]
        coded = {each.name: each.code_of for each in features}

        def encoded(key: tuple[Any, ...]) -> tuple[Key, ...]:
            return tuple(coded[name](v) if name in coded else v for name, v in zip(series.keys, key, strict=True))

        self._places = {encoded(key): at for at, key in enumerate(timeline.ended)}
        self._last = np.array([*timeline.ended.values(), np.inf])  # The last entry is for the running series.
        self._names = tuple(map(series_name, timeline.ended))

    def check(self, numbers: Floats, codes: list[Ints]) -> Iterator[RowWarning]:
        columns: list[Any] = [*numbers.T, *codes]
        keys = zip(*(columns[at].tolist() for at in self._keys), strict=True)
        places = np.array([self._places.get(key, -1) for key in keys], int)
        if len(rows := np.flatnonzero(numbers[:, self._date] > self._last[places])):
            problem = "this series had ended before the latest training dates, so nothing recent is known of it."
            yield RowWarning(rows, self._field, problem, Labels(places, self._names))


def _far_from(feature: NumberFeature, capped: bool) -> str:
    if feature.low == feature.high:
        return "this feature did not vary in training, so the model knows nothing of such values."
    outside = f"outside the training range, {_shown(feature, feature.low)} to {_shown(feature, feature.high)}"
    return f"{outside}, so its curve is held at the nearer end." if capped else f"far {outside}."


def _far_ahead(series: Series) -> str:
    reach, tested = (series.frequency.spelt(count * series.horizon) for count in (HORIZONS, 1))
    ahead = f"{tested} ahead" if series.origins else "no forecast"
    return f"more than {reach} after the last training date, {day(series.last)}. Training tested {ahead}."


def _blank(rows: Ints, name: str, accepted: bool, advice: str = "") -> RowProblem:
    if accepted:
        return RowWarning(rows, name, _FILLED)
    advice = advice or 'Fill it in, or set "missing" to "average" (--missing average).'
    return Refusal(rows, name, f"{NOT_NULLABLE} {advice}", _AVERAGE_BLANKS)


def _unusual_labels(
    feature: CategoryFeature, labels: Labels, codes: list[int | None], any_label: bool, any_blank: bool
) -> Iterator[RowProblem]:
    """Yields the problems of blank, unseen and retired labels. Some of them may have no rows."""

    def rows_with(chosen: list[bool]) -> Ints:
        return np.flatnonzero(np.array(chosen)[labels.codes]) if any(chosen) else np.empty(0, np.intp)

    pairs, name = list(zip(labels.values, codes, strict=True)), feature.name
    blank = rows_with([code is None and label is None for label, code in pairs])
    yield _blank(blank, name, any_blank, _missing_word(feature))
    unseen = rows_with([code is None and label is not None for label, code in pairs])
    if any_label or feature.accepts_unseen:
        stand_in = "the rare categories" if feature.pooled else "the average category"
        yield RowWarning(unseen, name, f"not seen in training, so predicted as {stand_in}.", labels)
    elif len(unseen):
        rest = (
            f"was not seen in training, which had {quoted(feature.levels)}. "
            'Use one of those, or set "unknown" to "average" (--unknown average).'
        )
        remedy = Remedy("unknown", "average")
        yield Refusal(unseen, name, lambda row: f"{quote(labels.values[labels.codes[row]] or '')} {rest}", remedy)
    retired = rows_with([code == feature.average for code in codes])
    yield RowWarning(retired, name, "no longer in the training data, so predicted as the average category.", labels)


def _missing_word(feature: CategoryFeature) -> str:
    """Returns advice for a category with a level that pandas reads as missing, and so sends as null."""
    for word in ("NA", "None"):
        if feature.code_of(word) is not None:
            return (
                f'It had the category "{word}": send that text, or train with --na {word}. '
                'Or set "missing" to "average" (--missing average).'
            )
    return ""
