import gzip
from unittest.mock import patch

import pytest

from fitline_models.core.errors import InputError, TooLargeError, UnreadableError
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables import limits
from tests.support.opened import HOMES, HOMES_CSV, opened

CITIES = [
    ("utf-8", ["Zürich", "서울"]),
    ("utf-8-sig", ["Zürich", "서울"]),
    ("utf-16", ["Zürich", "서울"]),
    ("utf-16-le", ["Oslo", "Zürich"]),
    ("utf-16-be", ["Oslo", "Zürich"]),
    ("cp1252", ["São Paulo", "Málaga", "Besançon"]),
    ("cp1252", ["Tromsø", "Århus"]),
    ("cp1252", ["£5", "6 €"]),
    ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
    ("cp1254", ["İstanbul", "Şanlıurfa", "Muğla"]),
    ("cp1251", ["Москва", "Казань"]),
    ("cp1255", ["תל אביב", "חיפה"]),
    ("cp949", ["서울", "부산"]),
]


def table_of(cities):
    return "area,city,price\n" + "".join(f"1,{city},2\n" for city in cities)


@pytest.mark.parametrize(("encoding", "cities"), CITIES)
def test_what_spreadsheets_write_is_detected(encoding, cities):
    assert opened(table_of(cities).encode(encoding)).columns["city"] == cities


def test_the_first_letter_that_is_not_ascii_may_come_pieces_later():
    cities = ["Oslo"] * 30_000 + ["Москва", "Казань"]
    with patch.object(limits, "PIECE_BYTES", 50_000):
        found = opened(table_of(cities).encode("cp1251"))
    assert (found.columns["city"], found.lines[-1]) == (cities, 30_003)


def test_utf8_needs_no_detection_and_no_temporary_file():
    with patch("chardet.detect") as detect, patch("tempfile.NamedTemporaryFile") as temporary:
        assert opened(table_of(["Zürich"])).columns["city"] == ["Zürich"]
    assert not detect.called
    assert not temporary.called


def test_the_encoding_can_be_named():
    content = table_of(["Šiaulių"]).encode("cp1257")
    assert opened(content, encoding="cp1257").columns["city"] == ["Šiaulių"]
    assert opened(Upload("body", content, "text/csv; charset=windows-1257")).columns["city"] == ["Šiaulių"]


def test_a_wrong_encoding_names_the_line():
    with pytest.raises(UnreadableError, match="line 3: this is not utf-8 text"):
        opened(table_of(["Oslo", "Zürich"]).encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("name", ["klingon", "zlib", "rot13"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="is not a text encoding"):
        opened(HOMES_CSV, encoding=name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_gzip(encoding):
    assert opened(gzip.compress(HOMES_CSV.encode(encoding))).columns == HOMES


def test_a_truncated_gzip_is_refused():
    with pytest.raises(UnreadableError, match="cut short"):
        opened(gzip.compress(HOMES_CSV.encode())[:-10])


def test_unpacking_stops_at_the_limit(tmp_path):
    path = tmp_path / "blank.csv.gz"
    path.write_bytes(gzip.compress(b"\n" * 4 * limits.MB))
    with patch.object(limits, "MAX_HELD_BYTES", limits.MB), pytest.raises(TooLargeError, match="limit of 1 MB"):
        opened(path)
