"""What the recipe, or the live version, makes of each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fitline_models.cells.reading import find_columns
from fitline_models.errors import InputError
from fitline_models.tables.table import Table
from fitline_models.terms.features import Feature
from fitline_models.text import quote
from fitline_models.version.recipe import Recipe


@dataclass(frozen=True)
class Roles:
    """Columns go by their keys."""

    target: str
    weight: str | None
    candidates: tuple[str, ...]  # May become features.
    categorical: frozenset[str]
    named: bool  # The candidates were asked for by name, so none is skipped.
    earlier: Mapping[str, Feature]
    new: tuple[str, ...] = ()  # Left out, because the live version does not have them.
    cluster: str | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns to read. Features come first, so that their numbers lie side by side."""
        return tuple(dict.fromkeys(filter(None, (*self.candidates, self.target, self.weight, self.cluster))))


def assign_roles(table: Table, recipe: Recipe, earlier: Sequence[Feature]) -> Roles:
    target = table.require(recipe.target, "--target")
    weight = table.require(recipe.weight, "--weight") if recipe.weight else None
    cluster = table.require(recipe.cluster, "--cluster") if recipe.cluster else None
    identifier = recipe.id and (table.find(recipe.id) if earlier else table.require(recipe.id, "--id"))
    _refuse_two_roles({"--target": [target], "--cluster": [cluster]})
    if earlier:
        live = dict(zip(find_columns(table, earlier), earlier, strict=True))
        _refuse_two_roles({"--target": [target], "--weight": [weight], "a live feature": list(live)})
        known = {target, weight, cluster, identifier, *live, *map(table.find, recipe.exclude)}
        new = () if recipe.feature else tuple(key for key in table.keys if key not in known)
        categorical = frozenset(key for key, feature in live.items() if feature.kind == "category")
        return Roles(target, weight, tuple(live), categorical, True, live, new, cluster)

    features = [table.require(name, "--feature") for name in recipe.feature]
    excluded = [table.require(name, "--exclude") for name in recipe.exclude]
    categories = [table.require(name, "--categorical") for name in recipe.categorical]
    _refuse_two_roles({"--target": [target], "--weight": [weight], "--feature": features})
    _refuse_two_roles({"--target": [target], "--exclude": excluded, "--feature": features})
    _refuse_two_roles({"--target": [target], "--weight": [weight], "--categorical": categories})
    _refuse_two_roles({"--id": [identifier], "--target": [target], "--weight": [weight], "--feature": features})
    _refuse_two_roles({"--id": [identifier], "--categorical": categories})
    wanted = set(features or table.keys) - {target, weight, identifier, *excluded}
    candidates = tuple(key for key in table.keys if key in wanted)
    if not candidates:
        raise InputError(
            f"{table.name} has no column left to predict {quote(target)} from. "
            + ("Exclude fewer columns." if excluded else "Add one, or check the --delimiter.")
        )
    for key in categories:
        if key not in wanted and key not in excluded:
            raise InputError(f"{quote(key)} is --categorical but not a --feature. Name it with both.")
    return Roles(target, weight, candidates, frozenset(categories) & wanted, bool(features), {}, cluster=cluster)


def _refuse_two_roles(roles: Mapping[str, Sequence[str | None]]) -> None:
    taken: dict[str, str] = {}
    for role, keys in roles.items():
        for key in filter(None, keys):
            if taken.setdefault(key, role) != role:
                raise InputError(f"{quote(key)} cannot be both {taken[key]} and {role}. Drop one of them.")
