"""Tables of many series: accuracy and time on real ones beside AutoETS, and cost at ten thousand series."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks import processes
from benchmarks.accuracy import FITLINE, error_grid, mean_error, worst_error
from benchmarks.environments import OURS, call, kept, peer, releases
from benchmarks.plan import Plan
from benchmarks.reference import LEVEL, PANELS
from benchmarks.results import Comparison, Goal, Result, require_within

PEER = "AutoETS"
DAYS = 730


def _real_tables(plan: Plan) -> Iterator[Result]:
    if not (reference := os.environ.get("FITLINE_REFERENCE_DATA")):
        yield "SKIPPED: set FITLINE_REFERENCE_DATA to the folder that holds panels/."
        return
    names, folder = list(PANELS)[-plan.datasets :], Path(reference, "panels").resolve()
    yield f"Peer: {releases(peer('panels'), 'statsforecast')}."
    environments = {FITLINE: OURS, PEER: peer("panels")}
    trials = {
        name: call(each, "panels.run", contender=name, folder=folder, names=names)
        for name, each in environments.items()
    }
    errors = {name: [trial["mase"] for trial in each] for name, each in trials.items()}
    seconds = {name: sum(trial["seconds"] for trial in each) for name, each in trials.items()}
    covered = {name: 100 * fmean(trial["covered"] for trial in each) for name, each in trials.items()}
    yield error_grid("mean MASE", names, errors, seconds, PEER)
    yield mean_error("MASE, geometric mean", errors, PEER, Goal(0.95, 0.9, at_most=True))
    yield worst_error(errors, names, PEER, Goal(1.03, 1, at_most=True))
    yield Comparison("time in all", "s", seconds[FITLINE], PEER, seconds[PEER], Goal(0.2, 0.05, at_most=True))
    yield Comparison(f"inside the {LEVEL:.0%} interval", "%", covered[FITLINE], PEER, covered[PEER], Goal(85, unit="%"))


def _train(plan: Plan, series: int) -> processes.Run:
    source = kept(
        plan.folder / "data" / f"products-{series}.csv",
        lambda path: call(OURS, "tables.write_products", path=path, series=series, days=DAYS),
    )
    with processes.scratch(plan) as folder:
        run = processes.train(folder, source, "--term", "auto")
    record = json.loads(run.output)
    require_within("The count of rows used", abs(record["rows"]["used"] - series * DAYS), 0)
    require_within("The backtest's scaled error", record["metrics"]["scaled"]["mase"], 0.85)
    return run


def compare_panels(plan: Plan) -> Iterator[Result]:
    yield from _real_tables(plan)
    series = plan.large_rows // 100
    yield f"The products are {DAYS} days of counts, with sizes from 1 to 1,000, and a week and a year of their own."
    small, large, against = _train(plan, series // 10), _train(plan, series), f"{series // 10:,} products"
    goal = Goal(60, at_most=True, unit=" s")
    yield Comparison(f"train, {series:,} products", "s", large.seconds, against, small.seconds, goal)
    goal = Goal(2000, at_most=True, unit=" MB")
    yield Comparison("its peak memory", "MB", large.peak_mb, against, small.peak_mb, goal)
