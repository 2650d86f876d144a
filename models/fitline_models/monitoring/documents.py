"""Defines the documents that the routes and commands for true values and accuracy answer with."""

from typing import Literal, get_args

from fitline_models.core.documents import Document
from fitline_models.core.metrics import Tenth
from fitline_models.core.rows import ID_SEPARATOR

Period = Literal["day", "week", "month"]
ShownId = str | list[str]  # A list has a value for each id column.

PERIODS: tuple[Period, ...] = get_args(Period)


class ActualsReceipt(Document):
    """Counts what became of some true values. `rows` are the distinct ids, and `unmatched_ids` only the first few."""

    model: str
    rows: int
    matched: int
    unmatched: int
    new: int
    corrected: int
    unchanged: int
    withdrawn: int
    repeated: int
    blank: int
    unmatched_ids: list[ShownId]
    message: str


class LiveMetrics(Document):
    """Gives the errors in use. `bias` is the mean of prediction minus true value. The last three are a family's."""

    mae: float
    rmse: float
    mse: float
    r2: float | None
    bias: float
    deviance: float | None = None
    auc: float | None = None
    gini: float | None = None


class ExpectedError(Document):
    mae: float | None
    rmse: float | None
    deviance: float | None = None


class Figures(Document):
    """Scores the `rows` among the `predictions` that have a true value. `baseline` scores training's constant guess."""

    version: int
    predictions: int
    rows: int
    metrics: LiveMetrics | None
    baseline: LiveMetrics | None
    expected: ExpectedError


class RecentError(Document):
    """The version has decayed if its `deviance`, or else its `mae`, is above the `threshold`."""

    rows: int
    mae: float
    threshold: float
    deviance: float | None = None


class VersionAccuracy(Figures):
    """Scores one version. `tenths`, for the admin, compare true values with predictions, the lowest first."""

    live: bool
    candidate: bool
    recent: RecentError | None
    decayed: bool
    tenths: tuple[Tenth, ...] | None = None


class PeriodAccuracy(Figures):
    period: str


class PredictionDifference(Document):
    """Sums up the candidate's predictions minus the live version's, and the rows that it refused or dropped."""

    rows: int
    mean: float | None
    mean_absolute: float | None
    largest: float | None
    refused: int
    dropped: int


class CandidateAccuracy(Document):
    """Compares both versions on the `rows` that have a true value. Clients got its answer for `answered` ids."""

    version: int
    percent: float
    message: str
    difference: PredictionDifference
    rows: int
    metrics: LiveMetrics | None
    live_metrics: LiveMetrics | None
    better: Literal["candidate", "live"] | None
    answered: int


class ActualsCount(Document):
    """Values with no prediction before them, and those of rows that the version trained on, are not scored."""

    rows: int
    unmatched: int
    trained_on: int = 0


class JournalGap(Document):
    start: str
    end: str
    rows: int


class WorstMiss(Document):
    id: ShownId
    version: int
    prediction: float
    actual: float


class AccuracyReport(Document):
    """Reports accuracy, which is `judged` once true values suffice. Only the admin gets `worst`, and exact figures."""

    model: str
    target: str
    id: ShownId | None
    live_version: int | None
    as_of: str
    judged: bool
    decayed: bool
    message: str
    versions: list[VersionAccuracy]
    period: Period
    periods: list[PeriodAccuracy]
    candidate: CandidateAccuracy | None
    actuals: ActualsCount
    gaps: list[JournalGap]
    journal_error: str | None
    worst: list[WorstMiss] | None = None


def shown_id(id: str) -> ShownId:
    return id.split(ID_SEPARATOR) if ID_SEPARATOR in id else id
