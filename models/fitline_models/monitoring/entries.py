"""Defines what the journal holds: gzipped lines of JSON, an entry a line.

Times are microseconds since 1970. Tags and field names are part of the store's format.
"""

import gzip
import math
import time
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.rows import Labels, Rows
from fitline_models.core.text import fold
from fitline_models.inference.answers import Prediction
from fitline_models.inference.ids import IdColumns
from fitline_models.model.families.by_name import LossName, family_of
from fitline_models.model.families.loss import Family
from fitline_models.model.recipe import Recipe
from fitline_models.model.series import Key
from fitline_models.model.version import Fit, Version

ENTRY_ROWS = 20_000  # The most in one entry, which is read whole.

# When, in seconds, and what was asked and answered. A plain tuple, because every request makes one.
Answered = tuple[float, Rows, Prediction]


class Expectation(msgspec.Struct, frozen=True, omit_defaults=True):
    """Holds a version's held-out errors. Entries repeat it, so that they outlast a pruned version."""

    version: int
    constant: float
    mae: float | None
    rmse: float | None
    rows: int  # That the errors were measured on.
    deviance: float | None = None  # With it, the version is judged by its family's deviance, and not by |error|.
    loss: LossName = "squared"
    tweedie_power: float | None = None

    @property
    def family(self) -> Family | None:
        return family_of(Recipe(target="", loss=self.loss, tweedie_power=self.tweedie_power))

    def losses(self, actual: Floats, predicted: Floats) -> Floats:
        """Returns each row's loss, by the measure that the version is judged by."""
        family = self.family if self.deviance is not None else None
        return family.deviance(actual, predicted) if family else np.abs(predicted - actual)


class Predicted(msgspec.Struct, frozen=True, omit_defaults=True, tag="predicted"):
    by: Expectation
    shadow: bool  # No client was given these.
    ids: list[str]
    times: list[int]
    predictions: list[float]
    exposures: list[float] | None = None
    expected: list[float] | None = None  # For a series: see `_ExpectedErrors.expected`.


class Differences(msgspec.Struct, frozen=True):
    """Sums the candidate's predictions minus the live version's."""

    rows: int = 0
    total: float = 0.0
    absolute: float = 0.0
    largest: float = 0.0


class Shadowed(msgspec.Struct, frozen=True, tag="shadowed"):
    """Compares a candidate's predictions with the live version's on some traffic, with ids or without."""

    live: int
    candidate: int
    differences: Differences = Differences()
    refused: int = 0  # Rows that only the live version accepted.
    dropped: int = 0  # Rows that the shadow had no time for.

    def __add__(self, other: "Shadowed") -> "Shadowed":
        a, b = self.differences, other.differences
        sums = Differences(a.rows + b.rows, a.total + b.total, a.absolute + b.absolute, max(a.largest, b.largest))
        return Shadowed(self.live, self.candidate, sums, self.refused + other.refused, self.dropped + other.dropped)


class Gap(msgspec.Struct, frozen=True, tag="gap"):
    """Counts rows that were predicted while the store could not be written, and did not fit in memory."""

    start: int
    end: int
    rows: int


class Actuals(msgspec.Struct, frozen=True, tag="actuals"):
    time: int
    ids: list[str]
    values: list[float | None]  # None withdraws a value.


Entry = Predicted | Shadowed | Gap | Actuals

_ENCODER, _DECODER = msgspec.json.Encoder(), msgspec.json.Decoder(Entry)


def packed(entry: Entry) -> bytes:
    """Compresses an entry. Packed entries laid end to end are still one gzip file."""
    return gzip.compress(_ENCODER.encode_lines([entry]), compresslevel=1, mtime=0)


def unpacked(stored: bytes) -> list[Entry]:
    entries: list[Entry] = _DECODER.decode_lines(gzip.decompress(stored))
    return entries


def microseconds() -> int:
    return time.time_ns() // 1000


def predicted_entries(version: Version, answers: Sequence[Answered], shadow: bool = False) -> Iterator[Predicted]:
    """Yields entries of the rows that have both an id and a prediction."""
    fit, by = version.fit, expectation_of(version)
    seconds, parts, answered = zip(*answers, strict=True)
    predictions = np.concatenate([each.predictions for each in answered])
    rows = _stacked(parts, features=bool(fit.record.series or fit.record.recipe.exposure or IdColumns(fit).features))
    ids: list[Any] = IdColumns(fit).joined_by(rows)
    columns = {
        "times": np.repeat((np.array(seconds) * 1e6).astype(np.int64), list(map(len, parts))),
        "predictions": predictions,
    }
    if fit.record.recipe.exposure:
        columns["exposures"] = np.asarray(fit.exposure(rows))
        predictions[columns["exposures"] <= 0] = np.nan  # Such a row has no rate to score.
    if fit.record.series and by.mae is not None:
        backtest = _BACKTESTS.get(fit) or _BACKTESTS.setdefault(fit, _ExpectedErrors(fit, by.mae))
        columns["expected"] = backtest.expected(fit, rows)
    if (skipped := np.isnan(predictions)).any() or None in ids:
        kept = ~skipped & np.array([each is not None for each in ids])
        ids, columns = list(compress(ids, kept)), {name: each[kept] for name, each in columns.items()}
    for start in range(0, len(ids), ENTRY_ROWS):
        some = slice(start, start + ENTRY_ROWS)
        yield Predicted(by, shadow, ids[some], **{name: each[some].tolist() for name, each in columns.items()})


def _stacked(parts: Sequence[Rows], features: bool) -> Rows:
    """Joins many requests' ids, and their features if those are needed, so that NumPy is called once for all."""
    ids = list(chain.from_iterable(each.sent_ids or () for each in parts))
    if not features:
        return Rows(np.empty((len(ids), 0)), sent_ids=ids)
    labels = []
    for pieces in zip(*(each.labels for each in parts), strict=True):
        starts = np.cumsum([0, *(len(each.values) for each in pieces[:-1])])
        codes = np.concatenate([each.codes for each in pieces]) + np.repeat(starts, list(map(len, parts)))
        labels.append(Labels(codes, tuple(chain.from_iterable(each.values for each in pieces))))
    return Rows(np.concatenate([each.numbers for each in parts]), tuple(labels), sent_ids=ids)


def expectation_of(version: Version) -> Expectation:
    """Returns the errors to expect of a version: those on held-out rows, or on the latest rows if larger."""
    fit, record, recipe = version.fit, version.fit.record, version.fit.record.recipe
    tried = [each for each in (record.metrics.test, record.metrics.latest) if each]
    scores = max(tried, key=lambda each: each.deviance or each.mae or 0) if tried else record.metrics.train
    rows, terms = record.rows.held_out or record.rows.used, len(record.coefficients) + 1
    by = Expectation(version.number, fit.constant, None, None, rows, None, recipe.loss, recipe.tweedie_power)
    if scores.mae is None or scores.rmse is None or (not tried and rows <= terms):
        return by
    # Akaike's final prediction error: a fit flatters the rows that it saw.
    of_squares = 1.0 if tried else (rows + terms) / (rows - terms)
    of_sizes, train = math.sqrt(of_squares), record.metrics.train
    if recipe.weight and fit.points and train.mae:
        # Training's errors are weighted, and true values are not. Its sample of points tells the difference.
        actual, predicted = np.array(fit.points.actual), np.array(fit.points.predicted)
        of_sizes *= float(np.abs(predicted - actual).mean()) / train.mae
        if (family := by.family) and train.deviance:
            of_squares *= float(family.deviance(actual, predicted).mean()) / train.deviance
    deviance = None if record.series or scores.deviance is None else scores.deviance * of_squares
    return msgspec.structs.replace(by, mae=scores.mae * of_sizes, rmse=scores.rmse * of_sizes, deviance=deviance)


class _ExpectedErrors:
    """Holds the backtest's mean absolute error as a factor for each series, times one for each date ahead."""

    def __init__(self, fit: Fit, mae: float) -> None:
        assert fit.record.series
        self._series, self._mae, timeline = fit.record.series, mae, fit.timeline
        self._by_key: dict[tuple[Key, ...], float] = {}
        self._ahead = np.ones(self._series.dates_in_horizon)
        if timeline and timeline.errors is not None:
            sizes = np.abs(np.ma.masked_invalid(timeline.errors.astype(float)))
            keys = (tuple(map(_folded, each[: len(self._series.keys)])) for each in timeline.members)
            self._by_key = dict(zip(keys, sizes.mean(axis=(0, 2)).filled(mae).tolist(), strict=True))
            self._ahead = (sizes.mean(axis=(0, 1)) / sizes.mean()).filled(1.0)
        self._dates = self._series.next_dates(len(self._ahead))

    def expected(self, fit: Fit, rows: Rows) -> Floats:
        """Returns each row's expected |error|, or -1 for a date that the version trained on.

        Beyond the backtest's horizon it grows as a random walk's does, with the root of the distance.
        """
        encoder, series = fit.model.encoder, self._series
        columns: dict[str, Any] = dict(zip((each.name for each in encoder.numbers), rows.numbers.T, strict=True))
        for feature, labels in zip(encoder.categories, rows.labels, strict=True):
            if feature.name in series.keys:
                columns[feature.name] = np.array(list(map(_folded, labels.values)), object)[labels.codes]
        keys = zip(*(columns[key].tolist() for key in series.keys), strict=True) if series.keys else [()] * len(rows)
        days = np.nan_to_num(columns[series.date] - series.last)
        reach = self._dates - series.last
        beyond = self._ahead[len(reach) // 2 :].mean() * np.sqrt(np.abs(days) / reach[len(reach) // 2 :].mean())
        factors = np.where(days > reach[-1], beyond, np.interp(days, reach, self._ahead))
        return np.where(days > 0, factors * [self._by_key.get(key, self._mae) for key in keys], -1.0)


_BACKTESTS: WeakKeyDictionary[Fit, _ExpectedErrors] = WeakKeyDictionary()


def _folded(key: Key) -> Key:
    return fold(key) if isinstance(key, str) else key
