"""Runs `fitline` command lines in the test's own process, in an empty folder with the example table."""

import json
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from fitline.cli import run
from fitline_models.registry.store import Store
from tests.support.serving import TOKEN
from tests.support.threaded_service import threaded_service

HOMES = Path(__file__).parents[3] / "examples" / "homes.csv"


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not strict JSON."))

    @property
    def prose(self) -> str:
        """Standard output, whatever its wrapping and padding."""
        return " ".join(self.out.split())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("on_both_stores") and "fitline" in metafunc.fixturenames:
        metafunc.parametrize("store_kind", ["folder", "service"], indirect=True)


@pytest.fixture
def store_kind(request: pytest.FixtureRequest, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """The default folder or, for tests marked `on_both_stores`, also a service in front of that folder."""
    kind = getattr(request, "param", "folder")
    with threaded_service(Store(tmp_path / "models" / "artifacts")) if kind == "service" else nullcontext() as url:
        if url:
            monkeypatch.setenv("FITLINE_STORE", url)
            monkeypatch.setenv("FITLINE_TOKEN", TOKEN)
        yield kind


@pytest.fixture
def fitline(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture, store_kind: str
) -> Callable[..., Ran]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    shutil.copy(HOMES, tmp_path)

    def run_line(line: str, code: int = 0) -> Ran:
        ran = Ran(run(shlex.split(line)), *capsys.readouterr())
        assert ran.code == code, ran.err
        return ran

    return run_line


@pytest.fixture
def homes(fitline: Callable[..., Ran]) -> dict[str, Any]:
    """Trains homes:1, and gives its record."""
    return fitline("train homes.csv --target price --json").json
