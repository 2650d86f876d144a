"""The table of effects reproduces predictions by the rules that the manual gives a spreadsheet."""

import csv
import io
from collections import defaultdict
from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pytest

from fitline_models.export.effects import effects_frame
from fitline_models.reporting.effects import effect_table
from fitline_models.reporting.profiles import Grid
from tests.support.building import fit_of, rows_of


def table(rows=1500):
    rng = np.random.default_rng(0)
    age, size, zone, shop = (
        rng.uniform(18, 80, rows),
        rng.lognormal(size=rows),
        *rng.integers(0, [[3], [150]], (2, rows)),
    )
    day = rng.integers(738_000, 738_400, rows)
    linear = np.sin(age / 12) * (1 + zone) / 2 + 0.2 * np.log(size) + rng.normal(0, 0.5, 150)[shop]
    return {
        "age": age,
        "size": size,
        "zone": [f"z{each}" for each in zone],
        "shop": [f"s{each}" for each in shop],
        "day": list(map(date.fromordinal, day)),
        "y": rng.gamma(20, np.exp(linear)),
    }


CASES = {
    "plain": {},
    "auto": {"term": ("auto",), "loss": "gamma"},
    "named": {"term": ("log(size)", "age^2", "age*zone", "weekday(day)", "curve(age)*size"), "log_target": True},
    "logit": {"term": ("curve(age)", "zone*size"), "loss": "logistic"},
}


@cache
def fitted(case):
    columns = table()
    if case == "logit":
        columns["y"] = (columns["y"] > 25) * 1.0
    if case != "auto":
        del columns["shop"]
    return columns, fit_of(columns, "y", test_size=0, **CASES[case])


def number(value):
    value = date.fromisoformat(value[:10]).toordinal() + fraction(value) if "-" in str(value)[1:5] else value
    return value.toordinal() if isinstance(value, date) else float(value)


def fraction(moment):
    return np.dot([float(each) for each in (moment[11:] or "0:0:0").split(":")], [1 / 24, 1 / 1440, 1 / 86_400])


def share(row, feature, rule, value, values):
    """How much of a line's effect applies to the row, along one side of its table."""
    if not feature:
        return 1.0
    cell = f"{row['day']:%A}" if feature == "weekday(day)" else row[feature]
    if rule == "level":
        return float(cell == value)
    x, at = number(cell.isoformat() if isinstance(cell, date) else cell), number(value)
    if rule == "knot":
        knots = sorted(map(number, values))
        return np.interp(x, knots, np.equal(knots, at))
    if rule == "whole number":
        return float(x // 1 == at)
    return np.log(x / at) if rule == "per log" else (x - at) ** int(rule.partition("^")[2] or 1)


def by_spreadsheet(lines, row):
    base, *lines = lines
    limits = {line["rule"]: float(line["value"]) for line in lines if line["rule"] in ("floor", "ceiling")}
    groups, total = defaultdict(list), float(base["effect"])
    for line in lines[len(limits) :]:
        groups[line["feature"], line["rule"], line["feature_2"], line["rule_2"]].append(line)
    for (first, rule, second, rule_2), group in groups.items():
        values, values_2 = ({line[name] for line in group} for name in ("value", "value_2"))
        for line in group:
            shares = (
                share(row, first, rule, line["value"], values),
                share(row, second, rule_2, line["value_2"], values_2),
            )
            total += float(line["effect"]) * shares[0] * shares[1]
    total = {"identity": total, "log": np.exp(min(total, 99)), "logit": 1 / (1 + np.exp(-total))}[base["value"]]
    return np.clip(total, limits.get("floor", -np.inf), limits.get("ceiling", np.inf))


@pytest.mark.parametrize("case", CASES)
def test_a_spreadsheet_reproduces_the_predictions(case):
    columns, fit = fitted(case)
    columns = {name: list(values[:6]) for name, values in columns.items()}
    columns["age"][0] = 95.0
    lines = list(csv.DictReader(io.StringIO(effects_frame(fit).write_csv())))
    found = [by_spreadsheet(lines, {name: values[at] for name, values in columns.items()}) for at in range(6)]
    assert found == pytest.approx(fit.model.predict(rows_of(columns, fit.model.features)), rel=1e-8)


def test_a_spreadsheet_reproduces_a_forecast_of_several_series():
    rng, days = np.random.default_rng(0), np.tile(np.arange(738_000, 738_140), 2)
    sales = np.repeat([50, 500], 140) * (1 + 0.3 * (days % 7 == 5)) * rng.lognormal(0, 0.03, 280)
    columns = {"day": list(map(date.fromordinal, days)), "shop": ["a"] * 140 + ["b"] * 140, "y": sales}
    fit = fit_of(columns, "y", term=("auto",))
    ahead = {"day": [date.fromordinal(738_141), date.fromordinal(738_146)], "shop": ["a", "b"]}
    lines = list(csv.DictReader(io.StringIO(effects_frame(fit).write_csv())))
    found = [by_spreadsheet(lines, {"day": day, "shop": shop}) for day, shop in zip(*ahead.values(), strict=True)]
    assert fit.model.encoder.members
    assert found == pytest.approx(fit.model.predict(rows_of(ahead, fit.model.features)), rel=1e-6)


def test_each_table_counts_every_row_once():
    columns, fit = fitted("auto")
    frame = effects_frame(fit)
    totals = {key: part["rows"].sum() for key, part in frame.group_by("feature", "feature_2")}
    assert [totals[key] for key in [("age", None), ("shop", None), ("age", "zone")]] == [1500] * 3
    zones = frame.filter(feature="zone", value="z1").drop_nulls("factor").row(0, named=True)
    assert (zones["rows"], zones["factor"]) == (columns["zone"].count("z1"), pytest.approx(np.exp(zones["effect"])))
    assert effects_frame(replace(fit, cell_rows={})).filter(feature="age")["rows"].is_null().all()


def test_a_reference_level_has_no_effect_and_the_others_their_coefficients():
    fit = fitted("plain")[1]
    zones = effects_frame(fit).filter(feature="zone")
    assert zones["effect"].to_list() == pytest.approx([0, *(fit.record.coefficients[f"zone=z{at}"] for at in (1, 2))])
    assert effect_table(fit) is None


def test_the_summary_lists_knots_and_sums_up_pairs():
    labels = [row.cells[0] for row in effect_table(fitted("auto")[1]).rows]
    assert "age" in labels
    assert any(label.startswith("age with zone") for label in labels)
    assert not any("curve(" in label for label in labels)


def test_a_new_label_has_one_line():
    labels = [f"s{at % 40 if at % 5 else at}" for at in range(400)]
    fit = fit_of({"shop": labels, "y": np.random.default_rng(0).normal(size=400)}, "y")
    assert [value for value in effects_frame(fit)["value"] if value[0] == "("] == ["(other)"]


def test_a_cycle_for_each_of_many_levels_leaves_the_date_its_own_shape():
    fit = fit_of(table(), "y", term=("auto", "weekday(day)*shop"), test_size=0)
    assert [Grid.of_part(fit, part).name for part in fit.model.encoder.fixed.parts][-1] == "day"
