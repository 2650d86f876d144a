"""Tests for heteroscedasticity: noise so uneven that the classical standard errors mislead.

A coefficient's variance is a mean of the rows' own, in which each row has a share. The same mean of the squared
residuals, over σ², says by how much the classical variance is off.
"""

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.design.dataset import Block
from fitline_trainer.diagnostics.sandwich import ALONE, Scorer
from fitline_trainer.evaluation.inference import Inference

MATTERS = 1.1  # A standard error that is off by less than this factor still gives a 95% interval that covers 92%.
MOST_TESTED = 256  # Coefficients, of which the numbers' come first. Uneven noise seldom shows in one alone.
FALSE_ALARMS = 0.01  # For each of two tests: the chance that even noise is taken for uneven.


def is_heteroscedastic(inference: Inference, loadings: Floats, sample: Block) -> bool:
    """Tests a sample. `loadings` has a unit row for each coefficient, in the coordinates of the inference's factor."""
    scorer, known_noise = Scorer.of(inference), inference.known_dispersion
    batch = scorer.basis.encode(sample)
    left = scorer.residual_shares(batch)
    if len(telling := np.flatnonzero(left > ALONE)) < 3:
        return False
    batch, weights = batch.take(telling), scorer.weights(batch)[telling]
    noise = np.square(scorer.weighted_residuals(batch)) / weights / left[telling]
    influences = batch.times(scorer.factor @ loadings[:MOST_TESTED].T)
    influences *= np.sqrt(weights)[:, None]
    sizes = np.einsum("ij,ij->j", influences, influences)
    varied = sizes > ALONE / inference.problem.rows
    influences = influences[:, varied]
    shares = np.square(influences) / sizes[varied]
    ratios = noise @ shares / (1.0 if known_noise else noise.mean() or 1.0)
    if not (matter := (ratios > MATTERS**2) | (ratios < MATTERS**-2)).any():
        return False
    shares = shares[:, matter] - (0.0 if known_noise else 1 / len(noise))
    if _ratio_p_values(ratios[matter], noise, shares).min() * len(ratios) < FALSE_ALARMS:
        return True
    return bool(_trend_p_value(noise, influences[:, matter]) * len(ratios) < FALSE_ALARMS)


def _ratio_p_values(ratios: Floats, noise: Floats, shares: Floats) -> Floats:
    """Returns each variance ratio's two-sided p-value. With even noise, it is near 1 and about gamma distributed."""
    from scipy.special import gammainc

    spread = max(noise.var() / (noise.mean() ** 2 or 1.0), 2.0)  # Of one squared residual. It is 2 for normal noise.
    shapes = 1 / (spread * np.square(shares).sum(axis=0) + 1e-30)
    below = gammainc(shapes, shapes * ratios)
    return np.asarray(2 * np.minimum(below, 1 - below))


def _trend_p_value(noise: Floats, influences: Floats) -> float:
    """Returns the least p-value for a trend of the residuals' ranks with influence, which wild rows cannot hide."""
    from scipy.special import ndtr

    ranks, centred = _centred_ranks(noise), influences - influences.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0) + ALONE * np.linalg.norm(influences, axis=0)
    return float(2 * ndtr(-np.abs(ranks @ centred / lengths).max() / (ranks.std() or 1.0)))


def _centred_ranks(values: Floats) -> Floats:
    """Returns ranks about 0, in which ties share a rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") - len(values)) / 2
