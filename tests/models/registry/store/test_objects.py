import os
import stat
from functools import partial

import pytest

from fitline_models.core.errors import StoreError, TooLargeError
from fitline_models.registry.store import Store
from tests.support.stores import at_once


def test_create_never_replaces_and_put_does(store):
    objects = store.objects
    assert objects.get("a/b") is None
    assert objects.create("a/b", b"first")
    assert not objects.create("a/b", b"second")
    assert objects.get("a/b") == b"first"
    objects.put("a/b", [b"th", b"ird"])
    assert objects.get("a/b") == b"third"
    objects.delete("a/b")
    objects.delete("a/b")
    assert objects.get("a/b") is None


def test_one_of_many_racing_creators_wins(store):
    wins = at_once(*(partial(store.objects.create, "key", b"%d" % each) for each in range(6)))
    assert sorted(wins) == [False] * 5 + [True]
    assert store.objects.get("key") == b"%d" % wins.index(True)


def test_a_listing_shows_one_level_of_one_folder(store):
    for key in ("a/2", "a/1", "a/deeper/3", "ab/4"):
        store.objects.put(key, [])
    assert store.objects.list("a") == ["1", "2", "deeper"]
    assert store.objects.list("absent") == []


def test_a_large_object_streams_in_and_out(store):
    chunks = [bytes([each]) * (1 << 20) for each in range(12)]
    store.objects.put("large", iter(chunks))
    assert b"".join(store.objects.stream("large")) == b"".join(chunks)


@pytest.mark.parametrize("megabytes", [0, 7])
def test_an_interrupted_write_leaves_nothing(store, megabytes):
    def chunks():
        yield bytes(megabytes << 20)
        raise TooLargeError("Enough.")

    with pytest.raises(TooLargeError):
        store.objects.put("uploads/one", chunks())
    assert store.objects.list("uploads") == store.objects.list(".drafts") == []


def test_a_file_is_flushed_before_it_is_named_and_its_folder_after(tmp_path, monkeypatch):
    objects, flushed, fsync = Store(tmp_path).objects, [], os.fsync
    objects.put("a/other", [])

    def watched(descriptor):
        flushed.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), (tmp_path / "a/b").exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    objects.create("a/b", b"content")
    assert flushed == [(False, False), (True, True)]


def test_old_drafts_are_removed(tmp_path):
    (tmp_path / ".drafts").mkdir()
    old, recent = tmp_path / ".drafts" / ("0" * 24), tmp_path / ".drafts" / ("f" * 24)
    old.touch(), recent.touch()
    Store(tmp_path).objects.put("a", [])
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Check that it is a folder"):
        Store(tmp_path / "file").names()
