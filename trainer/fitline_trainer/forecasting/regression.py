"""Estimates the effects of waves and of other columns, by generalised least squares about a level that wanders.

Exponential smoothing turns such a level into independent one-step errors. The same filter is applied to every column,
and ridge strengths come from the marginal likelihood. Each series may then depart from the shared slopes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from scipy.signal import lfilter

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.linear_model import LinearMap
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.features import Feature
from fitline_models.model.terms.term import Term
from fitline_trainer.design.batch import FIRST_TERM, ONE, TARGET, TERMS
from fitline_trainer.design.monotone import Directions, signs
from fitline_trainer.design.panel import Panel
from fitline_trainer.forecasting.levels import TINY, mean, nearest
from fitline_trainer.forecasting.seasons import SeasonIndex
from fitline_trainer.selection.smoothing import by_parameter, normal_equations, ridge_fit, tune_strengths
from fitline_trainer.selection.trials import Group
from fitline_trainer.solvers.gram import Gram

_GAINS = (0.01, 0.03, 0.08, 0.2, 0.45, 1.0)  # The values of exponential smoothing's α that are tried.
_CELLS_AT_ONCE = 1 << 18
_MOST_OWN_COLUMNS = 3  # A term with more columns is the same for all series.


@dataclass(frozen=True)
class Regression:
    """Holds the terms to regress on. Those of one group share a ridge strength."""

    features: tuple[Feature, ...]
    groups: tuple[Group, ...]
    directions: Directions

    def fit(
        self, panel: Panel, response: Floats, weights: Floats, residuals: Floats, index: SeasonIndex
    ) -> tuple[Mapping[Term, Floats], Floats]:
        """Returns each term's [series, columns] of coefficients, and their sum in each cell.

        `residuals` are the response less the last fit. What the slots of `index` could explain is left to that cycle.
        """
        encoder = Encoder(self.features, tuple(term for group in self.groups for term in group))
        widths = encoder.widths
        groups = np.repeat([at for at, group in enumerate(self.groups) for _ in group], widths)
        bounds = signs(encoder, self.directions)
        narrow = np.array([len(term.factors) == 1 for term in encoder.terms]) & (np.array(widths) <= _MOST_OWN_COLUMNS)
        own = np.repeat(narrow, widths) & (bounds == 0) & (len(response) > 1)

        few = slice(None, None, -(-len(response) // 30))
        costs = [np.log(_noise(residuals[few], gain, weights[few]) + TINY).sum() for gain in _GAINS]
        dated = all(term.features == (panel.time_index.date,) for term in encoder.terms)
        # A forecast needs what another column does over much of its horizon, not from one step to the next.
        gain = min(_GAINS[int(np.argmin(costs))], 1.0 if dated else 4 / panel.series.dates_in_horizon)
        noise = _noise(residuals, gain, weights)
        roots = np.sqrt(weights / (noise + 0.01 * np.median(noise) + TINY))
        target = _errors(response, gain, weights) * roots

        size = max(1, _CELLS_AT_ONCE // (len(panel.dates) * encoder.size))
        batches = [slice(start, start + size) for start in range(0, len(response), size)]
        columns = [_columns(encoder, panel.take(slice(1)), dated)] if dated else []
        filtered = _errors(columns[0], gain, np.ones(1)) if dated else None
        gram, moments, grams = np.zeros((encoder.size,) * 2), np.empty((len(response), encoder.size)), []
        for some in batches:
            if filtered is None:
                columns.append(_columns(encoder, panel.take(some), dated))
                design = _within(_errors(columns[-1], gain, weights[some, None]), weights[some, None], index)
            design = (design if filtered is None else filtered) * roots[some, None]
            products, moments[some] = design @ design.swapaxes(1, 2), np.einsum("ikt,it->ik", design, target[some])
            gram += products.sum(axis=0)
            grams.append(products[:, own])

        # The errors have a mean of 0, so their products with 1 are left at 0.
        whole, rows = np.pad(gram, (FIRST_TERM, 0)), int((weights > 0).sum())
        whole[TARGET, TERMS] = whole[TERMS, TARGET] = moments.sum(axis=0)
        whole[TARGET, TARGET], whole[ONE, ONE] = np.square(target).sum(), rows
        shared = _bounded(Gram(whole, rows), groups, bounds)
        coefficients, products = np.tile(shared, (len(response), 1)), np.concatenate(grams)
        coefficients[:, own] += _departures(products[..., own], moments[:, own] - products @ shared, groups[own])
        if dated:
            fitted = coefficients @ columns[0][0]
        else:
            by_batch = zip(batches, columns, strict=True)
            fitted = np.vstack([np.einsum("ik,ikt->it", coefficients[some], each) for some, each in by_batch])
        return {term: coefficients[:, at] for term, at in encoder.columns.items()}, fitted


def _columns(encoder: Encoder, panel: Panel, dated: bool) -> Floats:
    """Returns [series, columns, dates]. Unless all is `dated`, a cell without a row repeats the one before it."""
    dates = np.arange(len(panel.dates))[None] if dated else nearest(panel.present)
    rows = panel.rows(np.repeat(np.arange(len(dates)), dates.shape[1]), dates.ravel())
    columns = []
    for term in encoder.terms:
        alone = Encoder(encoder.features, (term,))
        columns.append(LinearMap(alone, 0.0, np.eye(alone.size))(alone.scaled(rows.numbers), alone.codes(rows)))
    return np.ascontiguousarray(np.hstack(columns).reshape(*dates.shape, -1).swapaxes(1, 2))


def _errors(values: Floats, gain: float, weights: Floats) -> Floats:
    """Returns exponential smoothing's one-step errors along the last axis, less their mean, which a drift causes."""
    start = values[..., : round(1 / gain)].mean(axis=-1, keepdims=True)
    errors: Floats = lfilter([1, -1], [1, gain - 1], values - start)
    return errors - mean(errors, np.broadcast_to(weights, errors.shape), -1)


def _noise(values: Floats, gain: float, weights: Floats) -> Floats:
    return mean(_errors(values, gain, weights) ** 2, weights)


def _within(columns: Floats, weights: Floats, index: SeasonIndex) -> Floats:
    """Subtracts each series' mean in each slot of the cycle."""
    slots = np.eye(index.slots.max() + 1)[index.slots]
    return np.asarray(columns - ((columns * weights) @ slots / (weights @ slots + TINY))[..., index.slots])


def _bounded(gram: Gram, groups: Ints, signs: Floats) -> Floats:
    """Returns the coefficients of the tuned ridge fit, among those that have these signs."""
    ridge = by_parameter(tune_strengths(gram, groups, np.full(groups.max() + 1, np.nan))[0], groups)
    theta, signs = ridge_fit(gram, ridge), np.append(0.0, signs)
    if (theta * signs < 0).any():
        on, matrix = normal_equations(gram, ridge)
        factor = np.linalg.cholesky(matrix).T
        limits = np.where(signs[on] > 0, 0, -np.inf), np.where(signs[on] < 0, 0, np.inf)
        theta[on] = lsq_linear(factor, factor @ theta[on], limits, "bvls").x
    return theta[1:]


def _departures(grams: Floats, moments: Floats, groups: Sequence[int] | Floats) -> Floats:
    """Returns each series' random slopes. A group's variance comes from how far its scores exceed chance."""
    information, members = np.einsum("ikk->ik", grams), np.equal.outer(groups, groups)
    excess = (np.square(moments) - information).sum(axis=0) @ members
    size = np.square(information).sum(axis=0) @ members
    spreads = np.sqrt(np.where(excess > 3 * np.sqrt(2 * size), excess, 0) / (size + TINY))
    scaled = grams * np.outer(spreads, spreads) + np.eye(len(spreads))
    return np.asarray(np.linalg.solve(scaled, (moments * spreads)[..., None])[..., 0] * spreads)
