"""Defines the arguments and options that several commands share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import click

from fitline_models.core.errors import InputError, InvalidValuesError
from fitline_models.core.text import quote, without_secrets
from fitline_models.io.sources.source import Source, with_query
from fitline_models.model.recipe import FILE_OPTIONS, OPTIONS, SPELLING_OPTIONS, Option, Recipe, flag

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


@dataclass(frozen=True)
class Address:
    """Names a version, as NAME[:VERSION] does. No number means the live one."""

    name: str
    number: int | None = None


def parsed_address(_context: click.Context, _argument: click.Parameter, value: str | None) -> Address | None:
    if value is None:
        return None
    name, colon, number = without_secrets(value).partition(":")
    if colon and not (number.isascii() and number.isdigit() and len(number) < 10):
        raise InputError(f"{quote(number)} is not a version's number. Write NAME:VERSION, such as price:3.")
    return Address(name, int(number) if colon else None)


address_argument = click.argument("address", callback=parsed_address, metavar="NAME[:VERSION]")
store_option = click.option(
    "--store",
    "location",
    metavar="PATH_OR_URL",
    help="A folder, s3:// or a service's address. Default: FITLINE_STORE, or ./models/artifacts.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
promote_option = click.option(
    "--promote",
    type=click.Choice(["auto", "always", "never"]),
    default="auto",
    help="Whether the version goes live. auto, the default, holds back one that is broken or worse.",
)
reason_option = click.option("--reason", help="Why, for the model's history.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")


def output_option(about: str, required: bool = False) -> Callable[[Decorated], Decorated]:
    return click.option(
        "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), required=required, help=about
    )


def data_argument(command: Decorated) -> Decorated:
    """Adds DATA and its `--query`, which the command takes as one sequence of sources, `data`."""

    def keep(ctx: click.Context, param: click.Parameter, query: str | None) -> None:
        ctx.meta["query"] = query

    def paired(ctx: click.Context, param: click.Parameter, data: tuple[str, ...]) -> tuple[Source, ...]:
        return tuple(with_query(data, ctx.meta.get("query")))

    about = "The rows to read, if DATA is sqlite:///file.db or postgresql://user@host/name."
    query = click.option("--query", metavar="SQL", is_eager=True, expose_value=False, callback=keep, help=about)
    data = click.argument("data", nargs=-1, required=True, type=click.Path(readable=False), callback=paired)
    return data(query(command))


class RecipeOption(click.Option):
    """Parses one field of the recipe. Its value stays text, for `load_recipe` to check as it does a job's."""

    def __init__(self, declarations: tuple[str, ...], **settings: Any) -> None:
        self.group: str = settings.pop("group")
        super().__init__(declarations, **settings)


class GroupedCommand(click.Command):
    """Lists the recipe's options under their groups in the command's help."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        options.sort(key=lambda each: isinstance(each, RecipeOption))
        for title, members in groupby(options, lambda each: getattr(each, "group", "options")):
            with formatter.section(title.capitalize()):
                formatter.write_dl([line for each in members if (line := each.get_help_record(ctx))], 24)


def recipe_options(names: Collection[str] = OPTIONS) -> Callable[[Decorated], Decorated]:
    """Adds the recipe's options, or those in `names`. The command takes them as `**options`."""

    def decorate(command: Decorated) -> Decorated:
        for name in reversed([name for name in OPTIONS if name in names]):
            option, default = OPTIONS[name], getattr(Recipe, name, None)
            command = click.option(
                flag(name),
                cls=RecipeOption,
                group=option.group,
                help=option.help
                + (f" Default: {default}." if default else "")
                + (" Repeatable." if option.type == "texts" else ""),
                metavar=_metavar(option),
                is_flag=option.type == "flag" or None,  # With False, click takes -999 for an option.
                multiple=option.type == "texts",
                required=name == "target",
            )(command)
        return command

    return decorate


file_options = recipe_options(FILE_OPTIONS)
spelling_options = recipe_options(SPELLING_OPTIONS)


def _metavar(option: Option) -> str:
    if option.choices:
        return f"[{'|'.join(option.choices)}]"
    text = "COL" if option.group == "columns" else "TEXT"
    return {"number": "X", "integer": "N"}.get(option.type, text) + ("|auto" if option.auto else "")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the recipe's options that the command line holds."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value not in (None, False, ())
    }


def recipe_from(options: Mapping[str, Any]) -> Recipe:
    """Returns the checked recipe, or raises an error that spells its options as flags."""
    from fitline_models.model.recipe_schema import load_recipe  # marshmallow is slow to import.

    try:
        return load_recipe(given(options))
    except InvalidValuesError as error:
        raise InputError(
            "\n".join(
                each.message if flag(each.field) in each.message else f"{flag(each.field)}: {each.message}"
                for each in error.faults
            )
        ) from None
