"""Summarises each random effect, whose levels are too many to list, by its spread and its extremes."""

import numpy as np

from fitline_models.core.text import counted, day
from fitline_models.model.linear_model import Model
from fitline_models.model.record import LevelSpread
from fitline_models.model.terms.factors.levels import Integers
from fitline_models.model.terms.features import CategoryFeature
from fitline_models.model.terms.term import Term
from fitline_models.reporting.table import Row, SummaryTable
from fitline_models.reporting.wording import isolate, number


def level_spread(model: Model, term: Term) -> tuple[LevelSpread, int, int]:
    """Returns the spread of a random term's effects, and the places of the lowest and the highest among them."""
    assert model.posterior
    encoder, span = model.encoder, model.encoder.columns[term]
    effects = model.coefficients[span]
    rows = model.posterior.information[span.start - encoder.fixed.size : span.stop - encoder.fixed.size]
    if len(term.factors) == 1 and isinstance(feature := encoder.features_of(term)[0], CategoryFeature):
        rows = np.array(feature.rows)
    low, high = int(effects.argmin()), int(effects.argmax())
    deviation = float(np.sqrt(np.cov(effects, aweights=rows, bias=True))) if rows.any() else 0.0
    ends = float(effects[low]), round(rows[low]), float(effects[high]), round(rows[high])
    return LevelSpread(int(np.count_nonzero(rows)), deviation, *ends), low, high


def level_table(model: Model, named: bool) -> SummaryTable | None:
    """Returns a row for each random term. Labels may be people, so they appear only if `named`."""
    rows = []
    for term in model.encoder.random if model.posterior else ():
        spread, low, high = level_spread(model, term)
        extremes = ["", ""]
        if len(term.factors) == 1:
            ends = (low, spread.lowest, spread.lowest_rows), (high, spread.highest, spread.highest_rows)
            extremes = [
                f"{spelt_effect(model, effect)}{_label(model, term, at) if named else ''} ({counted(count, 'row')})"
                for at, effect, count in ends
            ]
        name = " with ".join(isolate(each.name) for each in model.encoder.features_of(term))
        rows.append(
            Row([name, f"{spread.levels:,}", spelt_effect(model, spread.deviation).replace("+", "±"), *extremes])
        )
    note = "A level with few rows is pulled towards the average, and a new one is predicted as the average."
    headers = ["Many levels", "Levels", "Spread", "Lowest", "Highest"]
    return SummaryTable(headers, rows, [note], (0, 3, 4)) if rows else None


def spelt_effect(model: Model, effect: float) -> str:
    """Spells an effect in the target's units, or under a link as the change of the prediction or of the odds."""
    if model.link.is_identity:
        return f"{'+' * (effect >= 0)}{number(effect, 3)}"
    return f"{np.expm1(effect):+,.0%}{' odds' * (model.link.function == 'logit')}"


def _label(model: Model, term: Term, at: int) -> str:
    factor, feature = term.factors[0], model.encoder.features_of(term)[0]
    if isinstance(feature, CategoryFeature):
        return f" for {isolate(feature.code_names[at])}"
    assert isinstance(factor, Integers)
    return f" on {day(factor.low + at)}" if feature.kind == "date" else f" for {factor.low + at}"
