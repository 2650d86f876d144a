"""Reports what a forecast left out as outliers, and what a plain line on a series would gain from one."""

from collections.abc import Iterator

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.comparison import ADVISE, DRIFT
from fitline_models.core.errors import Remedy
from fitline_models.core.text import counted, day, listing, quote
from fitline_models.model.linear_model import Model
from fitline_models.model.record import Finding
from fitline_trainer.design.panel import Panel
from fitline_trainer.design.subset import Subset
from fitline_trainer.diagnostics.findings.missed_terms import trial_advice
from fitline_trainer.evaluation.backtest import Backtest, masked_mean
from fitline_trainer.forecasting.forecaster import Forecaster

_TRIED_SERIES, _TRIED_CELLS = 30, 20_000  # The most that the forecaster is tried on.
_UNFINISHED_BELOW = 0.9  # An outlying last row looks unfinished if it has less than this of its fitted value.


def left_out_findings(panel: Panel, fitted: Floats, outliers: Mask) -> Iterator[Finding]:
    """Names the dates of the outliers, those of the most rows first."""
    series, counts = panel.series, outliers.sum(axis=0)
    if 2 * (outliers & (panel.actual < _UNFINISHED_BELOW * fitted))[:, -1].sum() > panel.present[:, -1].sum():
        period, counts[-1] = series.frequency.spelt(1).removeprefix("1 "), 0
        message = f"The last {period}, {day(series.last)}, is far lower than usual and looks unfinished."
        yield Finding("outliers", f"{message} The forecast leaves it out.", (series.date,))
    if len(dates := np.flatnonzero(counts)):
        runs = np.split(dates, np.flatnonzero(np.diff(dates) > 1) + 1)
        runs.sort(key=lambda run: (-counts[run].sum(), -run[0]))
        among = f" in {outliers[:, dates].any(axis=1).sum():,} series" * bool(series.keys)
        message = (
            f"The forecast leaves out {counted(int(counts.sum()), 'odd row')}{among}: "
            f"{listing([_spelt(panel.dates, run) for run in runs], 6)}. If such rows will recur, add a column that "
            f"marks them{', or use --holidays' * (series.frequency.days <= 7)}."
        )
        yield Finding("outliers", message, (series.date,))


def _spelt(dates: Floats, run: Ints) -> str:
    return " to ".join(dict.fromkeys(day(dates[at]) for at in run[[0, -1]]))


def forecast_advice(backtest: Backtest, model: Model, rows: Subset) -> Finding | None:
    """Tries the forecaster on some of the series, and names the cycles that it finds and this model lacks."""
    count, dates = backtest.panel.actual.shape
    some = slice(None, None, -(-count // max(1, min(_TRIED_SERIES, _TRIED_CELLS // dates))))
    panel = backtest.panel.take(some)
    if not np.isfinite(backtest.by_series[some]).any():
        return None
    forecast, trial = Forecaster(panel, model.features, backtest.recipe, rows).fit()
    if not (ratio := float(masked_mean(backtest.by_series[some])) / (trial.error or 1e-300)) > ADVISE.ratio:
        return None
    known, sizes = {factor.cycle for factor in model.encoder.reading_of}, dict[str, Floats]()
    better = forecast.model()
    for cycle in {factor.cycle for factor in better.encoder.reading_of if factor.cycle} - known:
        kept = [not any(factor.cycle == cycle for factor in term.factors) for term in better.encoder.terms]
        without = Model(better.encoder, 0.0, better.coefficients * np.repeat(kept, better.encoder.widths), better.link)
        sizes[cycle] = masked_mean(np.abs(panel.predict(without) - panel.predict(better)))
    advice = trial_advice("--term auto", 1 - 1 / ratio)
    date, remedies = panel.series.date, (Remedy("term", "auto"),)
    if missed := [f"a {cycle}" for cycle in sorted(sizes, reverse=True) if sizes[cycle] > trial.errors.mae / 2]:
        cause = f"The rows follow {listing(missed)} cycle in {quote(date)}, which this model misses."
        return Finding("seasonal", f"{cause} {advice}", (date,), remedies)
    cause = "The level moves in a way that this model misses."  # With no cycle to show for it, a small gain is luck.
    return Finding("nonlinear", f"{cause} {advice}", (date,), remedies) if ratio > DRIFT else None
