import errno
import os
from functools import partial

import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import ConflictError, NotFoundError, StoreError
from fitline_models.registry.store import Store, Watcher, documents
from tests.support.stores import at_once, publish, some_fit


def test_a_deleted_model_leaves_one_empty_object(store):
    publish(store, 3)
    publish(store, 1, "rent")
    store.objects.put("models/price/monitoring/1/journal/rows", [b"ids"])
    store.delete_model("price")
    assert [state.name for state in store.models()] == ["rent"]
    assert store.objects.sizes("models/price") == {"removed-3-3": 0}
    assert store.objects.get("models/price/monitoring/1/journal/rows") is None
    for call in (store.load, store.delete_model):
        with pytest.raises(NotFoundError, match='There is no model "price"'):
            call("price")
    with pytest.raises(NotFoundError, match=r'The store has "rent"\.'):
        store.load("prise")


def test_a_new_model_of_that_name_shares_no_number_history_or_identity(store):
    old = publish(store, 2)[-1]
    store.rollback("price")
    stale = store.state("price")
    store.delete_model("price")
    assert not store.has("price", old.identity)
    store.promote_from(stale, 2, "Overtaken by the removal.")
    assert store.models() == []
    new = store.publish("price", some_fit())
    assert (new.number, store.load("price").identity) == (3, new.identity)
    assert (store.has("price", old.identity), store.has("price", new.identity)) == (False, True)
    assert [entry["version"] for entry in as_json(documents.model_document(store, "price"))["history"]] == [3]
    with pytest.raises(NotFoundError, match="was deleted"):
        store.load("price", 1)
    with pytest.raises(ConflictError, match="no earlier live version"):
        store.rollback("price")


def test_deleting_the_only_model_is_not_taken_for_a_vanished_store(tmp_path):
    (version,) = publish(store := Store(tmp_path / "store"), 1)
    watcher = Watcher(store)
    watcher.poll()
    store.folder.rename(tmp_path / "away")
    with pytest.raises(StoreError, match="vanished"):
        store.has("price", version.identity)
    (tmp_path / "away").rename(store.folder)
    store.delete_model("price")
    assert (watcher.poll(), watcher.models) == ({"price"}, {})


def test_a_removal_that_was_cut_short_has_happened_and_can_be_finished(store):
    publish(store, 2)
    store.objects.create("models/price/removed-2-2", b"")
    assert store.models() == []
    store.delete_model("price")
    assert store.objects.list("models/price") == ["removed-2-2"]


def test_a_version_that_races_a_removal_is_whole_or_absent(store):
    for _ in range(8):
        publish(store, 1)
        at_once(partial(store.delete_model, "price"), partial(store.publish, "price", some_fit()))
        assert all(store.load("price", n).fit.record == some_fit().record for n in store.look_up("price").versions)


def test_pruning_keeps_the_newest_the_live_one_the_candidate_and_the_way_back(store):
    publish(store, 6)
    store.promote("price", 2)
    store.set_candidate("price", 3)
    assert [store.prune("price", keep) for keep in (9, 2, 2, 0)] == [[], [1, 4], [], [5]]
    state = store.state("price")
    assert (state.versions, len(state.fit_ids), state.live, state.candidate.version) == ((2, 3, 6), 3, 2, 3)
    assert store.rollback("price") == 6


def test_held_versions_do_not_crowd_out_the_one_that_a_rollback_needs(store):
    publish(store, 3)
    for _ in range(3):
        store.publish("price", some_fit(), live=False)
    assert store.prune("price", 2) == [1, 4]
    assert store.rollback("price") == 2


def test_a_change_that_was_confirmed_for_an_earlier_state_is_refused(store):
    publish(store, 3)
    store.delete("price", 2)
    with pytest.raises(ConflictError, match="would now return to version 1, not 2"):
        store.rollback("price", from_version=3, to_version=2)
    with pytest.raises(ConflictError, match="has gained version 3"):
        store.delete_model("price", latest_version=2)
    assert store.rollback("price", from_version=3, to_version=1) == 1
    store.delete_model("price", latest_version=3)
    assert store.models() == []


def test_every_deletion_works_on_a_disk_that_takes_no_byte(tmp_path, monkeypatch):
    publish(store := Store(tmp_path), 5)
    store.set_candidate("price", 4)
    watcher = Watcher(Store(tmp_path), round_step=1e9)
    watcher.poll(), watcher.poll()
    flush = os.fsync

    def fsync(descriptor):
        if os.path.isfile(descriptor):  # noqa: PTH113 - A descriptor is no path.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StoreError, match="No space left"):
        store.promote("price", 1)
    store.delete("price", 4)
    assert store.prune("price", 2) == [1, 2]
    watcher.poll()
    state = watcher.models["price"]
    assert (state.versions, len(state.fit_ids), state.candidate) == ((3, 5), 2, None)
    store.delete_model("price")
    assert (watcher.poll(), watcher.models) == ({"price"}, {})
    assert sum(each.stat().st_size for each in tmp_path.rglob("*") if each.is_file()) == 0
