"""Spells SQL: first what means the same to every database, and then what each does differently."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote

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
    """Spells a double, always with an exponent: without one, DuckDB reads a DECIMAL."""
    written = repr(float(value))
    return written if "e" in written else f"{written}e0"


def case(branches: Sequence[tuple[str, str]], otherwise: str | None = None, subject: str = "") -> str:
    words = ["CASE", subject, *(f"WHEN {when} THEN {then}" for when, then in branches)]
    return " ".join(filter(None, [*words, otherwise and f"ELSE {otherwise}", "END"]))


def blank_of(column: str) -> str:
    """Returns the column that is 1 where a feature is missing, and otherwise 0."""
    return f"{column}_blank"


class Dialect:
    """Writes the SQL that SQLite and DuckDB both run."""

    prefix = ""  # Of the names that stages give their columns.
    # A subquery shuffles DuckDB's rows, but sorting them makes a view score every row, whatever its filter.
    _ending = "/* /* */ -- */ ORDER BY row_number() OVER () -- Only DuckDB, whose comments nest, reads this.\n"

    def __init__(self) -> None:
        self._tables: list[str] = []  # Common table expressions, which `look_up` adds and `statement` writes.

    def text(self, value: str) -> str:
        return text(value)

    def look_up(self, table: Mapping[str, float]) -> Callable[[str], str]:
        """Adds a table to the statement, and returns a function that joins a key to its value, or else to NULL."""
        name = f"fitline_table{len(self._tables)}"
        rows = ",\n  ".join(f"({self.text(key)}, {double(value)})" for key, value in table.items())
        # SQLite indexes the key only if its type is declared.
        self._tables.append(
            f"{name}_rows(label, number) AS (VALUES\n  {rows}),\n"
            f"{name} AS MATERIALIZED (SELECT CAST(label AS TEXT) AS label, number FROM {name}_rows)"
        )
        return lambda key: f"(SELECT {name}.number FROM {name} WHERE {name}.label = {key})"

    def whole_text(self, number: str) -> str:
        """Spells a whole number as Python does, as a key for `look_up`."""
        return f"CAST(CAST({number} AS BIGINT) AS TEXT)"

    def one_of(self, subject: str, values: Iterable[str]) -> str:
        return f"{subject} IN ({', '.join(map(self.text, values))})"

    def matches(self, value: str, glob: str) -> str:
        return f"{value} GLOB '{glob}'"

    def has_full_width(self, value: str) -> str:
        """Tests for a full-width or half-width form, such as Japanese keyboards type, by its bytes in UTF-8."""
        return f"hex({value}) GLOB '*EFB[CDE]*'"

    def place_of(self, part: str, value: str) -> str:
        return f"instr({value}, '{part}')"

    def cell_text(self, cell: str) -> str:
        """Spells a cell of any type as text without outer spaces. NULL becomes the empty text, which is missing."""
        return f"coalesce(trim(CAST({cell} AS VARCHAR), '{_SPACES}'), '')"

    def number_text(self, cell: str) -> str:
        """Returns the same for a number's cell, where a duration or a time of day counts hours."""
        return self.cell_text(cell)

    def is_text(self, cell: str) -> str:
        return f"typeof({cell}) IN ('text', 'VARCHAR')"

    def is_date(self, cell: str) -> str:
        return f"typeof({cell}) = 'DATE' OR typeof({cell}) GLOB 'TIMESTAMP*'"

    def truth_text(self, cell: str) -> str:
        """Spells a yes/no cell as text. SQLite has no true and false but 1 and 0."""
        written = self.cell_text(cell)
        flag = case([("'0'", "'false'"), ("'1'", "'true'")], written, subject=written)
        return case([(f"typeof({cell}) = 'integer'", flag)], written)

    def is_numeral(self, value: str) -> str:
        """Tests whether lower-case text is such as -1.5e3. SQLite would read 8o as 8, and DuckDB would stop at it."""
        exponent = f"rtrim(ltrim(ltrim({value}, '+-'), '{DIGITS}.'), '{DIGITS}')"
        # As ANDs, these would take DuckDB a time to plan that grows with the square of the number of features.
        return case([
            (f"{value} GLOB '*.*.*'", "NULL"),
            (f"{value} GLOB '[+-][+-]*'", "NULL"),
            (f"NOT rtrim({value}, '.') GLOB '*[0-9]'", "NULL"),
            (f"ltrim({value}, '+-.') GLOB '[0-9]*'", self.one_of(exponent, ("", "e", "e+", "e-"))),
        ])  # fmt: skip

    def number(self, numeral: str, cell: str | None = None) -> str:
        """Converts a numeral, or the cell itself if that is a number, which SQLite's text would round to 15 digits."""
        parsed = f"CAST({numeral} AS DOUBLE)"
        return case([(self.is_text(cell), parsed)], f"CAST({cell} AS DOUBLE)") if cell else parsed

    def usable(self, value: str, scale: float, degree: int) -> str:
        """Returns NULL unless the value, in units of `scale`, can be raised to this power."""
        return case([(f"{value} - {value} = 0", value)])

    def exp(self, value: str) -> str:
        return f"exp({value})"

    def statement(self, title: str, stages: Sequence[Mapping[str, str]], table: str) -> str:
        """Chains the stages, of which the last gives the prediction. Each can read the table's row as `source`."""
        named = (
            f"stage{at} AS ({self._stage(_listed(stage) + (f' FROM stage{at - 1}' if at else ''))})"
            for at, stage in enumerate(stages)
        )
        chain = ",\n  ".join(named)
        tables = "WITH " + ",\n".join(self._tables) + "\n" if self._tables else ""
        return (
            f"{tables}SELECT ( -- {title}\n  WITH {chain}\n  SELECT * FROM stage{len(stages) - 1}\n"
            f") AS prediction, source.*\nFROM {table} AS source\n{self._ending}"
        )

    def _stage(self, body: str) -> str:
        """Writes a stage with DISTINCT, which stops SQLite from pasting each expression into every later use."""
        return f"SELECT DISTINCT{body}"


class SQLite(Dialect):
    _ending = ""


class DuckDB(Dialect):
    """Passes the table's columns through each stage. With no subquery, rows keep their order and filters work."""

    prefix = "fitline_"

    def number_text(self, cell: str) -> str:
        hours = f"CAST(epoch(CAST(CAST({cell} AS VARCHAR) AS INTERVAL)) / 3600 AS VARCHAR)"
        return case([(f"typeof({cell}) IN ('INTERVAL', 'TIME')", hours)], self.cell_text(cell))

    def number(self, numeral: str, cell: str | None = None) -> str:
        """Reads the text, as DuckDB's keeps every digit of a double. Only a FLOAT's would lose some."""
        exact = [(f"typeof({cell}) = 'FLOAT'", f"CAST({cell} AS DOUBLE)")]
        return case(exact, super().number(numeral)) if cell else super().number(numeral)

    def one_of(self, subject: str, values: Iterable[str]) -> str:
        """Searches a list, because a long IN would become a join, which does not keep the order."""
        return f"list_position([{', '.join(map(self.text, values))}], {subject}) IS NOT NULL"

    def statement(self, title: str, stages: Sequence[Mapping[str, str]], table: str) -> str:
        named, passed, order = [*self._tables], "*", ""
        if self._tables:  # A join does not keep the order of the rows.
            stages = [{**stages[0], (order := f"{self.prefix}row"): "row_number() OVER ()"}, *stages[1:]]
        for at, stage in enumerate(stages):
            named.append(f"{self.prefix}stage{at} AS (SELECT {passed},{_listed(stage)} FROM {table} AS source)")
            table, passed = (
                f"{self.prefix}stage{at}",
                f"* EXCLUDE ({', '.join(name for name in stage if name != order)})",
            )
        chain = ",\n".join(named)
        rest = f"{passed[:-1]}, {order}) FROM {table} ORDER BY {order}" if order else f"{passed} FROM {table}"
        return f"WITH -- {title}\n{chain}\nSELECT {', '.join(stages[-1])} AS prediction, {rest}\n"


class PostgreSQL(Dialect):
    """Guards against doubles that overflow or underflow, at which PostgreSQL stops the whole query."""

    _ending = ""
    _LARGEST, _SMALLEST = 1e300, 1e-300
    _DIGITS_FOR_POWERS = 200  # Of the 308 that a double's exponent spans. The rest are left for coefficients.

    def text(self, value: str) -> str:
        """Writes backslashes in an E'' string, which means the same whatever `standard_conforming_strings` says."""
        return "E" + text(value.replace("\\", "\\\\")) if "\\" in value else text(value)

    def look_up(self, table: Mapping[str, float]) -> Callable[[str], str]:
        """Holds the table as jsonb, which is searched by bisection. A joined one would be scanned for every row."""
        name = f"fitline_table{len(self._tables)}"
        content = self.text(json.dumps(table, ensure_ascii=False))
        self._tables.append(f"{name} AS MATERIALIZED (SELECT CAST({content} AS jsonb) AS content)")
        return lambda key: f"CAST((SELECT content FROM {name}) ->> {key} AS DOUBLE PRECISION)"

    def matches(self, value: str, glob: str) -> str:
        marks = {"*": ".*", "?": ".", ".": "[.]"}
        pattern = re.sub(r"\[.*?]|.", lambda found: marks.get(found[0], found[0]), glob)
        return f"{value} ~ '^{pattern}$'"

    def has_full_width(self, value: str) -> str:
        return f"encode(convert_to({value}, 'UTF8'), 'hex') ~ 'efb[cde]'"

    def place_of(self, part: str, value: str) -> str:
        return f"strpos({value}, '{part}')"

    def cell_text(self, cell: str) -> str:
        """Spells other types as JSON does: a date is ISO whatever the DateStyle, and an inet has no needless mask."""
        plain = self._has_type(cell, "text,varchar,int4,int8,float8,numeric")
        endless = f"{self.is_date(cell)} AND CAST({cell} AS text) LIKE '%infinity'"
        branches = [(plain, f"CAST({cell} AS text)"), (endless, "NULL")]
        return super().cell_text(case(branches, f"to_json({cell}) #>> '{{}}'"))

    def number_text(self, cell: str) -> str:
        def as_type(kind: str) -> str:
            return f"CAST(CAST({cell} AS text) AS {kind})"  # By way of text, it is valid SQL whatever the cell's type.

        numbers = [
            (self._has_type(cell, "money"), f"CAST({as_type('money')} AS numeric)"),
            (self._has_type(cell, "interval"), f"extract(epoch FROM {as_type('interval')}) / 3600"),
            (self._has_type(cell, "time,timetz"), f"extract(epoch FROM {as_type('time')}) / 3600"),
        ]
        return case([(test, f"CAST({number} AS text)") for test, number in numbers], self.cell_text(cell))

    def _has_type(self, cell: str, types: str) -> str:
        """Tests a cell's type, which for a domain is its base type."""
        return f"pg_typeof(coalesce({cell}, NULL)) = ANY (CAST('{{{types}}}' AS regtype[]))"

    def is_text(self, cell: str) -> str:
        return self._has_type(cell, "text,varchar,bpchar")

    def is_date(self, cell: str) -> str:
        return self._has_type(cell, "date,timestamp,timestamptz")

    def truth_text(self, cell: str) -> str:
        return self.cell_text(cell)

    def is_numeral(self, value: str) -> str:
        return f"length({value}) < 400 AND {value} ~ '^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?0*[0-9]{{1,3}})?$'"

    def number(self, numeral: str, cell: str | None = None) -> str:
        exact = f"CAST({numeral} AS DOUBLE PRECISION)"
        within = _within(f"CAST({numeral} AS NUMERIC)", self._SMALLEST, self._LARGEST, exact)
        return case([(f"length({numeral}) < 300 AND strpos({numeral}, 'e') = 0", exact)], within)

    def usable(self, value: str, scale: float, degree: int) -> str:
        reach = 10 ** (self._DIGITS_FOR_POWERS / degree)
        return _within(value, max(scale / reach, self._SMALLEST), min(scale * reach, self._LARGEST), value)

    def exp(self, value: str) -> str:
        return case([(f"{value} < -690", double(0)), (f"{value} < 690", f"exp(CAST({value} AS DOUBLE PRECISION))")])

    def _stage(self, body: str) -> str:
        """Writes a stage with OFFSET, which stops the planner from pasting each expression into every later use."""
        return f"SELECT{body} OFFSET 0"


DIALECTS: Mapping[str | None, type[Dialect]] = {
    None: Dialect,
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "postgresql": PostgreSQL,
}


def _listed(stage: Mapping[str, str]) -> str:
    return ",".join(f"\n    {expression} AS {name}" for name, expression in stage.items()) + "\n "


def _within(size: str, low: float, high: float, value: str) -> str:
    """Returns 0 below `low`, and NULL above `high`."""
    return case([(f"abs({size}) < {double(low)}", double(0)), (f"abs({size}) < {double(high)}", value)])
