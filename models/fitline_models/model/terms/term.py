"""Defines a term, which is one factor or the product of two."""

from dataclasses import dataclass, replace

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Integers, Levels
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.factors.numeric import Blank, Log, Power, Wave
from fitline_models.model.terms.factors.recurring import Holiday, Season

AnyFactor = Power | Log | Blank | Wave | Curve | Levels | Calendar | Integers | SeriesKeys | Season | Holiday


@stored_as("Term")
@dataclass(frozen=True)
class Term:
    """Has a column, and a coefficient, for each pair of its factors' columns."""

    factors: tuple[AnyFactor, ...]

    @staticmethod
    def of(*factors: AnyFactor) -> "Term":
        return Term(factors)

    @property
    def features(self) -> tuple[int, ...]:
        """Returns its features' places in `Encoder.features`."""
        return tuple(dict.fromkeys(factor.feature for factor in self.factors))

    @property
    def key(self) -> frozenset[tuple[AnyFactor, int]]:
        """Returns a key that ignores the factors' order and centring, so that equivalent terms share it."""
        factors = self.with_centring(True).factors
        return frozenset((each, factors.count(each)) for each in factors)

    def with_centring(self, centred: bool) -> "Term":
        """Returns the term with its powers and logarithms centred, or not."""
        return Term(tuple(replace(f, centred=centred) if isinstance(f, Power | Log) else f for f in self.factors))

    @property
    def is_straight(self) -> bool:
        """Tells whether it is just a number."""
        return self.factors == (Power(self.factors[0].feature),)

    @property
    def is_plain(self) -> bool:
        """Tells whether a plain line could have it: a number or a category, alone."""
        return self.is_straight or (len(self.factors) == 1 and isinstance(self.factors[0], Levels))

    @property
    def has_table(self) -> bool:
        """Tells whether its coefficient depends on the row."""
        return any(factor.use != "multiply" for factor in self.factors)
