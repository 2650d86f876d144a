"""Tells how each model stands, from this server's fresh counts together with what the store holds."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, time
from typing import Any

from fitline_models.core.errors import FitlineError, StoreError
from fitline_models.model.version import Version
from fitline_models.monitoring.report import current_summary, lacks_true_values
from fitline_models.monitoring.segments import ModelPaths, Segments
from fitline_models.monitoring.summary import Summary, stored_summary
from fitline_models.registry.store import ModelState
from fitline_service.serving.service import Service
from fitline_service.serving.shadow import Shadow
from fitline_service.telemetry.drift.counts import Counts, stored_counts
from fitline_service.telemetry.drift.verdicts import DriftReport, judge
from fitline_service.telemetry.ledger import DriftCounts, Totals
from fitline_service.telemetry.recorder import Recorder

S3_SCRAPE_SECONDS = 100.0  # For each model, and for at least three. Reads from S3 are billed, so scrapes reuse them.


@dataclass
class _Stored:
    counts: Counts = field(default_factory=Counts)  # Of the other replicas.
    summary: Summary | None = None
    fresh_until: float = 0.0
    joining: Future[Summary] | None = None


@dataclass(frozen=True)
class Standing:
    state: ModelState
    drift: DriftReport | None  # None if it has had no traffic, or cannot be loaded.
    summary: Summary | None


class Standings:
    def __init__(self, service: Service, recorder: Recorder, shadow: Shadow[Any]) -> None:
        self._service, self._store, self.recorder, self._shadow = service, service.store, recorder, shadow
        self._stored: dict[ModelPaths, _Stored] = {}
        self._joiner = ThreadPoolExecutor(1, "joining")

    def totals(self) -> Totals:
        self.recorder.settle()
        with self.recorder.ledger.totals(write=False) as totals:
            return totals

    def settle_journal(self, name: str) -> str | None:
        """Brings the store's journal up to date, and returns why its last write failed, if it did."""
        self._shadow.catch_up()
        self.recorder.settle_journals()
        with self.recorder.ledger.totals(write=False) as totals:
            return totals.journal_errors.get(name)

    def took_true_values(self, paths: ModelPaths) -> None:
        Segments(paths, "actuals").trim(self.recorder.flusher.retention)
        self._stored.get(paths, _Stored()).fresh_until = 0.0

    def drift(self, name: str, number: int | None) -> DriftReport:
        catalog, totals = self._service.catalog, self.totals()
        version = catalog.predictor(name, number).version
        stored = self._stored.setdefault(paths := ModelPaths(self._store, name, version.identity), _Stored())
        with suppress(StoreError):
            stored.counts = stored.counts if catalog.store_error else self._others_counts(paths)
        return self._judged(totals, version, number in (None, catalog.live_versions().get(name)), stored.counts)

    def of_live_models(self, totals: Totals) -> list[Standing]:
        """Waits a second for the joins that new true values call for. A longer one shows in a later call."""
        catalog, standings = self._service.catalog, []
        states = {ModelPaths(self._store, s.name, s.identity): s for s in catalog.states().values() if s.live}
        self._stored = found = {paths: self._stored.get(paths, _Stored()) for paths in states}
        self._store.objects.map(lambda paths: self._reread(paths, states[paths], found[paths], len(states)), states)
        wait([each.joining for each in found.values() if each.joining], timeout=1)
        for state, stored in zip(states.values(), found.values(), strict=True):
            drift = None
            # What cannot be read or loaded is reported by `fitline_store_up` and `fitline_model_failing`.
            if (joining := stored.joining) and joining.done():
                stored.joining = None
                with suppress(FitlineError):
                    stored.summary = joining.result()
            if stored.counts or (state.name, state.identity) in totals.drift:
                with suppress(FitlineError):
                    drift = self._judged(totals, catalog.predictor(state.name).version, True, stored.counts)
            standings.append(Standing(state, drift, stored.summary))
        return standings

    def _reread(self, paths: ModelPaths, state: ModelState, stored: _Stored, models: int) -> None:
        """Reads a model's summary and counts again. While the store is out of reach, what was last read stands."""
        if monotonic() >= stored.fresh_until and not self._service.catalog.store_error:
            with suppress(StoreError):
                summaries = filter(None, [stored_summary(paths), stored.summary])  # A read-only store's is older.
                stored.summary = summary = max(summaries, key=lambda each: each.made, default=None)
                stored.counts = self._others_counts(paths)
                stored.fresh_until = monotonic() + S3_SCRAPE_SECONDS * max(3, models) * self._store.objects.billed
                if not (stored.joining or (summary and summary.backing_off)) and lacks_true_values(paths, summary):
                    stored.joining = self._joiner.submit(current_summary, self._store, state)

    def _others_counts(self, paths: ModelPaths) -> Counts:
        found = stored_counts(paths, but=self.recorder.ledger.replica) if self._service.settings.drift else {}
        return sum(found.values(), Counts())

    def _judged(self, totals: Totals, version: Version, live: bool, others: Counts) -> DriftReport:
        own = Counts.from_bytes(totals.drift.get((version.name, version.identity), DriftCounts()).counts)
        return judge(version, others + own, live, time(), self._service.settings.drift)
