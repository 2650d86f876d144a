"""Fitting arrays in memory, and training on a CSV as a whole process."""

import json
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes
from benchmarks.environments import OURS, PEERS, call, generated_csv, kept, peer, releases
from benchmarks.plan import FULL, Plan
from benchmarks.results import Comparison, Goal, require_agreement

COLUMNS = 50
REPEATS = 5

# How far predictions may differ, where the noise has a standard deviation of 1.
EXACT = 1e-6
STOCHASTIC = 2.0  # SGDRegressor stops short of the optimum.
OTHER_OBJECTIVES = {
    "Huber": ("HuberRegressor", 0.05),  # It estimates the scale in another way.
    "quantile": ("QuantReg", 0.05),  # It stops on a small step, not at the optimum.
    "lasso": ("LassoCV", 0.5),  # Its folds and its grid of penalties differ.
}


def random_array(plan: Plan, rows: int) -> Path:
    return kept(
        plan.folder / "data" / f"{rows}x{COLUMNS}.npy",
        lambda path: call(OURS, "tables.write_array", path=path, rows=rows, columns=COLUMNS),
    )


def race(
    array: Path, ours: str, tolerances: dict[str, float], family: str | None = None
) -> tuple[float, dict[str, float]]:
    """Our seconds and each peer's."""
    shared = {"path": array, "repeats": 3 if family else REPEATS, "family": family}
    our_seconds, predictions = call(OURS, "estimators.time_fit", contender=ours, **shared)
    seconds = {}
    for name, tolerance in tolerances.items():
        seconds[name], theirs = call(peer("training"), "estimators.time_fit", contender=name, **shared)
        require_agreement(name, predictions, theirs, tolerance)
    return our_seconds, seconds


def _squared(plan: Plan) -> Iterator[Comparison]:
    exact = dict.fromkeys(("Ridge", "glum", "LinearRegression"), EXACT)
    ours, theirs = race(random_array(plan, plan.large_rows), "Fitline", exact | {"SGDRegressor": STOCHASTIC})
    goals = {min(exact, key=theirs.__getitem__): Goal(1.5, 3), "SGDRegressor": Goal(12, 25)}
    for name, seconds in theirs.items():
        work = f"fit, {plan.large_rows:,} × {COLUMNS}"
        yield Comparison(work, "s", ours, name, seconds, goals.get(name), speedup=True)


def _other_objectives(plan: Plan) -> Iterator[Comparison]:
    array = random_array(plan, plan.robust_rows)
    slack = math.sqrt(FULL.robust_rows / plan.robust_rows)  # Sampling error parts them further on fewer rows.
    for objective, (name, tolerance) in OTHER_OBJECTIVES.items():
        ours, theirs = race(array, f"Fitline, {objective}", {name: tolerance * slack})
        work = f"{objective}, {plan.robust_rows:,} × {COLUMNS}"
        yield Comparison(work, "s", ours, name, theirs[name], Goal(4, 15), speedup=True)


def _equation(run: processes.Run) -> list[float]:
    record = json.loads(run.output)
    return [record["intercept"], *(record["coefficients"][f"x{index}"] for index in range(COLUMNS))]


def _whole_process(plan: Plan) -> Iterator[Comparison]:
    source = generated_csv(plan, plan.large_rows, COLUMNS)
    ours, theirs = [], []
    for _ in range(2 * plan.rounds - 1):
        theirs.append(processes.run([peer("training") / "python", PEERS / "pandas_script.py", source], sampled=False))
        with processes.scratch(plan) as folder:
            ours.append(processes.train(folder, source, sampled=False))
        require_agreement("The pandas script", _equation(ours[-1]), _equation(theirs[-1]), EXACT)

    def compare(work: str, unit: str, field: str, goal: Goal | None) -> Comparison:
        one, other = (statistics.median(getattr(run, field) for run in runs) for runs in (ours, theirs))
        return Comparison(work, unit, one, "pandas script", other, goal, speedup=field == "seconds")

    yield compare(f"fitline train, {source.stat().st_size / 1e6:,.0f} MB CSV", "s", "seconds", Goal(2.3, 3.5))
    yield compare("its peak memory", "MB", "peak_mb", Goal(700, 400, at_most=True, unit=" MB"))


def compare_training(plan: Plan) -> Iterator[Comparison | str]:
    yield f"Peers: {releases(peer('training'), 'glum', 'pandas', 'scikit-learn', 'statsmodels')}."
    yield from _squared(plan)
    yield from _other_objectives(plan)
    yield from _whole_process(plan)
