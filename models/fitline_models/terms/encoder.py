"""Features become terms. A version freezes its encoder, so training and prediction share one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import prod

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.rows import Rows
from fitline_models.tags import stored_as
from fitline_models.terms.features import CategoryFeature, Feature, NumberFeature


@dataclass(frozen=True)
class Group:
    """A product of scaled numbers, with one term for each combination of its categories' codes.

    Codes below `first` have no term: they are the reference that the others are measured from.
    """

    numbers: tuple[int, ...]  # Indices into `Encoder.numbers`, repeated for a power.
    categories: tuple[int, ...]  # Indices into `Encoder.categories`.
    first: int
    shape: tuple[int, ...]  # Terms along each category.
    start: int  # Index of its first term.

    @property
    def terms(self) -> slice:
        return slice(self.start, self.start + prod(self.shape))

    def product(self, scaled: Floats) -> Floats:
        """The product of this group's numbers in each row; 1 if it has none."""
        product: Floats = scaled[:, self.numbers].prod(axis=1)
        return product


@stored_as("Encoder")
@dataclass(frozen=True)
class Encoder:
    """Terms come in this order: each number, powers and products of numbers, then those with a category."""

    features: tuple[Feature, ...]
    degree: int = 1
    interactions: bool = False
    intercept: bool = True

    @cached_property
    def numbers(self) -> tuple[NumberFeature, ...]:
        return tuple(each for each in self.features if isinstance(each, NumberFeature))

    @cached_property
    def categories(self) -> tuple[CategoryFeature, ...]:
        return tuple(each for each in self.features if isinstance(each, CategoryFeature))

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        groups, start = [], 0
        for numbers, categories in self._factors():
            # With no intercept to stand for it, the first category keeps its reference level.
            first = 0 if not self.intercept and not numbers and categories == (0,) else 1
            shape = tuple(self.categories[index].average - first for index in categories)
            groups.append(Group(numbers, categories, first, shape, start))
            start += prod(shape)
        return tuple(groups)

    def _factors(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        numbers, categories = range(len(self.numbers)), range(len(self.categories))
        yield from (((index,) * power, ()) for power in range(1, self.degree + 1) for index in numbers)
        if self.interactions:
            yield from ((pair, ()) for pair in combinations(numbers, 2))
        yield from (((), (index,)) for index in categories)
        if self.interactions:
            yield from (((number,), (category,)) for number in numbers for category in categories)
            yield from (((), pair) for pair in combinations(categories, 2))

    @property
    def size(self) -> int:
        """How many terms there are, the intercept aside."""
        return int(self.groups[-1].terms.stop) if self.groups else 0

    def features_of(self, group: Group) -> tuple[Feature, ...]:
        numbers = (self.numbers[index] for index in dict.fromkeys(group.numbers))
        return (*numbers, *(self.categories[index] for index in group.categories))

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        """Such as `area`, `area^2`, `city=Rome` and `area*city=Rome`. No two are the same."""
        names: dict[str, None] = {}
        for group in self.groups:
            powers = [(self.numbers[i].name, group.numbers.count(i)) for i in dict.fromkeys(group.numbers)]
            numbers = [name if power == 1 else f"{name}^{power}" for name, power in powers]
            categories = [self.categories[index] for index in group.categories]
            levels = [[f"{each.name}={level}" for level in each.code_names[group.first :]] for each in categories]
            for combination in product(*levels):
                name = "*".join([*numbers, *combination])
                while name in names:  # A column may itself be called "area^2".
                    name = f"({name})"
                names[name] = None
        return tuple(names)

    @property
    def reference_levels(self) -> dict[str, str]:
        """By feature: the level that has no term, from which the others are measured."""
        alone = (group for group in self.groups if group.first and len(group.categories) == 1 and not group.numbers)
        return {each.name: each.code_names[0] for each in (self.categories[group.categories[0]] for group in alone)}

    @cached_property
    def centres(self) -> Floats:
        return np.array([each.centre for each in self.numbers])

    @cached_property
    def inverse_scales(self) -> Floats:
        return np.array([1 / each.scale for each in self.numbers])

    @cached_property
    def means(self) -> Floats:
        return np.array([each.mean for each in self.numbers])

    def scaled(self, numbers: Floats) -> Floats:
        """(value - centre) / scale, with the training mean where a value is missing."""
        scaled: Floats = numbers - self.centres
        if np.isnan(scaled.min(initial=0.0)):
            np.copyto(scaled, self.means - self.centres, where=np.isnan(numbers))
        scaled *= self.inverse_scales
        return scaled

    def codes(self, rows: Rows) -> list[Ints]:
        """Each category's codes. A label that it does not know counts as its pool, or else as the average."""
        columns: list[Ints] = []
        for feature, labels in zip(self.categories, rows.labels, strict=True):
            known = [feature.code_of(label) for label in labels.values]
            lookup = np.array([feature.unseen_code if code is None else code for code in known], np.int32)
            columns.append(lookup[labels.codes])
        return columns

    def table(self, group: Group, coefficients: Floats) -> Floats:
        """A group's coefficients indexed by its categories' codes, the reference and `average` included.

        `coefficients` has a row for every term. Any further axes are carried along.
        """
        table = coefficients[group.terms].reshape(group.shape + coefficients.shape[1:])
        for axis, index in enumerate(group.categories):
            if group.first:
                table = np.insert(table, 0, 0.0, axis=axis)
            average = np.tensordot(self.categories[index].shares, table, axes=(0, axis))
            table = np.concatenate([table, np.expand_dims(average, axis)], axis=axis)
        return table
