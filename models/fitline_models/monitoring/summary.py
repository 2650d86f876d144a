"""Holds the errors that result from joining the journal to the true values, and tests them for decay."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

import msgspec

from fitline_models.core.comparison import BLOCK, DRIFT, log_ratio_error, recorded_errors
from fitline_models.core.metrics import Errors, Metrics, Tenth
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import Expectation, Gap, Shadowed, microseconds
from fitline_models.monitoring.segments import ModelPaths
from fitline_models.registry.store import ModelState, Store
from fitline_models.registry.store.codec import UnusableError

MIN_SCORED_ROWS = 20  # To judge anything, or to show a reader any figure.
RECENT_ROWS = 300  # The latest days that hold this many true values are judged, so that the past dilutes nothing.
TRAINING_ROWS_FOLDER = "trained"
SUMMARY_KEY = "accuracy.json"


class ScoreSums(msgspec.Struct, frozen=True):
    """Holds sums over some predictions. All but the first are over those that have a true value."""

    predictions: int = 0
    errors: Errors = Errors()
    baseline: Errors = Errors()  # Of the version's constant guess.
    losses: Errors = Errors()  # `mae` is the mean of `Expectation.losses`. Empty if training expected nothing.
    constant_loss: float = 0.0  # These two are sums, weighted as `losses` is.
    expected_loss: float = 0.0

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        return ScoreSums(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Day(msgspec.Struct, frozen=True):
    """Scores what one version predicted on one day, in the shadow or not."""

    day: int  # Since 1970, in UTC.
    version: int
    shadow: bool
    scores: ScoreSums


class Ranks(msgspec.Struct, frozen=True):
    """Holds a family's measures that do not add up over days."""

    metrics: Metrics
    tenths: tuple[Tenth, ...] | None


class Miss(msgspec.Struct, frozen=True):
    id: str
    version: int
    prediction: float
    actual: float


@dataclass(frozen=True)
class Decay:
    """Compares a mean loss with what training expected of the same rows."""

    scores: ScoreSums
    expected: float
    threshold: float
    by_deviance: bool

    @property
    def decayed(self) -> bool:
        return self.scores.losses.mae > self.threshold


class Summary(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    made: int = 0  # When, in microseconds.
    took: int = 0
    inputs: tuple[str, str, str] = ("", "", "")  # Digests of the true values, of the journal, and of all else.
    secret: str = ""  # It lasts, and no reader can guess it.
    expectations: dict[int, Expectation] = {}
    days: list[Day] = []
    ranks: dict[int, Ranks] = {}
    shadowed: Shadowed | None = None
    paired: tuple[ScoreSums, ScoreSums] = ScoreSums(), ScoreSums()  # Live's and the candidate's, on the same rows.
    excess: Errors = Errors()  # `paired_losses` of the candidate over the live version.
    actuals: int = 0
    unmatched: int = 0
    trained_on: int = 0
    worst: list[Miss] = []
    gaps: list[Gap] = []
    damaged: list[str] = []

    @property
    def backing_off(self) -> bool:
        """Tells whether the join took over two seconds, and less than twenty times as long has passed since."""
        return self.took > 2e6 and microseconds() < self.made + 20 * self.took

    def days_of(self, version: int | None) -> list[Day]:
        return [day for day in self.days if day.version == version]

    def decay(self, days: Iterable[Day]) -> Decay | None:
        """Tests whether the latest loss is clearly and materially above training's, if there are enough rows."""
        known = sorted((day for day in days if day.scores.losses.rows), key=attrgetter("day", "version"), reverse=True)
        by_deviance = bool(known) and self.expectations[known[0].version].deviance is not None
        scores, noise = ScoreSums(), 0.0
        for _, same_day in groupby(known, attrgetter("day")):
            for day in same_day:
                if ((by := self.expectations[day.version]).deviance is not None) == by_deviance:
                    scores, noise = scores + day.scores, noise + day.scores.losses.rows / by.rows
            if scores.losses.rows >= RECENT_ROWS:
                break
        if (losses := scores.losses).rows < MIN_SCORED_ROWS:
            return None
        if not by_deviance:  # One wild true value must not widen the allowance without limit, and so hide the rest.
            losses = replace(losses, rmse=min(losses.rmse, 3 * losses.mae))
        # An exact fit expects no error at all. A millionth of the constant guess's is still none.
        expected = max(scores.expected_loss, 1e-6 * scores.constant_loss) / losses.weight
        error = log_ratio_error(losses, recorded_errors(expected, math.ceil(losses.rows / noise)))
        return Decay(scores, expected, expected * max(DRIFT, math.exp(min(BLOCK.z * error, 99))), by_deviance)

    def verdict(self, live: int | None) -> tuple[Decay | None, bool]:
        """Returns the model's decay, and whether it rests on the live version alone.

        True values come late, so a model that is retrained every night has few or none for its live version. Until
        it has enough, every answer that clients were given is judged, whichever version gave it.
        """
        own, served = self.decay(self.days_of(live)), [d for d in self.days if d.version == live or not d.shadow]
        others = any(day.scores.losses.rows for day in served if day.version != live)
        alone = not others or bool(own and own.scores.losses.rows >= RECENT_ROWS)
        return own if alone else self.decay(served), alone


def total(days: Iterable[Day]) -> ScoreSums:
    return sum((day.scores for day in days), ScoreSums())


def watched_version(store: Store, state: ModelState) -> Version:
    """Returns the version that names the id and the target: the live one, unless only a later one has an id."""
    live = store.load(state.name, state.live or state.versions[-1])
    later = state.candidate.version if state.candidate else state.versions[-1]
    if not live.fit.record.id_columns and later != live.number:
        with suppress(UnusableError):
            if (other := store.load(state.name, later)).fit.record.id_columns:
                return other
    return live


def stored_summary(paths: ModelPaths) -> Summary | None:
    try:
        return msgspec.json.decode(paths.store.objects.get(paths.key(SUMMARY_KEY)) or b"", type=Summary)
    except msgspec.DecodeError:  # It is damaged, or another release's, and can always be made again.
        return None
