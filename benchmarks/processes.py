"""The time and memory of a whole process, from its start to its exit."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.environments import NO_TELEMETRY
from benchmarks.plan import Plan
from scripts.servers import FITLINE, plain_environment

SAMPLE_SECONDS = 0.01
MB_PER_KIB = 1024 / 1e6


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float  # Everything resident, mapped pages of files included.
    anonymous_mb: float  # The peak of what the kernel cannot drop and read again.
    output: str


def _anonymous_kib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))


def run(command: Sequence[object], sampled: bool, **settings: str) -> Run:
    """Anonymous memory is known only if it is `sampled`, which takes a little from a process that fills the cores."""
    samples, ended = [0], threading.Event()
    environment = plain_environment(**NO_TELEMETRY, **settings)
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=messages, env=environment)

        def sample() -> None:
            while sampled and not ended.wait(SAMPLE_SECONDS):
                samples.append(_anonymous_kib(process.pid))

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # Its /proc entry stays until it is reaped.
        seconds = time.perf_counter() - started
        ended.set()
        sampler.join()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            raise RuntimeError(f"{process.args} exited with {process.returncode}:\n{messages.read()}")
        return Run(seconds, usage.ru_maxrss * MB_PER_KIB, max(samples) * MB_PER_KIB, output.read())


def scratch(plan: Plan) -> tempfile.TemporaryDirectory[str]:
    """A folder on disk: /tmp may be memory, where a spill would cost nothing and go uncounted."""
    return tempfile.TemporaryDirectory(prefix="scratch-", dir=plan.folder)


def run_fitline(folder: str, *arguments: object, sampled: bool = True) -> Run:
    return run([FITLINE, *arguments], sampled, FITLINE_STORE=f"{folder}/store", TMPDIR=folder)


def train(folder: str, source: Path, *options: str, sampled: bool = True) -> Run:
    return run_fitline(folder, "train", source, "--target", "y", "--name", "model", "--json", *options, sampled=sampled)
