"""What `/metrics` says. prometheus_client loads with this file, at the first scrape."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from sqlite3 import Connection

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from fitline_models.core.errors import StoreError
from fitline_models.monitoring.decay import judge_model
from fitline_models.monitoring.report import FEWEST_SHOWN
from fitline_models.monitoring.summary import Summary, total
from fitline_models.registry.store import ModelState
from fitline_service.serving.service import Service
from fitline_service.telemetry.drift.verdicts import Drift
from fitline_service.telemetry.traffic import BUCKETS

_EVENTS = {
    "skipped_rows": "Rows that were refused in a request that asked to skip them.",
    "journal_rows": "Predictions that the journal took.",
    "journal_lost_rows": "Predictions that the journal had no room for while the store refused it.",
    "candidate_rows": "Rows that the candidate and the live version both predicted.",
    "candidate_refused_rows": "Rows that only the live version accepted.",
    "candidate_dropped_rows": "Rows that the shadow had no time for.",
}


@dataclass(frozen=True)
class _Collector:
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(families: Sequence[Metric]) -> bytes:
    return generate_latest(_Collector(families))


def traffic_metrics(database: Connection) -> list[Metric]:
    answered: Counter[tuple[str, ...]] = Counter()
    failed: Counter[tuple[str, ...]] = Counter()
    rows: Counter[tuple[str, ...]] = Counter()
    seconds: defaultdict[tuple[str, ...], float] = defaultdict(float)
    buckets: defaultdict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
    for route, method, status, model, version, bucket, *sums in database.execute("SELECT * FROM requests"):
        place: tuple[str, ...] = route, model, version
        answered[*place, method, status] += sums[0]
        failed[*place, status] += sums[0] if int(status) >= 400 else 0
        buckets[place][bucket] += sums[0]
        seconds[place] += sums[1]
        rows[place] += sums[2]

    labels = ["route", "model", "version"]
    latency = HistogramMetricFamily("fitline_request_duration_seconds", "Time taken to answer.", labels=labels)
    for place, counts in buckets.items():
        cumulative = zip([*map(str, BUCKETS), "+Inf"], accumulate(counts), strict=True)
        latency.add_metric(place, list(cumulative), seconds[place])
    return [
        _counter("fitline_requests", "Requests answered.", [*labels, "method", "status"], answered),
        _counter("fitline_errors", "Requests answered with a status of 400 or more.", [*labels, "status"], failed),
        _counter("fitline_rows", "Rows predicted or scored.", labels, rows),
        latency,
    ]


def event_metrics(database: Connection) -> Iterator[Metric]:
    """Zeros are listed too, so that Prometheus sees the first increase."""
    for counter, help_ in _EVENTS.items():
        family = CounterMetricFamily(f"fitline_{counter}", help_, labels=["model", "version"])
        for model, version, count in database.execute(
            "SELECT model, version, count FROM events WHERE counter = ?", [counter]
        ):
            family.add_metric([model, str(version)], count)
        yield family
    failing = [([model], bool(error)) for model, error in database.execute("SELECT * FROM journals")]
    yield _gauge("fitline_journal_failing", "1 if the journal's last write failed.", ["model"], failing)


def accuracy_metrics(summaries: Sequence[tuple[ModelState, Summary]]) -> Iterator[Metric]:
    """The figures are of the live version and the candidate. The verdict is the model's, and outlasts a retrain."""
    figures = []
    for state, summary in summaries:
        for version in filter(None, [state.live, state.candidate.version if state.candidate else None]):
            _, misses, baseline = total(summary.days_of(version))
            found: dict[str, float | None] = {"rows": misses.rows}
            if misses.rows >= FEWEST_SHOWN:
                found |= {"mae": misses.mae, "bias": misses.mean, "baseline_mae": baseline.mae}
                found["expected_mae"] = summary.expectations[version].mae
            figures.append(([state.name, str(version)], found))
    for name, help_ in (
        ("rows", "Predictions that have a true value."),
        ("mae", "Their mean absolute error."),
        ("bias", "Their mean of prediction minus true value."),
        ("expected_mae", "The mean absolute error that training expected."),
        ("baseline_mae", "That of a constant guess, on the same rows."),
    ):
        values = [(place, found.get(name)) for place, found in figures]
        yield _gauge(f"fitline_accuracy_{name}", help_, ["model", "version"], values)
    verdicts = [([state.name], judge_model(summary, state.live)[0]) for state, summary in summaries]
    decayed = [(place, bool(decay and decay.decayed)) for place, decay in verdicts]
    yield _gauge("fitline_accuracy_decayed", "1 if the recent error is well above training's.", ["model"], decayed)


def store_metrics(service: Service) -> Iterator[Metric]:
    """A store that is out of reach is a figure to report, not a reason for the scrape to fail."""
    live, problems = service.catalog.live_versions(), service.catalog.problems()
    jobs = None
    if not service.catalog.store_error:
        with suppress(StoreError):
            jobs = service.jobs.counts()
    yield _gauge("fitline_store_up", "1 if the store can be read.", [], [([], jobs is not None)])
    yield _gauge("fitline_jobs", "Training jobs.", ["state"], [([state], n) for state, n in (jobs or {}).items()])
    yield _gauge(
        "fitline_live_version", "The version that is served.", ["model"], [([name], n) for name, n in live.items()]
    )
    failing = [([name], name in problems) for name in {**live, **problems}]
    yield _gauge("fitline_model_failing", "1 if the live version cannot be loaded.", ["model"], failing)


def drift_metrics(drifts: Sequence[Drift]) -> Iterator[Metric]:
    places = [([drift.version.name, str(drift.version.number)], drift) for drift in drifts]
    rows = [(place, drift.rows) for place, drift in places]
    yield _gauge("fitline_drift_rows", "Recent rows that drift is judged on.", ["model", "version"], rows)
    judged = [(place, drift) for place, drift in places if drift.enough_rows]
    features = [
        ([*place, feature.name, feature.kind], drift.features[feature.name])
        for place, drift in judged
        for feature in drift.version.fit.model.features
    ]
    for subject, labels, verdicts in (
        ("feature", ["model", "version", "feature", "kind"], features),
        ("prediction", ["model", "version"], [(place, drift.prediction) for place, drift in judged]),
    ):
        for field, help_ in (
            ("psi", "Population stability index against training."),
            ("threshold", "The index above which it has drifted."),
            ("drifted", "1 if it has drifted."),
        ):
            values = [(place, getattr(verdict, field)) for place, verdict in verdicts]
            yield _gauge(f"fitline_drift_{subject}_{field}", help_, labels, values)


def _gauge(name: str, help_: str, labels: list[str], values: Iterable[tuple[Sequence[str], float | None]]) -> Metric:
    family = GaugeMetricFamily(name, help_, labels=labels)
    for place, value in values:
        if value is not None:
            family.add_metric(place, value)
    return family


def _counter(name: str, help_: str, labels: list[str], counts: Counter[tuple[str, ...]]) -> Metric:
    family = CounterMetricFamily(name, help_, labels=labels)
    for values, count in (+counts).items():
        family.add_metric(values, count)
    return family
