"""Infers each column's kind and spelling from the evidence of all its cells."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.literals import dates
from fitline_models.core.literals.dates import Order
from fitline_models.core.literals.numbers import DASHES, Mark, is_currency, unit_key
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.text import quote
from fitline_models.io.cells import short_years
from fitline_models.io.cells.evidence import Sign, SpellingEvidence
from fitline_models.io.tables.table import Occurrences, Table
from fitline_models.model.families.loss import Family
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column, Kind
from fitline_models.model.terms.formula import is_auto, named_terms
from fitline_trainer.ingest.roles import Roles

_SURE_SHARE = 0.9  # So many of a column's cells settle its kind or its unit. The others are faults.
_SCALES = frozenset(("%", "‰", "k", "m", "b", "bn", "mn", "mio"))  # Leaving one out changes the number.
_MARKS = (Remedy("decimal", "."), Remedy("decimal", ","))


@dataclass(frozen=True)
class Schema:
    """Describes how each column is read. Their names are their keys."""

    candidates: tuple[Column, ...]
    target: Column
    weight: Column | None
    by_default: tuple[Column, ...]  # The candidates of a recipe that names only the target.
    family: Family | None = None  # It has the target's domain.
    exposure: Column | None = None  # It is the last candidate too.

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Returns the columns that the recipe uses, whose every cell must be readable."""
        return (*self.candidates, self.target, *([self.weight] if self.weight else []))

    @cached_property
    def key_only(self) -> tuple[Column, ...]:
        """Returns the other columns, which only help to decide which rows are held out."""
        used = set(self.columns)
        return tuple(each for each in self.by_default if each not in used)


def schema_of(ours: "TypeInference", usual: "TypeInference") -> Schema:
    """Joins the types under the recipe's roles with those under the default roles."""
    roles = ours.roles
    columns = {key: ours.column(key) for key in filter(None, (*roles.candidates, roles.target, roles.weight))}
    by_default = []
    for key in usual.roles.candidates:
        with suppress(InputError):  # A question about a column that the recipe does not use is not worth asking.
            same = key in columns and columns[key].kind == usual.kinds[key]
            by_default.append(columns[key] if same else usual.column(key))
    candidates, weight = tuple(columns[key] for key in roles.candidates), columns.get(roles.weight or "")
    return Schema(candidates, columns[roles.target], weight, tuple(by_default))


def given_spellings(keys: Iterable[str], recipe: Recipe, roles: Roles) -> dict[str, Spelling]:
    """Returns what the options and the live version say, before any cell is seen."""
    factors = (each for term in named_terms(recipe, roles.candidates) for each in term)
    calendar = {each.column for each in factors if each.function in ("hour", "weekday", "month")}
    spellings = {}
    for key in keys:
        spelling = roles.earlier[key].spelling if key in roles.earlier else Spelling()
        spelling = roles.date.spelling if roles.date and key == roles.date.name else spelling
        local = is_auto(recipe) or bool(recipe.sum_by) or key in calendar
        named_zone = local and spelling.only_zone and dates.offset_of(spelling.only_zone) is None
        spellings[key] = replace(
            spelling,
            local_time=local,
            zones=spelling.zones if named_zone else None,
            na=tuple(dict.fromkeys(spelling.na + recipe.na)),
            keep=tuple(dict.fromkeys(spelling.keep + recipe.keep)),
            date_format=None if key in (roles.target, roles.weight) else recipe.date_format or spelling.date_format,
        )
    return spellings


class TypeInference:
    """Decides the kind and the spelling of each column that these roles read."""

    def __init__(
        self,
        table: Table,
        recipe: Recipe,
        roles: Roles,
        given: dict[str, Spelling],
        evidence: dict[str, SpellingEvidence],
    ) -> None:
        self._recipe, self.roles, self._delimiter = recipe, roles, table.delimiter
        # A spreadsheet leaves 1.234 as text when it does not take the point for its decimal mark.
        self._foreign = table.delimiter == ";" or table.format == "workbook"
        self._candidates, self._declared = frozenset(roles.candidates), table.categories
        self._given, self._evidence = given, evidence
        self.kinds = {key: self._kind(key) for key in roles.keys}
        self._numbers = [key for key, kind in self.kinds.items() if kind == "number"]
        self._table_marks = {mark for key in self._numbers for mark in evidence[key].marks}

    def _kind(self, key: str) -> Kind:
        if self.roles.date and key == self.roles.date.name:
            return "date"
        if key in self.roles.earlier:
            return self.roles.earlier[key].kind
        if key not in self._candidates:
            return "number" if key in (self.roles.target, self.roles.weight) else "category"
        if key in self.roles.categorical:
            return "category"
        evidence = self._evidence[key]
        filled, bare, shares = evidence.count("filled"), evidence.count("bare", "zero"), _shares(evidence)
        money = sum(each.count for unit, each in evidence.units.items() if unit == "%" or is_currency(unit))
        if evidence.date_count > filled * (_SURE_SHARE if bare > filled / 2 else 0.5):
            return "date"
        if (key in self._declared or evidence.suggests_codes) and key not in self.roles.numeric:
            return "category"
        if bare + money > filled / 2 or bare + max(shares.values(), default=0) >= _SURE_SHARE * filled > 0:
            return "number"
        return "category"

    def unsure(self) -> set[str]:
        """Returns the columns whose plain numbers were judged by value, where their text turns out to matter."""
        commas = self._recipe.decimal == "," or "," in self._table_marks
        doubts = self._delimiter == ";" or any(self._evidence[key].count("1,234") for key in self._numbers)
        suspect = commas or (doubts and "." not in self._table_marks)
        return {key for key in self.kinds if self._needs_text(key, suspect)}

    def _needs_text(self, key: str, commas_suspected: bool) -> bool:
        evidence, given = self._evidence[key], self._given[key]
        if not evidence.count("unseen"):
            return False
        if dates.is_all_digits(given.date_format) or (evidence.count("padded") and key in self._candidates):
            return True
        if self.kinds[key] != "number":
            return evidence.count("typed") > 0
        if evidence.count("uneven") and not self._table_marks and self._delimiter:
            return True
        return "," in evidence.marks or ((commas_suspected or given.decimal == ",") and not evidence.marks)

    def column(self, key: str) -> Column:
        """Returns how to read this table's column. Its name is the key."""
        kind, spelling = self.kinds[key], self._given[key]
        if kind == "date":
            if spelling.last_year == dates.LAST_YEAR:  # Or else the live version has settled it.
                last_year = short_years.last_year(self._evidence[key].years, key, date.today())
                spelling = replace(spelling, last_year=last_year)
            if spelling.local_time and spelling.zones is None:  # Or else the live version's zone stays.
                spelling = replace(spelling, zones=tuple(sorted(self._evidence[key].zones)))
            return Column(key, kind, replace(spelling, date_order=self._order(key)))
        spelling = replace(spelling, date_format=None, local_time=False)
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
            ).offering(*_MARKS)
        if key in self.roles.earlier:
            return self._given[key].decimal
        english = unit in ("$", "£") and "," not in self._table_marks
        if self._table_marks == {"."} or (english and "1.234" not in doubts):
            return "."
        # Between commas, a column of points may be plain numbers beside a quoted one that was typed by hand.
        if self._table_marks == {","} and (self._delimiter != "," or "1.234" not in doubts):
            return ","
        grouped = (is_currency(unit) and not english) or evidence.count("hundreds")
        plain = not self._foreign and self._table_marks != {","} and not grouped
        if not doubts or (doubts == ["1.234"] and plain):
            return "."
        doubt = evidence.signs[doubts[0]]
        raise InputError(
            f"{_cell(doubt, key)} could have a decimal mark or a thousands separator, and no other cell "
            "settles it. Pass --decimal . or --decimal , to name the decimal mark."
        ).offering(*_MARKS)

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
        if key not in self.roles.earlier and (money or shares[commonest] > bare):
            unit = written
        too_many = not money and unit and bare > (1 - _SURE_SHARE) * evidence.count("filled")
        if bare and (written == "%" or unit_key(unit) in _SCALES or (too_many and not self.roles.earlier)):
            usual, odd = sorted((evidence.signs["bare"], evidence.units[written]), key=lambda each: -each.count)
            advice = ", or pass --categorical if they are labels" if key in self._candidates else ""
            raise InputError(
                f"{_cell(odd, key)} and {_other(usual)} may not be in the same unit. "
                f"Write {quote(written)} in every cell or in none{advice}."
            ).offering(*([Remedy("categorical", key)] if advice else []))
        return unit

    def _order(self, key: str) -> Order | None:
        evidence, given = self._evidence[key], self._given[key]
        order = dates.order_of(given.date_format or "")
        if order and (evidence.count("formatted") or not evidence.orders):
            return order
        evidence.refuse_half_converted_dates(key, ", or pass --date-format if the dates are right")
        if evidence.suggests_year_first and not given.date_order:
            found = evidence.signs["date"]
            orders = ("ymd", "dmy") if evidence.orders else ("ymd", "dmy", "mdy")
            formats = ["%" + f"{found.text[2]}%".join(each) for each in orders]
            raise _ask_for_format(f"{_cell(found, key)} could have the year first or last.", formats)
        if evidence.orders:  # With both, the cells of the rarer order are then reported as bad.
            return max(evidence.orders, key=evidence.count)
        if given.date_order or not evidence.count("either order"):
            return given.date_order
        problem = "could have the day or the month first, and no other cell settles it."
        raise _ask_for_format(f"{_cell(evidence.signs['either order'], key)} {problem}", ["%d/%m/%Y", "%m/%d/%Y"])


def _ask_for_format(problem: str, formats: list[str]) -> InputError:
    options = " or ".join(f"--date-format {each}" for each in formats)
    return InputError(f"{problem} Pass {options}.").offering(*(Remedy("date_format", each) for each in formats))


def _shares(evidence: SpellingEvidence) -> Counter[str]:
    shares: Counter[str] = Counter()
    for unit, found in evidence.units.items():
        shares[unit_key(unit)] += found.count
    return shares


def _is_dash(text: str) -> bool:
    return text.strip() in set(DASHES)


def _cell(found: Occurrences, key: str) -> str:
    return f"{found.place.at(key)}: {quote(found.text)}"


def _other(found: Occurrences) -> str:
    return f"{quote(found.text)} on {found.place.line}"
