"""Which row names the columns, and what each column is then called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from fitline_models.errors import InputError, UnreadableError
from fitline_models.tables import limits
from fitline_models.text import fold, quote

SAMPLE_ROWS = 100  # The header is among this many first rows that are not blank.
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def extent(row: Sequence[str]) -> int:
    """How many cells a row has, without the empty ones at its end."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count


def matches(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(fold, expected)).intersection(map(fold, row)))


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """The first row with the most expected names, or else the first that is about as wide as the rest.

    A title may hold an expected name too, but it is narrower than the table.
    """
    extents = [extent(row) for row in rows]
    usual = Counter(reversed(extents)).most_common(1)[0][0]
    wanted = set(map(fold, expected))
    best, choice = (0, 0), None
    for index, row in enumerate(rows):
        rank = len(wanted.intersection(map(fold, row))), min(extents[index], usual)
        if rank[0] and rank > best:
            best, choice = rank, index
        if best == (len(wanted), usual):
            break
    return next(index for index, size in enumerate(extents) if size > usual / 2) if choice is None else choice


def check_header(place: str, row: Sequence[str], expected: Sequence[str]) -> None:
    """Refuses a first row of data, which would otherwise be lost as a header."""
    if all(_NUMBER.fullmatch(cell.strip()) for cell in row if cell.strip()) and not matches(row, expected):
        raise InputError(f"{place}: there are numbers where the column names should be. Add a header row.")


def name_columns(place: str, cells: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A table's headers and keys."""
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
    """`name`, numbered if need be to differ from the folded names `taken`, which it then joins."""
    candidate, number = name, 1
    while fold(candidate) in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(fold(candidate))
    return candidate


def empty(file: str) -> UnreadableError:
    return UnreadableError(f"{file} is empty. A table needs a row of column names, then rows of values.")
