"""Calibrates prediction intervals on out-of-fold residuals, and measures their coverage on held-out rows.

Least squares knows its out-of-fold residuals from its own, by a fixed ratio. Any other fit takes the holdout's.
"""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.comparison import DRIFT, ROUNDING
from fitline_models.core.errors import InvalidValuesError
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.holdout import draws
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.intervals.methods import Calibrated, NoInterval, StudentT, Uncertainty, ends
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Block
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.evaluation.residual_bins import FEWEST_ROWS, Residuals, binned, suit_student
from fitline_trainer.evaluation.scoring import HoldoutScore
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.validation.splitters import FOLDS, is_held_out, k_fold

LEVEL = 0.9  # Of the interval whose coverage is recorded.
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


@np.errstate(all="ignore")
def calibrate(
    result: FitResult, inference: Inference | None, sample: Block, unseen: HoldoutScore | None, recipe: Recipe
) -> Calibration:
    """Returns a fit's intervals. `sample` is of all the rows, and `inference` is there for plain least squares."""
    model, gram = result.model, result.problem.gram
    if model.link.function == "logit":
        return Calibration(NoInterval(_YES_OR_NO), None)
    calibrator = _Calibrator(model, recipe, gram.weight / gram.rows, sample.target.min() >= 0)
    if unseen is None or (result.is_exact_least_squares and not inference):
        reason = _NO_FREEDOM if result.is_exact_least_squares else _NOTHING_HELD_OUT
        return Calibration(calibrator.of_least_squares(inference, sample) if inference else NoInterval(reason), None)
    tested, fold = replace(calibrator, model=unseen.model), unseen.result
    seen, held = sample.take(~is_held_out(unseen.holdout, sample)), unseen.sample
    # Least squares knows nothing of new clusters. They are refused anyway, where each cluster has a coefficient.
    for_new_clusters = held.clusters is not None and all(each.name != recipe.cluster for each in model.features)
    if not inference or (
        for_new_clusters and recipe.errors != "classical" and unseen.errors.rmse > DRIFT * inference.uncertainty.sigma
    ):
        return tested.of_holdout(seen, held, k_fold(unseen.split.test.holding(held), FOLDS, recipe.seed).folds(held))
    coverage = None
    own = Inference.of(fold, fold.problem.gram.mean_square(fold.solution.theta))
    if own and (for_new_clusters or held.clusters is None):
        count = max(FEWEST_ROWS, int(2e8 / (1 + own.factor.size)))  # Each row's leverage takes that many products.
        held = held.take(np.argsort(draws(held.keys, 0, "calibration"))[:count])
        coverage = float(tested.inside(tested.of_least_squares(own, seen), held).mean())
    return Calibration(calibrator.of_least_squares(inference, sample), coverage)


@dataclass(frozen=True)
class _Calibrator:
    model: Model
    recipe: Recipe
    mean_weight: float
    never_negative: bool

    def of_least_squares(self, inference: Inference, seen: Block) -> Uncertainty:
        """Returns Student's t, unless the rows show that it misses."""
        student, errors = inference.uncertainty, self.recipe.errors
        exact = inference.sigma <= ROUNDING
        if exact or errors == "classical" or min(len(seen.rows), student.freedom) < FEWEST_ROWS:
            return student
        residuals = self._residuals(seen).times(np.sqrt(inference.problem.rows / student.freedom))
        return (
            student if errors == "auto" and suit_student(residuals, student.sigma) else self._binned(residuals, student)
        )

    def of_holdout(self, seen: Block, held: Block, folds: Ints) -> Calibration:
        """Returns split-conformal intervals. Each fold of the held-out rows tests those made from the others."""
        fitted, unseen = self._residuals(seen), self._residuals(held)
        try:
            inside = [
                self.inside(self._conformal(fitted, unseen.take(folds != fold)), held.take(folds == fold))
                for fold in np.unique(folds)
            ]
        except InvalidValuesError:  # Too few rows for such an interval.
            return Calibration(self._conformal(fitted, unseen), None)
        return Calibration(self._conformal(fitted, unseen), float(np.concatenate(inside).mean()))

    def inside(self, uncertainty: Uncertainty, block: Block) -> Floats:
        """Returns 1 for each row whose target is inside its interval, and 0 for the others."""
        lower, upper = ends(uncertainty, LEVEL, self._encoded(block), self.never_negative and not self._classical)
        slack = ROUNDING * np.abs(block.target).max()  # An exact fit misses by rounding alone.
        return np.asarray((lower - slack <= block.target) & (block.target <= upper + slack), float)

    @property
    def _classical(self) -> bool:
        return self.recipe.errors == "classical"

    @property
    def _roots(self) -> bool:
        return loss_named(self.recipe).root_scale

    def _conformal(self, fitted: Residuals, unseen: Residuals) -> Uncertainty:
        """Takes the errors' size from the held-out rows. Fitted ones add to their shape, unless they are overfitted."""
        growth = unseen.typical / fitted.typical if fitted.typical and not self.model.posterior else np.inf
        pool = fitted.times(max(1.0, growth)) + unseen if growth < DRIFT else unseen
        if not self._classical and len(pool.values) >= FEWEST_ROWS:
            return self._binned(pool)
        centre = float(np.median(fitted.values * fitted.scales)) if self.recipe.loss == "quantile" else 0.0
        return Calibrated(centre, np.sort(np.abs(unseen.values - centre / unseen.scales)), self._roots)

    def _binned(self, residuals: Residuals, student: StudentT | None = None) -> Uncertainty:
        bins = binned(residuals, self.never_negative and self.model.link.is_identity)
        return replace(bins, student=student, roots=self._roots)

    def _encoded(self, block: Block) -> Encoded:
        weights = 1.0 if block.weights is None or self._classical else block.weights / self.mean_weight
        return Encoded.of(self.model, block.rows.numbers, self.model.encoder.codes(block.rows), weights)

    def _residuals(self, block: Block) -> Residuals:
        rows, link, target = self._encoded(block).typical, self.model.link, block.target
        values = np.sqrt(target) - np.exp(rows.linear / 2) if self._roots else link.linear(target) - rows.linear
        scales = np.sqrt(rows.variance)
        values = np.clip(np.nan_to_num(values / scales, nan=1e300), -1e300, 1e300)
        return Residuals(
            rows.linear, values, scales, target < link.prediction(rows.linear), (target == 0) & self.never_negative
        )
