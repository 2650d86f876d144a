"""Each trial is a folder with train.csv and test.csv, whose last column is the target. All contenders read those."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.reference import ENTITIES, ORIGINS, SERIES, TABLES


def _write(folder: Path, train: pd.DataFrame, test: pd.DataFrame) -> None:
    folder.mkdir(parents=True)
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)


def write(path: str, reference: str) -> None:
    for name, table in TABLES.items():
        read = pd.read_excel if table.file.endswith(".xlsx") else pd.read_csv
        frame = read(Path(reference, "tables", table.file), **table.reading).drop(columns=list(table.left_out))
        frame = frame.drop_duplicates() if table.distinct else frame
        frame = frame.assign(**{column: frame[column].str.removesuffix(unit) for column, unit in table.units.items()})
        frame[table.target] = frame.pop(table.target)
        frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
        _write(Path(path, name), frame[len(frame) // 4 :], frame[: len(frame) // 4])
    for name in ENTITIES:
        frame = pd.read_parquet(Path(reference, "entities", f"{name}.parquet"))
        _write(Path(path, name), frame[len(frame) // 4 :], frame[: len(frame) // 4])
    for name, series in SERIES.items():
        frame = pd.read_csv(Path(reference, "series", series.file), dtype=str)
        for back in range(1, ORIGINS + 1):
            origin = len(frame) - back * series.horizon
            _write(Path(path, f"{name}-{back}"), frame[:origin], frame[origin : origin + series.horizon])
