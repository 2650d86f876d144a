"""From a dataset to everything that a version holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.features import Feature
from fitline_models.intervals import NoInterval, Uncertainty
from fitline_models.metrics import finite
from fitline_models.recipe import Recipe
from fitline_models.record import Finding, Record, RowCounts, Scores, Training
from fitline_models.version import MAX_STEP_WEIGHTS, Fit, Step
from fitline_trainer import effects, sampling
from fitline_trainer.dataset import Dataset
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.trace import Trace
from fitline_trainer.evaluation import Trial, date_index, evaluate, split
from fitline_trainer.findings import quality
from fitline_trainer.findings.curvature import curvature_findings
from fitline_trainer.findings.outliers import find_outliers, outlier_findings
from fitline_trainer.findings.redundancy import collinear_findings, leakage_findings
from fitline_trainer.inference import Inference
from fitline_trainer.learning import Learned, best_constant, learn, outnumbers_rows
from fitline_trainer.parallel import Pool
from fitline_trainer.profile import Profile, profile, widen
from fitline_trainer.progress import Progress
from fitline_trainer.review import Review, review
from fitline_trainer.subset import Subset
from fitline_trainer.tuning import Choice, basis_for, choose
from fitline_trainer.units import Units


class _Stages:
    """How many passes a stage takes is not known beforehand, so its progress slows as it nears its end."""

    def __init__(self, progress: Progress, parts: int) -> None:
        self._progress, self._parts = progress, parts
        self._stage, self._start, self._end, self._ticks = "", 0.5, 0.5, 0

    def begin(self, stage: str, end: float) -> None:
        self._stage, self._start, self._end, self._ticks = stage, self._end, end, 0
        self._progress.advance(stage, self._start)

    def tick(self) -> None:
        self._ticks += 1
        share = self._ticks / (self._ticks + 2 * self._parts)
        self._progress.advance(self._stage, self._start + share * (self._end - self._start))


def fit_dataset(
    dataset: Dataset, recipe: Recipe, pool: Pool, progress: Progress, earlier: Sequence[Feature] = ()
) -> Fit:
    """The result keeps accepting every null and label that the features `earlier` accepted."""
    stages = _Stages(progress, len(dataset.parts))
    everything = Subset(dataset.parts, pool, dataset.rows_used, tick=stages.tick)
    stages.begin("Preparing", 0.65)
    columns = profile(everything, dataset.features, dataset.target)
    forced_ridge = outnumbers_rows(columns, recipe, everything.rows)
    plan = replace(recipe, l2="auto") if forced_ridge else recipe
    sides = split(dataset, everything, plan, latest=recipe.split == "last")
    choice = sides.choice if sides else choose(everything, columns, plan)

    stages.begin("Fitting", 0.78)
    problem = Problem(everything, basis_for(columns, recipe, choice.degree))
    units = Units(problem.basis)
    learned, history = _learn_aloud(problem, choice, recipe, units, progress)

    stages.begin("Scoring", 0.9)
    trial = evaluate(sides, plan) if sides else None
    latest = None
    if date_index(dataset) is not None:
        by_date = None if recipe.split == "last" else split(dataset, everything, plan, latest=True)
        latest = evaluate(by_date, plan) if by_date else trial if recipe.split == "last" else None

    stages.begin("Checking", 0.99)
    reviewed, model, solution = review(learned), learned.model, learned.solution
    model = replace(
        model, encoder=replace(model.encoder, features=tuple(widen(each, earlier) for each in model.features))
    )
    correlations, sizes = effects.correlations(problem, columns), effects.effects(learned)
    outliers = find_outliers(learned, reviewed)
    findings = (
        *(
            [quality.forced_ridge_finding(learned)]
            if forced_ridge
            else _overfitting(learned, reviewed, trial)
        ),
        *_findings(learned, reviewed, columns, recipe, correlations),
        *outlier_findings(outliers, learned, dataset.locate),
        *dataset.findings,
    )
    inference = Inference.of(problem, reviewed.mean_square) if learned.is_exact_least_squares else None
    raw = units.exactly(solution)
    estimates = inference.estimates(units, raw) if inference else []
    objective = choice.objective.in_target_units(solution.objective, problem.basis.target.scale)

    record = Record(
        target=dataset.target,
        features=tuple(effects.summarise(f, correlations.get(f.name), sizes[f.name]) for f in model.features),
        intercept=float(raw[0]),
        coefficients=dict(zip(model.encoder.term_names, raw[1:].tolist(), strict=True)),
        intercept_estimate=estimates[0] if estimates and model.encoder.intercept else None,
        estimates=dict(zip(model.encoder.term_names, estimates[1:], strict=False)),
        droppable=effects.droppable(learned),
        metrics=_scores(reviewed, trial, latest),
        rows=RowCounts(
            dataset.rows_read,
            problem.rows,
            dataset.rows_read - problem.rows,
            trial.errors.rows if trial else 0,
        ),
        training=Training(
            optimizer=recipe.optimizer,
            epochs=history[-1].epoch,
            converged=solution.converged,
            objective=finite(objective),
            degree=choice.degree,
            l1=choice.objective.l1,
            l2=choice.objective.l2,
            learning_rate=solution.learning_rate,
        ),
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
        history=history,
        reference=sampling.reference(model, reviewed.sample),
        points=None if recipe.no_points else sampling.points(model, reviewed.sample, outliers.rows),
    )


def _learn_aloud(
    problem: Problem, choice: Choice, recipe: Recipe, units: Units, progress: Progress
) -> tuple[Learned, tuple[Step, ...]]:
    def step(epoch: int, loss: float, theta: Floats) -> Step:
        bias, *weights = units.roughly(theta)[: 1 + MAX_STEP_WEIGHTS].tolist()
        loss = choice.objective.in_target_units(loss, problem.basis.target.scale)
        return Step(epoch, min(loss, float(np.finfo(float).max)), bias, tuple(weights))

    def on_step(epoch: int, loss: float, theta: Floats) -> None:
        if recipe.log_every and epoch and epoch % recipe.log_every == 0:
            progress.log(step(epoch, loss, theta))

    trace = Trace(on_step)
    learned = learn(problem, choice, recipe, trace)
    return learned, tuple(step(*each) for each in trace.steps)


def _overfitting(learned: Learned, reviewed: Review, trial: Trial | None) -> Iterator[Finding]:
    if trial:
        yield from quality.overfitting_findings(learned, reviewed.errors, trial.errors)


def _findings(
    learned: Learned, reviewed: Review, columns: Profile, recipe: Recipe, correlations: dict[str, float]
) -> Iterator[Finding]:
    yield from leakage_findings(learned, correlations)
    yield from quality.convergence_findings(learned, recipe)
    yield from quality.underfitting_findings(learned, reviewed)
    yield from curvature_findings(learned, reviewed.sample, columns.target.low > 0)
    yield from collinear_findings(learned)
    yield from quality.negative_findings(learned, reviewed, columns.target.low)


def _scores(reviewed: Review, trial: Trial | None, latest: Trial | None) -> Scores:
    pairs = [
        (each.errors.metrics, each.baseline.metrics) if each else (None, None) for each in (trial, latest)
    ]
    return Scores(reviewed.errors.metrics, *pairs[0], *pairs[1])


def _uncertainty(learned: Learned, inference: Inference | None, trial: Trial | None) -> Uncertainty:
    if inference:
        return inference.uncertainty
    if learned.is_exact_least_squares:
        return NoInterval(
            "This version has a parameter for every row, so nothing measures its noise. Add rows."
        )
    if trial:
        return trial.calibrated
    return NoInterval(
        "This version is not plain least squares, so its intervals come from held-out rows, and it has none. "
        "Train it on more rows, with a --test-size above 0."
    )
