import pytest

from fitline_models.io.tables import limits
from fitline_trainer.ingest import parts, segments, spill


@pytest.fixture
def small_pieces(monkeypatch):
    """A table of some hundred rows is then handled as one of millions is."""
    monkeypatch.setattr(limits, "PIECE_BYTES", 1024)
    monkeypatch.setattr(segments, "MOST_ROWS", 50)
    monkeypatch.setattr(parts, "FEWEST_ROWS", 20)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 2000)
