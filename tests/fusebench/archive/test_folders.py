from datetime import UTC, datetime

import pytest

from fusebench.archive.folders import archived_runs, free_run_name, new_run

NOW = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)


def archive(reports, text):
    with new_run(reports, free_run_name(reports, NOW)) as folder:
        (folder / "samples.parquet").write_text(text)


def test_runs_in_the_same_second_do_not_overwrite(tmp_path):
    archive(tmp_path, "first")
    archive(tmp_path, "second")
    assert (tmp_path / "20300102T030405Z/samples.parquet").read_text() == "first"
    assert (tmp_path / "latest/samples.parquet").read_text() == "second"


def test_a_run_is_invisible_until_whole_and_gone_if_it_fails(tmp_path):
    with pytest.raises(KeyError), new_run(tmp_path, "run") as folder:
        (folder / "samples.parquet").touch()
        assert archived_runs(tmp_path) == []
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_a_latest_that_became_a_real_folder_is_kept(tmp_path):
    (tmp_path / "latest").mkdir()
    (tmp_path / "latest/samples.parquet").write_text("copied")
    archive(tmp_path, "new")
    texts = {(run / "samples.parquet").read_text() for run in archived_runs(tmp_path)}
    assert texts == {"copied", "new"} and (tmp_path / "latest").is_symlink()


def test_what_a_killed_run_left_is_no_run_and_is_cleared(tmp_path):
    (tmp_path / ".partial-1").mkdir()
    (tmp_path / ".partial-1/samples.parquet").touch()
    assert archived_runs(tmp_path) == []
    archive(tmp_path, "new")
    assert {path.name for path in tmp_path.iterdir()} == {"20300102T030405Z", "latest"}
