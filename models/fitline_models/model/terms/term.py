"""A term: one factor, or the product of two."""

from dataclasses import dataclass, replace

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.factors.blank import Blank
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.integers import Integers
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.log import Log
from fitline_models.model.terms.factors.members import Members
from fitline_models.model.terms.factors.power import Power
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.factors.wave import Wave

AnyFactor = Power | Log | Blank | Wave | Curve | Levels | Calendar | Integers | Members | Season | Holiday


@stored_as("Term")
@dataclass(frozen=True)
class Term:
    """It has a column, and a coefficient, for each pair of its factors' columns."""

    factors: tuple[AnyFactor, ...]

    @staticmethod
    def of(*factors: AnyFactor) -> "Term":
        return Term(factors)

    @property
    def features(self) -> tuple[int, ...]:
        """Places in `Encoder.features`."""
        return tuple(dict.fromkeys(factor.feature for factor in self.factors))

    @property
    def key(self) -> frozenset[tuple[AnyFactor, int]]:
        """The same for terms that are one in the data's own units: whatever their factors' order and centring."""
        factors = [replace(each, centred=True) if isinstance(each, Power | Log) else each for each in self.factors]
        return frozenset((each, factors.count(each)) for each in factors)

    @property
    def is_straight(self) -> bool:
        """Whether it is just a number."""
        return self.factors == (Power(self.factors[0].feature),)

    @property
    def is_plain(self) -> bool:
        """Whether a plain line could have it: a number or a category, alone."""
        return self.is_straight or (len(self.factors) == 1 and isinstance(self.factors[0], Levels))

    @property
    def has_table(self) -> bool:
        """Whether its coefficient depends on the row."""
        return any(factor.use != "multiply" for factor in self.factors)
