"""A file holds the whole of what one writer wrote."""

import pytest

from gcnrt.atomic import replacing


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
