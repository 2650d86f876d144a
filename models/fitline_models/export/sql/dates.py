"""A date's cell, read in SQL. The two databases share no date function, so this is text and arithmetic."""

import re
from contextlib import suppress
from itertools import accumulate

from fitline_models.cells.dates import MICROSECONDS_A_DAY
from fitline_models.cells.spelling import Spelling
from fitline_models.export.sql import syntax
from fitline_models.export.sql.syntax import DIGITS, Stages, case, double
from fitline_models.terms.features import NumberFeature

_LAYOUTS = (
    "YYYY-MM-DD", "YYYY/MM/DD", "YYYY-DD-MM", "YYYYMMDD",
    "DD/MM/YYYY", "DD.MM.YYYY", "DD-MM-YYYY", "MM/DD/YYYY", "MM-DD-YYYY",
)  # fmt: skip
_MONTH_DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_EPOCH = 719_163  # 1970-01-01, where 0001-01-01 is day 1.
_TWO = "[0-9][0-9]"


def date_stages(feature: NumberFeature, cell: str, column: str) -> Stages:
    year, month, day, clock, zone, time = (
        f"{column}_{part}" for part in ("year", "month", "day", "clock", "zone", "time")
    )
    written = f"lower({syntax.cell_text(cell)})"
    typed = f"typeof({cell}) = 'DATE' OR typeof({cell}) GLOB 'TIMESTAMP*'"
    is_iso = f"({column} || ' ') GLOB '{_TWO * 2}-{_TWO}-{_TWO}[ t]*'"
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
    value = case([*syntax.if_missing(feature, written), (is_a_day, f"(({days}) * {whole_day} + {time}) / {whole_day}")])
    return [
        {column: written},
        {column: case([(typed, column), *_as_iso(feature.spelling, column)])},
        {
            year: case([(is_iso, _integer(column, 1, 4))]),
            month: case([(is_iso, _integer(column, 6))]),
            day: case([(is_iso, _integer(column, 9))]),
            clock: case(
                [(f"length({column}) = 10", "'00:00'")],
                f"substr({column}, 12, length({column}) - 11 - length({after_clock}))",
            ),
            zone: f"ltrim({after_clock})",
        },
        {year: year, month: month, day: day, time: f"{_microseconds(clock)} - {_offset(zone)} * 60e6"},
        {column: syntax.scaled(feature, value)},
    ]


def _as_iso(spelling: Spelling, value: str) -> list[tuple[str, str]]:
    """A branch for each layout that this column's own spelling reads as the layout says."""
    branches = []
    for layout in _LAYOUTS:
        sample = layout.replace("YYYY", "1970").replace("MM", "02").replace("DD", "03")
        if _reads_as(spelling, sample, 33):
            pattern = re.sub("[YMD]", "[0-9]", layout) + "*" * _reads_as(spelling, f"{sample} 12:00", 33.5)
            parts = [f"substr({value}, {layout.index(part) + 1}, {len(part)})" for part in ("YYYY", "MM", "DD")]
            iso = " || '-' || ".join(parts) + f" || substr({value}, {len(layout) + 1})"
            branches.append((f"{value} GLOB '{pattern}'", value if layout == "YYYY-MM-DD" else iso))
    return branches


def _reads_as(spelling: Spelling, written: str, days: float) -> bool:
    with suppress(ValueError):
        return spelling.days(written) == days
    return False


def _microseconds(clock: str) -> str:
    hour = f"({clock} GLOB '[01][0-9]:[0-5][0-9]*' OR {clock} GLOB '2[0-4]:[0-5][0-9]*')"
    minutes = f"({_integer(clock, 1)} * 60 + {_integer(clock, 4)}) * 60e6"
    has_seconds = f"rtrim({clock}, '{DIGITS}') GLOB '?????:[0-5][0-9].' AND length({clock}) > 9"
    seconds = f"round(CAST(substr({clock}, 7, 9) AS DOUBLE) * 1e6)"
    return case([
        (f"{hour} AND length({clock}) = 5", minutes),
        (f"{hour} AND ({clock} GLOB '?????:[0-5][0-9]' OR {has_seconds})", f"{minutes} + {seconds}"),
    ])  # fmt: skip


def _offset(zone: str) -> str:
    """Minutes ahead of UTC."""
    forms = " OR ".join(f"{zone} GLOB '[+-]{_TWO}{rest}'" for rest in ("", _TWO, f":{_TWO}"))
    digits = f"replace({zone}, ':', '') || '00'"
    sign = f"CAST(substr({zone}, 1, 1) || '1' AS INTEGER)"
    minutes = f"{sign} * ({_integer(digits, 2)} * 60 + {_integer(digits, 4)})"
    return case([(syntax.one_of(zone, ("", "z", "utc", "gmt")), "0"), (forms, minutes)])


def _integer(value: str, start: int, length: int = 2) -> str:
    return f"CAST(substr({value}, {start}, {length}) AS INTEGER)"


def _by_month(month: str, values: list[str]) -> str:
    return case([(str(number), value) for number, value in enumerate(values, 1)], subject=month)
