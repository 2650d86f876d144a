"""Defines a version that is ready to serve."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial

from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction, PredictOptions, Predictor
from fitline_models.model.intervals.methods import student_t
from fitline_models.model.version import Version
from fitline_service.serving.batching import Cohort

DEFAULT_OPTIONS = PredictOptions()


class LoadedModel(Predictor):
    """Extends a predictor with the cost of a row, and with dynamic batching."""

    def __init__(self, version: Version) -> None:
        super().__init__(version)
        self._steps = max(1, len(self.model.encoder.numbers) + len(self.model.linear.entries.owners))
        for feature in self.model.encoder.categories:
            feature.code_of(None)  # Indexes the labels now, and not in the first request.
        self.warmed_up: set[Hashable] = set()  # The kinds of request whose imports and caches are in place.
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
        if len(rows.numbers) != 1 or asked != DEFAULT_OPTIONS:
            return None
        if not (self._cohort and self._cohort.is_open):
            self._cohort = Cohort()
        return partial(self._cohort.predict, self, self._cohort.add(rows))

    def work_for_a_row(self, asked: PredictOptions) -> int:
        """Estimates the multiplications that one row takes."""
        work = self._steps
        if asked.interval is not None and (spread := student_t(self.version.fit.uncertainty)):
            work += self._steps * spread.factor.shape[1]
        return work + 4 * self._steps + self._explanation_work if asked.explain else work
