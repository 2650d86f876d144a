"""Each contender's errors on tables of many series, whose last horizon is held out. Libraries load on use."""

import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.reference import LEVEL, PANELS, Series

# Takes a file of training rows and a frame of later ones. Gives the seconds of its fit, predictions and their bounds.
Contender = Callable[[Path, Any, Series], tuple[Any, ...]]


def _fitline(train: Path, test: Any, panel: Series) -> tuple[Any, ...]:
    """Its time covers reading the file, the backtest and storing a version."""
    import fitline

    with tempfile.TemporaryDirectory() as store:
        started = time.perf_counter()
        model = fitline.train(train, "y", name="model", store=store, term=["auto"])
        seconds = time.perf_counter() - started
        answer = model.predict(test, interval=LEVEL)
        return seconds, answer, answer.lower, answer.upper


def _auto_ets(train: Path, test: Any, panel: Series) -> tuple[Any, ...]:
    """Its time covers one fit of each series, on every core."""
    import pandas as pd
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    rows, test = (
        each.assign(ds=each["date"].rank(method="dense").astype(int)) for each in (pd.read_parquet(train), test)
    )
    models = StatsForecast([AutoETS(season_length=panel.season)], 1, n_jobs=len(os.sched_getaffinity(0)))
    started = time.perf_counter()
    models.fit(rows[["series", "ds", "y"]], id_col="series")
    seconds, percent = time.perf_counter() - started, round(100 * LEVEL)
    future = test.assign(ds=test["ds"] + rows["ds"].max()).merge(models.predict(panel.horizon, level=[percent]), "left")
    return seconds, *(future[f"AutoETS{end}"] for end in ("", f"-lo-{percent}", f"-hi-{percent}"))


CONTENDERS: dict[str, Contender] = {"Fitline": _fitline, "AutoETS": _auto_ets}


def _trial(contender: Contender, folder: Path, panel: Series, most: int | None = None) -> dict[str, float]:
    import pandas as pd

    rows = pd.read_parquet(folder / panel.file).sort_values(["series", "date"])
    rows = rows[rows["series"].isin(rows["series"].unique()[:most])]
    held_out = rows["date"].isin(np.unique(rows["date"])[-panel.horizon :])
    train, test, actual = rows[~held_out], rows[held_out].drop(columns="y"), rows[held_out]["y"]
    with tempfile.TemporaryDirectory() as scratch:
        train.to_parquet(path := Path(scratch, panel.file), index=False)
        seconds, *columns = contender(path, test, panel)
    predicted, lower, upper = np.array(columns)
    scales = train.groupby("series")["y"].diff(panel.season).abs().groupby(train["series"]).mean()
    errors = np.abs(actual - np.asarray_chkfinite(predicted)).groupby(test["series"]).mean()
    mase, covered = (errors / scales[errors.index]).mean(), actual.between(lower, upper).mean()
    return {"seconds": seconds, "mase": float(mase), "covered": float(covered)}


def run(contender: str, folder: str, names: list[str]) -> list[dict[str, float]]:
    """For each table: the seconds of the fit, the series' mean MASE, and how many rows fell inside their intervals."""
    warnings.simplefilter("ignore")
    _trial(CONTENDERS[contender], Path(folder), PANELS["births"], 2)  # Imports and first-call costs are not a fit's.
    return [_trial(CONTENDERS[contender], Path(folder), PANELS[name]) for name in names]
