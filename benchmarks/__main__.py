"""Run the sections, print their tables, and keep each as Markdown."""

import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import psutil

from benchmarks import accuracy, curves, families, levels, ordinary, panels, scale, serving, training, true_values
from benchmarks.plan import FULL, SMOKE, Plan
from benchmarks.results import Comparison, Grid, Result, markdown

SECTIONS: dict[str, Callable[[Plan], Iterator[Result]]] = {
    "accuracy": accuracy.compare_accuracy,
    "levels": levels.compare_levels,
    "panels": panels.compare_panels,
    "curves": curves.compare_curves,
    "families": families.compare_families,
    "serving": serving.compare_serving,
    "customers": serving.compare_customers,
    "store": serving.compare_store,
    "drift": serving.compare_drift,
    "journal": serving.compare_journal,
    "actuals": true_values.compare_true_values,
    "ordinary": ordinary.compare_ordinary,
    "training": training.compare_training,
    "scale": scale.compare_scale,
}


def hardware() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}."
    )


def run_section(plan: Plan, name: str) -> bool:
    """Whether the section ran to its end. If not, what it had measured is still shown."""
    started, results, whole = time.monotonic(), list[Result]([hardware()]), True
    try:
        for result in SECTIONS[name](plan):
            results.append(result)
    except Exception:
        traceback.print_exc()
        results.append("This section FAILED before its end.")
        whole = False
    notes = " ".join(each.strip() for each in results if isinstance(each, str))
    grids = [each.markdown() for each in results if isinstance(each, Grid)]
    ratios = markdown([each for each in results if isinstance(each, Comparison)])
    text = "\n\n".join([f"### {name.capitalize()}", notes, *grids, ratios]) + "\n"
    (plan.folder / f"{name}.md").write_text(text)
    click.echo(text)
    click.echo(f"{name} took {time.monotonic() - started:.0f} s.\n", err=True)
    return whole


@click.command()
@click.option("--only", default=",".join(SECTIONS), show_default=True, help="Sections, with commas between.")
@click.option("--smoke", is_flag=True, help="Tiny sizes: tests the harness, and measures nothing of worth.")
def main(only: str, smoke: bool) -> None:
    """Compare Fitline with its peers. Exits 1 on a wrong answer or a failure, not on a missed bar."""
    names = only.split(",")
    if unknown := set(names) - set(SECTIONS):
        raise click.UsageError(f"No section is called {unknown.pop()}. Choose from {', '.join(SECTIONS)}.")
    if sys.platform != "linux":
        raise click.UsageError("The benchmarks pin cores and read /proc, so they need Linux.")
    plan = SMOKE if smoke else FULL
    plan.folder.mkdir(parents=True, exist_ok=True)
    failed = [name for name in names if not run_section(plan, name)]
    click.echo(f"The tables are in {plan.folder}/*.md.", err=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
