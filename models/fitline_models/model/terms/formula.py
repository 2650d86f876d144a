"""Parses the terms that users name, such as `log(price)` or `bmi*smoker`, against a table's columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from fitline_models.core.errors import InputError
from fitline_models.core.text import Names, fold, nearest, quote
from fitline_models.model.recipe import MAX_DEGREE, Recipe

Function = Literal["log", "curve", "hour", "weekday", "month"]

_CALL = re.compile(r"(log|curve|hour|weekday|month)\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_POWER = re.compile(r"(.*?)(?:\^|\*\*)\s*([0-9]{1,4})", re.DOTALL)
_FORMS = "Write log(x), curve(x), x^2, a*b, hour(d), weekday(d), month(d) or auto."


@dataclass(frozen=True)
class Named:
    """Describes one factor of a named term."""

    column: str
    function: Function | None = None
    exponent: int = 1


def is_auto(recipe: Recipe) -> bool:
    return "auto" in map(fold, recipe.term)


def named_terms(recipe: Recipe, columns: Sequence[str]) -> Iterator[tuple[Named, ...]]:
    for text in (each for each in recipe.term if fold(each) != "auto"):
        if fold(text) == fold(f"log({recipe.target})") and _find(text, columns) is None:
            raise InputError(f"--term {quote(text)}: for the target's logarithm, pass --log-target instead.")
        yield parse_term(text, columns)


def parse_term(text: str, columns: Sequence[str]) -> tuple[Named, ...]:
    """Returns a term's factors. A column's own name wins over an expression, whatever signs it holds."""
    with suppress(LookupError):
        return (_factor(text, columns),)
    misses: list[str] = []
    for star in re.finditer(r"(?<!\*)\*(?!\*)", text):
        try:
            return _factor(text[: star.start()], columns), _factor(text[star.end() :], columns)
        except LookupError as miss:
            misses.append(miss.args[0])
    if len(misses) > 1:
        raise InputError(f"--term {quote(text)}: a product takes two columns. {_FORMS}")
    try:
        _factor(text, columns)
    except LookupError as miss:
        misses.append(miss.args[0])
    raise _no_column(f"--term {quote(text)}", misses[0], columns, _FORMS)


def _factor(text: str, columns: Sequence[str]) -> Named:
    """Raises LookupError with the name that no column has."""
    if (column := _find(text, columns)) is not None:
        return Named(column)
    if call := _CALL.fullmatch(text.strip()):
        return Named(_require(call[2], columns), call[1].lower())  # type: ignore[arg-type]
    if power := _POWER.fullmatch(text.strip()):
        if not 1 <= int(power[2]) <= MAX_DEGREE:
            raise InputError(f"--term {quote(text)}: a power goes from 2 to {MAX_DEGREE}.")
        return Named(_require(power[1], columns), exponent=int(power[2]))
    raise LookupError(text.strip())


def column_of(option: str, name: str, columns: Sequence[str]) -> str:
    if (column := _find(name, columns)) is None:
        raise _no_column(option, name, columns)
    return column


def parse_reference(text: str, columns: Sequence[str]) -> tuple[str, str]:
    """Returns the column and the level of COL=LEVEL. Either may hold = too."""
    for sign in re.finditer("=", text):
        if (column := _find(text[: sign.start()], columns)) is not None:
            return column, text[sign.end() :]
    raise _no_column(f"--reference {quote(text)}", text.partition("=")[0], columns, "Write COL=LEVEL.")


def columns_named(recipe: Recipe, columns: Sequence[str]) -> set[str]:
    """Returns the columns that the recipe's terms, directions and references name. Raises for an unknown one."""
    return {
        *(factor.column for term in named_terms(recipe, columns) for factor in term),
        *(column_of("--increasing", name, columns) for name in recipe.increasing),
        *(column_of("--decreasing", name, columns) for name in recipe.decreasing),
        *(parse_reference(text, columns)[0] for text in recipe.reference),
    }


def _find(name: str, columns: Sequence[str]) -> str | None:
    found = Names(columns).matching(name)
    return found[0] if len(found) == 1 else None


def _require(name: str, columns: Sequence[str]) -> str:
    if (column := _find(name, columns)) is None:
        raise LookupError(name.strip())
    return column


def _no_column(option: str, name: str, columns: Sequence[str], otherwise: str = "") -> InputError:
    close = nearest(name, columns)
    misspelt = close and not (set(name) - set(close)) & set("(^:")  # Or else it is an expression that we lack.
    advice = f"Did you mean {quote(close)}?" if close and misspelt else otherwise
    return InputError(f"{option}: there is no feature {quote(name)}. {advice}".rstrip())
