"""Marked cells go in by upload. No route, page or log line may give one to a caller without the admin token."""

import io
import logging
import re
from itertools import product

from fitline_models.registry.jobs import Jobs
from fitline_models.registry.jobs.claims import claim_next
from fitline_trainer.jobs.job_process import run_job
from fitline_trainer.progress import Progress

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


def test_readers_see_no_training_cell(app, admin, client, store, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    jobs = Jobs(store)
    for lines in UPLOADS.values():
        admin.post("/jobs", data={"file": (io.BytesIO("\n".join(lines).encode()), "pay.csv"), "target": "salary"})
        run_job(jobs, claim_next(jobs).job, tmp_path, Progress())
    assert [job.state for job in jobs.list()] == ["succeeded", *["failed"] * 3, "succeeded"]
    assert [feature.name for feature in store.load("pay").fit.model.features] == ["years"]

    values = {"name": ["pay"], "number": [1, 2], "version": [1, 2], "job": [job.id for job in jobs.list()]}
    paths = {
        app.url_map.bind("").build(rule.endpoint, dict(zip(rule.arguments, chosen, strict=True))) + query
        for rule in app.url_map.iter_rules()
        if "GET" in rule.methods and not rule.rule.startswith("/docs")
        for chosen in product(*(values.get(argument, ()) for argument in rule.arguments))
        for query in ("", "?version=2", "?old=1&new=2")
    }

    def showing(caller):
        return {path.partition("?")[0] for path in paths if MARKS.search(caller.get(path, buffered=True).text)}

    assert showing(client) == set()
    assert {path.split("/")[1] for path in showing(admin)} == {"jobs", "console", "models"}
    assert not MARKS.search(caplog.text)
