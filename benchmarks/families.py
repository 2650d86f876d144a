"""Claims, amounts and yes-or-no targets: deviance beside LightGBM's, and the time of a plain fit beside glum's."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from benchmarks.accuracy import FITLINE
from benchmarks.environments import OURS, call, kept, peer, releases
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, Grid, Result
from benchmarks.training import COLUMNS, EXACT, race, random_array

NO_WORSE = Goal(1, at_most=True)


def _deviance(contender: str, **arguments: object) -> float:
    environment = OURS if contender == FITLINE else peer("accuracy")
    return float(call(environment, "families.deviance", contender=contender, **arguments))


def _motor() -> Iterator[Result]:
    if not (reference := os.environ.get("FITLINE_REFERENCE_DATA")):
        yield "SKIPPED: set FITLINE_REFERENCE_DATA to the folder that holds entities/."
        return
    motor = partial(_deviance, path=Path(reference, "entities", "motor.parquet").resolve(), exposure="years")
    for target, other, loss in ("claims", "amount", "poisson"), ("amount", "claims", "tweedie"):
        deviance = partial(motor, target=target, loss=loss, without=[other])
        ours, work = deviance(FITLINE), f"motor {target}: deviance"
        best = min(deviance("LightGBM"), deviance("LightGBM", without=[other, "postcode"]))
        yield Comparison(work, "", ours, "LightGBM, with or without postcode", best, NO_WORSE)
        yield Comparison(work, "", ours, "a constant", deviance("a constant"), NO_WORSE)


def _yes_or_no(plan: Plan) -> Iterator[Result]:
    write = partial(call, peer("accuracy"), "families.write_yes_or_no")
    paths = sorted(kept(plan.folder / "data" / "yes-or-no", lambda path: write(path=path)).iterdir())[: plan.datasets]
    log_loss = partial(_deviance, target="y", loss="logistic", exposure=None, without=[])
    ours, theirs = ([log_loss(contender, path=path) for path in paths] for contender in (FITLINE, "LightGBM"))
    rows = zip((path.stem for path in paths), ours, theirs, strict=True)
    yield Grid(("held-out log loss", FITLINE, "LightGBM"), list(rows))
    work = "yes or no: log loss, geometric mean"
    yield Comparison(work, "", geometric_mean(ours), "LightGBM", geometric_mean(theirs), NO_WORSE)


def compare_families(plan: Plan) -> Iterator[Result]:
    yield f"Peers: {releases(peer('accuracy'), 'lightgbm')}, {releases(peer('training'), 'glum')}."
    yield from _motor()
    yield from _yes_or_no(plan)
    array = random_array(plan, plan.large_rows)
    for family in "poisson", "gamma", "tweedie", "logistic":
        # glum stops at a gradient of 1e-4.
        ours, theirs = race(array, "Fitline", {"glum": 1000 * EXACT}, family)
        work = f"{family}, {plan.large_rows:,} × {COLUMNS}"
        yield Comparison(work, "s", ours, "glum", theirs["glum"], Goal(2), speedup=True)
