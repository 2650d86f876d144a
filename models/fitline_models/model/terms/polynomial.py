"""Lists the terms of a plain line, with the powers and products that `--degree` and `--interactions` add."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.numeric import Power
from fitline_models.model.terms.features import Feature, NumberFeature
from fitline_models.model.terms.term import Term


def polynomial_terms(
    features: Sequence[Feature], degree: int, interactions: bool, intercept: bool, references: Mapping[int, str]
) -> Iterator[Term]:
    """Yields the terms of the numbers, and of the categories that have a level in `references`.

    Format 1 stored only these arguments, so the order of the terms is fixed.
    """
    numbers = {at: each for at, each in enumerate(features) if isinstance(each, NumberFeature)}
    straight = [Power(at) for at in numbers]
    categories = [Levels(at, reference) for at, reference in sorted(references.items())]
    yield from map(Term.of, straight)
    for exponent in range(2, degree + 1):
        yield from (Term.of(Power(at, exponent)) for at, each in numbers.items() if not each.binary)
    if interactions:
        yield from map(Term, combinations(straight, 2))
    for levels in categories:
        # With no intercept to stand for it, the first category keeps its reference level.
        yield Term.of(Levels(levels.feature) if not intercept and levels is categories[0] else levels)
    if interactions:
        yield from map(Term, product(straight, categories))
        yield from map(Term, combinations(categories, 2))
