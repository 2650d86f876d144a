"""A large table of plain numbers need not be read again for its fitted rows: they are all but the held-out ones."""

from dataclasses import replace

import numpy as np

from fitline_models.terms.features import NumberFeature
from fitline_trainer.data.profile import Profile
from fitline_trainer.data.subset import Subset
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.summary import Summary

_LEAST_SHARE = 0.1  # With less of some column's spread left, the subtraction would lose digits.


def complement(whole: Problem, columns: Profile, held_out: Subset) -> tuple[Profile, Summary] | None:
    """The profile and summary of the other rows; None if they have to be taken from those rows themselves.

    The profile keeps the whole's centres and scales, which change no fit of plain terms.
    """
    basis, encoder = whole.basis, whole.basis.encoder
    plain = encoder.size == len(encoder.straight) == len(encoder.features) and not (basis.log_target or basis.counts)
    if whole.fits_in_memory or not plain or any(each.nullable for each in encoder.numbers):
        return None
    rest = whole.summary - Problem(held_out, basis).summary
    if rest.weight < _LEAST_SHARE * whole.summary.weight:
        return None
    spreads = np.delete([rest.covariance.diagonal() * rest.weight, whole.summary.products.diagonal()], 1, axis=1)
    if (spreads[0] < _LEAST_SHARE * spreads[1]).any():
        return None
    target, *features = map(_with_mean, (basis.target, *encoder.numbers), np.delete(rest.moments[1], 1).tolist())
    return replace(columns, features=tuple(features), target=target), rest


def _with_mean(feature: NumberFeature, scaled: float) -> NumberFeature:
    return replace(feature, mean=feature.centre + feature.scale * scaled)
