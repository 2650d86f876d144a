"""Keeps the stored summary up to date, by joining the journal again once it or the true values have changed."""

import hashlib
import threading
from contextlib import suppress

import msgspec

from fitline_models.core.errors import StoreError
from fitline_models.monitoring.entries import microseconds
from fitline_models.monitoring.segments import ModelPaths, Segments
from fitline_models.monitoring.summary import SUMMARY_KEY, TRAINED, Summary, stored_summary
from fitline_models.registry.store import ModelState, Store

_joining = threading.Lock()  # One at a time, so that a process's memory stays bounded.


def lacks_true_values(paths: ModelPaths, summary: Summary | None) -> bool:
    """Tells whether true values have come or gone since the summary was made."""
    known = Segments(paths, "actuals").sizes()
    return summary.inputs[0] != _digest(known) if summary else bool(known)


def current_summary(store: Store, state: ModelState) -> Summary:
    """Joins again if anything has changed. A slow join is not repeated for new predictions while it is `resting`."""
    paths = ModelPaths(store, state.name, state.identity)
    journal, actuals = Segments(paths, "journal"), Segments(paths, "actuals")
    rivals = (state.live, state.candidate.version) if state.live and state.candidate else None
    with _joining:
        predicted, known, remembered = journal.sizes(), actuals.sizes(), store.objects.list(paths.key(TRAINED))
        inputs, now = (_digest(known), _digest(predicted), _digest((rivals, remembered))), microseconds()
        if not (predicted or known):
            return Summary(made=now, inputs=inputs)
        stored = stored_summary(paths)
        if stored and stored.inputs[::2] == inputs[::2] and (stored.inputs == inputs or stored.resting):
            return stored
        from fitline_models.monitoring.join import join  # Polars is slow to import.

        started = microseconds()
        summary = join(paths, journal.read(predicted), actuals.read(known), remembered, rivals)
        summary.made, summary.took, summary.inputs = now, microseconds() - started, inputs
        summary.secret, summary.damaged = min(known, default=""), journal.damaged + actuals.damaged
        with suppress(StoreError):  # A store that is read-only can still be reported on.
            if paths.exists():
                store.objects.put(paths.key(SUMMARY_KEY), [msgspec.json.encode(summary)])
        return summary


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
