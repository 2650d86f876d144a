import io

import pytest

pytestmark = pytest.mark.on_both_stores


@pytest.fixture
def _three_versions(fitline):
    for _ in range(3):
        fitline("train homes.csv --target price")


def test_an_empty_store_says_how_to_start(fitline):
    assert "fitline demo --store nothing" in fitline("models --store nothing").out


@pytest.mark.usefixtures("_three_versions")
def test_rollbacks_walk_back_and_the_history_says_why(fitline):
    assert fitline("rollback homes").out == "homes:2 is live again.\n"
    assert fitline("rollback homes --json").json["live_version"] == 1
    assert "no earlier live version" in fitline("rollback homes", code=2).err
    fitline("promote homes:3 --reason '[b]Checked[/b] by the team.'")
    listing = fitline("models homes").prose
    assert "homes:3 live price 240" in listing
    assert listing.endswith("3 [b]Checked[/b] by the team.")
    assert "homes price 3 3 240" in fitline("models").prose


@pytest.mark.usefixtures("_three_versions")
def test_only_a_named_version_that_is_not_live_is_deleted(fitline):
    assert "is live" in fitline("delete homes:3", code=2).err
    assert [each["version"] for each in fitline("delete homes:2 --json").json["versions"]] == [1, 3]
    assert "was deleted" in fitline("promote homes:2", code=2).err


@pytest.mark.usefixtures("_three_versions")
def test_a_whole_model_is_deleted_only_after_a_yes(fitline, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    assert "Nothing was deleted" in fitline("delete homes", code=2).err
    assert "with its 3 versions" in fitline("delete homes").err
    assert fitline("train homes.csv --target price --json").json["version"] == 4
    assert "--yes" in fitline("delete homes", code=2).err  # As under cron, with nothing to read.
    fitline("delete homes --yes")
    assert fitline("models --json").json == {"models": []}


@pytest.mark.usefixtures("_three_versions")
def test_a_candidate_is_shown_and_survives_pruning(fitline):
    assert "answers 5% of" in fitline("candidate homes:1 --percent 5").out
    assert "no version to delete" in fitline("prune homes --keep 1").out  # A rollback would return to 2.
    fitline("train homes.csv --target price")
    assert fitline("prune homes --keep 1").out == "Deleted 1 version of homes: 2.\n"
    assert "homes:1 candidate, 5%" in fitline("models homes").prose
    for wrong in ("homes", "homes:1 --stop", "homes --stop --percent 5", "homes:4"):
        fitline(f"candidate {wrong}", code=2)
    assert fitline("candidate homes --stop --json").json["candidate"] is None


def test_a_copy_takes_the_next_number_and_meets_the_other_stores_gate(fitline, homes, tmp_path):
    header, *lines = (tmp_path / "homes.csv").read_text().splitlines()
    (tmp_path / "cents.csv").write_text("\n".join([header, *(f"{line}00" for line in lines)]))
    fitline("train cents.csv --target price --name homes --promote never")
    assert "It is live there" in fitline("copy homes --to prod").prose
    copied = fitline("copy homes:1 --to prod --json").json
    assert (copied["version"], copied["live"], copied["coefficients"]) == (2, True, homes["coefficients"])
    refusal = fitline("copy homes:2 --to prod", code=3).err
    assert '"price" is 100 times what it was' in refusal
    assert "fitline promote homes:3 --store prod" in refusal
    assert "already in" in fitline("copy homes --to prod --store prod", code=2).err


@pytest.mark.parametrize(("command", "holds"), [("report", "<canvas"), ("export --format sql", "SELECT")])
def test_a_version_is_written_to_a_file(fitline, homes, tmp_path, command, holds):
    fitline(f"{command} homes -o written")
    assert holds in (tmp_path / "written").read_text()


def test_a_damaged_version_is_listed_and_fails_with_exit_1(fitline, homes, tmp_path):
    [manifest] = tmp_path.glob("**/version-1.json")
    manifest.write_text("{")
    for listing in ("models", "models homes"):
        assert "Problems" in fitline(listing).out
    assert fitline("predict homes homes.csv", code=1).err.startswith('Error: Version 1 of "homes"')
