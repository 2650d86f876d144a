"""Writes a model as an equation, with the digits that it takes to reproduce its predictions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline_models.core.comparison import ROUNDING
from fitline_models.core.text import counted, listing
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.expression import evaluate
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.recurring import Holiday
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit
from fitline_models.reporting.profiles import RARE_SHARE, in_own_units
from fitline_models.reporting.shapes import parts_of, shape_terms, strongest_parts
from fitline_models.reporting.wording import isolate, number, printable

_MOST_DIGITS = 17  # All that a double has.
_ROUNDING_SHARE = 0.01  # The share of the model's own error that rounding its coefficients may add.


@dataclass(frozen=True)
class Coefficient:
    """Holds a coefficient, and what decides how many of its digits are shown."""

    value: float
    magnitude: float  # The largest size of the column that it multiplies.
    tolerance: float  # How far rounding it may move the sum.
    negligible: bool

    def spelt(self, least_digits: int) -> str:
        digits = range(least_digits, _MOST_DIGITS)
        close = (
            each
            for each in digits
            if abs(float(f"{self.value:.{each}g}") - self.value) * self.magnitude <= self.tolerance
        )
        return number(self.value, next(close, _MOST_DIGITS))


def coefficients_of(fit: Fit) -> dict[str | None, Coefficient]:
    """Returns the coefficients by name, and the intercept under None."""
    record, encoder = fit.record, in_own_units(fit.model.encoder.fixed)
    edges = np.array([*fit.reference.predictions.edges, fit.constant])
    width, error = float(np.ptp(edges)) or abs(fit.constant), record.metrics.train.rmse or 0.0
    if not fit.model.link.is_identity:  # On that scale a difference is a share.
        width, error = 1.0, min(1.0, error / (fit.constant or 1.0))
    # A row meets one coefficient of each term, and their rounding errors may all lean one way.
    tolerance = max(_ROUNDING_SHARE * error, ROUNDING * width) / (len(encoder.terms) + 1)
    magnitudes = np.ones(encoder.size)
    for term, columns in encoder.columns.items():
        magnitudes[columns] = math.prod(_magnitude(encoder, factor) for factor in term.factors)
    named = zip((None, *record.coefficients), (record.intercept, *record.coefficients.values()), strict=True)
    return {
        name: Coefficient(value, magnitude, tolerance, not value or abs(value) * magnitude <= ROUNDING * width)
        for (name, value), magnitude in zip(named, [1.0, *magnitudes.tolist()], strict=True)
    }


def _magnitude(encoder: Encoder, factor: Factor) -> float:
    feature = encoder.feature_of(factor)
    if factor.use != "multiply" or not isinstance(feature, NumberFeature):
        return 1.0
    ends = np.array([feature.low, feature.high])
    with np.errstate(all="ignore"):
        return float(np.abs(evaluate(factor.expression(feature) or 0.0, ends, ends)).max()) or 1.0


def strengths(fit: Fit) -> dict[str, float]:
    """Returns each coefficient's share of its feature's effect, which ranks it. A rare level gets little."""
    record, encoder = fit.record, fit.model.encoder.fixed
    effects = {each.name: abs(each.effect or 0) for each in record.features}
    found: dict[str, float] = {}
    for term, columns in encoder.columns.items():
        feature = encoder.feature_of(term.factors[0])
        if len(term.factors) == 1:
            names = encoder.term_names[columns]
            sizes = np.abs(fit.model.coefficients[columns])
            shares = np.ones(len(names))
            if isinstance(levels := term.factors[0], Levels) and isinstance(feature, CategoryFeature):
                shares = np.array(feature.shares)[levels.codes(feature)]
            sizes = sizes * np.sqrt(shares)
            sizes *= np.minimum(1, shares / RARE_SHARE) / (sizes.max(initial=0) or 1)
            found |= zip(names, (effects[feature.name] * sizes).tolist(), strict=True)
    if record.recipe.exposure:
        found[f"log({encoder.features[-1].name})"] = math.inf
    return found


def equation_parts(fit: Fit, most: int = 12) -> list[str]:
    """Returns the equation in the pieces between which a line may break: `y =`, `1.5`, `+ 2 × x` and so on."""
    encoder, link, coefficients = fit.model.encoder.fixed, fit.model.link, coefficients_of(fit)
    strength, shapes = strengths(fit), shape_terms(fit)
    terms: dict[str, float] = {}  # Each piece, with its strength.
    rank = {part: index for index, part in enumerate(strongest_parts(fit))}
    for term in sorted(encoder.terms, key=lambda term: len(term.factors) * (term in shapes)):
        names = encoder.term_names[encoder.columns[term]]
        if term in shapes:
            parts = sorted(parts_of(encoder, term), key=lambda part: rank.get(part, 0))
            feature = encoder.features_of(term)[0]
            parts = [f"holidays({feature.name})"] if isinstance(term.factors[0], Holiday) else parts
            shape = f"+ {_shape_name(parts, feature)}"
            terms[shape] = max(terms.get(shape, 0), *(strength.get(name, 0) for name in names), 0)
            continue
        for name in names:
            if not (each := coefficients[name]).negligible:
                product = f"{each.spelt(6).removeprefix('-')} × {isolate(name)}"
                terms[f"{'-' if each.value < 0 else '+'} {product}"] = strength.get(name, 0)
    shown = sorted(terms, key=lambda each: -terms[each])[:most] if len(terms) > most else list(terms)
    if len(terms) > most:
        shown.append(f"+ {counted(len(terms) - most, 'more term')}")
    tables = (", ".join(isolate(each.name) for each in encoder.features_of(term)) for term in fit.model.encoder.random)
    if members := fit.model.encoder.members:
        shown.append(f"+ series({', '.join(isolate(encoder.features[at].name) for at in members.keys)})")
    else:
        shown += [f"+ level({names})" for names in tables]
    if shown and coefficients[None].negligible:
        shown[0] = shown[0].removeprefix("+ ") if shown[0][0] == "+" else f"-{shown[0][2:]}"
    else:
        shown.insert(0, coefficients[None].spelt(6))
    target = isolate(fit.record.target.name)
    if link.mean_factor != 1:
        target += f" / {number(link.mean_factor, 6)}"
    if link.function == "logit" and (classes := fit.record.target.spelling.classes):
        target += f"={isolate(classes[1])}"
    return [f"{target} =" if link.is_identity else f"{link.function}({target}) =", *shown]


def _shape_name(parts: list[str], feature: Feature) -> str:
    inner = ", ".join(map(isolate, parts))
    if parts == [feature.name]:
        return f"{'level' if feature.kind == 'category' else 'curve'}({inner})"
    return f"pair({inner})" if len(parts) > 1 else inner  # A part of a date says what it is.


def equation(fit: Fit, most: int = 12) -> str:
    """Returns the equation, as in `price = 1,200.5 + 31.2 × area`. Past `most` terms, it keeps the strongest."""
    return printable(" ".join(equation_parts(fit, most)))


def equation_notes(fit: Fit) -> Iterator[str]:
    """Yields what a reader must know to use the equation."""
    encoder, link, loss = fit.model.encoder.fixed, fit.model.link, fit.record.recipe.loss
    shapes = shape_terms(fit)
    factors = [factor for term in encoder.terms if term not in shapes for factor in term.factors]
    if any(factor.use == "look_up" for factor in factors):
        yield "A term such as column=value is 1 in rows with that value, and 0 in the others."
    multiplied = dict.fromkeys(encoder.feature_of(factor) for factor in factors if factor.use == "multiply")
    if dates := [isolate(feature.name) for feature in multiplied if feature.kind == "date"]:
        yield f"For {listing(dates)}, use the number of days since 1970-01-01."
    if link.function == "logit":
        yield "The sum is the log of the odds: the probability is 1 / (1 + exp(-sum))."
    if link.function == "log":
        yield "The logarithm is natural: adding 0.01 adds about 1%."
        if link.mean_factor != 1:
            yield "The divisor makes the prediction a mean, so that totals add up."
        elif loss in ("squared", "huber", "absolute") and not fit.record.is_forecast:
            yield "Predictions are typical values, so their total tends to fall short."
    for side, limit in (("below", link.floor), ("above", link.ceiling)):
        if limit is not None and not (link.function == "log" and limit <= 0):
            yield f"A prediction {side} {number(limit)} counts as {number(limit)}."
    if shapes or fit.model.encoder.random:
        yield "A term with no coefficient is a shape. fitline export writes it out in full."
    elif any(
        abs(each.value) * each.magnitude * 1e-16 > 10 * each.tolerance > 0 for each in coefficients_of(fit).values()
    ):
        yield "These terms nearly cancel, so no number of digits reproduces the model. Use fitline export."
