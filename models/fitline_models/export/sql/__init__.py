"""Exports a version as one SELECT.

Each row goes through a few stages, and every feature is a column of each. A value that is refused
becomes NULL, which carries through the arithmetic to the prediction.
"""

from fitline_models.core.errors import InputError
from fitline_models.export.sql.arithmetic import arithmetic_stages
from fitline_models.export.sql.categories import category_stages
from fitline_models.export.sql.dialects import DIALECTS, Dialect, Stages, blank_of, case, double, identifier
from fitline_models.export.sql.quantities import date_stages, number_stages
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.expression import BLANK, VALUE, Expression
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.version import Version


def to_sql(version: Version, table: str = "data", dialect: str | None = None) -> str:
    """Returns a query that gives `prediction`, then the table's own columns. `table` may be `schema.table`."""
    if not all(parts := table.split(".")):
        raise InputError("--table needs a name, such as data or sales.homes.")
    sql, model = DIALECTS[dialect](), version.fit.model
    columns = [f"{sql.prefix}x{at}" for at in range(len(model.features))]
    degree, blanks = _degree(model.encoder), _with_blanks(model.encoder)
    chains = [_stages(sql, feature, columns[at], degree, at in blanks) for at, feature in enumerate(model.features)]
    stages = [
        {
            name: expression
            for chain in chains
            for name, expression in (chain[at] if at < len(chain) else {each: each for each in chain[-1]}).items()
        }
        for at in range(max(map(len, chains)))
    ]
    stages += arithmetic_stages(sql, model, columns, list(stages[-1]))
    title = f"Fitline's {version.name}:{version.number}. NULL for a row that it would refuse."
    return sql.statement(title, stages, ".".join(map(identifier, parts)))


def _stages(sql: Dialect, feature: Feature, column: str, degree: int, flagged: bool) -> Stages:
    # Unqualified, a quoted name that the table lacks would be a piece of text to SQLite, not an error.
    cell = f"source.{identifier(feature.name)}"
    if isinstance(feature, CategoryFeature):
        return category_stages(sql, feature, cell, column)
    stages, value, missing = (date_stages if feature.kind == "date" else number_stages)(sql, feature, cell, column)
    flag = blank_of(column)
    read = {column: case([(missing, double(feature.mean) if feature.nullable else "NULL")], value)}
    usable = {column: sql.usable(column, feature.scale, degree)}
    if flagged:
        read[flag], usable[flag] = case([(missing, "1")], "0"), flag
    return [*stages, read, usable]


def _degree(encoder: Encoder) -> int:
    """Returns an upper bound on the degree of any term."""
    counts = {factor: _count(VALUE, factor.expression(encoder.feature_of(factor))) for factor in encoder.reading_of}
    return max([1, *(sum(counts.get(factor, 0) for factor in term.factors) for term in encoder.terms)])


def _with_blanks(encoder: Encoder) -> set[int]:
    """Returns the features of which some factor asks whether they are missing."""
    return {each.feature for each in encoder.reading_of if _count(BLANK, each.expression(encoder.feature_of(each)))}


def _count(part: Expression, whole: Expression | float | None) -> int:
    if not isinstance(whole, Expression):
        return 0
    return 1 if whole == part else sum(_count(part, each) for each in whole.arguments)
