"""Fits random effects: a coefficient for each of very many levels, shrunk by one ridge strength for each term.

They are found together with the fixed terms by limited-memory BFGS, which needs one pass over the rows for a step and
never forms their Hessian. Its preconditioner is the fixed terms' Cholesky factor and the levels' diagonal. Between
steps, MacKay's update moves each strength towards the greatest marginal likelihood.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.families.loss import Family, Loss, Sample
from fitline_models.model.families.pinball import Pinball
from fitline_models.model.families.squared import Squared
from fitline_models.model.linear_model import LinearMap, Model, Posterior
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.term import Term
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import PARAMETERS, TARGET, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import total_of
from fitline_trainer.design.table_columns import TableColumns
from fitline_trainer.solvers.auto import solve_roughly
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.problem import Problem

_HELD_CELLS = 30_000_000  # Fewer encoded cells than this stay in memory between passes.
_MAX_PASSES = 150
_REMEMBERED_STEPS = 8  # How many steps L-BFGS remembers.
_TOLERANCE = 3e-6  # Of the loss. Noise leaves the levels far less certain than that.
_STRENGTHS = 1e-3, 10.0, 1e7  # The least, the first and the greatest, in rows.
_SAMPLE_ROWS = 50_000
_ACTIVE_SET_ROUNDS = 3
_STIFF_RIDGE = 1e3  # A ridge on standardised terms.


@dataclass(frozen=True, eq=False)
class RandomEffects:
    encoder: Encoder  # Of the random terms alone.
    coefficients: Floats  # In the linear predictor's units.
    posterior: Posterior
    optimism: float = 0.0  # What a quantile of the fitted rows lacks of that of new rows, in the scaled target's units.

    def __call__(self, block: Block) -> Floats:
        """Returns what the effects add to each row's linear predictor."""
        return self._linear(self.encoder.scaled(block.rows.numbers), self.encoder.codes(block.rows))

    @cached_property
    def _linear(self) -> LinearMap:
        return LinearMap(self.encoder, 0.0, self.coefficients)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomEffects, (self.encoder, self.coefficients, self.posterior, self.optimism)

    def joined_to(self, fixed: Model) -> Model:
        """Returns the model that has these effects after its fixed terms."""
        terms = self.encoder.terms
        encoder = replace(fixed.encoder, terms=(*fixed.encoder.terms, *terms), random_terms=len(terms))
        coefficients = np.concatenate([fixed.coefficients, self.coefficients])
        return replace(fixed, encoder=encoder, coefficients=coefficients, posterior=self.posterior)


def fit_random_effects(problem: Problem, objective: Objective, strengths: Mapping[Term, float]) -> RandomEffects:
    """Fits the terms beside those of the problem, and learns the strengths that are NaN.

    The fixed terms have no lasso here. The caller fits them again, with the effects as an offset.
    """
    signs, objective = objective.signs, replace(objective, l1=0.0, signs=None)
    encoder = Encoder(problem.basis.encoder.features, tuple(strengths))
    # A sample is enough for the start, and for the shape of the fixed terms' Hessian.
    sample = Problem(problem.subset.holding(problem.subset.sample(_SAMPLE_ROWS)), problem.basis)
    descent = _Descent(problem, sample, objective, encoder, np.array(list(strengths.values())))
    x, loss = np.append(solve_roughly(sample, objective, None), np.zeros(encoder.size)), None
    for _ in range(2):  # A robust loss's bend follows the residuals, which the levels may shrink by far.
        if loss != (loss := objective.function.scaled_to(descent.residuals(x))):
            x = descent.minimise(loss, x)
    assert loss
    held = np.zeros(problem.basis.encoder.size, bool)
    for _ in range(_ACTIVE_SET_ROUNDS):  # The levels take up what a term may not.
        if signs is None or np.array_equal(held, held := signs * x[1 : -encoder.size] < 0):
            break
        descent.hold(held)
        x[1 : -encoder.size][held] = 0.0
        x = descent.minimise(loss, x)
    basis, posterior = problem.basis, descent.posterior()
    coefficients, optimism = descent.levels(x) * basis.linear_units[1], 0.0
    logs_mean = basis.family.link.function == "log" if basis.family else basis.log_target and loss == Squared()
    if basis.encoder.intercept and isinstance(loss, Pinball):
        optimism = descent.optimism(loss, x)
    elif basis.encoder.intercept and logs_mean:
        _centre_factors(encoder, coefficients, posterior.information > 0)
    return RandomEffects(encoder, coefficients, posterior, optimism)


def _centre_factors(encoder: Encoder, coefficients: Floats, seen: Mask) -> None:
    """Scales each category's factors to a mean of 1, so that a new level gets their mean and not their median.

    The intercept makes up for it when the fixed terms are fitted again.
    """
    for term, span in encoder.columns.items():
        if term.is_plain and (known := seen[span]).any():
            coefficients[span][known] -= np.log(np.exp(coefficients[span][known]).mean())


def left_out_variance(columns: Any, weights: Floats, information: Floats, strengths: Floats) -> Floats:
    """Returns the variance of each row's random effects, over that of the noise, had the row been left out."""
    squares = columns.power(2)
    own, places = squares.data * np.repeat(weights, np.diff(squares.indptr)), squares.indices
    squares.data /= (information[places] - own).clip(0) + strengths[places]
    return np.asarray(squares.sum(axis=1))


@dataclass(frozen=True)
class _Point:
    """Holds the parameters [intercept, fixed, random], and the unpenalised sums over the rows at them."""

    x: Floats
    value: float
    gradient: Floats
    curvature: float
    squared_slopes: float
    # If measured: the Hessian's diagonal for the intercept and the random coefficients, and that with weights squared.
    diagonal: Floats | None


class _Descent:
    def __init__(
        self, problem: Problem, sample: Problem, objective: Objective, encoder: Encoder, strengths: Floats
    ) -> None:
        self._problem, self._sample, self._fixed = problem, sample, 1 + problem.basis.encoder.size
        self._spans = list(encoder.columns.values())
        self._learnt, self._strengths = np.isnan(strengths), np.nan_to_num(strengths, nan=_STRENGTHS[1])
        self._information = self._squared_weights = np.zeros(0)  # Those diagonals, in rows of mean curvature.

        columns = TableColumns(encoder, encoder.terms)
        self._pieces = partial(_pieces, problem.basis, encoder, columns)
        fits = problem.rows * (problem.basis.cells_in_row + columns.cells_in_row) <= _HELD_CELLS
        pieces = self._pieces
        self._held = problem.subset.total(lambda block: list(pieces(block))) if fits else None

        self._l2 = objective.penalty(sample.standard).l2
        self.hold(np.zeros(self._fixed - 1, bool))

    def hold(self, held: Mask) -> None:
        """Keeps these fixed coefficients at nearly 0, by a stiff ridge. Their signs still tell how they are pulled."""
        from scipy.linalg import cho_factor

        standard = self._sample.standard
        ridge = self._l2 + _STIFF_RIDGE * held[standard.used]
        self._ridge = np.zeros(self._fixed)  # Over the summed curvature.
        self._ridge[1:][standard.used] = ridge * standard.spread**2
        self._cholesky = cho_factor(self._sample.hessian.matrix + np.diag(ridge + 1e-8), check_finite=False)

    def levels(self, x: Floats) -> Floats:
        return x[self._fixed :]

    def residuals(self, x: Floats) -> Floats:
        """Returns a sample of the scaled target less the linear predictor."""
        return np.concatenate([piece[0].dense[:, TARGET] - _linear(x, *piece) for piece in self._sampled])

    @cached_property
    def _sampled(self) -> list[tuple[Batch, Any]]:
        return self._held or list(self._pieces(self._sample.subset.parts[0].load()))

    def optimism(self, loss: Pinball, x: Floats) -> float:
        """Returns how far the residuals' quantile moves when each row is left out of its levels, by one Newton step."""
        from scipy.sparse import vstack

        residuals, weights = self.residuals(x), np.concatenate([batch.row_weights for batch, _ in self._sampled])
        weights /= weights.mean()
        slopes, curvatures = loss.derivatives(residuals, 0 * residuals)
        columns = vstack([each for _, each in self._sampled], format="csr")
        variance = left_out_variance(columns, weights, self._information, self._by_level(self._strengths))
        left_out = residuals - variance * weights * slopes / np.average(curvatures, weights=weights)
        return Sample(left_out, weights).quantile(loss.quantile) - Sample(residuals, weights).quantile(loss.quantile)

    def posterior(self) -> Posterior:
        return Posterior(tuple(self._strengths.tolist()), self._information.astype(np.float32))

    def minimise(self, loss: Loss, x: Floats) -> Floats:
        here, steps = self._at(loss, x), deque[tuple[Floats, Floats]](maxlen=_REMEMBERED_STEPS)
        for count in range(_MAX_PASSES):
            settled = count > 1 and self._update_strengths(here)
            ridge = here.curvature * np.append(self._ridge, self._by_level(self._strengths) / self._problem.rows)
            gradient = here.gradient + ridge * here.x
            direction = self._direction(here, gradient, ridge, steps)
            if isinstance(loss, Family):  # An exponential is far from quadratic beyond a factor of e.
                direction[self._fixed :] /= np.maximum(np.abs(self.levels(direction)), 1.0)
            promise, value = -gradient @ direction, here.value + 0.5 * ridge @ here.x**2
            if settled and 0 <= promise <= _TOLERANCE * value:
                break
            there = self._at(loss, here.x + direction)
            if np.isfinite(there.value) and np.isfinite(there.gradient).all():
                steps.append((direction, there.gradient - here.gradient))
            else:
                steps.clear()
            while not (rise := there.value + 0.5 * ridge @ there.x**2 - value) <= 1e-12 * value:
                # Back to the lowest point of the parabola through both ends.
                share = np.clip(np.nan_to_num(promise / (promise + rise) / 2), 0.1, 0.5)
                direction, promise = direction * share, promise * share
                there = self._at(loss, here.x + direction)
            here = there
        return here.x

    def _at(self, loss: Loss, x: Floats) -> _Point:
        """Makes one pass. Only a family's curvature depends on the level, so any other's diagonal is measured once."""
        sums, pieces = partial(_sums, loss, x, isinstance(loss, Family) or not len(self._information)), self._pieces
        if self._held is None:
            return _Point(x, *self._problem.subset.total(lambda block: total_of(map(sums, pieces(block)))))
        self._problem.subset.tick()
        with np.errstate(all="ignore"):
            return _Point(x, *total_of(map(sums, self._held)))

    def _by_level(self, by_term: Floats) -> Floats:
        return np.repeat(by_term, [span.stop - span.start for span in self._spans])

    def _direction(self, here: _Point, gradient: Floats, ridge: Floats, steps: deque[tuple[Floats, Floats]]) -> Floats:
        """Returns the L-BFGS step by the two-loop recursion. Remembered steps are given the ridge as it is now."""
        pairs = [(step, change + ridge * step) for step, change in steps]
        pairs = [(step, change) for step, change in pairs if step @ change > 0]
        shares, gradient = [], gradient.copy()
        for step, change in reversed(pairs):
            shares.append(step @ gradient / (step @ change))
            gradient -= shares[-1] * change
        direction = self._preconditioned(here, gradient)
        for (step, change), share in zip(pairs, reversed(shares), strict=True):
            direction += (share - change @ direction / (step @ change)) * step
        return -direction

    def _preconditioned(self, here: _Point, gradient: Floats) -> Floats:
        from scipy.linalg import cho_solve

        if here.diagonal is not None:
            unit = here.diagonal[0, 0] / self._problem.rows
            self._information, self._squared_weights = here.diagonal[1:, 0] / unit, here.diagonal[1:, 1] / unit**2
        hessian, fixed = self._sample.hessian, gradient[: self._fixed]
        move = cho_solve(self._cholesky, hessian.slope(fixed), check_finite=False)
        levels = self.levels(gradient) * self._problem.rows / (self._information + self._by_level(self._strengths))
        return np.append(hessian.step(move, -fixed), levels) / here.curvature

    def _update_strengths(self, here: _Point) -> bool:
        """Applies  strength = dispersion · degrees of freedom / Σ coefficient²,  and tells whether that has settled.

        A level's share of a degree of freedom is  information / (information + strength). The dispersion allows for
        each row's leverage by its weight, since heavy rows make up most of it and are fitted most closely.
        """
        rows, settled = self._problem.rows, True
        unit = here.curvature / rows
        leverage = (self._squared_weights / (self._information + self._by_level(self._strengths))).sum() / rows
        dispersion = here.squared_slopes / here.curvature / unit / max(1 - leverage, 0.05)
        for at in np.flatnonzero(self._learnt):
            span, before = self._spans[at], self._strengths[at]
            information = self._information[span]
            pulls, freedoms = information * self.levels(here.x)[span] - self.levels(here.gradient)[span] / unit, []
            for _ in range(3):  # With the other terms held, a level's coefficient is its pull over its curvature.
                curvatures = information + self._strengths[at]
                freedoms.append((information / curvatures).sum())
                following = dispersion * freedoms[-1] / (np.square(pulls / curvatures).sum() + 1e-300)
                self._strengths[at] = np.clip(np.clip(following, before / 3, before * 3), _STRENGTHS[0], _STRENGTHS[2])
            settled &= bool(abs(freedoms[-1] - freedoms[0]) <= 0.003 * freedoms[0] + 0.1)
        return settled


def _pieces(basis: Basis, encoder: Encoder, columns: TableColumns, block: Block) -> Iterator[tuple[Batch, Any]]:
    """Yields the fixed columns and the sparse random ones, a piece of the block at a time."""
    for piece in basis.cut(block):
        yield basis.encode(piece), columns.by_column(encoder.scaled(piece.rows.numbers), encoder.codes(piece.rows))


def _linear(x: Floats, batch: Batch, columns: Any) -> Floats:
    return np.asarray(batch.linear(x[: -columns.shape[1]]) + columns @ x[-columns.shape[1] :])


def _sums(loss: Loss, x: Floats, with_diagonal: bool, piece: tuple[Batch, Any]) -> tuple[Any, ...]:
    """Returns a piece's share of each sum in a `_Point`."""
    batch, columns = piece
    rows = batch.dense[:, TARGET], _linear(x, batch, columns)
    value, slope, curvature = map(batch.weighted, (loss.value(*rows), *loss.derivatives(*rows)))
    gradient = np.append(batch.summed(slope)[PARAMETERS], columns.T @ slope)
    by_row = curvature if isinstance(loss, Family) else batch.row_weights
    diagonal = None
    if with_diagonal:
        powers = np.column_stack([by_row, np.square(by_row)])
        diagonal = np.vstack([powers.sum(axis=0), columns.power(2).T @ powers])
    return value.sum(), gradient, curvature.sum(), np.dot(slope, slope), diagonal
