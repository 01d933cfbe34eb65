import os

import pytest

from graphsvd.errors import InputError
from graphsvd.storage.atomic import check_writable, write_atomically


@pytest.fixture
def create_file(tmp_path):
    def write_text(text, name="old.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(create_file, tmp_path):
    path = create_file("old")
    with pytest.raises(InputError, match="No space"), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "directory") as temporary_path:
        (temporary_path / "inner").mkdir(parents=True)
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_new_files_have_default_permissions_and_replaced_files_keep_theirs(create_file, tmp_path):
    default_path, private_path, new = (
        create_file("", "default_path"),
        create_file("", "private_path"),
        tmp_path / ("n" * 250),
    )
    private_path.chmod(0o600)
    for path in private_path, new:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("new")
    assert (new.stat().st_mode, private_path.stat().st_mode & 0o777) == (default_path.stat().st_mode, 0o600)
    assert private_path.read_text() == "new"


def test_check_writable_rejects_invalid_outputs(create_file, tmp_path):
    source, new_path = create_file("input"), tmp_path / "new_path"
    (tmp_path / "soft").symlink_to(source)
    os.link(source, tmp_path / "hard")
    for outputs, inputs, message in [
        ([tmp_path / "soft"], [source], "change the input"),
        ([tmp_path / "hard"], [source], "change the input"),
        ([new_path], [tmp_path], "change the input"),
        ([new_path / "out"], [], "does not exist"),
        ([tmp_path], [], "is a directory"),
        ([new_path, new_path], [], "two outputs"),
    ]:
        with pytest.raises(InputError, match=message):
            check_writable(outputs, inputs)
    check_writable([new_path], [source])
    assert len(list(tmp_path.iterdir())) == 3
