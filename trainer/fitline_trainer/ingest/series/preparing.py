"""Prepares a table's dataset, with a time index if it is a series, or else with what stands in the way."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.literals import dates
from fitline_models.core.literals.date_parts import joined, units_in
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.rows import Labels, Rows
from fitline_models.core.text import counted, day, fold, listing, quote, quoted
from fitline_models.io.cells.evidence import gather
from fitline_models.io.cells.parsing import as_text, cells_of, days_of, read_quantities
from fitline_models.io.cells.periods import PeriodSums
from fitline_models.io.cells.reading import with_joined_dates
from fitline_models.io.tables.table import Places, Table
from fitline_models.model.holdout import row_keys
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Finding
from fitline_models.model.series import Series
from fitline_models.model.terms.features import Column, Feature, source_columns
from fitline_models.model.terms.formula import is_auto
from fitline_models.model.version import Obstacle
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.subset import HeldPart, Subset
from fitline_trainer.ingest.parts import DerivedPart
from fitline_trainer.ingest.passes import read_dataset
from fitline_trainer.ingest.roles import numeric_columns
from fitline_trainer.ingest.segments import MOST_ROWS
from fitline_trainer.ingest.series.detection import NotSeriesError, candidate_of
from fitline_trainer.ingest.series.gaps import CHOICES, indexed
from fitline_trainer.progress import Progress

_DIGITS = {  # How a date that passes for a number is spelt.
    r"[12]\d{3}": Spelling(date_format="%Y"),
    r"[12]\d{3}(0[1-9]|1[0-2])": Spelling(date_format="%Y%m"),
    r"[12]\d{3}[01]\d[0-3]\d": Spelling(date_format="%Y%m%d"),
    r"[2-6]\d{4}(\.\d+)?": Spelling(day_numbers=True),
}


@contextmanager
def prepare(
    table: Table,
    recipe: Recipe,
    pool: Pool,
    progress: Progress,
    earlier: Sequence[Feature] = (),
    was: Series | None = None,
) -> Iterator[Dataset]:
    """Yields the dataset, whose parts can be loaded until the context ends.

    `earlier` are the live version's features, and `was` is its series.
    """
    _refuse_wide(table, recipe)
    with ExitStack() as stack:
        reader = _SeriesReader(table, pool, progress, earlier, was, stack)
        date, dataset = _named_date(table, recipe, earlier, was), None
        ids = [table.require(name, "--id") for name in recipe.id if not earlier]
        if any(units_in(key) or _holds_dates(table, key, recipe) for key in ids):  # They may be the date and keys.
            kept = reader.read(replace(recipe, id=(), feature=recipe.feature and (*recipe.feature, *ids)), date)
            own = [kept.features[at] for at in (kept.time_index.date, *kept.time_index.keys)] if kept.time_index else []
            dataset = kept if set(source_columns(own)).issuperset(ids) else None
        dataset = dataset or reader.read(recipe, date)
        if dataset.obstacle and recipe.names_a_series:
            error = InputError(f"{table.name} is not a series. {dataset.obstacle.message}")
            raise error.offering(*dataset.obstacle.remedies[:1])
        yield dataset


@dataclass(frozen=True)
class _SeriesReader:
    """Reads a table again whenever a first reading shows that its date or its keys were misread."""

    table: Table
    pool: Pool
    progress: Progress
    earlier: Sequence[Feature]
    was: Series | None
    stack: ExitStack

    def read(self, recipe: Recipe, date: Column | None) -> Dataset:
        table, reading = _narrowed(with_joined_dates(self.table, [date] if date else []), recipe, date)
        dataset = self.stack.enter_context(read_dataset(table, reading, self.pool, self.progress, self.earlier, date))
        dataset, events = _summed(dataset, recipe, self.pool) if recipe.sum_by else (dataset, None)
        try:
            found = candidate_of(dataset, recipe, self.pool, date)
            column, names = dataset.features[found.date], [each.name for each in dataset.features]
            if (shift := found.dates.midnight) is not None and not recipe.sum_by:
                spelling = replace(column.spelling, day_shift=shift)
                return self.read(recipe, Column(table.require(column.name), "date", spelling))
            numbered = {names[at] for at in found.keys if dataset.features[at].kind == "number"}
            if is_auto(recipe) and not self.earlier and (numbered := numbered - numeric_columns(recipe, names)):
                return self.read(replace(recipe, categorical=(*recipe.categorical, *sorted(numbered))), date)
            return indexed(dataset, found, recipe, self.pool, events, self.was, ask=not self.earlier)
        except NotSeriesError as error:
            dataset = replace(dataset, obstacle=Obstacle(str(error), error.remedies))
        return dataset if date else self._with_guessed_date(recipe, dataset)

    def _with_guessed_date(self, recipe: Recipe, dataset: Dataset) -> Dataset:
        """Tries the columns whose headers name a date. A plain line keeps them as the numbers that they are."""
        if any(each.kind == "date" for each in dataset.features) or not (date := _guessed_date(self.table, recipe)):
            return dataset
        plain = is_auto(recipe) and not recipe.cluster and date.spelling.date_format != "%Y"
        names = source_columns([date])
        problem = f"Its dates seem to be in {quoted(names)}, which {'were' if names[1:] else 'was'} not read as dates."
        obstacle = Obstacle(problem, tuple(Remedy("date", name) for name in names))
        if (plain or recipe.names_a_series) and not self.earlier:  # A retraining keeps its features.
            try:
                if probe := _with_joined_date(dataset, date):  # Most tables are no series, and are not read again.
                    candidate_of(probe, recipe, self.pool, date)
                if not (dated := self.read(recipe, date)).obstacle:
                    return dated
                obstacle = Obstacle(dated.obstacle.message, obstacle.remedies + dated.obstacle.remedies)
            except NotSeriesError as error:
                obstacle = Obstacle(str(error), obstacle.remedies + error.remedies)
            except InputError as error:
                if error.remedies == CHOICES:
                    raise
        return replace(dataset, obstacle=obstacle)


def _with_joined_date(dataset: Dataset, date: Column) -> Dataset | None:
    """Returns the dataset with this date in place of its parts, or None unless they are all among its numbers."""
    numbers, parts = [each.name for each in dataset.features if each.kind != "category"], date.spelling.parts
    if not parts or not set(parts) <= set(numbers):
        return None
    features = (*(each for each in dataset.features if each.name not in parts), date)
    join = partial(_join_date, date, [numbers.index(name) for name in parts])
    return replace(dataset, features=features, parts=tuple(DerivedPart(part, join) for part in dataset.parts))


def _join_date(date: Column, places: list[int], block: Block) -> Block:
    cells = pl.DataFrame(block.rows.numbers[:, places], orient="row", nan_to_null=True)
    ranks = cells.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy() - 1
    distinct = cells[np.unique(ranks, return_index=True)[1]].iter_rows()
    days = read_quantities(pl.Series([joined(date.spelling.parts, row) for row in distinct], dtype=pl.String), date)
    if np.isinf(days).any():
        raise InputError(f"{quote(date.name)} is not always a date.")
    numbers = np.column_stack([np.delete(block.rows.numbers, places, axis=1), days[ranks]])
    return replace(block, rows=replace(block.rows, numbers=numbers))


def _narrowed(table: Table, recipe: Recipe, date: Column | None) -> tuple[Table, Recipe]:
    """Returns the table and the recipe in which the date and the keys are features, and the date's parts are not."""
    keys, parts = (tuple(table.require(name, "--key") for name in recipe.key)), date.spelling.parts if date else ()
    own = (date.name, *keys) if date else keys
    others = tuple(name for name in recipe.feature if table.find(name) not in (*own, *map(table.find, parts)))
    if not recipe.sum_by:
        recipe = replace(recipe, exclude=recipe.exclude + parts, categorical=recipe.categorical + keys)
        return table, replace(recipe, feature=recipe.feature and (*own, *others))
    if others:
        raise InputError(f"--sum-by keeps only the date and each --key, so {quoted(others)} cannot be a --feature.")
    kept = tuple(key for key in table.keys if key in (*own, table.require(recipe.target, "--target")))
    loss = "squared" if recipe.loss == "auto" else recipe.loss  # Events of just two sizes are still amounts.
    recipe = replace(recipe, feature=own, exclude=(), categorical=keys, loss=loss)
    return replace(table, keys=kept, headers=kept), recipe


def _summed(dataset: Dataset, recipe: Recipe, pool: Pool) -> tuple[Dataset, Floats]:
    """Returns a row for each period and series that has events, and how many each has."""
    unit = recipe.sum_by or ""
    totals = Subset(dataset.parts, pool, dataset.rows_used).total(partial(_totals, unit))
    undated = dataset.rows_used - sum(int(each["events"].sum()) for each in totals.frames)
    frame, unfinished = totals.finished()
    if frame.is_empty():
        raise InputError(f"No {unit} of these events is finished. Give more rows, or a shorter --sum-by.")
    values = (each.values for each in dataset.parts[0].load().rows.labels)
    labels = tuple(Labels(frame[f"key {at}"].to_numpy(), each) for at, each in enumerate(values))
    rows = Rows(days_of(frame["period"])[:, None], labels, frame["target"].to_numpy())
    block = Block(rows, None, row_keys(dataset.features, rows), np.arange(len(rows)))
    parts = tuple(HeldPart(block.take(slice(start, start + MOST_ROWS))) for start in range(0, len(rows), MOST_ROWS))
    left_out = [f"the unfinished {unit} from {day(start)}" for start in unfinished]
    left_out += [f"{counted(undated, 'row')} without a date"] * bool(undated)
    message = f"Added up {counted(int(frame['events'].sum()), 'row')} by {unit}."
    finding = Finding("summed", message + (f" Left out {listing(left_out)}." if left_out else ""))
    summed = replace(dataset, parts=parts, rows_read=len(rows), rows_used=len(rows), keyed_by_features=True)
    summed = replace(summed, findings=(finding, *dataset.findings), locate=lambda at: day(rows.numbers[at, 0]))
    return summed, frame["events"].to_numpy()


def _totals(unit: str, block: Block) -> PeriodSums:
    return PeriodSums.of(unit, block.rows, [each.codes for each in block.rows.labels])


def _named_date(table: Table, recipe: Recipe, earlier: Sequence[Feature], was: Series | None) -> Column | None:
    """Returns the date that the options or the live version name, under its key in this table."""
    live = next((each for each in earlier if was and each.name == was.date), None)
    if live and (live.spelling.parts or recipe.date or recipe.sum_by):
        return Column(with_joined_dates(table, [live]).require(live.name), "date", live.spelling)
    if recipe.date:
        return _date_column(table, [table.require(name, "--date") for name in recipe.date])
    if not recipe.sum_by:
        return None
    dated = [key for key in _free_columns(table, recipe) if _holds_dates(table, key, recipe)]
    if date := Column(dated[0], "date") if len(dated) == 1 else None if dated else _guessed_date(table, recipe):
        return date
    problem = f"{quoted(dated)} all hold dates" if dated else "no column holds dates"
    error = InputError(f"--sum-by needs each event's date, and in {table.name} {problem}. Name one with --date.")
    raise error.offering(*(Remedy("date", key) for key in dated))


def _date_column(table: Table, keys: Sequence[str]) -> Column:
    if keys[1:]:
        return Column("-".join(keys), "date", Spelling(parts=tuple(keys)))
    return _digit_dates(table, keys)[0]


def _digit_dates(table: Table, keys: Sequence[str]) -> list[Column]:
    """Returns each column as a date. Where most of its first cells are digits that spell one, its spelling says how."""
    frame = table.pieces[0].read(keys, keys).frame

    def spelling(key: str) -> Spelling:
        texts = as_text(cells_of(frame, key).drop_nulls()).str.strip_chars()
        forms = (form for form in _DIGITS if 2 * texts.str.contains(f"^(?:{form})$").sum() > len(texts))
        return _DIGITS.get(next(forms, ""), Spelling())

    return [Column(key, "date", spelling(key)) for key in keys]


def _guessed_date(table: Table, recipe: Recipe) -> Column | None:
    """Returns a column of digits under a date's header, or else a year with its month and day, or else a year."""
    units = {key: found for key in _free_columns(table, recipe) if (found := units_in(key))}
    alone = [each for each in _digit_dates(table, list(units)) if each.spelling != Spelling()] if units else []
    if finer := [each for each in alone if each.spelling.date_format != "%Y"]:
        return finer[0]
    if not (years := [each for each in alone if units[each.name] == ["year"]]):
        return None
    named = {found[0]: key for key, found in reversed(units.items()) if len(found) == 1}
    forms = (("month", "day"), ("week",), ("month",), ("quarter",), ())
    form = next(each for each in forms if named.keys() >= set(each))
    return _date_column(table, [years[0].name, *(named[unit] for unit in form)])


def _free_columns(table: Table, recipe: Recipe) -> list[str]:
    taken = {*map(table.find, (recipe.target, *recipe.key, *recipe.exclude, *recipe.id)), *table.bulky}
    return [key for key in filter(None, map(table.find, recipe.feature or table.keys)) if key not in taken]


def _holds_dates(table: Table, key: str, recipe: Recipe) -> bool:
    cells = (piece := table.pieces[0]).read([key], [key])
    first = cells_of(cells.frame, key).head(100)
    evidence = gather(first, Places(piece, cells.lines), Spelling(date_format=recipe.date_format))
    return 2 * evidence.date_count > evidence.count("filled")


def _refuse_wide(table: Table, recipe: Recipe) -> None:
    if table.find(recipe.target) is None:
        periods = [key for key in table.keys if fold(key) in dates.MONTHS or dates.readings(key)]
        if len(periods) > 3:
            raise InputError(
                f"{table.name} has no column {quote(recipe.target)}: its months or dates run across the columns, from "
                f"{quote(periods[0])} to {quote(periods[-1])}. Unpivot it, so that each has a row with its date and "
                f"its {quote(recipe.target)}."
            )
