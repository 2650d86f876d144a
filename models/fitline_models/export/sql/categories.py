"""Translates a category's cell to its code, in SQL."""

import unicodedata
from collections.abc import Iterable
from functools import reduce
from string import ascii_lowercase, ascii_uppercase
from typing import TypeVar

from fitline_models.core.literals.numbers import EXACT_DIGITS
from fitline_models.core.literals.spelling import plain_numeral
from fitline_models.core.text import fold
from fitline_models.export.labels import MOST_INLINE, code_of_text, listed_texts, other_code
from fitline_models.export.sql.dialects import Dialect, Stages, case, double, text
from fitline_models.model.terms.features import CategoryFeature

_REPLACEMENTS_A_STAGE = 12  # SQLite's parser has a short stack.

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_IRREGULAR = "ßẞİıς"  # Not found by changing the case of what they fold to.

_Key = TypeVar("_Key")
_Codes = dict[_Key, int | None]  # None refuses.


def category_stages(sql: Dialect, feature: CategoryFeature, cell: str, column: str) -> Stages:
    texts = listed_texts(feature)
    steps = [sql.truth_text(cell) if feature.spelling.truth else sql.cell_text(cell)]
    letters = _letters(texts.keys() - feature.spelling.missing_labels)
    for at in range(0, len(letters), _REPLACEMENTS_A_STAGE):
        some = letters[at : at + _REPLACEMENTS_A_STAGE]
        steps.append(reduce(lambda value, each: f"replace({value}, {text(each)}, {text(fold(each))})", some, column))
    steps[-1] = f"lower({steps[-1]})"

    keys: dict[str, int | None] = {}
    for written, code in texts.items():
        for variant in (written, fold(written), written.upper()):
            replaced = reduce(lambda value, each: value.replace(each, fold(each)), letters, variant)
            keys |= {replaced.lower(): code, replaced.translate(_ASCII_LOWER): code}  # DuckDB's and SQLite's.
    otherwise, numerals = _code(other_code(feature)), _numerals(feature, texts)
    if feature.accepts_unseen:  # Fitline may know such a label in its usual width, so it must not pass as new.
        otherwise = case([(f"NOT {sql.has_full_width(column)}", otherwise)])
    chosen = (_by_branches if len(texts) <= MOST_INLINE else _by_look_up)(sql, column, keys, numerals, otherwise)
    return [{column: step} for step in [*steps, chosen]]


def _by_branches(sql: Dialect, column: str, keys: _Codes[str], numerals: _Codes[float], otherwise: str) -> str:
    """Finds the code by a CASE with one branch for each code."""
    by_code: dict[int | None, list[str]] = {}
    for key, code in keys.items():
        by_code.setdefault(code, []).append(key)
    branches = [(sql.one_of(column, each), _code(code)) for code, each in by_code.items()]
    if numerals:
        by_value = [(double(number), _code(code)) for number, code in numerals.items()]
        branches.append((sql.is_numeral(column), case(by_value, f"CAST({otherwise} AS INTEGER)", sql.number(column))))
    return case(branches, otherwise)


def _by_look_up(sql: Dialect, column: str, keys: _Codes[str], numerals: _Codes[float], otherwise: str) -> str:
    """Finds the code in a table of levels, where -1 refuses. A whole number is also found by its shortest spelling."""
    wholes = {str(int(number)): code for number, code in numerals.items() if number.is_integer()}
    code_of = sql.look_up({key: -1 if code is None else code for key, code in (wholes | keys).items()})
    found = [code_of(column)]
    if numerals:
        number = sql.number(column)
        is_whole = f"abs({number}) < 1e{EXACT_DIGITS} AND {number} = floor({number})"
        found.append(code_of(case([(sql.is_numeral(column), case([(is_whole, sql.whole_text(number))]))])))
    return f"nullif(coalesce({', '.join(found)}, {otherwise}), -1)"


def _letters(labels: Iterable[str]) -> list[str]:
    """Returns the labels' letters in the forms that `lower` may not fold: SQLite's knows only ASCII."""
    own = {
        letter for letter in set("".join(label + fold(label) for label in labels)) if letter.lower() != letter.upper()
    }
    forms = {form for letter in own for form in (letter, letter.upper(), letter.lower())}
    forms |= {unicodedata.normalize("NFD", form) for form in forms}
    forms |= {letter for letter in _IRREGULAR if own.issuperset(fold(letter))}
    chosen = (form for form in forms if not form.isascii() and fold(form) != form)
    return sorted(chosen, key=lambda form: (-len(form), form))


def _numerals(feature: CategoryFeature, texts: Iterable[str]) -> _Codes[float]:
    """Returns the codes of the numerals by their value, so that 2, 2.0 and 02 are one label."""
    numerals = dict.fromkeys(filter(None, map(plain_numeral, texts)))
    exact = (each for each in numerals if sum(map(str.isdigit, each)) <= EXACT_DIGITS)
    return {float(each): code_of_text(feature, each) for each in exact}


def _code(code: int | None) -> str:
    return "NULL" if code is None else str(code)
