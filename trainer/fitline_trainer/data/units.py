"""From centred and scaled terms back to the data's own units, for people to read."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import product
from math import comb, prod

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.errors import InputError
from fitline_models.terms.encoder import Group
from fitline_trainer.data.basis import Basis
from fitline_trainer.descent.objective import Solution


class Units:
    """Multiplies out every ((x - centre) / scale)^power.

    The sums cancel heavily for high powers, so the published coefficients are added up as exact fractions.
    """

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        encoder, scale = basis.encoder, Fraction(basis.target.scale)
        starts = {(group.numbers, group.categories): 1 + group.start for group in encoder.groups} | {((), ()): 0}
        # (from, to, factor): so much of one parameter goes into one coefficient. Index 0 is the intercept.
        self._moves = [(0, 0, scale)] + [
            (1 + term, starts[numbers, group.categories] + term - group.start, factor * scale)
            for group in encoder.groups
            for numbers, factor in self._expand(group)
            for term in range(group.terms.start, group.terms.stop)
            if factor
        ]

    def _expand(self, group: Group) -> Iterator[tuple[tuple[int, ...], Fraction]]:
        """The binomial theorem, for each number of the group."""
        choices = []
        for index in dict.fromkeys(group.numbers):
            feature, power = self._basis.encoder.numbers[index], group.numbers.count(index)
            shift, scale = -Fraction(feature.centre), Fraction(feature.scale)
            kept = range(power + 1)
            choices.append([((index,) * n, comb(power, n) * shift ** (power - n) / scale**power) for n in kept])
        for choice in product(*choices):
            yield (tuple(i for numbers, _ in choice for i in numbers), Fraction(prod(part for _, part in choice)))

    def exactly(self, solution: Solution) -> Floats:
        """[intercept, coefficients], rounded once."""
        theta = solution.theta
        remainder = np.zeros_like(theta) if solution.remainder is None else solution.remainder
        exact = [Fraction(high) + Fraction(low) for high, low in zip(theta, remainder, strict=True)]
        sums = [Fraction(self._basis.target.centre)] + [Fraction(0)] * (len(theta) - 1)
        for source, place, factor in self._moves:
            sums[place] += factor * exact[source]
        return np.array([_double(each) for each in sums])

    @cached_property
    def _arrays(self) -> tuple[list[int], list[int], Floats]:
        sources, places, factors = zip(*self._moves, strict=True)
        return list(sources), list(places), np.array([_double(each) for each in factors])

    def of_changes(self, changes: Floats, absolute: bool = False) -> Floats:
        """What each column of changes to the parameters does to [intercept, coefficients]."""
        sources, places, factors = self._arrays
        result = np.zeros_like(changes)
        np.add.at(result, places, changes[sources] * (np.abs(factors) if absolute else factors)[:, None])
        return result

    def roughly(self, theta: Floats) -> Floats:
        result = self.of_changes(theta[:, None])[:, 0]
        result[0] += self._basis.target.centre
        return result


def _double(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        raise InputError(
            "In these units a coefficient is too large to write down. Rescale the columns, or lower --degree."
        ) from None
