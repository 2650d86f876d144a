"""The passes, in order."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from fitline_models.tables.table import Table
from fitline_models.tables.typed.columnar import ParquetPiece
from fitline_models.terms.features import Column, Feature
from fitline_models.version.recipe import Recipe
from fitline_trainer.data.cluster import Cluster
from fitline_trainer.data.dataset import Dataset
from fitline_trainer.data.parallel import Pool
from fitline_trainer.intake.census import take_census
from fitline_trainer.intake.deciding import Decider, given_spellings
from fitline_trainer.intake.notes import Narrator, columns_skipped
from fitline_trainer.intake.parts import Layout, build, cut_parts, place_of
from fitline_trainer.intake.profile import Plan
from fitline_trainer.intake.refusals import refuse_bad_rows, refuse_codes
from fitline_trainer.intake.roles import Roles, assign_roles
from fitline_trainer.intake.segments import Reading
from fitline_trainer.intake.selection import Selector, header_hint
from fitline_trainer.intake.shelf import discard
from fitline_trainer.intake.survey import Survey, survey
from fitline_trainer.intake.vocabulary import learn_vocabulary
from fitline_trainer.progress import Progress


@contextmanager
def prepare(
    table: Table, recipe: Recipe, pool: Pool, progress: Progress, earlier: Sequence[Feature] = ()
) -> Iterator[Dataset]:
    """The dataset, whose parts can be loaded until the context ends. `earlier` are the live features."""
    intake = _Intake(table, recipe, assign_roles(table, recipe, earlier), pool, progress)
    try:
        yield intake.dataset()
    finally:
        discard(intake.run)
        if isinstance(pool, Cluster):
            pool.everywhere(partial(discard, intake.run))


class _Intake:
    def __init__(self, table: Table, recipe: Recipe, roles: Roles, pool: Pool, progress: Progress) -> None:
        self._table, self._recipe, self._roles = table, recipe, roles
        self._pool, self._progress = pool, progress
        self._headers = dict(zip(table.keys, table.headers, strict=True))
        self.run = uuid.uuid4().hex

    def _stage(self, name: str, start: float, stop: float) -> Callable[[float], None]:
        self._progress.advance(name, start)
        return lambda done: self._progress.advance(name, start + done * (stop - start))

    def dataset(self) -> Dataset:
        table, roles, pool = self._table, self._roles, self._pool
        plan, surveyed = self._plan()
        census = take_census(plan, surveyed.segments, pool, self._stage("Checking", 0.4, 0.45))
        profile = census.profile
        refuse_bad_rows(table.name, plan, profile, self._recipe, bool(roles.earlier))

        vocabularies = {
            column.name: learn_vocabulary(texts, column.spelling, roles.earlier.get(column.name))
            for column in plan.candidates
            if column.kind == "category" and (texts := profile.texts[column.name].counts) is not None
        }
        skipped = Selector(self._recipe, self._headers, profile, vocabularies).skipped(table.name, plan, roles)
        read_as, missing, values = [], [], []
        for column in (each for each in plan.candidates if each.name not in skipped):
            refuse_codes(column, profile)
            if vocabulary := vocabularies.get(column.name):
                values.append(vocabulary.values)
            read_as.append(replace(column, spelling=vocabulary.spelling) if vocabulary else column)
            missing.append((vocabulary or profile.spans[column.name]).missing)
        features = tuple(_remembered(column, roles.earlier.get(column.name)) for column in read_as)

        cluster = Column(roles.cluster, "category") if roles.cluster else None
        layout = Layout(tuple(read_as), features, tuple(values), plan.target, plan.weight, cluster)
        parts, advance = tuple(cut_parts(layout, census.segments)), self._stage("Checking", 0.45, 0.5)
        for done, _ in enumerate(pool.map(build, parts), 1):
            advance(done / len(parts))

        narrator = Narrator(several_files=len({piece.file for piece in table.pieces}) > 1)
        findings = (
            *narrator.missing_values(
                list(zip(features, missing, strict=True)), profile, roles.target, surveyed.short_rows
            ),
            *columns_skipped(skipped, roles.new),
            *narrator.rows_dropped(profile, roles.target),
        )

        def locate(position: int) -> str:
            return narrator.where(place_of(position, parts, pool))

        return Dataset(features, plan.target, parts, profile.read, profile.used, findings, locate, plan.weight)

    def _plan(self) -> tuple[Plan, Survey]:
        table, roles = self._table, self._roles
        given = given_spellings(self._recipe, roles)
        open_to_doubt = {key: spelling for key, spelling in given.items() if key not in roles.categorical}
        # In Parquet, which no spreadsheet writes, one more column would cost a read of its own.
        row_labels = None if table.keys[0] in roles.keys or isinstance(table.pieces[0], ParquetPiece) else table.keys[0]

        def read(as_text: frozenset[str], start: float, stop: float) -> tuple[Survey, Decider]:
            reading = Reading(self.run, roles.keys, as_text, row_labels)
            surveyed = survey(table, reading, open_to_doubt, self._pool, self._stage("Reading", start, stop))
            return surveyed, Decider(self._recipe, roles, table.delimiter, given, surveyed.evidence)

        # Outside delimited text, asking for text costs nothing: numbers stay numbers.
        as_text = roles.categorical if table.delimiter else frozenset(roles.keys)
        surveyed, decider = read(as_text, 0.0, 0.35)
        if unsure := decider.unsure():
            surveyed, decider = read(as_text | unsure, 0.35, 0.4)
        candidates = tuple(map(decider.column, roles.candidates))
        hinted = (each.name for each in candidates if each.kind == "number" and header_hint(self._headers[each.name]))
        weight = decider.column(roles.weight) if roles.weight else None
        return Plan(candidates, decider.column(roles.target), weight, frozenset(hinted)), surveyed


def _remembered(column: Column, earlier: Feature | None) -> Column:
    """A client's 1,234 or 01/02/2024 must mean to the new version what it meant to the live one."""
    if earlier is None:
        return column
    was = earlier.spelling
    spelling = replace(column.spelling, decimal=was.decimal, date_order=was.date_order or column.spelling.date_order)
    return Column(earlier.name, column.kind, spelling)
