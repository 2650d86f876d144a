"""Builds the terms that a recipe names, with nothing left to choose but the knots of its curves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote, quoted
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.numeric import Log, Power
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature, has_many_levels
from fitline_models.model.terms.formula import Named, named_terms, parse_reference
from fitline_models.model.terms.polynomial import polynomial_terms
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.monotone import directions_of, held

RARE_REFERENCE = 0.1  # Of the commonest level's weight. Effects measured from a rarer level are mostly its noise.

CurveOf = Callable[[int, bool], Curve]  # For a feature's place, and whether the curve is one of a pair.


def recipe_terms(
    features: Sequence[Feature], recipe: Recipe, degree: int, curve_of: CurveOf | None = None
) -> tuple[Term, ...]:
    """Returns the fixed terms. Without `curve_of`, a curve has only its two ends."""
    references, directions = references_of(features, recipe), directions_of(features, recipe)
    polynomial = polynomial_terms(features, degree, recipe.interactions, not recipe.no_intercept, references)
    if not (recipe.term or directions):
        return tuple(polynomial)
    named = [each for each in _named(features, recipe, references, curve_of) if not _is_random(features, each)]
    replaced = {Term.of(Power(each.features[0])) for each in named if _replaces_straight(each)}
    kept = (each for each in polynomial if each not in replaced and not _bends_held(each, directions))
    return arranged(features, held(features, [*kept, *named], directions))


def random_terms(features: Sequence[Feature], recipe: Recipe, curve_of: CurveOf | None = None) -> tuple[Term, ...]:
    """Returns a term for each category with many levels, and the named products that have such a category."""
    alone = [Term.of(Levels(at)) for at, each in enumerate(features) if has_many_levels(each)]
    named = [each for each in _named(features, recipe, {}, curve_of) if _is_random(features, each)] if alone else []
    if moving := [at for term in named for at in term.features if at in directions_of(features, recipe)]:
        raise InputError(
            f"{quote(features[moving[0]].name)} cannot be held to one direction in a product with a category of "
            "so many levels. Drop that --term, or the direction."
        )
    return tuple(dict.fromkeys([*alone, *(Term(tuple(map(one_column_a_slot, each.factors))) for each in named)]))


def one_column_a_slot(factor: AnyFactor) -> AnyFactor:
    """Returns the factor as a random term needs it: with a column for every knot or level."""
    if isinstance(factor, Curve):
        return replace(factor, form="hats")
    return Levels(factor.feature) if isinstance(factor, Levels) else _whole(factor)


def _is_random(features: Sequence[Feature], term: Term) -> bool:
    return any(has_many_levels(features[at]) for at in term.features)


def _named(
    features: Sequence[Feature], recipe: Recipe, references: Mapping[int, str], curve_of: CurveOf | None
) -> list[Term]:
    def factor(named: Named, paired: bool) -> AnyFactor:
        at = [each.name for each in features].index(named.column)
        feature = _suited(features[at], named)
        if isinstance(feature, CategoryFeature):
            return Levels(at, references.get(at))
        match named.function:
            case "curve":
                return curve_of(at, paired) if curve_of else Curve.across(at, feature)
            case "log":
                return Log(at)
            case None:
                return Power(at, named.exponent)
        return Calendar(at, named.function, reference=0)

    parsed = named_terms(recipe, [each.name for each in features])
    return [_product([factor(each, len(term) > 1) for each in term]) for term in parsed]


def arranged(features: Sequence[Feature], terms: Iterable[Term]) -> tuple[Term, ...]:
    """Returns each term once, in the encoder's order. A product leaves out only what its lower terms supply."""
    distinct: dict[object, Term] = {}
    for term in terms:
        distinct.setdefault(term.key, term)

    def completed(term: Term) -> Term:
        if term.is_plain:
            return term
        if len(term.factors) == 2:
            pairs = zip(term.factors, term.factors[::-1], strict=True)
            term = Term(tuple(own if Term.of(other).key in distinct else _whole(own) for own, other in pairs))
        expansions = (each.expansion(features[each.feature]) for each in term.factors)  # type: ignore[arg-type]
        lower = (Term(tuple(factor for factor, _ in spec if factor)) for spec in product(*expansions))
        if all(not each.factors or each.key == term.key or each.key in distinct for each in lower):
            return term
        return term.with_centring(False)

    return tuple(sorted(map(completed, distinct.values()), key=place_in_encoder))


def place_in_encoder(term: Term) -> tuple[int, int]:
    """Orders straight terms first, by feature, and those with tables last."""
    return (0, term.features[0]) if term.is_straight else (1, term.has_table)


def _whole(factor: AnyFactor) -> AnyFactor:
    return replace(factor, reference=None) if isinstance(factor, Levels | Calendar) else factor


def _product(factors: list[AnyFactor]) -> Term:
    first, *second = factors = sorted(factors, key=lambda each: each.use == "look_up")
    if second and isinstance(first, Power) and isinstance(second[0], Power) and first.feature == second[0].feature:
        return Term.of(Power(first.feature, first.exponent + second[0].exponent))
    return Term.of(first) if first.use == "look_up" and second == [first] else Term(tuple(factors))


def _replaces_straight(term: Term) -> bool:
    return len(term.factors) == 1 and isinstance(term.factors[0], Log | Curve)


def _bends_held(term: Term, directions: Iterable[int]) -> bool:
    return isinstance(first := term.factors[0], Power) and first.exponent > 1 and first.feature in directions


def _suited(feature: Feature, named: Named) -> Feature:
    name, function = quote(feature.name), named.function
    if function in ("hour", "weekday", "month"):
        if feature.kind != "date":
            raise InputError(f"--term {function}() needs a date, and {name} is a {feature.kind}.")
    elif feature.kind == "category" and (function or named.exponent > 1):
        raise InputError(f"--term {f'{function}()' if function else 'x^2'} needs a number, and {name} is a category.")
    elif isinstance(feature, NumberFeature) and function == "log" and (feature.kind == "date" or feature.low <= 0):
        lowest = "is a date" if feature.kind == "date" else f"goes down to {feature.low:g}"
        raise InputError(f"--term log() needs numbers above 0, and {name} {lowest}. Try curve({feature.name}).")
    return feature


def references_of(features: Sequence[Feature], recipe: Recipe) -> dict[int, str]:
    """Returns each category's reference level: the recipe's, or else the first, or the commonest if that is rare."""
    named = dict(parse_reference(text, [each.name for each in features]) for text in recipe.reference)
    references = {}
    for at, feature in enumerate(features):
        if isinstance(feature, CategoryFeature) and not feature.many_levels:
            code = _level_code(feature, named[feature.name]) if feature.name in named else None
            if code is None:
                most = max(feature.shares[: len(feature.levels)] or feature.shares)
                code = feature.shares.index(most) if feature.shares[0] < RARE_REFERENCE * most else 0
            references[at] = feature.code_names[code]
    return references


def check_references(features: Sequence[Feature], recipe: Recipe) -> None:
    """Refuses a reference level that no row has. It needs all the rows' features, as a fold may lack the level."""
    by_name = {each.name: each for each in features}
    for text in recipe.reference:
        column, level = parse_reference(text, list(by_name))
        if not isinstance(feature := by_name[column], CategoryFeature):
            raise InputError(f"--reference needs a category, and {quote(column)} is not one. Add --categorical.")
        if _level_code(feature, level) is None:
            raise InputError(
                f"--reference: {quote(column)} has no level {quote(level)}, only {quoted(feature.levels)}."
            )


def _level_code(feature: CategoryFeature, text: str) -> int | None:
    code = feature.code_of(feature.spelling.label(text))
    return code if code is not None and code < len(feature.levels) else None
