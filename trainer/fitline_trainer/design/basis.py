"""Turns blocks of parsed rows into batches of terms, and fitted parameters into a model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from itertools import takewhile
from typing import Any

import numpy as np

from fitline_models.core.arrays import CELLS_IN_CACHE, Floats
from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_models.model.families.link import Link
from fitline_models.model.families.loss import Family
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.numeric import Power
from fitline_models.model.terms.features import NumberFeature
from fitline_models.model.terms.term import Term
from fitline_trainer.design.batch import FIRST_TERM, ONE, TARGET, TERMS, Batch
from fitline_trainer.design.compensated import Pair, multiply, two_sum
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.profile import Profile, power_of_two
from fitline_trainer.design.table_columns import TableColumns

DENSE_TABLE_COLUMNS = 48  # With more, the terms that have tables are held sparsely.


@dataclass(frozen=True)
class Basis:
    """Encodes rows in some terms. The target is centred and scaled like a feature, so that no units matter."""

    encoder: Encoder
    target: NumberFeature  # Describes the logarithm, for a log target.
    log_target: bool = False
    family: Family | None = None  # The terms go through its link. Under a log link, the target is over its mean.

    @staticmethod
    def of(
        profile: Profile,
        terms: Sequence[Term] | None = None,
        intercept: bool = True,
        log: bool = False,
        family: Family | None = None,
    ) -> "Basis":
        """Returns the basis of these terms, which by default are each number's straight term."""
        target = profile.log_target if log else profile.target
        assert target is not None, "Intake refuses a log target that is not positive."
        features = profile.features
        if not intercept:  # Centring would bring the intercept back.
            features = tuple(_uncentred(each) if isinstance(each, NumberFeature) else each for each in features)
            target = _uncentred(target)
        if family:
            if family.outside(ends := np.array([target.low, target.high])).any():
                raise InputError(
                    f"This loss is for {family.domain}, but {quote(target.name)} runs from {ends[0]:g} to {ends[1]:g}. "
                    "Remove the other rows, or choose another loss."
                )
            rescaled = family.link.function == "log" and intercept and target.mean
            target = replace(target, centre=0.0, scale=target.mean if rescaled else 1.0)
        if terms is None:
            terms = [Term.of(Power(at)) for at, each in enumerate(features) if isinstance(each, NumberFeature)]
        return Basis(Encoder(features, tuple(terms), intercept), target, log, family)

    @cached_property
    def _number_terms(self) -> int:
        """Counts the leading terms, which have one column each and no table."""
        return len(list(takewhile(lambda term: not term.has_table, self.encoder.terms)))

    @cached_property
    def _tables(self) -> TableColumns | None:
        terms = self.encoder.terms[self._number_terms :]
        return TableColumns(self.encoder, terms) if terms else None

    @cached_property
    def is_sparse(self) -> bool:
        many = self.encoder.size - self._number_terms > DENSE_TABLE_COLUMNS
        return self._tables is not None and (many or self._tables.has_curves)

    @cached_property
    def _dense_terms(self) -> int:
        return self._number_terms if self.is_sparse else self.encoder.size

    @property
    def cells_in_row(self) -> int:
        return FIRST_TERM + self._dense_terms + (self._tables.cells_in_row if self._tables and self.is_sparse else 0)

    @property
    def _distances(self) -> Floats:
        """Returns how far each number is from 0, in its scale. The further, the fewer digits its spread keeps."""
        return np.abs(self.encoder.centres) * self.encoder.inverse_scales

    @property
    def distances(self) -> Floats:
        """Returns the distance from 0 of each straight term."""
        return self._distances[self.encoder.straight]

    @cached_property
    def product_noise(self) -> Floats:
        """Returns, by column, what rounding leaves of a product in rows where one of its numbers is at its mean."""
        encoder, noise, distances = self.encoder, np.zeros(self.encoder.size), self._distances
        for term, columns in encoder.columns.items():
            numbers = [encoder.places[each.feature] for each in term.factors if isinstance(each, Power)]
            if numbers and len(term.features) > 1:
                noise[columns] = 1e-14 * (1 + distances[numbers].max())
        return noise

    def cut(self, block: Block) -> Iterator[Block]:
        """Cuts a block into pieces of the size that is quickest to encode and use."""
        cells = CELLS_IN_CACHE * (2 if self.is_sparse else 1)  # A sparse piece costs more to set up.
        size = max(cells // self.cells_in_row, 8 * self.encoder.size)
        return (block.take(slice(start, start + size)) for start in range(0, len(block.rows), size))

    def batches(self, block: Block) -> Iterator[Batch]:
        return map(self.encode, self.cut(block))

    def encode(self, block: Block) -> Batch:
        encoder, numbers, count = self.encoder, block.rows.numbers, len(self.encoder.straight)
        by_column = block.rows.by_column or self._products
        dense = np.empty((len(numbers), FIRST_TERM + self._dense_terms), order="F" if by_column else "C")
        dense[:, TARGET] = (self._response(block) - self.target.centre) / self.target.scale
        dense[:, ONE] = 1.0
        terms = dense[:, TERMS]
        if self._is_plain:
            scaled = self._scale_into(terms[:, :count], numbers)
        else:
            scaled = encoder.scaled(numbers)
            terms[:, :count] = scaled[:, encoder.straight]
        readings = [*np.asfortranarray(scaled).T, 1.0] if self._products else []
        for into, (first, second) in zip(terms.T[count:], self._products, strict=False):
            np.multiply(readings[first], readings[second], out=into)
        batch = Batch(dense, None, block.weights, offset=block.offset if self.family else None)
        if self._tables and self.is_sparse:
            return replace(batch, sparse=self._tables.sparse(scaled, encoder.codes(block.rows)), mix=self._tables.mix)
        if self._tables:
            self._tables.fill(terms[:, self._number_terms :], scaled, encoder.codes(block.rows))
        return batch

    @cached_property
    def _products(self) -> list[list[int]]:
        """Returns the two readings that each power or product of numbers multiplies. A lone one is paired with -1."""
        terms = self.encoder.terms[len(self.encoder.straight) : self._number_terms]
        return [[*(self.encoder.reading_of[factor] for factor in term.factors), -1][:2] for term in terms]

    @cached_property
    def _is_plain(self) -> bool:
        """Tells whether the straight terms are all that `Encoder.scaled` gives, so that they can be made in place."""
        encoder = self.encoder
        return len(encoder.straight) == len(encoder.numbers) == encoder.scaled(encoder.means[None]).shape[1]

    def _scale_into(self, scaled: Floats, numbers: Floats) -> Floats:
        encoder = self.encoder
        np.subtract(numbers, encoder.centres, out=scaled)
        if (encoder.inverse_scales != 1).any():
            scaled *= encoder.inverse_scales
        for index, fill in self._fills:
            np.copyto(scaled[:, index], fill, where=np.isnan(scaled[:, index]))
        return scaled

    @cached_property
    def _fills(self) -> list[tuple[int, float]]:
        fills = self.encoder.scaled(self.encoder.means[None])[0]
        return [(index, fills[index]) for index, each in enumerate(self.encoder.numbers) if each.nullable]

    def encode_exactly(self, block: Block) -> Pair:
        """Returns the columns of `encode` as pairs of doubles. Those made of powers have twice the precision."""
        encoder, numbers = self.encoder, block.rows.numbers
        high = self.encode(block).to_array()
        low = np.zeros_like(high)
        low[:, TARGET] = two_sum(self._response(block), np.array(-self.target.centre))[1] / self.target.scale
        filled = np.where(np.isnan(numbers), encoder.means, numbers)

        def exactly(power: Power) -> Pair:
            at = encoder.places[power.feature]
            upper, lower = two_sum(filled[:, at, None], np.array(-encoder.centres[at] * power.centred))
            return upper * encoder.inverse_scales[at], lower * encoder.inverse_scales[at]

        for term, columns in encoder.columns.items():
            others = [each for each in term.factors if not isinstance(each, Power)]
            powers = [exactly(each) for each in term.factors if isinstance(each, Power) for _ in range(each.exponent)]
            if powers and not others:
                high[:, TERMS][:, columns], low[:, TERMS][:, columns] = reduce(multiply, powers)
            elif len(powers) == 1 and others[0].use == "look_up":
                low[:, TERMS][:, columns] = powers[0][1] * (high[:, TERMS][:, columns] != 0)
        return high, low

    def fitted_target(self, block: Block) -> Floats:
        return np.log(block.target) if self.log_target else block.target

    def _response(self, block: Block) -> Floats:
        """Returns the target to fit. Without a link it is less the offset, so least squares need not know of that."""
        return (
            self.fitted_target(block)
            if self.family or block.offset is None
            else self.fitted_target(block) - block.offset
        )

    def residuals(self, batch: Batch, theta: Floats) -> Floats:
        """Returns the scaled target, less what the parameters and the offset predict of it."""
        if self.family:
            return np.asarray(batch.dense[:, TARGET] - self.family.link.inverse(batch.linear(theta)))
        return batch.residuals(theta)

    @property
    def linear_units(self) -> tuple[float, float]:
        """Returns the origin and the unit, such that the linear predictor is origin + unit · θ·[1, terms]."""
        return (math.log(self.target.scale), 1.0) if self.family else (self.target.centre, self.target.scale)

    def model(self, theta: Floats) -> Model:
        origin, unit = self.linear_units
        link = self.family.link if self.family else Link("log" if self.log_target else "identity")
        return Model(self.encoder, origin + unit * float(theta[0]), unit * theta[1:], link)

    def as_arguments(self) -> dict[str, Any]:
        """Returns its fields, from which a subclass can encode the same rows in another way."""
        return {each.name: getattr(self, each.name) for each in fields(Basis)}


def _uncentred(feature: NumberFeature) -> NumberFeature:
    return replace(feature, centre=0.0, scale=power_of_two(max(-feature.low, feature.high)))
