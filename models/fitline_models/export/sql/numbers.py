"""A number's cell, read in SQL."""

from fitline_models.cells.numbers import DASHES, OTHER_MARK, is_currency
from fitline_models.cells.spelling import Spelling
from fitline_models.export.sql import syntax
from fitline_models.export.sql.syntax import Stages, case, double, is_text, one_of, text
from fitline_models.terms.features import NumberFeature


def number_stages(feature: NumberFeature, cell: str, column: str) -> Stages:
    spelling = feature.spelling
    steps = [f"lower({syntax.cell_text(cell)})"]
    if spelling.unit or spelling.decimal == ",":
        # Neither a true number nor a word for missing is written in the column's own way.
        as_it_is = [(f"NOT {is_text(cell)}", column)]
        as_it_is += [(missing, column) for missing, _ in syntax.if_missing(feature, column)]
        steps += [case(as_it_is, each) for each in _to_plain(spelling, column)]

    # SQLite rounds a number to 15 digits when it makes text of it, so the value comes from the cell.
    value = case([(is_text(cell), f"CAST({column} AS DOUBLE)")], f"CAST({cell} AS DOUBLE)")
    if spelling.missing_numbers:
        filled = double(feature.mean) if feature.nullable else "NULL"
        markers = [double(each) for each in spelling.missing_numbers if abs(each) < float("inf")]
        value = case([(f"{value} IN ({', '.join(markers)})", filled)], value) if markers else value
    zero = [(one_of(column, DASHES), double(0))] if spelling.dash_is_zero else []
    branches = [*zero, *syntax.if_missing(feature, column), (syntax.is_numeral(column), value)]
    return [{column: step} for step in [*steps, syntax.scaled(feature, case(branches))]]


def _to_plain(spelling: Spelling, value: str) -> list[str]:
    """Steps that take off the column's unit and thousands marks, and make its decimal mark a point."""
    plain = case([(_is_grouped(value, spelling), f"replace({value}, '{OTHER_MARK[spelling.decimal]}', '')")], value)
    dangling = f"({value} || ' ') GLOB '*,[ e%]*'"
    marks = case([(dangling, value)], f"replace({plain}, ',', '.')")
    if spelling.unit == "%":
        return [marks, _without_suffix(value, "%", " || 'e-2'")]
    if not spelling.unit:
        return [marks]
    unit, rest = f"lower({text(spelling.unit)})", _without_suffix(value, spelling.unit)
    if is_currency(spelling.unit):
        size = len(spelling.unit)
        starts = f"length({value}) > {size} AND substr({value}, 1, {size}) = {unit}"
        rest = case([(starts, f"ltrim(substr({value}, {size + 1}))")], rest)
    return [rest, marks]


def _without_suffix(value: str, suffix: str, then: str = "") -> str:
    size = len(suffix)
    ends = f"length({value}) > {size} AND substr({value}, -{size}) = lower({text(suffix)})"
    return case([(ends, f"rtrim(substr({value}, 1, length({value}) - {size})){then}")], value)


def _is_grouped(value: str, spelling: Spelling) -> str:
    """Whether the thousands marks stand where they should, as in 12,345.6."""
    mark = OTHER_MARK[spelling.decimal]
    digits, ended = f"ltrim({value}, '+-')", f"{value} || ' '"
    wrong = [f"{mark}{'[0-9]' * count}[.,% ]" for count in range(3)]
    wrong += [mark + "[0-9]" * 4, f"{spelling.decimal}*{mark}", "e"]
    misplaced = " OR ".join(f"({ended}) GLOB '*{each}*'" for each in wrong)
    return f"{digits} GLOB '[1-9]*' AND instr({digits}, '{mark}') <= 4 AND NOT ({misplaced})"
