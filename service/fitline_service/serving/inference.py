"""Defines a version that is ready to serve, a request's options, and that version's work on the request."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any

import msgspec

from fitline_models.core.errors import InputError, TooLargeError
from fitline_models.core.rows import Rows
from fitline_models.core.text import quoted
from fitline_models.inference.answers import OrAverage, OrSkip
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor, Score
from fitline_models.model.intervals.methods import student_t
from fitline_models.model.version import Version
from fitline_service.serving.batching import DynamicBatch

MAX_COLUMNS = 20_000
MAX_VERSION = 999_999_999
MAX_WORK = 500_000_000  # Multiplications in one request: a few seconds at worst.
MAX_SKIPPED = 100_000  # A row of three bytes may earn three messages.

# Keys of a request's WSGI environment.
ROUTE = "fitline.route"  # The rule that matched, such as /models/<name>.
INFERENCE = "fitline.inference"
CLIENT_LEFT = "fitline.client_left"  # A function that says whether the client has disconnected.

DEFAULT_OPTIONS = PredictOptions()
_cached_options = lru_cache(maxsize=64)(PredictOptions)


class LoadedModel(Predictor):
    """Extends a predictor with the cost of a row, and with dynamic batching."""

    def __init__(self, version: Version) -> None:
        super().__init__(version)
        self._steps = max(1, len(self.model.encoder.numbers) + len(self.model.linear.entries.owners))
        for feature in self.model.encoder.categories:
            feature.code_of(None)  # Indexes the labels now, and not in the first request.
        self.warmed_up: set[Hashable] = set()  # The kinds of request whose imports and caches are in place.
        self._batch: DynamicBatch | None = None

    @cached_property
    def plain_numbers(self) -> tuple[str, ...] | None:
        """Returns the features' names, if rows hold only numbers, and no value stands for a missing one."""
        features = self.model.features
        plain = all(each.kind == "number" and not each.spelling.missing_numbers for each in features)
        return tuple(each.name for each in features) if plain and not self.optional_columns else None

    @cached_property
    def _explanation_work(self) -> int:
        """Estimates the work to explain a row. Names are repeated, and a byte of JSON costs about 8 multiplications."""
        return 8 * sum(len(name.encode()) + 24 for name in self.model.encoder.parts)

    def batched(self, rows: Rows, asked: PredictOptions) -> Callable[[], Prediction] | None:
        """Adds a single row with no options to the open batch, and returns the function that predicts it."""
        if len(rows) != 1 or asked != DEFAULT_OPTIONS:
            return None
        if not (self._batch and self._batch.is_open):
            self._batch = DynamicBatch()
        return partial(self._batch.predict, self, self._batch.add(rows))

    def work_for_a_row(self, asked: PredictOptions) -> int:
        """Estimates the multiplications that one row takes."""
        work = self._steps
        if asked.interval is not None and (spread := student_t(self.version.fit.uncertainty)):
            work += self._steps * spread.factor.shape[1]
        return work + 4 * self._steps + self._explanation_work if asked.explain else work


class Options(msgspec.Struct, frozen=True, gc=False, forbid_unknown_fields=True, kw_only=True):
    """Holds what a request to predict or score asks for, whether in its body or its query string."""

    model: str | None = None
    version: Annotated[int, msgspec.Meta(ge=1, le=MAX_VERSION)] | None = None
    unknown: OrAverage = "error"
    missing: OrAverage = "error"
    on_error: OrSkip = "error"
    interval: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    explain: bool = False
    columns: Annotated[list[str], msgspec.Meta(max_length=MAX_COLUMNS)] | None = None

    @property
    def asked(self) -> PredictOptions:
        return _cached_options(self.interval, self.explain, self.unknown, self.on_error, self.missing)


class ClientDisconnected(BaseException):
    """Ends a request whose client has left. It is no `Exception`, so that no error handler takes it for a failure."""


@dataclass(slots=True, eq=False)
class ModelCall:
    """Does one version's work on one request, within the limits, and keeps the results for monitoring."""

    model: LoadedModel
    requested: LoadedModel  # It differs from `model` when that is a candidate.
    max_rows: int
    follows_live: bool = True  # The request named no version, so a candidate may take part.
    content_length: str | None = None  # The header, as it was sent.
    client_left: Callable[[], bool] | None = None
    rows_asked: int = 0  # Even if they are then refused. A table comes in pieces, and the limits are on their sum.
    rows_answered: int = 0
    rows_skipped: int = 0
    predicted: list[tuple[Rows, Prediction]] = field(default_factory=list)  # One entry for each piece.
    replaced_by: "ModelCall | None" = None  # The candidate's, if the client got that answer instead.

    def read(self, records: Sequence[Any], columns: Sequence[str] | None = None) -> Rows:
        self.check_size(len(records))
        return self.model.reader.read(records, columns)

    def predict(
        self, rows: Rows, asked: PredictOptions = DEFAULT_OPTIONS, batched: Callable[[], Prediction] | None = None
    ) -> Prediction:
        self.rows_asked += len(rows)
        self.check_size(self.rows_asked, asked)
        prediction = batched() if batched else self.model.predict(rows, asked)
        self.observe(rows, prediction)
        return prediction

    def observe(self, rows: Rows, prediction: Prediction) -> None:
        """Keeps a prediction for monitoring. Neither argument may change afterwards."""
        if count := len(rows):
            self.predicted.append((rows, prediction))
            self._count(count, prediction.skipped)

    def score(self, rows: Rows, asked: PredictOptions = DEFAULT_OPTIONS) -> Score:
        self.rows_asked += len(rows)
        self.check_size(self.rows_asked, asked)
        score = self.model.score(rows, asked)
        self._count(len(rows), score.skipped)
        return score

    def as_predictor(self) -> Predictor:
        """Returns a predictor whose work goes through this object, for the functions that predict tables."""
        predictor = copy(self.model)
        predictor.predict, predictor.score = self.predict, self.score  # type: ignore[method-assign]
        return predictor

    def matrix_columns(self) -> list[str]:
        """Returns the names of a bare matrix's columns, which are the live version's features even for a candidate."""
        features = self.requested.model.features
        names = [each.name for each in features]
        if any(each.kind != "number" for each in features):
            raise InputError(f"This model has a category or a date, so its features go by name: {quoted(names)}.")
        return names

    def check_size(self, rows: int, asked: PredictOptions = DEFAULT_OPTIONS) -> None:
        """Refuses too many rows. A short row may stand for much work, so the body's size is not limit enough."""
        if rows > 1 and rows > (most := min(self.max_rows, max(1, MAX_WORK // self.model.work_for_a_row(asked)))):
            raise TooLargeError(
                f"A request of this kind may hold {most:,} rows for this model. "
                "Send them in several requests, or use: fitline predict"
            )

    def _count(self, rows: int, skipped: int) -> None:
        if self.client_left and self.client_left():
            raise ClientDisconnected
        self.rows_answered += rows - skipped
        self.rows_skipped += skipped
        if self.rows_skipped > MAX_SKIPPED:
            raise TooLargeError(
                f'More than {MAX_SKIPPED:,} rows are refused. Leave out "on_error" to see why, or use: fitline predict'
            )
