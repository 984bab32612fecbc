from io import BytesIO

import dask.array as da
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import imgkmeans as ik
from imgkmeans.io.maps import read_map
from imgkmeans.io.reading import load

DISC = np.hypot(*(np.indices((64, 64)) - 30)) < 20
GRAY = DISC * np.uint8(255)
PURPLE, YELLOW = [68, 1, 84], [253, 231, 37]


def selected(mask):
    return load(GRAY, mask=mask).valid[0]


def indexed(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


@pytest.mark.parametrize("stray", [0, 128, 254])
def test_a_stray_translucent_pixel_changes_nothing(saved, stray):
    rgba = np.dstack([GRAY] * 3 + [np.full_like(GRAY, 255)])
    rgba[0, 0, 3] = stray
    assert_array_equal(selected(saved(rgba, "png")), DISC)
    assert_array_equal(read_map(saved(rgba, "png"), "weights", GRAY.size), GRAY)


def test_a_cut_out_counts_by_alpha_even_where_it_is_black(rng, saved):
    rgba = np.dstack([rng.integers(0, 2, (64, 64, 3), np.uint8) * 200, GRAY])
    assert_array_equal(selected(saved(rgba, "png")), DISC)


@pytest.mark.parametrize("format", ["png", "gif", "bmp", "tiff"])
def test_index_0_is_the_background_unless_another_is_black(saved, format):
    for image in indexed(DISC, PURPLE + YELLOW), indexed(~DISC, [*YELLOW, 0, 0, 0]):
        assert_array_equal(selected(saved(image, format)), DISC)
        assert_array_equal(selected(image), DISC)


@pytest.mark.parametrize("format", ["png", "tiff"])
def test_indices_are_turned_upright_like_colours(saved, format):
    labels, exif = np.triu(np.full((8, 8), 2)), Image.Exif()
    exif[0x0112] = 6
    file = saved(indexed(labels, PURPLE + PURPLE + YELLOW), format, exif=exif)
    for given in file, Image.open(file):
        assert_array_equal(read_map(given, "labels", labels.size), np.rot90(labels, -1))


def test_an_unclear_background_is_refused():
    for image in indexed(DISC, PURPLE + YELLOW).convert("RGB"), indexed(~DISC, YELLOW + PURPLE):
        with pytest.raises(ik.Error, match="white on black"):
            selected(image)


def test_missing_values_are_outside(tmp_path):
    np.save(tmp_path / "mask.npy", holed := np.where(DISC, 1, np.nan))
    for values in holed, tmp_path / "mask.npy", np.ma.array(np.ones((64, 64)), mask=~DISC):
        for name in "mask", "weights", "labels":
            assert_array_equal(read_map(values, name, DISC.size), DISC)
    tiled = ik.segment(da.from_array(GRAY), mask=da.from_array(holed))
    assert_array_equal(tiled.labels > 0, DISC)


@pytest.mark.parametrize("white", [255, 100])
@pytest.mark.parametrize("format", ["jpeg", "webp", "avif", "tiff"])
def test_a_lossy_mask_gains_no_specks(saved, format, white):
    options = {"compression": "jpeg"} if format == "tiff" else {}
    file = saved(DISC * np.uint8(white), format, **options)
    assert_array_equal(selected(file), DISC)
    assert_array_equal(selected(Image.open(file)), DISC)
    assert_array_equal(selected(Image.open(file).convert("L")), DISC)
    with pytest.raises(ik.Error, match="lossy"):
        read_map(file, "labels", DISC.size)


def test_a_heic_mask_gains_no_specks():
    pillow_heif.from_pillow(Image.fromarray(GRAY)).save(file := BytesIO())
    assert_array_equal(selected(file), DISC)
    assert_array_equal(selected(pillow_heif.open_heif(file).to_pillow()), DISC)


def test_a_lossless_webp_keeps_its_faint_values(saved):
    labels = GRAY.copy()
    labels[:30] //= 255
    assert_array_equal(selected(saved(labels, "webp", lossless=True)), DISC)


@pytest.mark.parametrize("option", ["mask", "weights"])
def test_a_huge_npy_is_refused_from_its_header(tmp_path, option):
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "u1", "fortran_order": False, "shape": (20_000, 20_000)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ik.Error, match="one value per pixel"):
        ik.quantize(GRAY, **{option: tmp_path / "huge.npy"})


@pytest.mark.parametrize("opened", [False, True])
def test_a_mask_far_larger_than_its_image_is_refused_from_its_header(tmp_path, opened):
    Image.new("1", (6000, 6000)).save(path := tmp_path / "mask.png")
    with Image.open(path) as picture, pytest.raises(ik.Error, match="far larger than the image"):
        load(np.eye(9), mask=picture if opened else path)


@pytest.mark.parametrize("smooth", [0, 1])
def test_a_dask_array_of_masked_chunks_keeps_its_mask(rng, monkeypatch, smooth):
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 32)
    values = np.ma.masked_equal(np.where(DISC, rng.integers(1, 200, DISC.shape), 255), 255)
    values = values.astype(np.uint8)
    lazy = da.from_array(values, chunks=24, asarray=False)
    tiled, whole = (ik.segment(each, 2, smooth=smooth) for each in (lazy, values))
    assert_array_equal(tiled.labels > 0, DISC)
    assert_array_equal(tiled.table()["area"], whole.table()["area"])
    assert_array_equal(load(lazy).valid[0], DISC)
    assert_array_equal(selected(lazy), DISC)
    assert_array_equal(ik.segment(da.from_array(GRAY), mask=lazy).labels > 0, DISC)
