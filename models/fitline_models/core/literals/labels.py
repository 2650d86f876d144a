"""Defines category labels that arrive in more than one form: numerals, and yes or no."""

import re
from decimal import Context

TRUTH_PAIRS = (
    ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"), ("off", "on"),
    ("falsch", "wahr"), ("nein", "ja"), ("nee", "ja"), ("nej", "ja"), ("faux", "vrai"), ("non", "oui"),
    ("falso", "verdadero"), ("falso", "vero"), ("no", "sí"), ("no", "si"), ("não", "sim"),
    ("hayir", "evet"), ("ложь", "истина"), ("нет", "да"),
)  # fmt: skip
TRUTH_WORDS = {"false": False, "no": False, "true": True, "yes": True}

_NUMERAL = re.compile(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?")
_SHORTEST = re.compile("[1-9][0-9]{0,39}")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_EXACT = Context(prec=80)


def trimmed(text: str) -> str:
    """Strips outer spaces, and the `.0` that a whole number gains in a column of floats."""
    text = text.strip()
    whole = "." in text and _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def plain_numeral(text: str) -> str | None:
    """Returns the shortest spelling of a numeral, such as `20` for `020`, or None for any other text."""
    if _SHORTEST.fullmatch(text):  # Spares a million ids the decimal arithmetic.
        return text
    if not _NUMERAL.fullmatch(text):
        return None
    return format(_EXACT.normalize(_EXACT.create_decimal(text)), "f")
