"""Calibrates prediction intervals on out-of-fold residuals, and measures their coverage on held-out rows.

Least squares knows its out-of-fold residuals from its own, by a fixed ratio. Any other fit takes the holdout's. Where
Student's t does not suit them, their quantiles are estimated in bins of the prediction.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.comparison import BLOCK, DRIFT, ROUNDING
from fitline_models.core.errors import InvalidValuesError
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.holdout import draws
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.intervals.methods import (
    NORMAL,
    SCORES,
    Binned,
    Calibrated,
    NoInterval,
    StudentT,
    Uncertainty,
    ends,
)
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Block
from fitline_trainer.evaluation.evaluator import HoldoutScore
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.validation.splitters import FOLDS, is_held_out, k_fold

LEVEL = 0.9  # Of the interval whose coverage is recorded.
_NO_FREEDOM = "This version has a parameter for every row, so nothing measures its noise. Add rows."
_YES_OR_NO = "This version predicts the probability of a yes or no, which is all there is to say of its uncertainty."
_NOTHING_HELD_OUT = (
    "This version is not plain least squares, so its intervals come from held-out rows, and it has none. "
    "Train it on more rows, with a --test-size above 0."
)
_BIN_ROWS = 100  # The fewest in a bin of the predictions. Fewer than two bins do not show a shape.
_BINS = 10  # The outer two are then halved while their rows allow: a model is most often wrong at its ends.
_TAIL_ROWS = 4  # A bin's own quantile needs this many rows beyond it.


@dataclass(frozen=True, eq=False)
class Calibration:
    uncertainty: Uncertainty
    coverage: float | None  # Of held-out rows, by intervals at `LEVEL` that were made without them.


@dataclass(frozen=True, eq=False)
class Residuals:
    linear: Floats  # The sum of each row's terms.
    values: Floats  # Over `scales`, so that all rows' compare.
    scales: Floats  # The root of each row's `Encoded.variance`.
    below: Mask  # Whether the target is under the prediction.
    zeros: Mask  # Whether it is 0, and none is less.

    def __add__(self, other: "Residuals") -> "Residuals":
        return Residuals(
            *(np.concatenate([getattr(each, field.name) for each in (self, other)]) for field in fields(self))
        )

    def take(self, which: Ints | Mask) -> "Residuals":
        return Residuals(*(getattr(self, field.name)[which] for field in fields(self)))

    def times(self, ratio: float) -> "Residuals":
        return replace(self, values=self.values * ratio)

    @property
    def typical(self) -> float:
        """Returns their mean size, winsorised at the 90th percentile."""
        sizes = np.abs(self.values)
        return float(np.minimum(sizes, np.quantile(sizes, 0.9)).mean()) if len(sizes) else 0.0

    @property
    def order(self) -> Ints:
        """Returns the rows' order by prediction. Ties are shuffled, as the file may be sorted by the target."""
        return np.lexsort((np.random.default_rng(0).random(len(self.linear)), self.linear))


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
        count = max(2 * _BIN_ROWS, int(2e8 / (1 + own.factor.size)))  # Each row's leverage takes that many products.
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
        if exact or errors == "classical" or min(len(seen.rows), student.freedom) < 2 * _BIN_ROWS:
            return student
        residuals = self._residuals(seen).times(np.sqrt(inference.problem.rows / student.freedom))
        if errors == "auto" and _suit_student(residuals, student.sigma):
            return student
        return self._binned(residuals, student)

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
        if not self._classical and len(pool.values) >= 2 * _BIN_ROWS:
            return self._binned(pool)
        centre = float(np.median(fitted.values * fitted.scales)) if self.recipe.loss == "quantile" else 0.0
        return Calibrated(centre, np.sort(np.abs(unseen.values - centre / unseen.scales)), self._roots)

    def _binned(self, residuals: Residuals, student: StudentT | None = None) -> Uncertainty:
        bins = _bin_quantiles(residuals, self.never_negative and self.model.link.is_identity)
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


def _suit_student(residuals: Residuals, sigma: float) -> bool:
    """Tells whether the 90% interval holds its share of each fifth of the predictions, and the two tails theirs.

    With the rows to fill every bin, the 50% interval must too. With fewer, bins would be about as far off.
    """
    scores = residuals.values[residuals.order] / sigma
    counts = [(sign * scores > NORMAL.inv_cdf(0.95), 0.05) for sign in (1, -1)]
    shares = (0.1, 0.5) if len(scores) >= _BINS * _BIN_ROWS else (0.1,)
    for fifth in np.array_split(scores, 5):
        counts += [(np.abs(fifth) > NORMAL.inv_cdf(1 - share / 2), share) for share in shares]
    return all(abs(out.mean() - share) < BLOCK.z * np.sqrt(share * (1 - share) / len(out)) for out, share in counts)


def _bin_quantiles(residuals: Residuals, stops_at_zero: bool) -> Binned:
    """Returns each bin's quantiles. With `stops_at_zero`, the terms add up to a target that is never negative.

    Far in its tails a bin has too few rows of its own, and takes the shape of all the bins together.
    """
    bins = _bins(residuals)
    knots = np.array([np.median(residuals.linear[rows]) for rows in bins])
    values = residuals.values
    if stops_at_zero:  # As `intervals.ends` will.
        values = values + np.minimum(residuals.linear - min(0.0, knots[0]), 0.0) / residuals.scales
    # The noise drifts within a bin too, which would pass for more noise. Standardise first, by a blend of the bins.
    low, centres, high = np.array([np.quantile(values[rows], [0.07, 0.5, 0.93]) for rows in bins]).T
    deviations = np.array([np.abs(values[rows] - centre).mean() for rows, centre in zip(bins, centres, strict=True)])
    widths = np.maximum(high - low + deviations, 1e-12 * np.abs(values).max() or 1.0)
    standard = (values - np.interp(residuals.linear, knots, centres)) / np.interp(residuals.linear, knots, widths)

    # A new value falls below the i-th of n with chance i / (n + 1), which is Weibull's definition of a quantile.
    shares = np.array(list(map(NORMAL.cdf, SCORES)))
    pooled = np.quantile(standard, shares, method="weibull")
    pooled *= np.maximum(1, np.abs(SCORES / NORMAL.inv_cdf(1 / (len(values) + 1))))
    quantiles = np.array([np.quantile(standard[rows], shares, method="weibull") for rows in bins])
    for own, rows in zip(quantiles, bins, strict=True):
        first, last = np.flatnonzero(np.minimum(shares, 1 - shares) * len(rows) >= _TAIL_ROWS)[[0, -1]]
        least = own[0]
        own[:first], own[last:] = own[first] + pooled[:first] - pooled[first], own[last] + pooled[last:] - pooled[last]
        own[0] = min(own[0], least)
    below, zeros = (np.array([each[rows].mean() for rows in bins]) for each in (residuals.below, residuals.zeros))
    return Binned(knots, centres[:, None] + widths[:, None] * quantiles, below, zeros, len(values))


def _bins(residuals: Residuals) -> list[Ints]:
    """Returns each bin's rows. Equal predictions share a bin, and no bin has fewer than `_BIN_ROWS`."""
    order = residuals.order
    rows, linear = len(order), residuals.linear[order]
    count = min(_BINS, rows // _BIN_ROWS)
    wanted, outer = [rows * step // count for step in range(1, count)], rows // count // 2
    while outer >= _BIN_ROWS:
        wanted, outer = [outer, *wanted, rows - outer], outer // 2
    cuts = [0]
    for cut in sorted({int(linear.searchsorted(linear[at], side)) for at in wanted for side in ("left", "right")}):
        if cut - cuts[-1] >= _BIN_ROWS <= rows - cut:
            cuts.append(cut)
    return np.split(order, cuts[1:])
