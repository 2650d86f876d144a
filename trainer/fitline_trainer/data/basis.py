"""Turns blocks of parsed rows into batches of terms, and fitted parameters into a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.model import Model
from fitline_models.terms.encoder import Encoder
from fitline_models.terms.features import NumberFeature
from fitline_trainer.data.batch import Batch
from fitline_trainer.data.dataset import Block
from fitline_trainer.data.profile import Profile, power_of_two
from fitline_trainer.descent.compensated import Pair, multiply, two_sum

CELLS_IN_BATCH = 400_000  # Small enough to stay in the processor's cache between encoding and use.
DENSE_CATEGORY_TERMS = 48  # With more, category terms are held sparsely.


@dataclass(frozen=True)
class Basis:
    """The target is centred and scaled like a feature, so that no choice of units matters."""

    encoder: Encoder
    target: NumberFeature  # Describes the logarithm, for a log target.
    log_target: bool = False

    @staticmethod
    def of(
        profile: Profile, degree: int = 1, interactions: bool = False, intercept: bool = True, log: bool = False
    ) -> "Basis":
        target = profile.log_target if log else profile.target
        assert target is not None, "Intake refuses a log target that is not positive."
        features = profile.features
        if not intercept:  # Centring would bring the intercept back.
            features = tuple(_uncentred(each) if isinstance(each, NumberFeature) else each for each in features)
            target = _uncentred(target)
        return Basis(Encoder(features, degree, interactions, intercept), target, log)

    @cached_property
    def _number_terms(self) -> int:
        return sum(not group.categories for group in self.encoder.groups)

    @cached_property
    def is_sparse(self) -> bool:
        return self.encoder.size - self._number_terms > DENSE_CATEGORY_TERMS

    @cached_property
    def _dense_terms(self) -> int:
        return self._number_terms if self.is_sparse else self.encoder.size

    @property
    def cells_in_row(self) -> int:
        return 2 + (len(self.encoder.groups) if self.is_sparse else self.encoder.size)

    @property
    def offsets(self) -> Floats:
        """How far each number is from 0, in its scale. The further, the fewer digits of its spread a double keeps."""
        return np.abs(self.encoder.centres) * self.encoder.inverse_scales

    @property
    def product_noise(self) -> Floats:
        """By term: what rounding leaves of a product in rows where one of its numbers is at its mean."""
        noise, offsets = np.zeros(self.encoder.size), self.offsets
        for group in self.encoder.groups:
            if group.numbers and len(self.encoder.features_of(group)) > 1:
                noise[group.terms] = 1e-14 * (1 + offsets[list(group.numbers)].max())
        return noise

    def cut(self, block: Block) -> Iterator[Block]:
        """Into pieces of the size that is quickest to encode and use."""
        size = max(CELLS_IN_BATCH // self.cells_in_row, 8 * self.encoder.size)
        return (block.take(slice(start, start + size)) for start in range(0, len(block.rows), size))

    def batches(self, block: Block) -> Iterator[Batch]:
        return map(self.encode, self.cut(block))

    def encode(self, block: Block) -> Batch:
        encoder, numbers = self.encoder, block.rows.numbers
        dense = np.empty((len(numbers), 2 + self._dense_terms), order="F" if block.rows.by_column else "C")
        dense[:, 0] = (self.fitted_target(block) - self.target.centre) / self.target.scale
        dense[:, 1] = 1.0
        terms, count = dense[:, 2:], numbers.shape[1]
        scaled = np.subtract(numbers, encoder.centres, out=terms[:, :count])
        if self._rescales:
            scaled *= encoder.inverse_scales
        for index, fill in self._fills:
            np.copyto(scaled[:, index], fill, where=np.isnan(scaled[:, index]))
        for group in encoder.groups[count : self._number_terms]:
            terms[:, group.start] = group.product(scaled)
        if not encoder.categories:
            return Batch(dense, None, block.weights)

        rows, columns, values = self._category_cells(block, scaled)
        if not self.is_sparse:
            terms[:, self._number_terms :] = 0.0
            terms[rows, columns] = values
            return Batch(dense, None, block.weights)
        from scipy.sparse import csr_array

        shape = len(numbers), encoder.size - self._number_terms
        return Batch(dense, csr_array((values, (rows, columns - self._number_terms)), shape), block.weights)

    @cached_property
    def _rescales(self) -> bool:
        return bool((self.encoder.inverse_scales != 1).any())

    @cached_property
    def _fills(self) -> list[tuple[int, float]]:
        fills = self.encoder.scaled(self.encoder.means)
        return [(index, fills[index]) for index, each in enumerate(self.encoder.numbers) if each.nullable]

    def _category_cells(self, block: Block, scaled: Floats) -> tuple[Any, ...]:
        """The row, term and value of each cell that is not 0 because of its category."""
        codes, cells = self.encoder.codes(block.rows), []
        for group in self.encoder.groups[self._number_terms :]:
            places = [codes[index] - group.first for index in group.categories]
            rows = np.flatnonzero(np.minimum.reduce(places) >= 0)
            offsets = places[0] if len(places) == 1 else places[0] * group.shape[1] + places[1]
            cells.append((rows, group.start + offsets[rows], group.product(scaled)[rows]))
        return tuple(np.concatenate(each) for each in zip(*cells, strict=True))

    def encode_exactly(self, block: Block) -> Pair:
        """The same columns as `encode`, each as two doubles whose sum is exact to twice the precision."""
        encoder, numbers = self.encoder, block.rows.numbers
        high = self.encode(block).to_array()
        low = np.zeros_like(high)
        low[:, 0] = two_sum(self.fitted_target(block), np.array(-self.target.centre))[1] / self.target.scale
        filled = np.where(np.isnan(numbers), encoder.means, numbers)
        count = len(encoder.numbers)
        low[:, 2 : 2 + count] = two_sum(filled, -encoder.centres)[1] * encoder.inverse_scales
        for group in encoder.groups[count:]:
            columns = slice(2 + group.terms.start, 2 + group.terms.stop)
            factors = [(high[:, 2 + index, None], low[:, 2 + index, None]) for index in group.numbers]
            if factors and group.categories:
                low[:, columns] = factors[0][1] * (high[:, columns] != 0)
            elif factors:
                while len(factors) > 1:
                    factors.append(multiply(factors.pop(), factors.pop()))
                high[:, columns], low[:, columns] = factors[0]
        return high, low

    def fitted_target(self, block: Block) -> Floats:
        return np.log(block.target) if self.log_target else block.target

    def model(self, theta: Floats) -> Model:
        intercept = self.target.centre + self.target.scale * float(theta[0])
        return Model(self.encoder, intercept, self.target.scale * theta[1:], self.log_target)


def _uncentred(feature: NumberFeature) -> NumberFeature:
    return replace(feature, centre=0.0, scale=power_of_two(max(-feature.low, feature.high)))
