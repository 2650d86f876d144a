"""`--term auto` on real tables and series, beside boosted trees and forecasting libraries."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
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


def error_grid(
    heading: str, names: Sequence[str], errors: Mapping[str, list[float]], seconds: Figures, base: str
) -> Grid:
    rows = [(name, *(each[at] for each in errors.values())) for at, name in enumerate(names)]
    means = (geometric_mean(each) / geometric_mean(errors[base]) for each in errors.values())
    last = [(f"geometric mean, over {base}", *means), ("seconds in all", *seconds.values())]
    return Grid((heading, *errors), rows + last)


def worst_error(errors: Mapping[str, list[float]], names: Sequence[str], against: str, goal: Goal) -> Comparison:
    name, ours, theirs = max(zip(names, errors[FITLINE], errors[against], strict=True), key=lambda row: row[1] / row[2])
    return Comparison(f"its worst: {name}", "", ours, against, theirs, goal)


def mean_error(work: str, errors: Mapping[str, list[float]], against: str, goal: Goal | None = None) -> Comparison:
    return Comparison(work, "", geometric_mean(errors[FITLINE]), against, geometric_mean(errors[against]), goal)


def _tables(plan: Plan, splits: Path) -> Iterator[Result]:
    names, contenders = list(TABLES)[-plan.datasets :], (FITLINE, LINE, "LightGBM", "CatBoost")
    trials = {each: run_trials(each, [splits / name for name in names], splits / names[-1]) for each in contenders}
    errors = {name: [trial["rmse"] for trial in each] for name, each in trials.items()}
    seconds = {name: sum(trial["seconds"] for trial in each) for name, each in trials.items()}
    yield error_grid("held-out RMSE", names, errors, seconds, "LightGBM")
    work = "tables: RMSE, geometric mean"
    yield mean_error(work, errors, "LightGBM", Goal(0.89, at_most=True))
    yield mean_error(work, errors, "CatBoost", Goal(None, 1, at_most=True))
    yield worst_error(errors, names, "LightGBM", Goal(1.1, at_most=True))
    yield worst_error(errors, names, LINE, Goal(1.03, at_most=True))
    for name, goal in (("CatBoost", Goal(0.2, 0.1, at_most=True)), ("LightGBM", None)):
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
    yield error_grid(f"MAE over {ORIGINS} origins", names, errors, seconds, "Prophet")
    work = "series: MAE, geometric mean"
    yield mean_error(work, errors, "Prophet", Goal(0.8, 0.7, at_most=True))
    yield mean_error(work, errors, "ETS")
    yield worst_error(errors, names, "last season", Goal(None, 1, at_most=True))
    yield Comparison("series: time in all", "s", seconds[FITLINE], "Prophet", seconds["Prophet"], Goal(1, at_most=True))
    covered = {name: 100 * fmean(trial["covered"] for trial in each) for name, each in trials.items()}
    for name, goal in (("Prophet", Goal(83, unit="%")), ("ETS", Goal(96, at_most=True, unit="%"))):
        yield Comparison(f"series: inside the {LEVEL:.0%} interval", "%", covered[FITLINE], name, covered[name], goal)


def written_splits(plan: Plan) -> Path | None:
    """Returns the folder of every trial, or None if the public tables are not at hand."""
    if not (reference := os.environ.get("FITLINE_REFERENCE_DATA")):
        return None
    write = partial(call, peer("accuracy"), "splits.write", reference=Path(reference).resolve())
    return kept(plan.folder / "data" / "splits", lambda path: write(path=path))


def compare_accuracy(plan: Plan) -> Iterator[Result]:
    if (splits := written_splits(plan)) is None:
        yield "SKIPPED: set FITLINE_REFERENCE_DATA to the folder that holds tables/ and series/."
        return
    peers = peer("accuracy")
    yield f"Peers: {releases(peers, 'catboost', 'lightgbm', 'prophet', 'statsmodels')}."
    yield from _tables(plan, splits)
    yield from _series(plan, splits)
