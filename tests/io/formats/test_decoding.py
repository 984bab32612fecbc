import logging
import struct
import zlib
from io import BytesIO

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import imgkmeans as ik
from imgkmeans.errors import InputError
from imgkmeans.io.formats.png import SIGNATURE, chunk
from imgkmeans.io.reading import load, load_reduced

BLOCKS = np.uint8([[[250, 0, 0], [0, 250, 0], [0, 0, 250]], [[9, 9, 9], [99] * 3, [250] * 3]])
BLOCKS = BLOCKS.repeat(16, 0).repeat(16, 1)


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


@pytest.mark.parametrize("format", ["png", "jpeg", "webp", "avif", "gif", "bmp", "ppm", "tiff"])
def test_the_content_decides_the_format(tmp_path, format):
    path = tmp_path / "фото 写真.JPG"
    Image.fromarray(BLOCKS).save(path, format, quality=100, subsampling="4:4:4", lossless=True)
    with path.open("rb") as file:
        for source in path, str(path), file:
            assert distance(ik.read_image(source), BLOCKS) < 1
        assert not file.closed
    assert ik.read_image(path).flags.writeable


def test_a_pipe_is_read(rgb, saved):
    class Pipe:
        read = BytesIO(saved(rgb, "png").getvalue()).read

    assert np.array_equal(ik.read_image(Pipe()), rgb)


def test_npy_is_read_like_an_array(tmp_path, rng):
    np.save(tmp_path / "volume.npy", volume := rng.random((5, 6, 7)).astype(">f4"))
    assert np.array_equal(ik.read_image(tmp_path / "volume.npy", channel_axis=None), volume)
    with pytest.raises(InputError, match="channel_axis"):
        load(tmp_path / "volume.npy")


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(saved, format, orientation):
    file = saved(BLOCKS, format, exif=exif(orientation), quality=100, subsampling="4:4:4")
    turned = ImageOps.exif_transpose(Image.open(saved(BLOCKS, "png", exif=exif(orientation))))
    for source in file, Image.open(file), turned:
        assert distance(ik.read_image(source), np.asarray(turned)) < 6


def test_dpi_turns_with_the_picture(saved):
    for format in "jpeg", "png", "tiff":
        file = saved(BLOCKS, format, exif=exif(6), dpi=(300, 150))
        assert load(file).metadata.dpi == (150, 300)
        assert load(saved(BLOCKS, format)).metadata.dpi is None


def test_broken_exif_is_harmless(saved):
    file = saved(
        BLOCKS, "jpeg", exif=exif(6).tobytes()[:-4].replace(b"\0\1\1\x12", b"\0\x09\1\x12")
    )
    assert ik.read_image(file).shape == (48, 32, 3)
    assert load_reduced(file, 1).layout.shape == (6, 4)


@pytest.mark.parametrize("format", ["png", "bmp", "ppm", "tiff"])
def test_one_bit_files_give_black_and_white(saved, format):
    assert ik.read_image(saved(np.array([[True, False]]), format)).tolist() == [[255, 0]]


@pytest.mark.parametrize("format", ["png", "gif", "bmp", "tiff"])
def test_palette_files_give_colours(saved, format):
    assert np.array_equal(ik.read_image(saved(Image.fromarray(BLOCKS).quantize(), format)), BLOCKS)


@pytest.mark.parametrize(
    ("image", "format", "key"),
    [
        (Image.fromarray(np.uint8([[0, 1]])).convert("P"), "gif", 1),
        (Image.fromarray(np.uint8([[0, 1]])).convert("P"), "png", b"\xff\0"),
        (Image.fromarray(np.uint8([[5, 6]])), "png", 6),
        (Image.fromarray(np.uint16([[500, 600]])), "png", 600),
        (Image.fromarray(np.uint8([[[1, 2, 3], [4, 5, 6]]])), "png", (4, 5, 6)),
    ],
)
def test_every_transparency_becomes_alpha(saved, image, format, key):
    file = saved(image, format, transparency=key)
    for source in file, Image.open(file):
        assert load(source).visible.ravel().tolist() == [True, False]


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"]
)
def test_pillow_modes(mode):
    gray = Image.new(
        "RGBA" if mode == "RGBa" else "RGB", (2, 2), (255,) * 3 if mode == "1" else "#999"
    )
    pixels = ik.read_image(gray.convert(mode))
    assert abs(int(pixels.flat[0]) - gray.getpixel((0, 0))[0]) <= 1
    assert load(gray.convert(mode)).has_alpha == (mode in ("LA", "RGBA", "RGBa"))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png(rng, channels):
    deep = rng.integers(0, 65536, (4, 5, channels), np.uint16).squeeze()
    assert np.array_equal(ik.read_image(BytesIO(imagecodecs.png_encode(deep))), deep)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_a_png_large_enough_to_be_inflated_ahead(rng, mode):
    image = Image.fromarray(rng.integers(0, 256, (900, 601), np.uint8)).convert(mode)
    image.save(file := BytesIO(), "png", compress_level=1)
    data = file.getvalue()
    assert np.array_equal(ik.read_image(file), imagecodecs.png_decode(data))
    middle = len(data) // 2
    with pytest.raises(ik.Error, match="damaged"):
        ik.read_image(BytesIO(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]))


def png_of(rows, width, bits, color_type, *others):
    header = chunk(b"IHDR", struct.pack(">II5B", width, len(rows), bits, color_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(rows, 1))
    return b"".join([SIGNATURE, header, *others, pixels, chunk(b"IEND", b"")])


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
@pytest.mark.parametrize("width", [1, 5, 301])
def test_every_png_filter_is_undone_as_by_libpng(rng, width, color_type, channels, bits):
    rows = rng.integers(0, 256, (70_000 // width, 1 + width * channels * bits // 8), np.uint8)
    rows[:, 0] %= 5
    data = png_of(rows, width, bits, color_type)
    pixels, expected = ik.read_image(BytesIO(data)), imagecodecs.png_decode(data)
    assert pixels.dtype == expected.dtype
    assert np.array_equal(pixels, expected)


def test_a_large_png_keeps_its_clear_color_and_has_only_known_filters(rng):
    rows = rng.integers(0, 5, (300, 301), np.uint8)
    data = png_of(rows, 300, 8, 0, chunk(b"tRNS", b"\0\3"))
    assert np.array_equal(ik.read_image(BytesIO(data)), imagecodecs.png_decode(data))
    rows[-1, 0] = 5
    with pytest.raises(ik.Error, match="damaged"):
        ik.read_image(BytesIO(png_of(rows, 300, 8, 0)))


def test_an_interlaced_png_logs_nothing(caplog):
    header = chunk(b"IHDR", struct.pack(">II5B", 1, 1, 8, 0, 0, 0, 1))
    data = SIGNATURE + header + chunk(b"IDAT", zlib.compress(b"\0\x07")) + chunk(b"IEND", b"")
    assert ik.read_image(BytesIO(data)).tolist() == [[7]]
    assert not caplog.records
    logging.getLogger("imagecodecs").warning("from a call of the host's own")
    assert caplog.records, "the host still hears of its own calls"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P6 1 1 65535\n\x01\x02\x03\x04\x05\x06", [[[258, 772, 1286]]]),
        (b"P5\n# scanner\n2 1\n1023\n\x03\xff\0\0", [[65535, 0]]),
        (b"P3\r\n1 1\r\n15\r\n15 0 # note\r\n5\r\n", [[[255, 0, 85]]]),
        (b"P1 2 1 0 1", [[255, 0]]),
        (b"P5 1 1 255\n\x0aP5 1 1 255\n\x20", [[[10]], [[32]]]),
    ],
)
def test_pnm(data, expected):
    assert ik.read_image(BytesIO(data)).tolist() == expected


def test_deep_avif_keeps_its_depth():
    frames = np.uint16([0, 341, 1023]).repeat(8 * 8 * 3).reshape(3, 8, 8, 3)
    file = BytesIO(imagecodecs.avif_encode(frames, 100, bitspersample=10))
    assert ik.read_image(file)[:, 0, 0, 0].tolist() == [0, 21845, 65535]
    assert ik.read_image(file, frame=1)[0, 0, 0] == 21845


def heic(mode, pixels, **options):
    file, size = BytesIO(), pixels.shape[1::-1]
    lossless = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    pillow_heif.from_bytes(mode, size, pixels.tobytes()).save(file, **lossless, **options)
    return file


def test_heic():
    rgba = np.full((18, 34, 4), (65535, 0, 0, 65535), np.uint16)
    rgba[:, 17:, :3], rgba[12:, :, 3] = (0, 0, 32896), 0
    deep = ik.read_image(heic("RGBA;16", rgba))
    assert deep.shape == (18, 34, 4)
    assert deep[[0, -1], 0, 3].tolist() == [65535, 0]
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = ik.read_image(heic("RGB", np.uint8(rgba[..., :3] // 257), exif=exif.tobytes()))
    assert distance(turned, np.rot90(deep[..., :3] / 257, -1)) < 1
    orange = np.full((18, 34, 3), (200, 100, 50), np.uint8)
    p3 = heic("RGB", orange, color_primaries=12, transfer_characteristics=13)
    assert distance(ik.read_image(p3)[0, 0], np.array([215, 93, 31])) < 1


def test_a_heic_of_unlike_images_gives_its_primary_one():
    small, large = Image.new("RGB", (16, 16)), Image.new("RGB", (32, 16))
    images = pillow_heif.from_pillow(small)
    images.add_from_pillow(large)
    images.save(file := BytesIO(), primary_index=1)
    assert ik.read_image(file).shape == (16, 32, 3)
    assert {ik.read_image(file, frame=frame).shape[1] for frame in (0, 1)} == {16, 32}


def test_jpeg_kinds(saved):
    picture = Image.fromarray(BLOCKS)
    for file in (
        saved(picture, "jpeg", progressive=True, quality=100, subsampling=0),
        saved(picture.convert("CMYK"), "jpeg", quality=100),
        saved(picture, "mpo", save_all=True, append_images=[picture.reduce(2)], subsampling=0),
    ):
        assert distance(ik.read_image(file), BLOCKS) < 2
        assert distance(ik.read_image(Image.open(file)), BLOCKS) < 2


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("scale", [1, 2, 8])
def test_a_reduced_jpeg_keeps_flat_colours(saved, progressive, scale):
    file = saved(BLOCKS, "jpeg", progressive=progressive, quality=95, subsampling=0)
    reduced = load_reduced(file, 32 * 48 // scale**2).pixels[0]
    assert np.array_equal(reduced, ik.read_image(file)[::scale, ::scale])


def test_a_masked_jpeg_is_not_reduced(saved):
    assert load_reduced(saved(BLOCKS, "jpeg"), 1, mask=BLOCKS[..., 0]).valid.shape == (1, 32, 48)


def test_12_bit_jpeg():
    data = imagecodecs.jpeg8_encode(np.full((8, 8), 4095, np.uint16), 100, bitspersample=12)
    assert (ik.read_image(BytesIO(data)) == 65535).all()
