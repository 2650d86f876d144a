"""Seeded tables, and the checks that need to read them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

CHUNK_ROWS = 100_000


def _design(columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's unit, offset and true slope. Every fifth slope is 0, for the lasso to find."""
    rng = np.random.default_rng(columns)
    units = 10 ** rng.uniform(0.5, 3.5, columns)
    effects = rng.uniform(0.5, 2, columns) * rng.choice([-1, 1], columns) * (np.arange(columns) % 5 != 4)
    return units, units * rng.uniform(0, 5, columns), effects / units


def _chunks(rows: int, columns: int, levels: int) -> Iterator[pl.DataFrame]:
    """Any two columns correlate at 0.5, and the noise has a standard deviation of 1."""
    units, offsets, slopes = _design(columns)
    rng = np.random.default_rng(0)
    for start in range(0, rows, CHUNK_ROWS):
        count = min(CHUNK_ROWS, rows - start)
        standard = np.sqrt(0.5) * (rng.normal(size=(count, columns)) + rng.normal(size=(count, 1)))
        x = np.round(standard * units + offsets, 4)
        y = 10 + x @ slopes + rng.normal(size=count)
        frame = pl.DataFrame(x, schema=[f"x{index}" for index in range(columns)])
        if levels:
            codes = rng.integers(levels, size=count)
            frame = frame.with_columns(shop="shop-" + pl.Series(codes).cast(pl.String))
            y += np.sin(codes)
        yield frame.with_columns(y=np.round(y, 4))


def write_csv(path: str, rows: int, columns: int, levels: int = 0) -> None:
    with Path(path).open("wb") as file:
        for index, frame in enumerate(_chunks(rows, columns, levels)):
            frame.write_csv(file, include_header=index == 0, float_precision=4)


def write_array(path: str, rows: int, columns: int) -> None:
    with Path(path).open("wb") as file:
        np.save(file, pl.concat(_chunks(rows, columns, 0)).to_numpy(order="c"))


def slope_error(coefficients: dict[str, float], columns: int) -> float:
    """The furthest that a fitted slope is from the truth, for one standard deviation of its column."""
    units, _, slopes = _design(columns)
    fitted = np.array([coefficients[f"x{index}"] for index in range(columns)])
    return float(np.abs((fitted - slopes) * units).max())


def prediction_error(path: str, intercept: float, coefficients: dict[str, float]) -> tuple[int, float]:
    """A predicted file's rows, and the furthest that a prediction is from the model's equation."""
    equation = intercept + pl.sum_horizontal(pl.col(name) * slope for name, slope in coefficients.items())
    gap = (pl.col("prediction") - equation).abs().fill_null(np.inf).max()
    rows, worst = pl.scan_csv(path).select(pl.len(), gap).collect(engine="streaming").row(0)
    return rows, worst


def write_arrow(path: str, source: str, rows: int, target: str) -> None:
    """A CSV's features as an Arrow stream of doubles, its rows repeated to the number asked for."""
    frame = pl.read_csv(source, infer_schema_length=None).drop(target).cast(pl.Float64)
    frame[np.arange(rows) % len(frame)].write_ipc_stream(path)


def read_arrow(path: str) -> list[float]:
    return pl.read_ipc_stream(path)["prediction"].to_list()
