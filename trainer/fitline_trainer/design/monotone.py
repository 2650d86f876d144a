"""Turns `--increasing` and `--decreasing` into limits on the coefficients' signs.

A sum moves one way with a number if each of its terms does. A term does if its factor of that number does, its other
factor is never negative, and its coefficients all have one sign.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.numeric import Blank, Power
from fitline_models.model.terms.features import Feature, NumberFeature
from fitline_models.model.terms.formula import column_of
from fitline_models.model.terms.term import AnyFactor, Term

Directions = Mapping[int, int]  # By a feature's place: 1 or -1.


def directions_of(features: Sequence[Feature], recipe: Recipe) -> Directions:
    names, directions = [each.name for each in features], dict[int, int]()
    for option, columns, direction in (("--increasing", recipe.increasing, 1), ("--decreasing", recipe.decreasing, -1)):
        for at in (names.index(column_of(option, each, names)) for each in columns):
            if features[at].kind == "category":
                raise InputError(f"{option} needs a number, and {quote(names[at])} is a category.")
            if directions.setdefault(at, direction) != direction:
                raise InputError(f"{quote(names[at])} cannot be both --increasing and --decreasing.")
    return directions


def held(features: Sequence[Feature], terms: Sequence[Term], directions: Directions) -> list[Term]:
    """Returns the terms, in a form that `signs` can hold to the directions."""
    terms = [_held(features, term, directions) if directions.keys() & term.features else term for term in terms]
    # A slope for each level says all that the common slope would.
    pairs = (term.factors for term in terms if len(term.factors) == 2)
    spare = {Term.of(each) for pair in pairs for each in pair if each.feature in directions and each.use == "multiply"}
    return [term for term in terms if term not in spare]


def _held(features: Sequence[Feature], term: Term, directions: Directions) -> Term:
    both = len(term.factors) == 2 and all(each.feature in directions for each in term.factors)

    def changed(factor: AnyFactor) -> AnyFactor:
        feature, direction = features[factor.feature], directions.get(factor.feature)
        if direction and (factor.cycle or (isinstance(factor, Power) and factor.exponent > 1)):
            raise InputError(
                f"Powers and cycles of {quote(feature.name)} rise and fall, so it cannot be held to one direction. "
                f"Use --term curve({feature.name}) instead."
            )
        if isinstance(factor, Levels | Calendar):
            return replace(factor, reference=None)
        if isinstance(factor, Blank) or (direction and not both and not isinstance(factor, Curve)):
            return factor
        assert isinstance(feature, NumberFeature)
        curve = factor if isinstance(factor, Curve) else Curve.across(factor.feature, feature)
        return replace(curve, form="hats" if not direction else "rising" if direction > 0 else "falling")

    return Term(tuple(map(changed, term.factors)))


def signs(encoder: Encoder, directions: Directions) -> Floats:
    """Returns the sign that each coefficient must have, or 0."""
    result = np.zeros(encoder.size)
    for term, columns in encoder.columns.items():
        for factor in term.factors:
            if factor.feature in directions and not isinstance(factor, Blank):
                result[columns] = 1 if isinstance(factor, Curve) else directions[factor.feature]
    return result
