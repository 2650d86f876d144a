from fitline_models.losses.huber import Huber
from fitline_models.losses.loss import Loss
from fitline_models.losses.squared import Squared

__all__ = ["Huber", "Loss", "Squared"]
