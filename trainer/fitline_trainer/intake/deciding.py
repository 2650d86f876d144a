"""From the evidence of whole columns to each one's kind and spelling."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from fitline_models.cells import dates
from fitline_models.cells.dates import Order
from fitline_models.cells.evidence import Evidence, Sign
from fitline_models.cells.numbers import DASHES, Mark, is_currency, unit_key
from fitline_models.cells.places import Witness
from fitline_models.cells.spelling import Spelling
from fitline_models.errors import InputError
from fitline_models.terms.features import Column, Kind
from fitline_models.text import quote
from fitline_models.version.recipe import Recipe
from fitline_trainer.intake.roles import Roles

NEARLY_ALL = 0.9
_SCALES = frozenset(("%", "‰", "k", "m", "b", "bn", "mn", "mio"))  # Leaving one out changes the number.


def given_spellings(recipe: Recipe, roles: Roles) -> dict[str, Spelling]:
    """What the options and the live version say, before any cell is seen."""
    if recipe.date_format:
        _check_date_format(recipe.date_format)
    spellings = {}
    for key in roles.keys:
        spelling = roles.earlier[key].spelling if key in roles.earlier else Spelling()
        spellings[key] = replace(
            spelling,
            na=tuple(dict.fromkeys(spelling.na + recipe.na)),
            keep=tuple(dict.fromkeys(spelling.keep + recipe.keep)),
            date_format=(recipe.date_format or spelling.date_format) if key in roles.candidates else None,
        )
    return spellings


def _check_date_format(date_format: str) -> None:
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


class Decider:
    def __init__(
        self,
        recipe: Recipe,
        roles: Roles,
        delimiter: str | None,
        given: dict[str, Spelling],
        evidence: dict[str, Evidence],
    ) -> None:
        self._recipe, self._roles, self._delimiter = recipe, roles, delimiter
        self._given, self._evidence = given, evidence
        self._kinds = {key: self._kind(key) for key in roles.keys}
        self._numbers = [key for key, kind in self._kinds.items() if kind == "number"]
        self._table_marks = {mark for key in self._numbers for mark in evidence[key].marks}

    def _kind(self, key: str) -> Kind:
        if key in self._roles.earlier:
            return self._roles.earlier[key].kind
        if key not in self._roles.candidates:
            return "number" if key in (self._roles.target, self._roles.weight) else "category"
        if key in self._roles.categorical:
            return "category"
        evidence = self._evidence[key]
        filled, bare, shares = evidence.count("filled"), evidence.count("bare", "zero"), _shares(evidence)
        money = sum(each.count for unit, each in evidence.units.items() if unit == "%" or is_currency(unit))
        if evidence.count("date") > filled * (NEARLY_ALL if bare > filled / 2 else 0.5):
            return "date"
        if bare + money > filled / 2 or bare + max(shares.values(), default=0) >= NEARLY_ALL * filled > 0:
            return "number"
        return "category"

    def unsure(self) -> set[str]:
        """The columns whose plain numbers were judged by value, where their text turns out to matter."""
        commas = self._recipe.decimal == "," or "," in self._table_marks
        doubts = self._delimiter == ";" or any(self._evidence[key].count("1,234") for key in self._numbers)
        suspect = commas or (doubts and "." not in self._table_marks)
        return {key for key in self._evidence if self._needs_text(key, suspect)}

    def _needs_text(self, key: str, commas_suspected: bool) -> bool:
        evidence, given = self._evidence[key], self._given[key]
        if not evidence.count("unseen"):
            return False
        if dates.is_all_digits(given.date_format):
            return True
        if self._kinds[key] != "number":
            return evidence.count("typed") > 0
        if evidence.count("uneven") and not self._table_marks and self._delimiter:
            return True
        return "," in evidence.marks or ((commas_suspected or given.decimal == ",") and not evidence.marks)

    def column(self, key: str) -> Column:
        """How to read this table's column. Its name is the key."""
        kind, spelling = self._kinds[key], self._given[key]
        if kind == "date":
            return Column(key, kind, replace(spelling, date_order=self._order(key), local_time=bool(self._recipe.term)))
        spelling = replace(spelling, date_format=None)
        if kind == "number":
            unit, options = self._unit(key), self._recipe
            accounting = spelling.dash_is_zero or self._evidence[key].count("accounting") > 0
            zero = (accounting or any(map(_is_dash, options.keep))) and not any(map(_is_dash, options.na))
            spelling = replace(spelling, decimal=self._mark(key, unit), unit=unit, dash_is_zero=zero)
        return Column(key, kind, spelling)

    def _mark(self, key: str, unit: str) -> Mark:
        evidence, option = self._evidence[key], self._recipe.decimal
        doubts: list[Sign] = [sign for sign in ("1,234", "1.234") if evidence.count(sign)]
        if len(evidence.marks) == 1:
            return evidence.marks[0]
        if option:
            return "," if option == "," else "."
        if evidence.marks and (self._delimiter or doubts):  # A workbook's true numbers come with a point.
            usual, odd = sorted((evidence.signs[mark] for mark in evidence.marks), key=lambda each: -each.count)
            raise InputError(
                f"{_cell(odd, key)} and {_other(usual)} have different decimal marks. "
                "Fix the cell, or pass --decimal . or --decimal , to say which is usual."
            )
        if key in self._roles.earlier:
            return self._given[key].decimal
        english = unit in ("$", "£") and "," not in self._table_marks
        if self._table_marks == {"."} or (english and "1.234" not in doubts):
            return "."
        # Between commas, a column of points may be plain numbers beside a quoted one that was typed by hand.
        if self._table_marks == {","} and (self._delimiter != "," or "1.234" not in doubts):
            return ","
        grouped = (is_currency(unit) and not english) or evidence.count("hundreds")
        plain = self._delimiter != ";" and self._table_marks != {","} and not grouped
        if not doubts or (doubts == ["1.234"] and plain):
            return "."
        doubt = evidence.signs[doubts[0]]
        raise InputError(
            f"{_cell(doubt, key)} could have a decimal mark or a thousands separator, and no other cell "
            "settles it. Pass --decimal . or --decimal , to name the decimal mark."
        )

    def _unit(self, key: str) -> str:
        evidence, shares = self._evidence[key], _shares(self._evidence[key])
        unit = self._given[key].unit
        if not shares:
            return unit
        commonest = min(shares, key=lambda each: (-shares[each], each))
        written = min(
            (each for each in evidence.units if unit_key(each) == commonest),
            key=lambda each: (-evidence.units[each].count, each),
        )
        money, bare = written == "%" or is_currency(written), evidence.count("bare")
        if key not in self._roles.earlier and (money or shares[commonest] > bare):
            unit = written
        too_many = not money and unit and bare > (1 - NEARLY_ALL) * evidence.count("filled")
        if bare and (written == "%" or unit_key(unit) in _SCALES or (too_many and not self._roles.earlier)):
            usual, odd = sorted((evidence.signs["bare"], evidence.units[written]), key=lambda each: -each.count)
            advice = ", or pass --categorical if they are labels" if key in self._roles.candidates else ""
            raise InputError(
                f"{_cell(odd, key)} and {_other(usual)} may not be in the same unit. "
                f"Write {quote(written)} in every cell or in none{advice}."
            )
        return unit

    def _order(self, key: str) -> Order | None:
        evidence, given = self._evidence[key], self._given[key]
        order = dates.order_of(given.date_format or "")
        if order and (evidence.count("formatted") or not evidence.orders):
            return order
        evidence.refuse_half_converted_dates(key, ", or pass --date-format if the dates are right")
        if evidence.suggests_year_first and not given.date_order:
            witness = evidence.signs["date"]
            orders = ("ymd", "dmy") if evidence.orders else ("ymd", "dmy", "mdy")
            options = " or ".join(f"--date-format %{f'{witness.text[2]}%'.join(each)}" for each in orders)
            raise InputError(f"{_cell(witness, key)} could have the year first or last. Pass {options}.")
        if evidence.orders:  # With both, the cells of the rarer order are then reported as bad.
            return max(evidence.orders, key=evidence.count)
        if given.date_order or not evidence.count("either order"):
            return given.date_order
        raise InputError(
            f"{_cell(evidence.signs['either order'], key)} could have the day or the month first, and no "
            "other cell settles it. Pass --date-format %d/%m/%Y or --date-format %m/%d/%Y."
        )


def _shares(evidence: Evidence) -> Counter[str]:
    shares: Counter[str] = Counter()
    for unit, witness in evidence.units.items():
        shares[unit_key(unit)] += witness.count
    return shares


def _is_dash(text: str) -> bool:
    return text.strip() in set(DASHES)


def _cell(witness: Witness, key: str) -> str:
    return f"{witness.place.at(key)}: {quote(witness.text)}"


def _other(witness: Witness) -> str:
    return f"{quote(witness.text)} on {witness.place.line}"
