"""Wrote this folder from made-up data, when run in it by Fitline 0.2.0. Do not run it with any other release."""

import json
import os
import subprocess
import sys
import time
import warnings
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import requests

import fitline

os.environ.update(FITLINE_STORE="store", FITLINE_TOKEN="a-token-for-this-script")
warnings.simplefilter("ignore")
random = np.random.default_rng(2)


def homes(rows, first_id=0, larger=0):
    area, age = random.uniform(30, 200, rows).round() + larger, random.uniform(0, 80, rows).round()
    city = random.choice(["Oslo", "Rome", "Graz"], rows)
    price = 300 + 90 * np.sin(area / 25) + area - age + (city == "Rome") * 3 * age + random.normal(0, 8, rows)
    sold = [str(date(2024, 1, 1) + timedelta(int(days))) for days in random.integers(0, 700, rows)]
    floor = [None if random.random() < 0.1 else int(each) for each in random.integers(0, 6, rows)]
    price += 60 * np.array([each is None for each in floor])
    table = {
        "twice": 2 * area,
        "ref": np.arange(rows) + first_id,
        "area": area,
        "age": age,
        "city": city,
        "sold": sold,
        "floor": floor,
    }
    return pl.DataFrame({**table, "price": price.round(1), "visits": random.poisson(np.exp(area / 100 - age / 80))})


def daily(days=760):
    t = np.arange(days)
    level = 200 + 0.1 * t + 30 * np.sin(t * 2 * np.pi / 365.25) + 40 * (t % 7 > 4) + random.normal(0, 5, days)
    return pl.DataFrame({"date": [str(date(2023, 1, 2) + timedelta(int(each))) for each in t], "sales": level.round()})


def monthly():
    rows = [
        (f"{2020 + t // 12}-{t % 12 + 1:02}-01", shop, round(size * (1 + t / 90) * random.normal(cycle, 0.02)))
        for shop, size in (("north", 900), ("south", 400), ("west", 150))
        for t in range(48)
        for cycle in [1 + 0.25 * np.sin(t * np.pi / 6)]
    ]
    return pl.DataFrame(rows, ["month", "shop", "sales"], orient="row")


def run(line):
    subprocess.run([sys.executable, "-m", "fitline", *line.split()], check=True, stdout=subprocess.DEVNULL)


homes(400).write_csv("homes.csv")
daily().write_csv("daily.csv")
monthly().write_csv("monthly.csv")
three = "--feature area --feature age --feature city"
for line in (
    f"homes.csv --target price --name auto {three} --feature floor --term auto",
    f"homes.csv --target price --name named {three} --feature sold --term curve(area) --term log(area) --term age^2 "
    "--term age*city --term weekday(sold) --term month(sold) --reference city=Rome",
    f"homes.csv --target price --name monotone {three} --term auto --increasing area --decreasing age",
    f"homes.csv --target visits --name poisson {three} --loss poisson",
    f"homes.csv --target price --name redundant {three} --feature twice --log-target",
    f"homes.csv --target price --name quantile {three} --term auto --loss quantile --quantile 0.9",
    "daily.csv --target sales --term auto",
    "monthly.csv --target sales --term auto",
    "homes.csv --target price --name watched --id ref --feature area",
    f"homes.csv --target price --name watched --id ref {three} --term age*city --promote never",
):
    run(f"train {line}")
run("candidate watched:2")

rows = homes(4).drop("ref", "price", "visits").to_dicts()
questions = dict.fromkeys(("auto", "named", "monotone", "poisson", "redundant", "quantile", "watched"), rows)
questions["daily"] = [{"date": each} for each in ("2023-06-03", "2025-02-05", "2026-01-01")]
questions["monthly"] = [{"month": each, "shop": "south"} for each in ("2021-03-01", "2024-02-01", "2025-07-01")]
expected = {"models": {}}
for name, rows in questions.items():
    model = fitline.load(name)
    rows = [{key: row[key] for key in model.features} for row in rows]
    answers = {"predict": model.predict(rows, interval=None if name == "quantile" else 0.8, explain=True)}
    if name in ("daily", "monthly"):
        answers["forecast"] = model.forecast(5, interval=0.8, explain=True)
    kept = ("lower", "upper", "base", "contributions", "dates", "series")
    expected["models"][name] = {"rows": rows, "record": model.record} | {
        how: {"predictions": list(answer), **{key: getattr(answer, key) for key in kept}}
        for how, answer in answers.items()
    }

later, url = homes(150, first_id=1000, larger=60), "http://127.0.0.1:8742"
session = requests.Session()
session.headers["Authorization"] = f"Bearer {os.environ['FITLINE_TOKEN']}"
command = [sys.executable, "-m", "fitline", "serve", "--port", "8742", "--workers", "1", "--no-trainer"]
with subprocess.Popen(command) as server:
    try:
        time.sleep(15)
        asked = later.select("ref", "area", "age", "city").to_dicts()
        session.post(f"{url}/predict", json={"model": "watched", "rows": asked}).raise_for_status()
        time.sleep(6)
        known = later.select("ref", "price").head(120).to_dicts() + [{"ref": 5000, "price": 1.0}]  # noqa: RUF005
        session.post(f"{url}/models/watched/actuals", json={"rows": known}).raise_for_status()
        time.sleep(6)
        form, table = {"target": "price", "name": "queued"}, homes(60).select("area", "price").write_csv()
        session.post(f"{url}/jobs", data=form, files={"file": ("queued.csv", table)}).raise_for_status()
        paths = ("/jobs", "/models", "/models/watched", "/models/watched/accuracy", "/models/watched/drift")
        expected["routes"] = {path: session.get(url + path).json() for path in paths}
    finally:
        server.terminate()
Path("expected.json").write_text(json.dumps({"at": time.time(), **expected}) + "\n")
