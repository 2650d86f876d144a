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

# Reads a file of training rows, and gives the seconds of its fit and a pandas frame of date, series and prediction.
Contender = Callable[[Path, Series], tuple[float, Any]]


def _fitline(train: Path, panel: Series) -> tuple[float, Any]:
    """Its time covers reading the file, the backtest and storing a version."""
    import fitline

    with tempfile.TemporaryDirectory() as store:
        started = time.perf_counter()
        model = fitline.train(train, "y", name="model", store=store, term=["auto"])
        seconds = time.perf_counter() - started
        return seconds, model.forecast(panel.horizon, interval=LEVEL).to_pandas()


def _auto_ets(train: Path, panel: Series) -> tuple[float, Any]:
    """Its time covers one fit of each series, on every core."""
    import pandas as pd
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    rows = pd.read_parquet(train).astype({"date": "datetime64[ns]"})
    step = pd.infer_freq(np.unique(rows["date"]))
    models = StatsForecast([AutoETS(season_length=panel.season)], step, n_jobs=len(os.sched_getaffinity(0)))
    started = time.perf_counter()
    models.fit(rows, id_col="series", time_col="date")
    seconds, percent = time.perf_counter() - started, round(100 * LEVEL)
    names = {"AutoETS": "prediction", f"AutoETS-lo-{percent}": "lower", f"AutoETS-hi-{percent}": "upper"}
    return seconds, models.predict(panel.horizon, level=[percent]).rename(columns=names)


CONTENDERS: dict[str, Contender] = {"Fitline": _fitline, "AutoETS": _auto_ets}


def _trial(contender: Contender, folder: Path, panel: Series, most: int | None = None) -> dict[str, float]:
    import pandas as pd

    rows = pd.read_parquet(folder / panel.file).sort_values(["series", "date"])
    rows = rows[rows["series"].isin(rows["series"].unique()[:most])]
    held_out = rows["date"].isin(np.unique(rows["date"])[-panel.horizon :])
    train, test = rows[~held_out], rows[held_out].astype({"date": "datetime64[ns]"})
    with tempfile.TemporaryDirectory() as scratch:
        train.to_parquet(path := Path(scratch, panel.file), index=False)
        seconds, forecast = contender(path, panel)
    both = test.merge(forecast.astype({"date": "datetime64[ns]", "series": test["series"].dtype}), how="left")
    if both["prediction"].isna().any():
        raise ValueError(f"Some rows of {panel.file} have no forecast.")
    scales = train.groupby("series")["y"].diff(panel.season).abs().groupby(train["series"]).mean()
    errors = (both["y"] - both["prediction"]).abs().groupby(both["series"]).mean()
    covered = both["y"].between(both["lower"], both["upper"]).mean()
    return {"seconds": seconds, "mase": float((errors / scales).mean()), "covered": float(covered)}


def run(contender: str, folder: str, names: list[str]) -> list[dict[str, float]]:
    """For each table: the seconds of the fit, the series' mean MASE, and how many rows fell inside their intervals."""
    warnings.simplefilter("ignore")
    _trial(CONTENDERS[contender], Path(folder), PANELS["births"], 2)  # Imports and first-call costs are not a fit's.
    return [_trial(CONTENDERS[contender], Path(folder), PANELS[name]) for name in names]
