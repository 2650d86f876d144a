import io

import pytest
from werkzeug.test import encode_multipart

from fitline_models.registry.claims import claim_next
from fitline_models.registry.jobs import Jobs
from fitline_service.app import create_app
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from fitline_trainer.jobs.job_process import run_job
from fitline_trainer.progress import Progress
from tests.support.serving import TOKEN


def served_version(client, **options):
    return client.post("/predict", json={"rows": [{"x": 1}], **options}).json.get("version")


def submit(client, file="homes.csv", content=b"x,y\n1,2\n", **form):
    return client.post("/jobs", data={"file": (io.BytesIO(content), file), **form})


def test_an_empty_store_is_served(client):
    assert client.get("/models").json == {"models": []}
    assert client.get("/readyz").status_code == client.get("/healthz").status_code == 200


def test_promote_roll_back_and_delete(lined, admin):
    assert admin.put("/models/line/live", json={"version": 1, "reason": "Safer."}).json["live_version"] == 1
    assert (served_version(admin), served_version(admin, version=2)) == (1, 2)
    assert admin.delete("/models/line/versions/1").status_code == 409
    assert admin.delete("/models/line/versions/2").status_code == 204
    assert served_version(admin, version=2) is None
    history = admin.post("/models/line/rollback").json["history"]
    assert [each["version"] for each in history[-2:]] == [1, 3]
    assert history[-2]["reason"] == "Safer."
    assert served_version(admin) == admin.get("/models").json["models"][0]["live_version"] == 3


def test_a_rollback_keeps_its_reason(lined, admin):
    assert admin.post("/models/line/rollback", json={"version": 1}).status_code == 422
    entry = admin.post("/models/line/rollback", json={"reason": "A bad feed."}).json["history"][-1]
    assert (entry["version"], entry["reason"]) == (2, "A bad feed.")


def test_a_repeated_rollback_that_names_its_version_goes_back_once(lined, admin):
    answers = [admin.post("/models/line/rollback", json={"from_version": 3}) for _ in range(2)]
    assert ([each.status_code for each in answers], served_version(admin)) == ([200, 409], 2)


def test_a_deleted_model_stops_answering_and_its_successor_is_not_taken_for_it(lined, admin, client):
    fit = lined.load("line", 1).fit
    assert (served_version(client), served_version(client, version=1)) == (3, 1)
    assert [each.delete("/models/line").status_code for each in (client, admin, admin)] == [401, 204, 404]
    assert served_version(client, model="line") is None
    lined.publish("line", fit)
    assert (served_version(client), served_version(client, version=1)) == (4, None)


def test_a_candidate_is_loaded_and_one_that_is_damaged_leaves_the_live_version_alone(lined, admin, app):
    cache = service_of(app).cache
    answer = admin.put("/models/line/candidate", json={"version": 1, "percent": 5})
    assert served_version(admin, version=3) == 3
    assert (answer.json["candidate"], cache.candidates["line"][1]) == ({"version": 1, "percent": 5}, 5)
    assert admin.put("/models/line/candidate", json={"version": 1, "percent": 101}).status_code == 422
    lined.set_candidate("line", 2)
    lined.objects.delete(f"models/line/fit-{lined.manifest('line', 2).fit_id}.json")
    assert (served_version(admin), cache.candidates) == (3, {})
    assert "candidate is not running" in admin.get("/models/line").json["error"]
    assert admin.delete("/models/line/candidate").json["candidate"] is None
    assert admin.get("/models").json["models"][0]["error"] is None


def test_only_the_admin_reads_why_a_job_failed(admin, client, store, tmp_path):
    job = submit(admin, content=b"Ada Secret,91000\nBo,52000\nCy,48000\n", target="salary").json["id"]
    run_job(jobs := Jobs(store), claim_next(jobs).job, tmp_path, Progress())
    for path in ("/jobs", f"/jobs/{job}"):
        assert "Ada Secret" in admin.get(path).text
        assert "admin token" in client.get(path).text
        assert "Secret" not in client.get(path).text


def test_a_table_sent_as_a_form_field_is_refused_with_the_fix(admin):
    boundary, body = encode_multipart({"file": "1,2\n" * 150_000})
    answer = admin.post("/jobs", data=body, content_type=f"multipart/form-data; boundary={boundary}")
    assert (answer.status_code, "as a file" in answer.json["detail"]) == (413, True)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("PUT", "/models/line/live", {"version": "1"}, 422),
        ("PUT", "/models/line/live", {"version": 9}, 404),
        ("PUT", "/models/line/live", None, 415),
        ("GET", "/models/%2e%2e", None, 404),
        ("GET", "/models/a%00b/versions/1", None, 404),
        ("GET", "/models/line/versions/0", None, 404),
        ("GET", "/models/line/versions/" + "9" * 5000, None, 404),
        ("GET", "/models//line", None, 404),
        ("GET", "/jobs/..", None, 404),
        ("GET", "/predict", None, 405),
        ("POST", "/jobs", {"target": "y"}, 415),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_are_problem_documents(lined, admin, method, path, body, status):
    answer = admin.open(path, method=method, json=body)
    assert (answer.status_code, answer.mimetype) == (status, "application/problem+json")


def test_a_job_is_queued_and_cancelled(admin, store):
    answer = submit(admin, "../../homes.csv", target="y", feature=["x", "z"], l2="auto", degree="")
    assert (answer.status_code, answer.json["state"], answer.json["model"]) == (202, "queued", "homes")
    assert admin.get(answer.location).json == answer.json == admin.get("/jobs").json["jobs"][0]
    assert admin.delete(answer.location).json["state"] == "cancelled"
    assert not list(store.folder.rglob("*.upload"))


@pytest.mark.parametrize(
    ("form", "field"),
    [
        ({}, "target"),
        ({"target": ["y", "x"]}, "target"),
        ({"target": "y", "degree": "0"}, "degree"),
        ({"target": "y", "name": "../up"}, "name"),
        ({"target": "y", "promote": "maybe"}, "promote"),
        ({"target": "y", "scheduler": "tcp://127.0.0.1:1"}, "scheduler"),
        ({"degree": "2", "retrain": "true"}, "degree"),
    ],
)
def test_a_wrong_recipe_is_refused_at_once(admin, form, field):
    assert submit(admin, **form).json["errors"][0]["field"] == field
    assert admin.get("/jobs").json == {"jobs": []}


def test_a_retraining_job_takes_its_files_own_options(lined, admin, tmp_path):
    table = "x|y\n" + "".join(f"{x}|{3 * x}\n" for x in range(20))
    answer = submit(admin, "line.csv", table.encode("utf-16-le"), retrain="true", encoding="utf-16-le")
    jobs = Jobs(lined)
    run_job(jobs, claim_next(jobs).job, tmp_path, Progress())
    assert admin.get(answer.location).json["version"] == 4
    assert lined.load("line", 4).fit.record.recipe.encoding == "utf-16-le"


def test_an_upload_has_its_own_limit(store):
    settings = Settings(
        store=store.location, host="127.0.0.1", token=TOKEN, max_body=100, max_upload=5000, access_log=False
    )
    admin = create_app(settings).test_client()
    admin.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
    assert submit(admin, content=b"1" * 4000, target="y").status_code == 202
    assert submit(admin, content=b"1" * 5001, target="y").status_code == 413


@pytest.mark.parametrize("path", ["/predict", "/score"])
def test_the_descriptions_examples_work(priced, client, path):
    body = client.get("/openapi.json").json["paths"][path]["post"]["requestBody"]["content"]
    assert client.post(path, json=body["application/json"]["example"]).status_code == 200


def test_the_explorer_loads_only_its_own_files(client):
    with client.get("/docs") as page:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        names = [part.partition('"')[0] for part in page.text.split('="docs/')[1:]]
    assert len(names) == 4
    for name in names:
        with client.get(f"/docs/{name}") as asset:
            assert asset.status_code == 200
