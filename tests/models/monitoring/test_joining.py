import random
from collections import defaultdict

import numpy as np
import pytest

from fitline_models.core.rows import Rows
from fitline_models.monitoring import partitions, tables
from fitline_models.monitoring.accuracy import current_summary
from fitline_models.monitoring.actuals import add_actuals
from fitline_models.monitoring.entries import Actuals, Expectation, Predicted, microseconds, packed
from fitline_models.monitoring.joining import join
from fitline_models.monitoring.report import Report
from fitline_models.monitoring.retention import DAY, Retention
from fitline_models.monitoring.segments import Segments
from tests.support.journalling import entries_of


def append(home, *entries):
    Segments(home, "journal", Retention()).append(b"".join(map(packed, entries)))


def send(home, ids, values):
    rows = Rows(np.array(values, float)[:, None], sent_ids=list(ids))
    return add_actuals(home.store, home.store.state("line"), [rows], Retention())


def report(home, version, period="day", admin=True):
    state = home.store.state("line")
    return Report(state, version, current_summary(home.store, state, Retention()), admin).document(period)


@pytest.mark.parametrize("held_rows", [200_000, 150])
def test_the_join_agrees_with_a_plain_loop_whether_or_not_it_spills(monkeypatch, held_rows):
    monkeypatch.setattr(partitions, "HELD_ROWS", held_rows)
    monkeypatch.setattr(tables, "MOST_ROWS", 40)
    rng, journal, actuals = random.Random(0), [], []
    for time in sorted(rng.sample(range(1, 3 * DAY), 90)):
        ids, values = [str(rng.randrange(200)) for _ in range(12)], [rng.random() for _ in range(12)]
        by = Expectation(rng.choice([1, 2]), 0.5, 1, 1, 10)
        if rng.random() < 0.3:
            actuals.append(Actuals(time, ids, values))
        else:
            journal.append(Predicted(by, False, ids, [time] * 12, values))
    truth, known, counted = {}, {}, {}
    for entry in actuals:
        truth |= dict(zip(entry.ids, entry.values, strict=True))
        known = dict.fromkeys(entry.ids, entry.time) | known
    for entry in journal:
        for id, time, value in zip(entry.ids, entry.times, entry.predictions, strict=True):
            earlier = counted.get((id, entry.by.version))
            if not earlier or time <= known.get(id, time) or time == earlier[0]:
                counted[id, entry.by.version] = time, value
    misses = defaultdict(list)
    for (id, version), (time, value) in counted.items():
        misses[time // DAY, version] += [value - truth[id]] if id in truth else []
    both = [id for id in truth if (id, 1) in counted and (id, 2) in counted]

    summary = join(journal, actuals, 0, 0, (1, 2))
    assert {(day.day, day.version): day.misses.rows for day in summary.days} == {k: len(v) for k, v in misses.items()}
    for day in summary.days:
        assert day.misses.total == pytest.approx(sum(misses[day.day, day.version]))
        assert day.misses.mae == pytest.approx(np.abs(misses[day.day, day.version]).mean())
    assert sum(day.predictions for day in summary.days) == len(counted)
    assert (summary.actuals, summary.unmatched) == (len(truth), len(truth.keys() - {id for id, _ in counted}))
    assert summary.duel.candidate.mae == pytest.approx(np.mean([abs(counted[id, 2][1] - truth[id]) for id in both]))
    largest = max(abs(each) for some in misses.values() for each in some)
    assert abs(summary.worst[0].prediction - summary.worst[0].actual) == largest


def test_sending_twice_changes_nothing_and_a_correction_replaces(home, version):
    append(home, *entries_of(version, [1, 2, "003"], [10, 20, 30]))
    sent = ["1", 2.0, "3", None, "4", "1"], [0, 22, 33, 1, np.nan, 11]
    first = send(home, *sent)
    assert (first.rows, first.matched, first.unmatched_ids, first.new, first.blank, first.repeated) == (
        3,
        2,
        ["3"],
        3,
        2,
        1,
    )
    before, stored = report(home, version), Segments(home, "actuals", Retention()).sizes()
    assert before["versions"][0]["metrics"] == pytest.approx(
        {"mae": 1.5, "bias": -1.5, "mse": 2.5, "rmse": 2.5**0.5, "r2": 1 - 2.5 / 5.5**2}
    )
    assert before["versions"][0]["baseline"]["mae"] == pytest.approx(version.fit.constant - 16.5)
    assert before["versions"][0]["expected"]["mae"] == version.fit.record.metrics.test.mae

    assert send(home, *sent).unchanged == 3
    assert (report(home, version), Segments(home, "actuals", Retention()).sizes()) == (before, stored)
    assert send(home, ["2"], [25]).corrected == 1
    assert report(home, version)["versions"][0]["metrics"]["mae"] == 3
    append(home, *entries_of(version, [3], [33]))
    assert report(home, version)["actuals"] == {"rows": 3, "unmatched": 0}


def test_rows_are_grouped_by_when_they_were_predicted(home, version):
    today = microseconds() // DAY
    monday = today - (today + 3) % 7 - 14
    for day in (monday, monday + 6, monday + 7):
        append(home, *entries_of(version, [day], [1], at=day * DAY + 5))
    send(home, [monday, monday + 6, monday + 7], [2, 4, 9])
    weeks = [(each["period"], each["metrics"]["mae"]) for each in report(home, version, "week")["periods"]]
    assert weeks == [(str(np.datetime64(monday, "D")), 2), (str(np.datetime64(monday + 7, "D")), 8)]
    assert all(each["period"].endswith("-01") for each in report(home, version, "month")["periods"])
    assert [each["metrics"] for each in report(home, version, admin=False)["periods"]] == [None] * 3


def test_a_damaged_file_is_named_and_the_others_count(home, version):
    append(home, *entries_of(version, "a", [1]))
    (name,) = Segments(home, "journal", Retention()).sizes()
    home.store.objects.put(home.key("journal", name), [home.store.objects.get(home.key("journal", name))[:-9]])
    append(home, *entries_of(version, "b", [1]))
    document = report(home, version)
    assert document["versions"][0]["predictions"] == 1
    assert name in document["journal_error"]


def test_enormous_values_give_finite_figures(home, version):
    append(home, *entries_of(version, range(30), [1e308, -1e308] * 15))
    send(home, range(30), [-1e308, 1e308] * 15)
    document = report(home, version)
    assert document["decayed"]
    assert np.isfinite(document["versions"][0]["metrics"]["mse"])
