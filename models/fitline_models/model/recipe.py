"""Defines the training options once, for the command line, jobs, the console and the stored record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_models.core.tags import stored_as
from fitline_models.model.families.by_name import LossName, family_of

Auto = Literal["auto"]
OptimizerName = Literal["auto", "batch", "minibatch", "sgd"]
ValueType = Literal["text", "texts", "flag", "number", "integer", "choice"]

MAX_DEGREE = 20
MAX_EPOCHS = 1_000_000


@dataclass(frozen=True)
class Option:
    """Holds what a front end needs to know to offer one field of the recipe."""

    group: Literal["columns", "model", "descent", "evaluation", "reading"]
    type: ValueType
    help: str
    choices: tuple[str, ...] = ()
    auto: bool = False  # Takes the word "auto" as well as a number.
    low: float | None = None
    high: float | None = None
    exclusive: bool = False  # The bounds themselves are not allowed.


def _option(default: object, *details: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*details, **more)})


@stored_as("Recipe")
@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Holds the training options. Each field is a command-line option, with dashes for underscores.

    Build one from users' input with `recipe_schema.load_recipe`, which checks types and ranges.
    """

    target: str = field(metadata={"option": Option("columns", "text", "The column to predict.")})
    feature: tuple[str, ...] = _option((), "columns", "texts", "Use only the columns named this way.")
    exclude: tuple[str, ...] = _option((), "columns", "texts", "Leave this column out.")
    categorical: tuple[str, ...] = _option((), "columns", "texts", "Read this column as categories.")
    weight: str | None = _option(None, "columns", "text", "The column that says how much each row counts.")
    exposure: str | None = _option(
        None, "columns", "text", "The column that the prediction is proportional to, such as years insured."
    )
    id: tuple[str, ...] = _option(
        (), "columns", "texts", "A column that names a row. No feature, unless it is a series' date or key."
    )
    date: tuple[str, ...] = _option(
        (), "columns", "texts", "A series' date, or its year, month and day in that order. Found if not given."
    )
    key: tuple[str, ...] = _option((), "columns", "texts", "What tells one series from another. Found if not given.")
    sum_by: str | None = _option(
        None, "columns", "choice", "Add up single events for each period and each --key. Other columns are left out.",
        choices=("hour", "day", "week", "month", "quarter"),
    )  # fmt: skip
    gaps: Literal["zero", "missing"] | None = _option(
        None, "columns", "choice", "What a series' absent row means. Decided from the rows if not given.",
        choices=("zero", "missing"),
    )  # fmt: skip

    term: tuple[str, ...] = _option(
        (), "model", "texts",
        "auto chooses curves, pairs and seasons. Or name one: log(x), curve(x), x^2, a*b, hour(d), weekday(d), "
        "month(d).",
    )  # fmt: skip
    holidays: str | None = _option(None, "model", "text", "A series' public holidays, such as US or DE-BY.")
    increasing: tuple[str, ...] = _option((), "model", "texts", "The prediction never falls as this column rises.")
    decreasing: tuple[str, ...] = _option((), "model", "texts", "The prediction never rises as this column rises.")
    reference: tuple[str, ...] = _option((), "model", "texts", "COL=LEVEL: measure the other levels from this one.")
    loss: LossName = _option(
        "auto", "model", "choice",
        "What to minimise. Huber and absolute resist outliers. Poisson suits counts, gamma positive amounts, Tweedie "
        "amounts with zeros, and logistic yes or no. auto is logistic for a target with two values, or else squared.",
        choices=get_args(LossName),
    )  # fmt: skip
    quantile: float | None = _option(
        None, "model", "number", "The quantile that the quantile loss predicts; the median if not given.",
        low=0, high=1, exclusive=True,
    )  # fmt: skip
    tweedie_power: float | None = _option(
        None, "model", "number", "The power of the mean that Tweedie's variance grows by; 1.5 if not given.",
        low=1, high=2, exclusive=True,
    )  # fmt: skip
    positive: str | None = _option(None, "model", "text", "Which of the target's two labels counts as 1.")
    l1: float | Auto = _option(0.0, "model", "number", "Strength of the lasso penalty.", auto=True, low=0)
    l2: float | Auto = _option(0.0, "model", "number", "Strength of the ridge penalty.", auto=True, low=0)
    degree: int | Auto = _option(
        1, "model", "integer", "The highest power of each number.", auto=True, low=1, high=MAX_DEGREE
    )
    interactions: bool = _option(False, "model", "flag", "Add the product of every pair of features.")
    no_intercept: bool = _option(False, "model", "flag", "Fit through the origin.")
    log_target: bool = _option(False, "model", "flag", "Fit the target's logarithm, as suits prices.")

    optimizer: OptimizerName = _option(
        "auto", "descent", "choice", "auto needs no tuning; the others are the textbook methods.",
        choices=("auto", "batch", "minibatch", "sgd"),
    )  # fmt: skip
    learning_rate: float | None = _option(
        None, "descent", "number", "A textbook method's step; a stable one if not given.",
        low=0, exclusive=True,
    )  # fmt: skip
    epochs: int | None = _option(
        None, "descent", "integer", "A textbook method's passes over the rows; 100 if not given.",
        low=1, high=MAX_EPOCHS,
    )  # fmt: skip
    batch_size: int | None = _option(None, "descent", "integer", "Rows in a minibatch; 32 if not given.", low=1)
    init_weight: float = _option(0.0, "descent", "number", "Where a textbook method starts every weight.")
    init_bias: float = _option(0.0, "descent", "number", "Where a textbook method starts the bias.")
    no_scale: bool = _option(False, "descent", "flag", "Run a textbook method in the data's own units.")
    no_shuffle: bool = _option(False, "descent", "flag", "Take the rows in the file's order.")
    log_every: int | None = _option(None, "descent", "integer", "Print the loss every so many epochs.", low=1)
    seed: int = _option(0, "descent", "integer", "Seeds the split and the shuffle.", low=0, high=2**32 - 1)

    test_size: float = _option(
        0.2, "evaluation", "number", "The share of rows held out for scoring; 0 for none.", low=0, high=0.9
    )
    split: Literal["random", "last"] = _option(
        "random", "evaluation", "choice", "Hold out random rows, or the latest.", choices=("random", "last")
    )
    horizon: int | None = _option(None, "evaluation", "integer", "The steps ahead to test a series for.", low=1)
    errors: Literal["auto", "classical", "robust"] = _option(
        "auto", "evaluation", "choice", "How standard errors and intervals treat the noise.",
        choices=("auto", "classical", "robust"),
    )  # fmt: skip
    cluster: str | None = _option(
        None, "evaluation", "text", "Rows with the same value here share their noise, and are held out together."
    )
    no_points: bool = _option(False, "evaluation", "flag", "Keep no sample of points for the pictures.")

    sheet: str | None = _option(None, "reading", "text", "The workbook's sheet.")
    header_row: int | None = _option(None, "reading", "integer", "The line that holds the columns' names.", low=1)
    encoding: str | None = _option(None, "reading", "text", "The text encoding, such as cp1252.")
    delimiter: str | None = _option(None, "reading", "text", "The character between cells.")
    decimal: str | None = _option(None, "reading", "choice", "The decimal mark.", choices=(".", ","))
    date_format: str | None = _option(None, "reading", "text", "How dates are spelt, such as %d/%m/%Y.")
    na: tuple[str, ...] = _option((), "reading", "texts", "Read this value as missing.")
    keep: tuple[str, ...] = _option((), "reading", "texts", "Read this value as real, not as missing.")

    def __post_init__(self) -> None:
        if faults := list(self._conflicts()):
            raise InvalidValuesError(faults, faults[0].message)

    @property
    def names_a_series(self) -> bool:
        return any(getattr(self, name) for name in SERIES_OPTIONS)

    @property
    def uses_forecaster(self) -> bool:
        """Tells whether a series gets a forecast. A given penalty, optimizer or origin asks for one regression."""
        penalised = any(each not in (0, "auto") for each in (self.l1, self.l2))
        return "auto" in self.term and self.optimizer == "auto" and not (penalised or self.no_intercept)

    def _conflicts(self) -> Iterator[Fault]:
        """Yields a fault for each option that contradicts another, or would silently do nothing."""
        if self.holidays and not self.uses_forecaster:
            others = "--l1, --l2, --optimizer or --no-intercept"
            yield Fault(None, "holidays", f"--holidays needs --term auto, and no {others}.")
        if self.date[3:]:
            yield Fault(None, "date", "--date takes a date, or a year, a month and a day: three columns at most.")
        for name in ("weight", "cluster", "exposure"):
            if self.sum_by and getattr(self, name):
                yield Fault(None, name, f"--sum-by keeps only the date and each --key. Drop {flag(name)}.")
        if self.weight and self.gaps == "zero":
            yield Fault(None, "gaps", "--gaps zero cannot tell what an absent row weighs. Drop --weight.")
        if self.quantile is not None and self.loss != "quantile":
            yield Fault(None, "quantile", f"--quantile needs --loss quantile, but the loss is {self.loss}.")
        if self.tweedie_power is not None and self.loss != "tweedie":
            yield Fault(None, "tweedie_power", f"--tweedie-power needs --loss tweedie, but the loss is {self.loss}.")
        link = family.link.function if (family := family_of(self)) else None
        if link and self.log_target:
            yield Fault(None, "log_target", f"--loss {self.loss} already works on the {link} scale. Drop --log-target.")
        if self.exposure and link != "log":
            yield Fault(None, "exposure", "--exposure needs a loss with a log link: poisson, gamma or tweedie.")
        if self.cluster and self.errors == "classical":
            yield Fault(None, "cluster", "--cluster needs --errors auto or robust, not classical.")
        if self.batch_size is not None and self.optimizer != "minibatch":
            yield Fault(None, "batch_size", "--batch-size needs --optimizer minibatch.")
        if self.optimizer == "auto":
            for name in TEXTBOOK_OPTIONS:
                if getattr(self, name):
                    advice = "--optimizer auto tunes itself. Drop it, or pass --optimizer batch, minibatch or sgd."
                    yield Fault(None, name, f"{flag(name)} is for the textbook methods; {advice}")


# These describe a file, and not its cells. Each file that a model meets may need its own.
FILE_OPTIONS = ("sheet", "header_row", "encoding", "delimiter")
SPELLING_OPTIONS = ("decimal", "date_format")  # For rows to predict or score that are spelt unlike the training rows.
ACTUALS_OPTIONS = (*FILE_OPTIONS, *SPELLING_OPTIONS, "na", "keep")  # True values are asked what a target is.
SERIES_OPTIONS = ("date", "key", "sum_by", "gaps", "horizon", "holidays")
TEXTBOOK_OPTIONS = ("learning_rate", "epochs", "init_weight", "init_bias")
OPTIONS: Mapping[str, Option] = {each.name: each.metadata["option"] for each in fields(Recipe)}


def flag(name: str) -> str:
    """Returns an option's spelling on the command line."""
    return "--" + name.replace("_", "-")
