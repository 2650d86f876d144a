"""Serving: against the peers, and against Fitline itself with many customers, a crowded store and no drift."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import contenders, processes
from benchmarks.contenders import BATCH_ROWS, fitline, named_rows, one_row, sample_of, trained_sample
from benchmarks.environments import friedman, generated_csv, peer, purchases, releases
from benchmarks.load import measure
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, require_within

ONE, NAMED = "one per_second", "named per_second"
ONE_ROW, NAMED_ROWS = "1 row, 16 connections", f"{BATCH_ROWS:,} named rows"


def _batches(work: str, ours: float, against: str, theirs: float, goal: Goal | None) -> Comparison:
    return Comparison(work, "rows/s", ours * BATCH_ROWS, against, theirs * BATCH_ROWS, goal)


def compare_serving(plan: Plan) -> Iterator[Comparison | str]:
    yield f"Peers: {releases(peer('fastapi'), 'fastapi', 'uvicorn', 'pydantic', 'scikit-learn')}; "
    yield f"{releases(peer('mlserver'), 'mlserver')}."
    sample = sample_of(plan)
    batches = named_rows(sample), contenders.listed_rows(sample), contenders.arrow_rows(plan, sample)
    with processes.scratch(plan) as folder:
        curved = trained_sample(folder, friedman(plan, 5000) / "train.csv", "--term", "auto")
        servers = [
            fitline(sample, one_row(sample), contenders.alone(one_row(sample)), *batches),
            fitline(curved, one_row(curved)),
            contenders.fastapi(plan, sample),
            contenders.mlserver(plan, sample),
        ]
        ours, auto, fastapi, mlserver = measure(plan, servers, plan.rounds)

    yield Comparison(ONE_ROW, "req/s", ours[ONE], "FastAPI", fastapi[ONE], Goal(2.3, 2.5))
    yield Comparison(ONE_ROW, "req/s", ours[ONE], "MLServer", mlserver[ONE], Goal(2, 2.5))
    work = "the same, `--term auto` on Friedman's ten numbers"
    yield Comparison(work, "req/s", auto[ONE], "FastAPI, a plain line", fastapi[ONE], Goal(2.2, 3))
    tail, goal = "alone p99_ms", Goal(1, 0.5, at_most=True)
    yield Comparison("1 row, 1 connection: p99", "ms", ours[tail], "FastAPI", fastapi[tail], goal)
    yield _batches(NAMED_ROWS, ours[NAMED], "FastAPI", fastapi[NAMED], Goal(3, 5))
    tensor = mlserver["lists per_second"]
    yield _batches(f"{BATCH_ROWS:,} rows as lists", ours["lists per_second"], "MLServer", tensor, Goal(1.2, 2))
    yield _batches(f"{BATCH_ROWS:,} rows as Arrow", ours["arrow per_second"], "MLServer, JSON", tensor, Goal(2.5, 10))
    start, memory = Goal(0.5, 0.25, at_most=True), Goal(0.75, 0.5, at_most=True)
    yield Comparison("start to first prediction", "s", ours["start"], "FastAPI", fastapi["start"], start)
    yield Comparison("memory (PSS)", "MB", ours["memory"], "FastAPI", fastapi["memory"], memory)


def compare_customers(plan: Plan) -> Iterator[Comparison | str]:
    customers = plan.large_rows // 5
    yield f"A version with {customers:,} customers and a fortieth as many products, against one with 80 and 2."
    with processes.scratch(plan) as one, processes.scratch(plan) as other:
        samples = [
            trained_sample(one, purchases(plan, 10 * customers, customers)),
            trained_sample(other, purchases(plan, 5000, 80)),
        ]
        many, few = measure(plan, [fitline(sample, one_row(sample)) for sample in samples], plan.rounds)
    yield Comparison(ONE_ROW, "req/s", many[ONE], "80 customers", few[ONE], Goal(0.8))
    work, goal = "time that it adds to the start", Goal(1, at_most=True, unit=" s")
    yield Comparison(work, "s", many["start"] - few["start"], "the start with 80", few["start"], goal)


def compare_store(plan: Plan) -> Iterator[Comparison | str]:
    yield f"A store of {plan.models:,} models with {plan.versions} versions each, against a store of one."
    samples = [sample_of(plan, models=plan.models, versions=plan.versions), sample_of(plan)]
    servers = [replace(fitline(sample, one_row(sample)), watch_idle=True) for sample in samples]
    many, one = measure(plan, servers, plan.rounds)
    yield Comparison(ONE_ROW, "req/s", many["loaded per_second"], "one model", one["loaded per_second"], Goal(0.95))
    yield Comparison("idle, of one core", "%", many["idle"], "one model", one["idle"], Goal(2, at_most=True, unit="%"))


def compare_drift(plan: Plan) -> Iterator[Comparison | str]:
    sample = sample_of(plan)
    counting = fitline(sample, one_row(sample))
    servers = [counting, replace(counting, settings={"FITLINE_DRIFT": "0"})]
    on, off = measure(replace(plan, load_seconds=1), servers, 3 * plan.rounds)  # A small gap takes many rounds to see.
    yield Comparison(ONE_ROW, "req/s", on[ONE], "FITLINE_DRIFT=0", off[ONE], Goal(0.9))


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
