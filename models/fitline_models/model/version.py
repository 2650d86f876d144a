"""Defines everything that training produces, and the numbered version that the store makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.errors import Remedy
from fitline_models.core.rows import Rows
from fitline_models.core.tags import stored_as
from fitline_models.model.holdout import Holdout
from fitline_models.model.intervals.methods import Uncertainty
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Record
from fitline_models.model.series import Timeline
from fitline_models.model.terms.features import Column, source_columns
from fitline_models.model.terms.term import Term

PROBES = 2  # Directions kept for each gap. A row that is off the data can miss one by chance, but hardly two.


@stored_as("Evaluation")
@dataclass(frozen=True, eq=False)
class Evaluation:
    """Holds the fit that saw none of the held-out rows. Versions are compared by these."""

    model: Model
    holdout: Holdout
    r2_error: float | None  # The standard error of `metrics.test.r2`.


@stored_as("Step")
@dataclass(frozen=True)
class Step:
    """Records where the descent stood after an epoch, in the data's own units. Epoch 0 is the start."""

    epoch: int
    loss: float
    bias: float
    weights: tuple[float, ...]  # Of the first terms, at most `MAX_STEP_WEIGHTS`.


MAX_STEP_WEIGHTS = 20


@stored_as("Histogram")
@dataclass(frozen=True)
class Histogram:
    """Records how training's values of a number, or its predictions, were spread."""

    edges: tuple[float, ...]
    shares: tuple[float, ...]  # One for each of the len(edges) + 1 bins, then one for missing values.

    def bins(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values, side="right"))


@stored_as("Reference")
@dataclass(frozen=True)
class Reference:
    """Holds the distributions that drift is measured from. Shares are of rows, whatever their weights."""

    rows: int  # How many training rows the shares were counted on.
    numbers: tuple[Histogram, ...]  # Beside `Encoder.numbers`.
    categories: tuple[tuple[float, ...], ...]  # Beside `Encoder.categories`, by code, `average` included.
    predictions: Histogram
    # For each number, each category and the prediction: `stability.swings` of its training rows.
    swings: tuple[tuple[float, ...], ...] = ()


@stored_as("Points")
@dataclass(frozen=True)
class Points:
    """Holds a bounded sample for the pictures. It is users' data, so it holds only what is plotted."""

    actual: tuple[float, ...]
    predicted: tuple[float, ...]
    outlier: tuple[bool, ...]
    # By feature name, and only for a model of one or two features. None is missing.
    values: dict[str, tuple[float | str | None, ...]]


@stored_as("Obstacle")
@dataclass(frozen=True)
class Obstacle:
    """Says why a table is not a series. The remedies together would make it one."""

    message: str
    remedies: tuple[Remedy, ...] = ()


@stored_as("Gaps")
@dataclass(frozen=True, eq=False)
class NullSpace:
    """Holds the null space: mixes of terms that never varied in training, such as the difference of twin columns.

    The rows say nothing of what happens where one differs: other coefficients fit them as well, and predict otherwise.
    """

    terms: tuple[Term, ...]
    mixes: Floats  # [1 + the terms' columns, PROBES for each gap]. In training they were 0; 1 is a standard deviation.
    features: tuple[tuple[str, ...], ...]  # By gap.


@stored_as("Support")
@dataclass(frozen=True, eq=False)
class Support:
    """Describes the region that the training rows cover, beyond each feature's own range."""

    low: float  # Of the target.
    high: float
    weight: Column | None
    mean_weight: float
    gaps: NullSpace | None


@stored_as("Fit")
@dataclass(frozen=True, eq=False)
class Fit:
    """Holds everything that one training produces."""

    record: Record
    model: Model
    constant: float  # The best guess that uses no feature.
    uncertainty: Uncertainty
    evaluation: Evaluation | None
    history: tuple[Step, ...]
    reference: Reference
    points: Points | None
    timeline: Timeline | None = None  # Of a series.
    support: Support | None = None
    obstacle: Obstacle | None = None
    cell_rows: Mapping[Term, Ints] = field(default_factory=dict)  # The training rows behind the table of effects.

    def explicit_recipe(self) -> Recipe:
        """Returns the recipe with the features and categories spelt out, so that any table gives the same ones."""
        recipe = self.record.recipe
        features = self.model.features[: -1 if recipe.exposure else None]
        categorical = tuple(each.name for each in features if each.kind == "category")
        return replace(recipe, feature=tuple(source_columns(features)), categorical=categorical)

    def exposure(self, rows: Rows) -> Floats | float:
        """Returns each row's exposure, or 1. The constant, the metrics and the uncertainty are for one unit of it."""
        if not self.record.recipe.exposure:
            return 1.0
        return np.where(np.isnan(rows.numbers[:, -1]), self.model.encoder.means[-1], rows.numbers[:, -1])


@stored_as("Version")
@dataclass(frozen=True, eq=False)
class Version:
    """Holds a fit under its model's name and its number in the store."""

    name: str
    number: int
    created_at: str  # UTC, such as 2027-01-05T09:30:00Z.
    fit: Fit
    identity: str = "1"  # Tells its model from a deleted one of the same name: the number of its first version.
