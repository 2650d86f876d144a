"""From a dataset to everything that a version holds."""

from collections.abc import Sequence
from dataclasses import replace

from fitline_models.metrics import finite
from fitline_models.model import Model
from fitline_models.predict.intervals import NoInterval, Uncertainty
from fitline_models.terms.features import Feature
from fitline_models.version.recipe import Recipe
from fitline_models.version.record import Record, RowCounts, Scores, Training
from fitline_models.version.version import Fit
from fitline_trainer.data.dataset import Dataset
from fitline_trainer.data.parallel import Pool
from fitline_trainer.data.profile import profile, widen
from fitline_trainer.data.subset import Subset
from fitline_trainer.data.units import Units
from fitline_trainer.descent.history import History
from fitline_trainer.descent.learning import Learned, best_constant, learn
from fitline_trainer.descent.problem import Problem
from fitline_trainer.evaluation import effects, sampling
from fitline_trainer.evaluation.findings import quality
from fitline_trainer.evaluation.findings.curvature import curvature_findings
from fitline_trainer.evaluation.findings.outliers import find_outliers, outlier_findings
from fitline_trainer.evaluation.findings.redundancy import collinear_findings, leakage_findings
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.evaluation.review import Review, review
from fitline_trainer.evaluation.scoring import HoldoutScore, evaluate, evaluate_latest, split
from fitline_trainer.progress import Progress, Stages
from fitline_trainer.selection.named import check_references
from fitline_trainer.selection.tuning import basis_for, choose, outnumbers_rows


def fit_dataset(
    dataset: Dataset, recipe: Recipe, pool: Pool, progress: Progress, earlier: Sequence[Feature] = ()
) -> Fit:
    """The result keeps accepting every null and label that the features `earlier` accepted."""
    stages = Stages(progress, len(dataset.parts))
    everything = Subset(dataset.parts, pool, dataset.rows_used, tick=stages.tick)

    stages.begin("Preparing", 0.65)
    columns = profile(everything, dataset.features, dataset.target)
    check_references(columns.features, recipe)
    forced_ridge = outnumbers_rows(columns, recipe, everything.rows)
    plan = replace(recipe, l2="auto") if forced_ridge else recipe
    whole = Problem(everything, basis_for(columns, recipe, 1))
    sides = split(dataset, columns, whole, plan, latest=recipe.split == "last")
    choice = sides.choice if sides else choose(everything, columns, plan)

    stages.begin("Fitting", 0.78)
    if choice.degree > 1:
        whole = Problem(everything, basis_for(columns, recipe, choice.degree))
    history = History(whole.basis, choice.objective, recipe.log_every, progress)
    learned = learn(whole, choice, recipe, history)
    model = _widened(learned.model, earlier)

    stages.begin("Scoring", 0.9)
    trial = evaluate(sides, plan) if sides else None
    latest = evaluate_latest(dataset, columns, whole, plan, trial)

    stages.begin("Checking", 0.99)
    reviewed = review(learned)
    outliers, correlations = find_outliers(learned, reviewed), effects.correlations(learned.problem, columns)
    findings = (
        *leakage_findings(learned, correlations),
        *quality.convergence_findings(learned, recipe),
        *quality.overfitting_findings(learned, reviewed, trial, recipe, forced_ridge),
        *quality.underfitting_findings(learned, reviewed),
        *curvature_findings(learned, reviewed.sample, positive_target=columns.target.low > 0),
        *collinear_findings(learned, recipe),
        *quality.negative_findings(learned, reviewed, columns.target.low),
        *outlier_findings(outliers, learned, dataset.locate),
        *dataset.findings,
    )
    units, names = Units(whole.basis), model.encoder.term_names
    raw, inference = units.exactly(learned.solution), Inference.of(learned, reviewed.mean_square)
    estimates = inference.estimates(units, raw) if inference else []
    record = Record(
        target=dataset.target,
        features=effects.summaries(model.features, learned, correlations),
        intercept=float(raw[0]),
        coefficients=dict(zip(names, raw[1:].tolist(), strict=True)),
        intercept_estimate=estimates[0] if estimates and model.encoder.intercept else None,
        estimates=dict(zip(names, estimates[1:], strict=False)),
        droppable=effects.droppable(learned),
        metrics=_scores(reviewed, trial, latest),
        rows=_row_counts(dataset, trial),
        training=_training(learned, recipe, history.epoch),
        findings=findings,
        recipe=recipe,
        fingerprint=reviewed.fingerprint,
    )
    return Fit(
        record=record,
        model=model,
        constant=best_constant(everything, columns, choice.objective),
        uncertainty=_uncertainty(learned, inference, trial),
        evaluation=trial.evaluation if trial else None,
        history=history.steps(),
        reference=sampling.reference(model, reviewed.sample),
        points=None if recipe.no_points else sampling.points(model, reviewed.sample, outliers.rows),
    )


def _widened(model: Model, earlier: Sequence[Feature]) -> Model:
    features = tuple(widen(feature, earlier) for feature in model.features)
    return replace(model, encoder=replace(model.encoder, features=features))


def _scores(reviewed: Review, trial: HoldoutScore | None, latest: HoldoutScore | None) -> Scores:
    pairs = [(each.errors.metrics, each.baseline.metrics) if each else (None, None) for each in (trial, latest)]
    return Scores(reviewed.errors.metrics, *pairs[0], *pairs[1])


def _row_counts(dataset: Dataset, trial: HoldoutScore | None) -> RowCounts:
    read, used = dataset.rows_read, dataset.rows_used
    return RowCounts(read, used, dropped=read - used, held_out=trial.errors.rows if trial else 0)


def _training(learned: Learned, recipe: Recipe, epochs: int) -> Training:
    solution, objective = learned.solution, learned.choice.objective
    return Training(
        optimizer=recipe.optimizer,
        epochs=epochs,
        converged=solution.converged,
        objective=finite(objective.in_target_units(solution.objective, learned.problem.basis.target.scale)),
        degree=learned.choice.degree,
        l1=objective.l1,
        l2=objective.l2,
        learning_rate=solution.learning_rate,
    )


def _uncertainty(learned: Learned, inference: Inference | None, trial: HoldoutScore | None) -> Uncertainty:
    if inference:
        return inference.uncertainty
    if learned.is_exact_least_squares:
        return NoInterval("This version has a parameter for every row, so nothing measures its noise. Add rows.")
    if trial:
        return trial.calibrated
    return NoInterval(
        "This version is not plain least squares, so its intervals come from held-out rows, and it has none. "
        "Train it on more rows, with a --test-size above 0."
    )
