"""Predicting and scoring a whole table, one piece at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import add
from typing import BinaryIO

import numpy as np
import polars as pl

from fitline_models.arrays import Floats
from fitline_models.cells.reading import ReadPiece, read_rows
from fitline_models.errors import MAX_FAULTS, InputError, InvalidValuesError
from fitline_models.predict.prediction import Prediction, PredictOptions, Predictor, Score
from fitline_models.predict.screening import Notice
from fitline_models.rows import Rows
from fitline_models.tables.header import unused_name
from fitline_models.tables.table import Table
from fitline_models.tables.writing import Form, write_frames
from fitline_models.text import fold

Observer = Callable[[Rows, Prediction], None]  # Called once for each piece.


def predict_table(
    predictor: Predictor, table: Table, asked: PredictOptions, observe: Observer | None = None
) -> Prediction:
    """The predictions for every row. Only they are held, never the rows."""
    parts = [prediction for _, prediction in _predictions(predictor, table, asked, observe)]
    if len(parts) == 1:
        return parts[0]
    bounds = [part.bounds for part in parts if part.bounds]
    explanations = [part.explanation for part in parts if part.explanation]
    return Prediction(
        predictor.version,
        np.concatenate([part.predictions for part in parts]),
        _merged(notice for part in parts for notice in part.notices),
        [np.concatenate(codes) for codes in zip(*(part.codes for part in parts), strict=True)],
        (np.concatenate([low for low, _ in bounds]), np.concatenate([high for _, high in bounds])) if bounds else None,
        (explanations[0][0], np.concatenate([each for _, each in explanations])) if explanations else None,
    )


def score_table(predictor: Predictor, table: Table, asked: PredictOptions) -> Score:
    scores = []
    for read in read_rows(table, predictor.model.features, predictor.version.fit.record.target):
        with _located(read):
            scores.append(predictor.score(read.rows, asked))
    if not scores:
        raise _no_rows(table)
    return reduce(add, scores)


def write_predictions(
    predictor: Predictor,
    table: Table,
    asked: PredictOptions,
    out: BinaryIO,
    form: Form = "csv",
    observe: Observer | None = None,
) -> list[Notice]:
    """Writes every row as it came, with its results after it, and returns the warnings.

    The results always have the same names. An input column that has one of them gains the suffix `_input`.
    """
    notices: list[Notice] = []

    def frames() -> Iterator[pl.DataFrame]:
        for read, prediction in _predictions(predictor, table, asked, observe):
            notices[:] = _merged([*notices, *prediction.notices])
            results = result_columns(prediction)
            cells = read.piece.read(table.keys, as_text=table.keys).frame
            cells.columns = _apart_from(table.keys, results)
            yield cells.hstack(pl.DataFrame(results))

    unnamed = [key for key, header in zip(table.keys, table.headers, strict=True) if not header]
    write_frames(frames(), out, form, unnamed)
    return notices


def result_columns(prediction: Prediction) -> dict[str, Floats]:
    columns = {"prediction": prediction.predictions}
    if prediction.bounds:
        columns["lower"], columns["upper"] = prediction.bounds
    if prediction.explanation:
        base, contributions = prediction.explanation
        columns["base"] = np.full(len(contributions), base)
        for feature, values in zip(prediction.version.fit.model.features, contributions.T, strict=True):
            columns[f"contribution_{feature.name}"] = values
    return columns


def _predictions(
    predictor: Predictor, table: Table, asked: PredictOptions, observe: Observer | None
) -> Iterator[tuple[ReadPiece, Prediction]]:
    read = None
    for read in read_rows(table, predictor.model.features):
        with _located(read):
            prediction = predictor.predict(read.rows, asked)
        if observe:
            observe(read.rows, prediction)
        yield read, replace(prediction, notices=[*prediction.notices, *_short_rows(read)])
    if read is None:
        raise _no_rows(table)


def _short_rows(read: ReadPiece) -> Iterator[Notice]:
    if count := len(read.short_lines):
        lines = tuple(f"line {line}" for line in read.short_lines[:MAX_FAULTS])
        problem = "fewer cells than the header, so the last columns were read as empty."
        yield Notice(read.piece.file, problem, count, lines)


@contextmanager
def _located(read: ReadPiece) -> Iterator[None]:
    try:
        yield
    except InvalidValuesError as error:
        raise read.located(error) from None


def _merged(notices: Iterable[Notice]) -> list[Notice]:
    merged: dict[tuple[str, str], Notice] = {}
    for notice in notices:
        kind = notice.field, notice.problem
        merged[kind] = merged[kind] + notice if kind in merged else notice
    return list(merged.values())


def _apart_from(keys: tuple[str, ...], results: Iterable[str]) -> list[str]:
    reserved = set(map(fold, results))
    taken = reserved | set(map(fold, keys))
    return [unused_name(f"{key}_input", taken) if fold(key) in reserved else key for key in keys]


def _no_rows(table: Table) -> InputError:
    return InputError(f"{table.name} has column names but no rows. Add at least one.")
