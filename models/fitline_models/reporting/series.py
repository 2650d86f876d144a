"""Describes a forecast: how its series fared against simple rivals, and which special days it knows."""

import numpy as np

from fitline_models.core.text import listing
from fitline_models.model.linear_model import Model
from fitline_models.model.series import Rival, Series, series_name
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.version import Fit
from fitline_models.reporting.levels import spelt_effect
from fitline_models.reporting.table import Row, SummaryTable
from fitline_models.reporting.wording import isolate, number

_SLIGHT = 0.01  # A day that multiplies by less is not worth naming.
_DAYS = {"day_of_month": "day {} of each month", "month_end": "a month's {}"}


def rival_name(series: Series, rival: Rival = "last_season") -> str:
    if rival == "mean":
        return "each series' own mean" if series.keys else "a constant guess"
    seasonal = rival == "last_season" and series.season > 1
    return f"repeating the last {series.frequency.spelt(series.season).removeprefix('1 ') if seasonal else 'value'}"


def worst_series_table(fit: Fit, named: bool) -> SummaryTable | None:
    """Lists the series that the backtest missed most. Keys may be people, so it is left out unless `named`."""
    if not (named and fit.timeline and (scaled := fit.record.metrics.scaled) and scaled.series > 1):
        return None
    rows = [Row([isolate(series_name(key)), number(error, 3)]) for key, error in fit.timeline.worst.items()]
    note = "A scaled error (MASE) is a series' typical error over its usual change in a season."
    return SummaryTable(["Worst series", "Scaled error"], rows, [note])


def special_days(model: Model) -> str | None:
    """Names the holidays and the other days that move a typical series, the strongest first, with their effects."""
    encoder, effects = model.encoder.fixed, dict[str, float]()
    for term, columns in encoder.columns.items():
        factor, values = term.factors[0], model.coefficients[columns]
        if isinstance(factor, Holiday):
            at = np.abs(values).argmax()
            effects[factor.labels[factor.columns[at]]] = float(values[at])
        elif isinstance(factor, Season) and factor.event:
            names = (_DAYS.get(factor.unit, "{}").format(factor.labels[slot]) for slot in factor.columns)
            effects |= zip(names, values.tolist(), strict=True)
    least = 0.0 if model.link.is_identity else _SLIGHT
    shown = (name for name, effect in effects.items() if not 0 < abs(effect) < least)
    strongest = sorted(shown, key=lambda name: -abs(effects[name]))
    spelt = [f"{name} ({spelt_effect(model, effects[name]) if effects[name] else 'some series'})" for name in strongest]
    return f"Special days: {listing(spelt, 12)}." if spelt else None
