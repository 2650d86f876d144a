"""Which kind of prediction interval a fit gets, and how often it held on rows that the fit had not seen."""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InvalidValuesError
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.holdout import draws
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.intervals.methods import Calibrated, NoInterval, Uncertainty, ends
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Block
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.evaluation.residual_bins import FEWEST_ROWS, Residuals, binned, suit_student
from fitline_trainer.evaluation.scoring import HoldoutScore
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.validation.splitters import is_held_out

LEVEL = 0.9  # Of the interval whose coverage is recorded.
_OVERFITTED = 1.25  # If held-out residuals are this much larger, the fitted rows' say little about their shape.
_LEVERAGE_WORK = 2e8  # Multiplications spent on the leverage of held-out rows.
_NO_FREEDOM = "This version has a parameter for every row, so nothing measures its noise. Add rows."
_YES_OR_NO = "This version predicts the probability of a yes or no, which is all there is to say of its uncertainty."
_NOTHING_HELD_OUT = (
    "This version is not plain least squares, so its intervals come from held-out rows, and it has none. "
    "Train it on more rows, with a --test-size above 0."
)


@dataclass(frozen=True, eq=False)
class Calibration:
    uncertainty: Uncertainty
    coverage: float | None  # Of held-out rows, by intervals at `LEVEL` that were made without them.


def calibrate(
    result: FitResult, inference: Inference | None, sample: Block, unseen: HoldoutScore | None, recipe: Recipe
) -> Calibration:
    """`sample` is of all the rows, and `inference` is there if the fit is plain least squares."""
    if result.model.link.function == "logit":
        return Calibration(NoInterval(_YES_OR_NO), None)
    gram = result.problem.gram
    calibrator = _Calibrator(
        recipe, gram.weight / gram.rows, sample.target.min() >= 0, not result.model.link.is_identity
    )
    with np.errstate(all="ignore"):
        seen = sample.take(~is_held_out(unseen.holdout, sample)) if unseen else sample
        if inference:
            coverage = calibrator.least_squares_coverage(unseen, seen) if unseen else None
            return Calibration(calibrator.least_squares(result.model, inference, sample), coverage)
        if result.is_exact_least_squares or unseen is None:
            return Calibration(NoInterval(_NO_FREEDOM if result.is_exact_least_squares else _NOTHING_HELD_OUT), None)
        return calibrator.from_held_out(unseen.result.model, seen, unseen.sample)


@dataclass(frozen=True)
class _Calibrator:
    recipe: Recipe
    mean_weight: float
    never_negative: bool
    log: bool

    def least_squares(self, model: Model, inference: Inference, seen: Block) -> Uncertainty:
        """Student's t, unless the rows show that it misses. The fit has shrunk its own residuals by a known ratio."""
        student = inference.uncertainty
        if self.recipe.errors == "classical" or min(len(seen.rows), student.freedom) < FEWEST_ROWS:
            return student
        residuals = self._residuals(model, seen).times(np.sqrt(inference.problem.rows / student.freedom))
        exact = student.sigma <= 1e-9 * inference.problem.basis.target.scale  # What is left is rounding.
        if exact or (self.recipe.errors == "auto" and suit_student(residuals, student.sigma)):
            return student
        return replace(binned(residuals, self.never_negative and not self.log), student=student)

    def least_squares_coverage(self, unseen: HoldoutScore, seen: Block) -> float | None:
        result = unseen.result
        if (inference := Inference.of(result, result.problem.gram.mean_square(result.solution.theta))) is None:
            return None
        rows = max(FEWEST_ROWS, int(_LEVERAGE_WORK / (1 + inference.factor.size)))
        held = unseen.sample.take(np.argsort(_lots(unseen.sample))[:rows])
        return float(self._inside(self.least_squares(result.model, inference, seen), result.model, held).mean())

    def from_held_out(self, model: Model, seen: Block, held: Block) -> Calibration:
        """Each fifth of the held-out rows is tested with intervals made from the others."""
        fitted, unseen = self._residuals(model, seen), self._residuals(model, held)
        uncertainty, folds = self._conformal(fitted, unseen), np.argsort(np.argsort(_lots(held))) % 5
        try:
            inside = [
                self._inside(self._conformal(fitted, unseen.take(folds != fold)), model, held.take(folds == fold))
                for fold in np.unique(folds)
            ]
        except InvalidValuesError:  # Too few rows for such an interval.
            return Calibration(uncertainty, None)
        return Calibration(uncertainty, float(np.concatenate(inside).mean()))

    def _conformal(self, fitted: Residuals, unseen: Residuals) -> Uncertainty:
        """The held-out rows give the size of the errors. The fitted ones, being more, help with their shape."""
        roots = loss_named(self.recipe).root_scale
        growth = unseen.typical / fitted.typical if fitted.typical else np.inf
        pool = fitted.times(max(1.0, growth)) + unseen if growth < _OVERFITTED else unseen
        if self.recipe.errors != "classical" and len(pool.values) >= FEWEST_ROWS:
            return replace(binned(pool, self.never_negative and not self.log), roots=roots)
        centre = float(np.median(fitted.values / fitted.root_weights)) if self.recipe.loss == "quantile" else 0.0
        return Calibrated(centre, np.sort(np.abs(unseen.values - centre * unseen.root_weights)), roots)

    def _residuals(self, model: Model, block: Block) -> Residuals:
        linear = model.sum_of_terms(block.rows)
        if loss_named(self.recipe).root_scale:
            values = np.sqrt(block.target) - np.exp(linear / 2)
        else:
            values = model.link.linear(block.target) - linear
        roots = np.sqrt(self._weights(block))
        zeros = (block.target == 0) & self.never_negative
        return Residuals(
            linear,
            np.clip(np.nan_to_num(values * roots, nan=1e300), -1e300, 1e300),
            roots,
            block.target < model.link.prediction(linear),
            zeros,
        )

    def _weights(self, block: Block) -> Floats:
        return np.ones(len(block.rows)) if block.weights is None else block.weights / self.mean_weight

    def _inside(self, uncertainty: Uncertainty, model: Model, block: Block) -> Floats:
        classical = self.recipe.errors == "classical"
        weights = 1.0 if classical else self._weights(block)
        rows = Encoded.of(model, block.rows.numbers, model.encoder.codes(block.rows), weights)
        lower, upper = ends(uncertainty, LEVEL, rows, self.never_negative and not classical)
        slack = 1e-9 * np.abs(block.target).max()  # An exact fit misses by rounding alone.
        return np.asarray((lower - slack <= block.target) & (block.target <= upper + slack), float)


def _lots(block: Block) -> Floats:
    return draws(block.keys, 0, "calibration")
