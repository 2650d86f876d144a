"""Converts the coefficients of centred and scaled terms to the data's own units."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.model.terms.term import Term
from fitline_trainer.design.basis import Basis
from fitline_trainer.solvers.objective import Solution


class Units:
    """Multiplies out every centred factor, such as ((x - centre) / scale)^power.

    The sums cancel heavily for high powers, so the published coefficients are added up as exact fractions.
    """

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        encoder, scale = basis.encoder, Fraction(basis.linear_units[1])
        starts = {term.key: 1 + columns.start for term, columns in encoder.columns.items()} | {Term(()).key: 0}
        # (from, to, factor): so much of one parameter goes into one coefficient. Index 0 is the intercept.
        self._moves = [(0, 0, scale)] + [
            (1 + columns.start + at, starts[key] + at, share * scale)
            for term, columns in encoder.columns.items()
            for key, share in self._expand(term)
            for at in range(columns.stop - columns.start)
        ]

    def _expand(self, term: Term) -> Iterator[tuple[Any, Fraction]]:
        features: Any = self._basis.encoder.features
        for choice in product(*(factor.expansion(features[factor.feature]) for factor in term.factors)):
            yield Term(tuple(factor for factor, _ in choice if factor)).key, Fraction(prod(part for _, part in choice))

    def exactly(self, solution: Solution) -> Floats:
        """Returns [intercept, coefficients], rounded once."""
        theta = solution.theta
        remainder = np.zeros_like(theta) if solution.remainder is None else solution.remainder
        exact = [Fraction(high) + Fraction(low) for high, low in zip(theta, remainder, strict=True)]
        sums = [Fraction(self._basis.linear_units[0])] + [Fraction(0)] * (len(theta) - 1)
        for source, place, factor in self._moves:
            sums[place] += factor * exact[source]
        return np.array([_double(each) for each in sums])

    @cached_property
    def _arrays(self) -> tuple[list[int], list[int], Floats]:
        sources, places, factors = zip(*self._moves, strict=True)
        return list(sources), list(places), np.array([_double(each) for each in factors])

    def of_changes(self, changes: Floats, absolute: bool = False) -> Floats:
        """Returns what each column of changes to the parameters does to [intercept, coefficients]."""
        sources, places, factors = self._arrays
        result = np.zeros_like(changes)
        np.add.at(result, places, changes[sources] * (np.abs(factors) if absolute else factors)[:, None])
        return result

    def roughly(self, theta: Floats) -> Floats:
        result = self.of_changes(theta[:, None])[:, 0]
        result[0] += self._basis.linear_units[0]
        return result


def _double(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        raise InputError(
            "In these units a coefficient is too large to write down. Rescale the columns, or lower --degree."
        ) from None
