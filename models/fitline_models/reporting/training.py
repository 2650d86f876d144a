"""How a version was scored and trained."""

from collections.abc import Iterator

from fitline_models.core.text import counted, listing, quoted
from fitline_models.model.record import Record, Training
from fitline_models.reporting.table import Row, SummaryTable
from fitline_models.reporting.verdict import repeating
from fitline_models.reporting.wording import isolate, number, ratio


def score_table(record: Record) -> SummaryTable:
    """Under each set of rows come the simpler guesses, scored on the same rows."""
    scores, series = record.metrics, record.series
    scored = [
        ("Training rows", False, scores.train),
        ("Backtest" if series else "Held-out rows", False, scores.test),
        ("the plain line", True, scores.line),
        (repeating(series) if series else "", True, scores.last_season),
        ("a constant", True, scores.baseline),
    ]
    if record.recipe.split != "last" and not series:  # There the held-out rows are the latest.
        scored += [("Latest rows", False, scores.latest), ("a constant", True, scores.latest_baseline)]
    rows = [
        Row([label, ratio(each.r2), number(each.rmse), number(each.mae), number(each.mse)], inner)
        for label, inner, each in scored
        if each
    ]
    return SummaryTable(["Scored on", "R²", "RMSE", "MAE", "MSE"], rows, list(_score_notes(record)))


def _score_notes(record: Record) -> Iterator[str]:
    yield "MAE is the typical error; RMSE counts large errors more."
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
