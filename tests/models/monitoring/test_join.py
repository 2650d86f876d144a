import random
from collections import defaultdict

import numpy as np
import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.literals.dates import MICROSECONDS_A_DAY
from fitline_models.monitoring import join
from fitline_models.monitoring.actuals import TrueValues
from fitline_models.monitoring.entries import Actuals, Expectation, Predicted, microseconds, packed
from fitline_models.monitoring.report import accuracy_report
from fitline_models.monitoring.segments import Segments
from tests.support.journalling import entries_of


def append(home, *entries):
    Segments(home, "journal").append(b"".join(map(packed, entries)))


def send(home, ids, values):
    return TrueValues(home.store, "line", {}).add_records(list(zip(ids, values, strict=True)), ["ref", "y"])


def report(home, period="day", admin=True):
    return as_json(accuracy_report(home.store, "line", period, admin))


@pytest.mark.parametrize("held_rows", [200_000, 150])
def test_the_join_agrees_with_a_plain_loop_whether_or_not_it_spills(home, monkeypatch, held_rows):
    monkeypatch.setattr(join, "HELD_ROWS", held_rows)
    monkeypatch.setattr(join, "ENTRY_ROWS", 40)
    rng, journal, actuals, episodes = random.Random(0), [], [], defaultdict(lambda: [{}])
    for time in sorted(rng.sample(range(1, 6 * MICROSECONDS_A_DAY), 120)):
        ids, values = [str(rng.randrange(100)) for _ in range(12)], [rng.random() for _ in range(12)]
        if version := rng.choice([0, 1, 2]):
            journal.append(Predicted(Expectation(version, 0.5, 1, 1, 10), False, ids, [time] * 12, values))
        else:
            actuals.append(Actuals(time, ids, values := [value if value > 0.1 else None for value in values]))
        for id, value in zip(ids, values, strict=True):
            if version and 0 in episodes[id][-1]:
                episodes[id].append({})
            episodes[id][-1][version] = time, value
    misses, paired, unmatched = defaultdict(list), [], 0
    for episode in (each for some in episodes.values() for each in some):
        _, truth = episode.pop(0, (0, None))
        unmatched += truth is not None and not episode
        latest = max((time for time, _ in episode.values()), default=0)
        found = {
            v: value - truth for v, (time, value) in episode.items() if truth and time >= latest - MICROSECONDS_A_DAY
        }
        for version, (time, _) in episode.items():
            misses[time // MICROSECONDS_A_DAY, version].append(found.get(version, np.nan))
        paired += [abs(found[2])] if len(found) == 2 else []

    summary = join.join(home, journal, actuals, (), (1, 2))
    assert {(day.day, day.version): day.scores.predictions for day in summary.days} == {
        key: len(some) for key, some in misses.items()
    }
    for day in summary.days:
        assert day.scores.errors.bias == pytest.approx(np.nanmean(misses[day.day, day.version]))
        assert day.scores.errors.mae == pytest.approx(np.nanmean(np.abs(misses[day.day, day.version])))
    assert (summary.unmatched, summary.paired[1].errors.mae) == (unmatched, pytest.approx(np.mean(paired)))
    largest = np.nanmax(np.abs(np.concatenate(list(misses.values()))))
    assert abs(summary.worst[0].prediction - summary.worst[0].actual) == largest


def test_sending_twice_changes_nothing_a_correction_replaces_and_null_withdraws(home, version):
    append(home, *entries_of(version, [1, 2, "003"], [10, 20, 30]))
    sent = ["1", 2.0, "3", None, "4", "1"], [0, 22, 33, 1, None, 11]
    counts = {"rows": 3, "matched": 2, "unmatched_ids": ["3"], "new": 3, "blank": 2, "repeated": 1, "withdrawn": 0}
    assert as_json(send(home, *sent)).items() >= counts.items()
    before, stored = report(home), Segments(home, "actuals").sizes()
    assert before["versions"][0]["metrics"] == pytest.approx(
        {"mae": 1.5, "bias": -1.5, "mse": 2.5, "rmse": 2.5**0.5, "r2": 1 - 2.5 / 5.5**2}
    )
    assert before["versions"][0]["baseline"]["mae"] == pytest.approx(version.fit.constant - 16.5)
    assert before["versions"][0]["expected"]["mae"] == version.fit.record.metrics.test.mae

    assert send(home, *sent).unchanged == 3
    assert (report(home), Segments(home, "actuals").sizes()) == (before, stored)
    assert send(home, ["2"], [25]).corrected == 1
    assert report(home)["versions"][0]["metrics"]["mae"] == 3
    assert send(home, ["2"], [None]).withdrawn == 1
    append(home, *entries_of(version, [3], [33]))  # Too late.
    assert (report(home)["versions"][0]["metrics"]["mae"], report(home)["actuals"]) == (1, {"rows": 2, "unmatched": 1})


def test_ids_may_recur_each_month_even_with_the_same_value(home, version):
    for predictions, values in (([10, 20], [11, 21]), ([50, 20], [51, 21])):
        append(home, *entries_of(version, "ab", predictions))
        assert send(home, "ab", values).new == 2
    (found,) = report(home)["versions"]
    assert (found["predictions"], found["rows"], found["metrics"]["mae"]) == (4, 4, 1)


def test_one_true_value_reads_only_the_files_that_hold_its_id(home, version, monkeypatch):
    for start in range(0, 30_000, 3000):
        append(home, *entries_of(version, range(start, start + 3000), np.random.default_rng(0).random(3000)))
    assert send(home, [29_999, "never"], [1, 1]).matched == 1
    read, get = [], home.store.objects.get
    monkeypatch.setattr(home.store.objects, "get", lambda key: read.append(key) or get(key))
    assert send(home, [4000], [1]).matched == 1
    assert sum("/journal/" in key for key in read) == 1


def test_rows_are_grouped_by_when_they_were_predicted(home, version):
    today = microseconds() // MICROSECONDS_A_DAY
    monday = today - (today + 3) % 7 - 14
    for day in (monday, monday + 6, monday + 7):
        append(home, *entries_of(version, [day], [1], at=day * MICROSECONDS_A_DAY + 5))
    send(home, [monday, monday + 6, monday + 7], [2, 4, 9])
    weeks = [(each["period"], each["metrics"]["mae"]) for each in report(home, "week")["periods"]]
    assert weeks == [(str(np.datetime64(monday, "D")), 2), (str(np.datetime64(monday + 7, "D")), 8)]
    assert all(each["period"].endswith("-01") for each in report(home, "month")["periods"])
    assert [each["metrics"] for each in report(home, admin=False)["periods"]] == [None] * 3


def test_a_damaged_file_is_named_and_the_others_count(home, version):
    append(home, *entries_of(version, "a", [1]))
    (name,) = Segments(home, "journal").sizes()
    home.store.objects.put(home.key("journal", name), [home.store.objects.get(home.key("journal", name))[:-9]])
    append(home, *entries_of(version, "b", [1]))
    document = report(home)
    assert document["versions"][0]["predictions"] == 1
    assert name in document["journal_error"]


@pytest.mark.parametrize("admin", [True, False])
def test_enormous_values_give_finite_figures(home, version, admin):
    append(home, *entries_of(version, range(30), [1e308, -1e308] * 15))
    Segments(home, "actuals").append(packed(Actuals(microseconds(), list(map(str, range(30))), [-1e308, 1e308] * 15)))
    document = report(home, admin=admin)
    assert document["decayed"]
    assert np.isfinite(document["versions"][0]["metrics"]["mse"])
