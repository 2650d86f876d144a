"""Defines what every factor provides. The design matrix, names, contributions and exports all follow from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.terms.expression import Expression, evaluate

Reader = Callable[[Floats, Floats], Floats]  # From filled and raw numbers, a column for each factor, to readings.


@dataclass(frozen=True)
class Factor:
    """Makes one number of a feature's value, its *reading*, which a term uses in one of three ways:

    - `multiply`: the reading is the factor's only column;
    - `look_up`: it is the index of a slot in the term's table;
    - `interpolate`: it is a position between two slots.

    Methods take the feature, as its profile differs between the fits that share a list of terms.
    """

    use: ClassVar[Literal["multiply", "look_up", "interpolate"]] = "multiply"
    feature: int  # Its place in `Encoder.features`.

    def names(self, feature: Any) -> tuple[str, ...]:
        """Returns a name for each of its columns."""
        raise NotImplementedError

    def width(self, feature: Any) -> int:
        """Returns its number of columns. A kind with very many counts them without naming them."""
        return len(self.names(feature))

    def expression(self, feature: Any) -> Expression | None:
        """Returns the expression that gives its reading, or None for a category, whose reading is its code."""
        raise NotImplementedError

    def table(self, feature: Any, coefficients: Floats) -> Floats:
        """Converts a row of `coefficients` for each column to a row for each slot."""
        return coefficients

    def usual(self, feature: Any) -> float:
        """Returns the reading of an average row, from which contributions are measured."""
        mean = np.array(feature.mean)
        return float(evaluate(self.expression(feature) or 0.0, mean, mean))

    def expansion(self, feature: Any) -> Iterator[tuple[Self | None, Fraction]]:
        """Yields the summands of this factor in the data's own units, where None stands for 1."""
        yield self, Fraction(1)

    @property
    def cycle(self) -> str | None:
        """Returns `yearly`, `weekly` or `daily`, for a factor that repeats."""
        return None

    @property
    def event(self) -> str | None:
        """Returns the name of the special days that it picks out, such as a holiday's."""
        return None

    @classmethod
    def reader(cls, factors: Sequence[Self], features: Sequence[Any]) -> Reader:
        """Reads several factors of this kind. A kind may do that faster, but to the same result."""
        expressions = [factor.expression(feature) or 0.0 for factor, feature in zip(factors, features, strict=True)]
        return lambda filled, raw: np.array(list(map(evaluate, expressions, filled.T, raw.T)), float).T
