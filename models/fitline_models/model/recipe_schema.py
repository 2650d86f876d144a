"""Checks users' training options, whether they come typed or as a form's strings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from marshmallow import Schema, ValidationError, fields, validate

from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_models.core.literals.numbers import EXACT_INTEGERS
from fitline_models.core.text import nearest, quote
from fitline_models.model.recipe import OPTIONS, Option, Recipe, flag


class _Text(fields.String):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> str:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return str(value)  # As in na=-999, or a frame's column named 0.
        text = super()._deserialize(value, attr, data, **kwargs)
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.make_error("invalid_utf8") from None
        return text


class _Texts(fields.List[str]):
    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Any:
        values = [value] if isinstance(value, str | int | float) else value
        return tuple(super()._deserialize(values, attr, data, **kwargs))


class _Number(fields.Float):
    """Reads a number within an option's range, or the word "auto" where the option takes it."""

    def __init__(self, option: Option, **kwargs: Any) -> None:
        kind = "a whole number" if option.type == "integer" else "a number"
        invalid = f"Must be {kind}{' or auto' if option.auto else ''}."
        super().__init__(error_messages={"invalid": invalid, "special": invalid}, **kwargs)
        self._option = option
        self._in_range = validate.Range(
            option.low,
            EXACT_INTEGERS if option.high is None and option.type == "integer" else option.high,
            min_inclusive=not option.exclusive,
            max_inclusive=not option.exclusive,
        )

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Any:
        if self._option.auto and value == "auto":
            return value
        number = super()._deserialize(value, attr, data, **kwargs)
        self._in_range(number)
        if self._option.type != "integer":
            return number
        if not number.is_integer():
            raise self.make_error("invalid")
        return int(number)


def _field(name: str, option: Option) -> fields.Field[Any]:
    shared: dict[str, Any] = {"required": name == "target", "metadata": {"description": option.help}}
    match option.type:
        case "text":
            return _Text(**shared)
        case "texts":
            return _Texts(_Text(), **shared)
        case "flag":
            return fields.Boolean(**shared)
        case "choice":
            return fields.String(validate=validate.OneOf(option.choices), **shared)
        case "number" | "integer":
            return _Number(option, **shared)


RecipeSchema = Schema.from_dict({name: _field(name, each) for name, each in OPTIONS.items()}, name="Recipe")


def load_recipe(options: Mapping[str, Any]) -> Recipe:
    """Checks options and returns their recipe. None, and a form's blank field, leave an option at its default."""
    if unknown := [name for name in options if name not in OPTIONS]:
        faults = [Fault(None, name, _no_such_option(name)) for name in unknown]
        raise InvalidValuesError(faults, faults[0].message)
    given = {name: value for name, value in options.items() if not _is_blank(value)}
    try:
        return Recipe(**RecipeSchema().load(given))
    except ValidationError as error:
        faults = [Fault(None, name, first_message(error.messages_dict[name])) for name in error.messages_dict]
        raise InvalidValuesError(faults, f"{flag(faults[0].field)}: {faults[0].message}") from None


def for_another_file(recipe: Recipe, reading: Mapping[str, Any]) -> Recipe:
    """Returns the recipe with a file's own options. None keeps the recipe's value, and the empty text detects it."""
    checked = load_recipe({**reading, "target": recipe.target})
    return replace(recipe, **{name: getattr(checked, name) for name in reading if reading[name] is not None})


def first_message(messages: Any) -> str:
    """Returns the first of the sentences that marshmallow nests in lists and dictionaries."""
    while not isinstance(messages, str):
        messages = next(iter(messages.values() if isinstance(messages, dict) else messages))
    return messages


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value)


def _no_such_option(name: str) -> str:
    close = nearest(name, OPTIONS)
    return f"There is no training option {quote(name)}." + (f" Did you mean {quote(close)}?" if close else "")
