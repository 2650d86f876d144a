"""Fits a table of series, and gathers everything that a version of its forecast holds."""

from dataclasses import replace

import numpy as np

from fitline_models.model.families.by_name import loss_named
from fitline_models.model.record import Record, RowCounts, Scores, Training
from fitline_models.model.version import Fit, Support
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.profile import Profile
from fitline_trainer.diagnostics import effects, sampling
from fitline_trainer.diagnostics.findings.redundancy import leakage_findings
from fitline_trainer.diagnostics.residuals import fingerprint
from fitline_trainer.evaluation.evaluator import Evaluator
from fitline_trainer.evaluation.forecast_intervals import calibrate_forecast
from fitline_trainer.evaluation.timeline import timeline
from fitline_trainer.forecasting.findings import odd_row_findings
from fitline_trainer.forecasting.forecaster import Forecaster
from fitline_trainer.progress import Stages
from fitline_trainer.selection.selector import starting_spec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import best_constant
from fitline_trainer.solvers.units import Units
from fitline_trainer.validation.splitters import SAMPLE_ROWS


def fit_forecast(dataset: Dataset, columns: Profile, evaluator: Evaluator, line: Problem, stages: Stages) -> Fit:
    """Returns a forecast's fit. The backtest settles its choices and intervals, even if no score is recorded."""
    rows, panel, recipe = line.subset, evaluator.panel, evaluator.setting.recipe
    stages.begin("Fitting", 0.9)
    forecast, backtest = Forecaster(panel, columns.features, recipe, rows).fit()
    model = forecast.model()
    calibration, misses = calibrate_forecast(backtest, model)
    if recipe.quantile not in (None, 0.5) and len(misses):
        quantile = float(np.quantile(misses, recipe.quantile or 0.5))
        model = forecast.raised(quantile * calibration.uncertainty.spreads[: len(panel.actual), None]).model()
        calibration = calibration.at_quantile(quantile)

    stages.begin("Checking", 0.99)
    keys, sample = rows.total_and_sample(lambda block: int(block.keys.sum()), SAMPLE_ROWS)
    fitted, weights = panel.predict(model), None if panel.weights is None else panel.weights[panel.present]
    errors = loss_named(recipe).errors(panel.actual[panel.present], fitted[panel.present], weights)
    correlations, tested = effects.correlations(line, columns), backtest if recipe.test_size else None
    own = {panel.series.date, *panel.series.keys}  # Series of very different sizes are no leak.
    leaks = (each for each in leakage_findings(line, columns.target, correlations) if not own.issuperset(each.columns))
    sizes = effects.contribution_spreads(model, sample, float(sample.target.std()))
    basis = Basis(model.encoder.fixed, replace(columns.target, centre=0.0, scale=1.0))
    intercept, *raw = Units(basis).roughly(np.append(0.0, model.coefficients[: basis.encoder.size])).tolist()
    plain = None if panel.series.keys else evaluator.plain_line()
    scores = Scores(errors.metrics, None, None, line=plain.metrics if plain else None)
    record = Record(
        target=dataset.target,
        features=tuple(effects.summary(each, correlations.get(each.name), sizes[each.name]) for each in model.features),
        intercept=intercept,
        coefficients=dict(zip(model.encoder.term_names, raw, strict=True)),
        intercept_estimate=None,
        estimates={},
        droppable=(),
        metrics=replace(tested.scores(scores), coverage=calibration.coverage) if tested else scores,
        rows=RowCounts(
            dataset.rows_read, rows.rows, dataset.rows_read - rows.rows, tested.errors.rows if tested else 0
        ),
        training=Training("auto", 0, True, None, 1, 0.0, 0.0, log_scale=not model.link.is_identity),
        findings=(*leaks, *odd_row_findings(panel, fitted, forecast.components.odd), *dataset.findings),
        recipe=recipe,
        fingerprint=fingerprint(rows.rows, keys),
        series=panel.series if tested else replace(panel.series, origins=0),
    )
    return Fit(
        record=record,
        model=model,
        constant=best_constant(rows, columns, starting_spec(recipe).objective),
        uncertainty=calibration.uncertainty,
        evaluation=tested.evaluation if tested else None,
        history=(),
        reference=sampling.reference(model, sample),
        points=None if recipe.no_points else sampling.points(model, sample, sample.take(slice(0))),
        timeline=timeline(panel, model, tested, not recipe.no_points),
        support=Support(columns.target.low, columns.target.high, dataset.weight, line.gram.weight / rows.rows, None),
    )
