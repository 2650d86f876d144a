"""Builds the table of coefficients, with each feature's terms together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fitline_models.model.record import FeatureSummary, Record
from fitline_models.model.version import Fit
from fitline_models.reporting.equation import coefficients_of, strengths
from fitline_models.reporting.shapes import shape_terms
from fitline_models.reporting.wording import BRIEF_FEATURES, Row, SummaryTable, beside, isolate, p_value, ratio

MOST_LISTED_TERMS = 40  # A longer table gets a brief form, with `BRIEF_FEATURES` and the limits below.
_BRIEF_TERMS_EACH, _BRIEF_PRODUCTS = 3, 5
_LONGEST_UNBROKEN_NAME = 20
_STANDARD_ERRORS = {
    "hc3": "Intervals and p-values allow for uneven noise (HC3).",
    "newey_west": "Intervals and p-values allow for noise that carries over in time (Newey–West).",
    "cluster": "Intervals and p-values allow for noise that rows of one {} share.",
    "classical": "Intervals and p-values are classical: they take the noise to be even and independent.",
}


def coefficient_table(fit: Fit) -> SummaryTable:
    """Lists the coefficients that make up no shape. The brief form has only the strongest features."""
    record, encoder, rows_of = fit.record, fit.model.encoder.fixed, _CoefficientRows(fit)
    own: dict[str | None, list[str]] = defaultdict(list)  # The products of two features are under None.
    shapes = shape_terms(fit)
    for term, columns in encoder.columns.items():
        first, *second = encoder.features_of(term)
        own[None if second else first.name] += () if term in shapes else encoder.term_names[columns]
    cut = sum(map(len, own.values())) > MOST_LISTED_TERMS
    features: Sequence[FeatureSummary] = [each for each in record.features if own[each.name]]
    if cut:
        features = sorted(features, key=lambda each: -abs(each.effect or 0))

    rows = [] if record.recipe.no_intercept else [rows_of.term("(intercept)", None)]
    for index, feature in enumerate(features):
        found = rows_of.feature(feature, own[feature.name], cut)
        rows += _left_out_of_brief(list(found)) if cut and index >= BRIEF_FEATURES else found
    products = [rows_of.term(_breakable(name), name) for name in own[None]]
    rows += [*products[:_BRIEF_PRODUCTS], *_left_out_of_brief(products[_BRIEF_PRODUCTS:])] if cut else products

    inference = ["95% interval", "p-value"] if record.estimates else []
    return SummaryTable(
        ["Term", "Coefficient", *inference, "r", "Effect"],
        rows,
        list(_notes(fit, bool(products))),
        left_out="Only the strongest features are shown." if cut else "",
    )


def effect_note(fit: Fit) -> str:
    if fit.record.metrics.tenths:
        scale = "odds" if fit.model.link.function == "logit" else "prediction"
        return f"r is Pearson's, with the target. Effect is the spread of what it adds to the log of the {scale}."
    scale = "its log" if fit.model.link.function == "log" else "the target"
    return f"r is Pearson's, with the target. Effect is in standard deviations of {scale}."


def _notes(fit: Fit, has_products: bool) -> Iterator[str]:
    record = fit.record
    yield effect_note(fit)
    if has_products and record.effects_omit_pairs:
        yield "An effect leaves out the products that its feature is in."
    if record.estimates:
        yield _STANDARD_ERRORS[record.training.errors].format(isolate(record.recipe.cluster or ""))


def _left_out_of_brief(rows: list[Row]) -> list[Row]:
    return [replace(row, only="whole") for row in rows if row.only != "brief"]


def _breakable(product: str) -> str:
    """Returns a product's name. A long one gets a space to wrap at, between its factors."""
    return isolate(product.replace("*", " * ") if len(product) > _LONGEST_UNBROKEN_NAME else product)


class _CoefficientRows:
    def __init__(self, fit: Fit) -> None:
        self._record, self._coefficients, self._strengths = fit.record, coefficients_of(fit), strengths(fit)
        self._references = fit.model.encoder.fixed.reference_levels
        self._blank = ["", "", ""] if fit.record.estimates else [""]

    def term(self, label: str, name: str | None, own: Sequence[str] = ("", ""), inner: bool = False) -> Row:
        return Row([label, self._coefficients[name].spelt(4), *_inference(self._record, name), *own], inner)

    def feature(self, feature: FeatureSummary, names: list[str], cut: bool) -> Iterator[Row]:
        own = ["" if feature.kind == "category" else ratio(feature.pearson_r, 2), ratio(feature.effect, 2)]
        reference = self._references.get(feature.name)
        if len(names) == 1:
            against = "" if reference is None else f" (against {isolate(reference)})"
            yield self.term(isolate(names[0]) + against, names[0], own)
            return
        yield Row([isolate(feature.name), *self._blank, *own])
        if reference is not None:
            yield Row([isolate(reference), "reference", *self._blank[1:], "", ""], inner=True)
        if cut and feature.kind == "category":
            names = sorted(names, key=lambda name: -self._strengths.get(name, 0))
        rows = [self.term(isolate(name.removeprefix(f"{feature.name}=")), name, inner=True) for name in names]
        if not cut or len(rows) <= _BRIEF_TERMS_EACH:
            yield from rows
            return
        yield from (*rows[:_BRIEF_TERMS_EACH], *_left_out_of_brief(rows[_BRIEF_TERMS_EACH:]))
        yield Row([f"and {len(rows) - _BRIEF_TERMS_EACH:,} more", *self._blank, "", ""], inner=True, only="brief")


def _inference(record: Record, name: str | None) -> list[str]:
    """Spells the interval and the p-value of a coefficient, or of the intercept for None."""
    if not record.estimates:
        return []
    estimate = record.intercept_estimate if name is None else record.estimates.get(name)
    if estimate is None and name and record.recipe.exposure:
        return ["fixed", p_value(None)]
    if estimate is None or estimate.low is None or estimate.high is None:
        return ["undetermined", p_value(None)]
    width = estimate.high - estimate.low
    return [f"{beside(estimate.low, width, 3)} to {beside(estimate.high, width, 3)}", p_value(estimate.p_value)]
