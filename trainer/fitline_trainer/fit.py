"""Fits a dataset, and gathers everything that a version holds."""

from collections.abc import Sequence
from dataclasses import replace

from fitline_models.core.metrics import Errors, finite
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Finding, Record, RowCounts, Scores, Training
from fitline_models.model.terms.features import Feature, has_many_levels
from fitline_models.model.terms.formula import is_auto
from fitline_models.model.version import Fit
from fitline_models.reporting.effects import count_rows, counted_terms
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.monotone import directions_of
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import profile, widen
from fitline_trainer.design.subset import Subset
from fitline_trainer.diagnostics import effects, sampling
from fitline_trainer.diagnostics.findings import all_findings
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.diagnostics.findings.outliers import find_outliers
from fitline_trainer.diagnostics.null_space import support_of
from fitline_trainer.diagnostics.residuals import review
from fitline_trainer.diagnostics.standard_errors import StandardErrors, standard_errors
from fitline_trainer.evaluation.backtest import Backtest
from fitline_trainer.evaluation.calibration import Calibration, calibrate
from fitline_trainer.evaluation.evaluator import Evaluator
from fitline_trainer.evaluation.forecast_intervals import calibrate_forecast
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.evaluation.scoring import HoldoutScore
from fitline_trainer.evaluation.timeline import timeline
from fitline_trainer.exposure import as_rates, with_exposure
from fitline_trainer.progress import Progress, Stages
from fitline_trainer.selection.selector import FitContext, check_model, starting_spec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult, best_constant, fit_spec
from fitline_trainer.solvers.trace import History
from fitline_trainer.solvers.units import Units


def fit_dataset(
    dataset: Dataset, recipe: Recipe, pool: Pool, progress: Progress, earlier: Sequence[Feature] = ()
) -> Fit:
    """Returns the fit, which keeps accepting every null and label that the features `earlier` accepted."""
    rows = Subset(dataset.parts, pool, dataset.rows_used)
    fit = _fit(as_rates(dataset) if recipe.exposure else dataset, recipe, pool, progress, earlier)
    fit = with_exposure(fit, dataset, rows) if recipe.exposure else fit
    if fit.record.series or not (cells := counted_terms(fit.model)).terms:
        return fit
    counts = rows.total(lambda block: count_rows(cells, block.rows))
    return replace(fit, cell_rows=dict(zip(cells.terms, counts, strict=True)))


def _fit(dataset: Dataset, recipe: Recipe, pool: Pool, progress: Progress, earlier: Sequence[Feature]) -> Fit:
    stages = Stages(progress, len(dataset.parts), recipe.epochs)
    everything = Subset(dataset.parts, pool, dataset.rows_used, tick=stages.tick)

    stages.begin("Preparing", 0.65)
    columns = profile(everything, dataset.features, dataset.target, recipe, earlier, dataset.time_index)
    if recipe.loss == "auto":
        two_valued = columns.target.binary and columns.target.low < columns.target.high
        counts = recipe.names_a_series or (dataset.time_index and dataset.time_index.series.absent_is_zero)
        recipe = replace(recipe, loss="logistic" if two_valued and not counts else "squared")
    # A fit to some of the rows then shrinks the same categories.
    described = zip(dataset.features, columns.features, strict=True)
    dataset = replace(dataset, features=tuple(each if has_many_levels(each) else column for column, each in described))
    check_model(columns, recipe)
    line = Problem(everything, starting_spec(recipe).basis(columns, recipe))
    time_index = None if recipe.loss == "logistic" else dataset.time_index  # A forecast is of an amount.
    setting = FitContext(recipe, columns.target.low, time_index)
    evaluator = Evaluator(dataset, columns, line, setting)
    held = directions_of(columns.features, recipe)
    if time_index and recipe.uses_forecaster and time_index.date not in held:
        from fitline_trainer.forecasting.fit import fit_forecast  # SciPy's filters are slow to import.

        forecast = fit_forecast(dataset, columns, evaluator, line, stages)
        return replace(forecast, model=_widened(forecast.model, earlier))
    spec = evaluator.choose(recipe)

    stages.begin("Fitting", 0.78)
    basis = spec.basis(columns, recipe)
    history = History(basis, spec.objective, recipe.log_every, progress)
    result = fit_spec(line if basis == line.basis else Problem(everything, basis), spec, recipe, history)

    stages.begin("Scoring", 0.9)
    score = evaluator.score(recipe, spec)
    latest, plain = evaluator.latest(score), evaluator.plain_line()
    tested = score if isinstance(score, Backtest) else None
    model = _widened(result.model, earlier)

    stages.begin("Checking", 0.99)
    fit = DiagnosticContext(dataset, columns, setting, score, result, line, reviewed := review(result, model.link))
    outliers, correlations = find_outliers(fit), effects.correlations(line, columns)
    units, names, calibration = Units(basis), model.encoder.term_names, _calibration(fit)
    raw = units.exactly(result.solution)
    errors = standard_errors(result, reviewed, recipe, units, raw, time_index.number if time_index else None)
    held_out = score.errors.rows if score else 0
    record = Record(
        target=dataset.target,
        features=effects.summaries(model.features, result, reviewed.sample, correlations),
        intercept=float(raw[0]),
        coefficients=dict(zip(names, raw[1:].tolist(), strict=True)),
        intercept_estimate=errors.estimates[0] if errors.estimates and model.encoder.intercept else None,
        estimates=dict(zip(names, errors.estimates[1:], strict=False)),
        droppable=effects.droppable(result),
        metrics=_scores(fit, plain, latest, evaluator.new_entities(score, reviewed.sample), calibration),
        rows=RowCounts(dataset.rows_read, dataset.rows_used, dataset.rows_read - dataset.rows_used, held_out),
        training=_training(result, recipe, history.epoch, errors),
        findings=all_findings(fit, correlations, outliers, _forecast_advice(fit, model)),
        recipe=recipe,
        fingerprint=reviewed.fingerprint,
        series=(time_index.series if tested else replace(time_index.series, origins=0)) if time_index else None,
    )
    points = not recipe.no_points
    return Fit(
        record=record,
        model=model,
        constant=best_constant(everything, columns, spec.objective),
        uncertainty=calibration.uncertainty,
        evaluation=score.evaluation if score else None,
        history=history.steps(),
        reference=sampling.reference(model, reviewed.sample),
        points=sampling.points(model, reviewed.sample, outliers.rows) if points else None,
        timeline=timeline(evaluator.panel, model, tested, points) if time_index else None,
        obstacle=dataset.obstacle,
        support=support_of(fit.unsmoothed, columns.target, dataset.weight),
    )


def _widened(model: Model, earlier: Sequence[Feature]) -> Model:
    features = tuple(widen(feature, earlier) for feature in model.features)
    return replace(model, encoder=replace(model.encoder, features=features)) if earlier else model


def _forecast_advice(fit: DiagnosticContext, model: Model) -> Finding | None:
    if not isinstance(fit.score, Backtest) or is_auto(fit.recipe) or fit.review.is_exact:
        return None
    from fitline_trainer.forecasting.findings import forecast_advice

    return forecast_advice(fit.score, model, fit.line.subset)


def _scores(
    fit: DiagnosticContext,
    line: Errors | None,
    latest: tuple[Errors, Errors] | None,
    new_entities: dict[str, Errors],
    calibration: Calibration,
) -> Scores:
    score = fit.score
    scores = Scores(
        train=fit.review.errors.metrics,
        test=score.errors.metrics if score else None,
        baseline=score.baseline.metrics if score else None,
        latest=latest[0].metrics if latest else None,
        latest_baseline=latest[1].metrics if latest else None,
        coverage=calibration.coverage,
        line=line.metrics if line else None,
        train_baseline=fit.review.baseline.metrics if fit.review.baseline else None,
        tenths=(score.errors if score else fit.review.errors).tenths,
        cluster=fit.recipe.cluster if isinstance(score, HoldoutScore) else None,
        new_entities={name: each.metrics for name, each in new_entities.items()} or None,
    )
    return score.scores(scores) if isinstance(score, Backtest) else scores


def _calibration(fit: DiagnosticContext) -> Calibration:
    score = fit.score
    inference = Inference.of(fit.result, fit.review.mean_square)
    if not isinstance(score, Backtest):
        return calibrate(fit.result, inference, fit.review.sample, score, fit.recipe)
    if inference and fit.recipe.errors == "classical":
        return Calibration(inference.uncertainty, None)
    return calibrate_forecast(score, fit.result.model)[0]


def _training(result: FitResult, recipe: Recipe, epochs: int, errors: StandardErrors) -> Training:
    solution, spec, link = result.solution, result.spec, result.model.link
    scale = result.problem.basis.target.scale
    return Training(
        optimizer=recipe.optimizer,
        epochs=epochs,
        converged=solution.converged,
        objective=finite(spec.objective.in_target_units(solution.objective, scale)),
        degree=spec.degree,
        l1=spec.objective.l1,
        l2=spec.objective.l2,
        learning_rate=solution.learning_rate,
        rule=solution.rule,
        errors=errors.method,
        log_scale=link.function == "log",
        mean_factor=link.mean_factor,
    )
