"""A model's accuracy, from a summary that is made again whenever the journal or the true values have changed."""

import hashlib
import threading
from contextlib import suppress

from fitline_models.model.version import Version
from fitline_models.monitoring.entries import microseconds
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.retention import DAY, Retention
from fitline_models.monitoring.segments import Segments
from fitline_models.monitoring.summary import Summary, store_summary, stored_summary
from fitline_models.registry.store import ModelState, Store
from fitline_models.registry.store.codec import UnusableError

_QUICK = 5_000_000  # Microseconds. A join that takes longer is not repeated for each new prediction,
_REST = 20  # but only after this many times as long.
joining = threading.Lock()  # One at a time, so that a process's memory stays bounded.


def watched_version(store: Store, state: ModelState) -> Version:
    """The version that says what the id and the target are called: the live one, unless only a later one has an id."""
    live = store.load(state.name, state.live or state.versions[-1])
    later = state.candidate.version if state.candidate else state.versions[-1]
    if not live.fit.record.recipe.id and later != live.number:
        with suppress(UnusableError):
            if (other := store.load(state.name, later)).fit.record.recipe.id:
                return other
    return live


def current_summary(store: Store, state: ModelState, retention: Retention) -> Summary:
    home = ModelPaths(store, state.name, state.identity)
    journal, actuals = Segments(home, "journal", retention), Segments(home, "actuals", retention)
    rivals = (state.live, state.candidate.version) if state.live and state.candidate else None
    with joining:
        predicted, known, now = journal.sizes(), actuals.sizes(), microseconds()
        if not (predicted or known):
            return Summary(made=now)
        oldest = retention.in_force(home).oldest(now) // DAY * DAY
        listing, question = _digest(predicted), _digest((known, rivals, oldest))
        if (stored := stored_summary(home)) and stored.question == question:
            resting = stored.took > _QUICK and now < stored.made + _REST * stored.took
            if stored.journal == listing or resting:
                return stored
        from fitline_models.monitoring.joining import join  # Polars is slow to import.

        started = microseconds()
        summary = join(journal.read(predicted), actuals.read(known), now, oldest, rivals)
        summary.journal, summary.question, summary.took = listing, question, microseconds() - started
        summary.damaged = journal.damaged + actuals.damaged
        if actuals.sizes() == known:  # Or their sender is storing a newer summary.
            store_summary(home, summary)
        return summary


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
