"""Matches users' names and labels, and quotes them in messages."""

import difflib
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from datetime import date, timedelta

_LONGEST_QUOTE = 60
_TURKISH_I = str.maketrans("İı", "ii")
_URL = re.compile(r"(\W*\w[\w+:]+://?)(.*)", re.DOTALL)  # A `Path` that is made of one keeps a single slash.
_PASSWORD_SETTING = re.compile(r"password=[^&]*", re.IGNORECASE)


def fold(text: str) -> str:
    """Returns the form in which names and labels are compared: no outer spaces, letter case or Unicode variants."""
    if text.isascii():
        return text.strip().lower()
    return unicodedata.normalize("NFKC", text).strip().translate(_TURKISH_I).casefold()


class Names:
    """Looks up names in a header, a record or a version. An exact name wins; failing that, the folded forms count.

    A lookup gives every candidate, so none means that the name is absent, and several that it is ambiguous.
    """

    def __init__(self, names: Iterable[object]) -> None:
        self._names = list(map(str, names))
        self._by_fold: dict[str, list[int]] = {}
        for place, name in enumerate(self._names):
            self._by_fold.setdefault(fold(name).replace("\r", ""), []).append(place)

    def places(self, name: str, wanted: Container[str] = ()) -> list[int]:
        """Returns where the name may be. "a" cannot stand in for "A" if both are among the `wanted` names."""
        alike = self._by_fold.get(fold(name).replace("\r", ""), ())  # A form cannot tell CRLF from LF.
        for spelling in (name, name.strip()):
            exact = [place for place in alike if self._names[place] == spelling]
            if exact and (spelling == name or spelling not in wanted):
                return exact
        return [place for place in alike if self._names[place] not in wanted]

    def matching(self, name: str, wanted: Container[str] = ()) -> list[str]:
        """Returns the names at the positions that `places` gives."""
        return [self._names[place] for place in self.places(name, wanted)]


def nearest(name: str, names: Iterable[str]) -> str | None:
    """Returns the one of `names` that `name` is most likely a misspelling of."""
    by_fold = {fold(candidate): candidate for candidate in names}
    close = difflib.get_close_matches(fold(name[:200]), by_fold, n=1, cutoff=0.5)
    return by_fold[close[0]] if close else None


def quote(text: str) -> str:
    """Returns users' text as a message shows it: in quotes, cut short, and without control characters."""
    shown = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown) + '"'


def without_secrets(argument: str) -> str:
    """Returns a URL without its user, its password and its settings, and anything else as it is."""
    if not (url := _URL.match(_PASSWORD_SETTING.sub("", argument))):
        return argument
    scheme, rest = url.groups()
    return scheme + (rest if scheme.lower().startswith("sqlite") else rest.rpartition("@")[2]).partition("?")[0]


def listing(items: Sequence[str], most: int = 8) -> str:
    """Joins items as `a`, `a and b`, `a, b and c`, or `a, b and 7 more`."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(names: Iterable[str], most: int = 8) -> str:
    """Lists users' names, each in quotes."""
    return listing([quote(name) for name in names], most)


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, as in `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def day(days: float) -> str:
    """Spells a date feature's value, which counts days since 1970-01-01, as an ISO date."""
    return (date(1970, 1, 1) + timedelta(days=days)).isoformat()
