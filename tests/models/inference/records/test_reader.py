import json
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.literals.spelling import Spelling
from fitline_models.inference.records.reader import RecordReader
from fitline_models.model.terms.features import Column

AREA, CITY, SOLD = Column("area"), Column("city", "category"), Column("sold", "date")
GERMAN = Column("Fläche", spelling=Spelling(decimal=","))
COLUMNS = [GERMAN, AREA, CITY, SOLD, Column("a.b", spelling=Spelling(na=("-999",))), Column("Meta"), Column('x"\\y')]

OPTIONAL = [Column("id", "category"), Column("weight")]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.just(-999)
LIKELY = {
    "number": NUMBERS | NUMBERS.map(str) | st.sampled_from(["1.234", "1,234", "", "NULL", "nan", "$5", " 7"]),
    "category": st.sampled_from(["Oslo", " oslo", "1", 1, 1.0, True, 0, False, "", "NA", 2.5, 2**70]),
    "date": st.dates().map(str),
}
ANYTHING = (
    st.none() | st.booleans() | NUMBERS | st.sampled_from(["", "12", "x", "inf", "-nan", "1e999", [], {}, [1], 10**400])
)


def plain(rows):
    labels = [[column.values[code] for code in column.codes] for column in rows.labels]
    optional = [None if each is None else (each + 0.0).tolist() for each in (rows.target, rows.weights)]
    return repr(((rows.numbers + 0.0).tolist(), labels, optional[0])) + repr((optional[1], rows.ids)) * (
        rows.ids is not None
    )


def outcome(read, *arguments):
    try:
        return plain(read(*arguments))
    except InvalidValuesError as error:
        return error.faults


def by_name(columns):
    return sorted(columns, key=lambda each: each.name)


@st.composite
def requests(draw):
    columns = draw(st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=4, unique=True))
    target = draw(st.sampled_from([None, Column("price")]))
    sent = draw(
        st.permutations([*columns, *filter(None, [target]), *draw(st.sets(st.sampled_from(OPTIONAL)).map(by_name))])
    )
    header = [each.name for each in sent]
    rows = draw(st.lists(st.tuples(*(LIKELY[each.kind] for each in sent)).map(list), min_size=1, max_size=3))
    place = draw(st.integers(0, len(sent) - 1))
    match draw(st.sampled_from(["none", "none", "value", "value", "name", "short"])):
        case "value":
            rows[-1][place] = draw(ANYTHING)
        case "name":
            header[place] = draw(st.sampled_from([header[place].upper(), header[0], "other"]))
        case "short":
            rows[-1].pop()
    reader = RecordReader(columns, target, **draw(st.sampled_from([{}, {"id": ["id"], "weight": OPTIONAL[1]}])))
    if draw(st.booleans()):
        return reader, rows, header
    objects = [dict(zip(header, row, strict=False)) for row in rows]
    objects[-1] |= draw(st.sampled_from([{}, {}, {header[0].swapcase(): 5}, {"ID": 5}, {"note": "}"}]))
    return reader, objects, None


@given(requests())
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
def test_the_compiled_check_and_the_schema_agree(request):
    reader, rows, header = request
    expected = outcome(reader.read_by_schema, rows, header)
    assert outcome(reader.read, rows, header) == expected
    if (clean := reader.read_clean(json.dumps(rows).encode(), header)) is not None:
        assert plain(clean) == expected


def test_ordinary_rows_take_the_compiled_check():
    reader = RecordReader([AREA, CITY, SOLD])
    named = reader.read_clean(b'[{"id": 7, "sold": "1970-01-03", "city": "Oslo", "area": null}]')
    listed = reader.read_clean(b'[["Oslo", 7, null, "1970-01-03"]]', ["city", "id", "area", "sold"])
    assert plain(named) == plain(listed) == "([[nan, 2.0]], [['Oslo']], None)"


@pytest.mark.parametrize(
    "document",
    [
        b'[{"area": "1.5", "city": "Oslo"}, {"area": null, "city": "Oslo"}]',
        b'[{"AREA": 1.5, "City": "Oslo", "note": "}"}, {"City": "Oslo", "AREA": null, "note": 1}]',
        b'[{"Area": "1.5", "city": "Oslo"}, {"Area": "", "city": "Oslo"}]',
    ],
)
def test_so_do_numbers_in_quotes_and_names_in_another_case(document):
    assert plain(RecordReader([AREA, CITY]).read_clean(document)) == "([[1.5], [nan]], [['Oslo', 'Oslo']], None)"


def test_ids_join_however_they_are_typed():
    sent = [7, 7.0, "7", " 7.0", "007", 12345678901234567890123, "12345678901234567890124", 7.5, "", None]
    expected = ["7", "7", "7", "7", "007", "12345678901234567890123", "12345678901234567890124", "7.5", None, None]
    reader = RecordReader([AREA], id=["id"])
    assert reader.read([{"area": 1, "ID": each} for each in sent] + [{"area": 1}]).ids == [*expected, None]
    for each, text in zip(sent, expected, strict=True):
        clean = reader.read_clean(json.dumps([{"area": 1, "id": each}]).encode())
        assert clean is None or clean.ids == [text]
    with pytest.raises(InvalidValuesError, match="at most 256"):
        reader.read([{"area": 1, "id": "x" * 257}])


def test_empty_rows_for_a_wide_model_are_refused_unread():
    reader = RecordReader([Column(f"x{at}") for at in range(2_000)], lenient=True)
    assert len(reader.read([{}] * 3).refusals) == 2_000
    with pytest.raises(InvalidValuesError, match="Most of the values are missing"):
        reader.read([{}] * 100_000)


def test_pythons_own_values_are_welcome():
    rows = [
        {"area": np.float32(1.5), "city": np.int64(2), "sold": date(1970, 1, 2)},
        {" AREA": Decimal("2.5"), "city": float("nan"), "sold": np.datetime64("1970-01-03T00:00", "ns")},
    ]
    assert plain(RecordReader([AREA, CITY, SOLD]).read(rows)) == "([[1.5, 1.0], [2.5, 2.0]], [['2', None]], None)"


@pytest.mark.parametrize(
    ("rows", "columns", "row", "field"),
    [
        ([{"area": 1}, {"area": True}], None, 1, "area"),
        ([{"area": float("inf")}], None, 0, "area"),
        ([{"Area": 1, "AREA": 2}], None, 0, "area"),
        ([[1]], None, 0, "rows"),
        ([[1], [1, 2]], ["area"], 1, "rows"),
        ([[1, 2]], ["area", "area"], None, "area"),
        ({"area": 1}, None, None, "rows"),
    ],
)
def test_a_fault_names_its_row_and_field(rows, columns, row, field):
    with pytest.raises(InvalidValuesError) as caught:
        RecordReader([AREA]).read(rows, columns)
    assert [(each.row, each.field) for each in caught.value.faults] == [(row, field)]
