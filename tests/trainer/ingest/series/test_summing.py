"""`--sum-by` makes a series of single events."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import fitline
from fitline_models.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def orders(start, stop, a_day=40):
    """Between 9 and 17 o'clock, in two stores."""
    draw, days = np.random.default_rng(0), (stop - start).days + 2
    hours = 24 * draw.integers(0, days, a_day * days) + draw.uniform(9, 17, a_day * days)
    times = [start.replace(hour=0) + timedelta(hours=each) for each in hours]
    columns = {"store": draw.choice(["north", "south"], len(times)), "sales": draw.gamma(4, 5, len(times)).round(2)}
    return pl.DataFrame({"at": times, "note": "x", **columns}).filter(pl.col("at").is_between(start, stop))


def by_hand(events, every):
    return events.group_by(pl.col("at").dt.truncate(every), "store").agg(pl.sum("sales"))


@pytest.mark.parametrize(
    ("unit", "every", "first", "end"),
    [
        ("day", "1d", datetime(2023, 1, 12), datetime(2024, 3, 13)),
        ("week", "1w", datetime(2023, 1, 16), datetime(2024, 3, 11)),
        ("month", "1mo", datetime(2023, 2, 1), datetime(2024, 3, 1)),
    ],
)
def test_it_agrees_with_adding_up_the_finished_periods_by_hand(train, unit, every, first, end):
    events = orders(datetime(2023, 1, 11, 14), datetime(2024, 3, 13, 12))
    ours = train(events, sum_by=unit, key="store")
    theirs = train(by_hand(events.filter(pl.col("at").is_between(first, end, "left")), every))
    assert ours.record["rows"]["used"] == theirs.record["rows"]["used"]
    assert ours.forecast(3).dates == theirs.forecast(3).dates
    assert list(ours.forecast(3)) == pytest.approx(list(theirs.forecast(3)))
    assert f"the unfinished {unit} from {end.date()}" in str(ours.record["findings"])


def test_the_next_export_is_scored_and_retrained_on_as_it_comes(train, store, tmp_path):
    events = orders(datetime(2024, 1, 1), datetime(2024, 4, 8))
    events.write_csv(tmp_path / "orders.csv")
    model, later = (
        train(events.filter(pl.col("at").dt.month() < 4), sum_by="day", key="store"),
        pl.col("at").dt.month() == 4,
    )
    assert model.score(events.filter(later)).rows == 14
    assert model.score(events.filter(later)).metrics == model.score(by_hand(events.filter(later), "1d")).metrics
    assert (
        "unfinished day from 2024-04-07"
        in model.score(events.filter(pl.col("at") < datetime(2024, 4, 7, 12))).warnings[0]
    )
    retrained = fitline.retrain("m", tmp_path / "orders.csv", store=store.location)
    assert (retrained.held, retrained.forecast(1).dates[0]) == (None, "2024-04-08")


def test_a_period_without_events_is_0_unless_all_was_closed(train):
    events = orders(datetime(2024, 1, 1), datetime(2024, 3, 1), 200).filter(
        pl.col("at").dt.ordinal_day() != 20, (pl.col("at").dt.ordinal_day() != 30) | (pl.col("store") == "north")
    )
    assert train(events, sum_by="day", key="store").record["rows"]["used"] == 2 * 59


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"key": "store"}, "does not step evenly. If they are single events, --sum-by day"),
        ({"sum_by": "month"}, "a series needs 10"),
        ({"sum_by": "day", "date": "at", "feature": "note"}, "cannot be a --feature"),
        ({"sum_by": "day", "weight": "note"}, "Drop --weight"),
        ({"sum_by": "day", "exclude": "at"}, "Name one with --date"),
    ],
)
def test_what_cannot_be_added_up_is_refused(train, options, words):
    with pytest.raises(InputError, match=words):
        train(orders(datetime(2024, 1, 1), datetime(2024, 3, 1)), **options)


def test_the_pizza_orders(store, reference_data):
    source = reference_data / "panels/pizza_orders.parquet"
    table = pl.read_parquet(source).group_by(pl.col("ordered").dt.date(), "type").agg(pl.sum("price"))
    ours = fitline.train(source, "price", sum_by="day", key="type", store=store.location).forecast(7)
    assert list(ours) == pytest.approx(list(fitline.train(table, "price", store=store.location).forecast(7)))
