"""Fitline, FastAPI and MLServer, each serving the same model, and the requests that each is sent."""

import csv
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import processes
from benchmarks.environments import OURS, PEERS, call, kept, peer
from benchmarks.load import Load, Server
from benchmarks.plan import Plan
from scripts.servers import FITLINE, ROOT, free_port

DIABETES = ROOT / "fitline" / "data" / "diabetes.csv"
BATCH_ROWS = 1000
MODEL = "model-0"
ARROW = "application/vnd.apache.arrow.stream"


@dataclass(frozen=True)
class Sample:
    """A store whose models were trained on a CSV, and a batch of that CSV's rows."""

    store: Path
    target: str
    rows: list[dict[str, float | str]]
    expected: list[float]  # Worked out apart from the server, so that it does not vouch for itself.

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0])

    @property
    def lists(self) -> list[list[float | str]]:
        return [list(row.values()) for row in self.rows]


def _evaluate(record: dict[str, Any], row: dict[str, float | str]) -> float:
    slopes = record["coefficients"]
    return record["intercept"] + sum(
        slopes.get(f"{name}={value}", 0) if isinstance(value, str) else slopes[name] * value
        for name, value in row.items()
    )


def sample_of(plan: Plan, source: Path = DIABETES, models: int = 1, versions: int = 1) -> Sample:
    """The CSV's last column is the target."""
    with source.open(newline="") as file:
        lines = list(islice(cycle(csv.DictReader(file)), BATCH_ROWS))
    *_, target = lines[0]
    sizes = {"models": models, "versions": versions}
    store = kept(
        plan.folder / "stores" / f"{source.stem}-{models}x{versions}",
        lambda path: call(OURS, "stores.fill", path=path, source=source, target=target, **sizes),
    )
    record = json.loads(subprocess.check_output([FITLINE, "models", f"{MODEL}:1", "--json", "--store", store]))
    kinds = {each["name"]: float if each["kind"] == "number" else str for each in record["features"]}
    rows = [{name: kind(line[name]) for name, kind in kinds.items()} for line in lines]
    return Sample(store, target, rows, [_evaluate(record, row) for row in rows])


def trained_sample(folder: str, source: Path, *options: str) -> Sample:
    """For a CSV whose target is y. `fitline predict` gives the answers to expect."""
    processes.run_fitline(folder, "train", source, "--target", "y", "--name", MODEL, *options)
    with source.open() as file:
        (head := Path(folder, "head.csv")).write_text("".join(islice(file, BATCH_ROWS + 1)))
    lines = list(csv.DictReader(processes.run_fitline(folder, "predict", MODEL, head).output.splitlines()))
    expected = [float(line.pop("prediction")) for line in lines]
    rows: list[dict[str, float | str]] = [
        {
            name: cell if name in ("id", "customer", "product") else float(cell)
            for name, cell in line.items()
            if name != "y"
        }
        for line in lines
    ]
    return Sample(Path(folder, "store"), "y", rows, expected)


def _compact(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _predict(name: str, sample: Sample, rows: Sequence[object], **more: object) -> Load:
    body = _compact({"model": MODEL, "rows": rows, **more})
    return Load(name, "/predict", body, sample.expected[: len(rows)], lambda raw: json.loads(raw)["predictions"])


def one_row(sample: Sample) -> Load:
    return _predict("one", sample, sample.rows[:1])


def named_rows(sample: Sample) -> Load:
    return _predict("named", sample, sample.rows)


def respelt_rows(sample: Sample) -> tuple[Load, Load]:
    return (
        _predict("strings", sample, [{name: str(value) for name, value in row.items()} for row in sample.rows]),
        _predict("case", sample, [{name.swapcase(): value for name, value in row.items()} for row in sample.rows]),
    )


def csv_row(sample: Sample) -> Load:
    """One row, sent and answered in CSV."""

    def predictions(raw: bytes) -> list[float]:
        return [float(line["prediction"]) for line in csv.DictReader(raw.decode().splitlines())]

    body = "".join(",".join(map(str, line)) + "\n" for line in (sample.columns, sample.lists[0])).encode()
    return Load("csv", f"/predict?model={MODEL}", body, sample.expected[:1], predictions, 16, "text/csv", "text/csv")


def listed_rows(sample: Sample) -> Load:
    return _predict("lists", sample, sample.lists, columns=sample.columns)


def arrow_rows(plan: Plan, sample: Sample) -> Load:
    path = plan.folder / "rows.arrows"
    call(OURS, "tables.write_arrow", path=path, source=DIABETES, rows=BATCH_ROWS, target=sample.target)

    def predictions(raw: bytes) -> list[float]:
        path.write_bytes(raw)
        return call(OURS, "tables.read_arrow", path=path)

    body = path.read_bytes()
    return Load("arrow", f"/predict?model={MODEL}", body, sample.expected, predictions, media_type=ARROW, accept=ARROW)


def alone(load: Load) -> Load:
    return replace(load, name="alone", connections=1)


def fitline(sample: Sample, *loads: Load) -> Server:
    command = [FITLINE, "serve", "--store", sample.store, "--workers", 1, "--no-trainer"]
    return Server("Fitline", lambda port: [*command, "--port", port], loads)


def _peer_model(plan: Plan, name: str) -> Path:
    path = plan.folder / name / "model.joblib"
    path.parent.mkdir(exist_ok=True)
    call(peer(name), "peer_models.write", path=path, source=DIABETES)
    return path


def fastapi(plan: Plan, sample: Sample) -> Server:
    command = [peer("fastapi") / "uvicorn", "fastapi_app:app", "--app-dir", PEERS, "--no-access-log"]
    return Server(
        "FastAPI",
        lambda port: [*command, "--host", "127.0.0.1", "--port", port],
        [one_row(sample), alone(one_row(sample)), named_rows(sample)],
        {"FEATURES": ",".join(sample.columns), "MODEL": str(_peer_model(plan, "fastapi"))},
    )


def _infer(name: str, sample: Sample, count: int) -> Load:
    data = [value for row in sample.lists[:count] for value in row]  # Flat is the form it reads fastest.
    tensor = {"name": "x", "shape": [count, len(sample.columns)], "datatype": "FP64", "data": data}
    return Load(
        name,
        f"/v2/models/{MODEL}/infer",
        _compact({"inputs": [tensor]}),
        sample.expected[:count],
        lambda raw: json.loads(raw)["outputs"][0]["data"],
    )


def mlserver(plan: Plan, sample: Sample) -> Server:
    model = _peer_model(plan, "mlserver")
    described = {"name": MODEL, "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": str(model)}}
    model.with_name("model-settings.json").write_text(json.dumps(described))

    def command(port: int) -> list[object]:
        ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
        model.with_name("settings.json").write_text(json.dumps(settings))
        return [peer("mlserver") / "mlserver", "start", model.parent]

    one = _infer("one", sample, 1)
    return Server("MLServer", command, [one, alone(one), _infer("lists", sample, BATCH_ROWS)])
