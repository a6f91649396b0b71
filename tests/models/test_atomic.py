import errno

import pytest

from uncomb.models.atomic import atomic_path


def test_a_failed_write_names_the_users_file_and_leaves_it_whole(tmp_path):
    path = tmp_path / "result.tif"
    path.write_bytes(b"old")

    def write():
        with atomic_path(path) as partial:
            partial.write_bytes(b"ne")
            raise OSError(errno.ENOSPC, "No space left on device", str(partial))

    with pytest.raises(OSError, match=r"result\.tif"):
        write()
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]
