"""Runs the passes that turn a table into a dataset, in order."""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_models.io.tables.table import Place, Table
from fitline_models.model.families.by_name import family_of
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column, Feature
from fitline_trainer.design.cluster import Cluster
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.headings import heading
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.subset import Subset
from fitline_trainer.ingest.column_types import Schema, TypeInference, given_spellings, schema_of
from fitline_trainer.ingest.parts import Layout, cut_parts, equal_by_chance, place_of
from fitline_trainer.ingest.roles import Roles, assign_roles, default_roles
from fitline_trainer.ingest.segments import Reading, Scan, scan
from fitline_trainer.ingest.skipping import ColumnFilter, are_codes, are_recurring_ids, skipped_column_findings
from fitline_trainer.ingest.spill import discard
from fitline_trainer.ingest.statistics import Statistics, table_statistics
from fitline_trainer.ingest.validation import (
    dropped_row_findings,
    missing_value_findings,
    refuse_bad_rows,
    refuse_bad_values,
)
from fitline_trainer.ingest.vocabulary import SAMPLED_VALUES, Vocabulary, count_values, learn_vocabulary, with_classes
from fitline_trainer.progress import Progress


@contextmanager
def read_dataset(
    table: Table, recipe: Recipe, pool: Pool, progress: Progress, earlier: Sequence[Feature], date: Column | None
) -> Iterator[Dataset]:
    """Yields the dataset, whose parts can be loaded until the context ends. `earlier` are the live features."""
    intake = _Intake(table, recipe, replace(assign_roles(table, recipe, earlier), date=date), pool, progress)
    try:
        yield intake.dataset()
    finally:
        discard(intake.run)
        if isinstance(pool, Cluster):
            pool.everywhere(partial(discard, intake.run))


class _Intake:
    """Makes the passes over one table, and reports their progress."""

    def __init__(self, table: Table, recipe: Recipe, roles: Roles, pool: Pool, progress: Progress) -> None:
        self._table, self._recipe, self._roles = table, recipe, roles
        self._pool, self._progress = pool, progress
        self.run, self._done = uuid.uuid4().hex, 0.0

    def _stage(self, name: str, start: float, stop: float) -> Callable[[float], None]:
        def advance(share: float) -> None:
            self._done = max(self._done, start + share * (stop - start))  # A pass may be repeated.
            self._progress.advance(name, self._done)

        advance(0.0)
        return advance

    def dataset(self) -> Dataset:
        table, recipe, roles, pool = self._table, self._recipe, self._roles, self._pool
        labels = table.categories
        while True:  # Once more, as text, if some numbers turn out to be labels.
            schema, scanned = self._scan(replace(table, categories=labels))
            target = with_classes(schema.target, scanned.segments, recipe, pool)
            exposure = schema.candidates[-1] if recipe.exposure else None
            if exposure and exposure.kind != "number":
                raise InputError(f"--exposure must name a column of numbers, and {quote(exposure.name)} is not one.")
            schema = replace(schema, target=target, family=family_of(recipe), exposure=exposure)
            statistics, segments = table_statistics(schema, scanned.segments, pool, self._stage("Checking", 0.4, 0.45))
            count = partial(count_values, schema=schema, segments=[segment for segment, _ in segments], pool=pool)
            numbers, found = self._examine_numbers(schema, statistics, count) if segments else ({}, set())
            if found <= labels:
                break
            labels |= found
            scanned.forget()
        refuse_bad_rows(table.name, schema, statistics, recipe, bool(roles.earlier))

        def learn(columns: Collection[Column], sample: bool) -> dict[str, Vocabulary]:
            counts = count(columns, sample=sample)
            return {c.name: learn_vocabulary(counts[c.name], c.spelling, roles.earlier.get(c.name)) for c in columns}

        # A sample tells which categories to skip, so that only those in use are counted in full.
        vocabularies = learn([c for c in (*schema.candidates, *schema.key_only) if c.kind == "category"], sample=True)
        screen = ColumnFilter(table, statistics, vocabularies, numbers)
        skipped = screen.skipped(schema.candidates, roles, recipe)
        kept = [each for each in schema.candidates if each.name not in skipped]
        usual = [each for each in schema.by_default if not screen.reason(each)]
        in_use = {each.name: each for each in (*kept, *usual) if each.kind == "category"}
        vocabularies |= learn([c for c in in_use.values() if len(vocabularies[c.name].texts) >= SAMPLED_VALUES], False)

        read_as = _spelt(kept, vocabularies)
        refuse_bad_values(schema, read_as, statistics, recipe)
        features = tuple(remembered(each, roles.earlier.get(each.name)) for each in read_as)

        useful = _spelt(usual, vocabularies)
        hashed = None if not useful or set(useful) == set(read_as) else useful
        by_column = {each: vocabularies[each.name] for each in (*read_as, *useful) if each.kind == "category"}
        cluster = Column(roles.cluster, "category") if roles.cluster else None
        if cluster and cluster not in by_column:
            by_column[cluster] = Vocabulary.of(count([cluster])[cluster.name], cluster.spelling)
        left_out = [each for each in by_column if each not in read_as and not cluster]
        entity = max(left_out, key=lambda each: len(by_column[each].values), default=None)
        layout = Layout(read_as, schema.target, schema.weight, cluster or entity, hashed, by_column, not entity)
        parts, advance = tuple(cut_parts(layout, segments)), self._stage("Checking", 0.45, 0.5)
        done = iter(np.arange(1, len(parts) + 1) / len(parts))
        rows = Subset(parts, pool, statistics.used, tick=lambda: advance(next(done)))
        if by_chance := equal_by_chance(rows):  # This pass also builds the parts.
            parts = tuple(replace(part, copies_apart=True) for part in parts)

        where = partial(_where, len({piece.file for piece in table.pieces}) > 1)
        counts = ((vocabularies if c.kind == "category" else statistics.ranges)[c.name].missing for c in read_as)
        missing = {feature: rows for feature, rows in zip(features, counts, strict=True) if rows}
        unused = tuple(each.name for each in useful if each.name in roles.unused)
        findings = (
            *missing_value_findings(missing, statistics, roles.target, scanned.short_rows, where),
            *skipped_column_findings(skipped, () if recipe.feature else unused),
            *dropped_row_findings(statistics, roles.target, where),
        )
        return Dataset(
            features,
            schema.target,
            parts,
            statistics.read,
            statistics.used,
            findings,
            locate=lambda position: where(place_of(position, parts, pool)),
            weight=schema.weight,
            keyed_by_features=hashed is None and not by_chance,
            unused=unused,
            entity=entity.name if entity else "",
        )

    def _examine_numbers(
        self, schema: Schema, statistics: Statistics, count: Callable[..., dict[str, pl.DataFrame]]
    ) -> tuple[dict[str, pl.DataFrame], set[str]]:
        """Returns the sampled counts of the number columns that may be ids, and the keys of those that hold labels."""
        numbers = {each.name: each for each in (*schema.by_default, *schema.candidates) if each.kind == "number"}
        unread = [key for key in numbers if np.isinf(statistics.ranges[key].ends).any()]
        texts = count([Column(key, "category") for key in unread], sample=True)
        counts = count([each for key, each in numbers.items() if heading(self._table.header(key))], sample=True)
        ids = {key for key, each in counts.items() if are_recurring_ids(self._table.header(key), each)}
        return counts, ids | {key for key, each in texts.items() if are_codes(numbers[key], each)}

    def _scan(self, table: Table, unsure: frozenset[str] = frozenset()) -> tuple[Schema, Scan]:
        """Parses the table and infers its types. A second scan reads as text the columns whose spelling matters."""
        recipe, roles = self._recipe, self._roles
        default = default_roles(table, recipe, roles)
        keys = tuple(dict.fromkeys((*roles.keys, *default.keys)))
        given = given_spellings(keys, recipe, roles)
        declared = table.categories.intersection(keys).difference(roles.earlier, [roles.target, roles.weight])
        twice = () if table.delimiter else tuple(sorted(roles.categorical))
        reading = Reading(self.run, keys, roles.categorical | declared | unsure, len(table.pieces), twice)
        scanned = scan(
            table, reading, given, self._pool, self._stage("Reading", *((0.35, 0.4) if unsure else (0, 0.35)))
        )
        ours, usual = (TypeInference(table, recipe, each, given, scanned.evidence) for each in (roles, default))
        if not unsure and (unsure := frozenset(ours.unsure() | usual.unsure())):
            scanned.forget()
            return self._scan(table, unsure)
        return schema_of(ours, usual), scanned


def _where(several_files: bool, place: Place) -> str:
    return f"{place.file} {place.line}" if several_files else place.line


def _spelt(columns: Iterable[Column], vocabularies: Mapping[str, Vocabulary]) -> tuple[Column, ...]:
    return tuple(
        replace(each, spelling=vocabularies[each.name].spelling) if each.kind == "category" else each
        for each in columns
    )


def remembered(column: Column, earlier: Feature | None) -> Column:
    """Returns the column with the live version's spelling, so a client's 1,234 or 01/02/2024 keeps its meaning."""
    if earlier is None:
        return column
    was = earlier.spelling
    spelling = replace(column.spelling, decimal=was.decimal, date_order=was.date_order or column.spelling.date_order)
    return Column(earlier.name, column.kind, spelling)
