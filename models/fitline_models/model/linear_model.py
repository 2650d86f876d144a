"""Defines the fitted model: a linear predictor and its link."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.rows import Rows
from fitline_models.core.tags import stored_as
from fitline_models.model.families.link import Link
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.entries import Entries
from fitline_models.model.terms.features import Feature
from fitline_models.model.terms.term import Term

_ENTRIES_IN_CACHE = 1 << 15


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Computes intercept + terms · coefficients, in the encoder's centred and scaled terms.

    The coefficients may be a matrix with a column for each output.
    """

    encoder: Encoder
    intercept: float | Floats
    coefficients: Floats

    @cached_property
    def slopes(self) -> Floats:
        """Returns each number's straight coefficient, or 0."""
        slopes = np.zeros((len(self.encoder.numbers), *self.coefficients.shape[1:]))
        slopes[self.encoder.straight] = self.coefficients[: len(self.encoder.straight)]
        return slopes

    @cached_property
    def entries(self) -> Entries:
        """Returns the table entries of the terms that are not straight."""
        return Entries(self.encoder, self.encoder.terms[len(self.encoder.straight) :])

    @cached_property
    def tables(self) -> Floats:
        return self.entries.tables(self.coefficients)

    def __call__(self, scaled: Floats, codes: Sequence[Ints]) -> Floats:
        # Unlike a BLAS product, einsum adds up each row in the same order whatever the batch around it.
        total: Floats = np.einsum("ij,j...->i...", np.ascontiguousarray(scaled[:, : len(self.slopes)]), self.slopes)
        if len(total) > self._rows_at_once:
            for start in range(0, len(total), self._rows_at_once):
                some = slice(start, start + self._rows_at_once)
                total[some] += self._from_tables(scaled[some], [each[some] for each in codes])
        elif self.entries.owners:
            total += self._from_tables(scaled, codes)
        total += self.intercept
        return total

    @cached_property
    def _rows_at_once(self) -> int:
        cells = len(self.entries.owners) * max(1, self.tables[:1].size)
        return 1 + _ENTRIES_IN_CACHE // cells if cells else sys.maxsize

    def _from_tables(self, scaled: Floats, codes: Sequence[Ints]) -> Floats:
        if (places := self.entries.of_categories(codes)) is not None:
            sums = np.einsum("ij...->i...", self.tables.take(places, axis=0, mode="clip"))
        else:
            places, weights = self.entries.of_rows(scaled, codes)
            sums = np.einsum("ij,ij...->i...", weights, self.tables.take(places, axis=0, mode="clip"))
        return np.asarray(sums)


@stored_as("Posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    """Says how well the rows determine the random effects.

    A coefficient's variance is that of a row's noise over (information + strength). Both are counted in rows.
    """

    strengths: tuple[float, ...]  # Of each random term's ridge.
    information: Floats  # For each random coefficient.

    def by_level(self, encoder: Encoder) -> Floats:
        """Returns each coefficient's strength, where the encoder's last terms are the random ones."""
        return np.repeat(self.strengths, encoder.widths[-len(self.strengths) :])


@stored_as("Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Predicts from parsed rows and refuses nothing: `prediction.predict` checks the rows first."""

    encoder: Encoder
    intercept: float
    coefficients: Floats
    link: Link = Link()  # noqa: RUF009
    posterior: Posterior | None = None  # With random effects.

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.encoder.features

    @cached_property
    def linear(self) -> LinearMap:
        """Returns the map from rows to the linear predictor."""
        return LinearMap(self.encoder, self.intercept, self.coefficients)

    def level_variance(self, scaled: Floats, codes: Sequence[Ints]) -> Floats | float:
        """Returns the variance of each row's random effects, over that of the noise. It is greatest for a new level."""
        if self.posterior is None:
            return 0.0
        entries, priors, determined = self._level_tables
        places, weights = entries.of_rows(scaled, codes)
        return np.asarray((np.square(weights) * (1 - determined.take(places, mode="clip")) * priors).sum(axis=1))

    def level_median(self, scaled: Floats, codes: Sequence[Ints]) -> Floats | float:
        """Returns what takes a row's new levels from their mean factor, which predicts them, to their median one."""
        if self.posterior is None or self.link.function != "log":
            return 0.0
        entries, _, determined = self._level_tables
        places, weights = entries.of_rows(scaled, codes)
        return np.asarray((weights * (determined.take(places, mode="clip") == 0)) @ self._mean_effects)

    @cached_property
    def _mean_effects(self) -> Floats:
        """Returns the mean of the fitted effects in each entry's term. A level that has no row has an effect of 0."""
        effects = (self.coefficients[self.encoder.columns[term]] for term in self._level_tables[0].owners)
        return np.array([each.sum() / max(1, np.count_nonzero(each)) for each in effects])

    @cached_property
    def _level_tables(self) -> tuple[Entries, Floats, Floats]:
        """Returns the random terms' entries, each one's prior variance, and the share of it that the rows remove."""
        assert self.posterior
        encoder, information = self.encoder, self.posterior.information
        entries, strengths = (
            Entries(encoder, encoder.random),
            dict(zip(encoder.random, self.posterior.strengths, strict=True)),
        )
        determined = np.append(
            np.zeros(encoder.fixed.size), information / (information + self.posterior.by_level(encoder))
        )
        return entries, np.array([1 / strengths[term] for term in entries.owners]), entries.tables(determined)

    @cached_property
    def seen_integers(self) -> dict[str, tuple[int, Mask]]:
        """Returns, for each number that serves as a label, its lowest value and which from there on training had."""
        encoder, seen = self.encoder, {}
        for name, factor in encoder.numbered.items():
            if self.posterior and (term := Term.of(factor)) in encoder.random:
                rows = np.append(np.zeros(encoder.fixed.size), self.posterior.information)[encoder.columns[term]]
                seen[name] = factor.low, rows > 0
        return seen

    def in_target_units(self, linear: Floats) -> Floats:
        return self.link.prediction(linear)

    def sum_of_terms(self, rows: Rows) -> Floats:
        return self.linear(self.encoder.scaled(rows.numbers), self.encoder.codes(rows))

    def predict(self, rows: Rows) -> Floats:
        return self.link.prediction(self.sum_of_terms(rows))
