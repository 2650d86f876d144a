import shutil
import time

import numpy as np
import pytest

from fitline_models.core.errors import InputError, StoreError
from fitline_models.monitoring import writer as writing
from fitline_models.monitoring.entries import Gap
from fitline_models.monitoring.segments import Retention, Segments
from fitline_models.monitoring.writer import JournalWriter
from tests.support.journalling import entries_of, journal_of, journalled, line_fit
from tests.support.stores import store  # noqa: F401


def write(writer, version, ids):
    lost = sum(map(writer.add, entries_of(version, ids, np.random.default_rng(0).random(len(ids)))))
    writer.flush()
    return lost


def sizes(home):
    return Segments(home, "journal").sizes()


def days_later(monkeypatch, days):
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + days * 86_400 * 10**9)


def test_many_small_writes_make_one_file_of_the_rows_that_have_an_id_and_a_prediction(home, version):
    writer = JournalWriter(home, Retention())
    for at in range(5):
        writer.add(*entries_of(version, [float(at), None, " ", "refused"], [at / 3, 1, 1, np.nan]))
        writer.flush()
    assert journalled(home.store) == [(str(at), 1, at / 3) for at in range(5)]
    assert len(sizes(home)) == 1


@pytest.mark.parametrize("store", ["folder"], indirect=True)
def test_rows_that_a_restore_undid_do_not_come_back(home, version, tmp_path):
    writer, folder = JournalWriter(home, Retention()), f"{home.store.location}/models"
    write(writer, version, ["before"])
    shutil.copytree(folder, tmp_path / "backup")
    write(writer, version, ["undone"])
    shutil.rmtree(folder)
    shutil.move(tmp_path / "backup", folder)
    write(writer, version, ["after"])
    assert [id for id, *_ in journalled(home.store)] == ["before", "after"]


def test_the_oldest_rows_give_way_to_the_size_limit(home, version):
    retention = Retention(megabytes=0.05)
    writer = JournalWriter(home, retention)
    for start in range(0, 12_000, 400):
        write(writer, version, range(start, start + 400))
        assert sum(sizes(home).values()) <= retention.size * 1.125
    kept = [int(id) for id, *_ in journalled(home.store)]
    assert kept == list(range(kept[0], 12_000))
    assert 2000 < len(kept) < 6000


def test_old_rows_go_and_a_process_without_settings_follows_the_one_with_them(home, version, monkeypatch):
    write(JournalWriter(home, Retention(days=200, given=True)), version, ["old"])
    days_later(monkeypatch, 100)
    write(JournalWriter(home, Retention()), version, ["newer"])
    assert [id for id, *_ in journalled(home.store)] == ["old", "newer"]
    days_later(monkeypatch, 102)
    write(JournalWriter(home, Retention()), version, ["newest"])
    assert [id for id, *_ in journalled(home.store)] == ["newer", "newest"]


def test_a_small_limit_does_not_outlast_the_server_that_had_it(home, version):
    write(JournalWriter(home, Retention(megabytes=0.01, given=True)), version, ["first"])
    write(JournalWriter(home, Retention()), version, range(5000))
    assert len(journalled(home.store)) == 5001


def test_rows_wait_out_a_failing_store_and_those_past_the_bound_become_a_gap(home, version, monkeypatch):
    def full(*_):
        raise StoreError("No space left on device.")

    writer = JournalWriter(home, Retention())
    with monkeypatch.context() as failing:
        failing.setattr(home.store.objects, "put", full)
        failing.setattr(writing, "BACKLOG_BYTES", 1)
        for ids in ("ab", "cde", "f"):
            with pytest.raises(StoreError):
                write(writer, version, ids)
    write(writer, version, "g")
    assert [id for id, *_ in journalled(home.store)] == ["a", "b", "g"]
    assert [each.rows for each in journal_of(home.store) if isinstance(each, Gap)] == [4]


def test_a_late_write_brings_back_neither_a_deleted_model_nor_an_absent_store(home, version):
    writer = JournalWriter(home, Retention())
    write(writer, version, "a")
    home.store.delete_model("line")
    home.store.publish("line", line_fit())
    write(writer, version, "b")
    assert not sizes(home)
    assert not journalled(home.store)
    if folder := home.store.folder:
        shutil.rmtree(folder)
        with pytest.raises(StoreError, match="vanished"):
            write(writer, version, "c")
        assert not folder.exists()


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "a week"])
def test_a_wrong_setting_is_named(monkeypatch, value):
    monkeypatch.setenv("FITLINE_JOURNAL_DAYS", value)
    with pytest.raises(InputError, match="FITLINE_JOURNAL_DAYS"):
        Retention.from_environment()
