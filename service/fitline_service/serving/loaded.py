"""A version that is ready to serve, and what each kind of request costs it."""

from functools import cached_property

from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.intervals.methods import student_t
from fitline_models.model.version import Version


class LoadedModel(Predictor):
    def __init__(self, version: Version) -> None:
        super().__init__(version)
        self._steps = max(1, len(self.model.encoder.numbers) + len(self.model.linear.entries.owners))

    @cached_property
    def plain_numbers(self) -> tuple[str, ...] | None:
        """The features' names, if rows hold only numbers, and no value stands for a missing one."""
        features = self.model.features
        plain = all(each.kind == "number" and not each.spelling.missing_numbers for each in features)
        return tuple(each.name for each in features) if plain and not self.optional_columns else None

    @cached_property
    def explanation_bytes(self) -> int:
        """About how long one row's contributions are in JSON, where each repeats its name."""
        return sum(len(name.encode()) + 24 for name in self.model.encoder.parts)

    def work_for_a_row(self, asked: PredictOptions) -> int:
        """About how many multiplications it takes."""
        passes = 1 + 4 * asked.explain
        if asked.interval is not None and (spread := student_t(self.version.fit.uncertainty)):
            passes += spread.factor.shape[1]
        return self._steps * passes
