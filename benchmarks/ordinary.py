"""Requests and tables as they usually come, not as clean numbers."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes
from benchmarks.contenders import BATCH_ROWS, csv_row, fitline, named_rows, one_row, respelt_rows, sample_of
from benchmarks.environments import OURS, PEERS, call, generated_csv, kept, peer
from benchmarks.load import measure
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, Result, require_within

WIDE_ROWS = 200
PARSE = "import sys, polars; polars.read_csv(sys.argv[1])"


def _requests(plan: Plan) -> Iterator[Comparison]:
    sample = sample_of(plan)
    loads = named_rows(sample), *respelt_rows(sample), one_row(sample), csv_row(sample)
    (figures,) = measure(plan, [fitline(sample, *loads)], plan.rounds)
    for work, name, plain, goal in (
        (f"{BATCH_ROWS:,} rows, numbers as strings", "strings", "named", Goal(2, 1.3, at_most=True)),
        (f"{BATCH_ROWS:,} rows, names in another case", "case", "named", Goal(2, 1.3, at_most=True)),
        ("1 row as CSV, answered in CSV", "csv", "one", Goal(4, 2, at_most=True)),
    ):
        ours, theirs = (1000 / figures[f"{each} per_second"] for each in (name, plain))
        yield Comparison(work, "ms", ours, "plain JSON", theirs, goal)


def _sales_csv(plan: Plan, rows: int) -> Path:
    return kept(
        plan.folder / "data" / f"sales-{rows}.csv", lambda path: call(OURS, "tables.write_sales", path=path, rows=rows)
    )


def _sales(plan: Plan) -> Iterator[Comparison]:
    rows, ours, theirs = 3 * plan.large_rows, [], []
    source = _sales_csv(plan, rows)
    for _ in range(plan.rounds):
        theirs.append(processes.run([OURS / "python", "-c", PARSE, source], sampled=False).seconds)
        with processes.scratch(plan) as folder:
            run = processes.train(folder, source, sampled=False)
        require_within("The held-out RMSE", abs(json.loads(run.output)["metrics"]["test"]["rmse"] - 1), 0.1)
        ours.append(run.seconds)
    work, goal = f"fitline train, {rows:,} sales", Goal(4, 2, at_most=True)
    yield Comparison(work, "s", statistics.median(ours), "Polars, parsing", statistics.median(theirs), goal)


def _wide(plan: Plan) -> Iterator[Comparison]:
    source = generated_csv(plan, WIDE_ROWS, plan.wide_columns)
    theirs = processes.run([peer("training") / "python", PEERS / "pandas_script.py", source], sampled=False)
    with processes.scratch(plan) as folder:
        ours = processes.train(folder, source, sampled=False)
    record = json.loads(ours.output)
    require_within("The count of coefficients", abs(len(record["coefficients"]) - plan.wide_columns), 0)
    require_within("The training R²", 1 - record["metrics"]["train"]["r2"], 0.95)
    work, against = f"fitline train, {WIDE_ROWS} × {plan.wide_columns:,}", "pandas script"
    yield Comparison(work, "s", ours.seconds, against, theirs.seconds, Goal(5, at_most=True, unit=" s"))
    yield Comparison(
        "its peak memory", "MB", ours.peak_mb, against, theirs.peak_mb, Goal(600, at_most=True, unit=" MB")
    )


def compare_ordinary(plan: Plan) -> Iterator[Result]:
    yield "A sale has an id, a date, one of 200 cities and four numbers, two of them with blanks."
    yield from _requests(plan)
    yield from _sales(plan)
    yield from _wide(plan)
