"""Defines what a version says about itself. That is small enough to list, and free of users' rows."""

from dataclasses import dataclass
from typing import Literal

from fitline_models.core.errors import Remedy
from fitline_models.core.metrics import Metrics, Tenth
from fitline_models.core.tags import stored_as
from fitline_models.core.text import fold
from fitline_models.model.recipe import OptimizerName, Recipe
from fitline_models.model.series import ScaledErrors, Series
from fitline_models.model.terms.features import Column, Kind

FindingCode = Literal[
    "underfitting",
    "overfitting",
    "nonlinear",
    "seasonal",
    "outliers",
    "collinear",
    "leakage",
    "separation",
    "not_converged",
    "missing_values",
    "column_skipped",
    "rows_dropped",
    "summed",
    "absent_rows",
    "negative_predictions",
]


@stored_as("Finding")
@dataclass(frozen=True)
class Finding:
    code: FindingCode
    message: str  # A sentence that names the columns or lines, and what to try.
    columns: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # The message's advice, where an option carries it out.


@stored_as("LevelSpread")
@dataclass(frozen=True)
class LevelSpread:
    """Summarises the effects of a category with many levels, on the coefficients' scale and without its labels."""

    levels: int
    deviation: float  # The root mean square over the rows.
    lowest: float
    lowest_rows: int
    highest: float
    highest_rows: int


@stored_as("FeatureSummary")
@dataclass(frozen=True)
class FeatureSummary:
    name: str
    kind: Kind
    nullable: bool
    pearson_r: float | None  # With the target. None for a category or a constant.
    effect: float | None  # Standard deviation of what it adds to the fit, over the target's. Signed for a slope.
    levels: tuple[str, ...] | None = None
    mean: float | None = None  # For a date, these three are days since 1970-01-01.
    low: float | None = None
    high: float | None = None
    spread: LevelSpread | None = None  # In place of `levels`, where those are many.


@stored_as("Scores")
@dataclass(frozen=True)
class Scores:
    train: Metrics
    test: Metrics | None
    baseline: Metrics | None
    latest: Metrics | None = None  # With a date feature: the latest rows, from a fit on the earlier ones.
    latest_baseline: Metrics | None = None
    coverage: float | None = None  # The share of held-out rows that fell inside their 90% interval.
    line: Metrics | None = None  # With --term auto: the plain line, on the same held-out rows.
    last_season: Metrics | None = None  # For a series: repeating the last season, on the same rows.
    scaled: ScaledErrors | None = None  # For a series.
    train_baseline: Metrics | None = None  # For a family: the best constant, on the training rows.
    tenths: tuple[Tenth, ...] | None = None  # For a family: of the held-out rows, or else of the training rows.
    cluster: str | None = None  # The column whose values were held out whole. Format 2 held out single rows.
    new_entities: dict[str, Metrics] | None = None  # By column: for a value that is new, where that is clearly worse.


@stored_as("RowCounts")
@dataclass(frozen=True)
class RowCounts:
    read: int
    used: int
    dropped: int
    held_out: int


@stored_as("Training")
@dataclass(frozen=True)
class Training:
    """Records how the descent went, and the values that `auto` options came to."""

    optimizer: OptimizerName
    epochs: int
    converged: bool
    objective: float | None
    degree: int
    l1: float
    l2: float
    learning_rate: float | None = None
    rule: str | None = None  # The update rule that ran. None where it was not recorded.
    errors: Literal["classical", "hc3", "newey_west", "cluster"] = "classical"  # Of the standard errors.
    log_scale: bool | None = None  # Whether the terms add up to a logarithm. None where the recipe alone says.
    mean_factor: float = 1.0  # What the exponential is multiplied by, so that it predicts the mean.


@stored_as("Estimate")
@dataclass(frozen=True)
class Estimate:
    """Holds one coefficient's standard error, 95% confidence interval and p-value."""

    standard_error: float | None
    low: float | None
    high: float | None
    p_value: float | None


@stored_as("Provenance")
@dataclass(frozen=True)
class Provenance:
    release: str  # Of Fitline.
    sources: tuple[str, ...]  # Names only: no folder, and no credentials.
    retrained_from: int | None = None
    distinct_rows: int | None = None  # Exact up to a few thousand, and within about 3% beyond.
    features_inherited: bool = False  # The recipe's features were written in by a retraining, not chosen by a user.


@stored_as("Record")
@dataclass(frozen=True)
class Record:
    """Describes a fit. Coefficients are in the data's own units, or those of log(target) for a log target."""

    target: Column
    features: tuple[FeatureSummary, ...]
    intercept: float
    coefficients: dict[str, float]
    intercept_estimate: Estimate | None
    estimates: dict[str, Estimate]  # Empty unless the loss is squared and there is no penalty.
    droppable: tuple[str, ...]  # Features that the lasso gave no effect at all.
    metrics: Scores
    rows: RowCounts
    training: Training
    findings: tuple[Finding, ...]
    recipe: Recipe
    fingerprint: str  # Of the usable rows, in any order.
    provenance: Provenance | None = None  # None in a version that 0.1.0 stored.
    series: Series | None = None
    effects_omit_pairs: bool = False  # Whether a feature's effect leaves out the products that it is in.

    @property
    def id_columns(self) -> tuple[str, ...]:
        """Returns the columns that name a row: a series' date and keys, unless --id names another."""
        own = (self.series.date, *self.series.keys) if self.series else ()
        return own if set(map(fold, own)).issuperset(map(fold, self.recipe.id)) else self.recipe.id

    @property
    def is_forecast(self) -> bool:
        """Tells whether the forecaster made it, which takes no steps of descent."""
        return bool(self.series and self.recipe.uses_forecaster and self.training.objective is None)
