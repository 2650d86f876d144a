"""The spellings of a date, with or without a time. Unless `local`, times with a zone are moved to UTC."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal

from fitline_models.text import fold

Order = Literal["day first", "month first"]
ORDERS: tuple[Order, ...] = ("day first", "month first")
MICROSECONDS_A_DAY = 86_400_000_000
LONGEST = 80  # Characters.

# Means the same to Python and to Polars.
CLOCK = (
    r"(?:T|,? +(?:at )?)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?"
    "(?:[ \u00a0\u202f]?([AaPp])\\.?[Mm]\\.?)? ?(?:Z|UTC|GMT)?(?:([-+])([0-9]{2}):?([0-9]{2})?)?$"
)
_clock = re.compile(CLOCK)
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
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"  # June or July.
}

_WEEKDAY = re.compile(r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?|[^\W\d]+\.?,) +")
_DAY, _NAME = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|er)?", r"(?P<month>[^\W\d]{3,})"
_YEAR, _ANY_YEAR = r"(?P<year>[0-9]{4})", r"(?P<year>[0-9]{4}|[0-9]{2})"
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
        rf"{_NAME}{_GAP}{_YEAR}",
        r"(?P<year>(?:19|20)[0-9]{2})[-/](?P<month>[0-9]{2})",
        r"(?P<month>[0-9]{1,2})/(?P<year>(?:19|20)[0-9]{2})",
    )
)
_TWO_DIGIT_PARTS = re.compile("([0-9]{2})[-/.]([0-9]{1,2})[-/.]([0-9]{2})")
# Every date holds this, and little else does. It spares Python the cells of a column that are no dates.
OUTLINE = (
    r"(?:^| )(?:[0-9]{4}[-/. 年년]+[0-9]{1,2}[-/.月월]|[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2})"
    r"|(?:^| )(?:[0-9]{4}[-/][0-9]{2}|[0-9]{1,2}/[0-9]{4})(?:$|[ T])"
    rf"|(?i:(?:^|[-/., 0-9])(?:{'|'.join(sorted({name[:3] for name in _MONTHS}))})[^0-9]*[0-9])"
)


def _day_number(year: str, month: str, day: str) -> int | None:
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As strptime has it.
    try:
        found = date(century + int(year), int(month) if month.isdecimal() else _MONTHS[month], int(day))
    except (KeyError, ValueError):
        return None
    return (found - _EPOCH.date()).days


@lru_cache(maxsize=32_768)
def day_readings(text: str) -> tuple[int | None, int | None]:
    """Days since 1970 of a date without a time, read day first and read month first."""
    text = _WEEKDAY.sub("", fold(text))
    for form in _FORMS:
        if found := form.fullmatch(text):
            parts = found.groupdict()
            if "first" in parts:
                year, first, second = found.group("year", "first", "second")
                return _day_number(year, second, first), _day_number(year, first, second)
            day = _day_number(parts["year"], parts["month"], parts.get("day") or "1")
            return day, day
    return None, None


def may_start_with_year(text: str) -> bool:
    """As 24-03-15 may."""
    found = _TWO_DIGIT_PARTS.fullmatch(text)
    return found is not None and _day_number(*found.groups()) is not None


def likely_start_with_year(texts: Collection[str]) -> bool:
    """For distinct dates that all may. Years vary less than days, except in monthly and yearly series."""
    if all(any(map(_starts_or_ends_month, day_readings(text))) for text in texts):
        return False
    firsts, months, lasts = ({text[part] for text in texts} for part in (slice(2), slice(3, -3), slice(-2, None)))
    return len(firsts) < len(months if lasts == {"01"} else lasts)


def _starts_or_ends_month(day: int | None) -> bool:
    return day is not None and 1 in (date_of(day).day, date_of(day + 1).day)


def date_of(day: int) -> date:
    return _EPOCH.date() + timedelta(day)


def _time_of_day(clock: re.Match[str], local: bool) -> int | None:
    """In microseconds."""
    hours, minutes, seconds, fraction, half, sign, zone_hours, zone_minutes = clock.groups("")
    hour, minute, second = int(hours), int(minutes), int(seconds or 0)
    if hour > (12 if half else 24) or minute > 59 or second > 60:
        return None
    if half:
        hour = hour % 12 + (12 if half in "Pp" else 0)
    if sign and not local:
        minute -= int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return ((hour * 60 + minute) * 60 + second) * 1_000_000 + int(fraction[:6].ljust(6, "0"))


def readings(text: str, local: bool = False) -> dict[Order, float]:
    """Days since 1970, for each order in which the text is a date."""
    if len(text) > LONGEST:
        return {}
    clock = _clock.search(text)
    time = _time_of_day(clock, local) if clock else 0
    if time is None:
        return {}
    days = day_readings(text[: clock.start()] if clock else text)
    return {
        order: float(day * MICROSECONDS_A_DAY + time) / MICROSECONDS_A_DAY
        for order, day in zip(ORDERS, days, strict=True)
        if day is not None
    }


@lru_cache(maxsize=32_768)
def formatted(text: str, date_format: str, local: bool = False) -> float | None:
    """Days since 1970, if the text follows a strptime format."""
    with suppress(ValueError, OverflowError):
        moment = datetime.strptime(text, date_format)
        if text.isdecimal() and moment.strftime(date_format) != text:  # 202415 would pass for %Y%m%d.
            return None
        since = moment.replace(tzinfo=UTC if local else moment.tzinfo or UTC) - _EPOCH
        return float(since // timedelta(microseconds=1)) / MICROSECONDS_A_DAY
    return None


def order_of(date_format: str) -> Order | None:
    """The order that a strptime format implies for dates that end in the year."""
    fields = "".join(re.findall("%([dmyY])", date_format)).lower()
    return "day first" if fields == "dmy" else "month first" if fields == "mdy" else None


def is_all_digits(date_format: str | None) -> bool:
    """Whether dates in this format pass for numbers, as those in %Y%m%d do."""
    return re.fullmatch("(%[dmyYHMSj])+", date_format or "") is not None
