"""Which columns cannot help, and why."""

import re
from collections.abc import Mapping
from typing import Literal

from fitline_models.errors import InputError
from fitline_models.terms.features import Column
from fitline_models.text import listing, quote
from fitline_models.version.recipe import Recipe
from fitline_trainer.intake.profile import Plan, Profile
from fitline_trainer.intake.roles import Roles
from fitline_trainer.intake.spread import MAX_LABELS
from fitline_trainer.intake.vocabulary import Vocabulary

Reason = Literal["empty", "constant", "identifier", "free text", "too many labels"]
REASONS: dict[Reason, str] = {
    "empty": "no values",
    "constant": "only one value",
    "identifier": "a row counter or identifier",
    "free text": "free text, different in most rows",
    "too many labels": f"text with more than {MAX_LABELS:,} different values",
}
FREE_TEXT_LEVELS = 50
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


class Selector:
    def __init__(
        self, recipe: Recipe, headers: Mapping[str, str], profile: Profile, vocabularies: Mapping[str, Vocabulary]
    ) -> None:
        self._recipe, self._headers = recipe, headers
        self._profile, self._vocabularies = profile, vocabularies

    def skipped(self, table: str, plan: Plan, roles: Roles) -> dict[str, Reason]:
        """The candidates to leave out. At least one remains."""
        reasons = {each.name: reason for each in plan.candidates if (reason := self._reason(each))}
        if roles.named:
            for key, reason in reasons.items():
                if reason == "too many labels" or (reason == "empty" and not roles.earlier):
                    raise InputError(
                        f"{table}, column {quote(key)} cannot be a feature: it holds {REASONS[reason]}. Leave it out."
                    )
            return {}
        if len(reasons) < len(plan.candidates):
            return reasons
        numbers = {each.name for each in plan.candidates if each.kind == "number"}
        for spared in (
            {key for key in numbers if reasons[key] == "identifier"},
            {key for key in reasons if reasons[key] == "constant"},
        ):
            if spared:
                return {key: reason for key, reason in reasons.items() if key not in spared}
        why = listing([f"{quote(key)} holds {REASONS[reason]}" for key, reason in reasons.items()])
        raise InputError(f"{table} has no column that can help: {why}. Add one, or name one with --feature.")

    def _reason(self, column: Column) -> Reason | None:
        key, rows = column.name, self._profile.used
        hint = header_hint(self._headers[key])
        if column.kind == "category":
            return self._reason_of_category(key, hint == "identifier")
        span = self._profile.spans[key]
        low, high = span.ends
        if span.missing == rows:
            return "empty"
        if low == high:  # Without an intercept, a column of ones is the user's own.
            return None if self._recipe.no_intercept and low else "constant"
        distinct = key in self._profile.distinctness and self._profile.distinctness[key].sample is not None
        if distinct and (hint == "identifier" or high - low < self._profile.read):
            return "identifier"
        return None

    def _reason_of_category(self, key: str, says_identifier: bool) -> Reason | None:
        if key not in self._vocabularies:
            return "too many labels"
        vocabulary = self._vocabularies[key]
        levels, filled = len(vocabulary.labels), self._profile.used - vocabulary.missing
        if len(vocabulary.values) == 1:
            return "constant" if levels else "empty"
        if says_identifier and levels == self._profile.used:
            return "identifier"
        return "free text" if levels > FREE_TEXT_LEVELS and levels > filled / 2 else None
