import _thread
import errno
import signal
import struct
import subprocess
import sys
import threading
from io import BytesIO, StringIO

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.errors import FileError, InputError, MissingFileError
from imgkmeans.io.codec import LONG_BYTES, as_decoding_errors, interruptible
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
    monkeypatch.setattr("imgkmeans.io.maps.MAX_PIXELS", 50)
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


def test_ctrl_c_does_not_wait_for_a_codec():
    released = threading.Event()

    def stuck():
        _thread.interrupt_main()  # which, like Ctrl-C on Windows, ends no wait
        released.wait()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interruptible(stuck, LONG_BYTES)
    signal.signal(signal.SIGINT, previous)
    released.set()
    with pytest.raises(ZeroDivisionError):
        interruptible(lambda: 1 / 0, LONG_BYTES)


def test_an_unknown_option_names_its_function(rgb):
    with pytest.raises(TypeError, match=r"segment\(\) got an unexpected keyword argument 'k'"):
        ik.segment(rgb, k=4)


@pytest.mark.parametrize(
    ("cause", "said"),
    [
        (ValueError("bad filter"), r"damaged or unsupported PNG file \(bad filter\)"),
        (OSError("truncated"), "damaged"),
        (OSError(errno.EINVAL, "Invalid argument"), "damaged"),
        (OSError(errno.EMFILE, "Too many open files"), "^Cannot read a.png: Too many open files"),
        (ImportError("DLL load failed"), r"decoder that does not load \(DLL load failed\)"),
        (ik.SetupError("No executable memory."), "^No executable memory.$"),
    ],
)
def test_only_a_files_own_faults_are_blamed_on_it(cause, said):
    with pytest.raises(ik.Error, match=said), as_decoding_errors("a.png", "PNG"):
        raise cause
