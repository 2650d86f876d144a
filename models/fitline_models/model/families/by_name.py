"""The loss that `--loss` and `--quantile` name."""

from fitline_models.core.arrays import Floats
from fitline_models.model.families.huber import Huber
from fitline_models.model.families.loss import Loss
from fitline_models.model.families.pinball import ABSOLUTE, Pinball
from fitline_models.model.families.poisson import Poisson
from fitline_models.model.families.squared import Squared
from fitline_models.model.recipe import LossName, Recipe


def loss_named(name: LossName, quantile: float | None = None) -> Loss:
    """Huber's bend is still to be found."""
    share = quantile or 0.5
    losses: dict[LossName, Loss] = {
        "squared": Squared(),
        "absolute": ABSOLUTE,
        "huber": Huber(),
        "quantile": Pinball(share, 1 - share),
        "poisson": Poisson(),
    }
    return losses[name]


def loss_of(recipe: Recipe, residuals: Floats | None = None) -> Loss:
    """The loss to judge a fit by. Huber's bend comes from `residuals`; where it has none, it is the absolute loss."""
    if recipe.loss != "huber":
        return loss_named(recipe.loss, recipe.quantile)
    huber = Huber(0.0) if residuals is None else Huber.around(residuals)
    return huber if huber.bend else ABSOLUTE
