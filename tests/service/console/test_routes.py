import io
import subprocess
import sys

import pytest

from fitline_service.app import create_app
from fitline_service.settings import Settings
from tests.support.building import fit_of, write_csv
from tests.support.serving import TOKEN

READ_TOKEN = "a-read-token-for-the-tests"
VERSION = "/models/price/versions/1"
PAGES = ["/", "/train?name=price", "/models/price", "/models/price/versions", "/models/price/compare/1/2"]
PAGES += [VERSION, f"{VERSION}/predict", f"{VERSION}/drift"]


@pytest.fixture
def price(store, homes):
    columns = {"area": homes["area"], "price": homes["price"]}
    store.publish("price", fit_of(columns, "price"))
    store.publish("price", fit_of(columns, "price", test_size=0, log_target=True))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_an_empty_store_shows_how_to_begin(client):
    assert "Train your first model" in client.get("/console/pages/").text


@pytest.mark.usefixtures("price")
def test_a_closed_server_shows_only_the_empty_shell(store):
    settings = Settings(store=store.location, token=TOKEN, read_token=READ_TOKEN, access_log=False, host="127.0.0.1")
    client = create_app(settings).test_client()
    with client.get("/") as shell:
        assert shell.status_code == 200
        assert "default-src 'none'" in shell.headers["Content-Security-Policy"]
        assert "unsafe" not in shell.headers["Content-Security-Policy"]
    for path in [*(f"/console/pages{page}" for page in PAGES), f"/console{VERSION}/report"]:
        assert client.get(path).status_code == 401
        answer = client.get(path, headers=bearer(READ_TOKEN))
        assert (answer.status_code, answer.headers["Cache-Control"]) == (200, "no-store")
        assert "Set-Cookie" not in answer.headers
    assert client.post("/console/predictions").status_code == 401
    assert client.post("/console/columns", headers=bearer(READ_TOKEN)).status_code == 403
    roles = [client.get("/console/access", headers=bearer(each)).json["role"] for each in (TOKEN, READ_TOKEN, "x")]
    assert roles == ["admin", "reader", None]


@pytest.mark.usefixtures("price")
@pytest.mark.parametrize("path", [f"/console/pages{VERSION}", f"/console{VERSION}/report"])
def test_points_need_the_admin_token(client, admin, homes, path):
    prices = [str(price) for price in homes["price"]]
    shown, withheld = admin.get(path).text, client.get(path).text
    assert all(price in shown for price in prices)
    assert not any(f"{price}," in withheld for price in prices)


@pytest.mark.usefixtures("price")
@pytest.mark.parametrize("page", ["/models/other", "/models/price/versions/9", "/models/price/compare/1/9"])
def test_what_is_not_there_is_404(client, page):
    assert client.get(f"/console/pages{page}").status_code == 404


def test_a_model_with_no_live_version_opens_on_its_latest(client, store, homes):
    store.publish("draft", fit_of(homes, "price"), live=False)
    assert "none live" in client.get("/console/pages/").text
    assert "not live" in client.get("/console/pages/models/draft").text


def test_a_damaged_version_leaves_the_list_of_versions_usable(client, store, price):
    next(store.folder.rglob("version-2.json")).write_text("{")
    assert "needs attention" in client.get("/console/pages/").text
    assert "Promote" in client.get("/console/pages/models/price/versions").text


def test_columns_follow_the_reading_options(admin):
    table = "größe|preis\n007|<b>\n".encode("cp1252")
    form = {"file": (io.BytesIO(table), "Häuser.csv"), "delimiter": "|", "encoding": "cp1252"}
    html = admin.post("/console/columns", data=form).text
    assert all(text in html for text in ("2 columns", "<bdi>größe</bdi>", "<bdi>007</bdi>", "&lt;b&gt;"))


def test_a_workbook_shows_its_columns(admin, homes):
    import polars as pl

    pl.DataFrame(homes).write_excel(workbook := io.BytesIO())
    html = admin.post("/console/columns", data={"file": (io.BytesIO(workbook.getvalue()), "homes.xlsx")}).text
    assert f"<bdi>{homes['sold'][0]}</bdi>" in html


def test_a_file_that_is_no_table_is_named(admin):
    answer = admin.post("/console/columns", data={"file": (io.BytesIO(b"%PDF-1.4"), "scan.pdf")})
    assert answer.status_code == 400
    assert "scan.pdf" in answer.json["detail"]


@pytest.mark.usefixtures("price")
def test_a_file_gets_the_predictions_of_the_api(client, homes, tmp_path):
    table = write_csv(tmp_path / "new.csv", {"area": homes["area"]}).read_bytes()
    query = "?model=price&version=1&interval=0.95"
    ours = client.post(f"/console/predictions{query}", data={"file": (io.BytesIO(table), "new.csv")})
    api = client.post(f"/predict{query}", data=table, content_type="text/csv", headers={"Accept": "text/csv"})
    assert ours.text.startswith("\ufeff")  # Or Excel takes it for the system's own encoding.
    assert [line.rpartition(",")[0] for line in ours.text[1:].splitlines()] == api.text.splitlines()


def test_starting_the_service_loads_no_template_or_picture(tmp_path):
    script = (
        "import sys; from fitline_service.app import create_app;"
        "from fitline_service.settings import Settings;"
        "create_app(Settings(store='store')); print(*sorted(m for m in sys.modules if '.console.' in m))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["fitline_service.console.routes"]
