import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline_models.model.recipe import OPTIONS, flag


def write_random(path, columns, rows=200, slopes=None):
    draw = np.random.default_rng(0)
    x = draw.normal(size=(rows, len(columns)))
    y = x @ (np.arange(len(columns)) if slopes is None else slopes) + draw.normal(size=rows)
    pl.DataFrame({**dict(zip(columns, x.T, strict=True)), "y": y}).write_csv(path)


def printed_commands(text):
    return [line.strip().removeprefix("fitline ") for line in text.splitlines() if line.startswith("  fitline ")]


@pytest.mark.on_both_stores
def test_the_summary_tells_the_record_within_80_columns(fitline):
    ran = fitline("train homes.csv --target price")
    record, whole = fitline("models homes:1 --json").json, fitline("models homes:1").prose

    assert ran.prose.startswith("homes:1 is live. It predicts price from 4 features, fitted to 240 rows. A close fit")
    assert f"+ {record['coefficients']['area']:,.6g} × area" in ran.prose
    for rows, label in (("train", "Training rows"), ("test", "Held-out rows"), ("latest", "Latest rows")):
        assert f"{label} {record['metrics'][rows]['r2']:z.3f} {record['metrics'][rows]['rmse']:,.0f}" in whole
    assert "area 2,632 2,496 to 2,769 <0.001 0.86 0.85" in ran.prose
    assert "For sold, use the number of days since 1970-01-01." in whole
    assert "missing_values" in ran.out
    assert len(ran.out.splitlines()) <= 32
    assert max(map(len, ran.out.splitlines())) <= 80
    assert ran.err == ""


@pytest.mark.on_both_stores
def test_json_is_the_stored_record(fitline, homes):
    assert (homes["model"], homes["version"], homes["live"]) == ("homes", 1, True)
    assert homes == fitline("models homes:1 --json").json


def test_help_offers_every_recipe_option(fitline):
    words = fitline("train --help").out.split()
    assert [name for name in OPTIONS if flag(name) not in words] == []


@pytest.mark.on_both_stores
def test_options_reach_the_recipe(fitline):
    options = "--exclude sold --exclude rooms --l2 0.5 --degree 2 --log-target --test-size 0 --na -999"
    recipe = fitline(f"train homes.csv --target price --json {options}").json["recipe"]
    expected = {"exclude": ["sold", "rooms"], "l2": 0.5, "degree": 2, "log_target": True, "test_size": 0}
    assert recipe.items() >= {**expected, "na": ["-999"]}.items()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--target price --test-size 2", "--test-size: "),
        ("--target price --l1 lots", "--l1: Must be a number or auto."),
        ("--target price --l2 nan", "--l2: "),
        ("--target price --loss cubic", "--loss: "),
        ("--target price --learning-rate 0.1", "Error: --learning-rate is for the textbook methods"),
        ("--target prise", '"price"'),
        ("--target price --name ../up", "cannot be a model's name"),
        ("--target price --optimizer batch --learning-rate 50", "rate"),
        ("", "--target"),
    ],
)
@pytest.mark.on_both_stores
def test_wrong_options_store_nothing(fitline, options, said):
    ran = fitline(f"train homes.csv --json {options}", code=2)
    assert said in ran.err
    assert ran.out == ""
    assert fitline("models --json").json == {"models": []}


@pytest.mark.on_both_stores
def test_log_every_prints_the_textbook_steps_beside_the_json(fitline):
    Path("five.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n")
    options = "--optimizer batch --learning-rate 0.01 --init-weight 1 --no-scale --test-size 0 --epochs 100"
    ran = fitline(f"train five.csv --target y {options} --log-every 50 --json")
    *_, middle, last = [line.split() for line in ran.err.splitlines()]
    assert (middle[:2], last[:2]) == (["epoch", "50"], ["epoch", "100"])
    assert (float(last[5]), float(last[7])) == pytest.approx((0.387911, 1.101919), abs=1e-6)
    assert ran.json["training"]["converged"] is False


def test_it_says_what_auto_chose_and_what_could_be_dropped(fitline):
    write_random("some.csv", ["idle", "strong"], slopes=[0, 5])
    assert "Cross-validation chose --degree 1." in fitline("train some.csv --target y --degree auto").prose
    assert 'The lasso gave no effect to "idle"' in fitline("train some.csv --target y --l1 0.5").prose


def test_300_terms_give_a_short_summary_and_a_command_for_the_rest(fitline):
    write_random("wide.csv", [f"x{index}" for index in range(300)], rows=900)
    ran = fitline("train wide.csv --target y")
    assert len(ran.out.splitlines()) < 70
    assert "+ 288 more terms" in ran.prose
    assert "× x1 " not in ran.prose
    everything = fitline(printed_commands(ran.out)[0]).out
    assert all(f"\nx{index} " in everything for index in range(300))


@pytest.mark.on_both_stores
def test_users_text_is_neither_markup_nor_an_escape(fitline):
    write_random("odd.csv", ["[/bold]", "[red]x", ":smile:", "a\x1b[2Jb", "long name " * 12])
    for ran in (fitline("train odd.csv --target y"), fitline("retrain odd odd.csv")):
        assert all(f"\n{name} " in ran.out for name in ("[/bold]", "[red]x", ":smile:", "a\\x1b[2Jb"))
        assert "\x1b" not in ran.out
        assert "…" not in ran.out.partition("Findings")[0]
    assert "\x1b" not in fitline("train 'no\x1b[2J.csv' --target y", code=2).err


def test_printed_commands_run_as_they_stand(fitline):
    name, store = "it's $(my) data.csv", "my store; really"
    Path(name).write_text(Path("homes.csv").read_text().replace(",", ";"))
    ran = fitline(shlex.join(["train", name, "--target", "price", "--delimiter", ";", "--store", store]))
    _, predict, _, serve = printed_commands(ran.out)
    assert len(fitline(predict).out.splitlines()) == 241
    assert shlex.split(serve) == ["serve", "--store", store]


def test_a_store_from_the_environment_is_used_and_not_repeated(fitline, monkeypatch):
    monkeypatch.setenv("FITLINE_STORE", "elsewhere")
    assert "--store" not in fitline("train homes.csv --target price").out
    assert Path("elsewhere").is_dir()


@pytest.mark.on_both_stores
def test_retrain_shows_old_beside_new(fitline, homes):
    pl.read_csv("homes.csv").with_columns(agent=pl.col("rooms") * 2).head(200).write_csv("more.csv")
    ran = fitline("retrain homes more.csv")
    area = fitline("models homes:2 --json").json["coefficients"]["area"]
    assert "Score Old (v1) New (v2)" in ran.prose
    assert "Rows 240 200" in ran.prose
    assert f"area 2,632 {area:,.0f} {area / homes['coefficients']['area'] - 1:+.1%}" in ran.prose
    assert 'New columns, left out: "agent"' in ran.prose


def test_retrain_says_when_a_category_is_measured_from_another_level(fitline, homes):
    assert "measured from" not in fitline("retrain homes homes.csv").prose
    pl.read_csv("homes.csv").filter(pl.col("city") != "Lisbon").write_csv("fewer.csv")
    assert '"city" is measured from "Lisbon" in one and "Madrid"' in fitline("retrain homes fewer.csv").prose


@pytest.mark.on_both_stores
def test_retrain_reads_a_file_that_is_laid_out_anew(fitline):
    fitline("train homes.csv --target price --delimiter , --encoding utf-8")
    pl.read_csv("homes.csv").write_csv("piped.csv", separator="|")
    fitline("retrain homes piped.csv", code=2)
    recipe = fitline("retrain homes piped.csv --delimiter '|' --json").json["recipe"]
    assert (recipe["delimiter"], recipe["encoding"]) == ("|", "utf-8")
    assert fitline("retrain homes homes.csv --delimiter '' --json").json["recipe"]["delimiter"] is None


def test_a_held_version_exits_3_with_the_command_that_promotes_it(fitline):
    fitline("train homes.csv --target price --store 'a b'")
    pl.read_csv("homes.csv").with_columns(pl.col("price").shuffle(1)).write_csv("shuffled.csv")
    ran = fitline("retrain homes shuffled.csv --json --store 'a b'", code=3)
    assert ran.json["live"] is False
    assert ran.json["held"] in ran.err
    assert ran.json["held"] in fitline("models homes --store 'a b'").prose
    assert fitline(*printed_commands(ran.err)).out == "homes:2 is live.\n"


@pytest.mark.on_both_stores
def test_a_held_retraining_exits_3(fitline, homes):
    pl.read_csv("homes.csv").with_columns(pl.col("price").shuffle(1)).write_csv("shuffled.csv")
    ran = fitline("retrain homes shuffled.csv", code=3)
    assert ran.out.startswith("homes:2 is not live.")
    assert fitline(*printed_commands(ran.err)).out == "homes:2 is live.\n"


@pytest.mark.on_both_stores
def test_promote_never_is_no_failure(fitline, homes):
    ran = fitline("train homes.csv --target price --promote never")
    assert ran.out.startswith("homes:2 is not live.")
    assert printed_commands(ran.out)[-1] == "promote homes:2"


def test_a_narrow_terminal_cuts_no_figure(fitline, homes, monkeypatch):
    def figures():
        return re.findall(r"\d[\d,.]*", fitline("models homes:1").out.partition("Score")[2])

    wide = figures()
    monkeypatch.setenv("COLUMNS", "40")
    assert figures() == wide


def test_large_offsets_and_narrow_intervals_keep_their_meaning(fitline):
    ticks = np.arange(200.0)
    noise = np.random.default_rng(0).normal(size=200)
    pl.DataFrame({"t": 1.7e12 + ticks, "y": 100 * ticks + noise}).write_csv("ticks.csv")
    ran = fitline("train ticks.csv --target y")
    low, high = re.search(r" t \S+ (\S+) to (\S+)", ran.prose.partition("Term")[2]).groups()
    assert float(low) < float(high)
    intercept, slope = re.search(r"y = (\S+) \+ (\S+) × t", ran.prose.replace(",", "")).groups()
    assert float(intercept) + float(slope) * (1.7e12 + 100) == pytest.approx(10_000, abs=0.3)


def test_the_summary_names_the_reference_level_the_weights_and_the_penalty(fitline):
    fitline("train homes.csv --target price --weight area --l2 0.5 --split last")
    prose = fitline("models homes:1").prose
    assert re.search(r"city [\d.]+ Lisbon reference Madrid", prose)
    assert "Rows are weighted by area." in prose
    assert "Penalised with --l2 0.5." in prose
    assert "Latest rows" not in prose
    assert "Rows are weighted by area, if they have it" in fitline("score homes homes.csv").prose
    assert "reference" not in fitline("train homes.csv --target price --name origin --no-intercept").prose


def test_a_lasso_that_drops_everything_does_not_advise_excluding_everything(fitline):
    assert "so the model is a constant. Try a lower --l1" in fitline("train homes.csv --target price --l1 1e9").prose
