"""Tells the rows that sum up others from those that happen to be large, or to be called Total."""

import math
import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import fold, quote
from fitline_models.io.cells.dictionary import DictionaryArray, encode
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
_ROUNDING = 1e-3  # A spreadsheet adds up the unrounded values of the cells that it shows.
_FEWEST_ROWS = 4  # Without a label: in x = 1, 2, 3 the last is the sum of the others.
_MOST_LABELLED = 100
_SUMMED = 4  # The target, and a few other number columns to bear it out.

# The sums of the summed columns over some rows, and below them the counts of values. The target is first.
# A sum is NaN if it was not taken.
Sums = Floats


@dataclass(frozen=True)
class Labelled:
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
    """Sums consecutive rows of a file, without those that are labelled or have no target."""

    sums: Sums = field(default_factory=lambda: np.zeros((2, _SUMMED)))
    labelled: list[Labelled] = field(default_factory=list)

    @property
    def says_total(self) -> bool:
        return any(each.says_total for each in self.labelled)

    @np.errstate(over="ignore", invalid="ignore")
    def absorb(self, later: "RunningTotals") -> None:
        room = _MOST_LABELLED - len(self.labelled)
        self.labelled += [replace(each, above=self.sums + each.above) for each in later.labelled[:room]]
        self.sums = self.sums + later.sums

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
    texts: Sequence[DictionaryArray], targets: Floats, others: Sequence[Floats], places: Places, keep: Collection[str]
) -> RunningTotals:
    """Sums some rows' `targets` and `others`, and finds the rows that `texts` label as a total or a mean."""
    texts = [each for each in texts if each.is_text]
    labels, plain = _labels(texts, np.isfinite(targets), keep)
    # Counters and years tend to come first. A table without text has no label to check.
    columns = [targets, *(others[1 - _SUMMED :] if texts else ())]
    rows = sorted(labels)[:_MOST_LABELLED]
    sums, above = np.full((2, _SUMMED), np.nan), np.full((len(rows), 2, _SUMMED), np.nan)
    numbers = np.full((len(rows), _SUMMED), np.nan)
    for at, values in enumerate(columns):
        counted = plain & np.isfinite(values) if at else plain
        sums[:, at] = values.sum(where=counted), np.count_nonzero(counted)
        if rows:
            above[:, 0, at], above[:, 1, at] = np.where(counted, values, 0).cumsum()[rows], counted.cumsum()[rows]
            numbers[:, at] = values[rows]
    return RunningTotals(
        sums, [Labelled(places[row], *labels[row], numbers[at], above[at]) for at, row in enumerate(rows)]
    )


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
        if not len(rows := np.flatnonzero(says)[:_MOST_LABELLED]):
            continue
        found = text.values.gather(text.codes[rows]).str.strip_chars()
        if kept.isdisjoint(map(fold, found)):
            labels |= zip(rows.tolist(), zip(found, found.str.contains(_SUM_LABEL), strict=True), strict=True)
            plain = plain & ~says
    return labels, plain


@dataclass(frozen=True)
class LastRow:
    """Holds a file's last row with a target."""

    numbers: Mapping[str, float]  # Without the missing ones.
    says_total: bool
    has_gap: bool

    def totals(self, sums: Mapping[str, float], rows: int, target: str, ends: tuple[float, float]) -> bool:
        """Tells whether it totals the file's other `rows`, which have these `sums` and these extreme targets."""
        matches = [key for key, value in self.numbers.items() if _agree(value, sums.get(key, 0.0))]
        if self.says_total:
            # Any row with a 1 would match a column of flags that has one other.
            return rows >= 2 and any(key == target or self.numbers[key] != 1 for key in matches)
        # A column with one value that is not zero would match any row that repeats it.
        if target not in matches or self.numbers[target] in ends:
            return False
        clues = len(matches) + self.has_gap
        return rows >= _FEWEST_ROWS and clues >= 2 and 2 * len(matches) >= len(self.numbers)


def finite_sum(values: Floats) -> float | None:
    """Returns the sum of the finite values, or None if there is none."""
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(total := values.sum()):
            values = values[np.isfinite(values)]
            total = values.sum()
    return float(total) if len(values) else None


def _agree(value: float, total: float) -> bool:
    return value != 0 and math.isclose(value, total, rel_tol=_ROUNDING)


def _is_mean(value: float, mean: float) -> bool:
    """Tells whether a value is this mean, perhaps shown with one or two decimals."""
    places = next((each for each in range(3) if round(value, each) == value), 0)
    return _agree(value, mean) or (places > 0 and abs(value - mean) <= 0.501 * 10**-places)


class ScoredRows:
    """Takes the pieces of a table, in order."""

    def __init__(self, target: Column) -> None:
        self._target = target
        self._start_file()

    def _start_file(self) -> None:
        self._totals, self._rows, self._ends = RunningTotals(), 0, (math.inf, -math.inf)
        self._sums: dict[str, float] = defaultdict(float)

    def choose(
        self, numbers: Mapping[str, Floats], texts: Sequence[pl.Series], places: Places, ends_file: bool
    ) -> Mask:
        """Returns the rows with a target, except a last one that totals the others."""
        targets = numbers[self._target.name]
        chosen: Mask = ~np.isnan(targets)
        stop = int(np.flatnonzero(chosen)[-1]) if ends_file and chosen.any() else len(targets)

        def totals(rows: slice) -> RunningTotals:
            here = Places(places.piece, places.lines[rows])
            others = [values[rows] for name, values in numbers.items() if name != self._target.name]
            return running_totals(
                [encode(each[rows]) for each in texts], targets[rows], others, here, self._target.spelling.keep
            )

        self._totals.absorb(totals(slice(stop)))
        self._rows += stop
        self._ends = (
            np.nanmin(targets[:stop], initial=self._ends[0]),
            np.nanmax(targets[:stop], initial=self._ends[1]),
        )
        for name, values in numbers.items():
            self._sums[name] += finite_sum(values[:stop]) or 0.0
        if stop < len(targets):
            last = totals(slice(stop, stop + 1))
            filled = {name: values[stop] for name, values in numbers.items() if math.isfinite(values[stop])}
            has_gap = len(filled) < len(numbers) or any(each[stop] is None for each in texts)
            row = LastRow(filled, last.says_total, has_gap)
            if row.totals(self._sums, self._rows, self._target.name, self._ends):
                chosen[stop] = False
            else:
                self._totals.absorb(last)
        if ends_file:
            self._totals.refuse_summaries(self._target)
            self._start_file()
        return chosen
