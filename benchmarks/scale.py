"""Ten times the rows: how time and memory grow. And what a category with many levels costs."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes
from benchmarks.environments import OURS, call, generated_csv
from benchmarks.plan import Plan
from benchmarks.processes import Run
from benchmarks.results import Comparison, Goal, require_within

COLUMNS = 6
LOSSES = {
    "squared": (),
    "huber": ("--loss", "huber"),
    "quantile": ("--loss", "quantile", "--quantile", "0.9"),
}
SLOPE_TOLERANCE = 12  # Over the root of the rows: five standard errors of the noisiest of these fits.
TIME, MEMORY = Goal(12, at_most=True), Goal(1.5, at_most=True)


def _train(plan: Plan, rows: int, *options: str, levels: int = 0) -> Run:
    with processes.scratch(plan) as folder:
        run = processes.train(folder, generated_csv(plan, rows, COLUMNS, levels), *options)
    record = json.loads(run.output)
    error = call(OURS, "tables.slope_error", coefficients=record["coefficients"], columns=COLUMNS)
    require_within(f"A slope, with {options}", error, SLOPE_TOLERANCE / math.sqrt(rows))
    require_within("The count of rows used", abs(record["rows"]["used"] - rows), 0)
    kept_levels = sum(len(feature.get("levels") or ()) for feature in record["features"])
    require_within("The count of levels", abs(kept_levels - levels), 0)
    return run


def _predict(plan: Plan, rows: int) -> Run:
    with processes.scratch(plan) as folder:
        record = json.loads(processes.train(folder, generated_csv(plan, plan.large_rows, COLUMNS)).output)
        output = Path(folder, "predicted.csv")
        source = generated_csv(plan, rows, COLUMNS)
        run = processes.run_fitline(folder, "predict", "model", source, "--output", output)
        equation = {key: record[key] for key in ("intercept", "coefficients")}
        written, error = call(OURS, "tables.prediction_error", path=output, **equation)
    require_within("The count of rows predicted", abs(written - rows), 0)
    require_within("A prediction", error, 1e-9)
    return run


def growth(work: str, rows: int, small: Run, large: Run) -> Iterator[Comparison]:
    against = f"{rows:,} rows"
    yield Comparison(f"{work}, {10 * rows:,} rows", "s", large.seconds, against, small.seconds, TIME)
    yield Comparison("its anonymous memory", "MB", large.anonymous_mb, against, small.anonymous_mb, MEMORY)


def compare_scale(plan: Plan) -> Iterator[Comparison | str]:
    rows = plan.large_rows
    size = generated_csv(plan, 10 * rows, COLUMNS).stat().st_size
    yield f"{COLUMNS} features; the larger CSV is {size / 1e6:,.0f} MB. Each figure is one whole process."
    for loss, options in LOSSES.items():
        yield from growth(f"train, {loss}", rows, _train(plan, rows, *options), _train(plan, 10 * rows, *options))
    yield from growth("predict", rows, _predict(plan, rows), _predict(plan, 10 * rows))

    plain, wide = _train(plan, rows), _train(plan, rows, levels=plan.levels)
    dense_mb = rows * plan.levels * 8 / 1e6
    yield Comparison(f"train, {plan.levels:,} levels, {rows:,} rows", "s", wide.seconds, "no category", plain.seconds)
    yield Comparison("its peak memory", "MB", wide.peak_mb, "a dense matrix", dense_mb, Goal(0.1, at_most=True))
