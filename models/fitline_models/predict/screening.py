"""Which rows a version accepts, and which it accepts with a warning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.arrays import Floats, Ints, Mask
from fitline_models.errors import MAX_FAULTS, Fault, InvalidValuesError
from fitline_models.rows import Labels, Rows
from fitline_models.summary.wording import day
from fitline_models.terms.encoder import Encoder
from fitline_models.terms.factors.log import Log
from fitline_models.terms.features import CategoryFeature, NumberFeature
from fitline_models.text import counted, quote, quoted

FAR = 0.5  # A number is far outside the training range when it is past it by this share of its width.
NOT_NULLABLE = "A value is needed: this feature had no missing values in training."


@dataclass(frozen=True)
class Notice:
    """A warning about some rows. Notices with the same field and problem add up."""

    field: str
    problem: str
    rows: int
    labels: tuple[str, ...] = ()

    def __add__(self, other: "Notice") -> "Notice":
        labels = tuple(dict.fromkeys(self.labels + other.labels))[:MAX_FAULTS]
        return replace(self, rows=self.rows + other.rows, labels=labels)

    def __str__(self) -> str:
        labels = f" ({quoted(self.labels, 5)})" if self.labels else ""
        return f"{quote(self.field)}, in {counted(self.rows, 'row')}{labels}: {self.problem}"


def show(feature: NumberFeature, value: float) -> str:
    return day(value) if feature.kind == "date" else f"{value:.12g}"


class Screen:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._lowest = np.array([each.low - FAR * (each.high - each.low) for each in encoder.numbers])
        self._highest = np.array([each.high + FAR * (each.high - each.low) for each in encoder.numbers])
        self._positive = {encoder.places[each.feature] for each in encoder.reading_of if isinstance(each, Log)}

    def admit(self, rows: Rows, any_label: bool) -> tuple[Floats, list[Ints], list[Notice]]:
        """The scaled numbers, the category codes and the warnings, unless some value is refused."""
        encoder, numbers = self._encoder, rows.numbers
        found: list[Fault | Notice] = []
        if not ((numbers >= self._lowest) & (numbers <= self._highest)).all():  # True for NaN too.
            found += self._unusual_numbers(numbers)
        for index in self._positive:
            name = encoder.numbers[index].name
            found += _faults(numbers[:, index] <= 0, name, "Must be above 0, as the model takes its logarithm.")
        codes = encoder.codes(rows)
        for feature, labels in zip(encoder.categories, rows.labels, strict=True):
            found += _unusual_labels(feature, labels, any_label)
        if faults := [each for each in found if isinstance(each, Fault)]:
            raise InvalidValuesError(sorted(faults, key=lambda fault: fault.row or 0))
        return encoder.scaled(numbers), codes, [each for each in found if isinstance(each, Notice)]

    def _unusual_numbers(self, numbers: Floats) -> Iterator[Fault | Notice]:
        far = ((numbers < self._lowest) | (numbers > self._highest)).sum(axis=0)
        for index in np.flatnonzero(~np.isfinite(numbers).all(axis=0) | (far > 0)):
            feature, values = self._encoder.numbers[index], numbers[:, index]
            yield from _faults(np.isinf(values), feature.name, "The number must be finite.")
            if not feature.nullable:
                yield from _faults(np.isnan(values), feature.name, NOT_NULLABLE)
            if far[index]:
                yield Notice(feature.name, _far_from(feature), int(far[index]))


def _far_from(feature: NumberFeature) -> str:
    if feature.low == feature.high:
        return "this feature did not vary in training, so the model knows nothing of such values."
    return f"far outside the training range, {show(feature, feature.low)} to {show(feature, feature.high)}."


def _faults(wrong: Mask, field: str, message: str) -> Iterator[Fault]:
    return (Fault(int(row), field, message) for row in np.flatnonzero(wrong)[:MAX_FAULTS])


def _unusual_labels(feature: CategoryFeature, labels: Labels, any_label: bool) -> Iterator[Fault | Notice]:
    codes = [feature.code_of(label) for label in labels.values]
    if None not in codes and feature.average not in codes:
        return
    unseen = np.array([code is None for code in codes])
    missing = np.array([label is None for label in labels.values])
    refused = unseen & missing if any_label or feature.accepts_unseen else unseen
    for row in np.flatnonzero(refused[labels.codes])[:MAX_FAULTS]:
        label = labels.values[labels.codes[row]]
        yield Fault(int(row), feature.name, _no_label(feature) if label is None else _unknown(feature, label))
    stand_in = "the rare categories" if feature.pooled else "the average category"
    for chosen, problem in (
        (unseen, f"not seen in training, so predicted as {stand_in}."),
        (np.array(codes) == feature.average, "no longer in the training data, so predicted as the average category."),
    ):
        if len(used := labels.codes[chosen[labels.codes]]):
            names = tuple(labels.values[index] or "" for index in np.unique(used)[:MAX_FAULTS])
            yield Notice(feature.name, problem, len(used), names)


def _no_label(feature: CategoryFeature) -> str:
    """pandas reads these words as missing, and so sends null for them."""
    for word in ("NA", "None"):
        if feature.code_of(word) is not None:
            return f'{NOT_NULLABLE} It had the category "{word}": send that text, or train with --na {word}.'
    return NOT_NULLABLE


def _unknown(feature: CategoryFeature, label: str) -> str:
    return (
        f"{quote(label)} was not seen in training, which had {quoted(feature.levels)}. "
        'Use one of those, or set "unknown" to "average" (--unknown average).'
    )
