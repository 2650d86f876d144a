"""Each run of a server keeps one object of counts for a model, and only it writes there. Readers add them all up."""

import gzip
import zlib

from fitline_models.monitoring.paths import ModelPaths
from fitline_service.telemetry.drift.counts import DAY, Counts

_FOLDER = "drift"


def share_counts(home: ModelPaths, replica: str, counts: Counts) -> None:
    if home.exists():
        home.store.objects.put(home.key(_FOLDER, replica), [gzip.compress(bytes(counts), compresslevel=1)])


def others_counts(home: ModelPaths, replica: str) -> Counts:
    """Those of every other replica, and of earlier runs of this one."""
    return sum(_read(home, replica).values(), Counts())


def remove_spent_counts(home: ModelPaths, now: float) -> None:
    """Those of servers that have been quiet for a day, once newer rows have taken their place."""
    stored = _read(home)
    needed = min((block.at for block in sum(stored.values(), Counts()).compacted(now).latest), default=now)
    for replica, counts in stored.items():
        if counts and max(block.at for block in counts.latest + counts.hours) < min(needed, now - DAY):
            home.store.objects.delete(home.key(_FOLDER, replica))


def _read(home: ModelPaths, but: str | None = None) -> dict[str, Counts]:
    objects = home.store.objects

    def read(replica: str) -> Counts:
        try:
            return Counts.from_bytes(gzip.decompress(objects.get(home.key(_FOLDER, replica)) or b""))
        except (OSError, EOFError, ValueError, zlib.error):  # Removed since it was listed, or damaged.
            return Counts()

    replicas = [each for each in objects.list(home.key(_FOLDER)) if each != but]
    return dict(zip(replicas, objects.map(read, replicas), strict=True))
