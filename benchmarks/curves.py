"""`--term auto` at size, on Friedman's first problem: beside boosted trees, and with ten times the rows."""

import json
from collections.abc import Iterator

from benchmarks import processes
from benchmarks.accuracy import FITLINE, run_trials
from benchmarks.environments import OURS, call, friedman, kept
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, Result, require_within
from benchmarks.scale import growth


def _beside_trees(plan: Plan) -> Iterator[Comparison]:
    def trial(contender: str) -> dict[str, float]:
        return dict(*run_trials(contender, [friedman(plan, plan.large_rows)], friedman(plan, 200)))

    ours, theirs, goal = trial(FITLINE), trial("LightGBM"), Goal(None, 2, at_most=True)
    yield Comparison(f"train, {plan.large_rows:,} rows", "s", ours["seconds"], "LightGBM", theirs["seconds"], goal)
    yield Comparison("its held-out RMSE", "", ours["rmse"], "LightGBM", theirs["rmse"])


def _train(plan: Plan, rows: int) -> processes.Run:
    with processes.scratch(plan) as folder:
        run = processes.train(folder, friedman(plan, rows) / "train.csv", "--term", "auto")
    record = json.loads(run.output)
    require_within("The count of rows used", abs(record["rows"]["used"] - rows), 0)
    require_within("The held-out RMSE", record["metrics"]["test"]["rmse"] - 1, 0.2)
    return run


def _wide(plan: Plan) -> Iterator[Comparison]:
    rows, columns = plan.robust_rows // 10, 300
    folder = kept(
        plan.folder / "data" / "wide",
        lambda path: call(OURS, "tables.write_wide", path=path, rows=rows, columns=columns),
    )
    (ours,), (theirs,) = (run_trials(each, [folder], friedman(plan, 200)) for each in (FITLINE, "LightGBM"))
    yield Comparison(f"train, {rows:,} rows of {columns} columns", "s", ours["seconds"], "LightGBM", theirs["seconds"])
    yield Comparison("its held-out RMSE", "", ours["rmse"], "LightGBM", theirs["rmse"])
    with processes.scratch(plan) as one, processes.scratch(plan) as other:
        auto, plain = (
            processes.train(one, folder / "train.csv", "--term", "auto"),
            processes.train(other, folder / "train.csv"),
        )
    goal = Goal(650, 260, at_most=True, unit=" MB")
    yield Comparison("its peak memory", "MB", auto.peak_mb, "the plain line", plain.peak_mb, goal)


def compare_curves(plan: Plan) -> Iterator[Result]:
    yield "Friedman's first problem: ten numbers, five of them idle, and noise with a standard deviation of 1."
    rows = plan.large_rows
    yield from _beside_trees(plan)
    yield from growth("fitline train", rows, _train(plan, rows), _train(plan, 10 * rows))
    yield from _wide(plan)
