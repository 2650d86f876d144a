"""A version that is ready to serve, and what each kind of request costs it."""

from functools import cached_property

from fitline_models.predict.intervals import StudentT
from fitline_models.predict.prediction import PredictOptions, Predictor
from fitline_models.predict.records import RecordReader
from fitline_models.version.version import Version


class LoadedModel(Predictor):
    def __init__(self, version: Version) -> None:
        super().__init__(version)
        self._steps = max(1, len(self.model.encoder.groups))

    @cached_property
    def reader(self) -> RecordReader:
        return RecordReader(self.model.features)

    @cached_property
    def scoring_reader(self) -> RecordReader:
        return RecordReader(self.model.features, self.version.fit.record.target)

    @cached_property
    def plain_numbers(self) -> tuple[str, ...] | None:
        """The features' names, if each is a number and no value of it stands for a missing one."""
        features = self.model.features
        plain = all(each.kind == "number" and not each.spelling.missing_numbers for each in features)
        return tuple(each.name for each in features) if plain else None

    @cached_property
    def explanation_bytes(self) -> int:
        """About how long one row's contributions are in JSON, where each repeats its feature's name."""
        return sum(len(feature.name.encode()) + 24 for feature in self.model.features)

    def work_for_a_row(self, asked: PredictOptions) -> int:
        """About how many multiplications it takes."""
        passes = 1 + 4 * asked.explain
        if asked.interval is not None and isinstance(spread := self.version.fit.uncertainty, StudentT):
            passes += spread.factor.shape[1]
        return self._steps * passes
