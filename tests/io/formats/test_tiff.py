from io import BytesIO

import numpy as np
import pytest
import tifffile

import imgkmeans as ik
from imgkmeans.errors import FileError, InputError
from imgkmeans.io.formats import stripped
from imgkmeans.io.labels.encoding import encode_labels
from imgkmeans.io.reading import load


def pages(*pages):
    with tifffile.TiffWriter(file := BytesIO()) as writer:
        for array, options in pages:
            writer.write(array, **options)
    return file


@pytest.mark.parametrize("dtype", [">u2", "<i2", ">f4", "<f8", "<u4"])
@pytest.mark.parametrize("planar", [False, True])
def test_bands_keep_their_values(tiff, rng, dtype, planar):
    bands = (rng.random((6, 7, 4)) * 3000).astype(dtype)
    file = tiff(
        np.moveaxis(bands, -1, 0) if planar else bands,
        photometric="minisblack",
        planarconfig="separate" if planar else "contig",
        byteorder=dtype[0],
    )
    assert np.array_equal(ik.read_image(file), bands)
    assert (load(file).kind, load(file).has_alpha) == ("bands", False)


def test_infrared_is_not_transparency(tiff, rgb):
    source = load(tiff(np.dstack([rgb, 0 * rgb[..., 0]]), photometric="rgb", extrasamples=[0]))
    assert (source.kind, source.visible) == ("bands", None)
    assert np.array_equal(source.srgb()[0], rgb)


def test_alpha_is_made_straight_and_put_last(tiff):
    premultiplied = tiff(np.uint8([[[100, 50, 0, 128]]]), photometric="rgb", extrasamples=[1])
    assert ik.read_image(premultiplied).tolist() == [[[199, 100, 0, 128]]]
    before_a_band = tiff(
        np.uint8([[[1, 2, 3, 4, 5]]]), photometric="rgb", planarconfig="contig", extrasamples=[2, 0]
    )
    assert load(before_a_band).srgb().ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (np.array([[True, False]]), {"photometric": "miniswhite"}, [0, 255]),
        (np.uint16([[0, 65000]]), {"photometric": "miniswhite"}, [65535, 535]),
        (np.uint8([[15, 1]]), {"bitspersample": 4}, [255, 17]),
        (np.uint16([[4095, 1]]), {"bitspersample": 12}, [4095, 1]),
        (np.uint8([[[0, 255, 255, 55]]]), {"photometric": "separated"}, [200, 0, 0]),
        (np.uint8([[[138, 81, 70]]]), {"photometric": "cielab"}, [255, 0, 0]),
        (np.uint8([[[76, 85, 255]]]), {"photometric": "ycbcr", "subsampling": (1, 1)}, [254, 0, 0]),
    ],
)
def test_photometric_kinds(tiff, stored, options, expected):
    assert np.allclose(ik.read_image(tiff(stored, **options)).ravel(), expected, atol=2)


def test_jpeg_compression(tiff):
    flat = np.full((16, 16, 3), (200, 100, 50), np.uint8)
    assert np.allclose(ik.read_image(tiff(flat, compression="jpeg")), flat, atol=2)


@pytest.mark.parametrize("nodata", ["-9999", "nan", "-3.40282346638528860e+38"])
def test_nodata_comes_from_the_file(tiff, nodata):
    file = tiff(np.float32([[float(nodata), 1, 2]]), extratags=[(42113, "s", 0, nodata)])
    assert load(file).valid.ravel().tolist() == [False, True, True]


def test_nodata_of_a_palette_is_an_index(tiff):
    colormap = np.full((3, 256), 0x8080, np.uint16)
    file = tiff(np.uint8([[7, 1]]), colormap=colormap, extratags=[(42113, "s", 0, "7")])
    assert load(file).valid.ravel().tolist() == [False, True]
    assert ik.read_image(file).tolist() == [[[128] * 3] * 2]


def test_overviews_are_skipped_and_a_mask_page_is_a_mask(rgb):
    mask = rgb[..., 0] > 99
    plain = {"metadata": None}
    file = pages(
        (rgb, plain),
        (mask, {"subfiletype": 4, "photometric": "mask", **plain}),
        (rgb[::2, ::2], {"subfiletype": 1, **plain}),
    )
    assert np.array_equal(ik.read_image(file), rgb)
    assert np.array_equal(load(file).valid[0], mask)


@pytest.mark.parametrize("options", [{}, {"metadata": None}])
def test_pages_are_a_stack(rng, options):
    stack = rng.integers(0, 256, (5, 6, 3), np.uint8)
    file = pages(*[(page, options) for page in stack])
    assert load(file).pixels.shape == (5, 6, 3, 1)
    assert np.array_equal(ik.read_image(file), stack)
    assert np.array_equal(ik.read_image(file, frame=3, max_pixels=18), stack[3])


def test_unlike_pages_need_a_frame(rgb):
    file = pages((rgb, {}), (rgb[:2], {}))
    with pytest.raises(InputError, match=r"2 images.*--frame"):
        load(file)
    assert np.array_equal(ik.read_image(file, frame=1), rgb[:2])


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_microscope_axes(tiff, rng, kind):
    movie = rng.integers(0, 999, (2, 5, 3, 6, 7), np.uint16)
    file = tiff(movie, **{kind: True}, photometric="minisblack", metadata={"axes": "TZCYX"})
    with pytest.raises(InputError, match="TZCYX"):
        load(file)
    source = load(file, frame=1)
    assert source.kind == "bands"
    assert np.array_equal(source.pixels, np.moveaxis(movie[1], 1, -1))


def test_channel_axis_explains_plain_pages(tiff, rng):
    bands = rng.random((6, 8, 9)).astype(np.float32)
    assert np.array_equal(ik.read_image(tiff(bands), channel_axis=0), np.moveaxis(bands, 0, -1))


def test_asking_for_a_volume_keeps_the_meaning_of_its_samples(tiff):
    volume = np.zeros((5, 6, 7), np.uint8)
    inverted = tiff(volume, photometric="miniswhite")
    assert np.array_equal(ik.read_image(inverted, channel_axis=None), ~volume)
    as_channels = tiff(volume, imagej=True, metadata={"axes": "CYX"})
    assert load(as_channels, channel_axis=None).layout.shape == volume.shape


@pytest.mark.parametrize(
    ("axes", "shape"),
    [("TZCYX", (1, 5, 1, 6, 7)), ("ZTYX", (5, 1, 6, 7)), ("ZYXC", (5, 6, 7, 1))],
)
def test_axes_of_length_one_do_not_count(tiff, rng, axes, shape):
    volume = rng.integers(0, 256, (5, 6, 7), np.uint8)
    file = tiff(volume.reshape(shape), photometric="minisblack", metadata={"axes": axes})
    assert np.array_equal(ik.read_image(file), volume)
    assert np.array_equal(ik.read_image(file, channel_axis=None), volume)
    assert np.array_equal(ik.read_image(file, frame=2), volume[2])
    assert np.array_equal(
        ik.read_image(file, channel_axis=axes.index("Z")), np.moveaxis(volume, 0, -1)
    )


@pytest.mark.parametrize("description", ["Aperio Image Library v12\n|MPP = 0.25", "a scanner"])
def test_a_slide_is_read_without_its_thumbnail_and_label(photo, description):
    plain = {"metadata": None, "description": description}
    file = pages(
        (photo, {"tile": (64, 64), **plain}), (photo[:30, :70], plain), (photo[:20, :20], plain)
    )
    assert np.array_equal(ik.read_image(file), photo)
    assert np.array_equal(ik.read_image(file, frame=1), photo[:30, :70])
    assert load(file).metadata.pixel_size == ((0.25, 0.25) if "MPP" in description else None)


@pytest.mark.parametrize("options", [{}, {"channel_axis": 0}, {"frame": 0}])
def test_bands_count_against_the_limit(tiff, options):
    file = tiff(np.zeros((9, 10, 10), np.uint8), metadata={"axes": "CYX"})
    with pytest.raises(InputError, match="900 samples"):
        load(file, max_pixels=224, **options)
    assert load(file, max_pixels=225, **options).band_count == 9


def test_a_huge_tile_counts_against_the_limit(tiff):
    file = tiff(np.zeros((16, 16), np.uint8), tile=(16, 16), compression="zlib")
    file.seek(0)
    with tifffile.TiffFile(file) as opened:
        for name in "TileWidth", "TileLength":
            opened.pages.first.tags[name].overwrite(60_000)
    with pytest.raises(InputError, match="3,600,000,000 pixels"):
        load(file)


def test_georeferencing_reaches_the_labels(tiff, rgb):
    tags = {
        33550: ("d", (30.0, 30.0, 0.0)),
        33922: ("d", (0.0, 0.0, 0.0, 5e5, 4e6, 0.0)),
        34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32618)),
        34737: ("s", "WGS 84|"),
    }
    extratags = [(code, kind, len(value), value) for code, (kind, value) in tags.items()]
    file = tiff(rgb, byteorder=">", extratags=[*extratags, (42113, "s", 0, "-9999")])
    written = encode_labels(rgb[..., 0], "tiff", load(file).metadata)
    page = tifffile.TiffFile(BytesIO(written)).pages.first
    assert {code: page.tags[code].value for code in tags} == {c: v for c, (_, v) in tags.items()}
    assert page.tags[42113].value == "0"


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True}, {"ome": True}])
def test_a_stack_that_is_cut_short_never_loses_pages_silently(tiff, rng, options):
    stack = rng.integers(0, 256, (6, 20, 20), np.uint8)
    data = tiff(stack, compression="zlib", **options).getvalue()
    for end in range(8, len(data), 97):
        try:
            pixels = ik.read_image(BytesIO(data[:end]))
        except FileError:
            continue
        assert np.array_equal(pixels, stack)


def test_a_stripped_copy_keeps_the_georeferencing_that_results_keep():
    polynomials = 50844, "d", 92, tuple(range(92)), True
    tifffile.imwrite(file := BytesIO(), np.eye(8, dtype=np.uint8), extratags=[polynomials])
    kept = load(BytesIO(stripped(file.getvalue()))).metadata.georeferencing
    assert kept == load(file).metadata.georeferencing != ()
