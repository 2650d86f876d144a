"""`--term auto` on real tables and series, beside boosted trees and forecasting libraries."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.environments import OURS, call, kept, peer, releases
from benchmarks.plan import Plan
from benchmarks.reference import LEVEL, ORIGINS, SERIES, TABLES
from benchmarks.results import Comparison, Goal, Grid, Result

Figures = Mapping[str, float]
FITLINE, LINE = "Fitline", "the plain line"


def run_trials(contender: str, folders: Sequence[Path], warm_up: Path) -> list[Figures]:
    environment = OURS if contender in (FITLINE, LINE) else peer("accuracy")
    return call(environment, "trials.run", contender=contender, folders=folders, warm_up=warm_up)


def _grid(heading: str, names: Sequence[str], errors: Mapping[str, list[float]], seconds: Figures, base: str) -> Grid:
    rows = [(name, *(each[at] for each in errors.values())) for at, name in enumerate(names)]
    means = (geometric_mean(each) / geometric_mean(errors[base]) for each in errors.values())
    last = [(f"geometric mean, over {base}", *means), ("seconds in all", *seconds.values())]
    return Grid((heading, *errors), rows + last)


def _worst(errors: Mapping[str, list[float]], names: Sequence[str], against: str, goal: Goal) -> Comparison:
    name, ours, theirs = max(zip(names, errors[FITLINE], errors[against], strict=True), key=lambda row: row[1] / row[2])
    return Comparison(f"its worst: {name}", "", ours, against, theirs, goal)


def _mean(work: str, errors: Mapping[str, list[float]], against: str, goal: Goal | None = None) -> Comparison:
    return Comparison(work, "", geometric_mean(errors[FITLINE]), against, geometric_mean(errors[against]), goal)


def _tables(plan: Plan, splits: Path) -> Iterator[Result]:
    names, contenders = list(TABLES)[-plan.datasets :], (FITLINE, LINE, "LightGBM", "CatBoost", "EBM")
    trials = {each: run_trials(each, [splits / name for name in names], splits / names[-1]) for each in contenders}
    errors = {name: [trial["rmse"] for trial in each] for name, each in trials.items()}
    seconds = {name: sum(trial["seconds"] for trial in each) for name, each in trials.items()}
    yield _grid("held-out RMSE", names, errors, seconds, "LightGBM")
    work = "tables: RMSE, geometric mean"
    yield _mean(work, errors, "LightGBM", Goal(0.89, at_most=True))
    yield from (_mean(work, errors, name, Goal(None, 1, at_most=True)) for name in ("CatBoost", "EBM"))
    yield _worst(errors, names, "LightGBM", Goal(1.1, at_most=True))
    yield _worst(errors, names, LINE, Goal(1.03, at_most=True))
    for name, goal in (("CatBoost", Goal(0.5, at_most=True)), ("LightGBM", Goal(None, 2, at_most=True))):
        yield Comparison("tables: time in all", "s", seconds[FITLINE], name, seconds[name], goal)
    covered = 100 * fmean(trial["covered"] for trial in trials[FITLINE])
    yield Comparison("tables: rows inside their interval", "%", covered, "the level", 100 * LEVEL)


def _series(plan: Plan, splits: Path) -> Iterator[Result]:
    names, contenders = list(SERIES)[-plan.datasets :], (FITLINE, LINE, "Prophet", "ETS", "last season")
    folders = [splits / f"{name}-{back}" for name in names for back in range(1, ORIGINS + 1)]
    trials = {each: run_trials(each, folders, folders[-1]) for each in contenders}
    starts = range(0, len(folders), ORIGINS)
    errors = {
        name: [fmean(t["mae"] for t in each[at : at + ORIGINS]) for at in starts] for name, each in trials.items()
    }
    seconds = {name: sum(trial["seconds"] for trial in each) for name, each in trials.items()}
    yield _grid(f"MAE over {ORIGINS} origins", names, errors, seconds, "Prophet")
    work = "series: MAE, geometric mean"
    yield _mean(work, errors, "Prophet", Goal(0.8, 0.7, at_most=True))
    yield _mean(work, errors, "ETS")
    yield _worst(errors, names, "last season", Goal(None, 1, at_most=True))
    yield Comparison("series: time in all", "s", seconds[FITLINE], "Prophet", seconds["Prophet"], Goal(1, at_most=True))
    covered = {name: 100 * fmean(trial["covered"] for trial in each) for name, each in trials.items()}
    for name, goal in (("Prophet", Goal(83, unit="%")), ("ETS", Goal(96, at_most=True, unit="%"))):
        yield Comparison(f"series: inside the {LEVEL:.0%} interval", "%", covered[FITLINE], name, covered[name], goal)


def compare_accuracy(plan: Plan) -> Iterator[Result]:
    if not (reference := os.environ.get("FITLINE_REFERENCE_DATA")):
        yield "SKIPPED: set FITLINE_REFERENCE_DATA to the folder that holds tables/ and series/."
        return
    peers = peer("accuracy")
    yield f"Peers: {releases(peers, 'catboost', 'interpret-core', 'lightgbm', 'prophet', 'statsmodels')}."
    folder = Path(reference).resolve()
    splits = kept(
        plan.folder / "data" / "splits", lambda path: call(peers, "splits.write", path=path, reference=folder)
    )
    yield from _tables(plan, splits)
    yield from _series(plan, splits)
