"""Says how far a model deserves trust, in a few sentences."""

from collections.abc import Iterator, Sequence

from fitline_models.core.metrics import Metrics, Tenth
from fitline_models.core.text import counted, listing
from fitline_models.model.record import Record, Scores
from fitline_models.model.series import Rival, Series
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
    elif (judged := _family_scores(scores)) and scores.tenths:
        sentences = [_family_fit(record, *judged, r2_margin(fit)), _extreme_tenths(record, scores.tenths)]
    else:
        sentences = [_fit(record, r2_margin(fit)), *_caveats(record)]
    sentences += _new_entities(record)
    if not scores.test:
        sentences.append("No rows were held out, so it may do worse on new ones.")
    elif record.rows.held_out < 30:
        sentences.append(f"That rests on only {counted(record.rows.held_out, 'row')}.")
    codes = {finding.code for finding in record.findings}
    if doubts := [words for code, words in _DOUBTS.items() if code in codes]:
        sentences.append(f"Take care: {listing(doubts)}.")
    return " ".join(sentences)


def headline(fit: Fit) -> list[tuple[str, str]]:
    """Returns the few figures that the verdict rests on, each with its label."""
    record, scores = fit.record, fit.record.metrics
    judged, margin = scores.test or scores.train, r2_margin(fit)
    if record.series and scores.last_season:
        figures = [
            (f"Typical error, up to {record.series.frequency.spelt(record.series.horizon)} ahead", judged.mae),
            (f"Error of {rival_name(record.series)}", scores.last_season.mae),
        ]
        leading = []
    elif family := _family_scores(scores):
        name, value = concordance(judged)
        leading = [(f"{name} on {'held-out' if scores.test else 'training'} rows", ratio(value, 2))]
        figures = [("Deviance", judged.deviance), ("Deviance of a constant guess", family[1].deviance)]
    else:
        figures = [(f"Typical error in {isolate(record.target.name)}", judged.mae)]
        figures += [("Error of a constant guess", scores.baseline.mae)] if scores.baseline else []
        r2 = ratio(judged.r2) if margin is None else f"{ratio(judged.r2, 2)} ± {ratio(margin, 2)}"
        leading = [(f"R² on {'held-out' if scores.test else 'training'} rows", r2)]
    if line := scores.line:
        by_deviance = line.deviance is not None and not record.series
        figures += [
            ("Deviance of the plain line", line.deviance) if by_deviance else ("Error of the plain line", line.mae)
        ]
    return [*leading, *((label, number(value, 3)) for label, value in figures), ("Rows used", f"{record.rows.used:,}")]


def r2_margin(fit: Fit) -> float | None:
    """Returns two standard errors of a family's gain, or of the held-out R² unless that rounds to nothing."""
    error = fit.evaluation.r2_error if fit.evaluation else None
    return 2 * error if error and (2 * error >= 0.005 or fit.record.metrics.tenths) else None


def _forecast(record: Record, series: Series, backtest: Metrics, repeated: Metrics) -> str:
    """Compares the backtest with the best naive forecast. Of several series, each counts equally."""
    scaled, constant = record.metrics.scaled, record.metrics.baseline
    own, name, rival = backtest.mae, rival_name(series), repeated.mae
    if scaled and own:
        name, rival = rival_name(series, scaled.best_rival), own * scaled.rivals[scaled.best_rival] / scaled.mase
    elif rival and constant and constant.mae and constant.mae < rival:  # Repeating noise doubles it.
        name, rival = "a constant guess", constant.mae
    loses = own is None or rival is None or own >= rival
    other = "that" if loses else name
    target = isolate(record.target.name)
    found = f"it misses {target} by {number(own, 3)} on average, where {other} misses by {number(rival, 3)}"
    if scaled and series.keys:
        found = (
            f"it beats {other} on {scaled.better:,} of {scaled.series:,} series, and its scaled error is "
            f"{number(scaled.mase, 3)} against {number(scaled.rivals[scaled.best_rival], 3)}"
        )
    useful = own is not None and rival is not None and own < 0.9 * rival
    grade = f"It does not beat {name}" if loses else "A useful forecast" if useful else "A forecast that gains little"
    return f"{grade}: in a backtest up to {series.frequency.spelt(series.horizon)} ahead, {found}."


def _family_scores(scores: Scores) -> tuple[Metrics, Metrics] | None:
    """Returns the model's metrics and a constant's on the same rows, if they have a deviance."""
    own, constant = (scores.test, scores.baseline) if scores.test else (scores.train, scores.train_baseline)
    return (own, constant) if constant and constant.deviance and own.deviance is not None else None


def concordance(metrics: Metrics) -> tuple[str, float | None]:
    return ("Gini index", metrics.gini) if metrics.auc is None else ("AUC", metrics.auc)


def leading_score(metrics: Metrics) -> tuple[str, float | None]:
    """Returns the name and value of the one figure to show for a fit: R², or how well a family ranks."""
    return ("R²", metrics.r2) if metrics.deviance is None else concordance(metrics)


def _family_fit(record: Record, own: Metrics, constant: Metrics, margin: float | None) -> str:
    """Grades a family's fit. Most of its deviance is chance, so even a small gain is useful if it is significant."""
    gain, (name, value) = 1 - (own.deviance or 0.0) / (constant.deviance or 1.0), concordance(own)
    strength = gain if own.auc is None else 2 * own.auc - 1
    grade = next((words for least, words in _GRADES[:-1] if strength >= least), None)
    if gain <= 0:
        grade = "A poor fit"
    elif not grade:
        grade = "A weak signal" if margin is None else "A weak but real signal" if gain > margin else "No clear signal"
        grade = "A useful signal" if strength >= 0.2 and margin is not None and gain > margin else grade
    change = f"{abs(gain):.1%}{f' (± {margin:.1%})' if margin else ''} {'below' if gain > 0 else 'above'}"
    ranks = "" if value is None else f", and its {name} is {ratio(value, 2)}"
    return (
        f"{grade}: on {_judged_rows(record)} its deviance is {number(own.deviance, 3)}, {change} a constant guess's"
        f"{ranks}."
    )


def _extreme_tenths(record: Record, tenths: Sequence[Tenth]) -> str:
    target, exposure, classes = isolate(record.target.name), record.recipe.exposure, record.target.spelling.classes
    low, high = tenths[0].actual, tenths[-1].actual
    if record.recipe.loss == "logistic":
        found = f"is {isolate(classes[1]) if classes else 1} for {high:.1%}, and in the lowest for {low:.1%}"
    else:
        each = f" a unit of {isolate(exposure)}" if exposure else ""
        found = f"averages {number(high, 3)}{each}, and in the lowest {number(low, 3)}"
    return f"In the tenth that it predicts highest, {target} {found}."


def _new_entities(record: Record) -> Iterator[str]:
    """Gives the scores for new entities, such as customers, where those are clearly worse than for known ones."""
    if not (found := record.metrics.new_entities):
        return
    figures = (
        f"for a new {isolate(name)}, R² is {ratio(each.r2, 2)} and it misses by {number(each.mae, 3)}"
        if each.deviance is None
        else f"for a new {isolate(name)}, its deviance is {number(each.deviance, 3)}"
        for name, each in found.items()
    )
    yield f"That is for rows whose {listing(list(map(isolate, found)))} it has seen: {'; '.join(figures)}."


def _judged_rows(record: Record) -> str:
    held_out = "the last rows, held out," if record.recipe.split == "last" else "held-out rows"
    if record.metrics.cluster:
        held_out = f"rows whose {isolate(record.metrics.cluster)} it had not seen,"
    return held_out if record.metrics.test else "the rows it was fitted to"


def _fit(record: Record, margin: float | None) -> str:
    scores, target = record.metrics, isolate(record.target.name)
    metrics, rows = scores.test or scores.train, _judged_rows(record)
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


def rival_name(series: Series, rival: Rival = "last_season") -> str:
    if rival == "mean":
        return "each series' own mean" if series.keys else "a constant guess"
    seasonal = rival == "last_season" and series.season > 1
    return f"repeating the last {series.frequency.spelt(series.season).removeprefix('1 ') if seasonal else 'value'}"
