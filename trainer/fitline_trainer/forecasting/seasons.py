"""Estimates what each slot of a cycle, or each special day, does to each series.

`values` are [series, dates] of deviations from the level: as a share of it where effects multiply.
"""

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.comparison import BLOCK
from fitline_trainer.forecasting.levels import TINY, mean

_DISCOUNTS = np.array([1.0, 0.95, 0.85, 0.7, 0.45])  # What a turn of the cycle counts, beside the next.
_SCORED_CYCLES = 50  # So many of the latest choose the discount.
_LIKELIHOOD_WEIGHT = 0.25  # Half of what the likelihood says, as errors are not independent.
_LEAST_SERIES_SHARE = 0.02  # By chance, a day seems special to fewer of the series than this.


class SeasonIndex:
    """Places each date by its turn, which counts the cycle's repetitions, and its slot, such as its weekday."""

    def __init__(self, slots: Ints, count: int) -> None:
        self.slots, self.turns = slots, np.cumsum(np.diff(slots, prepend=slots[0]) < 0)
        self._starts, self.count = np.flatnonzero(np.diff(slots, prepend=-1)), count

    def sums(self, values: Floats | Mask) -> Floats:
        """Returns [series, turns, slots]."""
        cells = np.zeros((len(values), self.turns[-1] + 1, self.count))
        runs = np.add.reduceat(values, self._starts, 1, float) if len(self._starts) < len(self.slots) else values
        cells[:, self.turns[self._starts], self.slots[self._starts]] = runs
        return cells

    def means(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Returns each cell's weighted mean, and its weight."""
        totals = self.sums(weights)
        return self.sums(values * weights) / (totals + TINY), totals


def cycle(values: Floats, weights: Floats, index: SeasonIndex) -> Floats:
    """Returns [series, turns, slots]: the cycle as it was at each turn.

    Each slot is an exponentially weighted mean over the turns. James and Stein's rule then shrinks it towards a
    multiple of the other series' cycle.
    """
    cells, weights = (each.swapaxes(0, 1).copy() for each in index.means(values, weights))  # By turn, for the loops.
    weights /= mean(weights, known := weights > 0, (0, 2)) + TINY
    rate = _discount(cells[-_SCORED_CYCLES:], weights[-_SCORED_CYCLES:])
    decay = np.where(known, rate, 1.0)
    sums, totals = _both_ways(np.stack([weights * cells, weights], axis=1), decay).swapaxes(0, 1)
    own = sums / (totals := totals + TINY)

    freedom = (known - weights / totals).sum(axis=0).sum(axis=1)[:, None]
    left = (weights * (cells - own) ** 2).sum(axis=0).sum(axis=1)[:, None]
    usual = np.median((left / freedom.clip(1))[freedom >= 1]) if (freedom >= 1).any() else np.square(cells).max()
    # The variance of a discounted mean of n turns is the noise's, times (1 + rateⁿ) / ((1 + rate) · its weight).
    noise = (left + 0.5 * usual) / (freedom + 0.5) * (1 + decay.prod(axis=0)) / (1 + rate) / totals[-1] + TINY
    noise *= 1 + np.square(known.any(axis=(0, 1)).sum() / (2 * freedom.clip(1e-3)))  # A young level absorbs the cycle.
    prior = _borrowed(own[-1], noise)
    excess = mean(np.square(own[-1] - prior) - 1.5 * noise, known.any(axis=0) / noise).clip(0)
    shrunk = prior + excess / (excess + noise) * (own - prior)
    opened = known.any(axis=(0, 1))
    return np.asarray(shrunk - (shrunk @ opened / max(1, opened.sum()))[..., None]).swapaxes(0, 1)


def _discount(cells: Floats, weights: Floats) -> Floats:
    """Returns [series, 1]: the discounts' mean, by how well each predicts the next turn here and in other series."""
    sums, totals = np.zeros((2, len(_DISCOUNTS), *cells.shape[1:]))
    squares, counts = np.zeros(sums.shape[:2]), np.zeros(cells.shape[1])
    for cell, weight in zip(cells, weights, strict=True):
        scored = weight * (totals[0] > 0)
        squares += np.einsum("dij,ij->di", np.square(cell - sums / (totals + TINY)), scored)
        counts += scored.sum(axis=1)
        decay = np.where(weight > 0, _DISCOUNTS[:, None, None], 1.0)
        sums, totals = decay * sums + weight * cell, decay * totals + weight
    costs = counts * np.log(squares / (squares.min(axis=0) + TINY) + TINY).clip(0) * _LIKELIHOOD_WEIGHT
    costs += 0.5 * costs.mean(axis=1, keepdims=True) * (len(counts) > 1)
    chances = np.exp(costs.min(axis=0) - costs)
    return np.asarray(_DISCOUNTS @ chances / chances.sum(axis=0))[:, None]


def _both_ways(values: Floats, decay: Floats) -> Floats:
    """Adds up each turn with those before and after it, discounted by their distance."""
    forward, backward = values.copy(), values.copy()
    for at in range(1, len(values)):
        forward[at] += decay[at] * forward[at - 1]
        backward[-at - 1] += decay[-at] * backward[-at]
    return forward + backward - values


def _borrowed(own: Floats, noise: Floats) -> Floats:
    """Returns the other series' mean cycle, times the multiple that suits each series. That is 1 if it is new."""
    precisions = 1 / (noise + np.median(noise.min(axis=1)) + own.var(axis=0).mean())
    others = ((precisions * own).sum(axis=0) - precisions * own) / (precisions.sum(axis=0) - precisions + TINY)
    agreement, size = ((others * each / noise).sum(axis=1, keepdims=True) for each in (own, others))
    return np.asarray(others * (agreement + 2) / (size + 2))


def special_days(
    values: Floats, weights: Floats, usual: Mask, days: SeasonIndex, index: SeasonIndex, named: int | None
) -> Floats:
    """Returns [series, slots]: the effects that stand out from the noise, and 0 for the others.

    They are sought in the mean of all the series, and then in what that leaves of each. `days` has a slot for each
    day or longer step. The test is strict enough for hundreds of days, except for the slot of a `named` holiday. With
    no such slot, a day must also have recurred.
    """

    def standing_out(values: Floats, weights: Floats, noise: Floats, least: Floats | float) -> Floats:
        cells, weights = index.means(values, weights)
        effects, counts = mean(cells, weights), (weights > 0).sum(axis=1)
        scatter = (weights * np.square(cells - effects)).sum(axis=1) / (counts - 1).clip(1)
        squares = np.square(effects[:, 0]) * weights.sum(axis=1) / np.maximum(scatter, noise)  # Student's t, squared.
        significant = (squares > least**2) & (counts > (named is None))
        return np.where(significant, effects[:, 0] * (1 - 1 / squares.clip(1)), 0.0)

    def noise_of(values: Floats, weights: Floats) -> Floats:
        cells, weights = days.means(values, weights)
        return np.asarray(mean(weights * np.square(cells), weights > 0, (1, 2))[:, 0] + TINY)

    noise, least = noise_of(values, weights * usual), np.where(np.arange(index.count) == named, 2.0, BLOCK.z)
    pooled = mean(values, precisions := weights / (noise + np.median(noise)), 0)
    total, ordinary = precisions.sum(axis=0, keepdims=True), mean(usual.astype(float), precisions, 0) > 0.5
    shared = standing_out(pooled, total, noise_of(pooled, total * ordinary), least)
    own = standing_out(values - shared[:, index.slots], weights, noise, BLOCK.z)
    return np.asarray(shared + own * ((own != 0).mean(axis=0) > _LEAST_SERIES_SHARE))
