import errno
import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest

from imgkmeans.errors import ExistingFileError, FileError
from imgkmeans.io.files import (
    atomic_file,
    atomic_folder,
    file_identity,
    lies_within,
    rewrite,
    save,
    write_bytes,
)

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links, modes or pipes")


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, failure):
    def write_half():
        with atomic_file(path) as file:
            file.write(b"half")
            raise failure

    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(FileError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_half()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_appears_meanwhile_is_kept(tmp_path, monkeypatch, hard_links):
    def unsupported(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", unsupported)
    path = tmp_path / "out"
    with pytest.raises(ExistingFileError), atomic_file(path, overwrite=False):
        path.write_bytes(b"theirs")
    write_bytes(tmp_path / "new", b"ours", overwrite=False)
    assert sorted(file.read_bytes() for file in tmp_path.iterdir()) == [b"ours", b"theirs"]


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    def write(name):
        with atomic_folder(tmp_path / "store") as draft:
            (draft / name).touch()
            int(name)

    write("1")
    write("2")
    with pytest.raises(ValueError, match="three"):
        write("three")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["2", "store"]


def test_an_ending_program_leaves_no_draft(tmp_path):
    script = f"""
import os
from imgkmeans.io.files import abandon_writes, atomic_file
with atomic_file({str(tmp_path / "out")!r}):
    abandon_writes()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not list(tmp_path.iterdir())


@posix
def test_permissions_and_links(tmp_path):
    (usual := tmp_path / "usual").touch()
    write_bytes(path := tmp_path / "out", b"1")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with pytest.raises(ExistingFileError):
        write_bytes(link, b"2", overwrite=False)
    write_bytes(link, b"3")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (
        True,
        b"3",
        0o600,
    )


@posix
def test_a_pipe_is_written_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_bytes(pipe, b"data", overwrite=False)
        assert reader.read() == b"data"


def test_bad_destinations(tmp_path):
    with pytest.raises(FileError, match="folder is missing"):
        write_bytes(tmp_path / "no" / "out", b"")
    with pytest.raises(FileError, match="directory"):
        write_bytes(tmp_path, b"")


@posix
def test_one_file_has_one_identity(tmp_path):
    (path := tmp_path / "a").touch()
    (tmp_path / "hard").hardlink_to(path)
    (tmp_path / "folder").symlink_to(tmp_path)
    assert file_identity(tmp_path / "hard") == file_identity(f"{tmp_path}/folder/./a")
    assert file_identity(tmp_path / "folder" / "new") == file_identity(tmp_path / "new")
    assert lies_within(tmp_path / "new/sub", tmp_path / "folder")
    assert not lies_within(tmp_path / "folder", tmp_path / "new")
    assert file_identity(path) != file_identity(tmp_path / "new")


def test_the_suffix_or_the_option_picks_the_format(tmp_path):
    for name, format, expected in (
        ("a.JPG", None, "jpeg"),
        ("b", None, "png"),
        ("c.png", "TIF", "tiff"),
    ):
        save(tmp_path / name, str.encode, format)
        assert (tmp_path / name).read_text() == expected
    save(file := BytesIO(), str.encode, default="json")
    assert file.getvalue() == b"json"


def test_a_file_is_rewritten_in_one_step_where_that_is_possible(tmp_path):
    (path := tmp_path / "a").write_bytes(b"the old bytes")
    before = path.stat()
    rewrite(path, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new"]
    assert path.stat().st_mode == before.st_mode
    assert (path.stat().st_ino != before.st_ino) == (sys.platform in ("linux", "win32"))


def test_a_file_whose_name_cannot_be_taken_is_overwritten(tmp_path, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    (path := tmp_path / "a").write_bytes(b"the old bytes")
    with path.open("rb"):  # which is enough on Windows
        if sys.platform != "win32":
            monkeypatch.setattr(Path, "replace", busy)
        rewrite(path, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new"]
