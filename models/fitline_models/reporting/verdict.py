"""How far a model deserves trust, in a few sentences."""

from collections.abc import Iterator

from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted, listing
from fitline_models.model.record import Record
from fitline_models.model.series import Series
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import isolate, number, ratio

_GRADES = ((0.9, "A close fit"), (0.7, "A good fit"), (0.4, "A moderate fit"), (0.1, "A weak fit"))
_DOUBTS = {
    "not_converged": "the descent stopped short of the best fit",
    "leakage": "a feature may give the answer away",
    "overfitting": "it may be following the noise in its training rows",
}


def verdict(fit: Fit) -> str:
    record, scores = fit.record, fit.record.metrics
    if record.recipe.loss == "quantile" and record.recipe.quantile not in (None, 0.5):
        sentences = [
            f"It predicts the {record.recipe.quantile:g} quantile of {isolate(record.target.name)}, not its typical "
            "value, so it misses to one side on purpose, and R² and the errors make it look worse than it is."
        ]
    elif record.series and scores.test and scores.last_season:
        sentences = [_forecast(record, record.series, scores.test, scores.last_season)]
    else:
        sentences = [_fit(record, r2_margin(fit)), *_caveats(record)]
    if not scores.test:
        sentences.append("No rows were held out, so it may do worse on new ones.")
    elif record.rows.held_out < 30:
        sentences.append(f"That rests on only {counted(record.rows.held_out, 'row')}.")
    codes = {finding.code for finding in record.findings}
    if doubts := [words for code, words in _DOUBTS.items() if code in codes]:
        sentences.append(f"Take care: {listing(doubts)}.")
    return " ".join(sentences)


def headline(fit: Fit) -> list[tuple[str, str]]:
    """The few figures that the verdict rests on, each with its label."""
    record, scores = fit.record, fit.record.metrics
    judged, margin = scores.test or scores.train, r2_margin(fit)
    if record.series and scores.last_season:
        figures = [
            (f"Typical error, up to {record.series.frequency.spelt(record.series.horizon)} ahead", judged.mae),
            (f"Error of {repeating(record.series)}", scores.last_season.mae),
        ]
        leading = []
    else:
        figures = [(f"Typical error in {isolate(record.target.name)}", judged.mae)]
        figures += [("Error of a constant guess", scores.baseline.mae)] if scores.baseline else []
        r2 = ratio(judged.r2) if margin is None else f"{ratio(judged.r2, 2)} ± {ratio(margin, 2)}"
        leading = [(f"R² on {'held-out' if scores.test else 'training'} rows", r2)]
    figures += [("Error of the plain line", scores.line.mae)] if scores.line else []
    return [*leading, *((label, number(value, 3)) for label, value in figures), ("Rows used", f"{record.rows.used:,}")]


def r2_margin(fit: Fit) -> float | None:
    """Two standard errors of the held-out R², unless that would round to nothing."""
    error = fit.evaluation.r2_error if fit.evaluation else None
    return 2 * error if error and 2 * error >= 0.005 else None


def repeating(series: Series) -> str:
    season = series.frequency.spelt(series.season).removeprefix("1 ") if series.season > 1 else "value"
    return f"repeating the last {season}"


def _forecast(record: Record, series: Series, backtest: Metrics, repeated: Metrics) -> str:
    misses = (
        f"in a backtest up to {series.frequency.spelt(series.horizon)} ahead, it misses "
        f"{isolate(record.target.name)} by {number(backtest.mae, 3)} on average"
    )
    rival, rival_mae, constant = repeating(series), repeated.mae, record.metrics.baseline
    if rival_mae and constant and constant.mae and constant.mae < rival_mae:  # Repeating noise doubles it.
        rival, rival_mae = "a constant guess", constant.mae
    if backtest.mae is None or rival_mae is None or backtest.mae >= rival_mae:
        return f"It does not beat {rival}: {misses}, where that misses by {number(rival_mae, 3)}."
    grade = "A useful forecast" if backtest.mae < 0.9 * rival_mae else "A forecast that gains little"
    return f"{grade}: {misses}, where {rival} misses by {number(rival_mae, 3)}."


def _fit(record: Record, margin: float | None) -> str:
    scores, target = record.metrics, isolate(record.target.name)
    metrics = scores.test or scores.train
    held_out = "the last rows, held out," if record.recipe.split == "last" else "held-out rows"
    rows = held_out if scores.test else "the rows it was fitted to"
    parameters = sum(map(bool, record.coefficients.values())) + (not record.recipe.no_intercept)
    misses = f"misses by {number(metrics.mae, 3)} on average"
    if scores.baseline:
        misses += f", where a constant guess misses by {number(scores.baseline.mae, 3)}"
    if metrics.r2 is None:
        return f"R² is undefined, as {target} does not vary on {rows.rstrip(',')}. It {misses}."
    if not scores.test and metrics.r2 > 1 - 1e-9 and record.rows.used <= parameters:
        return "It passes through every row, as it would whatever they held: it has a parameter for each."
    if not (grade := next((words for least, words in _GRADES if metrics.r2 >= least), None)):
        return f"A poor fit: on {rows} it explains next to none of the variation in {target} and {misses}."
    share = f"{metrics.r2:.0%}" if metrics.r2 < 0.995 else "over 99%"
    sentence = f"{grade}: on {rows} it explains {share} of the variation in {target} and {misses}."
    if margin is None or metrics.r2 >= 0.995:
        return sentence
    return f"{sentence} Other rows could give {max(0, metrics.r2 - margin):.0%} to {min(1, metrics.r2 + margin):.0%}."


def _caveats(record: Record) -> Iterator[str]:
    scores = record.metrics
    metrics = scores.test or scores.train
    uneven = metrics.rmse and metrics.mae and metrics.rmse > 3 * metrics.mae
    if uneven and (metrics.r2 or 0) < 0.9 and (record.rows.held_out or record.rows.used) >= 10:
        yield "A few very large misses weigh on that."
    latest = scores.latest.r2 if scores.latest else None
    if latest is not None and metrics.r2 is not None and latest < metrics.r2 - 0.1:
        yield f"As a forecast it does worse: R² is {ratio(latest, 2)} on the latest rows."
