"""The Python environments that contenders run in, and files made once and kept."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.plan import BUILD, Plan
from scripts.servers import ROOT, plain_environment

PEERS = ROOT / "benchmarks" / "peers"
OURS = Path(sys.executable).parent
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}


@cache
def peer(name: str) -> Path:
    """The bin folder of an environment holding the latest releases of peers/NAME.txt."""
    folder, wanted = BUILD / "peers" / name, PEERS / f"{name}.txt"
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {name}...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "-r", wanted], check=True)
        shutil.copy(wanted, installed)
    return folder / "bin"


def call(environment: Path, task: str, **arguments: object) -> Any:
    """Run a function of benchmarks.tasks in a process of its own."""
    command = [environment / "python", "-m", "benchmarks.tasks", task, json.dumps(arguments, default=str)]
    output = subprocess.check_output(command, cwd=ROOT, env=plain_environment(**NO_TELEMETRY))
    return json.loads(output)


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Make a file or folder unless an earlier run did. An interrupted attempt does not count."""
    if not path.exists():
        print(f"Making {path.name}...", file=sys.stderr)
        partial = path.with_name(f"partial-{path.name}")
        shutil.rmtree(partial, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(partial)
        partial.rename(path)
    return path


def generated_csv(plan: Plan, rows: int, columns: int, levels: int = 0, ids: bool = False) -> Path:
    return kept(
        plan.folder / "data" / f"{rows}x{columns}-{levels}-levels{'-ids' * ids}.csv",
        lambda path: call(OURS, "tables.write_csv", path=path, rows=rows, columns=columns, levels=levels, ids=ids),
    )


def friedman(plan: Plan, rows: int) -> Path:
    folder = plan.folder / "data" / f"friedman-{rows}"
    return kept(folder, lambda path: call(OURS, "tables.write_friedman", path=path, rows=rows))


def purchases(plan: Plan, rows: int, customers: int) -> Path:
    return kept(
        plan.folder / "data" / f"purchases-{rows}-{customers}.csv",
        lambda path: call(OURS, "tables.write_purchases", path=path, rows=rows, customers=customers),
    )


def releases(environment: Path, *names: str) -> str:
    listed = json.loads(subprocess.check_output([environment / "python", "-m", "pip", "list", "--format=json"]))
    return ", ".join(f"{each['name']} {each['version']}" for each in listed if each["name"].lower() in names)
