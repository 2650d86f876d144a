"""Reports each model's drift and accuracy, from this server's fresh counts together with what the store holds."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, monotonic_ns, time

from fitline_models.core.errors import FitlineError, StoreError
from fitline_models.model.version import Version
from fitline_models.monitoring.report import current_summary, lacks_true_values
from fitline_models.monitoring.segments import ModelPaths, Segments
from fitline_models.monitoring.summary import Summary, stored_summary
from fitline_models.registry.store import ModelState
from fitline_service.serving.service import Service
from fitline_service.telemetry.drift.counts import Counts, stored_counts
from fitline_service.telemetry.drift.verdicts import DriftReport, judge
from fitline_service.telemetry.ledger import BATCHES, JOURNALS, DriftCounts, Totals
from fitline_service.telemetry.recorder import Recorder

S3_SCRAPE_SECONDS = 100.0  # For each model, and for at least three. Reads from S3 are billed, so scrapes reuse them.


@dataclass
class _Stored:
    """Holds what was last read from the store about one model."""

    counts: Counts = field(default_factory=Counts)  # Of the other replicas.
    summary: Summary | None = None
    fresh_until: float = 0.0
    joining: Future[Summary] | None = None


@dataclass(frozen=True)
class ModelHealth:
    state: ModelState
    drift: DriftReport | None  # None if it has had no traffic, or cannot be loaded.
    summary: Summary | None


class Monitor:
    """Reads what a `Recorder` in each worker has recorded. A read sees every request that was answered before it."""

    def __init__(self, service: Service, recorder: Recorder) -> None:
        self._service, self._store, self._recorder, self._ledger = service, service.store, recorder, recorder.ledger
        self._stored: dict[ModelPaths, _Stored] = {}
        self._joiner = ThreadPoolExecutor(1, "joining")

    def totals(self) -> Totals:
        """Returns the server's counts, after a brief wait for every worker to add its batch."""
        now = monotonic_ns()
        self._recorder.flush()
        self._ledger.wait_for_pending(BATCHES, now)
        with self._ledger.totals(write=False) as totals:
            return totals

    def flush_journal(self, name: str) -> str | None:
        """Has every worker write its journals to the store, and returns why a model's last write failed, if it did."""
        self._service.candidates.catch_up()
        self.totals()  # The batches hold the latest entries.
        now = self._ledger.request_flush()
        self._recorder.flusher.write_journals()
        self._ledger.wait_for_pending(JOURNALS, now)
        with self._ledger.totals(write=False) as totals:
            return totals.journal_errors.get(name)

    def took_true_values(self, paths: ModelPaths) -> None:
        """Trims the stored true values, and has the next scrape read them."""
        Segments(paths, "actuals").trim(self._recorder.flusher.retention)
        self._stored.get(paths, _Stored()).fresh_until = 0.0

    def drift(self, name: str, number: int | None) -> DriftReport:
        cache, totals = self._service.cache, self.totals()
        version = cache.predictor(name, number).version
        stored = self._stored.setdefault(paths := ModelPaths(self._store, name, version.identity), _Stored())
        with suppress(StoreError):
            stored.counts = stored.counts if cache.store_error else self._others_counts(paths)
        return self._judged(totals, version, number in (None, cache.live_versions().get(name)), stored.counts)

    def of_live_models(self, totals: Totals) -> list[ModelHealth]:
        """Returns each live model's health. A join of new true values that outlasts a second shows in a later call."""
        cache, healths = self._service.cache, []
        states = {ModelPaths(self._store, s.name, s.identity): s for s in cache.states().values() if s.live}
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
                    drift = self._judged(totals, cache.predictor(state.name).version, True, stored.counts)
            healths.append(ModelHealth(state, drift, stored.summary))
        return healths

    def _reread(self, paths: ModelPaths, state: ModelState, stored: _Stored, models: int) -> None:
        """Reads a model's summary and counts again. While the store is out of reach, what was last read stands."""
        if monotonic() >= stored.fresh_until and not self._service.cache.store_error:
            with suppress(StoreError):
                summaries = filter(None, [stored_summary(paths), stored.summary])  # A read-only store's is older.
                stored.summary = summary = max(summaries, key=lambda each: each.made, default=None)
                stored.counts = self._others_counts(paths)
                stored.fresh_until = monotonic() + S3_SCRAPE_SECONDS * max(3, models) * self._store.objects.billed
                if not (stored.joining or (summary and summary.backing_off)) and lacks_true_values(paths, summary):
                    stored.joining = self._joiner.submit(current_summary, self._store, state)

    def _others_counts(self, paths: ModelPaths) -> Counts:
        found = stored_counts(paths, but=self._ledger.replica) if self._service.settings.drift else {}
        return sum(found.values(), Counts())

    def _judged(self, totals: Totals, version: Version, live: bool, others: Counts) -> DriftReport:
        own = Counts.from_bytes(totals.drift.get((version.name, version.identity), DriftCounts()).counts)
        return judge(version, others + own, live, time(), self._service.settings.drift)
