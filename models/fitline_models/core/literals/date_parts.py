"""Joins dates that are spread over several columns: a year, a month, quarter or ISO week, and perhaps a day."""

import re
from collections.abc import Sequence
from datetime import date

from fitline_models.core.literals.spelling import MISSING
from fitline_models.core.text import fold

_HEADERS = {
    "year": "year|yr|jahr|année|annee|año|ano|anno|jaar",
    "month": "month|mon|mo|mnth|monat|mois|mes|mês|mese|maand",
    "quarter": "quarter|qtr|quartal|trimestre",
    "week": "week|wk|woche|kw|semaine|semana",
    "day": "day|tag|jour|día|dia|giorno|dag",
    "date": "date|datum|fecha|data|period|yyyymm|yyyymmdd|yearmonth",
}


def units_in(header: str) -> list[str]:
    """Returns what the words of a header name: any of year, month, quarter, week, day and date."""
    words = re.findall(r"[^\W\d_]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", header)))
    return [unit for unit, names in _HEADERS.items() if any(re.fullmatch(names, word) for word in words)]


def joined(headers: Sequence[str], cells: Sequence[object]) -> str | None:
    """Spells the cells as one date, or as None if one is missing. The second is a month unless its header differs."""
    texts = ["" if cell is None else str(cell).strip().removesuffix(".0") for cell in cells]
    if not MISSING.isdisjoint(map(fold, texts)):
        return None
    year, middle, day = [*texts, "1"][:3]
    forms = {"quarter": f"{year}-Q{middle.lstrip('Qq')}", "week": f"{year}-W{middle.lstrip('Ww'):0>2}"}
    return forms.get(_middle_unit(headers), f"{year}-{middle}-{day}")


def split(headers: Sequence[str], day: date) -> tuple[int, ...]:
    """Returns the cells that `joined` would read as this day."""
    cells = {"quarter": (day.year, (day.month + 2) // 3), "week": day.isocalendar()[:2]}
    return cells.get(_middle_unit(headers), (day.year, day.month, day.day)[: len(headers)])


def _middle_unit(headers: Sequence[str]) -> str:
    return next((unit for unit in units_in(headers[1]) if unit != "year" and len(headers) == 2), "month")
