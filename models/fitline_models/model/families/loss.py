"""What every loss offers. `by_name.py` finds the one that a recipe asks for."""

from typing import ClassVar, Protocol

from fitline_models.core.arrays import Floats
from fitline_models.model.families.distribution import Distribution


class Loss(Protocol):
    """A function of each row's target and linear predictor. With `--log-target`, the target is the logarithm."""

    DEGREE: ClassVar[int]  # Targets and predictions k times as large give k^DEGREE times the loss.
    LOG_LINK: ClassVar[bool]  # Whether it predicts the target by exp(linear), not by linear itself.

    def value(self, target: Floats, linear: Floats) -> Floats:
        """Never negative, and 0 for a perfect prediction."""

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """The slope and the curvature, with respect to the linear predictor."""

    def typical_curvature(self, noise: float) -> float:
        """The mean curvature at the optimum, for a target of about 1 with normal noise of this standard deviation."""

    def best_constant(self, target: Distribution) -> float:
        """The prediction with the least loss among those that use no feature."""
