"""A category's cell, read in SQL: from text to its code."""

import unicodedata
from collections.abc import Iterable
from functools import reduce
from string import ascii_lowercase, ascii_uppercase

from fitline_models.core.literals.labels import plain_numeral
from fitline_models.core.text import fold
from fitline_models.export.labels import code_of_text, listed_texts, other_code
from fitline_models.export.sql.dialects import Dialect
from fitline_models.export.sql.syntax import Stages, case, double, text
from fitline_models.model.terms.features import CategoryFeature

_REPLACEMENTS_A_STAGE = 12  # SQLite's parser has a short stack.
_EXACT_DIGITS = 15  # A longer numeral, such as an id, may share its double with another.
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_IRREGULAR = "ßẞİıς"  # Not found by changing the case of what they fold to.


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
    by_code: dict[int | None, list[str]] = {}
    for key, code in keys.items():
        by_code.setdefault(code, []).append(key)
    branches = [(sql.one_of(column, each), _code(code)) for code, each in by_code.items()]
    otherwise = _code(other_code(feature))
    if numerals := _numerals(feature, texts):
        branches.append((sql.is_numeral(column), case(numerals, f"CAST({otherwise} AS INTEGER)", sql.number(column))))
    return [{column: step} for step in [*steps, case(branches, otherwise)]]


def _letters(labels: Iterable[str]) -> list[str]:
    """The labels' letters in the forms that `lower` may not fold: SQLite's knows only ASCII."""
    own = {letter for label in labels for letter in label + fold(label) if letter.lower() != letter.upper()}
    forms = {form for letter in own for form in (letter, letter.upper(), letter.lower())}
    forms |= {unicodedata.normalize("NFD", form) for form in forms}
    forms |= {letter for letter in _IRREGULAR if own.issuperset(fold(letter))}
    chosen = (form for form in forms if not form.isascii() and fold(form) != form)
    return sorted(chosen, key=lambda form: (-len(form), form))


def _numerals(feature: CategoryFeature, texts: Iterable[str]) -> list[tuple[str, str]]:
    """Branches by value, so that 2, 2.0 and 02 are one label."""
    numerals = dict.fromkeys(filter(None, map(plain_numeral, texts)))
    exact = (each for each in numerals if sum(map(str.isdigit, each)) <= _EXACT_DIGITS)
    return [(double(float(each)), _code(code_of_text(feature, each))) for each in exact]


def _code(code: int | None) -> str:
    return "NULL" if code is None else str(code)
