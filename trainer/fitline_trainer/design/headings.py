"""Recognises the headers of columns that name entities or number rows."""

import re
from typing import Literal

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\dA-Za-z_]+|[#№]")
_FILLERS = frozenset(("number", "num", "level", "names", "of"))
_ID, _NUMBER = "(?:id|pid|uid|uuid|guid)", "(?:no|nr|#|№)"
_POSITION = "(?:index|idx|order|row|rowid|rownum|rownames|unnamed)"
_PERSON = "(?:customer|client|account|user|member|employee|patient|person|student)"
_ENTITY = f"(?:{_PERSON}|supplier|vendor|product|item|article|sku|store|shop|branch)"
_TIME = r"\b(?:time|date|day|week|month|quarter|year|period)\b"
Heading = Literal["entity", "row", "position"]
# The first that fits a header's words counts. A week_id or a floor_no that recurs is a quantity.
_HEADINGS: dict[Heading, str] = {
    "entity": rf"(?!.*{_TIME})(?:(?:.* )?{_ID}|id .*|{_ENTITY}(?:id| {_NUMBER}| code| key)?)",
    "row": rf"(?:(?:{_ID}|{_NUMBER}|{_POSITION})(?: |$))+|.* (?:{_ID}|{_NUMBER})|id .*",
    "position": rf".* {_POSITION}",
}


def heading(header: str) -> Heading | None:
    """Tells what a header says that its values name. A `price index` only may be a position."""
    if re.fullmatch(r"(?:\.\.\.[0-9]+)?", header):  # R calls an unnamed column ...1.
        return "row"
    words = " ".join(word for word in map(str.lower, _WORDS.findall(header)) if word not in _FILLERS)
    return next((kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, words)), None)


def names_people(header: str) -> bool:
    """Tells whether a header says that its values are the ids of people."""
    return heading(header) == "entity" and bool(re.search(_PERSON, header, re.IGNORECASE))
