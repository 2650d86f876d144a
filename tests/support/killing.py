"""Real SIGKILLs at chosen lines of the store's code.

A helper process does the imports once, and forks a victim for each request that it reads.
"""

import json
import os
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import obstore  # noqa: F401 - Imported once, not by each victim.

_WRITERS = ("store/store.py", "store/folder.py", "store/s3.py", "store/watching.py", "jobs/queue.py")


@contextmanager
def victims(work):
    """Gives `run(location, kill_at)`: None if the victim was killed, or else how many lines it ran."""
    command = [sys.executable, "-m", "tests.support.killing", work]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with TemporaryDirectory() as scratch:
        environment = {**os.environ, "TMPDIR": scratch}
        with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment, **pipes) as helper:

            def run(location, kill_at=None):
                print(json.dumps([location, kill_at]), file=helper.stdin, flush=True)
                return json.loads(helper.stdout.readline())

            yield run


def _publishing():
    from fitline_models.registry.store import Store
    from tests.support.stores import some_fit

    fit = some_fit(1)
    return lambda location: Store(location).publish("price", fit)


def _working():
    import polars  # noqa: F401
    import scipy.special  # noqa: F401

    from fitline_models.registry.claims import claim_next
    from fitline_models.registry.jobs import Jobs
    from fitline_models.registry.store import Store
    from fitline_trainer.jobs.job_process import run_job
    from fitline_trainer.progress import Progress

    def work(location):
        jobs = Jobs(Store(location))
        with TemporaryDirectory() as scratch:
            run_job(jobs, claim_next(jobs, seconds=0).job, Path(scratch), Progress())

    return work


def _run_until(kill_at, work, location):
    lines = 0

    def count(frame, event, _):
        nonlocal lines
        code = frame.f_code
        if not code.co_filename.endswith(_WRITERS) or code.co_name in ("<genexpr>", "list", "get", "_trying"):
            return None
        lines += event == "line"
        if lines == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

    sys.settrace(count)
    work(location)
    return lines


def _serve(work):
    for request in sys.stdin:
        location, kill_at = json.loads(request)
        if victim := os.fork():
            if status := os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]):
                print("null" if status == -signal.SIGKILL else "It failed.", flush=True)
            continue
        try:
            print(_run_until(kill_at, work, location), flush=True)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)


if __name__ == "__main__":
    _serve({"publishing": _publishing, "working": _working}[sys.argv[1]]())
