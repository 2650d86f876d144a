"""Looks up a loss by its name. A new family needs a file beside this one, and its name in `LossName` and `LOSSES`."""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol

from fitline_models.core.arrays import Floats
from fitline_models.model.families.gamma import Gamma
from fitline_models.model.families.huber import Huber
from fitline_models.model.families.logistic import Logistic
from fitline_models.model.families.loss import Family, Loss
from fitline_models.model.families.pinball import ABSOLUTE, Pinball
from fitline_models.model.families.poisson import Poisson
from fitline_models.model.families.squared import Squared
from fitline_models.model.families.tweedie import Tweedie

LossName = Literal["auto", "squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie", "logistic"]


class LossOptions(Protocol):
    """Lists the options that name a loss, as a recipe holds them."""

    @property
    def loss(self) -> str: ...

    @property
    def quantile(self) -> float | None: ...

    @property
    def tweedie_power(self) -> float | None: ...


LOSSES: Mapping[str, Callable[[LossOptions], Loss]] = {
    "squared": lambda _: Squared(),
    "absolute": lambda _: ABSOLUTE,
    "huber": lambda _: Huber(),
    "quantile": lambda options: Pinball(options.quantile or 0.5, 1 - (options.quantile or 0.5)),
    "poisson": lambda _: Poisson(),
    "gamma": lambda _: Gamma(),
    "tweedie": lambda options: Tweedie(options.tweedie_power or 1.5),
    "logistic": lambda _: Logistic(),
}


def loss_named(options: LossOptions) -> Loss:
    """Returns the loss to minimise. Huber's bend is yet to be found, and `auto` is squared until the target is seen."""
    return LOSSES["squared" if options.loss == "auto" else options.loss](options)


def family_of(options: LossOptions) -> Family | None:
    """Returns the loss if it is a family with a log or logit link."""
    return loss if isinstance(loss := loss_named(options), Family) else None


def loss_of(options: LossOptions, residuals: Floats | None = None) -> Loss:
    """Returns the loss to judge a fit by. Huber's bend comes from `residuals`; with none, it is the absolute loss."""
    if not isinstance(loss := loss_named(options), Huber):
        return loss
    huber = Huber(0.0) if residuals is None else Huber.around(residuals)
    return huber if huber.bend else ABSOLUTE
