"""Defines a version that is ready to serve, and its work on one request."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any
from wsgiref.types import WSGIEnvironment

from fitline_models.core.errors import TooLargeError
from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor, Score
from fitline_models.model.intervals.methods import student_t
from fitline_models.model.version import Version
from fitline_service.serving import served
from fitline_service.serving.batching import Cohort

MAX_WORK = 500_000_000  # Multiplications in one request: a few seconds at worst.
MAX_SKIPPED = 100_000  # A row of three bytes may earn three messages.
CLIENT_LEFT = "fitline.client_left"  # In a WSGI environment: a function that says whether the client has gone.

_PLAIN = PredictOptions()


class Abandoned(BaseException):
    """The client has left. It is no `Exception`, so that no error handler takes it for a failure."""


class LoadedModel(Predictor):
    """Adds to a predictor what a row costs it."""

    def __init__(self, version: Version) -> None:
        super().__init__(version)
        self._steps = max(1, len(self.model.encoder.numbers) + len(self.model.linear.entries.owners))
        for feature in self.model.encoder.categories:
            feature.code_of(None)  # Indexes the labels now, and not in the first request.
        self.answered: set[Hashable] = set()  # The kinds of request whose imports and caches are in place.
        self._cohort: Cohort | None = None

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
        """Adds a single row with no options to the open cohort, and returns the function that predicts it."""
        if len(rows.numbers) != 1 or asked != _PLAIN:
            return None
        if not (self._cohort and self._cohort.is_open):
            self._cohort = Cohort(self)
        return self._cohort.add(rows)

    def work_for_a_row(self, asked: PredictOptions) -> int:
        """Estimates the multiplications that one row takes."""
        work = self._steps
        if asked.interval is not None and (spread := student_t(self.version.fit.uncertainty)):
            work += self._steps * spread.factor.shape[1]
        return work + 4 * self._steps + self._explanation_work if asked.explain else work


class Run:
    """Does one version's work on one request, within the limits. It leaves the notes of `served` for monitoring.

    `live` is the version that the request chose. It differs from `model` in a candidate's run.
    """

    __slots__ = ("_max_rows", "_rows", "live", "model", "notes")

    def __init__(self, model: LoadedModel, live: LoadedModel, notes: WSGIEnvironment, max_rows: int) -> None:
        self.model, self.live, self.notes, self._max_rows = model, live, notes, max_rows
        self._rows = 0  # A table comes in pieces, and the limits are on their sum.

    def read(self, records: Sequence[Any], columns: Sequence[str] | None = None) -> Rows:
        self.check_size(len(records))
        return self.model.reader.read(records, columns)

    def predict(
        self, rows: Rows, asked: PredictOptions = _PLAIN, batched: Callable[[], Prediction] | None = None
    ) -> Prediction:
        self.notes[served.ASKED] = self._rows = self._rows + len(rows.numbers)
        self.check_size(self._rows, asked)
        prediction = batched() if batched else self.model.predict(rows, asked)
        self.note(rows, prediction)
        return prediction

    def note(self, rows: Rows, prediction: Prediction) -> None:
        """Hands a prediction to monitoring. Neither argument may change afterwards."""
        if count := len(rows.numbers):
            self.notes.setdefault(served.PREDICTED, []).append((rows, prediction))
            self._count(count, prediction.skipped)

    def score(self, rows: Rows, asked: PredictOptions = _PLAIN) -> Score:
        self._rows += len(rows)
        self.check_size(self._rows, asked)
        score = self.model.score(rows, asked)
        self._count(len(rows), score.skipped)
        return score

    def restart(self) -> None:
        """Forgets the rows of a prediction that was refused."""
        self._rows = 0

    def check_size(self, rows: int, asked: PredictOptions = _PLAIN) -> None:
        """Refuses too many rows. A short row may stand for much work, so the body's size is not limit enough."""
        if rows > 1 and rows > (most := min(self._max_rows, max(1, MAX_WORK // self.model.work_for_a_row(asked)))):
            raise TooLargeError(
                f"A request of this kind may hold {most:,} rows for this model. "
                "Send them in several requests, or use: fitline predict"
            )

    def _count(self, rows: int, skipped: int) -> None:
        notes = self.notes
        if CLIENT_LEFT in notes and notes[CLIENT_LEFT]():
            raise Abandoned
        notes[served.ROWS] = notes.get(served.ROWS, 0) + rows - skipped
        if skipped:
            notes[served.SKIPPED] = skipped = notes.get(served.SKIPPED, 0) + skipped
        if skipped > MAX_SKIPPED:
            raise TooLargeError(
                f'More than {MAX_SKIPPED:,} rows are refused. Leave out "on_error" to see why, or use: fitline predict'
            )


class Metered(Predictor):
    """Adapts a run for the functions that take a predictor, such as those for tables."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.model.version)
        self.predict, self.score = run.predict, run.score  # type: ignore[method-assign]
