import errno
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import StoreError
from fitline_models.registry.store import Store, documents
from tests.support.building import write_csv
from tests.support.killing import victims
from tests.support.stores import homes, publish, some_fit

TRAINER = """
import sys
from fitline_models.model.recipe import Recipe
from fitline_models.registry.store import Store
from fitline_trainer.progress import Progress
from fitline_trainer.pipeline import train

class Together(Progress):
    def advance(self, stage, done):
        if stage == "Storing":
            print(flush=True)
            sys.stdin.readline()

outcome = train(Store(sys.argv[1]), [sys.argv[2]], Recipe(target=sys.argv[3]), "price", progress=Together())
print(outcome.version.number, outcome.version.fit.record.fingerprint, outcome.live)
"""

CRAMPED = """
import resource, sys
from fitline_models.registry.store import Store
store = Store(sys.argv[1])
fit = store.load("price").fit
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
store.publish("price", fit)
"""


@pytest.mark.slow
def test_after_a_kill_at_any_of_50_points_a_version_is_whole_or_absent(store):
    outcomes = Counter()
    with victims("publishing") as run:
        publish(Store(f"{store.location}/whole"), 1)
        lines = run(f"{store.location}/whole")
        for point in np.linspace(1, lines, 50).astype(int).tolist():
            publish(Store(location := f"{store.location}/{point}"), 1)
            assert run(location, point) is None
            reopened = Store(location)
            (state,) = reopened.models()
            assert all(reopened.load("price", n).fit.record == some_fit(n - 1).record for n in state.versions)
            assert as_json(documents.model_document(reopened, "price"))["error"] is None
            assert reopened.publish("price", some_fit(), live=False).number == len(state.versions) + 1
            outcomes[state.versions, state.live] += 1
    assert set(outcomes) == {((1,), 1), ((1, 2), 1), ((1, 2), 2)}


@pytest.mark.slow
def test_eight_trainers_on_one_name_get_eight_versions_and_one_target_goes_live(store, tmp_path):
    trainers = []
    for seed in range(8):
        data = write_csv(tmp_path / f"{seed}.csv", homes(seed))
        command = [sys.executable, "-c", TRAINER, store.location, data, ("price", "area")[seed % 2]]
        trainers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    for trainer in trainers:
        trainer.stdout.readline()
    for trainer in trainers:
        print(file=trainer.stdin, flush=True)
    results = [trainer.communicate(timeout=300)[0].split() for trainer in trainers]
    assert sorted(int(number) for number, _, _ in results) == list(range(1, 9))
    records = [store.load("price", int(number)).fit.record for number, _, _ in results]
    assert [record.fingerprint for record in records] == [fingerprint for _, fingerprint, _ in results]
    went_live = [record for record, result in zip(records, results, strict=True) if result[2] == "True"]
    assert len({record.target.name for record in went_live}) == 1


@pytest.mark.slow
def test_a_write_that_the_system_cuts_short_changes_nothing(tmp_path):
    publish(store := Store(tmp_path), 1)
    before = sorted(tmp_path.rglob("*"))
    result = subprocess.run([sys.executable, "-c", CRAMPED, tmp_path], capture_output=True, text=True)
    assert "StoreError" in result.stderr
    assert "free space" in result.stderr
    assert (sorted(tmp_path.rglob("*")), store.load("price").number) == (before, 1)


@pytest.mark.parametrize("room", range(10))
def test_a_disk_that_fills_at_any_write_leaves_a_sound_store(tmp_path, monkeypatch, room):
    publish(store := Store(tmp_path), 1)
    left = iter(range(room))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        try:
            store.publish("price", some_fit(1))
            problem = None
        except StoreError as error:
            problem = str(error)
    state = store.state("price")
    assert "No space left" in problem if problem else state.live == 2
    assert all(store.load("price", n).fit.record == some_fit(n - 1).record for n in state.versions)
    assert not list((tmp_path / ".drafts").iterdir())
