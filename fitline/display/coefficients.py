"""The table of coefficients, with each feature's terms together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group

from fitline.display.terminal import table
from fitline_models.summary.wording import number, p_value, ratio
from fitline_models.terms.encoder import Encoder
from fitline_models.version.record import FeatureSummary, Record
from fitline_models.version.version import Fit

FEW_TERMS = 40  # More than these are cut down to the three limits below.
_FEATURES, _TERMS_EACH, _PRODUCTS = 12, 3, 5
_LONG_PRODUCT = 20


def coefficient_table(fit: Fit, whole: bool) -> Group:
    record = fit.record
    terms = _terms_by_feature(fit.model.encoder)
    references = fit.model.encoder.reference_levels
    cut = not whole and len(record.coefficients) > FEW_TERMS
    features: Sequence[FeatureSummary] = record.features
    if cut:
        features = sorted(features, key=lambda each: -abs(each.effect or 0))[:_FEATURES]

    rows = [] if record.recipe.no_intercept else [["(intercept)", *_figures(record, None), "", ""]]
    for feature in features:
        most = _TERMS_EACH if cut else None
        rows += _feature_rows(record, feature, terms[feature.name], references.get(feature.name), most)
    products = terms[None][: _PRODUCTS if cut else None]
    rows += [[_breakable(term), *_figures(record, term), "", ""] for term in products]

    inference = ["95% interval", "p-value"] if record.estimates else []
    scale = "its log" if record.recipe.log_target else "the target"
    notes = [f"r is Pearson's, with the target. Effect is in standard deviations of {scale}."]
    if terms[None]:
        notes.append("An effect leaves out the products that its feature is in.")
    if cut:
        notes.insert(0, f"Only the strongest features are shown. There are {len(record.coefficients):,} terms.")
    return table(["Term", "Coefficient", *inference, "r", "Effect"], rows, notes=notes)


def _breakable(product: str) -> str:
    """A long product gets a space to wrap at, between its factors."""
    return product.replace("*", " * ") if len(product) > _LONG_PRODUCT else product


def _terms_by_feature(encoder: Encoder) -> dict[str | None, list[str]]:
    """The products of two features are under None."""
    terms: dict[str | None, list[str]] = defaultdict(list)
    for group in encoder.groups:
        first, *second = encoder.features_of(group)
        terms[None if second else first.name] += encoder.term_names[group.terms]
    return terms


def _feature_rows(
    record: Record, feature: FeatureSummary, terms: list[str], reference: str | None, most: int | None
) -> Iterator[list[str]]:
    own = ["" if feature.kind == "category" else ratio(feature.pearson_r, 2), ratio(feature.effect, 2)]
    if len(terms) == 1:
        yield [terms[0], *_figures(record, terms[0]), *own]
        return
    blank = [""] * len(_figures(record, None))
    yield [feature.name, *blank, *own]
    if reference is not None:
        yield [f"  {reference}", "reference", *blank[1:], "", ""]
    if most and feature.kind == "category":
        terms = sorted(terms, key=lambda term: -abs(record.coefficients[term]))
    for term in terms[:most]:
        yield [f"  {term.removeprefix(f'{feature.name}=')}", *_figures(record, term), "", ""]
    if most and len(terms) > most:
        yield [f"  and {len(terms) - most:,} more", *blank, "", ""]


def _figures(record: Record, term: str | None) -> list[str]:
    """A term's coefficient, or the intercept for None, and what least squares knows about it."""
    value = number(record.intercept if term is None else record.coefficients[term])
    estimate = record.intercept_estimate if term is None else record.estimates.get(term)
    if not record.estimates:
        return [value]
    if estimate is None or estimate.low is None or estimate.high is None:
        return [value, "undetermined", p_value(None)]
    return [value, _interval(estimate.low, estimate.high), p_value(estimate.p_value)]


def _interval(low: float, high: float) -> str:
    """A narrow interval gets the digits that tell its ends apart."""
    digits = next((each for each in range(3, 9) if high - low >= abs(high) * 10.0 ** (1.5 - each)), 3)
    return f"{number(low, digits)} to {number(high, digits)}"
