"""Fits a dataset, by regression or by the forecaster, and gathers everything that a version holds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.metrics import Errors, finite
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.intervals.methods import Uncertainty
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import FeatureSummary, Finding, Record, RowCounts, Scores, Training
from fitline_models.model.terms.features import Feature, has_many_levels
from fitline_models.model.terms.formula import is_auto
from fitline_models.model.version import Fit, Support
from fitline_models.reporting.effects import count_rows, counted_terms
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.monotone import directions_of
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import profile, widen
from fitline_trainer.design.subset import Subset
from fitline_trainer.diagnostics import effects, sampling
from fitline_trainer.diagnostics.findings import all_findings
from fitline_trainer.diagnostics.findings.context import DiagnosticContext
from fitline_trainer.diagnostics.findings.outliers import find_outliers
from fitline_trainer.diagnostics.findings.redundancy import leakage_findings
from fitline_trainer.diagnostics.null_space import support_of
from fitline_trainer.diagnostics.residuals import fingerprint, summarise_residuals
from fitline_trainer.diagnostics.standard_errors import Method, standard_errors
from fitline_trainer.evaluation.backtest import Backtest
from fitline_trainer.evaluation.calibration import Calibration, calibrate
from fitline_trainer.evaluation.evaluator import Evaluator, HoldoutScore, Score
from fitline_trainer.evaluation.forecast_intervals import calibrate_forecast
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.exposure import as_rates, with_exposure
from fitline_trainer.progress import Progress, Stages
from fitline_trainer.selection.selector import FitContext, check_model, starting_spec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult, best_constant, fit_spec
from fitline_trainer.solvers.trace import History
from fitline_trainer.solvers.units import Units
from fitline_trainer.validation.splitters import SAMPLE_ROWS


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
    evaluator = Evaluator(dataset, columns, line, FitContext(recipe, columns.target.low, time_index))
    held = directions_of(columns.features, recipe)
    if time_index and recipe.uses_forecaster and time_index.date not in held:
        return _forecast(evaluator, stages, earlier)
    return _regression(evaluator, stages, progress, earlier)


def _regression(evaluator: Evaluator, stages: Stages, progress: Progress, earlier: Sequence[Feature]) -> Fit:
    dataset, columns, line, setting = evaluator.dataset, evaluator.columns, evaluator.line, evaluator.setting
    spec = evaluator.choose(recipe := setting.recipe)

    stages.begin("Fitting", 0.78)
    basis = spec.basis(columns, recipe)
    history = History(basis, spec.objective, recipe.log_every, progress)
    result = fit_spec(line if basis == line.basis else Problem(line.subset, basis), spec, recipe, history)

    stages.begin("Scoring", 0.9)
    score = evaluator.score(recipe, spec)
    latest, plain = evaluator.latest(score), evaluator.plain_line()
    model = _widened(result.model, earlier)

    stages.begin("Checking", 0.99)
    residuals = summarise_residuals(result, model.link)
    fit, sample = DiagnosticContext(dataset, columns, setting, score, result, line, residuals), residuals.sample
    outliers, correlations = find_outliers(fit), effects.correlations(line, columns)
    units, inference = Units(basis), Inference.of(result, residuals.mean_square)
    calibration = _calibration(fit, inference if result.is_exact_least_squares else None)
    raw, date = units.exactly(result.solution), setting.time_index.number if setting.time_index else None
    estimates, method = standard_errors(inference, sample, recipe, units, raw, date)
    features = effects.summaries(model.features, result, sample, correlations)
    scores = _scores(fit, plain, latest, evaluator.new_entities(score, sample), calibration)
    training = _training(result, recipe, history.epoch, method)
    findings = all_findings(fit, correlations, outliers, _forecast_advice(fit, model))
    record = replace(
        _record(evaluator, score, model, raw, features, scores, training, findings, residuals.fingerprint),
        intercept_estimate=estimates[0] if estimates and model.encoder.intercept else None,
        estimates=dict(zip(model.encoder.term_names, estimates[1:], strict=False)),
        droppable=effects.droppable(result),
    )
    whole = _with_summaries(evaluator, score, model, record, calibration.uncertainty, sample, outliers.rows)
    return replace(whole, history=history.steps(), support=support_of(fit.unsmoothed, columns.target, dataset.weight))


def _forecast(evaluator: Evaluator, stages: Stages, earlier: Sequence[Feature]) -> Fit:
    """Runs the forecaster. The backtest settles its choices and intervals, even if no score is recorded."""
    from fitline_trainer.forecasting.findings import left_out_findings  # SciPy's filters are slow to import.
    from fitline_trainer.forecasting.forecaster import Forecaster

    dataset, columns, line, panel = evaluator.dataset, evaluator.columns, evaluator.line, evaluator.panel
    rows, recipe = line.subset, evaluator.setting.recipe
    stages.begin("Fitting", 0.9)
    forecast, backtest = Forecaster(panel, columns.features, recipe, rows).fit()
    model = forecast.model()
    interval, coverage, misses = calibrate_forecast(backtest, model)
    if recipe.quantile not in (None, 0.5) and len(misses):
        quantile = float(np.quantile(misses, recipe.quantile or 0.5))
        model = forecast.raised(quantile * interval.spreads[: len(panel.actual), None]).model()
        interval = replace(interval, centre=interval.centre - quantile)

    stages.begin("Checking", 0.99)
    keys, sample = rows.total_and_sample(lambda block: int(block.keys.sum()), SAMPLE_ROWS)
    fitted, weights = panel.predict(model), None if panel.weights is None else panel.weights[panel.present]
    errors = loss_named(recipe).errors(panel.actual[panel.present], fitted[panel.present], weights)
    correlations, tested = effects.correlations(line, columns), backtest if recipe.test_size else None
    own = {panel.series.date, *panel.series.keys}  # Series of very different sizes are no leak.
    leaks = (each for each in leakage_findings(line, columns.target, correlations) if not own.issuperset(each.columns))
    findings = (*leaks, *left_out_findings(panel, fitted, forecast.components.outliers), *dataset.findings)
    model, sizes = _widened(model, earlier), effects.contribution_spreads(model, sample, float(sample.target.std()))
    features = tuple(effects.summary(each, correlations.get(each.name), sizes[each.name]) for each in model.features)
    basis = Basis(model.encoder.fixed, replace(columns.target, centre=0.0, scale=1.0))
    raw = Units(basis).roughly(np.append(0.0, model.coefficients[: basis.encoder.size]))
    plain = None if panel.series.keys else evaluator.plain_line()
    scores = Scores(errors.metrics, None, None, line=plain.metrics if plain else None)
    scores = replace(tested.scores(scores), coverage=coverage) if tested else scores
    training = Training("auto", 0, True, None, 1, 0.0, 0.0, log_scale=not model.link.is_identity)
    record = _record(evaluator, tested, model, raw, features, scores, training, findings, fingerprint(rows.rows, keys))
    support = Support(columns.target.low, columns.target.high, dataset.weight, line.gram.weight / rows.rows, None)
    return replace(
        _with_summaries(evaluator, tested, model, record, interval, sample, sample.take(slice(0))), support=support
    )


def _record(
    evaluator: Evaluator,
    score: Score | None,
    model: Model,
    coefficients: Floats,
    features: tuple[FeatureSummary, ...],
    scores: Scores,
    training: Training,
    findings: tuple[Finding, ...],
    rows_fingerprint: str,
) -> Record:
    """Returns a record without standard errors. `coefficients` begin with the intercept, in the data's own units."""
    dataset, time_index = evaluator.dataset, evaluator.setting.time_index
    read, used = dataset.rows_read, dataset.rows_used
    return Record(
        target=dataset.target,
        features=features,
        intercept=float(coefficients[0]),
        coefficients=dict(zip(model.encoder.term_names, coefficients[1:].tolist(), strict=True)),
        intercept_estimate=None,
        estimates={},
        droppable=(),
        metrics=scores,
        rows=RowCounts(read, used, read - used, score.errors.rows if score else 0),
        training=training,
        findings=findings,
        recipe=evaluator.setting.recipe,
        fingerprint=rows_fingerprint,
        series=(time_index.series if score else replace(time_index.series, origins=0)) if time_index else None,
    )


def _with_summaries(
    evaluator: Evaluator,
    score: Score | None,
    model: Model,
    record: Record,
    uncertainty: Uncertainty,
    sample: Block,
    outliers: Block,
) -> Fit:
    """Adds what a version keeps of the rows: the best constant, the holdout, the drift reference and the points."""
    points, backtest = not record.recipe.no_points, score if isinstance(score, Backtest) else None
    return Fit(
        record=record,
        model=model,
        constant=best_constant(evaluator.line.subset, evaluator.columns, starting_spec(record.recipe).objective),
        uncertainty=uncertainty,
        evaluation=score.evaluation if score else None,
        history=(),
        reference=sampling.reference(model, sample),
        points=sampling.points(model, sample, outliers) if points else None,
        timeline=sampling.timeline(evaluator.panel, model, backtest, points) if record.series else None,
        obstacle=evaluator.dataset.obstacle,
    )


def _widened(model: Model, earlier: Sequence[Feature]) -> Model:
    features = tuple(widen(feature, earlier) for feature in model.features)
    return replace(model, encoder=replace(model.encoder, features=features)) if earlier else model


def _forecast_advice(fit: DiagnosticContext, model: Model) -> Finding | None:
    if not isinstance(fit.score, Backtest) or is_auto(fit.recipe) or fit.summary.is_exact:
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
        train=fit.summary.errors.metrics,
        test=score.errors.metrics if score else None,
        baseline=score.baseline.metrics if score else None,
        latest=latest[0].metrics if latest else None,
        latest_baseline=latest[1].metrics if latest else None,
        coverage=calibration.coverage,
        line=line.metrics if line else None,
        train_baseline=fit.summary.baseline.metrics if fit.summary.baseline else None,
        tenths=(score.errors if score else fit.summary.errors).tenths,
        cluster=fit.recipe.cluster if isinstance(score, HoldoutScore) else None,
        new_entities={name: each.metrics for name, each in new_entities.items()} or None,
    )
    return score.scores(scores) if isinstance(score, Backtest) else scores


def _calibration(fit: DiagnosticContext, inference: Inference | None) -> Calibration:
    score = fit.score
    if not isinstance(score, Backtest):
        return calibrate(fit.result, inference, fit.summary.sample, score, fit.recipe)
    if inference and fit.recipe.errors == "classical":
        return Calibration(inference.uncertainty, None)
    interval, coverage, _ = calibrate_forecast(score, fit.result.model)
    return Calibration(interval, coverage)


def _training(result: FitResult, recipe: Recipe, epochs: int, errors: Method) -> Training:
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
        errors=errors,
        log_scale=link.function == "log",
        mean_factor=link.mean_factor,
    )
