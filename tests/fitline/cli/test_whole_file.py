import pytest

from fitline.cli.whole_file import whole_file
from fitline_models.core.errors import InputError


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
