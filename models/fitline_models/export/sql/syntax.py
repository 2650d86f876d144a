"""The pieces of SQL that mean the same to SQLite and to DuckDB."""

from collections.abc import Iterable, Sequence

from fitline_models.errors import InputError
from fitline_models.terms.features import NumberFeature
from fitline_models.text import quote

# What one feature computes in each stage, by column name. A stage reads the columns of the one before.
Stages = list[dict[str, str]]

DIGITS = "0123456789"
_SPACES = " \t\n\r\u00a0\u3000"


def identifier(name: str) -> str:
    return _quoted(name, '"')


def text(value: str) -> str:
    return _quoted(value, "'")


def _quoted(value: str, mark: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {quote(value)}. Export as joblib.")
    return mark + value.replace(mark, mark * 2) + mark


def double(value: float) -> str:
    """Always with an exponent: without one, DuckDB reads a DECIMAL."""
    written = repr(float(value))
    return written if "e" in written else f"{written}e0"


def one_of(subject: str, values: Iterable[str]) -> str:
    return f"{subject} IN ({', '.join(map(text, values))})"


def case(branches: Sequence[tuple[str, str]], otherwise: str | None = None, subject: str = "") -> str:
    words = ["CASE", subject, *(f"WHEN {when} THEN {then}" for when, then in branches)]
    return " ".join(filter(None, [*words, otherwise and f"ELSE {otherwise}", "END"]))


def cell_text(cell: str) -> str:
    """A cell of any type as text without outer spaces. NULL becomes the empty text, which is also missing."""
    return f"coalesce(trim(CAST({cell} AS VARCHAR), {text(_SPACES)}), '')"


def is_text(cell: str) -> str:
    return f"typeof({cell}) IN ('text', 'VARCHAR')"


def is_numeral(value: str) -> str:
    """Whether lower-case text is such as -1.5e3. SQLite would read 8o as 8, and DuckDB would stop at it."""
    exponent = f"rtrim(ltrim(ltrim({value}, '+-'), '{DIGITS}.'), '{DIGITS}')"
    # As ANDs, these would take DuckDB a time to plan that grows with the square of the number of features.
    return case([
        (f"{value} GLOB '*.*.*'", "NULL"),
        (f"{value} GLOB '[+-][+-]*'", "NULL"),
        (f"NOT rtrim({value}, '.') GLOB '*[0-9]'", "NULL"),
        (f"ltrim({value}, '+-.') GLOB '[0-9]*'", one_of(exponent, ("", "e", "e+", "e-"))),
    ])  # fmt: skip


def if_missing(feature: NumberFeature, value: str) -> list[tuple[str, str]]:
    """The branch that fills in the training mean, if this feature accepts a missing value."""
    words = sorted(feature.spelling.missing_quantities)
    return [(one_of(value, words), double(feature.mean))] if feature.nullable else []


def scaled(feature: NumberFeature, value: str) -> str:
    return f"({value} - {double(feature.centre)}) * {double(1 / feature.scale)}"
