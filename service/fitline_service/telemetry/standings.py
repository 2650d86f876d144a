"""How each model stands: this server's fresh counts, together with what the store holds."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, time
from typing import Any

from fitline_models.core.errors import FitlineError, StoreError
from fitline_models.core.rows import Rows
from fitline_models.model.version import Version
from fitline_models.monitoring.accuracy import current_summary, watched_version
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.report import Period, Report
from fitline_models.monitoring.summary import Summary, stored_summary
from fitline_models.registry.store import ModelState
from fitline_service.serving.service import Service
from fitline_service.serving.shadow import Shadow
from fitline_service.telemetry.drift.counts import Counts
from fitline_service.telemetry.drift.replicas import others_counts
from fitline_service.telemetry.drift.verdicts import Drift, judge
from fitline_service.telemetry.ledger import Ledger, read_counts
from fitline_service.telemetry.recorder import Recorder

# Reads from S3 are billed, so scrapes reuse them: for longer in a larger store, which then costs no more.
S3_SCRAPE_SECONDS = 300.0
S3_SCRAPE_SECONDS_A_MODEL = 100.0


@dataclass(frozen=True)
class _Stored:
    counts: Counts = field(default_factory=Counts)  # Of the other replicas.
    summary: Summary | None = None
    fresh_until: float = 0.0


class Standings:
    def __init__(self, service: Service, recorder: Recorder, shadow: Shadow[Any]) -> None:
        self._service, self._store, self._recorder, self._shadow = service, service.store, recorder, shadow
        self._stored: dict[ModelPaths, _Stored] = {}
        self._models = 0

    def ledger(self) -> Ledger:
        return self._recorder.settled_ledger()

    def drift(self, name: str, number: int | None) -> Drift:
        catalog, ledger = self._service.catalog, self.ledger()
        version = catalog.predictor(name, number).version
        live = number is None or number == catalog.live_versions().get(name)
        stored = self._read(ModelPaths(self._store, name, version.identity), ledger.replica, afresh=True)
        return self._judged(ledger, version, live, stored.counts)

    def scraped(self, ledger: Ledger) -> Iterator[tuple[ModelState, Drift | None, Summary | None]]:
        """Each live model. A scrape never joins the journal: it takes the summary that was last stored."""
        catalog, replica = self._service.catalog, ledger.replica
        states = [state for state in catalog.states().values() if state.live]
        homes = [ModelPaths(self._store, state.name, state.identity) for state in states]
        self._models = len(homes)
        found = self._store.objects.map(lambda home: self._read(home, replica), homes)
        self._stored = dict(zip(homes, found, strict=True))
        with ledger.transaction() as database:
            counted = {name for (name,) in database.execute("SELECT model FROM drift")}
        for state, stored in zip(states, found, strict=True):
            drift = None
            if stored.counts or state.name in counted:
                with suppress(FitlineError):  # It cannot be loaded, which `fitline_model_failing` reports.
                    drift = self._judged(ledger, catalog.predictor(state.name).version, True, stored.counts)
            yield state, drift, stored.summary

    def accuracy(self, name: str, period: Period, admin: bool) -> dict[str, Any]:
        state = self._store.state(name)
        with self._settle(state).transaction() as database:
            error = database.execute("SELECT max(error) FROM journals WHERE model = ?", (name,)).fetchone()[0]
        summary = current_summary(self._store, state, self._recorder.keeper.retention)
        return Report(state, watched_version(self._store, state), summary, admin).document(period, error)

    def add_actuals(self, state: ModelState, rows: Iterable[Rows]) -> dict[str, Any]:
        from fitline_models.monitoring.actuals import add_actuals  # Polars is slow to import.

        self._settle(state)
        return add_actuals(self._store, state, rows, self._recorder.keeper.retention).document()

    def _settle(self, state: ModelState) -> Ledger:
        self._stored.pop(ModelPaths(self._store, state.name, state.identity), None)
        self._shadow.catch_up()
        return self._recorder.settle_journals()

    def _judged(self, ledger: Ledger, version: Version, live: bool, others: Counts) -> Drift:
        with ledger.transaction() as database:
            counts, now = others + read_counts(database, version.name, version.identity), time()
        return judge(version, counts.windows(version, live, now), now)

    def _read(self, home: ModelPaths, replica: str, afresh: bool = False) -> _Stored:
        """While the store is out of reach, what was last read stands."""
        stored = self._stored.get(home, _Stored())
        if (afresh or monotonic() >= stored.fresh_until) and not self._service.catalog.store_error:
            with suppress(StoreError):
                counts = others_counts(home, replica) if self._service.settings.drift else Counts()
                lasts = max(S3_SCRAPE_SECONDS, S3_SCRAPE_SECONDS_A_MODEL * self._models)
                fresh_until = monotonic() + lasts if self._store.objects.billed else 0.0
                stored = self._stored[home] = _Stored(counts, stored_summary(home), fresh_until)
        return stored
