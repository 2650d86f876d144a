"""Translates a model's terms and link to SQL, once each feature's value or code is a column."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, product

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.export.labels import MOST_INLINE
from fitline_models.export.sql.dialects import Dialect, Stages, blank_of, case, double
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.expression import Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.term import Term

_LONGEST_SUM = 50  # SQLite nests an expression 1,000 deep at most, and a + b + c counts as nested.
_FORMS = {
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "div": "({0} / {1})",
    "mod": "({0} - floor({0} / {1}) * {1})",  # Each database's own % truncates, or takes only whole numbers.
    "floor": "floor({0})",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) END",
    "sin": "sin({0})",
}


def arithmetic_stages(sql: Dialect, model: Model, columns: Sequence[str], carried: Sequence[str]) -> Stages:
    """Returns the stages that give the prediction from the features' `columns`, among the `carried` ones."""
    encoder, total = model.encoder, f"{sql.prefix}total"
    readings: dict[Factor, str] = {}
    staged: dict[str, str] = {}  # A table's branches each test its reading, so that is worked out beforehand.
    for factor in encoder.reading_of:
        expression = factor.expression(encoder.feature_of(factor))
        reading = columns[factor.feature] if expression is None else _translated(expression, columns[factor.feature])
        if expression is not None and factor.use != "multiply":
            reading = staged.setdefault(reading, f"{sql.prefix}r{len(staged)}")
        readings[factor] = reading

    if members := encoder.members:
        readings[members] = staged.setdefault(_series(sql, members, columns), f"{sql.prefix}r{len(staged)}")

    used = {factor.feature for factor in readings}
    idle = (f"0 * {column}" for at, column in enumerate(columns) if at not in used)  # They can still refuse a row.
    terms = (_term(sql, model, term, readings) for term in encoder.terms)
    return [
        *([{name: name for name in carried} | {name: each for each, name in staged.items()}] if staged else []),
        {total: _sum([double(model.intercept), *terms, *idle])},
        *({total: step} for step in _link(sql, model, total)),
    ]


def _series(sql: Dialect, members: SeriesKeys, columns: Sequence[str]) -> str:
    """Finds a row's series, as `SeriesKeys.slots` does. It is NULL for a refused row."""

    def found(keys: Floats | Ints, values: Floats | Ints, key: str) -> str:
        return sql.look_up(dict(zip(map(str, map(int, keys)), values.tolist(), strict=True)))(sql.whole_text(key))

    digits = []
    for at, (distinct, place) in zip(members.keys, members.digits, strict=True):
        ticks = f"floor({columns[at]} * {double(members.ticks)} + 0.5)"
        digits.append(found(distinct, place * np.arange(len(distinct)), case([(f"abs({ticks}) < 1e18", ticks)])))
    slot = found(members.numbers, np.arange(len(members.values)), " + ".join(digits))
    return f"coalesce({slot}, {len(members.values)}) + 0 * {columns[members.feature]}"


def _translated(expression: Expression | float, column: str) -> str:
    if not isinstance(expression, Expression):
        return double(expression)
    if expression.operator == "value":
        return column
    if expression.operator == "blank":
        return f"({blank_of(column)} + 0 * {column})"
    first, *others = (_translated(each, column) for each in expression.arguments)
    if expression.operator != "position":
        return _FORMS[expression.operator].format(first, *others)
    stretches = [
        (f"{first} < {end}", f"{at} + ({first} - {start}) / {double(float(end) - float(start))}")
        for at, (start, end) in enumerate(pairwise(others))
    ]
    return case([(f"{first} < {others[0]}", "0"), *stretches, (f"{first} IS NOT NULL", str(len(stretches)))])


def _term(sql: Dialect, model: Model, term: Term, readings: Mapping[Factor, str]) -> str:
    table = model.encoder.table(term, model.coefficients)
    coefficient = (_by_branches if table.size <= MOST_INLINE else partial(_by_look_up, sql))(
        table, term.factors, readings
    )
    multiplier = " * ".join(readings[factor] for factor in term.factors if factor.use == "multiply")
    return f"{coefficient} * ({multiplier})" if multiplier else coefficient


def _by_look_up(sql: Dialect, table: Floats, factors: Sequence[Factor], readings: Mapping[Factor, str]) -> str:
    """Does what `_by_branches` does, by looking up each entry that the row touches in a table of those not 0."""
    entry = sql.look_up({"0": 0.0} | {str(at): value for at, value in enumerate(table.ravel().tolist()) if value})

    def corners(factor: Factor, stride: int) -> list[tuple[str, str]]:
        if factor.use == "multiply":
            return [("0", "1")]
        slot = f"floor({readings[factor]})"
        past = f"({readings[factor]} - {slot})"  # It is NULL for a refused row, and so is the term.
        return [(f"{slot} * {stride}", f"(1 - {past})"), (f"({slot} + 1) * {stride}", past)][
            : 1 + (factor.use == "interpolate")
        ]

    parts = []
    for corner in product(*map(corners, factors, [*table.shape[1:], 1])):
        slots, weights = zip(*corner, strict=True)
        parts.append(" * ".join([f"coalesce({entry(sql.whole_text(' + '.join(slots)))}, 0)", *weights]))
    return f"({' + '.join(parts)})"


def _by_branches(table: Floats, factors: Sequence[Factor], readings: Mapping[Factor, str]) -> str:
    """Returns the entry that the row's readings pick. The table has an axis for each factor."""
    if not factors:
        return double(float(table))
    reading, use = readings[factors[0]], factors[0].use

    def entry(row: Floats) -> str:
        return _by_branches(row, factors[1:], readings)

    if use == "multiply":
        return entry(table[0])
    if use == "interpolate":
        return case([
            (f"{reading} <= {at + 1}", f"{entry(start)} + ({reading} - {at}) * {entry(end - start)}")
            for at, (start, end) in enumerate(pairwise(table))
        ])  # fmt: skip
    entries = list(map(entry, table))
    usual = Counter(entries).most_common(1)[0][0]  # In a pair, most of a category's levels may have no effect.
    own = [(f"{reading} = {slot}", each) for slot, each in enumerate(entries) if each != usual]
    return case([*own, (f"{reading} IS NOT NULL", usual)])


def _link(sql: Dialect, model: Model, total: str) -> Iterator[str]:
    link = model.link
    if link.function == "log":
        yield f"{sql.exp(total)} * {double(link.mean_factor)}"
    if link.function == "logit":
        yield case([(f"{total} < -689", double(0))], f"1 / (1 + {sql.exp(f'(-{total})')})")
    for beyond, limit in (("<", link.floor), (">", link.ceiling)):
        if limit is not None:
            yield case([(f"{total} {beyond} {double(limit)}", double(limit))], total)
    yield case([(f"{total} - {total} = 0", f"CAST({total} AS DOUBLE PRECISION)")])  # Only if it is finite.


def _sum(terms: list[str]) -> str:
    if len(terms) <= _LONGEST_SUM:
        return "\n    + ".join(terms)
    return _sum([f"({_sum(terms[at : at + _LONGEST_SUM])})" for at in range(0, len(terms), _LONGEST_SUM)])
