import csv
import io
from pathlib import Path

import pytest

VISITS = Path(__file__).parents[3] / "examples" / "visits.csv"

pytestmark = pytest.mark.on_both_stores


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_it_writes_the_next_dates_as_predict_would(fitline):
    summary = fitline(f"train {VISITS} --target visits --term auto").prose
    assert "a yearly cycle, a weekly cycle and effects that multiply" in summary
    written = fitline("forecast visits --periods 3 --interval 0.9 --explain").out
    assert [row["day"] for row in rows_in(written)] == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert float(rows_in(written)[2]["prediction"]) == pytest.approx(564.7 * 0.758 * 1.4, rel=0.04)  # Its formula.
    Path("days.csv").write_text("day\n2026-01-01\n2026-01-02\n2026-01-03\n")
    assert fitline("predict visits days.csv --interval 0.9 --explain").out == written


@pytest.mark.parametrize("reading", ["", "--date-format %d/%m/%Y"])
def test_each_series_goes_on_however_its_dates_were_spelt(fitline, reading):
    lines = [f"{day}/01/2024;{shop};{day * size},5" for day in range(10, 32) for shop, size in (("=a", 1), ("007", 3))]
    Path("shops.csv").write_text("\n".join(["day;shop;sold", *lines]))
    fitline(f"train shops.csv --target sold --term day*shop {reading}")
    rows = rows_in(fitline("forecast shops --periods 2").out)
    assert [(row["day"], row["shop"].lstrip("'"), round(float(row["prediction"]), 6)) for row in rows] == [
        ("2024-02-01", "007", 96.5),
        ("2024-02-02", "007", 99.5),
        ("2024-02-01", "=a", 32.5),
        ("2024-02-02", "=a", 33.5),
    ]


def test_what_it_cannot_forecast_is_refused_with_the_way_out(fitline, homes):
    assert "use predict" in " ".join(fitline("forecast homes --periods 3", code=2).err.split())
    fitline(f"train {VISITS} --target visits")
    for periods in (0, 10**9):
        assert "--periods must be from 1 to" in fitline(f"forecast visits --periods {periods}", code=2).err


def test_it_picks_series_adds_them_up_and_prints_json(fitline):
    lines = [f"2024-01-{day},{shop},{day * shop}" for day in range(10, 32) for shop in (1, 2, 3)]
    Path("shops.csv").write_text("\n".join(["day,shop,sold", *lines]))
    fitline("train shops.csv --target sold --term day*shop")
    answer = fitline("forecast shops --periods 1 --where shop=1 --where shop=3.0 --json").json
    assert (answer["dates"], answer["series"]) == (["2024-02-01"] * 2, {"shop": ["1", "3"]})
    assert answer["predictions"] == pytest.approx([32, 96])
    (total,) = rows_in(fitline("forecast shops --periods 1 --total").out)
    assert (list(total), float(total["prediction"])) == (["day", "prediction"], pytest.approx(192))
    assert "COL=VALUE" in fitline("forecast shops --periods 1 --where 3", code=2).err
