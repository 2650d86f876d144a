"""Defines the pieces of SQL that mean the same to every database."""

from collections.abc import Sequence

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote

# What one feature computes in each stage, by column name. A stage reads the columns of the one before.
Stages = list[dict[str, str]]
# A number's or a date's stages, and then, in terms of the last: its value, and whether it is missing.
Quantity = tuple[Stages, str, str]

DIGITS = "0123456789"


def identifier(name: str) -> str:
    return _quoted(name, '"')


def text(value: str) -> str:
    return _quoted(value, "'")


def _quoted(value: str, mark: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {quote(value)}. Export as joblib.")
    return mark + value.replace(mark, mark * 2) + mark


def double(value: float) -> str:
    """Spells a double, always with an exponent: without one, DuckDB reads a DECIMAL."""
    written = repr(float(value))
    return written if "e" in written else f"{written}e0"


def case(branches: Sequence[tuple[str, str]], otherwise: str | None = None, subject: str = "") -> str:
    words = ["CASE", subject, *(f"WHEN {when} THEN {then}" for when, then in branches)]
    return " ".join(filter(None, [*words, otherwise and f"ELSE {otherwise}", "END"]))


def blank_of(column: str) -> str:
    """Returns the column that is 1 where a feature is missing, and otherwise 0."""
    return f"{column}_blank"
