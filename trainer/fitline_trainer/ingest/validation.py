"""Reports what the statistics show: errors for values that stop a training, and findings for those that do not.

One error lists all the values of a sort, their places and the way out.
"""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from fitline_models.core.errors import MAX_FAULTS, InputError, Remedy
from fitline_models.core.text import counted, listing, quote
from fitline_models.io.cells.placeholders import written
from fitline_models.io.tables.table import Occurrences, Place
from fitline_models.model.recipe import Recipe, flag
from fitline_models.model.record import Finding
from fitline_models.model.terms.features import Column
from fitline_trainer.ingest.column_types import Schema
from fitline_trainer.ingest.skipping import MOST_NAMED
from fitline_trainer.ingest.statistics import RowProblem, Statistics


def refuse_bad_rows(table: str, schema: Schema, statistics: Statistics, recipe: Recipe, retraining: bool) -> None:
    if statistics.bad_cells:
        raise _bad_cells(schema, statistics, retraining)
    weight = schema.weight.name if schema.weight else ""
    _refuse(statistics, "no weight", weight, "the weight is missing{more}. Fill it in; 0 leaves a row out.")
    _refuse(statistics, "negative weight", weight, "the weight {text} is negative{more}. Weights must be 0 or more.")
    if not statistics.used:
        reason = "it has a header and nothing else"
        if "zero weight" in statistics.problems:
            reason = f"every row with a target has 0 in {quote(weight)}"
        elif statistics.read:
            reason = f"the target {quote(schema.target.name)} is missing in every row"
        raise InputError(f"{table} has no usable rows: {reason}. Check that it is the right table.")


def refuse_bad_values(schema: Schema, features: Sequence[Column], statistics: Statistics, recipe: Recipe) -> None:
    found = [
        (column, each)
        for column in (schema.target, *features)
        if column.kind != "category"
        for each in statistics.ranges[column.name].placeholders(column, statistics.used)
    ]
    if found:
        raise _placeholders(found, statistics)
    if recipe.log_target:
        problem = "{text} has no logarithm{more}. Remove such rows, or drop --log-target."
        _refuse(statistics, "target not positive", schema.target.name, problem)
    if schema.family:
        problem = f"--loss {recipe.loss} is for {schema.family.domain}, and not for {{text}}{{more}}."
        _refuse(statistics, "outside the domain", schema.target.name, f"{problem} Fix that, or choose another loss.")
    if schema.exposure:
        problem = "the exposure must be a number above 0{more}. Fill it in, or remove the row."
        _refuse(statistics, "no exposure", schema.exposure.name, problem)


def _refuse(statistics: Statistics, kind: RowProblem, column: str, problem: str) -> None:
    if found := statistics.problems.get(kind):
        more = f" (the first of {found.count:,} such rows)" if found.count > 1 else ""
        raise InputError(f"{found.place.at(column)}: {problem.format(text=found.text, more=more)}")


def _bad_cells(schema: Schema, statistics: Statistics, retraining: bool) -> InputError:
    cells, count = statistics.bad_cells, statistics.bad_counts.total()
    lines = [f"{cell.place.at(cell.column.name)}: {cell.problem}" for cell in cells]
    for cell, line in zip(cells, lines, strict=True):
        if cell.column not in schema.candidates and statistics.bad_counts[cell.column.name] > statistics.used / 2:
            role, more = ("--target", ", or of just two labels") if cell.column == schema.target else ("--weight", "")
            return InputError(
                f"{line} Most of this column's cells are not, and {role} must name a column of numbers{more}."
            )
    missing = _remedies("na", (cell.text for cell in cells))
    labels = _remedies(
        "categorical", (c.column.name for c in cells if c.column in schema.candidates and not retraining)
    )
    advice = f"Fix the {f'{count:,} cells' if count > 1 else 'cell'}, or pass {_as_typed(missing)}."
    if any(cell.column.kind == "date" for cell in cells):
        advice += " If the dates are right, describe them with --date-format."
    if labels:
        advice += f" If {'a' if labels[1:] else 'the'} column holds labels, pass {_as_typed(labels, ' or ')}."
    return _listed(lines, count, advice).offering(*missing, *labels)


def _placeholders(found: Sequence[tuple[Column, Occurrences]], statistics: Statistics) -> InputError:
    lines = []
    for column, each in found[:MAX_FAULTS]:
        others = statistics.ranges[column.name]
        low, high = (written(end, "date") if column.kind == "date" else f"{end:g}" for end in (others.low, others.high))
        lines.append(
            f"{each.place.at(column.name)}: {each.text} is in {counted(each.count, 'cell')}, far from the "
            f"other values ({low} to {high}), so it may be a code for a missing value."
        )
    missing, real = (_remedies(option, (each.text for _, each in found)) for option in ("na", "keep"))
    it = "they are" if missing[1:] else "it is"
    advice = f"Pass {_as_typed(missing)} if {it}, or {_as_typed(real)} if {it} real."
    return _listed(lines, len(found), advice).offering(*missing, *real)


def _listed(lines: Sequence[str], count: int, advice: str) -> InputError:
    more = [f"There are {count - len(lines):,} more."] if count > len(lines) else []
    return InputError(("\n" if count > 1 else " ").join([*lines, *more, advice]))


def _remedies(option: str, values: Iterable[str]) -> list[Remedy]:
    return [Remedy(option, value) for value in dict.fromkeys(values)]


def _as_typed(remedies: Iterable[Remedy], between: str = " ") -> str:
    return between.join(f"{flag(each.option)} {shlex.quote(quote(each.value)[1:-1])}" for each in remedies)


def dropped_row_findings(statistics: Statistics, target: str, where: Callable[[Place], str]) -> Iterator[Finding]:
    """Tells which rows were dropped, and why."""
    causes: dict[RowProblem, str] = {
        "no target": f"without a value for {quote(target)}",
        "zero weight": "with a weight of 0",
        "total row": "holding the total of the others",
    }
    problems = statistics.problems
    if found := [_rows(problems[kind], cause, where) for kind, cause in causes.items() if kind in problems]:
        yield Finding("rows_dropped", f"Dropped {listing(found)}.")


def missing_value_findings(
    missing: Mapping[Column, int],
    statistics: Statistics,
    target: str,
    short_rows: Occurrences | None,
    where: Callable[[Place], str],
) -> Iterator[Finding]:
    """Tells how each feature's missing values are treated. `missing` has the counts that are not 0."""
    sentences, columns = [], [column.name for column in missing]
    for categories, treatment in ((False, "take the training mean"), (True, "are a level of their own")):
        alike = (column for column in missing if (column.kind == "category") == categories)
        if counts := [f"{quote(column.name)} ({counted(missing[column], 'row')})" for column in alike]:
            sentences.append(f"Missing values {treatment} in {listing(counts, MOST_NAMED)}.")
    if absent := statistics.problems.get("no target"):
        sentences.append(f"The target {quote(target)} is missing in {counted(absent.count, 'row')}, not used.")
        columns.append(target)
    if short_rows:
        sentences.append(f"Check {_rows(short_rows, 'with fewer cells than the header', where)}.")
    if sentences:
        yield Finding("missing_values", " ".join(sentences), tuple(columns))


def _rows(found: Occurrences, what: str, where: Callable[[Place], str]) -> str:
    return f"{counted(found.count, 'row')} {what} ({'first at ' * (found.count > 1)}{where(found.place)})"
