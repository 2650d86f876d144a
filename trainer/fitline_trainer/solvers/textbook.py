"""Implements batch, minibatch and stochastic gradient descent, doing just what they are told:

parameters -= learning rate · the mean gradient over the batch
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import DivergedError
from fitline_models.model.families.huber import Huber
from fitline_models.model.families.loss import Loss
from fitline_models.model.families.pinball import Pinball
from fitline_models.model.families.squared import Squared
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.batch import PARAMETERS, TARGET, Batch
from fitline_trainer.solvers.auto import solve, with_converted_ridge
from fitline_trainer.solvers.huber import bend_at
from fitline_trainer.solvers.newton import NewtonDescent, loss_sums
from fitline_trainer.solvers.objective import Objective, Penalty, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.squared import rough_least_squares
from fitline_trainer.solvers.steps import gradient_step
from fitline_trainer.solvers.trace import Trace

EPOCHS = 100
BATCH_SIZE = 32
CLOSE_ENOUGH = 1e-3  # A run has converged when its objective is within this share of the optimum's.
_SGD_BLOCK = 64
_RULES = {
    "batch": "batch gradient descent",
    "minibatch": "minibatch gradient descent",
    "sgd": "stochastic gradient descent",
}
_Piece = tuple[Floats, Floats, Floats, Floats]  # Some rows' inputs, targets, weights and offsets.


@dataclass(frozen=True)
class TextbookSolution(Solution):
    """Says where a textbook method ended, and how far that is from the optimum."""

    excess: float = 0.0  # How far its objective is above the optimum's, as a share of that.
    bouncing: bool = False  # Whether the loss had stopped falling, and went up and down instead.
    default_rate: float = 0.0


@dataclass(frozen=True)
class _Coordinates:
    """Converts to the textbook's variables: inputs [1, (term - shift) / stretch], and the target in its own units."""

    shift: Floats
    stretch: Floats
    free: Floats  # 0 for a parameter that stays at 0.
    centre: float
    scale: float

    @staticmethod
    def of(problem: Problem, scaled: bool) -> "_Coordinates":
        encoder, standard = problem.basis.encoder, problem.standard
        shift, stretch, free = (np.zeros(1 + encoder.size), np.ones(1 + encoder.size), np.ones(1 + encoder.size))
        if scaled:
            shift[1:][standard.used], stretch[1:][standard.used] = problem.hessian.means, standard.spread
            free[1:] = standard.used
        else:
            plain = slice(1, 1 + len(encoder.straight))
            stretch[plain] = encoder.inverse_scales[encoder.straight]
            shift[plain] = -encoder.centres[encoder.straight] * stretch[plain]
        free[0] = encoder.intercept
        return _Coordinates(shift, stretch, free, *problem.basis.linear_units)

    def theta(self, parameters: Floats) -> Floats:
        theta = parameters / self.stretch
        theta[0] -= theta @ self.shift + self.centre
        return theta / self.scale

    def inputs(self, columns: Floats) -> Floats:
        """Converts rows of [1, terms], or weighted sums of such rows."""
        return (columns - columns[..., :1] * self.shift) / self.stretch * self.free

    def largest_row(self, batch: Batch) -> list[float]:
        pieces = (batch.take(slice(start, start + 4096)) for start in range(0, len(batch), 4096))
        return [
            each.weighted(np.square(self.inputs(each.to_array()[:, PARAMETERS])).sum(axis=1)).max() for each in pieces
        ]


def _slope_of(loss: Loss) -> Callable[[float, float], float]:
    """Returns the loss's slope at one row's target and linear predictor, with short cuts past NumPy."""
    if isinstance(loss, Huber):
        return lambda target, linear: min(max(linear - target, -loss.bend), loss.bend)
    if isinstance(loss, Pinball):
        tie = (loss.below - loss.above) / 2
        return lambda target, linear: -loss.above if target > linear else loss.below if target < linear else tie
    return lambda target, linear: float(loss.derivatives(np.array(target), np.array(linear))[0])


class Textbook:
    """Runs batch, minibatch or stochastic gradient descent."""

    def __init__(self, problem: Problem, objective: Objective, recipe: Recipe) -> None:
        self._problem, self._recipe = problem, recipe
        self._optimum = solve(problem, objective, Trace())
        self._objective = objective = with_converted_ridge(problem, objective, rough_least_squares(problem, objective))
        self._frame = frame = _Coordinates.of(problem, scaled=not recipe.no_scale)
        self._size = {"sgd": 1, "minibatch": recipe.batch_size or BATCH_SIZE}.get(recipe.optimizer, problem.rows)
        self._mean_weight = problem.gram.weight / problem.rows
        spread = np.zeros_like(frame.stretch)  # The penalty is on standardised terms, whatever the frame.
        spread[1:][problem.standard.used] = problem.standard.spread
        spread /= frame.stretch
        self._target = problem.basis.target
        in_units = objective.for_target_over(1 / self._target.scale)
        signs = 0 * spread if objective.signs is None else np.append(0.0, objective.signs)
        self._penalty = Penalty(in_units.l1 * spread, in_units.l2 * spread**2, signs)
        ridge = 0 * spread if objective.ridge is None else np.append(0.0, objective.ridge) / frame.stretch**2
        # What a slope of the scaled objective is worth in the target's own units.
        self._slope_unit = self._target.scale ** (objective.function.degree - 1) * (self._target.scale / frame.scale)
        self._ridge = ridge * (self._slope_unit / frame.scale)
        with np.errstate(all="ignore"):
            curvatures = self._curvatures()
            self._limit = self._stable_limit(float(curvatures[-1]))
        self._safe_rate = float(f"{self._default_rate(curvatures):.2g}")
        self._rate = recipe.learning_rate or self._safe_rate

    def _curvatures(self) -> Floats:
        """Returns the eigenvalues of squared loss's Hessian, in rising order."""
        moments = self._frame.inputs(self._frame.inputs(self._problem.gram.moments[PARAMETERS, PARAMETERS]).T)
        if not np.isfinite(moments).all():
            raise DivergedError("The features are too large for --no-scale: their squares overflow. Drop it.")
        return np.asarray(np.linalg.eigvalsh(moments))

    def _stable_limit(self, largest: float) -> float:
        """Returns the largest stable rate: 2 over the largest curvature that one batch can have."""
        if self._size < self._problem.rows:
            largest += max(self._problem.total(self._frame.largest_row)) / self._mean_weight / self._size
        if family := self._problem.basis.family:  # It curves most at the highest target: at the start, or at the end.
            high = np.array([self._target.high])
            largest *= np.nanmax(family.derivatives(high, np.append(0.0, family.link.linear(high)))[1])
        return float(2 / ((largest + self._penalty.l2.max()) or 1.0))

    def _default_rate(self, curvatures: Floats) -> float:
        rate = self._limit / (2 if self._recipe.optimizer == "batch" else 4)
        if self._objective.pinball:  # Its slope does not shrink with the residual, so a step must be small beside them.
            rate *= self._frame.scale / 20
            return min(rate, 1 / float(self._penalty.l2.max())) if self._penalty.l2.any() else rate
        if self._size >= self._problem.rows or not curvatures.any() or self._problem.basis.family:
            return rate
        # Small batches jitter about the optimum in proportion to the rate. Go as slowly as settling needs,
        # if the epochs leave time to cross the flattest axis.
        steps = min(self._recipe.epochs or EPOCHS, EPOCHS) * self._problem.rows / self._size
        settles = CLOSE_ENOUGH * self._size / curvatures.sum() / 2
        arrives = 10 / (steps * curvatures[curvatures > 1e-12 * curvatures[-1]][0])
        return min(rate, float(max(settles, arrives)))

    def run(self, trace: Trace) -> Solution:
        recipe, frame = self._recipe, self._frame
        parameters = np.append(recipe.init_bias, np.full(len(frame.free) - 1, recipe.init_weight)) * frame.free
        shuffle = None if recipe.no_shuffle else np.random.default_rng(recipe.seed)
        descent = NewtonDescent(self._problem, self._objective, trace)
        optimum = self._optimum
        judged = Huber(optimum.bend) if optimum.bend else self._objective.function
        with np.errstate(all="ignore"):
            here = descent.at(judged, frame.theta(parameters))
            if not np.isfinite(here.value):
                raise DivergedError("The loss overflows at the start. Try a smaller --init-weight and --init-bias.")
            guess = descent.at(judged, np.zeros_like(parameters)).value
            worst = max(here.value, guess, 1e-20)
            epochs, late_rises = recipe.epochs or EPOCHS, 0
            for epoch in range(epochs):
                descent.record(here)
                loss = Huber(bend_at(self._problem, here.theta) * frame.scale) if optimum.bend else judged
                parameters = self._epoch(loss, parameters, shuffle)
                before, here = here, descent.at(judged, frame.theta(parameters))
                late_rises += 2 * epoch >= epochs and here.value > before.value
                # On a quadratic, a stable full-batch step never raises the loss.
                rose = self._size >= self._problem.rows and loss == Squared() and here.value > before.value + 1e-20
                if not here.value < 1e6 * worst or (rose and self._rate > self._limit):
                    raise self._diverged(epoch + 1)
        if here.value > 10 * worst and self._rate > self._safe_rate:
            raise self._diverged(epochs)
        descent.record(here)
        converged = here.value - optimum.objective <= CLOSE_ENOUGH * optimum.objective + 1e-9 * guess + 1e-20
        return TextbookSolution(
            here.theta,
            here.value,
            bool(converged),
            bend=optimum.bend,
            learning_rate=self._rate,
            rule=_RULES[recipe.optimizer],
            excess=float((here.value - optimum.objective) / max(optimum.objective, 1e-9 * guess, 1e-20)),
            bouncing=bool(8 * late_rises >= epochs),
            default_rate=self._safe_rate,
        )

    def _epoch(self, loss: Loss, parameters: Floats, shuffle: np.random.Generator | None) -> Floats:
        frame, problem = self._frame, self._problem
        if self._size >= problem.rows:
            scaled = replace(loss, bend=loss.bend / frame.scale) if isinstance(loss, Huber) else loss
            _, gradient, _ = problem.total(partial(loss_sums, scaled, frame.theta(parameters)))
            return self._update(parameters, frame.inputs(gradient) * self._slope_unit / problem.gram.weight)
        if self._size == 1 and self._objective.is_least_squares:
            return self._sgd_by_blocks(parameters, self._pieces(shuffle, _SGD_BLOCK))
        if self._size == 1:
            return self._sgd_by_rows(loss, parameters, self._pieces(shuffle, 4096))

        gradient, count = np.zeros_like(parameters), 0
        for inputs, target, weights, offset in self._pieces(shuffle, 4096):
            start = 0
            while start < len(target):  # A batch may straddle two pieces.
                rows = slice(start, min(start + self._size - count, len(target)))
                slopes, _ = loss.derivatives(target[rows], inputs[rows] @ parameters + offset[rows])
                gradient += (weights[rows] * slopes) @ inputs[rows]
                start, count = rows.stop, count + rows.stop - rows.start
                if count == self._size:
                    parameters, gradient, count = self._update(parameters, gradient / count), 0 * gradient, 0
        return self._update(parameters, gradient / count) if count else parameters

    def _update(self, parameters: Floats, gradient: Floats) -> Floats:
        """Takes one step. A term's own ridge acts by a proximal step, which is stable at any strength."""
        stepped = gradient_step(parameters, gradient + self._penalty.l2 * parameters, self._rate, self._penalty)
        return np.asarray(stepped / (1 + self._rate * self._ridge))

    def _sgd_by_rows(self, loss: Loss, parameters: Floats, pieces: Iterable[_Piece]) -> Floats:
        """Updates for one row at a time. NumPy's calls cost more than their work here, so it makes few."""
        slope, penalised = _slope_of(loss), self._objective.is_penalised
        for inputs, *columns in pieces:
            for row, wanted, weight, offset in zip(inputs, *(each.tolist() for each in columns), strict=True):
                pull = weight * slope(wanted, float(row.dot(parameters)) + offset)
                parameters = (
                    self._update(parameters, row * pull) if penalised else parameters - row * (self._rate * pull)
                )
        return parameters

    def _sgd_by_blocks(self, parameters: Floats, pieces: Iterable[_Piece]) -> Floats:
        """Runs SGD a block at a time. Row i's error is its first one, less what the rows before it have corrected:

            eᵢ + rate · Σ_{j<i} wⱼ·(xᵢ·xⱼ)·eⱼ = yᵢ - xᵢ·parameters

        That is a triangular system, so a block of updates needs no Python loop.
        """
        from scipy.linalg import solve_triangular

        for inputs, target, weights, _ in pieces:
            steps = self._rate * weights[:, None] * inputs
            first = target - inputs @ parameters
            errors = solve_triangular(inputs @ steps.T, first, lower=True, unit_diagonal=True, check_finite=False)
            parameters = parameters + errors @ steps
        return parameters

    def _pieces(self, shuffle: np.random.Generator | None, size: int) -> Iterator[_Piece]:
        frame = self._frame
        for batch in self._problem.in_turn(shuffle):
            for start in range(0, len(batch), size):
                piece = batch.take(slice(start, start + size))
                columns = piece.to_array()
                target = columns[:, TARGET] * self._target.scale + self._target.centre
                offset = np.zeros(len(piece)) if piece.offset is None else piece.offset
                yield frame.inputs(columns[:, PARAMETERS]), target, piece.row_weights / self._mean_weight, offset

    def _diverged(self, epoch: int) -> DivergedError:
        stable = "" if self._objective.pinball else f"Rates below {self._limit:.3g} are stable here. "
        return DivergedError(
            f"The descent diverged by epoch {epoch:,}: a learning rate of {self._rate:g} is too large. "
            f"{stable}Try --learning-rate {self._safe_rate:g}, or --optimizer auto, which needs none."
        )
