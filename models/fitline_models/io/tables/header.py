"""Finds the row that names the columns, and gives each column its key."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, takewhile

from fitline_models.core.errors import InputError, Remedy, UnreadableError
from fitline_models.core.text import fold, quote
from fitline_models.io.tables import limits

Row = Sequence[str]

SAMPLE_ROWS = 100  # The header is among this many first rows that are not blank.
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FIGURE = re.compile(r"\W{0,4}\d")  # A number, an amount or a date.


def filled_width(row: Row) -> int:
    """Returns how many cells a row has, without the empty ones at its end."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count


def count_expected(row: Row, expected: Sequence[str]) -> int:
    """Returns how many of the `expected` column names the row holds."""
    return len(set(map(fold, expected)).intersection(map(fold, row)))


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """Returns the header's index: of the rows with the most expected names, the one that looks least like a title."""
    width = Counter(map(filled_width, reversed(rows))).most_common(1)[0][0]
    if count_expected(rows[0], expected) == len(set(map(fold, expected))) > 0 and not _title_signs(rows[0], width):
        return 0
    counts = [count_expected(row, expected) for row in rows]
    named = [index for index, count in enumerate(counts) if count == max(counts)]
    wide = [index for index in named if sum(bool(cell.strip()) for cell in rows[index]) > width / 2] or named
    if len(wide) == 1:
        return wide[0]
    above = list(takewhile(_lacks_figures(rows), wide))
    # Names may be figures too, as years are, but only an expected name tells such a row from data.
    choices = wide[: len(above) + 1] if max(counts) else above or wide[:1]
    return min(choices, key=lambda index: _title_signs(rows[index], width))


def _lacks_figures(rows: Sequence[Row]) -> Callable[[int], bool]:
    """Tests whether a row has text in most of the columns where most rows have figures."""
    figures = [{place for place, cell in enumerate(row) if _FIGURE.match(cell)} for row in rows]
    usual = {place for place, count in Counter(chain(*figures)).items() if count >= len(rows) / 3}
    return lambda index: bool(usual) and len(figures[index] & usual) <= len(usual) / 2


def _title_signs(row: Row, width: int) -> int:
    """Counts the signs of a title: an odd width, gaps, figures, and the space after a comma in prose."""
    cells = row[: filled_width(row)]
    gaps = sum(not cell.strip() for cell in cells[1:])  # An index leaves the first cell empty.
    prose = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    return abs(len(cells) - width) + gaps + sum(bool(_FIGURE.match(cell)) for cell in cells) + prose


def no_such_row(file: str, unit: str, number: int) -> InputError:
    problem = f"{file} has no column names on {unit} {number}. Pass another --header-row, or none."
    return InputError(problem).offering(Remedy("header_row", ""))


def saved_index(headers: Row, keys: Row, body: Sequence[Row]) -> frozenset[str]:
    """Returns the first column, if it is the row count that pandas writes: unnamed, and counting from 0."""
    counts = [row[0].strip() for row in body[:3]] == ["0", "1", "2"]
    return frozenset(keys[:1] if counts and headers[0] in ("", "Unnamed: 0") else ())


def check_header(place: str, row: Row, expected: Sequence[str]) -> None:
    """Refuses a first row of data, which would otherwise be lost as a header."""
    if all(_NUMBER.fullmatch(cell.strip()) for cell in row if cell.strip()) and not count_expected(row, expected):
        raise InputError(f"{place}: there are numbers where the column names should be. Add a header row.")


def name_columns(place: str, cells: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns a table's headers and keys."""
    limits.check_columns(place, len(cells))
    headers = tuple(cell.strip() for cell in cells)
    seen: dict[str, int] = {}
    for number, header in enumerate(headers, 1):
        if header and (first := seen.setdefault(unicodedata.normalize("NFC", header), number)) != number:
            raise InputError(f"{place}: columns {first} and {number} are both {quote(header)}. Rename one.")
    taken = set(map(fold, headers))
    keys = (header or unused_name(f"column {number}", taken) for number, header in enumerate(headers, 1))
    return headers, tuple(keys)


def unused_name(name: str, taken: set[str]) -> str:
    """Numbers `name`, if need be, to differ from the folded names `taken`, and adds it to them."""
    candidate, number = name, 1
    while fold(candidate) in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(fold(candidate))
    return candidate


def empty(file: str) -> UnreadableError:
    return UnreadableError(f"{file} is empty. A table needs a row of column names, then rows of values.")
