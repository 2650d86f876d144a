"""Seeded tables, and the checks that need to read them."""

from collections.abc import Iterable, Iterator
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


def _write(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            frame.write_csv(file, include_header=index == 0, float_precision=4)


def write_csv(path: str, rows: int, columns: int, levels: int = 0, ids: bool = False) -> None:
    frames = _chunks(rows, columns, levels)
    _write(Path(path), [pl.concat(frames).with_row_index("id")] if ids else frames)


def _friedman(rows: int, seed: int) -> Iterator[pl.DataFrame]:
    rng = np.random.default_rng(seed)
    for start in range(0, rows, CHUNK_ROWS):
        x = rng.random((10, min(CHUNK_ROWS, rows - start))).round(4)
        y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
        yield pl.DataFrame({f"x{index}": each for index, each in enumerate(x)} | {"y": rng.normal(y)})


def write_friedman(path: str, rows: int) -> None:
    """Friedman's first problem (1991), as a trial."""
    Path(path).mkdir()
    _write(Path(path, "train.csv"), _friedman(rows, 0))
    _write(Path(path, "test.csv"), _friedman(min(rows, CHUNK_ROWS), 1))


def write_wide(path: str, rows: int, columns: int) -> None:
    """Writes a trial in which a tenth of the columns have a slope, two bend and two act as a pair."""
    Path(path).mkdir()
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=columns) * (np.arange(columns) % 10 == 0)
    for name in ("train.csv", "test.csv"):
        x = rng.normal(size=(rows, columns)).round(3)
        y = x @ slopes + 2 * np.sin(2 * x[:, 1]) + np.abs(x[:, 2]) + x[:, 0] * x[:, 10]
        _write(Path(path, name), [pl.DataFrame(x).with_columns(y=rng.normal(y))])


def write_purchases(path: str, rows: int, customers: int) -> None:
    """Writes purchases whose customers and products have effects of their own. The noise has a deviation of 1."""
    rng = np.random.default_rng(0)
    by_customer, by_product = rng.normal(size=customers), rng.normal(0, 2, customers // 40)

    def chunk(count: int) -> pl.DataFrame:
        who, what = (rng.integers(len(each), size=count) for each in (by_customer, by_product))
        price, discount = rng.lognormal(0, 0.5, count).round(2), rng.random(count).round(2)
        y = by_customer[who] + by_product[what] - 2 * np.log(price) + 3 * discount**2
        labels = {"customer": "c" + pl.Series(who).cast(pl.String), "product": "p" + pl.Series(what).cast(pl.String)}
        return pl.DataFrame(labels | {"price": price, "discount": discount, "y": rng.normal(y)})

    _write(Path(path), (chunk(min(CHUNK_ROWS, rows - start)) for start in range(0, rows, CHUNK_ROWS)))


def write_sales(path: str, rows: int) -> None:
    """The noise has a standard deviation of 1. Where a number is blank, it was average."""
    rng = np.random.default_rng(0)
    days, cities = rng.integers(18_000, 19_500, rows), rng.integers(200, size=rows)
    x = rng.normal(50, 10, (4, rows)).round(2)
    x[:2][rng.random((2, rows)) < 0.02] = np.nan
    y = rng.normal(days / 1000 + np.sin(cities) + np.array([0.3, -0.2, 0.1, 0.5]) @ np.nan_to_num(x, nan=50))
    frame = pl.DataFrame(
        {
            "id": np.arange(1, rows + 1),
            "sold": pl.Series(days).cast(pl.Int32).cast(pl.Date),
            "city": "city-" + pl.Series(cities).cast(pl.String),
            **{f"x{index}": each for index, each in enumerate(x)},
            "y": y.round(2),
        }
    )
    frame.fill_nan(None).write_csv(path)


def write_products(path: str, series: int, days: int) -> None:
    """Writes daily sales: Poisson counts about a level that wanders, with a weekly and a yearly cycle."""
    rng, day = np.random.default_rng(0), np.arange(days)
    level = rng.uniform(0, np.log(1000), (series, 1)) + rng.normal(0, 0.005, (series, days)).cumsum(axis=1)
    week = rng.normal(rng.normal(0, 0.2, 7), 0.1, (series, 7))[:, day % 7]
    year = rng.uniform(0, 0.3, (series, 1)) * np.sin(2 * np.pi * day / 365.25)
    columns = {
        "date": pl.Series(np.tile(19_000 + day, series)).cast(pl.Int32).cast(pl.Date),
        "product": "p" + pl.Series(np.arange(series).repeat(days)).cast(pl.String),
        "y": rng.poisson(np.exp(level + week + year)).ravel(),
    }
    pl.DataFrame(columns).write_csv(path)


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
