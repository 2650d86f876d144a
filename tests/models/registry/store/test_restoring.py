"""The commands in the docs, run as they stand."""

import re
import subprocess
from pathlib import Path

from fitline_models.registry.store import Store, Watcher
from tests.support.stores import publish, some_fit

PAGE = (Path(__file__).parents[4] / "docs" / "operations.md").read_text()
BACK_UP, RESTORE = re.findall(r"```text\n(.*?)```", PAGE.partition("## Backup")[2], re.DOTALL)[:2]


def test_a_restore_undoes_later_promotions_and_deletions(tmp_path):
    def run(commands):
        subprocess.run(["sh", "-e", "-c", commands], cwd=tmp_path, check=True)

    store = Store(tmp_path / "models/artifacts")
    publish(store, 2)
    publish(store, 1, "rent")
    (tmp_path / "backups").mkdir()
    run(BACK_UP)
    store.publish("price", some_fit(5))
    store.delete("price", 2)
    store.delete_model("rent")
    watcher = Watcher(Store(store.location), round_step=1e9)
    watcher.poll(), watcher.poll()

    run(RESTORE)
    assert (store.load("price").fit.record, store.load("rent").number) == (some_fit(1).record, 1)
    assert watcher.poll() == {"price", "rent"}
    assert store.publish("price", some_fit()).number == 3
