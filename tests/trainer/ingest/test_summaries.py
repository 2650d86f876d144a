"""Rows that sum up others, in training and in scoring."""

import random

import pytest

from fitline_models.core.errors import InputError, InvalidValuesError
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column
from tests.support.intaking import table_of, take

NORTH, SOUTH = "N,1,10\nN,2,23\nN,4,31\n", "S,5,47\nS,7,52\nS,8,66\n"
TARGETS = [10, 23, 31, 47, 52, 66]


def file_of(body, name="t.csv"):
    return Upload(name, f"region,x,y\n{body}".encode())


def trained(*sources):
    return take(*sources).target


def scored(*sources):
    with open_table(sources, Recipe(target="y"), ["y"]) as table:
        return [y for each in read_rows(table, [Column("x")], Column("y")) for y in each.rows.target.tolist()]


both = pytest.mark.parametrize("targets", [trained, scored])


@both
@pytest.mark.parametrize(
    "ending", ["Total,27,229\n", ",27,229\n", ",Summe,229\n", "Total,27,229\n\n,Source: a survey,\n"]
)
def test_a_last_total_and_footnotes_are_left_out(targets, ending):
    body = NORTH + SOUTH + ending
    assert targets(file_of(body), file_of(body, "u.csv")) == TARGETS * 2


@both
@pytest.mark.parametrize(
    ("body", "line"),
    [
        (f"{NORTH}N Total,7,64\n{SOUTH}S Total,20,165\nGrand Total,27,229\n", 5),
        (f"{NORTH}Zwischensumme,7,64\n{SOUTH}", 5),
        (f"Total,27,229\n{NORTH}{SOUTH}", 2),
        (f"{NORTH}{SOUTH}Total,27,229\nAverage,4.5,38.17\n", 8),
        (f"{NORTH}{SOUTH}Mean,4.5,38.17\n", 8),
    ],
)
def test_other_summaries_are_refused(targets, body, line):
    with pytest.raises(InputError, match=f"line {line}, .* the sum or the mean of other rows"):
        targets(file_of(body))


def test_a_summary_can_be_kept():
    assert len(take(file_of(f"{NORTH}Total,7,64\n{SOUTH}"), keep=("total",)).target) == 7


@both
def test_a_subtotal_is_found_across_pieces(targets, small_pieces):
    with pytest.raises(InputError, match="line 602, "):
        targets(file_of(f"{NORTH * 200}Subtotal,1400,12800\n{SOUTH * 200}"))


@both
def test_levels_called_total_or_average_are_rows(targets, small_pieces):
    draw = random.Random(0)
    y = [draw.randint(1, 5) for _ in range(600)]
    kinds = draw.choices(["Total", "Average", "Good", "Poor"], k=600)
    assert targets(table_of(kind=kinds, x=range(600), y=y)) == y


def test_a_fault_after_a_row_without_a_target_keeps_its_place():
    with pytest.raises(InvalidValuesError, match="line 3") as caught:
        scored(file_of("N,1,\nN,2o,5\n"))
    assert caught.value.faults[0].row == 1


def test_scoring_needs_a_target():
    with pytest.raises(InputError, match="no row with a target"):
        scored(file_of("N,1,\n"))


@both
def test_a_rounded_mean_is_refused(targets):
    with pytest.raises(InputError, match=r'line 6, .* "Average"'):
        targets(file_of("N,1,4\nS,5,2\nN,6,6\nS,9,3\nAverage,5.3,3.8\n"))


@both
@pytest.mark.parametrize(
    ("kinds", "x", "y"),
    [
        (["Good", "Poor", "Good", "Average", "Poor", "Good"], [1, 5, 2, 8, 3, 4], [4, 2, 3, 3, 1, 5]),
        (["Good", "Poor", "Average", "Good", "Poor"], [1, 5, 2, 8, 3], [1, 3, 4, 5, 2]),
        (["Good", "Poor", "Good", "Poor", "Average"], [1, 0, 2, 0, 3], [4, 2, 3, 3, 9]),
        (["BP", "Eni", "BP", "Eni", "Total"], [1, 0, 0, 0, 1], [4, 2, 3, 3, 9]),
    ],
)
def test_a_real_row_that_adds_up_by_chance_is_kept(targets, kinds, x, y):
    assert targets(table_of(kind=kinds, x=x, y=y)) == y


@pytest.mark.parametrize("options", [{"feature": ("x",)}, {"exclude": ("region",)}])
def test_a_label_counts_in_a_first_column_that_is_no_feature(options, small_pieces):
    numbered = "7,1,10\n8,2,23\n" * 100
    with pytest.raises(InputError, match=r'line 202, .* "Subtotal"'):
        take(file_of(f"{numbered}Subtotal,300,3300\n{SOUTH}"), **options)
    assert take(file_of(numbered + SOUTH), **options)["x"] == [1, 2] * 100 + [5, 7, 8]
