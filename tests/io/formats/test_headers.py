"""Headers that overstate, and numbers that an output's header cannot hold."""

import struct
from io import BytesIO

import numpy as np
import pytest
from PIL import GifImagePlugin, Image

import imgkmeans as ik
from imgkmeans.io.encoding import encode_frames
from imgkmeans.io.formats import has_frames, is_gray_png
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import load


@pytest.mark.parametrize(
    ("format", "options", "marker", "offset", "code"),
    [
        ("jpeg", {}, b"\xff\xc0", 5, ">HH"),
        ("jpeg", {"progressive": True}, b"\xff\xc2", 5, ">HH"),
        ("png", {}, b"IHDR", 4, ">II"),
        ("gif", {}, b",\0\0\0\0", 5, "<HH"),
        ("bmp", {}, b"BM", 18, "<II"),
        ("avif", {}, b"ispe", 8, ">II"),
    ],
)
def test_far_too_little_data_is_refused(rgb, saved, format, options, marker, offset, code):
    data = bytearray(saved(rgb, format, **options).getvalue())
    struct.pack_into(code, data, data.index(marker) + offset, 9000, 9000)
    with pytest.raises(ik.Error, match="too little data"):
        load(BytesIO(data))


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}, {"subsampling": 0}])
def test_a_blank_jpeg_has_enough_data(saved, options):
    assert not ik.read_image(saved(Image.new("RGB", (999, 999)), "jpeg", **options)).any()


def test_the_bands_of_an_npy_count_against_the_limit():
    np.save(file := BytesIO(), np.zeros((5, 5, 9)))
    with pytest.raises(ik.Error, match="225 samples"):
        load(file, channel_axis=-1, max_pixels=25)


def test_a_gif_frame_past_the_screen_is_clipped():
    def frame(size, index, corner):
        return b"".join(GifImagePlugin.getdata(Image.new("L", size, index), corner, duration=50))

    start = b"GIF89a" + struct.pack("<HHBxx", 8, 6, 0xF0) + bytes([255, 0, 0, 0, 0, 255])
    frames = frame((8, 6), 0, (0, 0)), frame((5, 5), 1, (6, 4)), frame((1, 1), 1, (0, 0))
    expected = np.zeros((3, 6, 8), bool)
    expected[1:, 4:, 6:] = expected[2, 0, 0] = True
    file = BytesIO(b"".join([start, *frames, b";"]))
    assert np.array_equal(
        ik.read_image(file), np.where(expected[..., None], [0, 0, 255], [255, 0, 0])
    )


@pytest.mark.parametrize("format", ["webp", "gif", "png"])
def test_the_longest_animation_fits_every_format(format):
    colors = ik.quantize(np.uint8([[[[0]]], [[[255]]]]), 2)
    metadata = Metadata(durations=(6e7, 50), loop=65536)
    source = BytesIO(encode_frames(colors.to_array(), "png", metadata, False))
    saved = load(BytesIO(ik.quantize(source).to_bytes(format))).metadata
    assert saved.loop >= 65535
    assert saved.durations[0] > 6e5


@pytest.mark.parametrize("format", ["jpeg", "bmp"])
def test_a_resolution_that_does_not_fit_is_left_out(rgb, format):
    data = encode_frames(rgb[None], format, Metadata(dpi=(9e7, 9e7)), True)
    assert max(load(BytesIO(data)).metadata.dpi or [0]) < 100


@pytest.mark.parametrize("format", ["gif", "webp", "tiff", "png"])
@pytest.mark.parametrize("count", [1, 3])
def test_probes_answer_from_the_content(tmp_path, format, count):
    first, *rest = (Image.new("L", (4, 4), 90 * number) for number in range(count))
    first.save(path := tmp_path / "image", format, save_all=True, append_images=rest)
    assert has_frames(path, "gif", "webp") == (count > 1 and format in ("gif", "webp"))
    assert has_frames(path, "tiff") == (count > 1 and format == "tiff")
    assert is_gray_png(path) == (format == "png")


@pytest.mark.parametrize(
    "probe", [lambda path: has_frames(path, "gif", "webp", "tiff"), is_gray_png]
)
@pytest.mark.parametrize("start", [b"", b"GIF89a", b"II*\0", b"\x89PNG\r\n\x1a\n"])
def test_probes_raise_nothing_for_a_missing_or_damaged_file(tmp_path, probe, start):
    path = tmp_path / "image"
    assert not probe(path)
    path.write_bytes(start)
    assert not probe(path)
