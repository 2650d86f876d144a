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
if TYPE_CHECKING:
    from fitline.api import FitlineWarning, Predictions, Scored, StoredModel, load, retrain, train
    from fitline_trainer.estimator import GradientDescentRegressor

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("fitline")
        if name == "GradientDescentRegressor":
            return import_module("fitline_trainer.estimator").GradientDescentRegressor
        if name in __all__:
            return getattr(import_module("fitline.api"), name)
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
