"""SQLite, where each cell has a type of its own. Arrow drivers fix a column's by its first rows, and fail later."""

import sqlite3
from contextlib import closing
from pathlib import Path

from fitline_models.core.errors import InputError
from fitline_models.io.tables import limits
from fitline_models.io.tables.columns import column_of
from fitline_models.io.tables.databases.query import Batches, Query


def batches(query: Query) -> Batches:
    address = f"{_path(query).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            cursor = database.execute(query.sql)
            names = [each[0] for each in cursor.description or ()]
            size = max(1, limits.PIECE_CELLS // 4 // max(1, len(names)))  # Python's values are four times as large.
            rows = cursor.fetchmany(size)
            while True:
                yield names, [column_of([row[place] for row in rows]) for place in range(len(names))]
                if not (rows := cursor.fetchmany(size)):
                    return
    except (sqlite3.Error, UnicodeError) as error:
        raise query.failed(error) from None


def _path(query: Query) -> Path:
    """After three slashes comes a relative path, as in SQLAlchemy, or else the rest of an absolute one."""
    place = query.place.partition("?")[0]
    for path in (Path(place.removeprefix("/")).expanduser(), Path(place)):
        if path.is_file():
            return path.absolute()
    raise InputError(f"There is no database {query.name}. Write sqlite:///file.db, or sqlite:////folder/file.db.")
