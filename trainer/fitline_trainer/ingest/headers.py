"""What a column's header says of it."""

import re
from typing import Literal

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\dA-Za-z_]+|[#№]")
_UNNAMED = re.compile(r"(?:\.\.\.[0-9]+)?")  # R calls an unnamed column ...1.
_NAMES_A_THING = frozenset(("id", "pid", "uid", "uuid", "guid", "no", "nr", "#", "№"))
_NAMES_A_POSITION = frozenset(("index", "idx", "order", "row", "rowid", "rownum", "rownames", "unnamed"))
_FILLERS = frozenset(("number", "num", "level", "names", "of"))


def header_hint(header: str) -> Literal["identifier", "counter"] | None:
    """What a header says it is. A `price index` is taken for an identifier only if it counts the rows."""
    words = [word.lower() for word in _WORDS.findall(header)]
    telling = [word for word in words if word not in _FILLERS]
    if _UNNAMED.fullmatch(header) or (telling and all(word in _NAMES_A_THING | _NAMES_A_POSITION for word in telling)):
        return "identifier"
    if telling and (telling[-1] in _NAMES_A_THING or telling[0] == "id"):
        return "identifier"
    return "counter" if telling and telling[-1] in _NAMES_A_POSITION else None
