"""Which columns cannot help, and why."""

from collections.abc import Mapping
from typing import Literal

from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import listing, quote
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column
from fitline_trainer.design.profile import POOL_ABOVE_LEVELS, RARE_BELOW_ROWS
from fitline_trainer.ingest.distinctness import MAX_LABELS
from fitline_trainer.ingest.headers import header_hint
from fitline_trainer.ingest.roles import Roles
from fitline_trainer.ingest.statistics import Statistics
from fitline_trainer.ingest.vocabulary import Vocabulary

Reason = Literal[
    "unreadable", "empty", "constant", "identifier", "names", "free text", "rare labels", "too many labels"
]
REASONS: dict[Reason, str] = {
    "unreadable": "values of a type that cannot be read",
    "empty": "no values",
    "constant": "only one value",
    "identifier": "a row counter or identifier",
    "names": "an identifier, different in nearly every row",
    "free text": "free text, different in most rows",
    "rare labels": f"many labels, each in fewer than {RARE_BELOW_ROWS} rows",
    "too many labels": f"text with more than {MAX_LABELS:,} different values",
}
FREE_TEXT_LEVELS = 50
NEARLY_EVERY_ROW = 0.8  # A model with a level for nearly every row would give each row's target away.


class Skipper:
    def __init__(self, table: Table, statistics: Statistics, vocabularies: Mapping[str, Vocabulary]) -> None:
        self._table, self._statistics, self._vocabularies = table, statistics, vocabularies
        self._headers = dict(zip(table.keys, table.headers, strict=True))

    def skipped(self, candidates: tuple[Column, ...], roles: Roles, recipe: Recipe) -> dict[str, Reason]:
        """The candidates to leave out. At least one remains."""
        reasons: dict[str, Reason] = {}
        for column in candidates:
            key, reason = column.name, self.reason(column, column.name in roles.categorical)
            if key in roles.named and (
                reason in ("unreadable", "too many labels") or (reason == "empty" and not roles.earlier)
            ):
                problem = f"column {quote(key)} cannot be a feature: it holds {REASONS[reason]}"
                raise InputError(f"{self._table.name}, {problem}. Leave it out.")
            # Without an intercept, a column of ones is the user's own.
            ones = reason == "constant" and column.kind != "category" and any(self._statistics.ranges[key].ends)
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
        why = listing([f"{quote(key)} holds {REASONS[reason]}" for key, reason in reasons.items()])
        error = InputError(
            f"{self._table.name} has no column that can help: {why}. Add one, or name one with --feature."
        )
        raise error.offering(*(Remedy("feature", key) for key in reasons if can_be_named(reasons[key])))

    def reason(self, column: Column, categorical: bool = False) -> Reason | None:
        """`categorical` is the user's word that the column holds categories."""
        if column.name in self._table.unreadable:
            return "unreadable"
        if column.kind == "category":
            return self._of_category(column.name, categorical)
        key, statistics = column.name, self._statistics
        low, high = statistics.ranges[key].ends
        if statistics.ranges[key].missing == statistics.used:
            return "empty"
        if low == high:
            return "constant"
        if column.kind == "date":  # A series is indexed by its dates.
            return None
        distinct = key in statistics.distinctness and statistics.distinctness[key].sample is not None
        counts_rows = distinct and (header_hint(self._headers[key]) == "identifier" or high - low < statistics.read)
        return "identifier" if counts_rows or key in self._table.index else None

    def _of_category(self, key: str, categorical: bool) -> Reason | None:
        if key not in self._vocabularies:
            return "too many labels"
        vocabulary, rows = self._vocabularies[key], self._statistics.used
        levels, filled = len(vocabulary.labels), rows - vocabulary.missing
        if len(vocabulary.values) == 1:
            return "constant" if levels else "empty"
        if levels == rows and header_hint(self._headers[key]) == "identifier":
            return "identifier"
        if levels > FREE_TEXT_LEVELS and levels > filled / 2:
            return "free text"
        if levels > POOL_ABOVE_LEVELS and vocabulary.commonest < RARE_BELOW_ROWS:
            return "rare labels"
        if categorical:
            return None
        if key in self._table.index:
            return "identifier"
        return "names" if levels > 2 and levels >= NEARLY_EVERY_ROW * filled else None


def can_be_named(reason: Reason) -> bool:
    """Whether --feature would make such a column count."""
    return reason not in ("unreadable", "empty", "rare labels", "too many labels")
