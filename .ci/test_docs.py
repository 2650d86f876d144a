"""Every ```sh and ```python example runs, in its page's order, and every link between pages holds.

Each page gets a scratch folder holding examples/, and `fitline serve` on port 8000 with an empty store.
Variables carry over from one example to the next, as they would for a reader.
"""

import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from scripts.servers import FITLINE, ROOT, fetch, first_answer, plain_environment, running

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def examples(page: Path) -> list[tuple[str, str]]:
    """Each example's language and code, padded so that an error gives the line in the page."""
    text = page.read_text()
    return [
        (fence[1], "\n" * text.count("\n", 0, fence.start(2)) + textwrap.dedent(fence[2]))
        for fence in FENCE.finditer(text)
        if fence[1] in ("sh", "python")
    ]


def run_shell(code: str, page: Path, environment: dict[str, str]) -> dict[str, str]:
    """Returns the variables that the example left."""
    variables = Path.cwd().with_name("variables")
    script = f'. "$CHECKOUT/.ci/stand-ins.sh"; trap \'echo "$0:$LINENO failed" >&2\' ERR; {code}\n'
    command = ["bash", "-c", f'{script}env -0 >"$1"', page.name, variables]
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True, timeout=300)
    return dict(entry.split("=", 1) for entry in variables.read_text().split("\0") if entry)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(ROOT / "examples", tmp_path / "reader" / "examples")
    monkeypatch.chdir(tmp_path / "reader")
    environment = plain_environment(CHECKOUT=str(ROOT))
    for name in os.environ.keys() - environment.keys():
        monkeypatch.delenv(name)
    names: dict[str, object] = {"__name__": "__main__"}
    with running([FITLINE, "serve"], tmp_path / "server.log") as server:
        first_answer(server, lambda: fetch("http://127.0.0.1:8000/healthz"))
        for language, code in examples(page):
            if language == "sh":
                environment = run_shell(code, page, environment)
            else:
                exec(compile(code, page, "exec"), names)


def test_links_hold() -> None:
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", FENCE.sub("", page.read_text()))
        if not (page.parent / target).exists()
    ]
    assert broken == []
