"""Reads a number's cell in SQL."""

import math

from fitline_models.core.literals.numbers import DASHES, OTHER_MARK, is_currency
from fitline_models.core.literals.spelling import Spelling
from fitline_models.export.sql.dialects import Dialect
from fitline_models.export.sql.syntax import Quantity, case, double
from fitline_models.model.terms.features import NumberFeature


def number_stages(sql: Dialect, feature: NumberFeature, cell: str, column: str) -> Quantity:
    spelling = feature.spelling
    steps = [f"lower({sql.number_text(cell)})"]
    words = spelling.missing_quantities - set(DASHES if spelling.dash_is_zero else ())
    missing = sql.one_of(column, sorted(words))
    if spelling.unit or spelling.decimal == ",":
        # Neither a true number nor a word for missing is written in the column's own way.
        as_it_is = [(f"NOT {sql.is_text(cell)}", column), (missing, column)]
        steps += [case(as_it_is, each) for each in _to_plain(sql, spelling, column)]

    zero = [(sql.one_of(column, DASHES), double(0))] if spelling.dash_is_zero else []
    value = case([*zero, (sql.is_numeral(column), sql.number(column, cell))])
    missing += "".join(f" OR {value} = {double(each)}" for each in spelling.missing_numbers if math.isfinite(each))
    return [{column: step} for step in steps], value, missing


def _to_plain(sql: Dialect, spelling: Spelling, value: str) -> list[str]:
    """Returns steps that take off the column's unit and thousands marks, and make its decimal mark a point."""
    grouped = _is_grouped(sql, value, spelling)
    plain = case([(grouped, f"replace({value}, '{OTHER_MARK[spelling.decimal]}', '')")], value)
    dangling = sql.matches(f"({value} || ' ')", "*,[ e%]*")
    marks = case([(dangling, value)], f"replace({plain}, ',', '.')")
    if spelling.unit == "%":
        return [marks, _without_suffix(sql, value, "%", " || 'e-2'")]
    if not spelling.unit:
        return [marks]
    unit, rest = f"lower({sql.text(spelling.unit)})", _without_suffix(sql, value, spelling.unit)
    if is_currency(spelling.unit):
        size = len(spelling.unit)
        starts = f"length({value}) > {size} AND substr({value}, 1, {size}) = {unit}"
        rest = case([(starts, f"ltrim(substr({value}, {size + 1}))")], rest)
    return [rest, marks]


def _without_suffix(sql: Dialect, value: str, suffix: str, then: str = "") -> str:
    kept = f"length({value}) - {len(suffix)}"
    ends = f"{kept} > 0 AND substr({value}, {kept} + 1) = lower({sql.text(suffix)})"
    return case([(ends, f"rtrim(substr({value}, 1, {kept})){then}")], value)


def _is_grouped(sql: Dialect, value: str, spelling: Spelling) -> str:
    """Tells whether the thousands marks stand where they should, as in 12,345.6."""
    mark = OTHER_MARK[spelling.decimal]
    digits, ended = f"ltrim({value}, '+-')", f"({value} || ' ')"
    wrong = [f"{mark}{'[0-9]' * count}[.,% ]" for count in range(3)]
    wrong += [mark + "[0-9]" * 4, f"{spelling.decimal}*{mark}", "e"]
    misplaced = " OR ".join(sql.matches(ended, f"*{each}*") for each in wrong)
    return f"{sql.matches(digits, '[1-9]*')} AND {sql.place_of(mark, digits)} <= 4 AND NOT ({misplaced})"
