"""Tells the rows that sum up others from those that happen to be large, or to be called Total."""

import math
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import fold, quote
from fitline_models.io.cells.dictionary import DictionaryArray
from fitline_models.io.cells.placeholders import ends_of
from fitline_models.io.tables.table import Place, Places
from fitline_models.model.terms.features import Column

_SUM_WORDS = (
    r"(?:grand |overall |sub-?|sous-)?total(?:s|e|en|t|es)?|sum|(?:zwischen)?summe|summa|somme|suma"
    r"|gesamt[a-z]*|insgesamt|(?:teil)?ergebnis|(?:sub|eind)?totaal|(?:genel |ara )?toplam|razem|итого?|всего"
    r"|합계|총계|소계|合計|小計|合计|总计|小计|סה.?כ"
)
_MEAN_WORDS = (
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|ortalama|среднее|평균|平均"
)
_LABEL = r"(?i)^[ *=]*(?:{0})(?:$|[ :.,(*-])| (?:{0})[ :]*$"
_SUM_LABEL, _ANY_LABEL = _LABEL.format(_SUM_WORDS), _LABEL.format(f"{_SUM_WORDS}|{_MEAN_WORDS}")
_SUM_TOLERANCE = 1e-3  # A spreadsheet adds up the unrounded values of the cells that it shows.
_FEWEST_ADDENDS = 4  # Without a label: in x = 1, 2, 3 the last is the sum of the others.
_MOST_LABELLED_ROWS = 100
_MOST_SUMS = 4  # The target, and a few other number columns to bear it out.

# The sums of the summed columns over some rows, and below them the counts of values. The target is first.
# A sum is NaN if it was not taken.
Sums = Floats


@dataclass(frozen=True)
class _LabelledRow:
    """Holds a row with a cell such as Subtotal."""

    place: Place
    label: str
    says_total: bool  # Or else it says Average.
    numbers: Floats
    above: Sums

    def sums_up(self, group: Sums) -> bool:
        """Tells whether the row is the group's sum or mean. Real rows often hold a mean, so more columns must agree."""
        (target, total, rows), *others = np.vstack([self.numbers, group]).T.tolist()
        if rows < 2:
            return False
        if self.says_total and _agree(target, total):
            return True
        agreeing = [
            (self.says_total and _agree(value, whole)) or _is_mean(value, whole / count)
            for value, whole, count in others
            if value and count and math.isfinite(value + whole)
        ]
        return _is_mean(target, total / rows) and 2 * sum(agreeing) >= len(agreeing)


@dataclass
class RunningTotals:
    """Holds the sums of consecutive rows of a file, against which a supposed total is checked."""

    rows: int = 0
    by_column: dict[str, float] = field(default_factory=dict)  # The sum of each number column that has a value.
    ends: tuple[float, float] = (math.inf, -math.inf)  # The lowest and the highest target.
    sums: Sums = field(default_factory=lambda: np.zeros((2, _MOST_SUMS)))  # Of the rows with a target and no label.
    labelled: list[_LabelledRow] = field(default_factory=list)
    has_gap: bool = False  # Whether the first row has an empty cell.

    @np.errstate(over="ignore", invalid="ignore")
    def absorb(self, later: "RunningTotals") -> None:
        room = _MOST_LABELLED_ROWS - len(self.labelled)
        self.labelled += [replace(each, above=self.sums + each.above) for each in later.labelled[:room]]
        self.rows, self.sums = self.rows + later.rows, self.sums + later.sums
        self.ends = min(self.ends[0], later.ends[0]), max(self.ends[1], later.ends[1])
        for key, total in later.by_column.items():
            self.by_column[key] = self.by_column.get(key, 0.0) + total

    def are_totalled_by(self, last: "RunningTotals", target: str) -> bool:
        """Tells whether `last`, a file's last row with a target, holds the totals of these rows above it."""
        numbers = last.by_column
        matches = [key for key, value in numbers.items() if _agree(value, self.by_column.get(key, 0.0))]
        if any(each.says_total for each in last.labelled):
            # Any row with a 1 would match a column of flags that has one other.
            return self.rows >= 2 and any(key == target or numbers[key] != 1 for key in matches)
        # A column with one value that is not zero would match any row that repeats it.
        if target not in matches or numbers[target] in self.ends:
            return False
        return self.rows >= _FEWEST_ADDENDS and len(matches) + last.has_gap >= 2 and 2 * len(matches) >= len(numbers)

    def refuse_summaries(self, target: Column) -> None:
        """Raises if most labelled rows add up. In a level that is called Average, a few will by chance."""
        found = [each for each in self.labelled if any(map(each.sums_up, self._groups(each.above)))]
        if 2 * len(found) > len(self.labelled):
            first, more = found[0], ", and others like it" if found[1:] else ""
            raise InputError(
                f"{first.place.at(target.name)}: the row {quote(first.label)} holds the sum or the mean of "
                f"other rows. Remove it{more}, or train with --keep {shlex.quote(quote(first.label)[1:-1])} "
                "if it is real."
            ).offering(Remedy("keep", first.label))

    @np.errstate(over="ignore", invalid="ignore")
    def _groups(self, above: Sums) -> list[Sums]:
        """Returns what a row may sum up: the group above or below it, all rows above it, or the whole file."""
        edges = [np.zeros_like(above), *(each.above for each in self.labelled), self.sums]
        before = next((each for each in reversed(edges) if each[1, 0] < above[1, 0]), above)
        after = next((each for each in edges if each[1, 0] > above[1, 0]), above)
        return [above - before, after - above, above, self.sums]


@np.errstate(over="ignore", invalid="ignore")
def running_totals(
    numbers: Mapping[str, Floats], cells: Sequence[DictionaryArray], target: Column, places: Places
) -> RunningTotals:
    """Sums some rows' `numbers`, and finds the rows that their other `cells` label as a total or a mean."""
    texts, targets = [each for each in cells if each.is_text], numbers[target.name]
    labels, plain = _labels(texts, np.isfinite(targets), target.spelling.keep)
    # Counters and years tend to come first. A table without text has no label to check.
    others = [values for key, values in numbers.items() if texts and key != target.name]
    rows = sorted(labels)[:_MOST_LABELLED_ROWS]
    sums, above = np.full((2, _MOST_SUMS), np.nan), np.full((len(rows), 2, _MOST_SUMS), np.nan)
    own = np.full((len(rows), _MOST_SUMS), np.nan)
    for at, values in enumerate([targets, *others[1 - _MOST_SUMS :]]):
        counted = plain & np.isfinite(values) if at else plain
        sums[:, at] = values.sum(where=counted), np.count_nonzero(counted)
        if rows:
            above[:, 0, at], above[:, 1, at] = np.where(counted, values, 0).cumsum()[rows], counted.cumsum()[rows]
            own[:, at] = values[rows]
    labelled = [_LabelledRow(places[row], *labels[row], own[at], above[at]) for at, row in enumerate(rows)]
    by_column = {key: total for key, values in numbers.items() if (total := _finite_sum(values)) is not None}
    has_gap = len(targets) > 0 and (
        len(by_column) < len(numbers) or any(each.cell(0).item() in (None, "") for each in cells)
    )
    return RunningTotals(len(targets), by_column, ends_of(targets), sums, labelled, has_gap)


def _labels(
    texts: Sequence[DictionaryArray], plain: Mask, keep: Collection[str]
) -> tuple[dict[int, tuple[str, bool]], Mask]:
    """Returns the first labels by row, with whether each says Total, and which of the `plain` rows have none."""
    labels: dict[int, tuple[str, bool]] = {}
    kept = set(map(fold, keep))
    for text in texts:
        if not (labelled := text.values.str.contains(_ANY_LABEL)).any():
            continue
        says = labelled.to_numpy()[text.codes] & plain
        if not len(rows := np.flatnonzero(says)[:_MOST_LABELLED_ROWS]):
            continue
        found = text.values.gather(text.codes[rows]).str.strip_chars()
        if kept.isdisjoint(map(fold, found)):
            labels |= zip(rows.tolist(), zip(found, found.str.contains(_SUM_LABEL), strict=True), strict=True)
            plain = plain & ~says
    return labels, plain


def _finite_sum(values: Floats) -> float | None:
    """Returns the sum of the finite values, or None if there is none."""
    if not math.isfinite(total := values.sum()):
        values = values[np.isfinite(values)]
        total = values.sum()
    return float(total) if len(values) else None


def _agree(value: float, total: float) -> bool:
    return value != 0 and math.isclose(value, total, rel_tol=_SUM_TOLERANCE)


def _is_mean(value: float, mean: float) -> bool:
    """Tells whether a value is this mean, perhaps shown with one or two decimals."""
    places = next((each for each in range(3) if round(value, each) == value), 0)
    return _agree(value, mean) or (places > 0 and abs(value - mean) <= 0.501 * 10**-places)
