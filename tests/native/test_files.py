"""Where files are kept, and that each holds the whole of what one writer wrote."""

import pytest

from gcnrt._native.files import (
    can_write,
    chosen_cache,
    code_caches,
    creating_folder,
    replacing,
    user_cache,
    write_whole,
)


@pytest.mark.parametrize("name", ["run.pt", "[a]*", "n" * 255])
def test_of_writers_that_overlap_the_last_to_finish_wins(tmp_path, name):
    path = tmp_path / name
    with replacing(path) as slow:
        slow.write(b"slow, ")
        slow.flush()
        with replacing(path) as quick:
            quick.write(b"quick and far longer than the other")
        assert path.read_bytes() == b"quick and far longer than the other"
        slow.write(b"whole")
    assert path.read_bytes() == b"slow, whole" and list(tmp_path.iterdir()) == [path]


def test_a_writer_that_fails_harms_neither_the_file_nor_another_writer(tmp_path):
    (path := tmp_path / "run.pt").write_bytes(b"old")
    with replacing(path) as file:
        with pytest.raises(ZeroDivisionError), replacing(path) as failing:
            failing.write(bytes(1 // 0))
        assert path.read_bytes() == b"old"
        file.write(b"new")
    assert path.read_bytes() == b"new" and list(tmp_path.iterdir()) == [path]


def test_a_write_makes_its_folders_and_follows_a_link(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "latest.pt").symlink_to(tmp_path / "runs" / "1.pt")
    write_whole("~/latest.pt", b"new")
    assert (tmp_path / "latest.pt").is_symlink() and (tmp_path / "runs" / "1.pt").read_bytes() == b"new"


def test_of_writers_of_a_folder_the_first_to_finish_wins(tmp_path):
    with creating_folder(tmp_path / "cora", "record") as slow:
        (slow / "record").write_text("slow")
        with creating_folder(tmp_path / "cora", "record") as quick:
            (quick / "record").write_text("quick")
            assert not (tmp_path / "cora").exists()
    assert (tmp_path / "cora" / "record").read_text() == "quick" and len(list(tmp_path.iterdir())) == 1


def test_a_folder_that_someone_else_filled_is_not_taken_for_a_finished_one(tmp_path):
    write_whole(tmp_path / "cora" / "notes.txt", b"mine")
    with pytest.raises(OSError), creating_folder(tmp_path / "cora", "record") as draft:
        (draft / "record").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["cora", "notes.txt"]


def test_the_environment_says_where_caches_are(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("GCNRT_CACHE_DIR", raising=False)
    assert user_cache() == tmp_path / ".cache" / "gcnrt" and chosen_cache() is None
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert code_caches(tmp_path / "build") == [tmp_path / "build", tmp_path / "xdg" / "gcnrt"]
    monkeypatch.setenv("GCNRT_CACHE_DIR", "~/chosen")
    assert code_caches(tmp_path / "build") == [tmp_path / "chosen"] and user_cache() == tmp_path / "xdg" / "gcnrt"


def test_no_folder_can_be_made_below_a_file_or_a_broken_link(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path / "absent")
    assert [can_write(tmp_path / name / "folder") for name in ("new", "file", "link")] == [True, False, False]
