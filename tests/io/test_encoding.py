from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.io.encoding import encode_indexed, encode_picture, indexed_to_pil
from imgkmeans.io.formats import INDEXED_FORMATS
from imgkmeans.io.formats.png import read_chunks
from imgkmeans.io.labels.encoding import encode_labels, encode_memberships, label_colors
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import load

ROW = np.uint8([[0, 1]])


def read(data, **options):
    return ik.read_image(BytesIO(data), **options)


@given(st.integers(1, 256), st.integers(1, 4), st.integers(1, 19), st.integers(1, 4))
def test_indexed_png_keeps_indices_at_the_smallest_depth(count, height, width, channels):
    rng = np.random.default_rng(count)
    entries = rng.integers(1, 256, (count, channels), np.uint8)
    indices = rng.integers(0, count, (height, width), np.uint8)
    data = encode_indexed(indices, entries, "png")
    assert data[24] == min(bits for bits in (1, 2, 4, 8) if count <= 2**bits)
    assert np.array_equal(Image.open(BytesIO(data)), indices)
    assert np.array_equal(to_rgba(imagecodecs.png_decode(data)), to_rgba(entries)[indices])


def test_png_has_no_needless_bytes():
    entries = np.uint8([[1, 1, 1, 9], [2, 2, 2, 255]])
    assert dict(read_chunks(encode_indexed(ROW, entries, "png")))[b"tRNS"] == b"\x09"
    kinds = [kind for kind, _ in read_chunks(encode_indexed(ROW, entries[:, :3], "png"))]
    assert kinds == [b"IHDR", b"PLTE", b"IDAT"]


@pytest.mark.parametrize("format", INDEXED_FORMATS)
@pytest.mark.parametrize("count", [1, 3, 256])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_indexed_format_is_exact(rng, format, count, channels):
    entries = rng.integers(0, 256, (count, channels), np.uint8)
    indices = rng.integers(0, count, (21, 33))
    for same in entries, entries / 255:
        pixels = to_depth(np.atleast_3d(read(encode_indexed(indices, same, format))), np.uint8)
        assert np.array_equal(to_rgba(pixels), to_rgba(entries)[indices])


@pytest.mark.parametrize(
    ("entries", "able"),
    [
        (np.arange(900).reshape(300, 3).astype(np.uint8), "png webp tiff bmp npy"),
        (np.uint16([[1, 2, 3], [4, 5, 6]]), "png tiff npy"),
        (np.uint16([[1], [400]]), "png tiff npy"),
        (np.float32([[0.1, 0.2, 0.3], [1, 1, 1]]), "png tiff npy"),
        (np.uint8([[1, 2, 3, 128], [4, 5, 6, 255]]), "png webp tiff npy"),
        (np.uint8([[0, 0, 0, 0], [4, 5, 6, 255]]), "png gif webp tiff npy"),
    ],
)
@pytest.mark.parametrize("format", INDEXED_FORMATS)
def test_nothing_is_cut_to_fit_a_format(entries, able, format):
    indices = np.arange(len(entries))[None]
    if format in able:
        pixels = np.atleast_3d(read(encode_indexed(indices, entries, format)))
        assert np.allclose(to_depth(pixels, "f8"), to_depth(entries, "f8"), rtol=0, atol=1e-5)
    else:
        with pytest.raises(InputError, match=f"{format.upper()} cannot hold"):
            encode_indexed(indices, entries, format)


def test_stacks_go_to_tiff(rng):
    entries, indices = np.uint8([[1, 2, 3], [4, 5, 6]]), rng.integers(0, 2, (3, 4, 3))
    assert np.array_equal(read(encode_indexed(indices, entries, "tiff")), entries[indices])
    with pytest.raises(InputError, match=r"stack of 3.*TIFF"):
        encode_indexed(indices, entries, "png")


def test_other_refusals(rgb):
    with pytest.raises(OptionError, match="'jpeg'; use one of png"):
        encode_indexed(ROW, rgb[0], "jpeg")
    with pytest.raises(InputError, match="16,383"):
        encode_picture(np.zeros((1, 20_000), np.uint8), "webp")
    with pytest.raises(InputError, match="exact values"):
        encode_picture(ROW > 0, "jpeg")
    with pytest.raises(InputError, match="transparency"):
        encode_picture(rgb[..., :2], "jpeg")
    with pytest.raises(InputError, match="float64 values"):
        encode_picture(rgb * 1.0, "png")


@pytest.mark.parametrize("format", ["png", "webp", "tiff"])
def test_the_profile_is_embedded_on_request(rgb, display_p3, format):
    for embed in True, False:
        data = encode_indexed(ROW, rgb[0], format, Metadata(profile=display_p3), embed)
        assert Image.open(BytesIO(data)).info.get("icc_profile") == (display_p3 if embed else None)
    with pytest.raises(InputError, match="profile"):
        encode_indexed(ROW, rgb[0], "gif", Metadata(profile=display_p3), True)


def test_a_grey_profile_gets_grey_pixels(linear_gray):
    data = encode_indexed(ROW, np.uint8([[0], [55]]), "png", Metadata(profile=linear_gray), True)
    assert read(data).tolist() == [[0, 128]]


def test_to_pillow(rgb):
    entries = np.uint8([[1, 2, 3, 4], [5, 6, 7, 255]])
    image = indexed_to_pil(ROW, entries)
    assert image.mode == "P"
    assert np.array_equal(image.convert("RGBA"), entries[ROW])
    assert indexed_to_pil(ROW, np.zeros((300, 3), np.uint16)).mode == "RGB"


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4), st.sampled_from(["u1", "u2"]))
def test_pictures_round_trip(height, width, channels, dtype):
    picture = np.random.default_rng(0).integers(1, 256, (height, width, channels)).astype(dtype)
    for format in "png", "tiff":
        assert np.array_equal(
            np.atleast_3d(read(encode_picture(picture[::-1], format))), picture[::-1]
        )


def test_masks_are_black_and_white(rng):
    masks = rng.random((2, 5, 4)) > 0.5
    assert np.array_equal(read(encode_picture(masks[0], "png")), 255 * masks[0])
    assert np.array_equal(read(encode_picture(masks, "tiff")), 255 * masks)
    assert np.array_equal(np.load(BytesIO(encode_picture(masks, "npy"))), masks)


@pytest.mark.parametrize(
    ("highest", "gray", "mode"),
    [
        (3, False, "P"),
        (255, False, "P"),
        (3, True, "L"),
        (256, False, "I;16"),
        (65535, True, "I;16"),
    ],
)
def test_a_label_png_holds_the_labels(highest, gray, mode):
    labels = np.int32([[0, 1, highest]])
    image = Image.open(BytesIO(encode_labels(labels, "png", gray=gray)))
    assert image.mode == mode
    assert np.array_equal(image, labels)


def test_labels_never_wrap():
    labels = np.int32([[0, 65536]])
    with pytest.raises(InputError, match=r"65,536.*TIFF"):
        encode_labels(labels, "png")
    assert np.array_equal(tifffile.imread(BytesIO(encode_labels(labels, "tiff"))), labels)
    assert np.array_equal(np.load(BytesIO(encode_labels(labels, "npy"))), labels)


def test_label_colours():
    assert len(np.unique(label_colors(255), axis=0)) == 256
    assert np.array_equal(read(encode_labels(ROW, "png")), label_colors(1)[ROW])


@pytest.mark.parametrize("shape", [(5, 6, 1), (5, 6, 3), (5, 6, 4), (2, 5, 6, 7)])
def test_memberships_are_bands_not_colours(rng, shape):
    memberships = rng.random(shape, np.float32)
    source = load(BytesIO(encode_memberships(memberships, "tiff")))
    assert source.kind != "rgb"
    assert not source.has_alpha
    assert np.array_equal(source.pixels.reshape(shape), memberships)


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


def test_a_stack_saved_as_an_animation_asks_for_durations():
    with pytest.raises(InputError, match="durations"):
        encode_indexed(np.zeros((3, 4, 4), np.uint8), np.uint8([[0, 0, 0]]), "gif")
