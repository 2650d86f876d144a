"""Calendar terms read the local clock: one instant gives one value, or an error where that clock is unknown."""

import math
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import polars as pl
import pytest

from fitline_models.export.sql import to_sql
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.inference.table_prediction import predict_table
from fitline_models.io.sources.opening import open_table
from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import train
from tests.support.intaking import take

TIMES = [datetime(2024, 6, 1) + timedelta(hours=7 * step) for step in range(120)]
ASKED = ["2024-07-01 08:00", "2024-07-01T08:00+02:00", "2024-07-01T06:00Z", "2024-07-01T01:00-05:00"]
ASKED += ["2024-12-01T08:00+01:00", "2024-12-01T00:00Z"]
NO = math.nan


@pytest.mark.parametrize(
    ("column", "hours"),
    [
        (pl.Series(TIMES).dt.replace_time_zone("Europe/Berlin"), [8, 8, 8, 8, 8, 1]),
        ([f"{each}+02:00" for each in TIMES], [8, 8, 8, 8, NO, 2]),
        ([f"{each}Z" for each in TIMES], [8, 6, 6, 6, 7, 0]),
        ([f"{each}+0{1 + at // 60}:00" for at, each in enumerate(TIMES)], [8, 8, NO, NO, 8, NO]),
        (TIMES, [8, NO, NO, NO, NO, NO]),
    ],
    ids=["named zone", "one offset", "UTC", "two offsets", "no zone"],
)
def test_tables_and_sql_put_a_time_on_trainings_clock(store, column, hours):
    frame = pl.DataFrame({"t": column, "y": [float(each.hour) for each in TIMES]})
    train(store, [frame], Recipe(target="y", term=("hour(t)",)), "m")
    version, expected = store.load("m"), pytest.approx(hours, abs=1e-3, nan_ok=True)

    def predicted(times):
        with open_table([pl.DataFrame({"t": times})], Recipe(target="y")) as table:
            return predict_table(Predictor(version), table, PredictOptions(on_error="skip")).predictions.tolist()

    assert predicted(ASKED) == expected
    assert predicted([f"{each[:16]}:00{each[16:]}" for each in ASKED] * 10)[:6] == expected
    typed = pl.Series([datetime(2024, 7, 1, 8)]).dt.replace_time_zone("Europe/Oslo")
    assert predicted(typed) == pytest.approx(hours[1:2], abs=1e-3, nan_ok=True)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (t)")
        database.executemany("INSERT INTO data VALUES (?)", zip(ASKED))
        assert [NO if value is None else value for value, _ in database.execute(to_sql(version))] == expected


def test_where_whole_days_were_learnt_only_midnight_may_have_a_zone():
    frame = pl.DataFrame({"t": [each.replace(hour=0) for each in TIMES], "y": range(120)})
    spelling = take(frame, term=("weekday(t)",)).feature("t").spelling
    assert spelling.days("1970-01-02T00:00:00.000Z") == 1
    with pytest.raises(ValueError, match="had no zone"):
        spelling.days("1970-01-02T23:00-05:00")


def test_a_column_without_calendar_terms_is_in_utc():
    frame = pl.DataFrame({"t": TIMES, "x": range(1, 121), "y": range(120)})
    assert take(frame, term=("log(x)",)).feature("t").spelling.days("1970-01-02T02:00+02:00") == 1
