"""Finds the coordinates in which the Hessian of squared loss is the identity (whitening), and its null space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.solvers.gram import Hessian

_WEAK_CURVATURE = 1e-8  # Cross-products give a curvature this far below the largest to only 8 digits.
_LOST_CURVATURE = 1e-13  # And one this far below to next to none.
_COLLINEAR_WITHIN = 1e-11  # Terms that agree this closely, in standard deviations, are one and the same.

# For columns V of directions in z: curvature · V and Vᵀ · curvature · V, taken from the rows.
Remeasure = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Whitening:
    factor: Floats  # factorᵀ · (curvature + l2) · factor is the identity.
    flat_axes: Floats
    steepest: float
    flattest: float  # Of the directions that are not flat.

    @cached_property
    def flat(self) -> Floats:
        """Returns an orthonormal basis of the null space, which the factor avoids."""
        size, rank = self.factor.shape
        if rank + self.flat_axes.shape[1] == size:
            return self.flat_axes
        return np.linalg.qr(self.factor, mode="complete").Q[:, rank:]  # Few rows give only a few of the axes.

    @property
    def condition(self) -> float:
        return self.steepest / self.flattest

    def move(self, slope: Floats) -> Floats:
        """Returns the Newton step, as a move in z."""
        return -self.factor @ (self.factor.T @ slope)


def whiten(
    hessian: Hessian, l2: float = 0.0, remeasure: Remeasure | None = None, noise: Floats | None = None
) -> Whitening:
    """Factors the Hessian. `noise` is how far rounding may have moved each term, in its standard deviations."""
    curvatures, axes = hessian.axes
    curvatures = curvatures + l2
    steepest = float(curvatures.max(initial=0.0)) or 1.0
    strong = curvatures > (_WEAK_CURVATURE if remeasure else _LOST_CURVATURE) * steepest
    factor, flat, curvatures = (axes[:, strong] / np.sqrt(curvatures[strong]), axes[:, ~strong], curvatures[strong])

    if remeasure and flat.size:
        # Cross-products square the condition number. Along the few weak axes, measure the rows themselves,
        # and take out what the strong axes explain.
        pushed, inner = remeasure(flat)
        overlap = factor.T @ (pushed + l2 * flat)
        weak, turn = np.linalg.eigh(inner + l2 * np.eye(len(inner)) - overlap.T @ overlap)
        directions = (flat - factor @ overlap) @ turn
        floor = _COLLINEAR_WITHIN * np.sqrt(steepest) + (0.0 if noise is None else noise @ np.abs(directions))
        real = weak > floor**2
        flat = np.linalg.qr(directions[:, ~real]).Q
        factor = np.hstack([directions[:, real] / np.sqrt(weak[real]), factor])
        factor -= flat @ (flat.T @ factor)
        curvatures = np.concatenate([weak[real], curvatures])
    return Whitening(factor, flat, steepest, float(curvatures.min(initial=steepest)))
