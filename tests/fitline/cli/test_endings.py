"""How the real process ends."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fitline.cli import SECTIONS

FITLINE = [sys.executable, "-m", "fitline"]


@pytest.mark.parametrize("name", [name for section in SECTIONS.values() for name in section])
def test_every_listed_command_exists(fitline, name):
    assert fitline(f"{name} --help").out.startswith(f"Usage: fitline {name} ")


def test_a_misspelt_command_gets_the_nearest(fitline):
    assert "'predict'" in fitline("predcit", code=2).err


@pytest.mark.parametrize(
    "line",
    [
        "predict postgresql://me:hush@127.0.0.1/sales --query 'SELECT 1'",
        "promote postgresql://127.0.0.1/sales?password=hush",
        "train homes.csv --target price --name postgresql://me:hush@127.0.0.1/sales",
        "train postgresql:/me:hush@127.0.0.1/sales --target price",
        "accuracy homes postgresql://me:hush@127.0.0.1/sales",
        "postgresql://me:hush@127.0.0.1/sales",
        "models --store postgresql://me:hush@127.0.0.1/sales",
    ],
)
def test_an_address_in_the_wrong_place_is_shown_without_its_password(fitline, line):
    shown = fitline(line, code=2).err
    assert "127.0.0.1/sales" in shown
    assert "hush" not in shown


def test_a_store_that_cannot_be_written_is_exit_1(fitline):
    ran = fitline("train homes.csv --target price --store homes.csv/store", code=1)
    assert ran.err.startswith("Error: ")
    assert "homes.csv/store" in ran.err


@pytest.mark.slow
@pytest.mark.usefixtures("homes")
@pytest.mark.parametrize("words", [["predict", "homes", "homes.csv"], ["models"], ["models", "--json"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        ran = subprocess.run([*FITLINE, *words], stdout=pipe, stderr=subprocess.PIPE, timeout=120)
    assert (ran.returncode, ran.stderr) == (1, b"")


@pytest.mark.slow
@pytest.mark.usefixtures("homes")
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full to stand for a full disk.")
def test_a_full_disk_is_one_message():
    with Path("/dev/full").open("wb") as full:
        ran = subprocess.run([*FITLINE, "models"], stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
    assert (ran.returncode, ran.stderr) == (1, "Error: No space left on device.\n")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_training_stores_nothing_and_shows_no_traceback(fitline, stop):
    slow = "train homes.csv --target price --optimizer sgd --epochs 1000000 --log-every 1"
    with subprocess.Popen(
        [*FITLINE, *slow.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith("epoch ")
        process.send_signal(stop)
        said = process.stderr.read()
    assert process.returncode == 1
    assert said.endswith("\nInterrupted.\n")
    assert "Traceback" not in said
    assert fitline("models --json").json == {"models": []}


@pytest.mark.slow
@pytest.mark.usefixtures("homes")
def test_a_terminal_without_unicode_still_gets_the_summary():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    out = subprocess.check_output([*FITLINE, "models", "homes:1"], env=environment, timeout=120)
    assert b"homes:1 is live" in out


def test_importing_the_front_door_loads_nothing_heavy():
    code = "import sys, fitline.cli; print({'polars', 'scipy', 'rich', 'flask', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "set()\n"
