"""Refused rows, blanks and ids get the same treatment in every format and protocol."""

import csv
import io

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from fitline_models.core.documents import ProblemDocument, as_json
from fitline_models.inference.answers import PredictAnswer
from fitline_service.api.answers import ARROW, CSV
from fitline_service.serving import inference
from tests.support.building import fit_of

COLUMNS = {"ref": ["a", "b", "007", None], "x": ["1", "oops", None, "4"]}
ROWS = [{"ref": ref, "x": x} for ref, x in zip(*COLUMNS.values(), strict=True)]
TABLE = "ref,x\na,1\nb,oops\n007,\n,4\n"
BOTH = {"on_error": "skip", "missing": "average"}


@pytest.fixture(scope="module")
def fit():
    """y = 2x, and the average x is 9.5."""
    return fit_of({"x": np.arange(20.0), "y": 2 * np.arange(20.0)}, "y", id=("ref",), test_size=0)


@pytest.fixture(autouse=True)
def _published(store, fit):
    store.publish("line", fit)


def arrow(columns):
    table, sink = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def requests(options):
    return {
        "objects": ("/predict", {"json": {"rows": ROWS, **options}}),
        "lists": ("/predict", {"json": {"columns": [*COLUMNS], "rows": [[*row.values()] for row in ROWS], **options}}),
        "csv": ("/predict", {"data": TABLE, "content_type": CSV, "query_string": options}),
        "arrow": ("/predict", {"data": arrow(COLUMNS), "content_type": ARROW, "query_string": options}),
        "mlflow": ("/invocations", {"json": {"dataframe_records": ROWS, "params": options}}),
        "mlflow csv": ("/invocations", {"data": TABLE, "content_type": CSV, "query_string": options}),
    }


@pytest.mark.parametrize("form", requests({}))
def test_good_rows_are_predicted(client, form):
    for options, third, refused in (({"on_error": "skip"}, None, [1, 2]), (BOTH, 19, [1])):
        path, how = requests(options)[form]
        answer = client.post(path, **how).json
        assert answer["predictions"] == pytest.approx([2, None, third, 8])
        assert [(each["row"], each["field"]) for each in answer["errors"]] == [(row, "x") for row in refused]
        assert answer["ids"] == COLUMNS["ref"]


@pytest.mark.parametrize("form", ["objects", "lists", "csv", "arrow"])
def test_by_default_one_problem_holds_every_fault_and_the_ways_out(client, form):
    path, how = requests({})[form]
    problem = client.post(path, **how).json
    assert ([each["row"] for each in problem["errors"]], problem["error_count"]) == ([1, 2], 2)
    assert {each["option"]: each["value"] for each in problem["remedies"]} == BOTH
    assert as_json(msgspec.convert(problem, ProblemDocument)) == problem


@pytest.mark.parametrize("form", ["objects", "csv", "arrow"])
def test_table_answers_hold_ids_and_errors(client, form):
    path, how = requests(BOTH)[form]
    as_arrow = pa.ipc.open_stream(client.post(path, **how, headers={"Accept": ARROW}).data).read_all().to_pylist()
    as_csv = list(csv.DictReader(io.StringIO(client.post(path, **how, headers={"Accept": CSV}).text)))
    for rows in (as_arrow, as_csv):
        assert [row["ref"] or None for row in rows] == COLUMNS["ref"]
        assert [float(row["prediction"] or 0) for row in rows] == pytest.approx([2, 0, 19, 8])
        assert ["oops" in (row["error"] or "") for row in rows] == [False, True, False, False]


def test_open_inference_has_outputs_for_them(client):
    inputs = [{"name": name, "shape": [4], "datatype": "BYTES", "data": data} for name, data in COLUMNS.items()]
    answer = client.post("/v2/models/line/infer", json={"inputs": inputs, "parameters": BOTH}).json
    outputs = {each["name"]: each["data"] for each in answer["outputs"]}
    assert outputs["prediction"] == pytest.approx([2, None, 19, 8])
    assert outputs["id"] == ["a", "b", "007", ""]
    assert [bool(each) for each in outputs["error"]] == [False, True, False, False]
    refusal = client.post("/v2/models/line/infer", json={"inputs": inputs}).json["error"]
    assert (refusal.count("row 1"), refusal.count("row 2")) == (1, 1)


def test_a_clean_table_keeps_its_ids(client):
    for body, kind in (("x,ref\n1,7\n", CSV), ('"x",ref\n1,7\n', CSV), (arrow({"x": [1.0], "ref": ["7"]}), ARROW)):
        assert client.post("/predict", data=body, content_type=kind).json["ids"] == ["7"]


def test_an_arrow_answers_ids_are_text_even_if_none_came(client):
    answer = client.post("/predict", json={"rows": [{"x": 1}]}, headers={"Accept": ARROW})
    assert pa.ipc.open_stream(answer.data).schema.field("ref").type == pa.large_string()


def test_an_answer_with_nulls_fits_its_description(client):
    answer = client.post("/predict", json={"rows": ROWS, "interval": 0.9, "explain": True, **BOTH}).json
    assert (answer["lower"][1], answer["contributions"][1]) == (None, None)
    assert as_json(msgspec.convert(answer, PredictAnswer)) == answer


def test_a_score_has_bias_coverage_and_errors(client):
    rows, options = [{"x": 1, "y": 5}, {"x": "oops", "y": 1}, {"x": 2, "y": 9}], {"on_error": "skip", "interval": 0.9}
    from_json = client.post("/score", json={"rows": rows, **options}).json
    as_csv = client.post("/score", data="x,y\n1,5\noops,1\n2,9\n", content_type=CSV, query_string=options).json
    for score in (from_json, as_csv):
        assert (score["rows"], score["bias"], score["coverage"]) == (2, pytest.approx(-4), 0)
        assert [each["row"] for each in score["errors"]] == [1]


def test_a_semicolon_table_returns_as_it_came_unless_asked_plain(client):
    how = {"data": "ref;x\na;1,25\n", "content_type": CSV, "headers": {"Accept": CSV}}
    assert client.post("/predict", **how).text.startswith("ref;x;prediction\na;1,25;2,")
    assert client.post("/predict?plain_csv=true", **how).text.startswith("ref,x,prediction\n")


def test_short_rows_cannot_buy_endless_messages(client, monkeypatch):
    monkeypatch.setattr(inference, "MAX_SKIPPED", 3)
    statuses = [client.post("/predict", json={"rows": [{}] * count, **BOTH}).status_code for count in (3, 4)]
    assert statuses == [200, 413]
