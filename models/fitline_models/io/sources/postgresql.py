"""PostgreSQL, streamed as Arrow batches by its ADBC driver."""

import os
import re
from contextlib import suppress
from datetime import date
from itertools import chain

import polars as pl
from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]

from fitline_models.core.errors import InputError
from fitline_models.io.sources.source import Batches, Query
from fitline_models.io.tables import limits

os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")  # Or Polars panics at an interval.
pl.Config.reload_env_vars()

# libpq quotes the part of an address that it cannot parse, which may be some of the password.
_ESCAPE = "%(?!00)[0-9A-Fa-f]{2}"
_PART, _SETTING = rf"(?:[^%@/?\s]|{_ESCAPE})*", rf"\w+=(?:[^%@&=\s]|{_ESCAPE})*"
_PLACE = re.compile(rf"(?:{_PART}@)?{_PART}(?:/{_PART})?(?:\?{_SETTING}(?:&{_SETTING})*)?")
_SMALL_BATCHES = {"adbc.postgresql.batch_size_hint_bytes": str(limits.MB)}  # Polars holds many at once.
_DAYS_A_MONTH = 30  # As PostgreSQL counts an interval's.


def batches(query: Query) -> Batches:
    if not _PLACE.fullmatch(query.place):
        raise InputError(
            "The address is not postgresql://user:password@host:port/database. In a password, write @ as %40, "
            "/ as %2F, ? as %3F and % as %25, or set PGPASSWORD instead."
        )
    try:
        with dbapi.connect(f"postgresql://{query.place}") as database, database.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute("SELECT current_setting('TimeZone')")
            zone = pl.DataFrame(cursor.fetch_arrow()).item()
            cursor.adbc_statement.set_options(**_SMALL_BATCHES)
            cursor.execute(query.sql)
            result = pl.scan_arrow_c_stream(cursor.fetch_arrow())
            empty = result.collect_schema().to_frame()
            frames = iter(result.collect_batches(chunk_size=max(1, limits.PIECE_CELLS // max(1, empty.width))))
            for frame in chain([next(frames, empty)], frames):
                yield frame.columns, [_plain(column.alias(""), zone) for column in frame.get_columns()]
    except (dbapi.Error, pl.exceptions.PolarsError) as error:
        raise query.failed(str(error).rpartition("[libpq]")[2].partition("\nQuery was")[0]) from None


def _plain(column: pl.Series, zone: str) -> pl.Series:
    kind = column.dtype
    if isinstance(kind, pl.BaseExtension):
        return _numeric(column.ext.storage()) if '"numeric"' in (kind.ext_metadata() or "") else column.ext.storage()
    if isinstance(kind, pl.Struct) and [each.name for each in kind.fields] == ["months", "days", "nanoseconds"]:
        months, days, rest = column.struct.unnest()
        whole_days = (months.cast(pl.Int64) * _DAYS_A_MONTH + days) * 86_400_000_000
        return whole_days.cast(pl.Duration("us")) + rest.cast(pl.Duration("us"))
    if kind == pl.Date:  # The driver turns infinity into a day millions of years away.
        return column.set(~column.is_between(date.min, date.max).fill_null(True), None)
    if isinstance(kind, pl.Datetime) and kind.time_zone and re.fullmatch(r"\w+/[\w/+-]+", zone):
        return column.dt.convert_time_zone(zone)  # The clock that psql shows, and that a SQL export reads.
    return column


def _numeric(digits: pl.Series) -> pl.Series:
    """The driver gives NUMERIC as text."""
    scale = digits.str.extract(r"\.(\d+)").str.len_bytes().max()
    with suppress(pl.exceptions.PolarsError):  # NaN, or more digits than a decimal holds.
        return digits.cast(pl.Decimal(scale=int(scale or 0)))  # type: ignore[arg-type]
    return digits.cast(pl.Float64)
