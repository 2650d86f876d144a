"""scikit-learn's base classes if it is installed. They serve only its own tools, so nothing needs them otherwise."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = ["DataConversionWarning", "NotFittedError", "Regressor"]

if not TYPE_CHECKING and find_spec("sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import DataConversionWarning, NotFittedError

    class Regressor(RegressorMixin, BaseEstimator):
        """Parameters, cloning and tags."""

else:
    DataConversionWarning, NotFittedError = UserWarning, AttributeError

    class Regressor:
        """Nothing."""
