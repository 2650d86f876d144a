"""Decides which columns cannot help, and which columns of numbers are really labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from fitline_models.core.arrays import Ints
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.literals.numbers import EXACT_INTEGERS, is_infinity
from fitline_models.core.text import listing, quote, quoted
from fitline_models.io.cells.parsing import read_quantities
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Finding
from fitline_models.model.terms.features import Column
from fitline_trainer.design.headings import heading
from fitline_trainer.ingest.roles import Roles
from fitline_trainer.ingest.statistics import Statistics
from fitline_trainer.ingest.vocabulary import Vocabulary

Reason = Literal["unreadable", "empty", "constant", "identifier", "names", "free text"]
_REASONS: dict[Reason, str] = {
    "unreadable": "values of a type that cannot be read",
    "empty": "no values",
    "constant": "only one value",
    "identifier": "a row counter or identifier",
    "names": "an identifier, different in nearly every row",
    "free text": "free text, different in most rows",
}
_UNUSABLE: tuple[Reason, ...] = ("unreadable", "empty")  # Even if --feature names the column.
MOST_NAMED = 20  # Columns in one finding.
_MOST_CODES = 50  # A column with no more distinct values than this may be a set of codes.
_UNIQUE_SHARE = 0.8  # With this share of values that occur once, a column only names its rows.


def _seldom_recur(rows: Ints) -> Reason | None:
    """Returns why values with these counts are too rare to be levels, if so. They would give each row's target away."""
    levels, filled = len(rows), rows.sum()
    if levels > _MOST_CODES and levels > filled / 2 and np.mean(rows == 1) > _UNIQUE_SHARE:
        return "free text"
    return "names" if levels > 2 and levels >= _UNIQUE_SHARE * filled else None


def are_recurring_ids(header: str, counts: pl.DataFrame) -> bool:
    """Tells whether the numbers with these counts name customers, products or the like."""
    if heading(header) != "entity" or not _are_whole(counts):
        return False
    # Longer ids lose their last digits as doubles, so only their text can tell whether they recur.
    too_long = (counts["value"].abs() >= EXACT_INTEGERS).any()
    return too_long or ((counts["rows"] > 1).any() and not _seldom_recur(counts["rows"].to_numpy()))


def are_codes(column: Column, counts: pl.DataFrame) -> bool:
    """Tells whether a number column's texts are a few codes, such as K, 1, 2 and 3, and not numbers with typos."""
    if len(counts) > min(_MOST_CODES, counts["rows"].sum() / 2):
        return False
    unread = counts.filter(np.isinf(read_quantities(counts["value"], column)))
    return all(rows > 1 and not is_infinity(text) for text, rows in unread.iter_rows())


def _are_whole(counts: pl.DataFrame) -> bool:
    return (counts["value"] % 1 == 0).all()


@dataclass(frozen=True)
class ColumnFilter:
    """Finds the columns to skip."""

    table: Table
    statistics: Statistics
    vocabularies: Mapping[str, Vocabulary]
    numbers: Mapping[str, pl.DataFrame]  # The counts of the number columns whose headers suggest an identifier.

    def skipped(self, candidates: tuple[Column, ...], roles: Roles, recipe: Recipe) -> dict[str, Reason]:
        """Returns the candidates to leave out. At least one remains."""
        reasons: dict[str, Reason] = {}
        for column in candidates:
            key, reason = column.name, self.reason(column, column.name in roles.categorical)
            if key in roles.named and (reason == "unreadable" or (reason == "empty" and not roles.earlier)):
                problem = f"column {quote(key)} cannot be a feature: it holds {_REASONS[reason]}"
                raise InputError(f"{self.table.name}, {problem}. Leave it out.")
            # Without an intercept, a column of ones is the user's own.
            ones = reason == "constant" and column.kind != "category" and any(self.statistics.ranges[key].ends)
            if reason and key not in roles.named and not (ones and recipe.no_intercept):
                reasons[key] = reason
        if len(reasons) < len(candidates):
            return reasons
        for spared in (
            {each.name for each in candidates if each.kind != "category" and reasons[each.name] == "identifier"},
            {key for key in reasons if reasons[key] == "constant"},
        ):
            if spared:
                return {key: reason for key, reason in reasons.items() if key not in spared}
        why = listing([f"{quote(key)} holds {_REASONS[reason]}" for key, reason in reasons.items()])
        error = InputError(
            f"{self.table.name} has no column that can help: {why}. Add one, or name one with --feature."
        )
        raise error.offering(*(Remedy("feature", key) for key in reasons if reasons[key] not in _UNUSABLE))

    def reason(self, column: Column, categorical: bool = False) -> Reason | None:
        """Returns why a column cannot help, if so. `categorical` is the user's word that it holds categories."""
        if column.name in self.table.unreadable:
            return "unreadable"
        if column.kind == "category":
            return self._of_category(column.name, categorical)
        key, statistics = column.name, self.statistics
        low, high = statistics.ranges[key].ends
        if statistics.ranges[key].missing == statistics.used:
            return "empty"
        if low == high:
            return "constant"
        if column.kind == "date":  # A series is indexed by its dates.
            return None
        if key in self.numbers and _are_whole(counts := self.numbers[key]):
            named, rows = heading(self.table.header(key)), counts["rows"].to_numpy()
            counts_rows = rows.max() == 1 and (named != "position" or high - low < statistics.read)
            if counts_rows or (named == "entity" and _seldom_recur(rows)):
                return "identifier"
        return "identifier" if key in self.table.index else None

    def _of_category(self, key: str, categorical: bool) -> Reason | None:
        vocabulary = self.vocabularies[key]
        if len(vocabulary.values) == 1:
            return "empty" if vocabulary.missing else "constant"
        reason, is_id = _seldom_recur(vocabulary.rows), heading(self.table.header(key)) in ("entity", "row")
        if is_id and vocabulary.rows.max() == 1 and not vocabulary.missing:
            return "identifier"
        if categorical:
            return reason if reason == "free text" else None
        return "identifier" if key in self.table.index else reason


def skipped_column_findings(skipped: Mapping[str, Reason], unused: Sequence[str]) -> Iterator[Finding]:
    for reason, text in _REASONS.items():
        if keys := tuple(key for key in skipped if skipped[key] == reason):
            advice = "" if reason in _UNUSABLE else " To use such a column, name the features with --feature."
            yield Finding("column_skipped", f"Skipped {quoted(keys, MOST_NAMED)}: {text}.{advice}", keys)
    if unused:
        why = "retraining keeps the live version's features. To add one, use train."
        message = f"Skipped {quoted(unused, MOST_NAMED)}: {why}"
        yield Finding("column_skipped", message, tuple(unused))
