"""Run the scenarios headless for a bounded time, print the figures, and judge them."""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click
from rich.console import Console
from rich.table import Column, Table

from scripts.servers import FITLINE, ROOT, fetch, first_answer, free_port, running

SCENARIOS = {"single": "SingleRows", "batch": "Batches", "mixed": "Mixed"}
PERCENTILES = {"p50": "50%", "p95": "95%", "p99": "99%"}
Figures = Mapping[str, str]  # A line of Locust's statistics.


@contextmanager
def demo_server(output: Path) -> Iterator[str]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as store:
        series = [FITLINE, "train", ROOT / "examples" / "visits.csv", "--target", "visits", "--term", "auto"]
        subprocess.run([*map(str, series), "--store", store], check=True, capture_output=True)
        with running([FITLINE, "demo", "--store", store, "--port", port], output / "server.log") as server:
            first_answer(server, lambda: fetch(f"{url}/readyz"))
            yield url


def show(lines: list[Figures]) -> None:
    headings = ["requests", "failed", "requests/s", *(f"{name} ms" for name in PERCENTILES)]
    table = Table("", *(Column(heading, justify="right") for heading in headings), box=None)
    for line in lines:
        counts = line["Request Count"], line["Failure Count"], f"{float(line['Requests/s']):,.0f}"
        table.add_row(line["Name"], *counts, *(line[key] for key in PERCENTILES.values()))
    Console().print(table)


def complaints(total: Figures, budgets: Mapping[str, float | None]) -> Iterator[str]:
    if total["Request Count"] == "0":
        yield "No request was made."
        return
    if total["Failure Count"] != "0":
        yield f"{total['Failure Count']} requests failed."
    for name, budget in budgets.items():
        measured = float(total[PERCENTILES[name]])
        if budget is not None and measured > budget:
            yield f"{name} was {measured:g} ms, over the budget of {budget:g} ms."


@click.command(context_settings={"show_default": True})
@click.option("--url", help="Load this server of yours. If not given, the demo is started and loaded.")
@click.option("--model", default="", help="The model to load; the server's first if not given.")
@click.option("--scenario", type=click.Choice(list(SCENARIOS)), multiple=True, help="All if not given.")
@click.option("--seconds", type=click.IntRange(1, 86_400), default=20)
@click.option("--users", type=click.IntRange(1), default=12, help="Clients that send without a pause.")
@click.option("--batch-rows", type=click.IntRange(1, 1000), default=100)
@click.option("--p50", type=float, help="Fail if the median of all requests is above this many ms.")
@click.option("--p95", type=float, help="The same for the 95th percentile.")
@click.option("--p99", type=float, help="The same for the 99th percentile.")
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), default="build/load-test")
def main(
    url: str | None,
    model: str,
    scenario: tuple[str, ...],
    seconds: int,
    users: int,
    batch_rows: int,
    output: Path,
    **budgets: float | None,
) -> None:
    """Put a Fitline server under load. Exits 1 on a failed request or a missed budget."""
    output.mkdir(parents=True, exist_ok=True)
    report, statistics = output / "report.html", output / "locust_stats.csv"
    statistics.unlink(missing_ok=True)
    with nullcontext(url) if url else demo_server(output) as host:
        command = [
            *(sys.executable, "-m", "locust", "-f", ROOT / "load_tests" / "locustfile.py"),
            *("--headless", "--only-summary", "--loglevel", "WARNING", "--host", host),
            *("--users", users, "--spawn-rate", users, "--run-time", seconds),
            *("--html", report, "--csv", output / "locust"),
            *("--model", model, "--batch-rows", batch_rows, *(SCENARIOS[name] for name in scenario)),
        ]
        locust = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=seconds + 120)
    if not statistics.exists():
        sys.exit(locust.stderr)
    lines: list[Figures] = list(csv.DictReader(statistics.read_text().splitlines()))
    show(lines)
    click.echo(f"Report: {report}")
    problems = list(complaints(lines[-1], budgets))
    if locust.returncode:
        problems.insert(0, locust.stderr)
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main(prog_name="python -m load_tests")
