from dataclasses import dataclass

import pytest

import tfpipe
from tfpipe.core.storage import atomic, atomic_folder, read_versioned, write_versioned


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")

    def fail_halfway():
        with atomic(path) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_existing_folder_is_filled_and_not_replaced(tmp_path):
    before = tmp_path.stat().st_ino
    with atomic_folder(tmp_path) as draft:
        write_versioned(draft / "a.json", 1, {})
    assert (tmp_path.stat().st_ino, list(tmp_path.iterdir())) == (before, [tmp_path / "a.json"])


def test_two_jobs_cannot_write_one_folder(tmp_path):
    first, second = atomic_folder(tmp_path / "out"), atomic_folder(tmp_path / "out")
    with first, pytest.raises(tfpipe.ConfigError, match="Another job"), second:
        pass
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@dataclass
class Content:
    x: int


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    write_versioned(tmp_path / "a.json", 2, {"x": 1})
    assert read_versioned(tmp_path / "a.json", 2, Content, "") == Content(1)
    with pytest.raises(tfpipe.DataError, match="Upgrade"):
        read_versioned(tmp_path / "a.json", 1, Content, "")


@pytest.mark.parametrize(
    "content",
    ["", "[]", "{}", '{"format_version": "1"}', '{"format_version": 1}', '{"format_version": 1, "x": []}'],
)
def test_damaged_json_is_a_data_error(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(tfpipe.DataError, match="damaged"):
        read_versioned(tmp_path / "a.json", 1, Content, "")
