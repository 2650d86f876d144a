"""One-row requests that come together are answered as each would be alone."""

import weakref

import numpy as np
import pytest
from werkzeug.test import EnvironBuilder, run_wsgi_app

from fitline_models.inference.prediction import PredictOptions
from fitline_service.api.queues import Queue
from fitline_service.serving.inference import LoadedModel
from tests.support.building import fit_of

ODDITIES = [{}, {"city": "Paris"}, {"city": None}, {"area": None}, {"area": 9e9}, {"age": None}, {"city": " rome"}]


@pytest.fixture(scope="module")
def curved():
    rng = np.random.default_rng(0)
    area, age, oslo = rng.uniform(30, 150, 600), rng.uniform(0, 50, 600), rng.random(600) < 0.5
    price = 900 * np.sqrt(area) * (1 + oslo) + (age - 25) ** 2 + rng.normal(0, 20, 600)
    columns = {"area": area, "age": [None, *age[1:]], "city": np.where(oslo, "Oslo", "Rome").tolist(), "price": price}
    return fit_of(columns, "price", term=("auto",), id=("home",))


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("options", [{}, {"unknown": "average", "missing": "average"}, {"interval": 0.9}])
def test_each_gets_its_own_answer_whatever_the_others_send(store, curved, app, client, oddity, options):
    store.publish("price", curved)
    rng = np.random.default_rng(1)
    rows = [
        {"home": f"h{at}", "area": rng.uniform(30, 150), "age": rng.uniform(0, 50), "city": ("Oslo", "Rome")[at % 2]}
        for at in range(12)
    ]
    bodies = [{"rows": [row]} for row in rows]
    bodies[5] = {"rows": [rows[5] | oddity], **options}
    del bodies[7]["rows"][0]["home"]
    client.post("/predict", json={"rows": rows, **options})
    alone = [client.post("/predict", json=body) for body in bodies]
    assert alone[0].json["ids"] == ["h0"]

    environs = [EnvironBuilder("/predict", method="POST", json=body).get_environ() for body in bodies]
    assert {app.extensions["dispatcher"].queue_for(environ) for environ in environs} == {Queue.LOOP}
    for at in rng.permutation(len(bodies))[1:]:  # One client has left.
        content, status, _ = run_wsgi_app(app, environs[at])
        assert (status, b"".join(content)) == (alone[at].status, alone[at].data)


def test_a_replaced_version_is_freed_without_the_garbage_collector(lined):
    model = LoadedModel(lined.load("line"))
    asked = [model.batched(model.reader.read([{"x": x}]), PredictOptions()) for x in (1, 2)]
    assert [each().predictions[0] for each in asked] == pytest.approx([3, 6])
    held = weakref.ref(model)
    del model, asked
    assert held() is None
