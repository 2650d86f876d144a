"""Takes a table of data to a prediction API.

fitline.train("homes.csv", target="price", name="price")
fitline.load("price").predict([{"area": 80, "city": "Oslo"}])
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fitline_models.core.errors import (
    ConflictError,
    DivergedError,
    FitlineError,
    InputError,
    InvalidValuesError,
    NotFoundError,
    StoreError,
    TooLargeError,
    UnreadableError,
)

__all__ = [
    "ConflictError",
    "DivergedError",
    "FitlineError",
    "FitlineWarning",
    "GradientDescentRegressor",
    "InputError",
    "InvalidValuesError",
    "NotFoundError",
    "Predictions",
    "Scored",
    "StoreError",
    "StoredModel",
    "TooLargeError",
    "UnreadableError",
    "__version__",
    "load",
    "retrain",
    "train",
]

# These names load on first use: every command imports this package, and most need few of them.
_HOMES = {
    "FitlineWarning": "fitline.api.results",
    "GradientDescentRegressor": "fitline_trainer.estimator.regressor",
    "Predictions": "fitline.api.results",
    "Scored": "fitline.api.results",
    "StoredModel": "fitline.api.model",
    "load": "fitline.api.model",
    "retrain": "fitline.api.training",
    "train": "fitline.api.training",
}

if TYPE_CHECKING:
    from fitline.api.model import StoredModel, load
    from fitline.api.results import FitlineWarning, Predictions, Scored
    from fitline.api.training import retrain, train
    from fitline_trainer.estimator.regressor import GradientDescentRegressor

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("fitline")
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
