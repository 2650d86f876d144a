"""The fitted function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.rows import Rows
from fitline_models.tags import stored_as
from fitline_models.terms.encoder import Encoder, Group
from fitline_models.terms.features import Feature


@dataclass(frozen=True, eq=False)
class LinearMap:
    """intercept + terms · coefficients, in the encoder's centred and scaled terms.

    The coefficients may be a matrix with a column for each output.
    """

    encoder: Encoder
    intercept: float | Floats
    coefficients: Floats

    @cached_property
    def slopes(self) -> Floats:
        """The coefficients of the plain numbers."""
        return self.coefficients[: len(self.encoder.numbers)]

    @cached_property
    def tables(self) -> tuple[tuple[Group, Floats], ...]:
        """Every other group, with its coefficients by category code."""
        others = self.encoder.groups[len(self.encoder.numbers) :]
        return tuple((group, self.encoder.table(group, self.coefficients)) for group in others)

    def __call__(self, scaled: Floats, codes: Sequence[Ints]) -> Floats:
        # Unlike a BLAS product, einsum adds up each row in the same order whatever the batch around it.
        total: Floats = np.einsum("ij,j...->i...", np.ascontiguousarray(scaled), self.slopes)
        for group, table in self.tables:
            total += self.share(group, table, scaled, codes)
        total += self.intercept
        return total

    def share(self, group: Group, table: Floats, scaled: Floats, codes: Sequence[Ints]) -> Floats:
        """What one group adds to each row."""
        picked: Floats = table[tuple(codes[index] for index in group.categories)]
        if not group.numbers:
            return picked
        product = group.product(scaled)
        return picked * (product if self.coefficients.ndim == 1 else product[:, None])


@stored_as("Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Predicts from parsed rows and refuses nothing: `prediction.predict` checks the rows first."""

    encoder: Encoder
    intercept: float
    coefficients: Floats
    log_target: bool = False

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.encoder.features

    @cached_property
    def linear(self) -> LinearMap:
        """The prediction, or its logarithm for a log target."""
        return LinearMap(self.encoder, self.intercept, self.coefficients)

    def in_target_units(self, linear: Floats) -> Floats:
        return np.exp(linear) if self.log_target else linear

    def predict(self, rows: Rows) -> Floats:
        return self.in_target_units(self.linear(self.encoder.scaled(rows.numbers), self.encoder.codes(rows)))
