"""Serving: against the peers, and against Fitline itself with categories, a crowded store and no drift."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from benchmarks import contenders, processes
from benchmarks.contenders import BATCH_ROWS, fitline, named_rows, one_row, sample_of, trained_sample
from benchmarks.environments import generated_csv, peer, releases
from benchmarks.load import measure
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, require_within

Figures = Mapping[str, float]

ONE, NAMED = "one per_second", "named per_second"
ONE_ROW, NAMED_ROWS = "1 row, 16 connections", f"{BATCH_ROWS:,} named rows"
LEVELS = 50


def _batches(work: str, ours: float, against: str, theirs: float, goal: Goal | None) -> Comparison:
    return Comparison(work, "rows/s", ours * BATCH_ROWS, against, theirs * BATCH_ROWS, goal)


def _throughput(ours: Figures, against: str, theirs: Figures, goal: Goal | None) -> Iterator[Comparison]:
    yield Comparison(ONE_ROW, "req/s", ours[ONE], against, theirs[ONE], goal)
    yield _batches(NAMED_ROWS, ours[NAMED], against, theirs[NAMED], goal)


def compare_serving(plan: Plan) -> Iterator[Comparison | str]:
    yield f"Peers: {releases(peer('fastapi'), 'fastapi', 'uvicorn', 'pydantic', 'scikit-learn')}; "
    yield f"{releases(peer('mlserver'), 'mlserver')}."
    sample = sample_of(plan)
    batches = named_rows(sample), contenders.listed_rows(sample), contenders.arrow_rows(plan, sample)
    servers = [
        fitline(sample, one_row(sample), contenders.alone(one_row(sample)), *batches),
        contenders.fastapi(plan, sample),
        contenders.mlserver(plan, sample),
    ]
    ours, fastapi, mlserver = measure(plan, servers, plan.rounds)
    peers = {"FastAPI": fastapi, "MLServer": mlserver}

    for name, theirs in peers.items():
        yield Comparison(ONE_ROW, "req/s", ours[ONE], name, theirs[ONE], Goal(2, 2.5))
    for percentile in ("p50", "p99"):
        work, key = f"1 row, 1 connection: {percentile}", f"alone {percentile}_ms"
        for name, theirs in peers.items():
            yield Comparison(work, "ms", ours[key], name, theirs[key], Goal(1, 0.5, at_most=True))
    yield _batches(NAMED_ROWS, ours[NAMED], "FastAPI", fastapi[NAMED], Goal(3, 5))
    tensor = mlserver["lists per_second"]
    yield _batches(f"{BATCH_ROWS:,} rows as lists", ours["lists per_second"], "MLServer", tensor, Goal(1.2, 2))
    yield _batches(f"{BATCH_ROWS:,} rows as Arrow", ours["arrow per_second"], "MLServer, JSON", tensor, Goal(2.5, 10))
    start, memory = Goal(0.5, 0.25, at_most=True), Goal(0.75, 0.5, at_most=True)
    yield Comparison("start to first prediction", "s", ours["start"], "FastAPI", fastapi["start"], start)
    yield Comparison("memory (PSS)", "MB", ours["memory"], "FastAPI", fastapi["memory"], memory)


def compare_categories(plan: Plan) -> Iterator[Comparison | str]:
    yield f"Nine numbers and a category of {LEVELS} levels, against ten numbers."
    samples = [sample_of(plan, generated_csv(plan, 5000, *shape)) for shape in ((9, LEVELS), (10, 0))]
    servers = [fitline(sample, one_row(sample), named_rows(sample)) for sample in samples]
    mixed, numbers = measure(plan, servers, plan.rounds)
    yield from _throughput(mixed, "numbers only", numbers, None)


def compare_store(plan: Plan) -> Iterator[Comparison | str]:
    yield f"A store of {plan.models:,} models with {plan.versions} versions each, against a store of one."
    samples = [sample_of(plan, models=plan.models, versions=plan.versions), sample_of(plan)]
    servers = [replace(fitline(sample, one_row(sample)), watch_idle=True) for sample in samples]
    many, one = measure(plan, servers, plan.rounds)
    yield Comparison(ONE_ROW, "req/s", many["loaded per_second"], "one model", one["loaded per_second"], Goal(0.95))
    yield Comparison("the same, just after the start", "req/s", many[ONE], "one model", one[ONE])
    yield Comparison("idle, of one core", "%", many["idle"], "one model", one["idle"], Goal(2, at_most=True, unit="%"))
    yield Comparison("start to first prediction", "s", many["start"], "one model", one["start"])
    yield Comparison("memory (PSS)", "MB", many["loaded memory"], "one model", one["loaded memory"])


def compare_drift(plan: Plan) -> Iterator[Comparison | str]:
    sample = sample_of(plan)
    counting = fitline(sample, one_row(sample), named_rows(sample))
    servers = [counting, replace(counting, settings={"FITLINE_DRIFT": "0"})]
    on, off = measure(replace(plan, load_seconds=1), servers, 5 * plan.rounds)  # A gap of 5% takes many rounds to see.
    yield from _throughput(on, "FITLINE_DRIFT=0", off, Goal(0.95))


def compare_journal(plan: Plan) -> Iterator[Comparison | str]:
    yield "A version trained with `--id`, whose every prediction is journalled, against one without."
    source, long = generated_csv(plan, 5000, 10, ids=True), replace(plan, load_seconds=3 * plan.load_seconds)
    with processes.scratch(plan) as one, processes.scratch(plan) as other:
        samples = trained_sample(one, source, "--id", "id"), trained_sample(other, source, "--exclude", "id")
        before = _bytes_in(samples[0].store) - _bytes_in(samples[1].store)
        on, off = measure(long, [fitline(sample, one_row(sample)) for sample in samples], plan.rounds)
        written = _bytes_in(samples[0].store) - _bytes_in(samples[1].store) - before
    require_within("The journal's size", 1000 - written, 0)
    yield Comparison(ONE_ROW, "req/s", on[ONE], "no id", off[ONE], Goal(0.9))


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
