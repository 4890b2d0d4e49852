import pytest

from daemon_eval import atomic_file


def test_a_file_is_replaced_only_when_its_writer_finishes(tmp_path):
    path = tmp_path / "new folder" / "data"
    with atomic_file(path) as file:
        file.write(b"first")
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as file:
        file.write(b"second")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"first"
