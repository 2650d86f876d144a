"""Writes what `/metrics` says. prometheus_client loads with this file, at the first scrape."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from fitline_models.core.errors import StoreError
from fitline_models.monitoring.report import Reporter
from fitline_service.serving.service import Service
from fitline_service.telemetry.ledger import Totals
from fitline_service.telemetry.monitor import ModelHealth, Monitor
from fitline_service.telemetry.recorder import BUCKETS

_EVENTS = {
    "skipped_rows": "Rows that were refused in a request that asked to skip them.",
    "journal_rows": "Predictions that the journal took.",
    "journal_lost_rows": "Predictions that the journal had no room for while the store refused it.",
    "candidate_rows": "Rows that the candidate and the live version both predicted.",
    "candidate_refused_rows": "Rows that only the live version accepted.",
    "candidate_dropped_rows": "Rows that the shadow had no time for.",
}
_VERSION = ["model", "version"]

_Samples = Iterable[tuple[Sequence[object], float | None]]


@dataclass(frozen=True)
class _Collector:
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(service: Service, monitor: Monitor) -> bytes:
    models = monitor.of_live_models(totals := monitor.totals())
    return generate_latest(_Collector([*_traffic(totals), *_store(service), *_drift(models), *_accuracy(models)]))


def _traffic(totals: Totals) -> Iterator[Metric]:
    answered, failed, rows = (Counter[tuple[object, ...]]() for _ in range(3))
    latencies: defaultdict[tuple[str, ...], list[float]] = defaultdict(lambda: [0] * (len(BUCKETS) + 2))
    for (route, method, status, name, number, bucket), (requests, seconds, count) in totals.requests.items():
        model, version = name or "", str(number or "")
        answered[route, model, version, method, status] += int(requests)
        failed[route, model, version, status] += int(requests) * (status >= 400)
        rows[route, model, version] += int(count)
        latencies[route, model, version][bucket] += requests
        latencies[route, model, version][-1] += seconds
    labels = ["route", *_VERSION]
    yield _family("requests_total", "Requests answered.", [*labels, "method", "status"], answered.items())
    yield _family("errors_total", "Requests answered with 400 or more.", [*labels, "status"], (+failed).items())
    yield _family("rows_total", "Rows predicted or scored.", labels, (+rows).items())
    latency = HistogramMetricFamily("fitline_request_duration_seconds", "Time taken to answer.", labels=labels)
    for place, (*counts, seconds) in latencies.items():
        latency.add_metric(place, list(zip([*map(str, BUCKETS), "+Inf"], accumulate(counts), strict=True)), seconds)
    yield latency
    for counter, help_ in _EVENTS.items():  # Zeros are listed too, so that Prometheus sees the first increase.
        events = ((place, count) for (name, *place), count in totals.events.items() if name == counter)
        yield _family(f"{counter}_total", help_, _VERSION, events)
    failing = (([model], bool(error)) for model, error in totals.journal_errors.items())
    yield _family("journal_failing", "1 if the journal's last write failed.", ["model"], failing)


def _store(service: Service) -> Iterator[Metric]:
    """Yields the store's gauges. One that is out of reach is a figure to report, and does not fail the scrape."""
    live, problems, jobs = service.cache.live_versions(), service.cache.problems(), None
    if not service.cache.store_error:
        with suppress(StoreError):
            jobs = service.jobs.counts()
    yield _family("store_up", "1 if the store can be read.", [], [([], jobs is not None)])
    yield _family("jobs", "Training jobs.", ["state"], (([state], n) for state, n in (jobs or {}).items()))
    yield _family("live_version", "The version that is served.", ["model"], (([name], n) for name, n in live.items()))
    failing = (([name], name in problems) for name in {**live, **problems})
    yield _family("model_failing", "1 if the live version cannot be loaded.", ["model"], failing)


def _drift(models: Sequence[ModelHealth]) -> Iterator[Metric]:
    drifts = [([each.drift.model, each.drift.version], each.drift) for each in models if each.drift]
    yield _family("drift_rows", "Recent rows that drift is judged on.", _VERSION, ((at, d.rows) for at, d in drifts))
    judged = [(place, drift) for place, drift in drifts if drift.enough_rows]
    features = [([*at, name, each.kind], each) for at, drift in judged for name, each in drift.features.items()]
    for subject, labels, verdicts in (
        ("feature", [*_VERSION, "feature", "kind"], features),
        ("prediction", _VERSION, [(place, drift.prediction) for place, drift in judged]),
    ):
        for field, help_ in (
            ("psi", "Population stability index against training."),
            ("threshold", "The index above which it has drifted."),
            ("drifted", "1 if it has drifted."),
        ):
            yield _family(f"drift_{subject}_{field}", help_, labels, ((at, getattr(v, field)) for at, v in verdicts))


def _accuracy(models: Sequence[ModelHealth]) -> Iterator[Metric]:
    """Gives a reader's figures of the live version and the candidate. The verdict is the model's."""
    versions, verdicts = [], []
    for state, summary in ((each.state, each.summary) for each in models if each.summary):
        decay, _ = summary.verdict(state.live)
        verdicts.append(([state.name], bool(decay and decay.decayed)))
        for number in {state.live, state.candidate and state.candidate.version}:
            if by := summary.expectations.get(number or 0):
                versions.append(([state.name, number], Reporter(state, summary, admin=False).version(by)))
    yield _family("accuracy_decayed", "1 if the recent error is well above training's.", ["model"], verdicts)
    yield _family("accuracy_rows", "Predictions with a true value.", _VERSION, ((at, v.rows) for at, v in versions))
    for name, part, figure, help_ in (
        ("mae", "metrics", "mae", "Their mean absolute error."),
        ("bias", "metrics", "bias", "Their mean of prediction minus true value."),
        ("expected_mae", "expected", "mae", "The mean absolute error that training expected."),
        ("baseline_mae", "baseline", "mae", "That of a constant guess, on the same rows."),
        ("deviance", "metrics", "deviance", "Their mean deviance, under a family's loss."),
        ("expected_deviance", "expected", "deviance", "The mean deviance that training expected."),
    ):
        values = ((place, getattr(getattr(each, part), figure)) for place, each in versions if each.metrics)
        yield _family(f"accuracy_{name}", help_, _VERSION, values)


def _family(name: str, help_: str, labels: list[str], samples: _Samples) -> Metric:
    """Makes a counter if the name ends as Prometheus' counters do, and otherwise a gauge."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"fitline_{name}", help_, labels=labels)
    for place, value in samples:
        if value is not None:
            family.add_metric(list(map(str, place)), value)
    return family
