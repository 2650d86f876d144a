"""Defines arithmetic on one feature's value, written once and then run by NumPy, SQL or ONNX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fitline_models.core.arrays import Floats

Operator = Literal["value", "blank", "add", "sub", "mul", "div", "mod", "floor", "log", "sin", "position"]


@dataclass(frozen=True)
class Expression:
    """Applies an operator to its arguments. `mod` is never negative. `position` takes a number and then rising knots:
    it is i at the i-th knot, straight between two, and flat outside them.
    """

    operator: Operator
    arguments: tuple["Expression | float", ...] = ()

    def __add__(self, other: "Expression | float") -> "Expression":
        return Expression("add", (self, other))

    def __sub__(self, other: "Expression | float") -> "Expression":
        return Expression("sub", (self, other))

    def __mul__(self, other: "Expression | float") -> "Expression":
        return Expression("mul", (self, other))

    def __truediv__(self, other: float) -> "Expression":
        return Expression("div", (self, other))

    def __mod__(self, other: float) -> "Expression":
        return Expression("mod", (self, other))

    def __floordiv__(self, other: float) -> "Expression":
        return Expression("floor", (self / other,))


VALUE = Expression("value")  # In the feature's own units, with its mean for a blank.
BLANK = Expression("blank")  # 1 where the value is missing, and otherwise 0.

_NUMPY: Mapping[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "mod": np.mod,
    "floor": np.floor,
    "log": np.log,
    "sin": np.sin,
    "position": lambda values, *knots: np.interp(values, knots, np.arange(len(knots))),
}


def evaluate(expression: Expression | float, filled: Floats, raw: Floats) -> Any:
    """Computes an expression with NumPy. `raw` has NaN where `filled` has the mean."""
    if not isinstance(expression, Expression):
        return expression
    if expression.operator == "value":
        return filled
    if expression.operator == "blank":
        return np.isnan(raw)
    return _NUMPY[expression.operator](*[evaluate(each, filled, raw) for each in expression.arguments])
