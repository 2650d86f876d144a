"""Finds the training rows' Gram matrix by subtracting the held-out rows', which spares a large table a pass."""

from dataclasses import replace

import numpy as np

from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_trainer.design.batch import ONE, TARGET, TERMS
from fitline_trainer.design.profile import RARE_BELOW_ROWS, Profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.gram import Gram
from fitline_trainer.solvers.problem import Problem

_LEAST_SHARE = 0.1  # With less of some column's spread left, the subtraction would lose digits.
_MOST_DRIFT = 0.01  # In standard deviations: how far the value that fills a blank may be from the other rows' mean.


def complement(whole: Problem, columns: Profile, held_out: Subset) -> tuple[Profile, Gram] | None:
    """Returns the other rows' profile and Gram matrix, or None if they must be taken from those rows themselves.

    The profile keeps the whole's centres and scales, which change no fit of plain terms. It keeps the whole's levels
    and fills for blanks too, provided that the other rows would give the same.
    """
    basis, encoder = whole.basis, whole.basis.encoder
    plain = len(encoder.terms) == len(encoder.features) and all(term.is_plain for term in encoder.terms)
    if whole.fits_in_memory or not plain or basis.log_target or basis.family:
        return None
    rest = whole.gram - Problem(held_out, basis).gram
    if not _keeps_its_digits(rest, whole.gram):
        return None
    features: list[Feature] = list(columns.features)
    for term, places in encoder.columns.items():
        (at,), means = term.features, rest.means[TERMS][places]
        if isinstance(feature := encoder.features[at], CategoryFeature):
            shares = np.append(means, 1 - means.sum())[: len(feature.shares)]  # Any reference level comes last.
            if round(shares.min() * rest.rows) < RARE_BELOW_ROWS:
                return None
        elif not feature.nullable:
            features[at] = _with_mean(feature, means.item())
        else:
            drift = means.item() - (feature.mean - feature.centre) / feature.scale
            if drift**2 > _MOST_DRIFT**2 * rest.variances[TERMS][places].item():
                return None
    return replace(columns, features=tuple(features), target=_with_mean(basis.target, float(rest.means[TARGET]))), rest


def _keeps_its_digits(rest: Gram, whole: Gram) -> bool:
    if rest.weight < _LEAST_SHARE * whole.weight:
        return False
    return bool(np.delete(rest.variances * rest.weight >= _LEAST_SHARE * whole.squares, ONE).all())


def _with_mean(feature: NumberFeature, scaled: float) -> NumberFeature:
    return replace(feature, mean=feature.centre + feature.scale * scaled)
