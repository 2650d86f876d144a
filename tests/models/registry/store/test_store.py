import errno
import json
import os
from functools import partial

import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import ConflictError, InputError, NotFoundError, StoreError
from fitline_models.registry.job import Job
from fitline_models.registry.store import Store, documents
from fitline_models.registry.store.codec import DamagedError, NewerFormatError, UnusableError, encode
from fitline_models.registry.store.reader import key_of
from fitline_models.registry.store.snapshot import snapshot_of
from tests.support.stores import at_once, publish, some_fit


def fit_key(store, number):
    return key_of("price", "fit", store.manifest("price", number).fit_id)


def test_versions_count_from_one_and_load_as_published(store):
    published = publish(store, 2)
    assert [version.number for version in published] == [1, 2]
    again = Store(store.location)
    assert again.load("price").fit.record == some_fit(1).record
    assert again.load("price", 1).fit.record == some_fit(0).record
    assert again.load("price", 1).created_at == published[0].created_at


def test_what_is_absent_is_named_with_what_is_there(store):
    assert store.models() == []
    publish(store, 1, live=False)
    with pytest.raises(NotFoundError, match='Did you mean "price"'):
        store.load("prise")
    with pytest.raises(NotFoundError, match=r"Version 7 .* does not exist"):
        store.promote("price", 7)
    with pytest.raises(NotFoundError, match="fitline promote price:1"):
        store.load("price")


def test_names_that_differ_in_case_are_different_models(store):
    store.publish("Price", some_fit(0))
    store.publish("price", some_fit(1))
    assert [(state.name, state.versions) for state in store.models()] == [("Price", (1,)), ("price", (1,))]


def test_rollbacks_walk_further_back_past_deleted_versions(store):
    publish(store, 4)
    store.delete("price", 2)
    assert [store.rollback("price"), store.rollback("price")] == [3, 1]
    with pytest.raises(ConflictError, match="no earlier live version"):
        store.rollback("price")
    store.promote("price", 4, "It was fine after all.")
    store.promote("price", 4)
    assert store.rollback("price") == 1
    history = as_json(documents.model_document(store, "price"))["history"]
    assert [entry["version"] for entry in history] == [1, 2, 3, 4, 3, 1, 4, 1]
    assert [entry["reason"] for entry in history[-2:]] == ["It was fine after all.", "Rolled back from version 4."]


def test_a_deleted_version_leaves_its_number_and_no_data(store):
    publish(store, 2)
    with pytest.raises(ConflictError, match="is live"):
        store.delete("price", 2)
    store.rollback("price")
    store.hold("price", 2, '"city" no longer takes "Oslo".')
    store.delete("price", 2)
    for call in (store.load, store.promote, store.delete):
        with pytest.raises(NotFoundError, match="was deleted"):
            call("price", 2)
    assert (len(store.state("price").fit_ids), store.state("price").held) == (1, set())
    assert store.publish("price", some_fit()).number == 3


def test_a_model_goes_with_its_last_version_and_its_numbers_go_on(store):
    publish(store, 1, live=False)
    store.delete("price", 1)
    assert store.models() == []
    assert store.publish("price", some_fit()).number == 2


def test_a_first_model_stored_during_a_listing_is_no_vanished_store(store):
    def overtaken(folder):
        del store.objects.list
        listed = store.objects.list(folder)
        publish(store, 1)
        return listed

    store.objects.list = overtaken
    assert (store.names(), store.names()) == ([], ["price"])


def test_racing_publishers_get_different_numbers(store):
    versions = at_once(*(partial(store.publish, "price", some_fit(seed), live=False) for seed in range(4)))
    assert sorted(version.number for version in versions) == [1, 2, 3, 4]
    assert all(store.load("price", each.number).fit.record == each.fit.record for each in versions)


def test_a_job_gets_one_version_however_many_publish_it(store):
    publish(store, 1)
    job = Job(id="job", model="price", files=(), recipe=None, promote="auto", after=1, created_at="")
    again = partial(store.publish, "price", some_fit(), live=False, origin=job)
    assert [version.number for version in [*at_once(again, again, again), again()]] == [2] * 4
    assert len(store.state("price").fit_ids) == 2


def test_of_a_promotion_and_a_deletion_only_one_wins(store):
    publish(store, 1)
    for _ in range(5):
        number = store.publish("price", some_fit(), live=False).number
        promoted, deleted = at_once(*(partial(call, "price", number) for call in (store.promote, store.delete)))
        assert (type(promoted), type(deleted)) in [(type(None), ConflictError), (NotFoundError, type(None))]
        assert (store.load("price").number == number) == (promoted is None)


def test_a_promotion_from_a_stale_state_does_nothing(store):
    publish(store, 2)
    stale = store.state("price")
    store.delete("price", 1)
    assert not store.promote_from(stale, 1, "Too late.")
    assert store.load("price").number == 2


@pytest.mark.parametrize(
    ("content", "error"),
    [(b"", DamagedError), (None, DamagedError), ("swapped", DamagedError), (b'{"format": 99}', NewerFormatError)],
)
def test_a_version_that_does_not_load_never_goes_live(store, content, error):
    publish(store, 2)
    if content is None:
        store.objects.delete(fit_key(store, 1))
    else:
        store.objects.put(fit_key(store, 1), [encode(some_fit(5)) if content == "swapped" else content])
    for call in (partial(store.load, "price", 1), partial(store.promote, "price", 1), partial(store.rollback, "price")):
        with pytest.raises(error, match='Version 1 of "price"'):
            call()
    assert store.load("price").number == 2
    store.delete("price", 1)


def test_a_damaged_manifest_is_shown_and_can_be_left_behind(store):
    publish(store, 2)
    publish(store, 1, "rent")
    store.objects.put(key_of("price", "version", 2), [b"{"])
    price, rent = as_json(documents.models_document(store.models()))["models"]
    assert ("damaged" in price["error"], price["live_version"], rent["error"]) == (True, 2, None)
    assert [bool(each["error"]) for each in as_json(documents.model_document(store, "price"))["versions"]] == [
        False,
        True,
    ]
    assert store.rollback("price") == 1
    store.delete("price", 2)
    assert store.state("price").error is None


def test_a_damaged_log_is_not_guessed_at_and_a_promotion_mends_it(store):
    publish(store, 2)
    store.objects.put(key_of("price", "log", 2), [b"\0" * 50])
    for call in (partial(store.load, "price"), partial(store.delete, "price", 2), partial(store.rollback, "price")):
        with pytest.raises(UnusableError, match="fitline promote price:VERSION"):
            call()
    store.promote("price", 1)
    assert store.load("price").number == 1


def test_a_log_in_a_newer_format_is_not_written_to(store):
    publish(store, 2)
    store.objects.put(key_of("price", "log", 3), [b'{"format": 99}'])
    with pytest.raises(UnusableError, match="Upgrade Fitline"):
        store.promote("price", 1)
    assert store.state("price").log_length == 3


def test_only_old_fits_that_no_version_names_are_removed(store, monkeypatch):
    with monkeypatch.context() as long_ago:
        long_ago.setattr("fitline_models.registry.store.store.unique_id", lambda: "0" * 24)
        publish(store, 1)
    abandoned, in_progress = key_of("price", "fit", "0" * 23 + "1"), key_of("price", "fit", "f" * 24)
    for key in (abandoned, in_progress):
        store.objects.put(key, [b"fit"])
    publish(store, 1)
    assert (store.objects.get(abandoned), store.objects.get(in_progress)) == (None, b"fit")
    assert store.load("price", 1).fit.record == some_fit().record


def test_reading_creates_nothing(tmp_path):
    store = Store(tmp_path / "absent")
    assert store.models() == []
    with pytest.raises(NotFoundError, match="fitline train"):
        store.load("price")
    assert not list(tmp_path.iterdir())


def test_a_vanished_store_is_not_taken_for_an_empty_one(tmp_path):
    store = Store(tmp_path / "store")
    publish(store, 1)
    store.folder.rename(tmp_path / "away")
    for call in (store.models, partial(store.load, "price"), partial(publish, store, 1)):
        with pytest.raises(StoreError, match="has vanished"):
            call()
    assert not store.folder.exists()
    (tmp_path / "away").rename(store.folder)
    assert store.load("price").number == 1


@pytest.mark.parametrize("location", ["gs://bucket/models", "s3://", "s3://bucket//a", "s3://bucket/../a"])
def test_a_location_that_is_no_store_is_refused(location):
    with pytest.raises(InputError, match="s3://BUCKET/PREFIX"):
        Store(location)


def test_the_location_comes_from_the_environment_or_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Store().folder == tmp_path / "models/artifacts"
    monkeypatch.setenv("FITLINE_STORE", "elsewhere")
    assert Store().folder == tmp_path / "elsewhere"


def test_the_version_record_is_strict_json_without_rows(store):
    publish(store, 2, live=False)
    store.hold("price", 2, "It is worse.")
    record, fit = as_json(snapshot_of(store, "price", 2).record()), some_fit(1)
    text = json.dumps(record, allow_nan=False)
    assert json.loads(text) == record
    assert (record["model"], record["version"], record["live"], record["held"]) == ("price", 2, False, "It is worse.")
    assert record["coefficients"] == fit.record.coefficients
    assert record["standard_errors"]["area"] == fit.record.estimates["area"].standard_error
    low, high = record["confidence_intervals"]["area"]
    assert low < record["coefficients"]["area"] < high
    assert [("levels" in each, "mean" in each) for each in record["features"][1:3]] == [(False, True), (True, False)]
    assert not any(repr(actual) in text for actual in fit.points.actual)
    store.promote("price", 2)
    assert as_json(snapshot_of(store, "price").record())["held"] is None


def test_a_stray_file_or_a_forbidden_folder_does_not_hide_other_models(tmp_path, monkeypatch):
    store, listdir = Store(tmp_path), os.listdir
    publish(store, 1, "open")
    publish(store, 1, "private")
    (tmp_path / "models/README").touch()

    def as_another_user(folder):  # No mode keeps root out, and tests may run as root.
        if folder.name == "private":
            raise PermissionError(errno.EACCES, "Permission denied")
        return listdir(folder)

    monkeypatch.setattr(os, "listdir", as_another_user)
    readable, private = store.models()
    assert (readable.live, "Permission denied" in private.error) == (1, True)
