from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from fitline_models.core.errors import InputError
from tests.support.intaking import table_of, take


def test_the_id_is_never_a_feature():
    table = table_of(ticket=[7, 3, 9, 4], x=[1, 5, 2, 2])
    assert take(table).names == ["ticket", "x"]
    assert take(table, id=("Ticket",)).names == ["x"]
    with pytest.raises(InputError, match="cannot be both --id and --feature"):
        take(table, id=("ticket",), feature=("ticket",))
    with pytest.raises(InputError, match='no column "tiket" for --id'):
        take(table, id=("tiket",))


@pytest.mark.parametrize("options", [{}, {"exclude": ("firm",)}, {"feature": ("x",)}, {"categorical": ("firm",)}])
@pytest.mark.parametrize("spell", [str, "firm {}".format])
def test_any_column_can_cluster(options, spell):
    firms = np.arange(150) % 100
    taken = take(table_of(firm=list(map(spell, firms)), x=np.arange(150) % 7), cluster="firm", **options)
    clusters = np.concatenate([block.clusters for block in taken.blocks])
    assert np.array_equal(clusters[:, None] == clusters, firms[:, None] == firms)


def test_the_dataset_knows_how_the_weight_is_written():
    weight = take(table_of(x=[1, 5, 2], Load=["2 kg", "3 kg", "1 kg"]), weight="load").dataset.weight
    assert (weight.name, weight.spelling.unit) == ("Load", "kg")


@pytest.mark.parametrize(("term", "shift"), [((), 5), (("hour(at)",), 0)])
@pytest.mark.parametrize("form", ["text", "formatted", "typed"])
def test_with_a_term_a_time_keeps_its_clock(term, shift, form):
    moments = [datetime(2024, 1, 1, hour, tzinfo=ZoneInfo("America/New_York")) for hour in (3, 9, 15)]
    date_format = "%H%M %Y/%d/%m %z" if form == "formatted" else None
    source = table_of(at=[each.strftime(date_format) if date_format else each.isoformat() for each in moments])
    if form == "typed":
        source = pl.DataFrame({"at": moments, "y": [1, 2, 4]})
    taken = take(source, term=term, date_format=date_format)
    assert [24 * (day % 1) for day in taken["at"]] == pytest.approx([3 + shift, 9 + shift, 15 + shift])
    assert taken.feature("at").spelling.days(moments[0].isoformat()) == taken["at"][0]


@pytest.mark.parametrize("header", ["", "index", "id"])
def test_a_series_index_is_no_identifier(header):
    taken = take(table_of(**{header: [f"2024-01-{day:02}" for day in range(1, 29)]}, x=[1, 2] * 14))
    assert [each.kind for each in taken.dataset.features] == ["date", "number"]
