"""Telling the rows that sum up others from those that happen to be large, or to be called Total."""

import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fitline_models.arrays import Floats
from fitline_models.cells.places import Place, Places
from fitline_models.errors import InputError
from fitline_models.features import Column
from fitline_models.text import fold, quote

_WORDS = (
    r"(?:grand |overall |sub-?|sous-)?total(?:s|e|en|t|es)?|sum|(?:zwischen)?summe|summa|somme|suma"
    r"|gesamt[a-z]*|insgesamt|(?:teil)?ergebnis|(?:sub|eind)?totaal|(?:genel |ara )?toplam|razem|итого?|всего"
    r"|합계|총계|소계|合計|小計|合计|总计|小计|סה.?כ"
    r"|average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|ortalama|среднее|평균|平均"
)
_LABEL = rf"(?i)^[ *=]*(?:{_WORDS})(?:$|[ :.,(*-])| (?:{_WORDS})[ :]*$"
_ROUNDING = 1e-3  # A spreadsheet adds up the unrounded values of the cells that it shows.
_FEWEST_ROWS = 4  # Without a label: in x = 1, 2, 3 the last is the sum of the others.
_MOST_LABELLED = 100


@dataclass(frozen=True)
class Labelled:
    """A row with a cell such as Subtotal, and the sum and count of the plain rows' targets above it."""

    place: Place
    label: str
    target: float
    above: tuple[float, int]


@dataclass
class Tally:
    """The targets of consecutive rows of a file."""

    total: float = 0.0
    rows: int = 0  # Neither counts the labelled rows.
    labelled: list[Labelled] = field(default_factory=list)

    def absorb(self, later: "Tally") -> None:
        self.labelled += [
            replace(each, above=(self.total + each.above[0], self.rows + each.above[1]))
            for each in later.labelled[: _MOST_LABELLED - len(self.labelled)]
        ]
        self.total, self.rows = self.total + later.total, self.rows + later.rows

    def refuse_summaries(self, target: Column) -> None:
        """Most labelled rows must add up: in a level that is called Average, a few will by chance."""
        edges = {(0.0, 0), (self.total, self.rows), *(each.above for each in self.labelled)}
        found = [each for each in self.labelled if _sums_up(each, edges, (self.total, self.rows))]
        if 2 * len(found) > len(self.labelled):
            first, more = found[0], ", and others like it" if found[1:] else ""
            raise InputError(
                f"{first.place.at(target.name)}: the row {quote(first.label)} holds the sum or the mean of "
                f"other rows. Remove it{more}, or train with --keep {shlex.quote(quote(first.label)[1:-1])} "
                "if it is real."
            )


def tally_of(texts: Iterable[pl.Series], targets: Floats, places: Places, keep: Collection[str]) -> Tally:
    """`texts` are the columns that may hold a label. A label that is in `keep` is none."""
    plain = np.isfinite(targets)
    labels: dict[int, str] = {}
    kept = set(map(fold, keep))
    for text in (each for each in texts if each.dtype == pl.String):
        says = text.str.contains(_LABEL).fill_null(False).to_numpy() & plain
        rows = np.flatnonzero(says)[:_MOST_LABELLED]
        found = dict(zip(rows.tolist(), text.gather(rows).str.strip_chars(), strict=True))
        if kept.isdisjoint(map(fold, found.values())):
            labels |= found
            plain &= ~says
    with np.errstate(over="ignore", invalid="ignore"):
        tally = Tally(float(targets.sum(where=plain)), int(plain.sum()))
        if labels:
            sums, counts = np.where(plain, targets, 0).cumsum(), plain.cumsum()
            tally.labelled = [
                Labelled(places[row], labels[row], float(targets[row]), (float(sums[row]), int(counts[row])))
                for row in sorted(labels)[:_MOST_LABELLED]
            ]
    return tally


def _sums_up(row: Labelled, edges: set[tuple[float, int]], whole: tuple[float, int]) -> bool:
    """Whether it sums up the group above it, the group below it, all rows above it, or the whole file."""
    total, rows = row.above
    before = max((each for each in edges if each[1] < rows), key=lambda each: each[1], default=row.above)
    after = min((each for each in edges if each[1] > rows), key=lambda each: each[1], default=row.above)
    groups = (total - before[0], rows - before[1]), (after[0] - total, after[1] - rows), row.above, whole
    return any(
        count > 1 and (_agree(row.target, value) or _agree(row.target, value / count)) for value, count in groups
    )


@dataclass(frozen=True)
class LastRow:
    """A file's last row with a target."""

    numbers: Mapping[str, float]  # Without the missing ones.
    says_total: bool
    has_gap: bool

    def totals(self, sums: Mapping[str, float], rows: int, target: str, ends: tuple[float, float]) -> bool:
        """Whether it totals the file's other `rows`, which have these `sums` and these extreme targets."""
        matches = [key for key, value in self.numbers.items() if _agree(value, sums.get(key, 0.0))]
        if self.says_total:
            return rows >= 2 and bool(matches)
        # A column with one value that is not zero would match any row that repeats it.
        if target not in matches or self.numbers[target] in ends:
            return False
        clues = len(matches) + self.has_gap
        return rows >= _FEWEST_ROWS and clues >= 2 and 2 * len(matches) >= len(self.numbers)


def finite_sum(values: Floats) -> float | None:
    """None if no value is finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(total := values.sum()):
            values = values[np.isfinite(values)]
            total = values.sum()
    return float(total) if len(values) else None


def _agree(value: float, total: float) -> bool:
    return value != 0 and math.isclose(value, total, rel_tol=_ROUNDING)
