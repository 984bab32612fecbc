import errno
import os
import signal
import struct
import subprocess
import sys
import threading
from io import BytesIO, StringIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.errors import ExistingFileError, FileError, InputError, MissingFileError
from imgkmeans.io.codec import LONG_BYTES, interruptible
from imgkmeans.io.encoding import encode_indexed, encode_picture
from imgkmeans.io.files import atomic_file, atomic_folder, file_identity, save, write_bytes
from imgkmeans.io.reading import load

FORMATS = ["png", "jpeg", "webp", "avif", "gif", "bmp", "ppm", "tiff"]


def test_unreadable_files_are_explained(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "page.png").write_text("<html>Not found</html>")
    np.save(tmp_path / "pickled.npy", np.array([[{}]]))
    causes = {"empty.png": "empty", "page.png": "not an image", "pickled.npy": "NPY", "": "folder"}
    for name, cause in causes.items():
        with pytest.raises(FileError, match=cause):
            load(tmp_path / name)
    with pytest.raises(MissingFileError, match=r"gone\.png"):
        load(tmp_path / "gone.png")
    with pytest.raises(InputError, match="'rb'"):
        load(StringIO("text"))


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_file_is_refused(photo, saved, format):
    data = saved(photo[:60, :80], format).getvalue()
    for share in 0.01, 0.3, 0.6, 0.95:
        with pytest.raises(FileError):
            load(BytesIO(data[: int(share * len(data))]))


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_raises_nothing_but_our_errors(rgb, rng, saved, format, caplog):
    data = np.frombuffer(saved(rgb, format).getvalue(), np.uint8)
    refused = 0
    for _ in range(60):
        damaged = data.copy()
        damaged[rng.integers(0, min(len(data), 200), 3)] = rng.integers(0, 256, 3)
        try:
            load(BytesIO(damaged), max_pixels=100_000)
        except ik.Error:
            refused += 1
    assert refused
    assert not caplog.records


@pytest.mark.parametrize("format", FORMATS)
def test_the_size_limit(rgb, saved, format):
    assert load(saved(rgb, format), max_pixels=60).layout.shape == (6, 10)
    with pytest.raises(InputError, match="max_pixels"):
        load(saved(rgb, format), max_pixels=59)


def test_a_raised_limit_covers_the_mask_too(rgb, saved, monkeypatch):
    monkeypatch.setattr("imgkmeans.io.reading.MAX_PIXELS", 50)
    mask = np.zeros_like(rgb)
    mask[:2] = 255
    assert load(saved(rgb, "png"), mask=saved(mask, "png"), max_pixels=60).valid.sum() == 20


@pytest.mark.parametrize(
    "header",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 30_000, 30_000),
        b"\xff\xd8\xff\xc0" + struct.pack(">HBHHB3x", 11, 8, 30_000, 30_000, 1),
        b"GIF89a" + struct.pack("<HH", 30_000, 30_000),
        b"P5 30000 30000 255\n",
        b"\x93NUMPY\1\0\x40\0"
        + b"{'descr':'u1','fortran_order':False,'shape':(30000,30000)}".ljust(64),
    ],
)
def test_a_huge_image_is_refused_from_its_header(header):
    with pytest.raises(InputError, match="900,000,000 pixels"):
        load(BytesIO(header))


@pytest.mark.parametrize("format", ["png", "jpeg", "webp", "gif", "bmp", "ppm", "tiff"])
def test_the_hosts_pillow_limit_neither_applies_nor_changes(rgb, saved, format, monkeypatch):
    file = saved(rgb, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert load(file).layout.shape == (6, 10)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_plain_png_or_jpeg_imports_no_heavy_module(examples):
    script = f"""
import sys, imgkmeans as ik
for name in "coffee.png", "rocket.jpg":
    ik.read_image({str(examples)!r} + "/" + name)
assert not {{"PIL", "tifffile", "numba", "scipy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("format", ["png", "webp", "tiff", "jpeg", "bmp"])
def test_outputs_keep_the_resolution_and_nothing_private(rgb, saved, format):
    exif = Image.Exif()
    exif[315] = "secret"
    metadata = load(saved(rgb, "jpeg", exif=exif, comment="secret", dpi=(300, 150))).metadata
    data = encode_picture(rgb, format, metadata._replace(name="secret.jpg"))
    assert b"secret" not in data
    if format != "webp":
        assert Image.open(BytesIO(data)).info["dpi"] == pytest.approx((300, 150), abs=0.02)


@pytest.mark.parametrize("format", ["png", "webp", "tiff", "npy"])
def test_colour_under_transparency_does_not_leak(format):
    colors = np.uint8([[9, 8, 7, 255], [1, 2, 3, 0]])
    for data in (
        encode_picture(colors[None], format),
        encode_indexed(np.uint8([[0, 1]]), colors, format),
    ):
        assert ik.read_image(BytesIO(data)).tolist() == [[[9, 8, 7, 255], [0, 0, 0, 0]]]
    assert colors[1, 0] == 1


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


def test_one_file_has_one_identity(tmp_path):
    (path := tmp_path / "a").touch()
    (tmp_path / "hard").hardlink_to(path)
    (tmp_path / "folder").symlink_to(tmp_path)
    assert file_identity(tmp_path / "hard") == file_identity(f"{tmp_path}/folder/./a")
    assert file_identity(tmp_path / "folder" / "new") == file_identity(tmp_path / "new")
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


def test_ctrl_c_does_not_wait_for_a_codec():
    released = threading.Event()

    def stuck():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interruptible(stuck, LONG_BYTES)
    signal.signal(signal.SIGINT, previous)
    released.set()
    with pytest.raises(ZeroDivisionError):
        interruptible(lambda: 1 / 0, LONG_BYTES)
