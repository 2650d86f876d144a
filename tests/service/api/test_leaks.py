"""Marked cells go in by upload. No route, page or log line may give one to a caller without the admin token."""

import io
import logging
import re
from datetime import date, timedelta
from functools import partial
from itertools import compress, product

import numpy as np

from fitline_models.registry.claims import claim_next
from fitline_models.registry.jobs import Jobs
from fitline_trainer.jobs.job_process import run_job
from fitline_trainer.progress import Progress
from fitline_trainer.release.forecasts import forecasts_apart
from tests.support.building import fit_of

MARKS = re.compile(r"Marked|(?<![0-9.])77,?123\b")  # Every name, and a salary that is no extreme.
ROWS = [
    f"Marked{chr(97 + row)} Person,{row % 7},{77123 if row == 9 else 50000 + 9000 * (row % 7) + 13 * row}"
    for row in range(20)
]
UPLOADS = {
    "sound": ["name,years,salary", *ROWS],
    "no header": ROWS,
    "a bad cell": ["name,years,salary", *ROWS, "Someone,3,Marked down"],
    "a long row": ["name,years,salary", *ROWS, "Marked,3,4,Marked"],
    "held": ["name,years,salary", *ROWS[7:12]],
}


def showing(app, caller, **values):
    """The paths of every GET route that give a mark to this caller."""
    values |= dict.fromkeys(["number", "version", "first", "second"], (1, 2))
    paths = {
        rule.build(dict(zip(rule.arguments, chosen, strict=True)))[1] + query
        for rule in app.url_map.iter_rules()
        if "GET" in rule.methods and not rule.rule.startswith("/docs")
        for chosen in product(*(values.get(argument, ()) for argument in rule.arguments))
        for query in ("", "?version=2")
    }
    replies = {path: caller.get(path, buffered=True) for path in paths}
    assert [path for path, reply in replies.items() if reply.status_code >= 500] == []
    return {path.partition("?")[0] for path, reply in replies.items() if MARKS.search(reply.text)}


def test_readers_see_no_training_cell(app, admin, client, store, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    jobs = Jobs(store)
    for lines in UPLOADS.values():
        admin.post("/jobs", data={"file": (io.BytesIO("\n".join(lines).encode()), "pay.csv"), "target": "salary"})
        run_job(jobs, claim_next(jobs).job, tmp_path, Progress())
    assert [job.state for job in jobs.list()] == ["succeeded", *["failed"] * 3, "succeeded"]
    assert [feature.name for feature in store.load("pay").fit.model.features] == ["years"]

    shown = partial(showing, app, name=["pay"], job=[job.id for job in jobs.list()])
    assert shown(client) == set()
    assert {path.split("/")[1] for path in shown(admin)} == {"jobs", "console", "models"}
    assert not MARKS.search(caplog.text)


def test_readers_cannot_list_the_labels_of_a_category_with_many_levels(app, admin, client, store):
    rng = np.random.default_rng(0)
    who = np.arange(1200) % 150
    table = {"customer": [f"Marked{each}" for each in who], "x": rng.random(1200)}
    fit = fit_of(table | {"y": rng.normal(size=150)[who] + table["x"] + rng.normal(0, 0.3, 1200)}, "y", term=("auto",))
    store.publish("sales", fit)
    store.publish("sales", fit, live=False)
    admin.post("/predict", json={"rows": [{"customer": "Marked7", "x": 0.5}] * 2000})  # So that it has drifted.
    assert showing(app, client, name=["sales"]) == set()
    assert showing(app, admin, name=["sales"])
    for label, path in product(["Marke", "", None, [1]], ["/predict", "/score", "/console/predict"]):
        assert not MARKS.search(client.post(path, json={"rows": [{"customer": label, "x": 1, "y": 1}]}).text)
    example = client.get("/openapi.json").json["paths"]["/predict"]["post"]["requestBody"]["content"]
    assert client.post("/predict", json=example["application/json"]["example"]).status_code == 200


def test_readers_forecast_only_the_series_that_they_name_among_many(app, admin, client, store):
    cells = [(who, day) for day in range(40) for who in range(120) if who or day < 20]  # The first one has ended.
    who, day = np.array(cells).T
    table = {"day": [date(2026, 1, 1) + timedelta(int(each)) for each in day], "who": [f"Marked{at}" for at in who]}
    table["y"] = who + day % 7 + np.sin(who * day)
    store.publish("sales", fit := fit_of(table, "y", term=("auto",)))
    fewer = fit_of({name: list(compress(cells, who < 110)) for name, cells in table.items()}, "y", term=("auto",))
    assert forecasts_apart(fit, fewer) == "Its table has no row of 10 of the live version's 119 series."

    def ask(caller, **scope):
        reply = caller.post("/forecast", json={"periods": 1, **scope})
        return reply.status_code, len(set(re.findall(r"Marked\d+", reply.text)))

    assert ask(admin) == (200, 120)
    assert ask(client) == ask(client, total_by=["WHO"]) == (403, 0)
    assert (ask(client, total_by=[]), ask(client, where={"who": "Marke"})) == ((200, 0), (422, 0))
    assert ask(client, where={"who": ["Marked1", "Marked2"]}) == (200, 2)
    assert showing(app, client, name=["sales"]) == set()
