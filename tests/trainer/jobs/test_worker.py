import os
import signal
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from fitline_models.model.recipe import Recipe
from fitline_models.registry.claims import claim_next
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_trainer.jobs.job_process import run_job
from fitline_trainer.progress import Progress
from tests.support.building import write_csv
from tests.support.killing import victims
from tests.support.stores import eventually, homes

WORKER = """
import logging, sys
from fitline_models.registry.store import Store
from fitline_trainer.jobs.worker import run_worker
logging.basicConfig(level="INFO")
run_worker(Store(sys.argv[1]), lease_seconds=4)
assert not {"polars", "scipy", "fitline_trainer.pipeline"} & set(sys.modules)
"""
QUICK = Recipe(target="price")
ENDLESS = Recipe(target="price", optimizer="minibatch", batch_size=2, epochs=1_000_000)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Finds a job's process in /proc.")


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "homes.csv", homes()).read_bytes()


@pytest.fixture
def jobs(tmp_path):
    return Jobs(Store(tmp_path / "store"))


@pytest.fixture
def start_worker(tmp_path):
    workers, scratch = [], tmp_path / "scratch"
    scratch.mkdir()

    def start(store):
        with (tmp_path / "log").open("a") as log:
            command, environment = ([sys.executable, "-c", WORKER, store.location], {**os.environ, "TMPDIR": scratch})
            workers.append(subprocess.Popen(command, stderr=log, env=environment))
        return workers[-1]

    yield start
    for worker in workers:
        worker.terminate()
    assert {worker.wait(60) for worker in workers} <= {0, -signal.SIGKILL}
    eventually(lambda: not list(scratch.iterdir()))


def submit(jobs, table, recipe=QUICK, **more):
    return jobs.submit([("homes.csv", BytesIO(table), None)], recipe, **more)


def work(jobs, scratch, progress=None):
    """One attempt in this process."""
    if claim := claim_next(jobs):
        run_job(jobs, claim.job, scratch, progress or Progress())


def ended(jobs, job):
    return eventually(lambda: jobs.ended(job.id))


def process_of(worker):
    children = Path(f"/proc/{worker.pid}/task/{worker.pid}/children")
    return int(eventually(children.read_text))


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_a_job_publishes_and_another_retrains(store, table, tmp_path):
    jobs = Jobs(store)
    first = submit(jobs, table, Recipe(target="price", exclude=("age",)))
    work(jobs, tmp_path)
    second = submit(jobs, table, None, name="homes", promote="never")
    work(jobs, tmp_path)
    results = [jobs.get(job.id) for job in (first, second)]
    assert [(job.state, job.progress, job.version, job.live) for job in results] == [
        ("succeeded", 1, 1, True),
        ("succeeded", 1, 2, False),
    ]
    assert (store.load("homes", 2).fit.record.recipe.exclude, jobs.open_parts()) == (("age",), {})


def test_a_failure_names_the_uploaded_file_and_the_fix(jobs, table, tmp_path):
    job = submit(jobs, table, Recipe(target="prise"))
    work(jobs, tmp_path)
    failed = jobs.get(job.id)
    assert (failed.state, jobs.store.models(), jobs.open_parts()) == ("failed", [], {})
    assert "homes.csv" in failed.error
    assert '"price"' in failed.error
    assert str(tmp_path) not in failed.error


def test_a_job_cancelled_at_the_last_moment_stores_nothing(jobs, table, tmp_path):
    class Cancelling(Progress):
        def advance(self, stage, done):
            if stage == "Storing":
                jobs.cancel(job.id)

    job = submit(jobs, table)
    work(jobs, tmp_path, Cancelling())
    assert (jobs.get(job.id).state, jobs.store.names()) == ("cancelled", [])


@pytest.mark.parametrize("stage", ["waiting", "Fitting"])
def test_a_deleted_model_stays_deleted_even_if_its_job_was_not_cancelled(jobs, table, tmp_path, stage):
    class Deleting(Progress):
        def advance(self, reached, done):
            if reached == stage and jobs.store.models():
                jobs.store.delete_model("homes")

    submit(jobs, table), work(jobs, tmp_path)
    job = submit(jobs, table)
    Deleting().advance("waiting", 0)
    work(jobs, tmp_path, Deleting())
    assert ("was deleted" in jobs.get(job.id).error, jobs.store.models()) == (True, [])
    submit(jobs, table), work(jobs, tmp_path)
    assert jobs.store.state("homes").live == 2


@pytest.mark.slow
def test_a_job_past_the_time_limit_fails_and_frees_the_queue(jobs, table, start_worker, monkeypatch):
    monkeypatch.setenv("FITLINE_JOB_MINUTES", "0.01")
    endless = submit(jobs, table, ENDLESS)
    start_worker(jobs.store)
    failed = ended(jobs, endless)
    assert (failed.state, failed.attempts, "limit of 0.01 minutes" in failed.error) == ("failed", 1, True)
    eventually(lambda: not jobs.open_parts())


def test_progress_keeps_its_pace_through_a_long_descent(jobs, table, tmp_path):
    fitting = {}

    class Watching(Progress):
        def advance(self, stage, done):
            if stage.startswith("Fitting, pass"):
                fitting[stage] = done
            if len(fitting) > 300:
                raise KeyboardInterrupt

    submit(jobs, table, Recipe(target="price", optimizer="batch", epochs=1_000_000))
    with pytest.raises(KeyboardInterrupt):
        work(jobs, tmp_path, Watching())
    steps = np.diff(list(fitting.values()))
    assert steps[-1] == pytest.approx(steps[1], rel=0.01)
    assert steps[-1] > 0


def test_a_job_picked_up_again_does_not_undo_a_rollback(jobs, table, tmp_path, monkeypatch):
    submit(jobs, table)
    work(jobs, tmp_path)
    job, claim = submit(jobs, table), claim_next(jobs, seconds=0)
    with monkeypatch.context() as killed:
        killed.setattr(Jobs, "end", lambda *_, **__: None)
        run_job(jobs, claim.job, tmp_path, Progress())
    jobs.store.rollback("homes")
    work(jobs, tmp_path)
    state = jobs.store.state("homes")
    assert (jobs.get(job.id).version, state.versions, state.live) == (2, (1, 2), 1)


@pytest.mark.slow
def test_a_kill_at_any_point_of_a_job_yields_exactly_one_version(store, table, tmp_path):
    stored_before_the_kill = set()
    with victims("working") as run:
        submit(Jobs(Store(f"{store.location}/whole")), table)
        lines = run(f"{store.location}/whole")
        for point in np.linspace(1, lines, 16).astype(int).tolist():
            job = submit(jobs := Jobs(Store(f"{store.location}/{point}")), table)
            assert run(jobs.store.location, point) is None
            stored_before_the_kill.add(jobs.store.look_up("homes").versions)
            work(jobs, tmp_path)
            done, state = jobs.get(job.id), jobs.store.state("homes")
            assert (done.state, done.version, state.versions, state.live) == ("succeeded", 1, (1,), 1)
            assert jobs.open_parts() == {}
    assert stored_before_the_kill == {(), (1,)}


@pytest.mark.slow
def test_workers_share_a_store_and_keep_cells_out_of_their_log(store, table, start_worker, tmp_path):
    jobs = Jobs(store)
    good = [submit(jobs, table) for _ in range(2)]
    bad = submit(jobs, table + b"1,1,Oslo,2024-01-01,secret\n")
    start_worker(store), start_worker(store)
    assert sorted(ended(jobs, job).version for job in good) == [1, 2]
    assert "secret" in ended(jobs, bad).error
    eventually(lambda: "failed" in (tmp_path / "log").read_text())
    assert "secret" not in (tmp_path / "log").read_text()
    assert store.state("homes").versions == (1, 2)


@on_linux
@pytest.mark.slow
def test_a_killed_workers_job_is_picked_up_again(jobs, table, start_worker):
    job, worker = submit(jobs, table), start_worker(jobs.store)
    process = process_of(worker)
    worker.kill()
    eventually(lambda: has_ended(process))
    start_worker(jobs.store)
    done = ended(jobs, job)
    assert (done.state, done.attempts, jobs.store.state("homes").versions) == ("succeeded", 2, (1,))


@on_linux
@pytest.mark.slow
def test_a_job_that_keeps_dying_fails_and_the_worker_goes_on(jobs, table, start_worker):
    deadly, worker = submit(jobs, table, ENDLESS), start_worker(jobs.store)
    for attempt in (1, 2, 3):
        eventually(lambda attempt=attempt: jobs.get(deadly.id).attempts == attempt)
        os.kill(process_of(worker), signal.SIGKILL)
    assert "tried 3 times. The last time, its process was killed" in ended(jobs, deadly).error
    assert ended(jobs, submit(jobs, table)).state == "succeeded"


@on_linux
@pytest.mark.slow
def test_sigterm_hands_a_job_back_and_cancelling_stops_it(jobs, table, start_worker):
    job, worker = submit(jobs, table, ENDLESS), start_worker(jobs.store)
    eventually(lambda: jobs.get(job.id).progress > 0.5)
    worker.terminate()
    assert worker.wait(60) == 0
    assert (jobs.get(job.id).state, jobs.lease(job.id, 1).failures) == ("queued", 0)

    process = process_of(start_worker(jobs.store))
    jobs.cancel(job.id)
    eventually(lambda: has_ended(process) and not jobs.open_parts())
    assert (jobs.get(job.id).state, jobs.store.names()) == ("cancelled", [])
