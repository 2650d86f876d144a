"""Spells figures and users' text for a summary, and defines the tables that the terminal and the console lay out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline_models.core.text import fold, quote
from fitline_models.model.families.link import Link
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.version import Step

UNDEFINED = "–"
BRIEF_FEATURES = 12  # The most that the brief form of a table lists.
ABOUT_THE_DATA = ("column_skipped", "rows_dropped", "missing_values")  # Findings that are routine.
ISOLATE, END_ISOLATE = "\u2068", "\u2069"
_JOINERS = "\u200c\u200d"  # Unprintable, but part of how Persian and Indic words are spelt.


def printable(text: str) -> str:
    """Spells out the control characters in users' text, and removes the marks of `isolate`."""
    if text.isprintable():
        return text
    text = text.replace(ISOLATE, "").replace(END_ISOLATE, "")
    return "".join(c if c.isprintable() or c in _JOINERS else repr(c)[1:-1] for c in text)


def isolate(name: str) -> str:
    """Wraps users' text in Unicode isolates, so that right-to-left words cannot reorder the sentence around them."""
    return name if name.isascii() else f"{ISOLATE}{printable(name)}{END_ISOLATE}"


def number(value: float | None, digits: int = 4) -> str:
    """Spells `digits` significant digits, and all those before the point: 0.01235, 256.9, 23,849 or 1.7e+12."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    spelt = f"{value:,.{decimals}f}"
    return spelt.rstrip("0").rstrip(".") if decimals else spelt


def beside(value: float | None, spread: float | None, digits: int = 4) -> str:
    """Spells a number with at least `digits`, and enough to show two of `spread`'s: 1,013.04 beside 0.25."""
    if value and spread and math.isfinite(value) and math.isfinite(spread):
        more = math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(spread)))
        digits = min(12, max(digits, more + 2))
    return number(value, digits)


def ratio(value: float | None, decimals: int = 3) -> str:
    """Spells a figure near 1, such as R² or Pearson's r, with fixed decimals so that a column lines up."""
    return number(value, 3) if value is None or abs(value) >= 100 else f"{value:z.{decimals}f}"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else ratio(value)


def step_line(step: Step) -> str:
    """Returns a line of `--log-every`."""
    label = "weight" if len(step.weights) == 1 else "weights"
    weights = " ".join(f"{weight:.9g}" for weight in step.weights)
    return f"epoch {step.epoch}  loss {step.loss:.9g}  bias {step.bias:.9g}  {label} {weights}"


def moved_references(old: Encoder, new: Encoder) -> list[str]:
    """Explains why a category's coefficients may differ between two versions that predict alike."""
    before = old.reference_levels
    return [
        f"{quote(name)} is measured from {quote(before[name])} in one and {quote(level)} in the other, "
        "which shifts its terms and the intercept."
        for name, level in new.reference_levels.items()
        if fold(before.get(name, level)) != fold(level)
    ]


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    inner: bool = False  # It belongs to a row above.
    only: Literal["brief", "whole"] | None = None  # A long table has two forms.


@dataclass(frozen=True)
class SummaryTable:
    headers: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    words: Sequence[int] = (0,)  # The columns that hold words. The others hold figures.
    left_out: str = ""  # Says what the brief form lacks.

    def shown(self, whole: bool) -> list[Row]:
        return [row for row in self.rows if row.only != ("brief" if whole else "whole")]


def spelt_effect(link: Link, effect: float) -> str:
    """Spells an effect in the target's units, or under a link as the change of the prediction or of the odds."""
    if link.is_identity:
        return f"{'+' * (effect >= 0)}{number(effect, 3)}"
    return f"{np.expm1(effect):+,.0%}{' odds' * (link.function == 'logit')}"
