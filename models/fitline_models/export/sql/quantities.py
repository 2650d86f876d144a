"""Reads a number's or a date's cell in SQL. The databases share no date function, so it is text and arithmetic."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from fitline_models.core.literals.dates import MICROSECONDS_A_DAY, offset_at, offset_of
from fitline_models.core.literals.numbers import DASHES, OTHER_MARK, is_currency
from fitline_models.core.literals.spelling import Spelling
from fitline_models.export.sql.dialects import DIGITS, Dialect, Stages, case, double
from fitline_models.model.terms.features import NumberFeature

# Q is a quarter's number, and NNN a month's name.
_LAYOUTS = (
    "YYYY-MM-DD", "YYYY/MM/DD", "YYYY-DD-MM", "YYYYMMDD",
    "DD/MM/YYYY", "DD.MM.YYYY", "DD-MM-YYYY", "MM/DD/YYYY", "MM-DD-YYYY",
    "YYYY-MM", "YYYY/MM", "MM/YYYY", "YYYYMM", "YYYYmMM", "NNN YYYY", "NNN-YYYY", "NNN-YY",
    "YYYY-qQ", "YYYYqQ", "YYYY qQ", "qQ YYYY",
)  # fmt: skip
_FIELD = re.compile("YYYY|YY|MM|DD|NNN|Q")
_SAMPLE = {"YYYY": "2001", "YY": "01", "MM": "04", "DD": "03", "NNN": "apr", "Q": "2"}
_SAMPLE_MONTH = 11_413  # 2001-04-01
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_EPOCH = 719_163  # 1970-01-01, where 0001-01-01 is day 1.
_TWO = "[0-9][0-9]"

# A number's or a date's stages, and then, in terms of the last: its value, and whether it is missing.
Quantity = tuple[Stages, str, str]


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


def date_stages(sql: Dialect, feature: NumberFeature, cell: str, column: str) -> Quantity:
    year, month, day, clock, zone, time, offset = (
        f"{column}_{part}" for part in ("year", "month", "day", "clock", "zone", "time", "offset")
    )
    spelling, written = feature.spelling, f"lower({sql.cell_text(cell)})"
    is_iso = sql.matches(f"({column} || ' ')", f"{_TWO * 2}-{_TWO}-{_TWO}[ t]*")
    after_clock = f"ltrim(substr({column}, 12), '{DIGITS}:.')"
    leap = f"CAST({year} % 4 = 0 AND ({year} % 100 <> 0 OR {year} % 400 = 0) AS INTEGER)"
    lengths = [f"{days} + {leap}" if days == 28 else str(days) for days in _MONTH_DAYS]
    before = [*accumulate(_MONTH_DAYS[:-1], initial=0)]
    # In SQLite / drops the remainder and in DuckDB it does not, so the remainder goes first.
    leap_days = [f"({year} - 1 - ({year} - 1) % {every}) / {every}" for every in (4, 100, 400)]
    days = (
        f"({year} - 1) * 365 + {leap_days[0]} - {leap_days[1]} + {leap_days[2]} + {day} - {_EPOCH}"
        f" + {_by_month(month, list(map(str, before)))} + CAST({month} > 2 AS INTEGER) * {leap}"
    )
    whole_day = double(MICROSECONDS_A_DAY)
    is_a_day = f"{year} > 0 AND {day} BETWEEN 1 AND {_by_month(month, lengths)}"
    as_written = case([(is_a_day, f"CAST({days} AS DOUBLE PRECISION) * {whole_day} + {_microseconds(sql, clock)}")])
    value = f"{time} / {whole_day}"
    missing = sql.one_of(written, sorted(spelling.missing_quantities))
    missing += "".join(f" OR {value} >= {each} AND {value} < {each + 1}" for each in spelling.missing_days)
    clock_text = f"substr({column}, 12, length({column}) - 11 - length({after_clock}))"
    stages = [
        {column: written},
        {column: case([(sql.is_date(cell), column), *_as_iso(sql, replace(spelling, day_shift=None), column)])},
        {
            year: case([(is_iso, _integer(column, 1, 4))]),
            month: case([(is_iso, _integer(column, 6))]),
            day: case([(is_iso, _integer(column, 9))]),
            clock: case([(f"length({column}) > 10", clock_text)], "'00:00'"),
            zone: f"ltrim({after_clock})",
        },
        {time: as_written, zone: zone, offset: _offset(sql, zone)},
        {time: f"{time} + ({_shift(spelling, time, zone, offset)}) * 60e6"},
    ]
    if spelling.day_shift is not None:  # SQLite may lack floor.
        stages.append({time: f"round({time} / {whole_day} + {double(spelling.day_shift - 0.5 + 1e-9)}) * {whole_day}"})
    return stages, value, missing


def _shift(spelling: Spelling, time: str, zone: str, offset: str) -> str:
    """Returns the minutes from a time as written to the column's clock, or NULL where `Spelling.days` refuses it."""
    if spelling.zones is None:
        return f"0 * {offset}" if spelling.local_time else f"-{offset}"  # A zone that cannot be read is NULL.
    kept = [f"{zone} = ''", *(f"{offset} = {each}" for each in map(offset_of, spelling.zones) if each is not None)]
    if not spelling.zones:
        kept.append(f"{offset} = {offset} AND {time} = round({time} / 864e8) * 864e8")
    branches = [(" OR ".join(kept), "0"), *((f"{offset} = {each}", "NULL") for each in spelling.doubtful_offsets)]
    if not spelling.only_zone:
        return case(branches)
    if (fixed := offset_of(spelling.only_zone)) is not None:
        return case(branches, f"{fixed} - {offset}")
    changes = [(f"{time} / 60e6 - {offset} < {end}", ahead) for end, ahead in _offsets(spelling.only_zone)]
    return case(branches, f"{case(changes)} - {offset}")


def _offsets(zone: str) -> Iterator[tuple[int, str]]:
    """Yields each change of a zone's clocks from 1970 to 2100: its minute since 1970, and the offset before it."""
    yield 0, "NULL"
    ahead, days = offset_at(zone, 0), 47_482
    for day in range(days):
        if (later := offset_at(zone, day + 1)) != ahead:
            minutes = range(1440 * day, 1440 * (day + 1) + 1)
            yield minutes[bisect_left(minutes, True, key=lambda at: offset_at(zone, at / 1440) == later)], str(ahead)
            ahead = later
    yield 1440 * days, str(ahead)


def _as_iso(sql: Dialect, spelling: Spelling, value: str) -> Iterator[tuple[str, str]]:
    """Yields a branch for each layout that this column's own spelling reads as the layout says."""
    for layout in _LAYOUTS:
        sample, days = _FIELD.sub(lambda field: _SAMPLE[field[0]], layout), _SAMPLE_MONTH + 2 * ("DD" in layout)
        if not _reads_as(spelling, sample, days):
            continue
        fields = {each[0]: f"substr({value}, {each.start() + 1}, {len(each[0])})" for each in _FIELD.finditer(layout)}
        iso = f"{_iso_day(fields, spelling.last_year)} || substr({value}, {len(layout) + 1})"
        pattern = re.sub("[YMDQ]", "[0-9]", layout).replace("N", "[a-z]")
        timed = "DD" in layout and _reads_as(spelling, f"{sample} 12:00", days + 0.5)
        yield sql.matches(value, pattern + "*" * timed), value if layout == "YYYY-MM-DD" else iso


def _iso_day(fields: Mapping[str, str], last_year: int) -> str:
    year = fields.get("YYYY") or f"CAST({last_year} - ({last_year} - CAST({fields['YY']} AS INTEGER)) % 100 AS VARCHAR)"
    if "Q" in fields:
        month = case([(f"'{at + 1}'", f"'{3 * at + 1:02}'") for at in range(4)], subject=fields["Q"])
    elif "NNN" in fields:
        month = case([(f"'{name}'", f"'{at:02}'") for at, name in enumerate(_MONTH_NAMES, 1)], subject=fields["NNN"])
    else:
        month = fields["MM"]
    return " || '-' || ".join([year, month, fields.get("DD", "'01'")])


def _reads_as(spelling: Spelling, written: str, days: float) -> bool:
    with suppress(ValueError):
        return spelling.days(written) == days
    return False


def _microseconds(sql: Dialect, clock: str) -> str:
    hour = f"({sql.matches(clock, '[01][0-9]:[0-5][0-9]*')} OR {sql.matches(clock, '2[0-4]:[0-5][0-9]*')})"
    minutes = f"({_integer(clock, 1)} * 60 + {_integer(clock, 4)}) * 60e6"
    fraction = sql.matches(f"rtrim({clock}, '{DIGITS}')", "?????:[0-5][0-9].") + f" AND length({clock}) > 9"
    seconds = f"round(CAST(substr({clock}, 7, 9) AS DOUBLE PRECISION) * 1e6)"
    return case([
        (f"{hour} AND length({clock}) = 5", minutes),
        (f"{hour} AND ({sql.matches(clock, '?????:[0-5][0-9]')} OR {fraction})", f"{minutes} + {seconds}"),
    ])  # fmt: skip


def _offset(sql: Dialect, zone: str) -> str:
    """Returns minutes ahead of UTC."""
    forms = " OR ".join(sql.matches(zone, f"[+-]{_TWO}{rest}") for rest in ("", _TWO, f":{_TWO}"))
    digits = f"replace({zone}, ':', '') || '00'"
    sign = f"CAST(substr({zone}, 1, 1) || '1' AS INTEGER)"
    minutes = f"{sign} * ({_integer(digits, 2)} * 60 + {_integer(digits, 4)})"
    return case([(sql.one_of(zone, ("", "z", "utc", "gmt")), "0"), (forms, minutes)])


def _integer(value: str, start: int, length: int = 2) -> str:
    return f"CAST(substr({value}, {start}, {length}) AS INTEGER)"


def _by_month(month: str, values: list[str]) -> str:
    return case([(str(number), value) for number, value in enumerate(values, 1)], subject=month)
