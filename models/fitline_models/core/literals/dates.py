"""Parses dates, with or without a time. Unless `local`, times with a zone are moved to UTC."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

from fitline_models.core.errors import InputError
from fitline_models.core.text import fold, quote

Order = Literal["day first", "month first"]
ORDERS: tuple[Order, ...] = ("day first", "month first")
MICROSECONDS_A_DAY = 86_400_000_000
MAX_LENGTH = 80  # Of a date, in characters.
LAST_YEAR = 2068  # The latest that a two-digit year can mean, as strptime has it.
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # Of the years 1 and 9999.

# Means the same to Python and to Polars.
CLOCK = (
    r"(?:T|,? +(?:at )?)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?"
    "(?:[ \u00a0\u202f]?([AaPp])\\.?[Mm]\\.?)? ?((?:Z|UTC|GMT)?(?:[-+][0-9]{2}:?(?:[0-9]{2})?)?)$"
)
ZONE_GROUP = 6  # Of `CLOCK`.
_clock = re.compile(CLOCK)
_OFFSET = re.compile("(?:Z|UTC|GMT)?(?:([-+])([0-9]{2}):?([0-9]{2})?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari ocak январь января",
    "february februar février febrero febbraio fevereiro februari şubat февраль февраля",
    "march märz mrz mars marzo março maart mrt mart март марта",
    "april avril abril aprile nisan апрель апреля",
    "may mai mayo maggio maio mei maj mayis май мая",
    "june juni juin junio giugno junho haziran июнь июня",
    "july juli juillet julio luglio julho temmuz июль июля",
    "august août agosto augustus augusti ağustos август августа",
    "september septembre septiembre settembre setembro eylül сентябрь сентября",
    "october oktober octobre octubre ottobre outubro ekim октябрь октября",
    "november novembre noviembre novembro kasim ноябрь ноября",
    "december dezember décembre diciembre dicembre dezembro aralik декабрь декабря",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"  # June or July.
}

_WEEKDAY = re.compile(r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?|[^\W\d]+\.?,) +")
_DAY, _NAME = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|er)?", r"(?P<month>[^\W\d]{3,})"
_YEAR, _ANY_YEAR = r"(?P<year>[0-9]{4})", r"(?P<year>[0-9]{4}|[0-9]{2})"
_RECENT_YEAR, _QUARTER = "(?P<year>(?:19|20)[0-9]{2})", "(?P<quarter>[1-4])"
_GAP = r"(?: de |[-/., ]{1,2})"
_FORMS = tuple(
    re.compile(form)
    for form in (
        rf"{_YEAR}(?P<gap>[-/]|\. ?)(?P<month>[0-9]{{1,2}})(?P=gap){_DAY}\.?",
        rf"{_YEAR}[年년] ?(?P<month>[0-9]{{1,2}})[月월](?: ?{_DAY}[日일])?",
        rf"(?P<first>[0-9]{{1,2}})(?P<gap>[-/])(?P<second>[0-9]{{1,2}})(?P=gap){_ANY_YEAR}",
        rf"(?P<first>[0-9]{{1,2}})\. ?(?P<second>[0-9]{{1,2}})\. ?{_YEAR}\.?",
        r"(?P<first>[0-9]{2})\.(?P<second>[0-9]{2})\.(?P<year>[0-9]{2})",  # 1.2.10 is a version number.
        rf"{_DAY}{_GAP}?{_NAME}{_GAP}?{_ANY_YEAR}(?: г\.)?",
        rf"{_NAME}{_GAP}{_DAY}{_GAP}{_ANY_YEAR}",
        rf"{_YEAR}{_GAP}{_NAME}{_GAP}{_DAY}",
        rf"{_NAME}(?:{_GAP}| ?['’]){_ANY_YEAR}",
        rf"{_RECENT_YEAR}{_GAP}{_NAME}",
        rf"{_RECENT_YEAR}(?:[-/]|[- ]?m)(?P<month>[0-9]{{2}})",
        rf"{_RECENT_YEAR}m(?P<month>[0-9])",
        rf"(?P<month>[0-9]{{1,2}})/{_RECENT_YEAR}",
        rf"(?P<month>[0-9]{{2}})-{_RECENT_YEAR}",
        rf"{_RECENT_YEAR}[- ]?w(?P<week>[0-9]{{2}})",
        rf"{_RECENT_YEAR}[-/. ]?q{_QUARTER}",
        rf"q{_QUARTER}(?:[-/ ]| ?['’])(?P<year>(?:19|20)?[0-9]{{2}})",
        rf"{_QUARTER}q[- ]?(?P<year>(?:19|20)?[0-9]{{2}})",
    )
)
_INITIALS = "|".join(sorted({name[:3] for name in MONTHS}))
# Every date holds this, and little else does. It spares Python the cells of a column that are no dates.
OUTLINE = (
    r"(?:^| )(?:[0-9]{4}[-/. 年년]+[0-9]{1,2}[-/.月월]|[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2})"
    r"|(?:^| )(?:[0-9]{4}[-/][0-9]{2}|[0-9]{1,2}[-/][0-9]{4})(?:$|[ T])"
    r"|(?:^| )(?:[0-9]{4}[-/. ]?[QqMmWw][0-9]|[Qq][1-4][-/ '’]|[1-4][Qq][- ]?[0-9])"
    rf"|(?i:(?:^|[-/., 0-9])(?:{_INITIALS})[^0-9]*[0-9]|(?:^| )[0-9]{{4}}{_GAP}(?:{_INITIALS}))"
)


def _up_to(last_year: int, year: int) -> int:
    """Returns the latest year that ends in the same two digits."""
    return last_year - (last_year - year) % 100


def day_number(year: str, month: str, day: str, last_year: int) -> int | None:
    whole_year = int(year) if len(year) == 4 else _up_to(last_year, int(year))
    try:
        found = date(whole_year, int(month) if month.isdecimal() else MONTHS[month], int(day))
    except (KeyError, ValueError):
        return None
    return (found - _EPOCH.date()).days


def _monday(year: int, week: int) -> int | None:
    try:
        return (date.fromisocalendar(year, week, 1) - _EPOCH.date()).days
    except ValueError:
        return None


@lru_cache(maxsize=32_768)
def day_readings(text: str, last_year: int = LAST_YEAR) -> tuple[int | None, int | None]:
    """Returns a date's days since 1970, read day first and read month first. A period is its first day."""
    text = _WEEKDAY.sub("", fold(text))
    for form in _FORMS:
        if found := form.fullmatch(text):
            parts = found.groupdict()
            if "first" in parts:
                year, first, second = found.group("year", "first", "second")
                return day_number(year, second, first, last_year), day_number(year, first, second, last_year)
            if "week" in parts:
                day = _monday(int(parts["year"]), int(parts["week"]))
            else:
                month = parts.get("month") or str(3 * int(parts["quarter"]) - 2)
                day = day_number(parts["year"], month, parts.get("day") or "1", last_year)
            return day, day
    return None, None


def date_of(day: int) -> date:
    return _EPOCH.date() + timedelta(day)


def whole_day(days: float) -> int:
    """Returns a moment's day, kept within the calendar, past whose ends rounding or a zone can carry it."""
    return math.floor(min(max(days, FIRST_DAY), LAST_DAY))


def zone_of(text: str, date_format: str | None = None) -> str:
    """Returns a timestamp's zone as it is written, or the empty text."""
    if date_format and "%z" in date_format:
        with suppress(ValueError):
            return datetime.strptime(text, date_format).strftime("%z")
    clock = _clock.search(text)
    return clock[ZONE_GROUP] if clock else ""


def offset_of(zone: str) -> int | None:
    """Returns the minutes by which a zone such as Z or +02:00 is ahead of UTC, or None for one such as Europe/Oslo."""
    if not (zone and (found := _OFFSET.fullmatch(zone))):
        return None
    sign, hours, minutes = found.groups("")
    return int(sign + "1") * (60 * int(hours or 0) + int(minutes or 0))


def zone_name(zone: str) -> str:
    """Spells each offset in one way: UTC, or as in +02:00."""
    if (offset := offset_of(zone)) is None:
        return zone
    return f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}" if offset else "UTC"


def offset_at(zone: str, days: float) -> int:
    """Returns the minutes by which any zone is ahead of UTC at an instant."""
    if (offset := offset_of(zone)) is not None:
        return offset
    instant = _EPOCH + timedelta(min(max(days, FIRST_DAY + 1), LAST_DAY - 1))
    return (instant.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()) // timedelta(minutes=1)


def _time_of_day(clock: re.Match[str], local: bool) -> int | None:
    """Returns the microseconds since midnight, or None for an impossible time."""
    hours, minutes, seconds, fraction, half, zone = clock.groups("")
    hour, minute, second = int(hours), int(minutes), int(seconds or 0)
    if hour > (12 if half else 24) or minute > 59 or second > 60:
        return None
    if half:
        hour = hour % 12 + (12 if half in "Pp" else 0)
    if zone and not local:
        minute -= offset_of(zone) or 0
    return ((hour * 60 + minute) * 60 + second) * 1_000_000 + int(fraction[:6].ljust(6, "0"))


@lru_cache(maxsize=8192)
def readings(text: str, local: bool = False, last_year: int = LAST_YEAR) -> Mapping[Order, float]:
    """Returns days since 1970, for each order in which the text is a date."""
    clock = _clock.search(text)
    time = _time_of_day(clock, local) if clock else 0
    if time is None:
        return {}
    days = day_readings(text[: clock.start()] if clock else text, last_year)
    return {
        order: float(day * MICROSECONDS_A_DAY + time) / MICROSECONDS_A_DAY
        for order, day in zip(ORDERS, days, strict=True)
        if day is not None
    }


@lru_cache(maxsize=32_768)
def formatted(text: str, date_format: str, local: bool = False, last_year: int = LAST_YEAR) -> float | None:
    """Returns days since 1970, if the text follows a strptime format."""
    with suppress(ValueError, OverflowError):
        moment = datetime.strptime(text, date_format)
        if text.isdecimal() and moment.strftime(date_format) != text:  # 202415 would pass for %Y%m%d.
            return None
        if "%y" in date_format:
            moment = moment.replace(year=_up_to(last_year, moment.year))
        since = moment.replace(tzinfo=UTC if local else moment.tzinfo or UTC) - _EPOCH
        return float(since // timedelta(microseconds=1)) / MICROSECONDS_A_DAY
    return None


def check_format(date_format: str) -> None:
    """Refuses a strptime format that does not give a year."""
    example = datetime(2024, 12, 31, tzinfo=UTC)
    try:
        year = datetime.strptime(example.strftime(date_format), date_format).year
    except Exception:  # A repeated field makes strptime fail inside the re module.
        year = None
    if year != example.year:
        raise InputError(
            f"--date-format {quote(date_format)} does not describe a date. "
            "Write it with %d, %m and %Y, such as %d/%m/%Y."
        )


def order_of(date_format: str) -> Order | None:
    """Returns the order that a strptime format implies for dates that end in the year."""
    fields = "".join(re.findall("%([dmyY])", date_format)).lower()
    return "day first" if fields == "dmy" else "month first" if fields == "mdy" else None


def is_all_digits(date_format: str | None) -> bool:
    """Tells whether dates in this format pass for numbers, as those in %Y%m%d do."""
    return re.fullmatch("(%[dmyYHMSj])+", date_format or "") is not None
