"""Limits a model's size. Memory grows with the square of its terms, and time with the cube."""

from collections import Counter
from collections.abc import Sequence

from fitline_models.core.errors import InputError
from fitline_models.core.text import listing, quote
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature, has_many_levels

MAX_TERMS = 2_500


def check_polynomial(features: Sequence[Feature], degree: int, recipe: Recipe) -> None:
    """Refuses too many terms. It counts them unbuilt, since the pairs of thousands of features are millions."""
    own = {
        each.name: each.average - 1 if isinstance(each, CategoryFeature) else 1
        for each in features
        if not has_many_levels(each)
    }
    plain = sum(own.values())
    terms = Counter(own)
    terms.update({each.name: degree - 1 for each in features if isinstance(each, NumberFeature) and not each.binary})
    total = terms.total()
    if recipe.interactions:
        pairs = {name: count * (plain - count) for name, count in own.items()}
        terms.update(pairs)
        total += sum(pairs.values()) // 2
    fixes = ["lower --degree"] * (degree > 1) + ["drop --interactions"] * recipe.interactions
    _check(total, terms, fixes + ["drop --reference, which gives each level a term"] * bool(recipe.reference))


def check_terms(encoder: Encoder) -> None:
    terms: Counter[str] = Counter()
    for term, columns in encoder.columns.items():
        terms.update({each.name: columns.stop - columns.start for each in encoder.features_of(term)})
    _check(encoder.size, terms, ["drop a --term"])


def _check(total: int, by_feature: Counter[str], fixes: list[str]) -> None:
    if total > MAX_TERMS:
        culprits = listing([f"{quote(name)} ({count:,})" for name, count in by_feature.most_common()], 5)
        raise InputError(
            f"This model would have {total:,} terms, and the limit is {MAX_TERMS:,}. "
            f"Most come from {culprits}. {', or '.join(['Leave columns out with --exclude', *fixes])}."
        )
