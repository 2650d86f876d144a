"""Finds the pairs of factors that are worth trying, by a score test of them all at once."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.features import Feature
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.dataset import Block

_SHAPES = 4  # Of each side.
_LEAST_SCORE = 2.0  # In standard deviations of what chance gives.


class Pairs:
    """Scores pairs by how much of the residuals the products of their sides' few uncorrelated shapes explain. Each
    product's variance comes from the residuals in its own rows, so a few wild rows cannot carry it.
    """

    def __init__(self, features: Sequence[Feature], sides: Sequence[AnyFactor], sample: Block, weights: Floats) -> None:
        self._sides, self._weights = sides, weights
        encoder = Encoder(tuple(features), tuple(map(Term.of, sides)))
        readings = [*encoder.scaled(sample.rows.numbers).T, *encoder.codes(sample.rows)]
        self._shapes = np.zeros((len(sides), _SHAPES, len(weights)), np.float32)
        for shapes, side in zip(self._shapes, sides, strict=True):
            found = _shapes(readings[encoder.reading_of[side]], side.use == "look_up")
            shapes[: len(found)] = found
        # Smooth shapes and common levels count for more.
        falls = np.array([0.5 if side.use == "look_up" else 1.0 for side in sides])
        self._counts = self._shapes.any(axis=2) / np.arange(1, _SHAPES + 1) ** falls[:, None]

    def alone(self, residuals: Floats) -> Floats:
        """Returns the share of the residuals' variance that each side's shapes explain by themselves."""
        pulls = self._weights * residuals / (residuals.std() or 1.0)
        return np.asarray(np.square(self._shapes @ pulls / len(pulls)).sum(axis=1))

    def scores(self, residuals: Floats) -> dict[Term, float]:
        """Returns the scores of the pairs that stand out, best first."""
        shapes = self._shapes.reshape(-1, len(residuals))
        pulled = shapes * (self._weights * residuals / (residuals.std() or 1.0)).astype(np.float32)
        products, variances = pulled @ shapes.T, np.square(pulled, out=pulled) @ np.square(shapes).T
        excess = np.square(products) / np.maximum(variances, 1e-20) - 1
        summed = np.einsum("ai,aibj,bj->ab", self._counts, excess.reshape(self._counts.shape * 2), self._counts)
        chance = np.square(self._counts).sum(axis=1)
        scores = summed / np.sqrt(2 * np.outer(chance, chance) + 1e-20)
        places = (pair for pair in combinations(range(len(self._sides)), 2) if scores[pair] > _LEAST_SCORE)
        sides = ((self._sides[one], self._sides[other], scores[one, other]) for one, other in places)
        found = {pair_of(one, other): score for one, other, score in sides if _may_pair(one, other)}
        least = max(found.values(), default=0.0) / 100  # Far weaker pairs wait until the best one has been fitted.
        return {pair: score for pair, score in sorted(found.items(), key=lambda each: -each[1]) if score > least}


def _may_pair(first: AnyFactor, second: AnyFactor) -> bool:
    """Tells whether two sides may form a pair. A date's curve times its own weekday would memorise single days."""
    return first.feature != second.feature or bool(first.cycle and second.cycle)


def pair_of(*sides: AnyFactor) -> Term:
    """Returns the product of two sides. Numbers are named first, as in `bmi*smoker=yes`."""
    return Term(tuple(sorted(sides, key=lambda side: side.use == "look_up")))


def _shapes(readings: Floats | Ints, unordered: bool) -> Floats:
    """Returns cosines of a number's position, or the commonest levels, made uncorrelated and standardised."""
    if unordered:
        columns = readings[:, None] == np.argsort(-np.bincount(readings.astype(int)), kind="stable")[:_SHAPES]
    else:
        count = min(_SHAPES, round(readings.max()))
        columns = np.cos(np.outer(readings / (readings.max() or 1.0), np.pi * np.arange(1, count + 1)))
    axes, triangle = np.linalg.qr(columns - columns.mean(axis=0))
    return np.asarray(axes.T[np.abs(triangle.diagonal()) > 1e-6] * np.sqrt(len(readings)))
