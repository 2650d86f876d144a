"""`--term auto` at size, on Friedman's first problem: beside boosted trees, with ten times the rows, and served."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes
from benchmarks.accuracy import FITLINE, run_trials
from benchmarks.contenders import fitline, one_row, trained_sample
from benchmarks.environments import OURS, call, kept
from benchmarks.load import measure
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, Result, require_within
from benchmarks.scale import growth
from benchmarks.serving import ONE, ONE_ROW

FEW_ROWS = 5_000


def _friedman(plan: Plan, rows: int) -> Path:
    folder = plan.folder / "data" / f"friedman-{rows}"
    return kept(folder, lambda path: call(OURS, "tables.write_friedman", path=path, rows=rows))


def _beside_trees(plan: Plan) -> Iterator[Comparison]:
    def trial(contender: str) -> dict[str, float]:
        return dict(*run_trials(contender, [_friedman(plan, plan.large_rows)], _friedman(plan, 200)))

    ours = trial(FITLINE)
    for name, goal in (("CatBoost", Goal(0.5, at_most=True)), ("LightGBM", Goal(None, 2, at_most=True))):
        theirs = trial(name)
        yield Comparison(f"train, {plan.large_rows:,} rows", "s", ours["seconds"], name, theirs["seconds"], goal)
        yield Comparison("its held-out RMSE", "", ours["rmse"], name, theirs["rmse"])


def _train(plan: Plan, rows: int) -> processes.Run:
    with processes.scratch(plan) as folder:
        run = processes.train(folder, _friedman(plan, rows) / "train.csv", "--term", "auto")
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
    (ours,), (theirs,) = (run_trials(each, [folder], _friedman(plan, 200)) for each in (FITLINE, "LightGBM"))
    yield Comparison(f"train, {rows:,} rows of {columns} columns", "s", ours["seconds"], "LightGBM", theirs["seconds"])
    yield Comparison("its held-out RMSE", "", ours["rmse"], "LightGBM", theirs["rmse"])
    with processes.scratch(plan) as one, processes.scratch(plan) as other:
        auto, plain = (
            processes.train(one, folder / "train.csv", "--term", "auto"),
            processes.train(other, folder / "train.csv"),
        )
    goal = Goal(650, 260, at_most=True, unit=" MB")
    yield Comparison("its peak memory", "MB", auto.peak_mb, "the plain line", plain.peak_mb, goal)


def _served(plan: Plan) -> Iterator[Comparison]:
    source = _friedman(plan, FEW_ROWS) / "train.csv"
    with processes.scratch(plan) as one, processes.scratch(plan) as other:
        samples = trained_sample(one, source, "--term", "auto"), trained_sample(other, source)
        auto, plain = measure(plan, [fitline(sample, one_row(sample)) for sample in samples], plan.rounds)
    yield Comparison(f"serve {ONE_ROW}", "req/s", auto[ONE], "the plain line", plain[ONE], Goal(0.5))


def compare_curves(plan: Plan) -> Iterator[Result]:
    yield "Friedman's first problem: ten numbers, five of them idle, and noise with a standard deviation of 1."
    rows = plan.large_rows
    yield from _beside_trees(plan)
    yield from growth("fitline train", rows, _train(plan, rows), _train(plan, 10 * rows))
    yield from _wide(plan)
    yield from _served(plan)
