"""Predicts and scores a whole table, one piece at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, groupby, starmap
from operator import add, attrgetter
from typing import Any, BinaryIO, TypeVar

import numpy as np
import polars as pl

from fitline_models.core.errors import MAX_FAULTS, Fault, InputError, InvalidValuesError
from fitline_models.core.literals.numbers import Mark
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted, fold, quote
from fitline_models.inference.forecast import Forecast
from fitline_models.inference.notices import Notice, merged
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor, Score
from fitline_models.io.cells.evidence import ROWS_FOR_MARK, gather
from fitline_models.io.cells.parsing import cells_of
from fitline_models.io.cells.periods import absent_rows, summed
from fitline_models.io.cells.reading import ReadPiece, TableFaults, read_rows
from fitline_models.io.output.form import Form
from fitline_models.io.output.writing import InputColumns, echoed_columns, write_frames
from fitline_models.io.tables.header import unused_name
from fitline_models.io.tables.table import Cells, Places, Table
from fitline_models.model.terms.features import Column

Observer = Callable[[Rows, Prediction], None]  # Called once for each piece.
Answer = TypeVar("Answer", Prediction, Score)


@dataclass
class Written:
    """Reports what `write_predictions` wrote."""

    notices: list[Notice] = field(default_factory=list)
    rows: int = 0  # Those skipped included.
    skipped: int = 0
    errors: list[Fault] = field(default_factory=list)  # The first few.


def predict_table(
    predictor: Predictor, table: Table, asked: PredictOptions, observe: Observer | None = None
) -> Prediction:
    """Returns the predictions for every row. Only they are held, never the rows."""
    parts = [prediction for _, prediction in _predictions(predictor, table, asked, observe)]
    bounds = [part.bounds for part in parts if part.bounds]
    explanations = [part.explanation for part in parts if part.explanation]
    return Prediction(
        predictor.version,
        np.concatenate([part.predictions for part in parts]),
        merged(notice for part in parts for notice in part.notices),
        [np.concatenate(codes) for codes in zip(*(part.codes for part in parts), strict=True)],
        (np.concatenate([low for low, _ in bounds]), np.concatenate([high for _, high in bounds])) if bounds else None,
        (explanations[0][0], np.concatenate([each for _, each in explanations])) if explanations else None,
        None if parts[0].sent_ids is None else [each for part in parts for each in part.sent_ids or ()],
        None if parts[0].errors is None else [each for part in parts for each in part.errors or ()],
        sum(part.skipped for part in parts),
    )


def score_table(predictor: Predictor, table: Table, asked: PredictOptions) -> Score:
    """Scores a series' table as training read its own: added up, and with zeros for its absent rows."""
    record = predictor.version.fit.record

    def score_of(table: Table) -> Score:
        answers = _answers(predictor, predictor.score, table, asked, record.target)
        return reduce(add, (replace(score, faults=_with_table_rows(score.faults, read)) for read, score in answers))

    table, left_out = summed(table, predictor.version.fit, record.target)
    score, notes = score_of(table), [left_out] * bool(left_out)
    if not score.skipped and (absent := absent_rows(table, record.series, predictor.model.features, record.target)):
        score += score_of(absent[0])
        notes.append(f"Counted {counted(absent[1], 'absent row')} as 0.")
    return replace(score, notices=[*score.notices, *(Notice(table.name, each, 0) for each in notes)])


def write_predictions(
    predictor: Predictor,
    table: Table,
    asked: PredictOptions,
    out: BinaryIO,
    form: Form = Form(),  # noqa: B008 - It is frozen.
    observe: Observer | None = None,
) -> Written:
    """Writes every row as it came, with its results after it.

    The results always have the same names. An input column that has one of them gains the suffix `_input`.
    """
    written = Written()

    def pieces() -> Iterator[tuple[Cells, Prediction]]:
        for read, prediction in _predictions(predictor, table, asked, observe):
            written.notices = merged([*written.notices, *prediction.notices])
            written.rows += len(read.rows)
            written.skipped += prediction.skipped
            written.errors += (prediction.errors or [])[: MAX_FAULTS - len(written.errors)]
            yield read.piece.read(table.keys, as_text=table.keys), prediction

    def frame(cells: Cells, prediction: Prediction) -> pl.DataFrame:
        columns = (column.alias(name) for column, name in zip(echoed_columns(cells, form), names, strict=True))
        return pl.DataFrame([*columns, *result_columns(prediction).values()])

    first = next(rest := pieces())
    columns = [*predictor.model.features, predictor.version.fit.record.target]
    form = form.following(table, _decimal_mark(table, first[0].frame, columns))
    names = _names(table, form, result_columns(first[1]))
    numbers = {table.find(each.name) for each in columns if each.kind == "number"}
    inputs = InputColumns(
        unnamed=[name for name, header in zip(names, table.headers, strict=True) if not header],
        from_text=set(names) if table.format == "text" else (),
        numbers={name for name, key in zip(names, table.keys, strict=True) if key in numbers},
    )
    frames = starmap(frame, chain(iter([first]), rest))
    del first  # Or it would be held to the end.
    write_frames(frames, out, form, inputs)
    for key, kind in table.unreadable.items():
        written.notices.append(Notice(key, f"its type, {kind}, cannot be read, so it is written empty.", written.rows))
    return written


def forecast_table(forecast: Forecast, dates_as_text: bool = False) -> pl.DataFrame:
    """Returns the date, what tells the series apart, and the results, named as `write_predictions` would."""
    series = forecast.prediction.version.fit.record.series
    assert series
    dates = pl.Series(forecast.dates)
    if not dates_as_text:
        dates = dates.str.to_datetime() if "T" in forecast.dates[0] else dates.str.to_date()
    return with_results(({} if forecast.in_parts else {series.date: dates}) | forecast.series, forecast.prediction)


def with_results(inputs: Mapping[str, Any], prediction: Prediction) -> pl.DataFrame:
    """Returns the columns `inputs` and then the results. An input that has a result's name gains `_input`."""
    results = result_columns(prediction)
    return pl.DataFrame(dict(zip(_unlike(results, inputs), inputs.values(), strict=True)) | results)


def result_columns(prediction: Prediction) -> dict[str, pl.Series]:
    """Returns the columns that predicting adds to a table. A skipped row's are null, and its `error` says why."""
    columns = {"prediction": prediction.predictions}
    if prediction.bounds:
        columns["lower"], columns["upper"] = prediction.bounds
    if prediction.explanation:
        base, contributions = prediction.explanation
        columns["base"] = np.where(np.isnan(prediction.predictions), np.nan, base)
        for part, values in zip(prediction.version.fit.model.encoder.parts, contributions.T, strict=True):
            columns[f"contribution_{part}"] = values
    results = {name: pl.Series(name, values, nan_to_null=bool(prediction.skipped)) for name, values in columns.items()}
    if prediction.errors is not None:
        reasons: list[str | None] = [None] * len(prediction.predictions)
        by_row = groupby(prediction.errors, attrgetter("row"))
        for row, (_, faults) in zip(np.flatnonzero(np.isnan(prediction.predictions)), by_row, strict=True):
            reasons[row] = " ".join(f"{quote(each.field)}: {each.message}" for each in faults)
        results["error"] = pl.Series("error", reasons, pl.String)
    return results


def _predictions(
    predictor: Predictor, table: Table, asked: PredictOptions, observe: Observer | None
) -> Iterator[tuple[ReadPiece, Prediction]]:
    for read, prediction in _answers(predictor, predictor.predict, table, asked):
        if observe:
            observe(read.rows, prediction)
        notices = [*prediction.notices, *_short_rows(read)]
        yield read, replace(prediction, notices=notices, errors=_with_table_rows(prediction.errors, read))


def _answers(
    predictor: Predictor,
    answer: Callable[[Rows, PredictOptions], Answer],
    table: Table,
    asked: PredictOptions,
    target: Column | None = None,
) -> Iterator[tuple[ReadPiece, Answer]]:
    """Yields each piece's answer. After a refused piece the others are only checked, so one error tells of them all."""
    faults, read = TableFaults(), None
    several = table.pieces[0].file != table.pieces[-1].file
    id, weight = () if target else predictor.ids.extra, predictor.weight if target or asked.interval else None
    for read in read_rows(table, predictor.model.features, target, id=id, weight=weight, lenient=True):
        try:
            found = answer(read.rows, asked)
        except InvalidValuesError as error:
            faults.add(read, error)
        if not faults.count:
            yield read, replace(found, notices=[_with_places(each, read, several) for each in found.notices])
    faults.raise_any()
    if read is None:
        raise InputError(f"{table.name} has column names but no rows. Add at least one.")


def _with_table_rows(faults: list[Fault] | None, read: ReadPiece) -> list[Fault] | None:
    return faults and [Fault(int(read.positions[each.row]), each.field, each.message) for each in faults]


def _with_places(notice: Notice, read: ReadPiece, several_files: bool) -> Notice:
    places = (f"{each.file} {each.line}" if several_files else each.line for each in map(read.place, notice.first))
    return replace(notice, first=tuple(read.positions[list(notice.first)].tolist()), places=tuple(places))


def _short_rows(read: ReadPiece) -> Iterator[Notice]:
    if count := len(read.short_lines):
        lines = tuple(f"line {line}" for line in read.short_lines[:MAX_FAULTS])
        problem = "fewer cells than the header, so the last columns were read as empty."
        yield Notice(read.piece.file, problem, count, lines)


def _unlike(results: Collection[str], inputs: Collection[str]) -> list[str]:
    """Returns the names `inputs`, with `_input` added to any that a result has."""
    reserved, taken = set(map(fold, results)), set(map(fold, (*results, *inputs)))
    return [unused_name(f"{name}_input", taken) if fold(name) in reserved else name for name in inputs]


def _names(table: Table, form: Form, results: Collection[str]) -> list[str]:
    """Returns the names of the input's columns in the output. An unnamed index keeps pandas' own."""
    names = _unlike(results, table.keys)
    if form.format in ("parquet", "arrow"):
        levels = (at for at, key in enumerate(table.keys) if key in table.index and not table.headers[at])
        for level, at in enumerate(levels):
            names[at] = unused_name(f"__index_level_{level}__", set(map(fold, names)))
    return names


def _decimal_mark(table: Table, frame: pl.DataFrame, columns: Sequence[Column]) -> Mark:
    """Returns a text file's decimal mark, so that results written beside its cells have the same.

    The first rows tell it, read as text. The version's number `columns` count before the others.
    """
    if table.delimiter is None:
        return "."
    numbers = {key: each for each in columns if each.kind == "number" and (key := table.find(each.name))}
    cells = _stacked(frame, list(numbers))
    if mark := _proven_mark(table, cells):
        return mark
    if table.decimal:
        return table.decimal
    if cells.str.contains("[0-9][.,][0-9]").any():  # Only such as 1,234, which is read as in training.
        return next(iter(numbers.values())).spelling.decimal
    if table.delimiter == ",":
        return "."
    return _proven_mark(table, _stacked(frame, table.keys)) or ("," if table.delimiter == ";" else ".")


def _stacked(frame: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    columns = (cells_of(frame, key).head(ROWS_FOR_MARK).cast(pl.String) for key in keys)
    return pl.concat([pl.Series("cells", [], pl.String), *columns])


def _proven_mark(table: Table, cells: pl.Series) -> Mark | None:
    """Returns the mark of most cells that can be read in only one way."""
    evidence = gather(cells, Places(table.pieces[0], np.arange(len(cells))), Spelling())
    return None if evidence.count(".") == evidence.count(",") else max(evidence.marks, key=evidence.count)
