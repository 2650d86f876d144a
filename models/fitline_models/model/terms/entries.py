"""Finds where each row falls in the terms' tables, for predictions, contributions and the design matrix."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.term import Term

# By a factor's use: (slots past the reading's whole part, a, b), for a weight of a + b · what is left of the reading.
_CORNERS = {"multiply": [(0, 0, 1)], "look_up": [(0, 1, 0)], "interpolate": [(0, 1, -1), (1, 0, 1)]}
_NO_FACTOR = (0, 0, 0, 0, 1, 0)


class Entries:
    """A row touches one entry of a term's table, two of a curve's, or four of a pair of curves'.

    All the tables lie end to end, so that a row's entries take a few array operations however many terms there are.
    """

    def __init__(self, encoder: Encoder, terms: Sequence[Term]) -> None:
        self.encoder, self.terms = encoder, terms
        self.owners: list[Term] = []  # Of each entry.
        sides, starts, start = [], [], 0
        for term in terms:
            slots = [self._slots(*pair) for pair in zip(term.factors, encoder.shape_of(term), strict=True)]
            strides = [*slots[1:], 1]
            corners = [self._corners(*pair) for pair in zip(term.factors, strides, strict=True)]
            for pair in product(*corners, *[[_NO_FACTOR]] * (2 - len(corners))):
                sides.append(pair)
                starts.append(start + pair[0][3] + pair[1][3])
                self.owners.append(term)
            start += slots[0] * strides[0]
        self.size = start
        self._starts = np.array([starts], float)
        # Each is [1 row, 2 factors, entries], as NumPy is twice as quick with a single row if it need not broadcast.
        settings = np.reshape(sides, (-1, 2, 6)).T.astype(float, "C")[:, None]
        columns, self._slotted, self._strides, _, self._a, self._b = settings
        self.columns = columns[0].astype(np.intp)
        self._whole_starts = np.array(starts, np.int32)
        plain = all(len(term.factors) == 1 and isinstance(term.factors[0], Levels) for term in terms)
        self._categories = [encoder.places[term.factors[0].feature] for term in terms] if plain else None

    def _slots(self, factor: Factor, width: int) -> int:
        """Counts a factor's slots. A curve has a spare one after its last knot, which gets no weight."""
        slots = len(factor.table(self.encoder.feature_of(factor), np.zeros(width)))
        return slots + (factor.use == "interpolate")

    def _corners(self, factor: Factor, stride: int) -> Iterator[tuple[int, ...]]:
        reading = self.encoder.reading_of.get(factor, -1)
        if isinstance(factor, Curve) and factor.form == "rising" and len(factor.knots) == 2:
            yield reading, False, stride, stride, 0, 1  # A lone ramp starts from 0, so it multiplies its second slot.
        else:
            for step, a, b in _CORNERS[factor.use]:
                yield reading, factor.use != "multiply", stride, step * stride, a, b

    def tables(self, coefficients: Floats) -> Floats:
        """Returns all the terms' tables, end to end. Any further axes of `coefficients` are carried along."""
        further = coefficients.shape[1:]
        tables = [np.empty((0, *further))]
        for term in self.terms:
            table = self.encoder.table(term, coefficients)
            slots = table.shape[: len(term.factors)]
            spared = [count + (each.use == "interpolate") for count, each in zip(slots, term.factors, strict=True)]
            padded = np.zeros((*spared, *further))
            padded[tuple(map(slice, slots))] = table
            tables.append(padded.reshape(prod(spared), *further))
        return np.concatenate(tables)

    def of_rows(self, scaled: Floats, codes: Sequence[Ints]) -> tuple[Ints, Floats]:
        """Returns the place in `tables` and the weight of each row's entries, given its numbers and codes."""
        if (places := self.of_categories(codes)) is None:
            return self.locate(self.readings(scaled, codes))
        return places, np.ones(places.shape)

    def of_categories(self, codes: Sequence[Ints]) -> Ints | None:
        """Returns the entries' places if every term is a plain category, as is usual. Each weight is then 1."""
        if not self._categories:
            return None
        places: Ints = np.add(
            np.array([codes[at] for at in self._categories], np.int32).T, self._whole_starts, order="C"
        )
        return places

    def readings(self, scaled: Floats, codes: Sequence[Ints]) -> Floats:
        """Returns the reading of each entry's factors, as [rows, 2 factors, entries]."""
        if members := self.encoder.members:  # Its reading comes last.
            codes = [*codes, self.encoder.series_of(members, scaled, codes)]
        if codes:
            scaled = np.concatenate([scaled, np.array(codes).T], axis=1)
        return np.asarray(scaled.take(self.columns, axis=1))

    def locate(self, readings: Floats) -> tuple[Ints, Floats]:
        """Returns the place in `tables` and the weight of each row's entries."""
        slots = np.floor(readings)
        slots *= self._slotted
        weights = readings - slots
        weights *= self._b
        weights += self._a
        slots *= self._strides
        return (slots[:, 0] + slots[:, 1] + self._starts).astype(np.intp), weights[:, 0] * weights[:, 1]
