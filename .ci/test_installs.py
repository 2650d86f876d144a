"""Fitline, installed as a user would install it, works outside the checkout."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import pytest

from scripts.servers import ROOT, fetch, fetch_json, first_answer, free_port, plain_environment, running

PACKAGES = ("fitline", "trainer/fitline_trainer", "service/fitline_service", "models/fitline_models")


def install(how: str, folder: Path) -> Path:
    """Returns a new environment's bin folder.

    The wheel takes the pins. The git URL takes the latest releases, on conda-forge's Python, which is built on old
    headers and so lacks some of the system's constants.
    """
    python = sys.executable if how == "wheel" else Path(os.environ["FITLINE_CI_WORK"], "conda", "bin", "python")
    subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", folder / "venv" / "bin" / "python"]
    if how == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
        wanted = [*folder.glob("fitline-*.whl"), "-c", ROOT / "constraints.txt"]
    else:
        wanted = [f"git+{ROOT.as_uri()}"]
    subprocess.run([*pip, "install", "--no-compile", *wanted], check=True)
    return folder / "venv" / "bin"


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_fitline_trains_and_serves(how: str, tmp_path: Path) -> None:
    fitline = install(how, tmp_path) / "fitline"
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    for package in (ROOT / name for name in PACKAGES):
        tracked = subprocess.check_output(["git", "ls-files"], cwd=package, text=True).splitlines()
        assert [name for name in tracked if not (site / package.name / name).exists()] == []

    table = Path(os.environ["FITLINE_REFERENCE_DATA"], "tables", "insurance.csv")
    train = [fitline, "train", table, "--target", "charges"]
    subprocess.run(train, cwd=tmp_path, env=plain_environment(), check=True)
    words = ("sex", "smoker", "region")
    rows = [
        {name: cell if name in words else float(cell) for name, cell in line.items()}
        for line in csv.DictReader(table.read_text().splitlines())
    ]

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with running([fitline, "serve", "--port", port], tmp_path / "server.log", cwd=tmp_path) as server:
        listed = first_answer(server, lambda: fetch_json(f"{url}/models"))["models"]
        assert [(model["name"], model["live_version"]) for model in listed] == [("insurance", 1)]

        older = rows[0] | {"age": rows[0]["age"] + 1}
        before, after = fetch_json(f"{url}/predict", {"rows": [rows[0], older]})["predictions"]
        assert after - before == pytest.approx(256.856353, abs=1e-6)
        assert fetch_json(f"{url}/score", {"rows": rows})["metrics"]["r2"] == pytest.approx(0.750913, abs=1e-6)

        for page in ("/", "/docs"):
            assets = re.findall(r'(?:src|href)="([^"#:]+\.(?:js|css))', fetch(url + page).decode())
            assert assets
            assert all(fetch(urljoin(url + page, asset)) for asset in assets)
