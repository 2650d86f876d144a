"""Ratios beside their bars, and the check that contenders gave the same answers."""

from collections.abc import Sequence
from dataclasses import dataclass


class DisagreementError(Exception):
    """A figure means nothing if the work behind it was wrong."""


def require_within(what: str, gap: float, tolerance: float) -> None:
    if not gap <= tolerance:
        raise DisagreementError(f"{what} is off by {gap:.3g}; {tolerance:.3g} is allowed.")


def require_agreement(what: str, ours: Sequence[float], theirs: Sequence[float], tolerance: float) -> None:
    for one, other in zip(ours, theirs, strict=True):
        require_within(what, abs(one - other), tolerance)


@dataclass(frozen=True)
class Goal:
    """Bounds on a ratio, or with `unit` on Fitline's own figure."""

    bar: float | None
    aim: float | None = None
    at_most: bool = False
    unit: str = "×"

    def reaches(self, value: float, bound: float | None) -> bool:
        return bound is not None and (value <= bound if self.at_most else value >= bound)

    def spell(self, bound: float) -> str:
        return f"{'≤' if self.at_most else '≥'}{bound:g}{self.unit}"


@dataclass(frozen=True)
class Comparison:
    work: str
    unit: str
    ours: float
    against: str
    theirs: float
    goal: Goal | None = None
    speedup: bool = False  # The figures are times, and the ratio is theirs over ours.

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.speedup else self.ours / self.theirs

    def judgement(self) -> str:
        """Spells the bar and the aim. A bar that is not reached is marked."""
        if (goal := self.goal) is None:
            return ""
        missed = not goal.reaches(self.ratio if goal.unit == "×" else self.ours, goal.bar)
        bar = "" if goal.bar is None else goal.spell(goal.bar) + " MISSED" * missed
        return bar if goal.aim is None else f"{bar} ({goal.spell(goal.aim)})".strip()

    def cells(self) -> tuple[str, ...]:
        ours, theirs = (f"{_round(value)} {self.unit}".strip() for value in (self.ours, self.theirs))
        ratio = f"{self.ratio:.2f}×" if self.theirs else ""
        return self.work, ours, f"{self.against}: {theirs}", ratio, self.judgement()


@dataclass(frozen=True)
class Grid:
    """Figures with a column for each contender."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    def markdown(self) -> str:
        return _table(
            self.headings, [[each if isinstance(each, str) else _round(each) for each in row] for row in self.rows]
        )


Result = Comparison | Grid | str  # Text is a note.


def _round(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 4):.3g}"


def markdown(comparisons: Sequence[Comparison]) -> str:
    headings = ("work", "Fitline", "against", "ratio", "bar (aim)")
    return _table(headings, [comparison.cells() for comparison in comparisons])


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it reads in a terminal too."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
