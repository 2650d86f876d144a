"""The public tables and series of the accuracy section. Standard library only: every environment reads this."""

from dataclasses import dataclass, field

ORIGINS = 4  # A series is forecast from the start of each of its last horizons.
LEVEL = 0.9  # Of the intervals.


@dataclass(frozen=True)
class Table:
    file: str
    target: str
    left_out: tuple[str, ...] = ()
    reading: dict[str, str] = field(default_factory=dict)  # For pandas.
    units: dict[str, str] = field(default_factory=dict)  # Fitline reads `8GB` as a number, so the peers get one too.
    distinct: bool = False  # Repeated rows would fall on both sides of the split.


@dataclass(frozen=True)
class Series:
    """The first column is the date, the last the target, and the others are known in advance."""

    file: str
    horizon: int
    season: int


TABLES = {
    "Ames": Table("AmesHousing.txt", "SalePrice", ("Order", "PID"), {"sep": "\t"}),
    "California": Table("california_housing.csv", "median_house_value"),
    "bikes": Table("bike_day.csv", "cnt", ("instant", "dteday", "casual", "registered")),
    "insurance": Table("insurance.csv", "charges"),
    "laptops": Table(
        "laptop_price.csv",
        "Price_euros",
        ("laptop_ID", "Product"),
        {"encoding": "latin-1"},
        {"RAM": "GB", "Weight": "kg"},
    ),
    "cars": Table("auto-mpg.csv", "mpg", ("name",), {"na_values": "?"}),
    "buildings": Table("ENB2012_data.xlsx", "Y1", ("Y2",)),
    "wine": Table("winequality-red.csv", "quality", reading={"sep": ";"}, distinct=True),
    "diabetes": Table("diabetes.tab.txt", "Y", reading={"sep": "\t"}),
    "advertising": Table("Advertising.csv", "Sales", ("Unnamed: 0",)),
}
ENTITIES = ["insteval", "movielens", "flights", "scorecard", "hotels"]  # Shuffled Parquet files with many levels.
PANELS = {  # Parquet files with the columns date, series and y.
    "m3_monthly": Series("m3_monthly.parquet", 18, 12),
    "tourism_monthly": Series("tourism_monthly.parquet", 24, 12),
    "employment": Series("employment.parquet", 12, 12),
    "pizzas": Series("pizzas.parquet", 28, 7),
    "births": Series("births.parquet", 56, 7),
}
SERIES = {
    "airline": Series("airline.csv", 12, 12),
    "co2": Series("co2.csv", 24, 12),
    "electricity": Series("electricity.csv", 336, 168),
    "bike": Series("bike.csv", 28, 7),
    "drivers": Series("drivers.csv", 12, 12),
}
