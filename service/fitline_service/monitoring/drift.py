"""Has traffic moved away from training? The population stability index, allowing for chance."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.text import counted, quoted
from fitline_models.version.version import Version
from fitline_service.monitoring.bins import Bins, Tally
from fitline_service.monitoring.windows import WINDOW_SECONDS

MINIMUM_ROWS = 100
NOTABLE_PSI = 0.2  # The customary line between a small change and one worth a look.
FALSE_ALARMS = 1e-3  # The chance of any flag on a model whose traffic is like its training.
ROWS_PER_BIN = 10  # Neighbouring bins of a number are joined until each expects this many rows.


@dataclass(frozen=True)
class Verdict:
    """One column, in the window where it stands highest against its threshold."""

    psi: float | None = None
    threshold: float | None = None
    drifted: bool = False
    window: str | None = None


@dataclass(frozen=True)
class Drift:
    version: Version
    rows: int
    features: dict[str, Verdict]
    prediction: Verdict

    @property
    def enough_rows(self) -> bool:
        return self.rows >= MINIMUM_ROWS

    def document(self, enabled: bool) -> dict[str, Any]:
        """What `/models/NAME/drift` answers."""
        return {
            "model": self.version.name,
            "version": self.version.number,
            "enabled": enabled,
            "rows": self.rows,
            "window_seconds": WINDOW_SECONDS,
            "minimum_rows": MINIMUM_ROWS,
            "enough_rows": self.enough_rows,
            "drifted": any(each.drifted for each in [*self.features.values(), self.prediction]),
            "message": self._message() if enabled else "Drift is turned off. Unset FITLINE_DRIFT to count it.",
            "features": {name: asdict(verdict) for name, verdict in self.features.items()},
            "prediction": asdict(self.prediction),
        }

    def _message(self) -> str:
        if not self.enough_rows:
            return f"Too few rows to judge: {self.rows} in the last day, and it takes {MINIMUM_ROWS}."
        names = [name for name, verdict in self.features.items() if verdict.drifted]
        moved = [quoted(names)] * bool(names) + ["the predictions"] * self.prediction.drifted
        if moved:
            return f"Drift in {', and in '.join(moved)}. Check the inputs, or retrain on recent rows."
        return f"No drift in the last day's {counted(self.rows, 'row')}."


def judge(version: Version, windows: Mapping[str, Tally]) -> Drift:
    encoder, bins = version.fit.model.encoder, Bins(version.fit)
    rows = round(windows["day"].rows) if windows else 0
    verdicts = [Verdict()] * len(bins.shares)
    if rows >= MINIMUM_ROWS:
        # A number's last two bins, and the prediction's last one, have no neighbours.
        ordered = [len(shares) - 2 for shares in bins.shares[: len(encoder.numbers)]]
        ordered += [0] * len(encoder.categories) + [len(bins.shares[-1]) - 1]
        chance = FALSE_ALARMS / (len(verdicts) * len(windows))
        worst = [-1.0] * len(verdicts)
        for window, tally in windows.items():
            noise = 1 / version.fit.reference.rows + 1 / tally.effective_rows
            for column, counts in enumerate(bins.by_column(tally)):
                expected, seen = _joined(bins.shares[column], counts / tally.rows, ordered[column], noise)
                psi, threshold = _psi(expected, seen, noise), _threshold(expected, noise, chance)
                # The day speaks, being the steadier, unless the latest rows show drift more clearly.
                if worst[column] < 0 or psi / threshold > max(worst[column], 1):
                    worst[column] = psi / threshold
                    verdicts[column] = Verdict(psi, threshold, psi > threshold, window)
    by_name = dict(zip((each.name for each in (*encoder.numbers, *encoder.categories)), verdicts, strict=False))
    return Drift(version, rows, {each.name: by_name[each.name] for each in encoder.features}, verdicts[-1])


def _joined(expected: Floats, seen: Floats, ordered: int, noise: float) -> tuple[Floats, Floats]:
    """Joins neighbours among the first `ordered` bins: with few rows, wide bins see a shift better."""
    least = ROWS_PER_BIN * noise
    starts, share, remaining = [0], 0.0, float(expected[:ordered].sum())
    for index in range(ordered):
        if share >= least and remaining >= least:
            starts.append(index)
            share = 0.0
        share += expected[index]
        remaining -= expected[index]
    starts += range(max(ordered, 1), len(expected))
    return np.add.reduceat(expected, starts), np.add.reduceat(seen, starts)


def _psi(expected: Floats, seen: Floats, noise: float) -> float:
    """Σ (q − p)·ln(q / p). A row or two added to every bin keeps an empty one from counting as infinite."""
    return float((seen - expected) @ np.log((seen + noise) / (expected + noise)))


def _threshold(expected: Floats, noise: float, chance: float) -> float:
    """Between m and n rows of one population, PSI is about (1/m + 1/n)·χ² on one degree fewer than bins.

    The empty bins together count as one more. The quantile of χ² is Wilson and Hilferty's.
    """
    degrees = int(np.count_nonzero(expected))
    spread = 2 / (9 * degrees)
    quantile = degrees * (1 - spread - NormalDist().inv_cdf(chance) * spread**0.5) ** 3
    return max(NOTABLE_PSI, float(noise * quantile))
