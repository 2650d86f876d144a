"""How much work a run does, and where it keeps its files."""

from dataclasses import dataclass
from pathlib import Path

from scripts.servers import ROOT

BUILD = (ROOT / "build" / "bench").resolve()


@dataclass(frozen=True)
class Plan:
    folder: Path
    rounds: int
    load_seconds: int
    large_rows: int  # The scale section goes from this many to ten times as many.
    robust_rows: int
    levels: int
    models: int
    versions: int
    datasets: int  # The accuracy section takes at most this many tables, and as many series.
    wide_columns: int


FULL = Plan(
    BUILD / "full",
    rounds=3,
    load_seconds=2,
    large_rows=1_000_000,
    robust_rows=200_000,
    levels=1000,
    models=1000,
    versions=20,
    datasets=10,
    wide_columns=2400,
)
SMOKE = Plan(
    BUILD / "smoke",
    rounds=1,
    load_seconds=1,
    large_rows=10_000,
    robust_rows=5000,
    levels=50,
    models=10,
    versions=2,
    datasets=1,
    wide_columns=500,
)
