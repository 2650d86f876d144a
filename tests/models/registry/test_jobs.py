from functools import partial
from io import BytesIO

import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import ConflictError, InvalidValuesError, NotFoundError, StoreError, TooLargeError
from fitline_models.model.recipe import Recipe
from fitline_models.registry.claims import MAX_TRIES, claim_next
from fitline_models.registry.job import Decision
from fitline_models.registry.jobs import Jobs, QueueFullError, open_key
from fitline_models.registry.store import Store
from fitline_models.registry.store.objects import unique_id
from tests.support.stores import at_once, some_fit

RECIPE = Recipe(target="price", exclude=("id",), l2="auto")
EXPIRED = -1.0


@pytest.fixture
def jobs(store):
    return Jobs(store)


def submit(jobs, content=b"area,price\n", file="homes.csv", **more):
    return jobs.submit([(file, BytesIO(content), None)], RECIPE, **more)


def test_a_job_is_followed_from_submission_to_its_end(jobs):
    job = submit(jobs, file="../../up/homes.csv")
    assert (jobs.get(job.id), job.state, job.model, job.file) == (job, "queued", "homes", "homes.csv")
    claim = claim_next(jobs)
    assert (claim.job.recipe, claim_next(jobs)) == (RECIPE, None)
    claim.renew(0.4, "Reading")
    assert as_json(jobs.get(job.id).document()).items() >= {"state": "running", "progress": 0.4, "error": None}.items()
    jobs.end(claim.job, "succeeded", version=3)
    assert [(each.state, each.version) for each in Jobs(jobs.store).list()] == [("succeeded", 3)]
    assert jobs.open_parts() == {}
    with pytest.raises(ConflictError, match="already succeeded"):
        jobs.cancel(job.id)


def test_jobs_are_claimed_oldest_first_and_listed_newest_first(jobs):
    ids = [submit(jobs).id for _ in range(3)]
    assert claim_next(jobs).job.id == ids[0]
    jobs.cancel(ids[1])
    assert [job.id for job in jobs.list()] == ids[::-1]
    assert jobs.counts() == {"queued": 1, "running": 1, "succeeded": 0, "failed": 0, "cancelled": 1}


@pytest.mark.parametrize("job_id", ["0" * 24, "../../models/price/version-1", ""])
def test_an_unknown_job_is_not_found(jobs, job_id):
    with pytest.raises(NotFoundError):
        jobs.cancel(job_id)


def test_what_is_refused_leaves_nothing(store):
    jobs = Jobs(store, max_upload_bytes=20, max_queued=1)
    with pytest.raises(TooLargeError, match="20 bytes"):
        submit(jobs, bytes(21))
    with pytest.raises(InvalidValuesError):
        submit(jobs, name="../up")
    with pytest.raises(NotFoundError):
        jobs.submit([("homes.csv", BytesIO(), None)], None, "absent")
    job = submit(jobs, bytes(20))
    with pytest.raises(QueueFullError):
        submit(jobs)
    assert jobs.open_parts() == {job.id: ("job", "upload")}
    jobs.cancel(job.id)
    assert submit(jobs).state == "queued"


def test_a_queue_that_fills_during_an_upload_refuses_it(store):
    jobs = Jobs(store, max_queued=1)

    class Slow(BytesIO):
        def read(self, size):
            submit(jobs)
            return b""

    with pytest.raises(QueueFullError):
        jobs.submit([("homes.csv", Slow(), None)], RECIPE)
    assert len(jobs.open_parts()) == 1


def test_a_rival_cannot_slip_in_between_an_upload_and_its_job(store, monkeypatch):
    jobs, create = Jobs(store, max_queued=1), store.objects.create

    def after_a_rival(key, content):
        monkeypatch.setattr(store.objects, "create", create)
        with pytest.raises(QueueFullError):
            submit(jobs)
        return create(key, content)

    monkeypatch.setattr(store.objects, "create", after_a_rival)
    assert [submit(jobs)] == jobs.list()


def test_a_vanished_store_is_not_an_empty_queue(tmp_path):
    (store := Store(tmp_path / "store")).publish("homes", some_fit())
    job = submit(jobs := Jobs(store))
    store.folder.rename(store.folder.with_name("elsewhere"))
    for look in (jobs.list, partial(jobs.get, job.id)):
        with pytest.raises(StoreError, match="vanished"):
            look()


def test_one_of_many_workers_gets_a_job(jobs):
    submit(jobs)
    claims = at_once(*[partial(claim_next, Jobs(jobs.store))] * 4)
    assert sorted(type(each).__name__ for each in claims) == ["Claim"] + ["NoneType"] * 3


def test_an_expired_lease_passes_on_until_the_job_fails(jobs):
    job = submit(jobs)
    claims = [claim_next(jobs, EXPIRED) for _ in range(MAX_TRIES)]
    assert [claim.is_current() for claim in claims] == [False, False, True]
    assert (jobs.get(job.id).state, claim_next(jobs)) == ("queued", None)
    assert "tried 3 times" in jobs.get(job.id).error
    assert jobs.open_parts() == {}


def test_handing_back_costs_no_try(jobs):
    submit(jobs)
    for _ in range(MAX_TRIES + 1):
        claim_next(jobs).hand_back()
    assert claim_next(jobs).job.attempts == MAX_TRIES + 2


def test_a_job_out_of_tries_keeps_the_version_that_it_stored(jobs):
    job = submit(jobs)
    for _ in range(MAX_TRIES):
        claim_next(jobs, EXPIRED)
    jobs.store.publish(job.model, some_fit(), live=False, origin=job)
    claim_next(jobs)
    ended = jobs.get(job.id)
    assert (ended.state, ended.version, ended.live) == ("succeeded", 1, False)
    assert "stopped before it could go live" in ended.held


def test_a_cancelled_job_is_lost_to_its_worker(jobs):
    job, claim = submit(jobs), claim_next(jobs)
    assert jobs.cancel(job.id) == jobs.cancel(job.id)
    claim.renew(0.5, "Fitting")
    assert (claim.is_current(), jobs.get(job.id).state) == (False, "cancelled")
    claim.hand_back()
    assert (claim_next(jobs), jobs.open_parts()) == (None, {})


def test_a_job_that_is_publishing_cannot_be_cancelled(jobs):
    job, claim = submit(jobs), claim_next(jobs)
    assert jobs.decide(job.id, Decision(cancelled=False))
    with pytest.raises(ConflictError, match="already storing"):
        jobs.cancel(job.id)
    assert claim.is_current()


def test_a_cancellation_that_was_cut_short_is_finished(jobs):
    job = submit(jobs)
    jobs.decide(job.id, Decision(cancelled=True))
    assert (claim_next(jobs), jobs.get(job.id).state) == (None, "cancelled")


def test_old_jobs_and_stray_uploads_are_removed(jobs, monkeypatch):
    monkeypatch.setattr("fitline_models.registry.jobs.KEPT_JOBS", 2)
    for job_id in ("0" * 24, "f" * 24):
        jobs.store.objects.put(open_key(job_id, "upload"), [b"rows"])
    ids = [jobs.cancel(submit(jobs).id).id for _ in range(3)]
    assert [job.id for job in jobs.list()] == [ids[2], ids[1]]
    assert list(jobs.open_parts()) == ["f" * 24]


def test_the_job_that_ended_last_is_kept_however_old(jobs, monkeypatch):
    monkeypatch.setattr("fitline_models.registry.jobs.KEPT_JOBS", 2)
    slow = submit(jobs)
    for _ in range(2):
        jobs.cancel(submit(jobs).id)
    jobs.cancel(slow.id)
    assert Jobs(jobs.store).get(slow.id).state == "cancelled"


def test_a_damaged_job_does_not_block_the_queue(jobs):
    lost, failed, sound = (submit(jobs) for _ in range(3))
    jobs.store.objects.put(open_key(lost.id, "job"), [b"?"])
    jobs.store.objects.put(open_key(failed.id, "lease-1"), [b"?"])
    assert [job.id for job in jobs.list()] == [sound.id]
    assert claim_next(jobs).job.id == sound.id
    assert (list(jobs.open_parts()), jobs.get(failed.id).state) == ([sound.id], "failed")


def test_a_job_can_be_withdrawn_before_its_upload_arrives(jobs):
    early, late = unique_id(), unique_id()
    assert jobs.withdraw(early) is None
    assert [submit(jobs, job_id=each).state for each in (early, late)] == ["cancelled", "queued"]
    assert (jobs.withdraw(late).state, jobs.open_parts()) == ("cancelled", {})
    assert (submit(jobs, job_id=late).state, jobs.open_parts()) == ("cancelled", {})


def test_deleting_a_model_cancels_its_jobs_and_no_others(jobs):
    jobs.store.publish("homes", some_fit())
    running, waiting, other = submit(jobs), submit(jobs), submit(jobs, name="rents")
    claim = claim_next(jobs)
    jobs.delete_model("homes")
    assert [jobs.get(each.id).state for each in (running, waiting, other)] == ["cancelled", "cancelled", "queued"]
    assert not claim.is_current()
