"""The cache of a training's arrays, and the room that it takes on disk."""

import os
import tempfile

import numpy as np
import pytest

from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.parallel import threads
from fitline_trainer.ingest import prepare, spill
from fitline_trainer.progress import Progress


@pytest.fixture
def files(monkeypatch):
    """Those that the cache opens. Everything goes to disk, and every entry has a file to itself at first."""
    opened, temporary = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **named: opened.append(temporary(**named)) or opened[-1])
    monkeypatch.setattr(spill, "MEMORY_BYTES", 0)
    monkeypatch.setattr(spill, "FILE_BYTES", 1)
    return opened


def test_no_array_changes_while_it_is_held(files):
    rng, cache, stored, held = np.random.default_rng(0), spill.SpillCache(), set(), []
    for key in range(500):
        cache.put(key, [np.full(rng.integers(1, 3000), key)])
        stored.add(key)
        chosen = int(rng.choice(sorted(stored)))
        held = [*held[-5:], (chosen, cache.get(chosen)[0][1:])]
        if len(stored) > 5:
            cache.forget(chosen)
            stored.remove(chosen)
            assert cache.get(chosen) is None
        assert all((values == each).all() for each, values in held)
    assert all((cache.get(key)[0] == key).all() for key in stored)
    assert len(files) < 20


def test_open_files_grow_far_slower_than_the_entries_and_close_with_the_cache(files):
    cache = spill.SpillCache()
    for key in range(3000):
        cache.put(key, [np.zeros(512)])
    assert 1 < len(files) < 120
    del cache
    assert all(file.closed for file in files)


def test_parts_take_the_room_of_the_cells_that_they_were_made_from(files, monkeypatch):
    monkeypatch.setattr("fitline_trainer.ingest.segments.MOST_ROWS", 2_000)
    monkeypatch.setattr("fitline_trainer.ingest.parts.FEWEST_ROWS", 1)
    monkeypatch.setattr("fitline_trainer.design.parallel.cpu_count", lambda: 2)
    numbers = np.random.default_rng(0).random((60_000, 9)).round(4)
    lines = (f"2024-01-{at % 28 + 1:02},{','.join(map(str, row))}" for at, row in enumerate(numbers.tolist()))
    source, recipe = Upload("t.csv", "\n".join(["day,a,b,c,d,e,f,g,h,y", *lines]).encode()), Recipe(target="y")
    with open_table([source], recipe, []) as table, threads() as pool, prepare(table, recipe, pool, Progress()) as data:
        np.testing.assert_array_equal(np.concatenate([part.load().target for part in data.parts]), numbers[:, -1])
        assert data.locate(59_999) == "line 60001"
        assert sum(os.fstat(file.fileno()).st_size for file in files) < 1.8 * numbers.nbytes
