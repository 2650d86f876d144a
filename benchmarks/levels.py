"""Categories with very many levels: accuracy on real tables beside boosted trees, and cost at two million rows."""

import json
from collections.abc import Iterator

from benchmarks import processes
from benchmarks.accuracy import FITLINE, LINE, error_grid, mean_error, run_trials, worst_error, written_splits
from benchmarks.environments import purchases
from benchmarks.plan import Plan
from benchmarks.reference import ENTITIES
from benchmarks.results import Comparison, Goal, Result, require_within
from benchmarks.scale import MEMORY, TIME


def _real_tables(plan: Plan) -> Iterator[Result]:
    if (splits := written_splits(plan)) is None:
        yield "SKIPPED: set FITLINE_REFERENCE_DATA to the folder that holds entities/."
        return
    names, contenders = ENTITIES[-plan.datasets :], (FITLINE, LINE, "LightGBM", "CatBoost")
    trials = {each: run_trials(each, [splits / name for name in names], splits / "advertising") for each in contenders}
    errors = {name: [trial["rmse"] for trial in each] for name, each in trials.items()}
    seconds = {name: sum(trial["seconds"] for trial in each) for name, each in trials.items()}
    yield error_grid("held-out RMSE", names, errors, seconds, "CatBoost")
    yield mean_error("RMSE, geometric mean", errors, "CatBoost", Goal(0.92, at_most=True))
    yield worst_error(errors, names, "CatBoost", Goal(1.08, 1, at_most=True))
    goal = Goal(0.25, 0.1, at_most=True)
    yield Comparison("time in all", "s", seconds[FITLINE], "CatBoost", seconds["CatBoost"], goal)


def _train(plan: Plan, rows: int) -> processes.Run:
    source = purchases(plan, rows, plan.large_rows // 5)
    with processes.scratch(plan) as folder:
        run = processes.train(folder, source, "--term", "auto")
    record = json.loads(run.output)
    require_within("The count of rows used", abs(record["rows"]["used"] - rows), 0)
    require_within("The held-out RMSE", record["metrics"]["test"]["rmse"] - 1, 0.4)
    return run


def compare_levels(plan: Plan) -> Iterator[Result]:
    yield from _real_tables(plan)
    rows = plan.large_rows // 2
    yield f"The purchases have {plan.large_rows // 5:,} customers, a fortieth as many products, and two numbers."
    small, middle = _train(plan, rows), _train(plan, 4 * rows)
    work, against = f"train, {4 * rows:,} purchases", f"{rows:,} rows"
    yield Comparison(work, "s", middle.seconds, against, small.seconds, Goal(30, at_most=True, unit=" s"))
    yield Comparison(
        "its peak memory", "MB", middle.peak_mb, against, small.peak_mb, Goal(1500, at_most=True, unit=" MB")
    )
    large = _train(plan, 10 * rows)
    yield Comparison(f"train, {10 * rows:,} purchases", "s", large.seconds, against, small.seconds, TIME)
    # The smallest table fits in the fixed cache of rows, so memory is set against the middle one's.
    yield Comparison(
        "its anonymous memory", "MB", large.anonymous_mb, f"{4 * rows:,} rows", middle.anonymous_mb, MEMORY
    )
