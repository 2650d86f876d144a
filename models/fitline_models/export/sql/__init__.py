"""A version as one SELECT that SQLite and DuckDB both run.

Each row goes through a few stages, and every feature is a column of each. A value that is refused
becomes NULL, which carries through the arithmetic to the prediction.
"""

from collections.abc import Iterator, Sequence

from fitline_models.arrays import Floats
from fitline_models.errors import InputError
from fitline_models.export.sql.categories import category_stages
from fitline_models.export.sql.dates import date_stages
from fitline_models.export.sql.numbers import number_stages
from fitline_models.export.sql.syntax import Stages, case, double, identifier
from fitline_models.model import Model
from fitline_models.terms.factors.power import Power
from fitline_models.terms.features import CategoryFeature, Feature
from fitline_models.terms.term import Term
from fitline_models.version.version import Version

_LONGEST_SUM = 50  # SQLite nests an expression 1,000 deep at most, and a + b + c counts as nested.


def to_sql(version: Version, table: str = "data") -> str:
    """`table` may be `schema.table`. The result is `prediction`, then the table's own columns."""
    if not all(parts := table.split(".")):
        raise InputError("--table needs a name, such as data or sales.homes.")
    model = version.fit.model
    columns = {each.name: f"x{index}" for index, each in enumerate(model.encoder.numbers)}
    columns |= {each.name: f"c{index}" for index, each in enumerate(model.encoder.categories)}
    chains = {columns[each.name]: _stages(each, columns[each.name]) for each in model.features}
    stages = [
        [
            f"{expression} AS {name}"
            for column, chain in chains.items()
            for name, expression in (chain[at] if at < len(chain) else {column: column}).items()
        ]
        for at in range(max(map(len, chains.values())))
    ]
    total = _sum([double(model.intercept), *_terms(model)])
    stages.append([f"{f'exp({total})' if model.log_target else total} AS total"])
    return (
        f"SELECT ( -- Fitline's {version.name}:{version.number}. NULL for a row that it would refuse.\n"
        + "  WITH "
        + ",\n  ".join(_stage(at, each) for at, each in enumerate(stages))
        + f"\n  SELECT CASE WHEN total - total = 0 THEN total END FROM stage{len(stages) - 1} -- If finite.\n"
        + f") AS prediction, source.*\nFROM {'.'.join(map(identifier, parts))} AS source\n"
        + "ORDER BY row_number() OVER () -- The table's own order, which DuckDB would not keep.\n"
    )


def _stages(feature: Feature, column: str) -> Stages:
    # Unqualified, a quoted name that the table lacks would be a piece of text to SQLite, not an error.
    cell = f"source.{identifier(feature.name)}"
    if isinstance(feature, CategoryFeature):
        return category_stages(feature, cell, column)
    return (date_stages if feature.kind == "date" else number_stages)(feature, cell, column)


def _stage(at: int, columns: Sequence[str]) -> str:
    """DISTINCT, over one row, stops SQLite from pasting each expression into every later use of it."""
    listed, earlier = ",\n    ".join(columns), f"\n  FROM stage{at - 1}" if at else ""
    return f"stage{at} AS (SELECT DISTINCT\n    {listed}{earlier})"


def _terms(model: Model) -> Iterator[str]:
    yield from (f"{double(slope)} * x{index}" for index, slope in enumerate(model.linear.slopes))
    yield from (_term(model, term) for term in model.linear.entries.terms)


def _term(model: Model, term: Term) -> str:
    places, powers = model.encoder.places, [each for each in term.factors if isinstance(each, Power)]
    product = " * ".join(f"x{places[each.feature]}" for each in powers for _ in range(each.exponent))
    table = model.encoder.table(term, model.coefficients)[(0,) * len(powers)]
    coefficient = _lookup(table, [places[each.feature] for each in term.factors[len(powers) :]])
    return f"{coefficient} * ({product})" if product else coefficient


def _lookup(table: Floats, categories: Sequence[int]) -> str:
    if not categories:
        return double(float(table))
    branches = [(str(code), _lookup(each, categories[1:])) for code, each in enumerate(table)]
    return case(branches, subject=f"c{categories[0]}")


def _sum(terms: list[str]) -> str:
    if len(terms) <= _LONGEST_SUM:
        return "\n    + ".join(terms)
    return _sum([f"({_sum(terms[at : at + _LONGEST_SUM])})" for at in range(0, len(terms), _LONGEST_SUM)])
