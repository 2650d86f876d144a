"""Tries the options that might straighten a curve, so that a finding advises only those that help."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.version.recipe import MAX_DEGREE
from fitline_trainer.data.basis import Basis
from fitline_trainer.data.dataset import Block

MOST_TERMS = 400  # Trying a larger model would take longer than the training did.
WORTH_TRYING = 0.02  # Of the squared error on rows left out.


def remedies(basis: Basis, sample: Block) -> list[str] | None:
    """The options that lower least squares' leave-one-out error, best first. None if the model is too large."""
    if basis.encoder.size > MOST_TERMS:
        return None
    before, shares = _misses(basis, sample), {}
    for option, other in _candidates(basis, sample):
        if other.encoder.size <= MOST_TERMS:
            after = _misses(other, sample)
            known = ~np.isnan(before + after)
            if known.mean() > 0.5 and before[known].any():
                shares[option] = after[known].sum() / before[known].sum()
    if len(degrees := [option for option in shares if option.startswith("--degree")]) == 2:
        lower, higher = degrees
        del shares[lower if shares[higher] < (1 - WORTH_TRYING) * shares[lower] else higher]
    return [option for option in sorted(shares, key=shares.__getitem__) if shares[option] < 1 - WORTH_TRYING]


def _candidates(basis: Basis, sample: Block) -> Iterator[tuple[str, Basis]]:
    encoder = basis.encoder
    if encoder.numbers:
        for degree in range(encoder.degree + 1, min(encoder.degree + 2, MAX_DEGREE) + 1):
            yield f"--degree {degree}", replace(basis, encoder=replace(encoder, degree=degree))
    if not encoder.interactions and len(encoder.features) > 1:
        yield "--interactions", replace(basis, encoder=replace(encoder, interactions=True))
    if not basis.log_target and sample.target.min() > 0:
        yield "--log-target", replace(basis, target=replace(basis.target, centre=0.0, scale=1.0), log_target=True)


def _misses(basis: Basis, sample: Block) -> Floats:
    """Each row's weighted squared miss by the fit to the others. NaN for a row that has a term to itself."""
    batch = basis.encode(sample)
    roots = np.sqrt(batch.row_weights / batch.row_weights.max())
    columns = batch.to_array() * roots[:, None]
    target, terms = columns[:, 0], columns[:, 1 if basis.encoder.intercept else 2 :]
    sizes = np.linalg.norm(terms, axis=0)
    terms = terms[:, sizes > 0] / sizes[sizes > 0]
    curvatures, axes = np.linalg.eigh(terms.T @ terms)
    real = curvatures > 1e-12 * curvatures.max(initial=0.0)
    spanned = terms @ (axes[:, real] / np.sqrt(curvatures[real]))
    free = 1 - np.square(spanned).sum(axis=1)
    left_out = (target - spanned @ (spanned.T @ target)) / np.where(free > 1e-7, free, np.nan)
    with np.errstate(over="ignore"):
        linear = basis.fitted_target(sample) - basis.target.scale * left_out / roots
        predicted = np.exp(linear) if basis.log_target else linear
        return np.asarray(np.square(roots * (sample.target - predicted) / (np.ptp(sample.target) or 1.0)))
