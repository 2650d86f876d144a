"""A client that openapi-python-client writes from /openapi.json does a model's whole round."""

import importlib
import io
import subprocess
import sys

import pytest

from tests.support.serving import TOKEN, eventually, serving

pytestmark = pytest.mark.slow


def test_it_uploads_retrains_predicts_and_scores(store, tmp_path, monkeypatch):
    with serving(store, trainer=True) as server:
        (tmp_path / "openapi.json").write_bytes(server.request("GET", "/openapi.json").body)
        (tmp_path / "config.json").write_text('{"post_hooks": []}')
        command = [sys.executable, "-m", "openapi_python_client", "generate", "--path", "openapi.json"]
        command += ["--config", "config.json", "--meta", "none", "--output-path", "generated"]
        generating = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "will not be generated" not in generating.stdout + generating.stderr
        monkeypatch.syspath_prepend(tmp_path)
        models, types = (importlib.import_module(f"generated.{name}") for name in ("models", "types"))
        client = importlib.import_module("generated").AuthenticatedClient(
            server.url, TOKEN, httpx_args={"trust_env": False}, raise_on_unexpected_status=True
        )

        def call(operation, *path, **more):
            return importlib.import_module(f"generated.api.{operation}").sync(*path, client=client, **more)

        def train(rows, **form):
            table = "x,y\n" + "".join(f"{x * 7 % 31 / 2},{x * 7 % 31}\n" for x in range(rows))
            file = types.File(io.BytesIO(table.encode()), "line.csv", "text/csv")
            job = call("jobs.submit_job", body=models.JobForm(file=file, **form))
            eventually(lambda: call("jobs.show_job", job.id).ended_at)
            return call("jobs.show_job", job.id).version

        with client:
            assert (train(25, target="y"), train(30, retrain=True)) == (1, 2)
            assert call("models.show_version", "line", 2).target == "y"
            asked = {"version": 2, "on_error": "skip", "rows": [{"x": 4}, {"x": "four"}]}
            answer = call("predicting.predict", body=models.PredictRequest.from_dict(asked))
            assert (answer.predictions, answer.errors[0].row) == ([pytest.approx(8), None], 1)
            asked = {"columns": ["x", "y"], "rows": [[1, 3]]}
            assert call("predicting.score", body=models.ScoreRequest.from_dict(asked)).bias == pytest.approx(-1)
            assert call("models.list_models").models[0].name == "line"
