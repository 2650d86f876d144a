import csv
import io

import polars as pl
import pytest

from fitline_models.errors import InputError
from fitline_models.tables.writing import whole_file, write_frames


def rows_written(frame):
    write_frames([frame], out := io.BytesIO())
    return list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =A1", "\t=A1", "-SUM(1)", '=A("a,b")'])
def test_formulas_stay_text_in_cells_and_in_names(text):
    assert rows_written(pl.DataFrame({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["-5", "+1.5e-3", "-1.234,5", "-$1,200", "-5%", "-4 °C", "-", "a=b"])
def test_signed_amounts_are_left_alone(text):
    assert rows_written(pl.DataFrame({"a": [text], "b": [-0.1]})) == [["a", "b"], [text, "-0.1"]]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_midway():
        with whole_file(path) as out:
            out.write(b"half")
            raise KeyboardInterrupt

    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(path)
    with whole_file(link) as out:
        out.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


@pytest.mark.parametrize("name", ["absent/out.csv", "."])
def test_a_place_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be written"), whole_file(tmp_path / name):
        pass
