"""Build the images with buildah, and run them as docker-compose.yml says, with no Docker engine.

.ci/run provides a base, the wheels, and a network that has only loopback.
docs/deployment.md lists what this leaves untested.
"""

import json
import os
import signal
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path
from subprocess import Popen
from typing import Any

import psutil
import pytest
import requests

from scripts.servers import ROOT, fetch, fetch_json, first_answer, plain_environment, running

WORK = Path(os.environ["FITLINE_CI_WORK"])
BUILDAH = ["buildah", "--root", f"{WORK}/images", "--runroot", f"{WORK}/run", "--storage-driver", "vfs"]
URL = "http://127.0.0.1:8000"
HOME = {"area": 80, "rooms": 3, "city": "Oslo", "sold": "2025-01-01"}
TRAIN = ("train", "/data/homes.csv", "--target", "price", "--json")


def output(*command: object) -> str:
    arguments = [str(part) for part in command]
    return subprocess.check_output(arguments, cwd=ROOT, env=plain_environment(), text=True, timeout=600).strip()


SERVICES = json.loads(output("docker-compose", "--profile", "*", "config", "--format", "json"))["services"]


class Container:
    """One compose service: its image, command, environment and volumes."""

    def __init__(self, name: str, volumes: Path) -> None:
        self.name, self.service, self.volumes = name, SERVICES[name], volumes
        image = f"localhost/{self.service['build']['target']}"
        self.config = json.loads(output(*BUILDAH, "inspect", "--type", "image", image))["Docker"]["config"]
        hosts = (f"--add-host={host}:127.0.0.1" for host in SERVICES)
        self.id = output(*BUILDAH, "from", "--pull-never", *hosts, image)
        self.root = Path(output(*BUILDAH, "mount", self.id))

    def _mount(self, volume: dict[str, Any]) -> str:
        if volume["type"] == "bind":
            source = Path(volume["source"])
        elif not (source := self.volumes / volume.get("source", f"{self.name}-anonymous")).exists():
            output("cp", "--archive", f"{self.root}{volume['target']}", source)  # As Docker seeds a volume.
        return f"--volume={source}:{volume['target']}:{'ro' if volume.get('read_only') else 'rw'}"

    def executing(self, *command: str) -> list[str]:
        settings = self.service.get("environment", {})
        return [
            *(*BUILDAH, "run", "--isolation", "chroot", "--cap-drop", "all"),
            *(f"--env={name}={value}" for name, value in settings.items() if value is not None),
            *map(self._mount, self.service["volumes"]),
            *(self.id, "--", *command),
        ]

    def command(self, *arguments: str) -> list[str]:
        entrypoint = self.service.get("entrypoint") or self.config["Entrypoint"]
        return self.executing(*entrypoint, *(arguments or self.service.get("command") or self.config["Cmd"]))

    def run(self, *arguments: str) -> str:
        """`docker compose run NAME ARGUMENTS`"""
        return output(*self.command(*arguments))

    def up(self) -> AbstractContextManager[Popen[bytes]]:
        return running(self.command(), self.volumes / f"{self.name}.log")

    def stop(self, process: Popen[bytes]) -> int:
        """SIGTERM for the container's first process, as `docker stop` sends it. Returns the exit code."""
        family = psutil.Process(process.pid).children(recursive=True)
        next(member for member in family if "buildah" not in member.cmdline()[0]).send_signal(signal.SIGTERM)
        return process.wait(30)

    def written(self) -> str:
        """What it left outside its volumes, which a read-only root would have refused."""
        return output("find", self.root, "-uid", self.config["User"].split(":")[0], "-type", "f")


@pytest.fixture(scope="module")
def containers(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Container]:
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    base = output(*BUILDAH, "from", "scratch")
    output(*BUILDAH, "add", base, WORK / "base", "/")
    output(*BUILDAH, "commit", "--rm", base, "localhost/base")
    for target in {service["build"]["target"] for service in SERVICES.values()}:
        output(
            *(*BUILDAH, "build", "--isolation", "chroot", "--format", "docker", "--pull-never"),
            *("--build-arg", "BASE_IMAGE=localhost/base", "--volume", f"{WORK}/wheels:/wheels:ro"),
            *("--build-arg", "PIP_NO_INDEX=1", "--build-arg", "PIP_FIND_LINKS=/wheels"),
            *("--target", target, "--tag", f"localhost/{target}", ROOT),
        )
    volumes = tmp_path_factory.mktemp("volumes")
    return {name: Container(name, volumes) for name in SERVICES}


def test_compose_locks_every_service_down(containers: dict[str, Container]) -> None:
    for container in containers.values():
        assert container.service["read_only"]
        assert container.service["cap_drop"] == ["ALL"]
        assert output(*container.executing("id", "-u")) != "0"
    published = [(name, port["host_ip"]) for name, each in SERVICES.items() for port in each.get("ports", [])]
    assert published == [("service", "127.0.0.1")]
    assert not SERVICES["service"]["networks"].keys() & SERVICES["scheduler"]["networks"].keys()


def predict(model: str) -> float:
    return fetch_json(f"{URL}/predict", {"model": model, "rows": [HOME]})["predictions"][0]


def test_the_service_serves_what_the_trainer_trains(containers: dict[str, Container]) -> None:
    trainer, service = containers["trainer"], containers["service"]
    behind_a_proxy = ["env", "http_proxy=http://127.0.0.1:9"]
    health_check = service.executing(*behind_a_proxy, *service.config["Healthcheck"]["Test"][1:])
    assert subprocess.run(health_check, capture_output=True).returncode != 0

    with service.up() as server, trainer.up() as worker:
        first_answer(server, lambda: fetch(f"{URL}/healthz"))
        output(*health_check)

        assert json.loads(trainer.run(*TRAIN))["live"]
        trained = first_answer(server, lambda: predict("homes"), 30)
        assert 250_000 < trained < 450_000

        upload = {
            "data": {"target": "price", "name": "uploaded"},
            "files": {"file": ("homes.csv", (ROOT / "examples" / "homes.csv").read_bytes())},
        }
        assert requests.post(f"{URL}/jobs", **upload, timeout=60).status_code == 401
        admin = {"Authorization": f"Bearer {trainer.run('token')}"}
        assert requests.post(f"{URL}/jobs", **upload, headers=admin, timeout=60).status_code == 202
        assert first_answer(worker, lambda: predict("uploaded"), 120) == pytest.approx(trained, rel=1e-9)

        assert (service.stop(server), trainer.stop(worker)) == (0, 0)
    assert (service.written(), trainer.written()) == ("", "")


def test_the_cluster_profile_trains_the_same_model(containers: dict[str, Container]) -> None:
    trainer, scheduler, worker = (containers[name] for name in ("trainer", "scheduler", "cluster-worker"))
    alone = json.loads(trainer.run(*TRAIN, "--name", "alone"))
    with scheduler.up() as scheduling, worker.up() as working:
        shared = json.loads(trainer.run(*TRAIN, "--name", "shared", "--scheduler", "tcp://scheduler:8786"))
        assert (worker.stop(working), scheduler.stop(scheduling)) == (0, 0)
    assert shared["coefficients"] == pytest.approx(alone["coefficients"], rel=1e-9)
    assert (scheduler.written(), worker.written()) == ("", "")
