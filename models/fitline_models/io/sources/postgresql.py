"""Reads PostgreSQL, streamed as Arrow batches by its ADBC driver."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl
from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]

from fitline_models.core.errors import InputError
from fitline_models.io.sources.source import Batches, Query
from fitline_models.io.tables import limits

# libpq quotes the part of an address that it cannot parse, which may be some of the password.
_ESCAPE = "%(?!00)[0-9A-Fa-f]{2}"
_PART, _SETTING = rf"(?:[^%@/?\s]|{_ESCAPE})*", rf"\w+=(?:[^%@&=\s]|{_ESCAPE})*"
_PLACE = re.compile(rf"(?:{_PART}@)?{_PART}(?:/{_PART})?(?:\?{_SETTING}(?:&{_SETTING})*)?")
_SMALL_BATCHES = {"adbc.postgresql.batch_size_hint_bytes": str(limits.MB)}  # Polars holds many at once.
_COMMENT_OR_LITERAL = re.compile(r"""(--[^\n]*|/\*.*?\*/)|'[^']*'|"[^"]*"|(\$\w*\$).*?\2""", re.DOTALL)

# How the server is to send each type. The driver would give its wire bytes, or cents, or a wrong day for infinity.
_AS_TEXT = "to_json({0}) #>> ARRAY[]::text[]"  # For any type that is not listed. A SQL export reads it so too.
_FINITE = "CASE WHEN isfinite({0}) THEN {0} END"
_SENT_AS = {
    **dict.fromkeys(("boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric"), "{0}"),
    **dict.fromkeys(("text", "character varying", "character"), "{0}"),
    **dict.fromkeys(("date", "timestamp without time zone", "timestamp with time zone"), _FINITE),
    **dict.fromkeys(
        ("time without time zone", "time with time zone"),
        "CASE WHEN {0}::time = '24:00' THEN '23:59:59.999999' ELSE {0}::time END",
    ),
    "interval": f"(extract(epoch FROM {_FINITE}) * 1000000)::bigint",
    "money": "{0}::numeric",
}


def batches(query: Query) -> Batches:
    if not _PLACE.fullmatch(query.place):
        raise InputError(
            "The address is not postgresql://user:password@host:port/database. In a password, write @ as %40, "
            "/ as %2F, ? as %3F and % as %25, or set PGPASSWORD instead."
        )
    try:
        with dbapi.connect(f"postgresql://{query.place}") as database, database.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            names, kinds, zone = _described(cursor, query)
            columns = [f"c{at}" for at in range(len(names))]
            # The clock is the session's, which a SQL export reads too. Only text can hold a zone with no name.
            sent_as = _SENT_AS if _is_named(zone) else _SENT_AS | {"timestamp with time zone": _AS_TEXT.format(_FINITE)}
            cells = (f"{sent_as.get(kind, _AS_TEXT).format(c)} AS {c}" for c, kind in zip(columns, kinds, strict=True))
            cursor.adbc_statement.set_options(**_SMALL_BATCHES)
            cursor.execute(f"SELECT {', '.join(cells)} FROM ({_bare(query.sql)}) AS q({', '.join(columns)})")
            result = pl.scan_arrow_c_stream(cursor.fetch_arrow())
            frames = iter(result.collect_batches(chunk_size=limits.piece_rows(len(names))))
            for frame in chain([next(frames, result.collect_schema().to_frame())], frames):
                yield names, [_typed(column, kind, zone) for column, kind in zip(frame, kinds, strict=True)]
    except (dbapi.Error, pl.exceptions.PolarsError) as error:
        raise query.failed(str(error).rpartition("[libpq]")[2].partition("\nQuery was")[0]) from None


def _bare(sql: str) -> str:
    """Returns the query without the semicolons and comments at its end, so that it can be a subquery."""
    masked = _COMMENT_OR_LITERAL.sub(lambda found: (" " if found[1] else "x") * len(found[0]), sql)
    return sql[: len(masked.rstrip("; \t\r\n"))]


def _described(cursor: Any, query: Query) -> tuple[list[str], list[str], str]:
    """Asks for the names and types of the query's columns, and the session's time zone, without running it."""
    cursor.adbc_statement.set_sql_query(sql := _bare(query.sql))
    cursor.adbc_statement.execute_schema()  # Finds the faults in the user's own words.
    nulls = f"(SELECT q.* FROM (SELECT) AS one LEFT JOIN (SELECT * FROM ({sql}) AS q LIMIT 0) AS q ON true) AS nulls"
    try:
        cursor.execute(f"SELECT json_object_keys(to_json(nulls.*)) FROM {nulls}")
        names = pl.DataFrame(cursor.fetch_arrow()).to_series().to_list()
    except dbapi.Error as error:
        if error.sqlstate not in ("42601", "0A000"):  # It is valid alone, but not as a subquery.
            raise
        names = []
    if not names:
        raise query.failed("the query is read-only, and must be a SELECT of some columns")
    columns = [f"c{at}" for at in range(len(names))]
    types = (f"pg_typeof(coalesce({each}, NULL))::text AS {each}" for each in columns)  # A domain gives its base type.
    cursor.execute(f"SELECT {', '.join(types)}, current_setting('TimeZone') FROM {nulls}({', '.join(columns)})")
    *kinds, zone = pl.DataFrame(cursor.fetch_arrow()).row(0)
    return names, kinds, zone


def _is_named(zone: str) -> bool:
    """Tells whether a zone is in the tz database, as Japan is, and not a rule such as UTC+3."""
    try:
        pl.Series([datetime(2000, 1, 1, 12)]).dt.replace_time_zone(ZoneInfo(zone).key).dt.hour()
    except (ZoneInfoNotFoundError, ValueError, pl.exceptions.PolarsError):
        return False
    return True


def _typed(column: pl.Series, kind: str, zone: str) -> pl.Series:
    if kind in ("numeric", "money"):
        return _numeric(column.ext.storage())
    if kind == "interval":
        return column.cast(pl.Duration("us"))
    return column.dt.convert_time_zone(zone) if getattr(column.dtype, "time_zone", None) else column


def _numeric(digits: pl.Series) -> pl.Series:
    """Converts NUMERIC, which the driver gives as text."""
    scale = digits.str.extract(r"\.(\d+)").str.len_bytes().max()
    with suppress(pl.exceptions.PolarsError):  # NaN, or more digits than a decimal holds.
        return digits.cast(pl.Decimal(scale=int(scale or 0)))  # type: ignore[arg-type]
    return digits.cast(pl.Float64)
