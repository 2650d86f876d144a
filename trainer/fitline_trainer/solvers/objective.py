"""Defines what to minimise, and what an optimizer returns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.families.loss import Loss
from fitline_models.model.families.pinball import Pinball
from fitline_models.model.families.squared import Squared
from fitline_trainer.solvers.gram import Standardisation

_LEAST_RIDGE = 1e-10  # On every standardised term of a fit with `ridge`: free terms may then repeat each other.

# How a fit was found, in the words that the summary shows.
CONJUGATE_GRADIENTS, MOMENTUM, NEWTON = "conjugate gradients", "gradient descent with momentum", "Newton steps"


@dataclass(frozen=True, eq=False)
class Penalty:
    """Adds Σ l1·|z| + ½·l2·z², where a coordinate with a sign of +1 or -1 may not take the other."""

    l1: Floats
    l2: Floats
    signs: Floats

    def value(self, z: Floats) -> float:
        return float(self.l1 @ np.abs(z) + 0.5 * (self.l2 * z) @ z)

    @cached_property
    def kinked(self) -> Mask:
        """Marks the coordinates in which the objective has a corner at 0."""
        return np.asarray((self.l1 > 0) | (self.signs != 0))

    @cached_property
    def _holds(self) -> tuple[Floats, Floats]:
        """Returns the ends of each coordinate's subdifferential at 0."""
        return np.where(self.signs > 0, -np.inf, -self.l1), np.where(self.signs < 0, np.inf, self.l1)

    def shrink(self, z: Floats, rate: float | Floats) -> Floats:
        """Takes the proximal step: towards 0 by rate·l1, stopping there exactly; and to 0 from a forbidden sign."""
        down, up = self._holds
        return z - np.minimum(np.maximum(z, rate * down), rate * up)

    def net_slope(self, slope: Floats, z: Floats) -> Floats:
        """Returns the smallest subgradient, given the smooth part's slope. It is 0 only at the optimum."""
        if not self.kinked.any():
            return slope
        return np.where(z == 0, -self.shrink(-slope, 1.0), slope + self.l1 * np.sign(z))

    def take(self, which: Mask) -> "Penalty":
        return Penalty(self.l1[which], self.l2[which], self.signs[which])


@dataclass(frozen=True, eq=False)
class Objective:
    """Adds to the mean loss  l1·‖β‖₁ + ½·l2·‖β‖²  on standardised terms, and  ½·Σ ridge·θ²  on the basis's own.

    `ridge` and `signs` have an entry for each term. `ridge` is stated for squared loss on the scaled target, and the
    solvers convert it, so that every loss is smoothed about as much.
    """

    loss: str = "squared"
    quantile: float | None = None
    l1: float = 0.0
    l2: float = 0.0
    ridge: Floats | None = None
    signs: Floats | None = None  # +1 for a coefficient that may not be negative, -1 for the opposite, otherwise 0.
    tweedie_power: float | None = None

    @cached_property
    def function(self) -> Loss:
        return loss_named(self)

    @property
    def pinball(self) -> Pinball | None:
        return self.function if isinstance(self.function, Pinball) else None

    @property
    def is_uniform(self) -> bool:
        """Tells whether the penalty is isotropic in the standardised terms, so that whitening applies."""
        return not self.l1 and self.ridge is None and self.signs is None

    @property
    def is_penalised(self) -> bool:
        return bool(self.l2) or not self.is_uniform

    @property
    def is_least_squares(self) -> bool:
        return self.function == Squared() and not self.is_penalised

    def for_target_over(self, scale: float) -> "Objective":
        """Returns the objective that has the same optimum once the target is divided by `scale`."""
        loss, coefficients = self.function.degree, int(self.function.link.is_identity)  # They shrink by these powers.
        l1, l2 = self.l1 / scale ** (loss - coefficients), self.l2 * scale ** (2 * coefficients - loss)
        return replace(self, l1=l1, l2=l2)

    def in_target_units(self, value: float, scale: float) -> float:
        return float(value) * scale * float(scale ** (self.function.degree - 1))

    def penalty(self, standard: Standardisation) -> Penalty:
        """Returns the penalty in standardised coordinates."""
        ones = np.ones_like(standard.spread)
        ridge = 0.0 if self.ridge is None else self.ridge[standard.used] / standard.spread**2 + _LEAST_RIDGE
        signs = 0 * ones if self.signs is None else self.signs[standard.used]
        return Penalty(self.l1 * ones, self.l2 * ones + ridge, signs)

    def allowed(self, theta: Floats) -> Floats:
        """Projects the parameters onto the allowed signs."""
        return theta if self.signs is None else np.where(np.append(0, self.signs) * theta < 0, 0.0, theta)


@dataclass(frozen=True)
class Solution:
    theta: Floats  # [intercept, coefficients], in the basis.
    objective: float
    converged: bool
    remainder: Floats | None = None  # What theta lacks of the optimum, when that is known to more digits.
    bend: float | None = None  # Huber's.
    learning_rate: float | None = None
    rule: str = NEWTON
    separated: Mask | None = None  # Beside the coefficients: those that have no finite optimum, so a prior holds them.
    last_step: Floats | None = None  # Where Newton's method would have gone next.
