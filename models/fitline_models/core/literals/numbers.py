"""Defines the grammar of a number: digits, in a template that gives their sign and unit.

`($1,200.50)` is the digits `1,200.50` in the template `($□)`. The patterns that are plain strings mean the
same to Python and to Polars, so single values and whole columns are read by one definition.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from fitline_models.core.text import fold

Mark = Literal[".", ","]
OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
SPACERS = "'’ \u00a0\u202f\u2009"  # Group thousands, whichever the decimal mark is.
SLOT = "□"
DASHES = "-−–—"
MAX_LENGTH = 400  # Of a number, in characters. The largest double has 309 digits.
EXACT_DIGITS = 15  # A double, and so a spreadsheet, keeps this many.
EXACT_INTEGERS = 2**53  # Past this, a double cannot hold every whole number.

# Full-width, Arabic and Persian digits and marks. Hebrew and Arabic formats add unseen direction marks.
TO_ASCII = dict(
    zip("０１２３４５６７８９٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹．，－％٫٬", "0123456789" * 3 + ".,-%.,", strict=True)
) | dict.fromkeys("\u200e\u200f\u061c\u202a\u202b\u202c", "")

_EXPONENT = "[eE][-+−]?[0-9]+"
DIGITS = rf"(?:[0-9]+(?:[.,{SPACERS}][0-9]+)*\.?|[.,][0-9]+)(?:{_EXPONENT})?"


def _well_formed(mark: Mark) -> str:
    groups = [f"[1-9][0-9]{{0,2}}(?:[{each}][0-9]{{3}})+" for each in (OTHER_MARK[mark], SPACERS)]
    if mark == ".":
        groups.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # Lakhs and crores.
    fraction = f"(?:[{mark}][0-9]*)?"
    return f"^(?:(?:[0-9]+{fraction}|[{mark}][0-9]+)(?:{_EXPONENT})?|(?:{'|'.join(groups)}){fraction})$"


WELL_FORMED: dict[Mark, str] = {mark: _well_formed(mark) for mark in OTHER_MARK}

CURRENCY = (
    r"(?:[A-Z]{1,2})?[$¢-¥֏฿₠-₿￥￦]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|RUB"
    r"|BRL|MXN|ZAR|KRW|ILS|TL|zł|Kč|Ft|руб\.?|원|円|元|(?:kr|Rs|Fr)\.?"
)
_SAME_CURRENCY = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£"}
_UNIT = re.compile(r"""(?:[^\W\d_]|[%‰°"″'′/])(?:[^\W\d_]|[ ./°·]){0,18}[23]?""")
_INFINITY = re.compile(r"[-+−]?(?:inf|infinity|∞)")
_currency = re.compile(CURRENCY)
_to_ascii = str.maketrans(TO_ASCII)
_digits = re.compile(DIGITS)
_well_formed_as = {mark: re.compile(pattern) for mark, pattern in WELL_FORMED.items()}
_to_plain = {mark: str.maketrans(mark + "−", ".-", other + SPACERS) for mark, other in OTHER_MARK.items()}


@dataclass(frozen=True)
class Template:
    unit: str  # Empty for a bare number.
    negative: bool
    bracketed: bool


def plain_pattern(mark: Mark) -> str:
    """Returns the pattern of a plain number. Neither 007 nor 12e3 is one: both are likelier to be codes."""
    return rf"^-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+(?:[eE][-+]?[0-9]{{1,2}})?|[eE][-+][0-9]{{1,2}})?$"


def is_currency(unit: str) -> bool:
    return _currency.fullmatch(unit) is not None


def unit_key(unit: str) -> str:
    """Returns what the spellings of one unit share: `GB` and `gb`, `year` and `years`, `€` and `EUR`."""
    key = fold(unit).rstrip(".")
    return _SAME_CURRENCY.get(key, key.removesuffix("s") if len(key) > 2 else key)


@lru_cache(maxsize=1024)
def read_template(template: str) -> Template | None:
    """Returns what the text around the digits says, or None if no number is written that way."""
    before, _, after = template.partition(SLOT)
    if before.endswith(("kr", "Rs", "Fr")):  # The point in Rs.500 would pass for a decimal mark.
        return None
    brackets = before.count("(")
    if brackets != after.count(")"):
        return None
    prefix, suffix = before.replace("(", "").strip(), after.replace(")", "").strip()
    suffix = suffix.removeprefix(",-").strip()  # A whole price: 12,-
    minuses = brackets + sum(map(prefix.count, DASHES)) + (suffix == "-")
    if minuses + prefix.count("+") > 1:
        return None
    prefix, suffix = prefix.strip(DASHES + "+").strip(), "" if suffix == "-" else suffix
    if prefix and prefix != "%" and not is_currency(prefix):
        return None
    if suffix and not (is_currency(suffix) or _UNIT.fullmatch(suffix)):
        return None
    return Template(prefix + suffix, bool(minuses), bool(brackets))


def split(text: str) -> tuple[str, Template] | None:
    """Returns a number's digits and template."""
    text = text if text.isascii() else text.translate(_to_ascii)
    found = _digits.search(text) if len(text) <= MAX_LENGTH else None
    if found is None:
        return None
    template = read_template(text[: found.start()] + SLOT + text[found.end() :])
    return None if template is None else (found[0], template)


def value_of(digits: str, template: Template, mark: Mark) -> float | None:
    """Returns the number, or None if the digits are not well formed with this decimal mark."""
    if not _well_formed_as[mark].match(digits):
        return None
    plain = digits.translate(_to_plain[mark])
    if template.unit == "%":  # Moving the point rounds once, so 5.1% is the very double that 0.051 is.
        mantissa, _, exponent = plain.lower().partition("e")
        plain = f"{mantissa}e{int(exponent or 0) - 2}"
    return math.copysign(float(plain), -1 if template.negative else 1)


def is_infinity(text: str) -> bool:
    return _INFINITY.fullmatch(fold(text)) is not None


def dash_unit(text: str) -> str | None:
    """Returns the currency, perhaps empty, of a dash that stands for zero (`$ -`). Any other text gives None."""
    text = text.strip()
    unit = text.strip(DASHES)
    if len(text) - len(unit) != 1:
        return None
    unit = unit.strip()
    return unit if not unit or is_currency(unit) else None
