"""One true value, posted to a server whose journal is short or 100 times as long."""

import json
import statistics
import time
from collections.abc import Iterator

from benchmarks import processes
from benchmarks.environments import generated_csv
from benchmarks.plan import Plan
from benchmarks.results import Comparison, Goal, require_within
from scripts.servers import FITLINE, fetch, first_answer, free_port, plain_environment, running

_TOKEN = "a-token-for-this-benchmark-only"
_POSTS = 21


def compare_true_values(plan: Plan) -> Iterator[Comparison | str]:
    short, long = plan.large_rows // 100, plan.large_rows
    yield f"The median of {_POSTS} posts, each of one true value whose id is in the journal."
    ours, theirs = _milliseconds(plan, long), _milliseconds(plan, short)
    yield Comparison(f"{long:,} rows journalled", "ms", ours, f"{short:,} rows", theirs, Goal(3, 1, at_most=True))


def _milliseconds(plan: Plan, rows: int) -> float:
    with processes.scratch(plan) as folder:
        processes.train(folder, generated_csv(plan, 100, 1, ids=True), "--id", "id")
        processes.run_fitline(folder, "predict", "model", generated_csv(plan, rows, 1, ids=True), sampled=False)
        url, times = f"http://127.0.0.1:{(port := free_port())}", []
        command = [FITLINE, "serve", "--store", f"{folder}/store", "--workers", 1, "--no-trainer", "--port", port]
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {_TOKEN}"}
        with running(command, plan.folder / "server.log", env=plain_environment(FITLINE_TOKEN=_TOKEN)) as process:
            first_answer(process, lambda: fetch(f"{url}/healthz"))
            for post in range(_POSTS):
                body = json.dumps({"rows": [{"id": post * rows // _POSTS, "y": 1}]}).encode()
                started = time.perf_counter()
                receipt = json.loads(fetch(f"{url}/models/model/actuals", body, headers))
                times.append(1000 * (time.perf_counter() - started))
                require_within("The count of matches", abs(receipt["matched"] - 1), 0)
    return statistics.median(times)
