"""Gives each column the role that the recipe, or the live version, has for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import quote
from fitline_models.io.cells.reading import find_columns
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column, Feature
from fitline_models.model.terms.formula import column_of, columns_named, named_terms


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Holds the keys of the columns in each role."""

    target: str
    weight: str | None = None
    cluster: str | None = None
    candidates: tuple[str, ...]  # May become features.
    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()  # Options treat them as numbers, though they may look like codes.
    named: frozenset[str] = frozenset()  # Candidates that were asked for, and so are never skipped.
    earlier: Mapping[str, Feature] = field(default_factory=dict)
    unused: tuple[str, ...] = ()  # Left out only because the live version does not have them.
    date: Column | None = None  # A series' date and its spelling, where these are settled beforehand.

    @property
    def keys(self) -> tuple[str, ...]:
        """Returns the columns to read. Features come first, so that their numbers lie side by side."""
        return tuple(dict.fromkeys(filter(None, (*self.candidates, self.target, self.weight, self.cluster))))


def assign_roles(table: Table, recipe: Recipe, earlier: Sequence[Feature]) -> Roles:
    target = table.require(recipe.target, "--target")
    weight = table.require(recipe.weight, "--weight") if recipe.weight else None
    cluster = table.require(recipe.cluster, "--cluster") if recipe.cluster else None
    _refuse_two_roles({"--target": [target], "--cluster": [cluster]})
    if earlier:
        live = dict(zip(find_columns(table, earlier), earlier, strict=True))
        _refuse_two_roles({"--target": [target], "--weight": [weight], "a live feature": list(live)})
        known = {target, weight, cluster, *live, *map(table.find, (*recipe.id, *recipe.exclude))}
        return Roles(
            target=target,
            weight=weight,
            cluster=cluster,
            candidates=tuple(live),
            categorical=frozenset(key for key, feature in live.items() if feature.kind == "category"),
            named=frozenset(live),
            earlier=live,
            unused=tuple(key for key in table.keys if key not in known),
        )

    ids = [table.require(name, "--id") for name in recipe.id]
    features = [table.require(name, "--feature") for name in recipe.feature]
    excluded = [table.require(name, "--exclude") for name in recipe.exclude]
    categories = [table.require(name, "--categorical") for name in recipe.categorical]
    apart: dict[str, Sequence[str | None]] = {"--target": [target], "--weight": [weight], "--id": ids}
    exposure = [table.require(recipe.exposure, "--exposure")] if recipe.exposure else []
    apart["--exposure"] = exposure
    _refuse_two_roles({**apart, "--feature": features})
    _refuse_two_roles({**apart, "--categorical": categories})
    _refuse_two_roles({"--target": [target], "--exclude": excluded, "--feature": features})
    wanted = set(features or table.keys) - {target, weight, *ids, *exposure, *excluded}
    candidates = tuple(key for key in table.keys if key in wanted)
    if not candidates:
        raise InputError(
            f"{table.name} has no column left to predict {quote(target)} from. "
            + ("Exclude fewer columns." if excluded else "Add one, or check the --delimiter.")
        )
    for key in categories:
        if key not in wanted and key not in excluded:
            message = f"{quote(key)} is --categorical but not a --feature. Name it with both."
            raise InputError(message).offering(Remedy("feature", key))
    return Roles(
        target=target,
        weight=weight,
        cluster=cluster,
        candidates=(*candidates, *exposure),  # Callers send the exposure, so it is read as the last feature.
        categorical=frozenset(categories) & wanted,
        numeric=numeric_columns(recipe, candidates).union(exposure),
        named=frozenset([*features, *exposure]) | columns_named(recipe, candidates),
    )


def numeric_columns(recipe: Recipe, candidates: Sequence[str]) -> frozenset[str]:
    """Returns the columns that the recipe's terms and constraints treat as numbers."""
    factors = (factor for term in named_terms(recipe, candidates) for factor in term)
    return frozenset(
        [
            *(each.column for each in factors if each.function in ("log", "curve") or each.exponent > 1),
            *(column_of("--increasing", name, candidates) for name in recipe.increasing),
            *(column_of("--decreasing", name, candidates) for name in recipe.decreasing),
        ]
    )


def default_roles(table: Table, recipe: Recipe, roles: Roles) -> Roles:
    """Returns the roles under a recipe that names only the target. Every recipe's split hashes their features.

    With nothing to hold out, the other columns are not read, but for the first, where a subtotal has its label.
    Nested and binary columns never count, so that leaving one out spares its cost.
    """
    read = {*(table.keys if recipe.test_size or roles.earlier else table.keys[:1]), *roles.keys} - {roles.target}
    return Roles(target=roles.target, candidates=tuple(k for k in table.keys if k in read and k not in table.bulky))


def _refuse_two_roles(roles: Mapping[str, Sequence[str | None]]) -> None:
    taken: dict[str, str] = {}
    for role, keys in roles.items():
        for key in filter(None, keys):
            if taken.setdefault(key, role) != role:
                raise InputError(f"{quote(key)} cannot be both {taken[key]} and {role}. Drop one of them.")
