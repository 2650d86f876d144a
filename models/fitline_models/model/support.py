"""Describes the region that the training rows cover, beyond each feature's own range."""

from dataclasses import dataclass

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.features import Column
from fitline_models.model.terms.term import Term

PROBES = 2  # Directions kept for each gap. A row that is off the data can miss one by chance, but hardly two.


@stored_as("Gaps")
@dataclass(frozen=True, eq=False)
class Gaps:
    """Holds the null space: mixes of terms that never varied in training, such as the difference of twin columns.

    The rows say nothing of what happens where one differs: other coefficients fit them as well, and predict otherwise.
    """

    terms: tuple[Term, ...]
    mixes: Floats  # [1 + the terms' columns, PROBES for each gap]. In training they were 0; 1 is a standard deviation.
    features: tuple[tuple[str, ...], ...]  # By gap.


@stored_as("Support")
@dataclass(frozen=True, eq=False)
class Support:
    low: float  # Of the target.
    high: float
    weight: Column | None
    mean_weight: float
    gaps: Gaps | None
