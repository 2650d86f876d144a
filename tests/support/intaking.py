"""Small tables, made for one test, and what the intake makes of them."""

import csv
import io
from dataclasses import dataclass

import numpy as np

from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.parallel import threads
from fitline_trainer.ingest import prepare
from fitline_trainer.progress import Progress


def table_of(delimiter=",", file="t.csv", **columns) -> Upload:
    """A CSV file of these columns. Unless it is given, the target `y` is 11, 12, 13 and so on."""
    columns.setdefault("y", range(11, 11 + len(next(iter(columns.values())))))
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([columns, *zip(*columns.values(), strict=True)])
    return Upload(file, text.getvalue().encode())


@dataclass
class Taken:
    dataset: Dataset
    blocks: list[Block]
    places: list[str]

    @property
    def names(self):
        return [feature.name for feature in self.dataset.features]

    def feature(self, name):
        return self.dataset.features[self.names.index(name)]

    def __getitem__(self, name):
        """A feature's values, with None for a missing one."""
        is_category = self.feature(name).kind == "category"
        at = [each.name for each in self.dataset.features if (each.kind == "category") == is_category].index(name)
        if is_category:
            return [each.rows.labels[at].values[code] for each in self.blocks for code in each.rows.labels[at].codes]
        return [
            None if np.isnan(value) else value for each in self.blocks for value in each.rows.numbers[:, at].tolist()
        ]

    @property
    def target(self):
        return np.concatenate([block.target for block in self.blocks]).tolist()

    @property
    def keys(self):
        return np.concatenate([block.keys for block in self.blocks]).tolist()

    def finding(self, code):
        return " ".join(each.message for each in self.dataset.findings if each.code == code)


def take(*sources, earlier=(), locate=(), target="y", **options) -> Taken:
    recipe = Recipe(target=target, **options)
    with (
        open_table(sources, recipe, [target]) as table,
        threads() as pool,
        prepare(table, recipe, pool, Progress(), earlier) as dataset,
    ):
        return Taken(dataset, [part.load() for part in dataset.parts], list(map(dataset.locate, locate)))
