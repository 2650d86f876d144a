import socket
import time
from io import BytesIO
from types import SimpleNamespace

import pytest

from fitline_models.core import s3
from fitline_models.core.errors import StoreError
from fitline_models.model.recipe import Recipe
from fitline_models.registry.claims import claim_next
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store, Watcher
from fitline_models.registry.store.watching import TRUSTED_SECONDS, ChangeToken
from tests.support.stores import counting, publish

pytestmark = pytest.mark.slow


def test_listings_longer_than_a_page_are_whole(s3_url):
    objects = Store(s3_url).objects
    names = [f"{number:04}" for number in range(1100)]
    objects.map(lambda name: objects.put(f"many/{name}" + "/inner" * name.endswith("0"), []), names)
    assert objects.list("many") == names


def test_a_server_that_hangs_is_given_up_on_and_found_again(s3_server, s3_url, monkeypatch):
    publish(Store(s3_url), 1)
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 1)
    watcher = Watcher(Store(s3_url))
    watcher.poll()
    with s3_server.frozen(), pytest.raises(StoreError, match="did not answer"):
        watcher.poll()
    assert (watcher.poll(), watcher.models["price"].live) == (set(), 1)


def test_a_server_that_is_down_gives_the_same_error_each_time(s3_url, monkeypatch):
    messages = set()
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        for call in (Store(s3_url).models, lambda: Store(s3_url).load("price")):
            with pytest.raises(StoreError, match="did not answer") as error:
                call()
            messages.add(str(error.value))
    assert len(messages) == 1


def test_a_missing_bucket_and_a_wrong_key_are_not_an_empty_store(s3_url, monkeypatch):
    with pytest.raises(StoreError, match="NoSuchBucket"):
        Store("s3://absent/models").models()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    with pytest.raises(StoreError, match="SignatureDoesNotMatch"):
        Store(s3_url).models()


def test_an_idle_replica_only_reads_and_still_notices_changes(s3_url, monkeypatch):
    publish(writer := Store(s3_url), 2)
    store = Store(s3_url)
    watcher, jobs = Watcher(store, round_step=0), Jobs(store)

    def look():
        return watcher.poll(), jobs.counts()["queued"], claim_next(jobs) is not None

    look()
    requests = counting(store, monkeypatch)
    assert [look() for _ in range(5)] == [(set(), 0, False)] * 5
    assert requests == {"get": 15}
    writer.rollback("price")
    Jobs(writer).submit([("homes.csv", BytesIO(b"x,y"), None)], Recipe(target="y"))
    assert look() == ({"price"}, 1, True)


def test_a_change_whose_writer_was_killed_before_telling_is_found_in_time(s3_url, monkeypatch):
    publish(writer := Store(s3_url), 2)
    watcher = Watcher(Store(s3_url))
    watcher.poll()
    monkeypatch.setattr(ChangeToken, "move", lambda _: None)
    writer.rollback("price")
    assert watcher.poll() == set()
    later = time.monotonic() + TRUSTED_SECONDS
    monkeypatch.setattr("fitline_models.registry.store.watching.time", SimpleNamespace(monotonic=lambda: later))
    assert watcher.poll() == {"price"}
