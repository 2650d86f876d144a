import pytest

from fitline_models.core.errors import StoreError
from fitline_models.registry.store import Store, Watcher, watching
from tests.support.stores import counting, publish

NEVER = 1e9


def test_each_change_is_reported_once(store):
    watcher = Watcher(Store(store.location), NEVER)
    assert watcher.poll() == watcher.poll() == set()
    publish(store, 2)
    publish(store, 1, "Rent", live=False)
    assert watcher.poll() == {"price", "Rent"}
    assert watcher.poll() == set()
    store.rollback("price")
    assert (watcher.poll(), watcher.models["price"].live) == ({"price"}, 1)
    store.delete("Rent", 1)
    assert (watcher.poll(), list(watcher.models)) == ({"Rent"}, ["price"])


def test_the_cost_does_not_grow_with_models_or_versions(store, monkeypatch):
    for name in "abc":
        publish(store, 4, name)
    watched = Store(store.location)
    watcher, requests = Watcher(watched, NEVER), counting(watched, monkeypatch)
    watcher.poll()
    beacon = int(store.objects.billed)  # Reading it takes the place of an idle listing.
    assert requests == {"list": 2 + 3, "get": 2 * 3 + beacon}
    watcher.poll()
    requests.clear()
    watcher.poll()
    assert requests == ({"get": 1} if beacon else {"list": 1})
    store.rollback("b")
    requests.clear()
    watcher.poll()
    assert requests == {"list": 2, "get": 2 + beacon}


def test_a_watcher_that_missed_notes_reads_everything(store, monkeypatch):
    monkeypatch.setattr(watching, "KEPT_NOTES", 3)
    publish(store, 1, "a")
    watcher = Watcher(store, NEVER)
    watcher.poll(), watcher.poll()
    publish(store, 1, "b")
    publish(store, 2, "c")
    assert len({*store.objects.list("changes")} - {"latest"}) == 3
    assert watcher.poll() == {"b", "c"}


def test_a_change_without_a_note_is_found_on_the_round(store, monkeypatch):
    monkeypatch.setattr("fitline_models.registry.store.watching.TRUSTED_SECONDS", 0)
    publish(store, 2, "a")
    watcher = Watcher(store, round_step=0)
    watcher.poll()
    monkeypatch.setattr("fitline_models.registry.store.store.announce", lambda *_: None)
    store.rollback("a")
    publish(store, 1, "b")
    assert watcher.poll() | watcher.poll() == {"a", "b"}


def test_a_vanished_store_raises_and_its_models_are_kept(tmp_path):
    publish(Store(tmp_path / "store"), 1)
    watcher = Watcher(Store(tmp_path / "store"))
    watcher.poll()
    (tmp_path / "store").rename(tmp_path / "away")
    (tmp_path / "store").mkdir()  # As an unmounted volume leaves it.
    for _ in range(2):
        with pytest.raises(StoreError, match="has vanished"):
            watcher.poll()
    assert watcher.models["price"].live == 1
    (tmp_path / "away").replace(tmp_path / "store")
    assert watcher.poll() == set()


def test_a_store_that_was_replaced_is_noticed_though_its_numbers_are_the_same(tmp_path):
    publish(Store(tmp_path / "store"), 1)
    watcher = Watcher(Store(tmp_path / "store"), NEVER)
    watcher.poll()
    (tmp_path / "store").rename(tmp_path / "away")
    publish(Store(tmp_path / "store"), 1)
    assert watcher.poll() == {"price"}
