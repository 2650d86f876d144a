"""Turns features into terms. A version freezes its encoder, so training and prediction share one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate, pairwise, product, takewhile
from math import prod

import numpy as np

from fitline_models.core.arrays import Floats, Ints, all_true
from fitline_models.core.rows import Rows
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.factors.factor import Factor, Reader
from fitline_models.model.terms.factors.levels import Integers, Levels
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.factors.numeric import Log, Power
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.terms.term import Term


@stored_as("Encoder")
@dataclass(frozen=True)
class Encoder:
    """Maps features to the columns of the design matrix.

    Straight terms come first, in the order of their numbers. The last `random_terms` terms are random effects: tables
    of up to millions of shrunken coefficients, which have no names and are never listed.
    """

    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    intercept: bool = True
    random_terms: int = 0

    @cached_property
    def fixed(self) -> "Encoder":
        """Returns the encoder of the terms that are not random effects, whose coefficients come first."""
        return Encoder(self.features, self.terms[: -self.random_terms], self.intercept) if self.random_terms else self

    @property
    def random(self) -> tuple[Term, ...]:
        return self.terms[len(self.terms) - self.random_terms :]

    @cached_property
    def members(self) -> SeriesKeys | None:
        """Returns the factor that tells a forecast's series apart. It is read from the readings of its keys."""
        return next((factor for factor in self._factor_widths if isinstance(factor, SeriesKeys)), None)

    def series_of(self, members: SeriesKeys, scaled: Floats, codes: Sequence[Ints]) -> Ints:
        """Returns each row's slot among `members`."""
        keys = ((self.features[at], self.places[at]) for at in members.keys)
        return members.slots([
            scaled[:, at] * each.scale + each.centre if isinstance(each, NumberFeature) else codes[at]
            for each, at in keys
        ])  # fmt: skip

    @cached_property
    def numbers(self) -> tuple[NumberFeature, ...]:
        return tuple(each for each in self.features if isinstance(each, NumberFeature))

    @cached_property
    def categories(self) -> tuple[CategoryFeature, ...]:
        return tuple(each for each in self.features if isinstance(each, CategoryFeature))

    @cached_property
    def places(self) -> tuple[int, ...]:
        """Returns each feature's place among the numbers, or among the categories."""
        numbers, categories = iter(range(len(self.features))), iter(range(len(self.features)))
        return tuple(next(categories if each.kind == "category" else numbers) for each in self.features)

    @cached_property
    def straight(self) -> list[int]:
        """Returns the numbers that have a straight term, by their place among the numbers."""
        return [self.places[term.features[0]] for term in takewhile(lambda term: term.is_straight, self.terms)]

    @cached_property
    def _factor_widths(self) -> dict[Factor, int]:
        """Returns the number of columns of each distinct factor."""
        factors: dict[Factor, None] = dict.fromkeys(factor for term in self.terms for factor in term.factors)
        return {factor: factor.width(self.feature_of(factor)) for factor in factors}

    def feature_of(self, factor: Factor) -> Feature:
        return self.features[factor.feature]

    def features_of(self, term: Term) -> tuple[Feature, ...]:
        return tuple(self.features[at] for at in term.features)

    def shape_of(self, term: Term) -> tuple[int, ...]:
        """Returns how many columns each of a term's factors has."""
        return tuple(self._factor_widths[factor] for factor in term.factors)

    @cached_property
    def columns(self) -> dict[Term, slice]:
        """Returns where each term's coefficients are."""
        edges = accumulate((prod(self.shape_of(term)) for term in self.terms), initial=0)
        return {term: slice(*pair) for term, pair in zip(self.terms, pairwise(edges), strict=True)}

    @property
    def widths(self) -> list[int]:
        """Returns how many coefficients each term has."""
        return [each.stop - each.start for each in self.columns.values()]

    @cached_property
    def size(self) -> int:
        """Returns how many coefficients there are, the intercept aside."""
        return int(self.columns[self.terms[-1]].stop) if self.terms else 0

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        """Returns a distinct name for each fixed coefficient: `area`, `area^2`, `city=Rome` or `area*city=Rome`."""
        names: dict[str, None] = {}
        for term in self.fixed.terms:
            factors: tuple[Factor, ...] = term.factors
            for name in map("*".join, product(*(factor.names(self.feature_of(factor)) for factor in factors))):
                while name in names:  # A column may itself be called "area^2".
                    name = f"({name})"
                names[name] = None
        return tuple(names)

    @property
    def reference_levels(self) -> dict[str, str]:
        """Returns each category's reference level, which has no column, by the feature's name."""
        alone = (term.factors[0] for term in self.terms if term.is_plain)
        levels = (each for each in alone if isinstance(each, Levels))
        return {self.feature_of(each).name: each.reference for each in levels if each.reference is not None}

    @cached_property
    def positive(self) -> set[int]:
        """Returns the numbers whose logarithm is taken, by their place among the numbers."""
        return {self.places[each.feature] for each in self._factor_widths if isinstance(each, Log)}

    @cached_property
    def centres(self) -> Floats:
        return np.array([each.centre for each in self.numbers])

    @cached_property
    def inverse_scales(self) -> Floats:
        return np.array([1 / each.scale for each in self.numbers])

    @cached_property
    def means(self) -> Floats:
        return np.array([each.mean for each in self.numbers])

    @cached_property
    def _derived(self) -> dict[type[Factor], list[Factor]]:
        """Returns, by kind, the factors whose reading is neither a scaled number nor a category's code."""
        kinds: dict[type[Factor], list[Factor]] = {}
        for factor in self._factor_widths:
            if factor != Power(factor.feature) and not isinstance(factor, Levels | SeriesKeys):
                kinds.setdefault(type(factor), []).append(factor)
        return kinds

    @cached_property
    def _readers(self) -> list[tuple[Ints, Reader]]:
        return [
            (np.array([self.places[each.feature] for each in some]), kind.reader(some, [*map(self.feature_of, some)]))
            for kind, some in self._derived.items()
        ]

    @cached_property
    def reading_of(self) -> dict[Factor, int]:
        """Returns each factor's place among the columns of `scaled`, followed by those of `codes`."""
        derived = [factor for factors in self._derived.values() for factor in factors]
        places = {factor: at for at, factor in enumerate(derived, len(self.numbers))}
        codes = len(self.numbers) + len(derived)
        return {
            factor: places.get(factor, self.places[factor.feature] + codes * isinstance(factor, Levels))
            for factor in self._factor_widths
            if factor != self.members
        }

    def scaled(self, numbers: Floats) -> Floats:
        """Returns each number as (value - centre) / scale, and then the other readings. A blank reads as the mean."""
        filled = numbers if all_true(np.isfinite(numbers)) else np.where(np.isnan(numbers), self.means, numbers)
        scaled: Floats = filled - self.centres[None]  # With equal shapes, a single row skips NumPy's broadcasting.
        scaled *= self.inverse_scales[None]
        if not self._readers:
            return scaled
        readings = [
            read(values := filled.take(at, axis=1), values if filled is numbers else numbers.take(at, axis=1))
            for at, read in self._readers
        ]
        return np.concatenate([scaled, *readings], axis=1)

    def codes(self, rows: Rows) -> list[Ints]:
        return [
            each.codes_of(labels.values).take(labels.codes)
            for each, labels in zip(self.categories, rows.labels, strict=True)
        ]

    def table(self, term: Term, coefficients: Floats) -> Floats:
        """Returns a term's coefficients with an axis of slots for each factor. One that multiplies has one slot.

        `coefficients` has a row for every column of the encoder. Any further axes are carried along.
        """
        table = coefficients[self.columns[term]].reshape(self.shape_of(term) + coefficients.shape[1:])
        factors: tuple[Factor, ...] = term.factors
        for axis, factor in enumerate(factors):
            table = factor.table(self.feature_of(factor), table.swapaxes(0, axis)).swapaxes(0, axis)
        return table

    @cached_property
    def numbered(self) -> dict[str, Integers]:
        """Returns the features whose whole numbers serve as labels, such as a patient's, each with its factor."""
        factors = (each for each in self.reading_of if isinstance(each, Integers))
        return {feature.name: each for each in factors if (feature := self.feature_of(each)).kind == "number"}

    def part_of(self, factor: Factor) -> str:
        """Names the contribution that a factor counts towards: its feature's, or a date's trend, cycle or event."""
        name = self.feature_of(factor).name
        if factor.event:
            return f"{factor.event}({name})"
        return f"{factor.cycle or 'trend'}({name})" if factor.feature in self._cyclic else name

    @cached_property
    def _cyclic(self) -> set[int]:
        return {factor.feature for factor in self._factor_widths if factor.cycle or factor.event}

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """Returns the names of the contributions, in the order of the features."""
        factors = [*map(Power, range(len(self.features))), *self._factor_widths]
        return tuple(dict.fromkeys(map(self.part_of, sorted(factors, key=lambda factor: factor.feature))))

    def __getstate__(self) -> dict[str, object]:
        """Leaves out what is cached, which is quick to make again and cannot all be pickled."""
        return {each.name: getattr(self, each.name) for each in fields(self)}
