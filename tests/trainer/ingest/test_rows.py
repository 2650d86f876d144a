"""Which rows are used, and what is reported about the rest."""

import random
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from fitline_models.core.errors import InputError, Remedy
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables.table import Piece
from fitline_models.model.holdout import row_keys
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.parallel import threads
from fitline_trainer.ingest import prepare
from fitline_trainer.progress import Progress
from tests.support.intaking import table_of, take

RADIO = [37.8, 39.3, 45.9, 41.3, 10.8, 48.9, 32.8]


def test_missing_values_are_counted():
    source = table_of(x=[1, "", 3, "oops"], city=["a", "b", "", "c"], y=[1, 2, 4, ""])
    taken = take(source, locate=[2])
    assert (taken.dataset.rows_read, taken.dataset.rows_used, taken.places) == (4, 3, ["line 4"])
    assert taken.blocks[0].rows.labels[0].values == ("a", "b", None)
    assert taken.finding("missing_values") == (
        'Missing values take the training mean in "x" (1 row). Missing values are a level of their own in '
        '"city" (1 row). The target "y" is missing in 1 row, not used.'
    )
    assert taken.finding("rows_dropped") == 'Dropped 1 row without a value for "y" (line 5).'


def test_short_rows_are_reported():
    taken = take(Upload("t.csv", b"y,x,z\n1,2,3\n2,3\n4,4,4\n"))
    assert "1 row with fewer cells than the header (line 3)" in taken.finding("missing_values")


def test_rows_that_weigh_nothing_are_dropped():
    taken = take(table_of(x=[1, 2, 4], w=[2, 0, 0.5]), weight="w", locate=[1])
    assert (taken.names, taken["x"], taken.blocks[0].weights.tolist()) == (["x"], [1, 4], [2, 0.5])
    assert (taken.finding("rows_dropped"), taken.places) == ("Dropped 1 row with a weight of 0 (line 3).", ["line 4"])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": ["a", "b", "c"]}, {}, 'line 2, column "y": "a" is not a number.* --target must name'),
        ({"y": [1, "x", 3]}, {}, r'line 3, column "y": "x" is not a number. Fix the cell, or pass --na x.$'),
        ({"y": [1, 0, -3]}, {"log_target": True}, r'line 3, column "y": 0 has no logarithm \(the first of 2'),
        ({"y": [1, 0, -3]}, {"loss": "poisson"}, 'line 4, column "y": --loss poisson is for counts'),
        ({"y": ["", "NA", ""]}, {}, 'no usable rows: the target "y" is missing in every row'),
        ({"w": [1, -2, 1]}, {"weight": "w"}, 'line 3, column "w": the weight -2 is negative'),
        ({"w": [1, 1, ""]}, {"weight": "w"}, 'line 4, column "w": the weight is missing'),
        ({"w": [0, 0, 0]}, {"weight": "w"}, "no usable rows: every row with a target has 0"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(InputError, match=message):
        take(table_of(x=[1, 2, 4], **columns), **options)


@pytest.mark.parametrize("code", [-999, 9999, -99.9, -200])
def test_a_repeated_code_is_an_error(code):
    source = table_of(x=[*RADIO, code, code, 20])
    with pytest.raises(InputError, match=f'line 9, column "x": {code} is in 2 cells.*--na {code}.*--keep {code}'):
        take(source)
    assert take(source, na=(str(code),))["x"][7:] == [None, None, 20]
    assert take(source, keep=(str(code),))["x"][7:] == [code, code, 20]


@pytest.mark.parametrize("code", [-999, -99, 9999, 65535])
def test_so_is_a_single_unmistakable_one(code):
    with pytest.raises(InputError, match=f'line 9, column "x": {code} is in 1 cell') as caught:
        take(table_of(x=[*RADIO, code]))
    assert caught.value.remedies == (Remedy("na", str(code)), Remedy("keep", str(code)))


def test_the_codes_of_all_columns_come_in_one_error():
    with pytest.raises(InputError, match=r'(?s)"x": -999.*"z": 9999.*--na -999 --na 9999'):
        take(table_of(x=[*RADIO, -999], z=[9999, *RADIO]))


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("moment", [datetime.max, datetime(2999, 12, 31), datetime(1900, 1, 1), datetime(1970, 1, 1)])
def test_a_placeholder_date_gets_the_same_question(moment, typed):
    cells, day = [*(datetime(2020, 1, 13) + timedelta(20 * row) for row in range(40)), moment], str(moment.date())
    source = table_of(x=[each.strftime("%d/%m/%Y %H:%M:%S") for each in cells])
    source = pl.DataFrame({"x": cells, "y": range(41)}) if typed else source
    with pytest.raises(InputError, match=f"{day} is in 1 cell.*2020-01-13 to 2022-03-03.*--na {day}.*--keep {day}"):
        take(source)
    assert take(source, na=(day,))["x"][-2:] == [19054, None]
    assert take(source, keep=(day,))["x"][-1] is not None


def test_a_series_may_start_with_a_century():
    assert len(take(table_of(x=[f"{year}-01-01" for year in range(1900, 2001, 10)]))["x"]) == 11


@pytest.mark.usefixtures("small_pieces")
def test_one_error_lists_the_first_bad_cells_of_all_columns():
    x, z = ([f"{name}{row}?" if row % 40 == at else row for row in range(600)] for name, at in (("x", 7), ("z", 3)))
    with pytest.raises(InputError) as caught:
        take(table_of(x=x, z=z))
    *cells, rest, advice = str(caught.value).splitlines()
    rows = sorted([*range(7, 600, 40), *range(3, 600, 40)])[:20]
    assert [int(line.split()[2][:-1]) - 2 for line in cells] == rows
    assert (rest, advice[:17]) == ("There are 10 more.", "Fix the 30 cells,")
    assert {Remedy("na", "z3?"), Remedy("categorical", "x")} <= set(caught.value.remedies)


@pytest.mark.parametrize(
    "cells",
    [
        [*RADIO, -200],
        [*range(5, 300, 30), 999],
        [*RADIO, 99, 99],
        [*range(1000, 1007), 0, 0],
        [0] * 6 + [999] * 2,
        [*RADIO, -1, -1],
    ],
)
def test_what_is_no_code(cells):
    assert take(table_of(x=cells))["x"] == cells


@pytest.mark.parametrize(
    ("name", "x", "y"), [("Total", 21, 45), ("Grand total", "", 45), ("", "", 45), ("e", 21, 45), ("a", "Sum", 45)]
)
def test_a_total_row_is_dropped(name, x, y):
    taken = take(table_of(city=[*"abab", name], x=[1, 4, 7, 9, x], y=[5, 10, 12, 18, y]))
    assert (taken.target, taken["city"], taken["x"]) == ([5, 10, 12, 18], list("abab"), [1, 4, 7, 9])
    assert taken.finding("rows_dropped") == "Dropped 1 row holding the total of the others (line 6)."


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1, 2, 3], "y": [2, 4, 6]},
        {"x": [1, 2, None], "y": [1, 2, 3]},
        {"x": [1, 2, 3, 4, 5], "y": [1, 2, 3, 4, 10]},
        {"x": [0, 0, 0, 1, 1], "y": [0, 0, 0, 1, 1]},
        {"x": [1, 2, 3, 4, 5], "firm": ["BP", "Eni", "BP", "Eni", "Total"]},
    ],
)
def test_what_is_no_total(columns):
    assert take(table_of(**columns))["x"] == columns["x"]


def test_a_total_above_a_footnote_is_dropped():
    taken = take(table_of(x=[1, 4, 9, 7, 5, "Total", "Source: a survey"], y=[2, 3, 7, 1, 2, 15, ""]))
    assert (taken.target, taken.dataset.rows_read) == ([2, 3, 7, 1, 2], 7)


def test_each_file_may_have_a_total():
    files = [table_of(file=name, x=[1, 4, 9, "Total"], y=[2, 3, 7, 12]) for name in ("a.csv", "b.csv")]
    taken = take(*files, locate=[3])
    assert (taken.target, taken.places) == ([2, 3, 7] * 2, ["b.csv line 2"])


def mixed_table(rows=700):
    draw = random.Random(0)
    return table_of(
        x=[draw.choice(["NA", *[draw.random()] * 99]) for _ in range(rows)],
        city=[draw.choice("abc") for _ in range(rows)],
        z=[draw.randrange(10) for _ in range(rows)],
        y=[draw.choice(["", *[draw.random()] * 99]) for _ in range(rows)],
    )


def test_the_cut_into_pieces_changes_nothing(request):
    whole = take(mixed_table(), locate=[0, 333, 680])
    request.getfixturevalue("small_pieces")
    cut = take(mixed_table(), locate=[0, 333, 680])
    assert (len(whole.blocks), len(cut.blocks) > 10) == (1, True)
    assert [cut[name] for name in cut.names] == [whole[name] for name in whole.names]
    assert (cut.target, cut.keys, cut.places) == (whole.target, whole.keys, whole.places)
    assert cut.dataset.findings == whole.dataset.findings
    assert np.concatenate([block.positions for block in cut.blocks]).tolist() == list(range(len(cut.keys)))
    assert whole.keys == row_keys(whole.dataset.features, whole.blocks[0].rows).tolist()


@pytest.mark.usefixtures("small_pieces")
def test_a_clean_table_is_parsed_once_and_let_go_at_the_end(monkeypatch):
    reads, read = [], Piece.read
    monkeypatch.setattr(Piece, "read", lambda *arguments: reads.append(1) or read(*arguments))
    recipe = Recipe(target="y")
    with open_table([mixed_table()], recipe, []) as table, threads() as pool:
        with prepare(table, recipe, pool, Progress()) as dataset:
            assert sum(len(part.load().rows) for part in dataset.parts) == dataset.rows_used
            assert len(reads) == len(table.pieces)
        with pytest.raises(RuntimeError, match="ended"):
            dataset.parts[3].load()
