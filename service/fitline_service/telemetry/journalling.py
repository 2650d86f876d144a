"""What a worker predicted in the last moment, on its way to becoming the journal's entries."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.rows import Id
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import Entry, Shadowed, predicted_entries
from fitline_models.monitoring.sums import Misses
from fitline_service.serving.candidate import Trial

# When, in seconds; the ids; and the predictions. A plain tuple, because every request makes one.
Answered = tuple[float, Sequence[Id], Floats]


class Journalling:
    def __init__(self) -> None:
        self.answered: defaultdict[tuple[Version, bool], list[Answered]] = defaultdict(list)  # By version and shadow.
        self._trials: defaultdict[tuple[Version, Version], list[Trial]] = defaultdict(list)

    def add_trial(self, trial: Trial) -> None:
        self._trials[trial.live, trial.candidate].append(trial)

    def entries(self, events: Counter[tuple[str, str, int]]) -> Iterator[tuple[Version, Entry]]:
        """Adds what the candidates did to `events`."""
        for (version, shadow), answers in self.answered.items():
            seconds, ids, predictions = zip(*answers, strict=True)
            times = np.repeat((np.array(seconds) * 1e6).astype(np.int64), list(map(len, ids)))
            for entry in predicted_entries(version, list(chain(*ids)), times, np.concatenate(predictions), shadow):
                yield version, entry
        for (live, candidate), trials in self._trials.items():
            shadowed, place = _shadowed(live.number, candidate.number, trials), (candidate.name, candidate.number)
            events["candidate_rows", *place] += shadowed.differences.rows
            events["candidate_refused_rows", *place] += shadowed.refused
            events["candidate_dropped_rows", *place] += shadowed.dropped
            yield live, shadowed


def _shadowed(live: int, candidate: int, trials: list[Trial]) -> Shadowed:
    def accepted(predictions: Floats) -> int:
        return int(np.isfinite(predictions).sum())

    old = np.concatenate([[], *(each.live_predictions for each in trials if each.predictions is not None)])
    new = np.concatenate([[], *(each.predictions for each in trials if each.predictions is not None)])
    dropped = np.concatenate([[], *(each.live_predictions for each in trials if each.predictions is None)])
    both = np.isfinite(old) & np.isfinite(new)
    differences = Misses.between(new[both], old[both])
    return Shadowed(live, candidate, differences, accepted(old) - differences.rows, accepted(dropped))
