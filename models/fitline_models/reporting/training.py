"""Says how a version was scored and trained."""

from collections.abc import Iterator, Sequence

from fitline_models.core.metrics import Metrics, Tenth
from fitline_models.core.text import counted, listing, quoted
from fitline_models.model.record import Record, Training
from fitline_models.model.series import series_name
from fitline_models.model.version import Fit
from fitline_models.reporting.verdict import concordance, rival_name
from fitline_models.reporting.wording import Row, SummaryTable, isolate, number, ratio


def score_table(record: Record) -> SummaryTable:
    """Returns the scores on each set of rows, each followed by those of the simpler guesses."""
    scores, series = record.metrics, record.series
    scored = [
        ("Training rows", False, scores.train),
        ("Backtest" if series else "Held-out rows", False, scores.test),
        ("the plain line", True, scores.line),
        (rival_name(series) if series else "", True, scores.last_season),
        ("a constant", True, scores.baseline),
        *((f"A new {name}", False, each) for name, each in (scores.new_entities or {}).items()),
    ]
    if record.recipe.split != "last" and not series:  # There the held-out rows are the latest.
        scored += [("Latest rows", False, scores.latest), ("a constant", True, scores.latest_baseline)]
    rows = [Row([label, *spelt_metrics(each, scores.train).values()], inner) for label, inner, each in scored if each]
    headers = ["Scored on", *spelt_metrics(scores.train, scores.train)]
    return SummaryTable(headers, rows, list(_score_notes(record)))


def spelt_metrics(metrics: Metrics, like: Metrics) -> dict[str, str]:
    """Returns the figures by their labels. They are a family's own measures if `like` has those."""
    errors = {"RMSE": number(metrics.rmse), "MAE": number(metrics.mae)}
    if like.deviance is None:
        return {"R²": ratio(metrics.r2), **errors, "MSE": number(metrics.mse)}
    return {"Deviance": number(metrics.deviance), concordance(like)[0]: ratio(concordance(metrics)[1]), **errors}


def tenths_table(tenths: Sequence[Tenth]) -> SummaryTable:
    """Returns the mean target beside the mean prediction, from the tenth predicted lowest to the highest."""
    rows = [Row([str(at), number(each.predicted, 3), number(each.actual, 3)]) for at, each in enumerate(tenths, 1)]
    return SummaryTable(["Tenth", "Predicted", "Actual"], rows, ["Rows are in the order of their predictions."])


def _score_notes(record: Record) -> Iterator[str]:
    if (train := record.metrics.train).deviance is None:
        yield "MAE is the typical error; RMSE counts large errors more."
    else:
        chance = "0" if train.auc is None else "0.5"
        yield f"Less deviance is better. The {concordance(train)[0]} says how well it ranks; chance gives {chance}."
    if exposure := record.recipe.exposure:
        yield f"Errors are for one unit of {isolate(exposure)}, and weighted by it."
    if record.metrics.test and (series := record.series):
        yield (
            f"The backtest stops at {counted(series.origins, 'date')}, fits the rows up to each, "
            f"and forecasts the next {series.frequency.spelt(series.horizon)}."
        )
    elif record.metrics.test:
        which = "the last " if record.recipe.split == "last" else ""
        yield f"Held out: {which}{counted(record.rows.held_out, 'row')}, unseen by the fit they score."
    if record.metrics.coverage is not None:
        yield f"Their 90% intervals held {record.metrics.coverage:.0%} of those rows."
    if record.recipe.weight:
        yield f"Rows are weighted by {isolate(record.recipe.weight)}."


def update_rule(training: Training) -> str:
    return training.rule or f"the {training.optimizer} optimizer"


def training_notes(record: Record) -> Iterator[str]:
    recipe, training = record.recipe, record.training
    if record.is_forecast:
        yield "Each level is continued by exponential smoothing and an autoregression, as the backtest weighs them."
        return
    ending = "Converged in" if training.converged else "Had not converged after"
    steps = counted(training.epochs, "step" if training.optimizer == "auto" else "epoch")
    rate = f" at learning rate {number(training.learning_rate)}" if training.learning_rate else ""
    yield f"{recipe.loss.capitalize()} loss, by {update_rule(training)}{rate}. {ending} {steps}."
    if given := [f"--{name} {value:g}" for name in ("l1", "l2") if (value := getattr(recipe, name)) not in (0, "auto")]:
        yield f"Penalised with {listing(given)}."
    values = {name: f"--{name} {getattr(training, name):.4g}" for name in ("degree", "l1", "l2")}
    if chosen := [value for name, value in values.items() if getattr(recipe, name) == "auto"]:
        yield f"Cross-validation chose {listing(chosen)}."
    if record.droppable:
        if len(record.droppable) == len(record.features):
            weaker = "" if recipe.l1 == "auto" else " Try a lower --l1, or --l1 auto."
            yield f"The lasso gave no effect to {quoted(record.droppable, 12)}, so the model is a constant.{weaker}"
        else:
            yield f"The lasso gave no effect to {quoted(record.droppable, 12)}, which you could --exclude."


def worst_series_table(fit: Fit, named: bool) -> SummaryTable | None:
    """Lists the series that the backtest missed most. Keys may be people, so it is left out unless `named`."""
    if not (named and fit.timeline and (scaled := fit.record.metrics.scaled) and scaled.series > 1):
        return None
    rows = [Row([isolate(series_name(key)), number(error, 3)]) for key, error in fit.timeline.worst.items()]
    note = "A scaled error (MASE) is a series' typical error over its usual change in a season."
    return SummaryTable(["Worst series", "Scaled error"], rows, [note])
